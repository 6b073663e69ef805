// One run, or several side by side: the controls, the chart, and a column for each.

import { branchesOf, forks } from "./branches.js";
import { Chart } from "./chart.js";
import { Column } from "./column.js";
import { lastPosition, stepNumber } from "./data.js";
import { button, counted, el, numberText } from "./dom.js";

/** @import { Reading } from "./detail.js" */
/** @import { Match } from "./search.js" */

/** @typedef {{keys: string[], shown: string, does: string, act: (key: string) => void}} Shortcut */

export class Viewer {
  /**
   * The position in each branch, by its run's index. It may lie past the end of a short branch,
   * so that going to that branch and back loses nothing.
   * @type {Map<number, number>}
   */
  #positions = new Map();
  /** @type {Match[]} */
  #matches = [];
  #match = -1; // the one that the search stands on
  #place = el("output", "place");
  #tally = el("small", "tally");
  #together = el("input", "", [], { type: "checkbox", checked: true });

  /**
   * @param {Reading} reading
   * @param {number[]} picked
   * @param {() => void} moved hears of each move by the user
   */
  constructor(reading, picked, moved) {
    this.reading = reading;
    this.picked = picked;
    this.moved = moved;
    this.branches = branchesOf(reading.data, picked);
    this.branch = this.branches[0];
    this.chart = new Chart(reading.data, this.branches, (to, index) => this.move(to, index));
    this.columns = this.branches.map((branch) => {
      return new Column(reading, branch, this.branches, (to) => this.move(to, branch.index));
    });
    const isCompared = this.branches.length > 1;
    const columns = this.columns.map((column) => column.node);
    const panes = el("div", isCompared ? "columns compare" : "columns", columns);
    this.node = el("div", "viewer", [this.chart.node, panes]);

    this.#together.onchange = () => this.move(this.position);
    this.nextError = button("", "Next error", "Next error (e)", () => this.#toNextError());
    this.openAll = button("open-all", "", "Open or close every fold (o)", () => this.#toggleAll());
    this.controls = [
      el("div", "buttons", [
        button("", "«", "First (Home)", () => this.move(0)),
        button("", "‹", "Back (←)", () => this.move(this.position - 1)),
        button("", "›", "Forward (→)", () => this.#forward()),
        button("", "»", "Last (End)", () => this.move(this.chart.end)),
      ]),
      this.#place,
      this.nextError,
      this.openAll,
      isCompared && el("label", "together", [this.#together, "Move together"]),
    ];
    this.searchControls = [
      this.#tally,
      el("div", "buttons", [
        button("", "↑", "Previous match (Shift+Enter)", () => this.visitMatch(-1)),
        button("", "↓", "Next match (Enter)", () => this.visitMatch(1)),
      ]),
    ];
    this.#matches = reading.search?.matches(this.branches) ?? [];
  }

  /** The position in the branch that is in focus, even if it is past the end. */
  get wantedPosition() {
    return this.#positions.get(this.branch.index) ?? 0;
  }

  get position() {
    return Math.min(this.wantedPosition, lastPosition(this.branch.run));
  }

  /** @returns {Shortcut[]} */
  get shortcuts() {
    /** @type {(keys: string[], shown: string, does: string, act: Shortcut["act"]) => Shortcut} */
    const shortcut = (keys, shown, does, act) => ({ keys, shown, does, act });
    const always = [
      shortcut(["ArrowLeft", "ArrowRight"], "← →", "step", (key) => {
        if (key === "ArrowLeft") this.move(this.position - 1);
        else this.#forward();
      }),
      shortcut(["ArrowUp", "ArrowDown"], "↑ ↓", "row", (key) => {
        this.#moveByRows(key === "ArrowUp" ? -1 : 1);
      }),
      shortcut(["Home", "End"], "Home End", "first, last", (key) => {
        this.move(key === "Home" ? 0 : this.chart.end);
      }),
      shortcut(["n", "N"], "n N", "match", (key) => this.visitMatch(key === "n" ? 1 : -1)),
      shortcut(["e"], "e", "error", () => this.#toNextError()),
      shortcut(["o"], "o", "open all", () => this.#toggleAll()),
    ];
    if (this.branches.length === 1) return always;
    return [
      ...always,
      shortcut(["b"], "b", "branch", () => this.#toNextBranch()),
      shortcut(["f"], "f", "fork", () => this.#toNextFork()),
    ];
  }

  /**
   * Go somewhere at the user's wish.
   * @param {number | null} position null keeps the branch's own
   * @param {number} index of the branch's run
   * @param {number} match the match that is there, or -1
   */
  move(position, index = this.branch.index, match = -1) {
    this.#match = match;
    this.go(position, index);
    this.moved();
  }

  /**
   * @param {number | null} position
   * @param {number} index
   */
  go(position, index) {
    this.branch = this.branches.find((branch) => branch.index === index) ?? this.branch;
    for (const branch of this.branches) {
      const follows = this.#together.checked || !this.#positions.has(branch.index);
      if (position !== null && (follows || branch === this.branch)) {
        this.#positions.set(branch.index, Math.max(0, Math.min(position, this.chart.end)));
      }
    }
    this.#draw();
  }

  /** The search has changed. Go to its first match from the chosen step on. */
  searchAgain() {
    this.#matches = this.reading.search?.matches(this.branches) ?? [];
    this.#match = -1;
    if (this.#matches.length) this.visitMatch(1);
    else this.move(null);
  }

  /** @param {1 | -1} direction */
  visitMatch(direction) {
    const count = this.#matches.length;
    if (!count) return;
    let next = this.#match + direction;
    if (this.#match < 0) next = this.#firstMatchFromHere() - (direction < 0 ? 1 : 0);
    next = (next + count) % count;
    this.move(this.#matches[next].position, this.#matches[next].branch, next);
  }

  #firstMatchFromHere() {
    const isAhead = (/** @type {Match} */ match) => {
      const isShared =
        match.position < this.branch.fork && match.branch === this.branch.parent?.index;
      return (isShared || match.branch === this.branch.index) && match.position >= this.position;
    };
    return Math.max(this.#matches.findIndex(isAhead), 0);
  }

  #forward() {
    if (this.position < lastPosition(this.branch.run)) this.move(this.position + 1);
  }

  /** @param {number} count */
  #moveByRows(count) {
    const { order } = this.branch.run;
    this.move(order[order.indexOf(this.position) + count] ?? null);
  }

  #toNextError() {
    const { steps } = this.branch.run;
    const failures = [...steps.keys()].filter((at) => this.reading.data.steps[steps[at]].failed);
    this.move(failures.find((at) => at > this.position) ?? failures[0] ?? null);
  }

  #toNextBranch() {
    const next = (this.branches.indexOf(this.branch) + 1) % this.branches.length;
    this.move(null, this.branches[next].index);
  }

  #toNextFork() {
    const all = this.branches.filter(forks).sort((a, b) => a.fork - b.fork);
    const next = all.find((branch) => branch.fork > this.wantedPosition) ?? all[0];
    if (next) this.move(next.fork, next.index);
  }

  #toggleAll() {
    this.reading.folds.toggleAll();
    this.#draw();
  }

  #draw() {
    const { run } = this.branch;
    const match = this.#matches[this.#match];
    for (const column of this.columns) {
      const { branch } = column;
      const position = Math.min(this.#positions.get(branch.index) ?? 0, lastPosition(branch.run));
      const hasMatch = match?.branch === branch.index && match.position === position;
      column.show(position, hasMatch ? match.nth : -1, branch === this.branch);
    }
    this.chart.show(this.branch, this.position);
    this.#place.value = `${stepNumber(run, this.position)} / ${stepNumber(run, lastPosition(run))}`;
    this.#place.title = `In Python, the position is ${this.position}`;
    this.nextError.disabled = !run.errors;
    this.openAll.textContent = this.reading.folds.allOpen ? "Close all" : "Open all";
    const total = counted(this.#matches.length, "match", "matches");
    const tally =
      match?.position === this.position ? `${numberText(this.#match + 1)} of ${total}` : total;
    this.#tally.textContent = this.reading.search ? tally : "";
  }
}
