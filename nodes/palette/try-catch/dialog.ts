import * as ui from '../../host/editor';
import { fields } from './settings';

ui.registerNode({
  type: 'try-catch',
  fields,
  inputs: 1,
  outputs: ['try', 'catch'],
  parts: [
    ui.checkboxField('rollback', {
      hint: (value) =>
        value === 'false'
          ? 'Its puts and SQL writes stay, and commit with those of the catch path.'
          : 'After an error, its puts and SQL writes are undone before the catch path runs.',
    }),
    ui.checkboxField('passTransient', {
      hint: (value) =>
        value === 'true'
          ? 'A transient error or an outage is caught only once the rule has given up on it.'
          : 'Every error is caught at once, even one that a retry might cure.',
    }),
  ],
});
