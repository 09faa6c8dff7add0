import * as ui from '../../host/editor';

export const threshold = ui.numberField('threshold', {
  unit: 'backouts',
  hint: 'A message passes while its backout count is no higher. 0 lets only a first delivery pass.',
});

export const onExceeded = (hint?: string): ui.Part<'onExceeded'> =>
  ui.selectField('onExceeded', {
    labels: { 'dead-letter': 'Move it to the dead letters', discard: 'Discard it, for good' },
    hint,
  });
