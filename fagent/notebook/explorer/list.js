// A branch's steps as a list, in call order. Only the lines that are in view are drawn.

import { forks } from "./branches.js";
import { scopeOf, stepNumber } from "./data.js";
import { el, oneLine } from "./dom.js";
import { layoutOf } from "./layout.js";

/** @import { Branch } from "./branches.js" */
/** @import { Data, Step } from "./data.js" */
/** @import { Reading } from "./detail.js" */

const LINE_HEIGHT = 24; // pixels, as in style.css
const SPARE_LINES = 12; // drawn on each side of those in view

export class StepList {
  /** @type {{position: number, isHeading: boolean}[]} */
  #lines = [];
  #position = 0;
  #drawn = { from: 0, to: 0 }; // indices of lines
  #canvas = el("div", "lines");
  node = el("div", "list", [this.#canvas], { onscroll: () => this.#drawIfMoved() });

  /**
   * @param {Reading} reading
   * @param {Branch} branch
   * @param {Branch[]} branches all that are open
   * @param {(position: number) => void} choose
   */
  constructor(reading, branch, branches, choose) {
    this.reading = reading;
    this.branch = branch;
    this.forks = branches.filter(forks).filter((it) => it === branch || it.parent === branch);
    const named = new Set([""]);
    for (const position of branch.run.order) {
      const scope = scopeOf(this.#stepAt(position));
      if (!named.has(scope)) this.#lines.push({ position, isHeading: true });
      named.add(scope);
      this.#lines.push({ position, isHeading: false });
    }
    this.#canvas.style.height = `${this.#lines.length * LINE_HEIGHT}px`;
    this.#canvas.onclick = (event) => {
      const top = this.#canvas.getBoundingClientRect().top;
      const line = this.#lines[Math.floor((event.clientY - top) / LINE_HEIGHT)];
      if (line) choose(line.position);
    };
    new ResizeObserver(() => this.#drawIfMoved()).observe(this.node);
  }

  /** @param {number} position */
  #stepAt(position) {
    return this.reading.data.steps[this.branch.run.steps[position]];
  }

  /**
   * Mark a step as the chosen one, and scroll until it is in view.
   * @param {number} position
   */
  reveal(position = this.#position) {
    this.#position = position;
    const top = this.#lines.findLastIndex((line) => line.position === position) * LINE_HEIGHT;
    const lowest = top + 3 * LINE_HEIGHT - this.node.clientHeight;
    this.node.scrollTop = Math.min(Math.max(this.node.scrollTop, lowest), top - 2 * LINE_HEIGHT);
    this.#draw();
  }

  #inView() {
    const from = Math.floor(this.node.scrollTop / LINE_HEIGHT);
    return { from, to: from + Math.ceil(this.node.clientHeight / LINE_HEIGHT) + 1 };
  }

  /** A line that is replaced between the press and the release of a button loses the click. */
  #drawIfMoved() {
    const { from, to } = this.#inView();
    if (from < this.#drawn.from || to > this.#drawn.to) this.#draw();
  }

  #draw() {
    const { from, to } = this.#inView();
    const first = Math.max(from - SPARE_LINES, 0);
    this.#drawn = { from: first, to: to + SPARE_LINES };
    const nodes = this.#lines.slice(first, this.#drawn.to).map(({ position, isHeading }, at) => {
      const step = this.#stepAt(position);
      const node = isHeading ? drawAgentHeading(step) : this.#drawLine(step, position);
      node.style.top = `${(first + at) * LINE_HEIGHT}px`;
      return node;
    });
    this.#canvas.replaceChildren(...nodes);
  }

  /**
   * @param {Step} step
   * @param {number} position
   */
  #drawLine(step, position) {
    const { run, fork } = this.branch;
    const here = this.forks.filter((it) => it.fork === position);
    const matches = this.reading.search?.countInStep(run, position) ?? 0;
    const node = el("div", `row ${step.failed ? "error" : step.tone}`, [
      el("i", "", [position ? stepNumber(run, position) : ""]),
      drawIndent(step.path?.length ?? 0),
      el("b", "", [step.label]),
      el("span", "words", [lineText(this.reading.data, step)]),
      matches > 0 && el("span", "found", [`${matches}`], { title: "Matches" }),
      here.map((it) => el("span", "fork", [`${it.letter} forks`])),
    ]);
    node.classList.toggle("current", position === this.#position);
    node.classList.toggle("shared", position < fork);
    node.classList.toggle("forked", here.length > 0);
    return node;
  }
}

/** @param {number} depth */
function drawIndent(depth) {
  return Array.from({ length: depth }, () => el("span", "indent"));
}

/** @param {Step} step the first of a sub-agent */
function drawAgentHeading({ agents = [], path = [] }) {
  const name = el("b", "", [agents.at(-1)]);
  return el("div", "row agent", [
    el("i"),
    drawIndent(agents.length),
    name,
    `sub-agent of ${path.at(-1)}`,
  ]);
}

/**
 * @param {Data} data
 * @param {Step} step
 */
function lineText(data, step) {
  const parts = step.parts.slice(0, 8).map((number) => data.parts[number]);
  const texts = parts
    .filter((part) => part.tone !== "reasoning" && part.label !== "schema")
    .map((part) => {
      const hasEscapes = part.text.slice(0, 200).includes("\\");
      const text = oneLine(hasEscapes ? layoutOf(part).text : part.text, 200);
      return [part.name, text].filter(Boolean).join(part.tone === "call" ? " " : ": ");
    });
  return texts.filter(Boolean).join(" · ");
}
