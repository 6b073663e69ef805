// The explorer as a notebook's widget. widget.py is its other half.

import { unpack } from "./data.js";
import { el } from "./dom.js";
import { Explorer } from "./explorer.js";

/** @import { Choice } from "./explorer.js" */

/**
 * The part of anywidget's model that is used here.
 * @typedef {object} Model
 * @property {((name: "_runs" | "_style" | "_stand_in") => string)
 *   & ((name: "_choice") => Choice & {serial: number})} get
 * @property {(name: "_choice", value: object) => void} set
 * @property {() => void} save_changes
 * @property {(message: object) => void} send
 * @property {(event: string, listener: () => void) => void} on
 */

/** @param {{model: Model, el: HTMLElement}} widget */
async function render({ model, el: host }) {
  const explorer = new Explorer(await unpack(model.get("_runs")), model.get("_style"), tellPython);
  let serial = -1;
  let told = "";

  function tellPython() {
    if (JSON.stringify(explorer.choice) === told) return;
    told = JSON.stringify(explorer.choice);
    serial += 1;
    const choice = { ...explorer.choice, serial };
    model.set("_choice", choice); // a reactive notebook, such as marimo, reruns cells on this
    model.save_changes();
    model.send(choice); // this is not held back while the kernel is busy
  }

  function followPython() {
    const choice = model.get("_choice");
    if (choice.serial < serial) return; // the user has moved on since
    serial = choice.serial;
    const { picked, open, branch, position } = choice;
    if (JSON.stringify({ picked, open, branch, position }) !== told) explorer.show(choice);
    told = JSON.stringify(explorer.choice);
  }

  const standIn = `.${model.get("_stand_in")}`;
  const hideIt = `${standIn} { display: none } .jp-OutputArea-child:has(${standIn}) { display: none }`;
  host.append(el("style", "", [hideIt]), explorer.node);
  followPython();
  model.on("change:_choice", followPython);
}

export default { render };
