// One branch on the page: how it ends, the list of its steps, and its chosen step in full.

import { forks } from "./branches.js";
import { stepNumber } from "./data.js";
import { drawDetail, revealStep } from "./detail.js";
import { button, el } from "./dom.js";
import { drawEntry, drawFact } from "./entry.js";
import { StepList } from "./list.js";

/** @import { Branch } from "./branches.js" */
/** @import { Data, Piece } from "./data.js" */
/** @import { Reading } from "./detail.js" */

export class Column {
  #detail = el("div", "detail", [], { tabIndex: 0, ariaLabel: "The chosen step" });
  #drawn = "";

  /**
   * @param {Reading} reading
   * @param {Branch} branch
   * @param {Branch[]} branches all that are open
   * @param {(position: number | null) => void} choose null keeps the position
   */
  constructor(reading, branch, branches, choose) {
    this.reading = reading;
    this.branch = branch;
    const isCompared = branches.length > 1;
    this.list = new StepList(reading, branch, branches, choose);
    const name = reading.data.asTable && `run ${reading.data.names[branch.index]} · `;
    const letter = isCompared && el("b", "", [branch.letter]);
    this.tab = el("button", "tab", [letter, name, branch.run.headline]);
    this.tab.onclick = () => choose(null);
    const head = el("div", "head", [this.tab, isCompared && drawOrigin(branch, choose)]);
    const comparison = isCompared && drawComparison(reading, branch, branches[0]);
    this.node = el("div", "column", [head, comparison, this.list.node, this.#detail]);
    // A notebook attaches the explorer after it is drawn, and only then can it be scrolled.
    const attached = new ResizeObserver(() => {
      if (!this.#detail.clientHeight) return;
      this.list.reveal();
      revealStep(this.#detail);
      attached.disconnect();
    });
    attached.observe(this.#detail);
  }

  /**
   * @param {number} position
   * @param {number} nth which of the step's matches the search stands on, or -1
   * @param {boolean} inFocus
   */
  show(position, nth, inFocus) {
    this.tab.ariaPressed = `${inFocus}`;
    this.node.classList.toggle("focus", inFocus);
    const { folds, search } = this.reading;
    const wanted = JSON.stringify([position, nth, folds.allOpen, search?.query]);
    if (wanted === this.#drawn) return; // the user may have scrolled
    this.#drawn = wanted;
    this.list.reveal(position);
    drawDetail(this.#detail, this.reading, this.branch.run, position, nth);
  }
}

/**
 * How a branch ends, and how its prompt differs.
 * @param {Reading} reading
 * @param {Branch} branch
 * @param {Branch} first what it is held against if it has no parent
 */
function drawComparison({ data, folds }, branch, first) {
  const other = branch.parent ?? first;
  const change = promptChange(data, other, branch);
  const prompt = change && drawFact(`prompt, against ${other.letter}`, change);
  const ending = branch.run.ending.map((part) => {
    return drawEntry(data.parts[part], folds, { prominent: true });
  });
  const contents = [el("h5", "", ["How it ends"]), ending, el("div", "prompt", [prompt])];
  return el("div", "ending", contents, { tabIndex: 0 });
}

/**
 * Where a branch comes from, with a way to go there.
 * @param {Branch} branch
 * @param {(position: number) => void} choose
 */
function drawOrigin(branch, choose) {
  const { parent, run, fork } = branch;
  if (!parent) return null;
  if (!forks(branch)) return el("small", "", [`the same as ${parent.letter}`]);
  const verb = fork < run.steps.length ? "forks from" : "stops short of";
  const label = `${verb} ${parent.letter} at ${stepNumber(run, fork)}`;
  return button("origin", label, `Go to where ${branch.letter} ${label}`, () => choose(fork));
}

/**
 * How one branch's system prompt differs from another's, or null if it does not.
 * @param {Data} data
 * @param {Branch} from
 * @param {Branch} to
 * @returns {Piece[] | null}
 */
function promptChange(data, from, to) {
  const a = from.run.prompt;
  const b = to.run.prompt;
  if (a === b) return null;
  const pieces = data.promptChanges[`${Math.min(a, b)},${Math.max(a, b)}`];
  if (!pieces) return [["same", "It differs. For the words, explore these runs by themselves."]];
  const reversed = /** @type {const} */ ({ same: "same", added: "removed", removed: "added" });
  return a < b ? pieces : pieces.map(([kind, text]) => [reversed[kind], text]);
}
