import * as ui from '../../host/editor';
import { onExceeded, threshold } from '../backout-check/dialog-parts';
import { fields } from './settings';

ui.registerNode({
  type: 'error-handler',
  fields,
  inputs: 1,
  outputs: ['back to main flow'],
  parts: [
    ui.paragraph(
      'Wire it straight after a listener. When the flow behind it fails, the work is rolled back, ' +
        'a record goes to the error queue, and the message goes on to the failure output of the listener.',
    ),
    ui.brokerField(),
    ui.textField('errorQueue', {
      placeholder: ui.asText(fields.errorQueue.initial),
      hint: 'Gets one JSON record for each failure, outside the transaction.',
    }),
    ui.numberField('number', { hint: 'With the text, the error that it throws to complete the rollback.' }),
    ui.textField('text', { placeholder: ui.asText(fields.text.initial) }),
    threshold,
    onExceeded(),
  ],
});
