import * as ui from '../../host/editor';

ui.registerNode({
  type: 'holdfast-commit',
  fields: {},
  inputs: 1,
  outputs: [],
  align: 'right',
  parts: [
    ui.paragraph(
      'Commits the message that it gets, if its rule is set to finish at a commit node. ' +
        'Most flows need none: they commit by themselves when every branch is done.',
    ),
  ],
});
