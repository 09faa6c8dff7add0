import * as ui from '../../host/editor';
import { onExceeded, threshold } from './dialog-parts';
import { fields } from './settings';

ui.registerNode({
  type: 'backout-check',
  fields,
  inputs: 1,
  outputs: ['pass', 'exceeded'],
  parts: [threshold, onExceeded('Used while the second output is unwired.')],
});
