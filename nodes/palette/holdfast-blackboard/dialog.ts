import * as ui from '../../host/editor';
import { addSmilaImport } from './dialog-import';
import { fields } from './settings';

ui.registerNode({
  type: 'holdfast-blackboard',
  fields,
  inputs: 1,
  outputs: ['merged record'],
  parts: [
    ui.paragraph(
      'Merges the record in msg.payload with the stored one that has the same _source and _recordid. ' +
        'The operation DELETE removes it.',
    ),
    ui.filterField(),
    ui.storeButton,
  ],
});

addSmilaImport();
