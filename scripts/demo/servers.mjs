import { once } from 'node:events';
import net from 'node:net';
import { Aedes } from 'aedes';

export const HOST = '127.0.0.1';

/** Listens on the first of `ports` that can be had, where 0 stands for any. Returns the port. */
export async function listen(server, [port, ...others]) {
  try {
    await once(server.listen(port, HOST), 'listening');
    return server.address().port;
  } catch (error) {
    if (others.length === 0) throw error;
    return listen(server, others);
  }
}

/** An MQTT broker in this process. It keeps its sessions in memory. */
export async function startBroker(ports) {
  const broker = await Aedes.createBroker();
  const server = net.createServer({ noDelay: true }, broker.handle);
  const port = await listen(server, ports);
  const stop = async () => {
    server.close();
    await new Promise((resolve) => broker.close(resolve));
  };
  return { url: `mqtt://${HOST}:${port}`, stop };
}
