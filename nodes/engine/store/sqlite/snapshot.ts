import { spawn } from 'node:child_process';
import type { Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { once } from 'node:events';

const COPY = 'require("fs").createReadStream(process.argv[1]).pipe(process.stdout)';

/**
 * Sends a file that this process has locked. Another process reads it, because closing any handle to a file releases
 * all of a process's POSIX locks on it.
 */
export async function sendLockedFile(file: string, destination: Writable): Promise<void> {
  const env = { ...process.env, NODE_OPTIONS: '', ELECTRON_RUN_AS_NODE: '1' };
  const child = spawn(process.execPath, ['-e', COPY, file], { env, stdio: ['ignore', 'pipe', 'ignore'] });
  try {
    const [, exit] = await Promise.all([pipeline(child.stdout, destination, { end: false }), once(child, 'exit')]);
    if (exit[0] !== 0) throw new Error(`${file} could not be read`);
  } finally {
    child.kill();
  }
}
