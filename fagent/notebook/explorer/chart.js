// The chart above the steps: the size of each request, the time of each step, errors and forks.

import { forks } from "./branches.js";
import { lastPosition, sentMessages, stepNumber, walk } from "./data.js";
import { button, counted, duration, el } from "./dom.js";

/** @import { Branch } from "./branches.js" */
/** @import { Data, Run } from "./data.js" */

const COLUMNS = 120; // a long run is drawn in this many, each at its highest

/**
 * The characters of each request of the main agent, with its prompt and its tools.
 * @param {Data} data
 * @param {Run} run
 */
function requestCharacters(data, run) {
  const sizes = run.steps.map(() => 0);
  /** @type {number[]} */
  const setupSizes = [];
  let inHistory = 0; // kept as the history changes, as adding it up each time would be slow
  walk(data, run, lastPosition(run), (step, history, position) => {
    if (step.path) return;
    if (step.request) {
      const { setup, pieces } = step.request;
      setupSizes[setup] ??= setupCharacters(data, setup);
      const inMessages = pieces ? characters(sentMessages(step.request, history)) : inHistory;
      sizes[position] = setupSizes[setup] + inMessages;
    }
    if (step.dropped) inHistory -= characters(history.messages.slice(-step.dropped));
    inHistory += characters(step.added ?? []);
  });
  return sizes;
}

/** @param {import("./data.js").Message[]} messages */
function characters(messages) {
  return messages.reduce((sum, [size]) => sum + size, 0);
}

/**
 * @param {Data} data
 * @param {number} setup
 */
function setupCharacters(data, setup) {
  const parts = data.setups[setup].map((number) => data.parts[number]);
  const read = parts.filter((part) => part.label !== "model" && part.label !== "settings");
  return read.reduce((sum, part) => sum + [...(part.name + part.text)].length, 0);
}

/** @param {number[]} values */
function highest(values) {
  return values.reduce((a, b) => Math.max(a, b), 0);
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 */
function svgElement(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** All branches are drawn on one scale. The one in focus is filled, and has its times and errors. */
export class Chart {
  #picture = svgElement("svg", { preserveAspectRatio: "none" });
  #cursor = el("div", "cursor");
  #legend = el("div", "legend");
  /** @type {Branch | null} */
  #drawn = null;

  /**
   * @param {Data} data
   * @param {Branch[]} branches
   * @param {(position: number, branch?: number) => void} move
   */
  constructor(data, branches, move) {
    this.data = data;
    this.branches = branches;
    this.end = Math.max(highest(branches.map(({ run }) => lastPosition(run))), 1);
    const tokens = branches.map(({ run }) => {
      return run.steps
        .map((at) => data.steps[at])
        .map((it) => (!it.path && it.request && it.tokens) || 0);
    });
    this.inTokens = tokens.every((sizes) => sizes.some(Boolean));
    this.sizes = this.inTokens ? tokens : branches.map(({ run }) => requestCharacters(data, run));
    this.#picture.setAttribute("viewBox", `0 0 ${this.end} 100`);
    const marks = branches.filter(forks).map((branch, at, all) => {
      const title = `${branch.letter} forks at ${stepNumber(branch.run, branch.fork)}`;
      const mark = button("fork", branch.letter, title, () => move(branch.fork, branch.index));
      const neighbours = all.slice(0, at).filter((it) => this.#areClose(it.fork, branch.fork));
      mark.style.left = this.#percent(branch.fork);
      mark.style.top = `${16 * (neighbours.length % 3)}px`;
      return mark;
    });
    const plot = el("div", "plot", [this.#picture, this.#cursor, marks]);
    plot.onclick = (event) => {
      if (event.target instanceof HTMLButtonElement) return;
      const { left, width } = plot.getBoundingClientRect();
      move(Math.round(((event.clientX - left) / width) * this.end));
    };
    this.slider = el("input", "slider", [], {
      type: "range",
      max: `${this.end}`,
      ariaLabel: "Step",
    });
    this.slider.oninput = () => move(this.slider.valueAsNumber);
    this.node = el("div", "track", [this.#legend, plot, this.slider]);
  }

  /** @param {number} position */
  #percent(position) {
    return `${(100 * position) / this.end}%`;
  }

  /**
   * @param {number} a
   * @param {number} b
   */
  #areClose(a, b) {
    return Math.abs(a - b) < this.end / 30;
  }

  /**
   * @param {Branch} branch
   * @param {number} position
   */
  show(branch, position) {
    if (branch !== this.#drawn) this.#draw(branch);
    this.#drawn = branch;
    this.slider.valueAsNumber = position;
    this.slider.ariaValueText = stepNumber(branch.run, position);
    this.#cursor.style.left = this.#percent(position);
  }

  /**
   * A path with a stroke for each column that has a value.
   * @param {number[]} values
   * @param {(position: number, value: number) => string} stroke
   */
  #strokes(values, stroke) {
    const width = Math.ceil(this.end / COLUMNS);
    let path = "";
    for (let position = 0; position < values.length; position += width) {
      const value = highest(values.slice(position, position + width));
      if (value) path += stroke(position, value);
    }
    return path;
  }

  /** @param {Branch} branch */
  #draw(branch) {
    const { run } = branch;
    const largest = highest(this.sizes.map(highest));
    const longest = highest(run.seconds);
    const failures = run.steps.map((at) => Number(this.data.steps[at].failed ?? false));
    const contexts = this.sizes.map((sizes, at) => {
      const outline = this.#strokes(sizes, (x, size) => `H${x}V${100 - (92 * size) / largest}`);
      const kind = this.branches[at] === branch ? "context" : "context other";
      return svgElement("path", { class: kind, d: `M0 100${outline}H${sizes.length - 1}V100` });
    });
    const times = this.#strokes(run.seconds, (x, time) => `M${x} 100v${(-45 * time) / longest}`);
    this.#picture.replaceChildren(
      ...contexts,
      svgElement("path", { class: "time", d: times }),
      svgElement("path", { class: "error", d: this.#strokes(failures, (x) => `M${x} 4v0.1`) }),
    );
    const own = highest(this.sizes[this.branches.indexOf(branch)]);
    const size = counted(own, this.inTokens ? "token" : "character");
    const keys = [
      own > 0 && el("span", "context", [`context, up to ${size}`]),
      longest > 0 && el("span", "time", [`time, up to ${duration(longest)}`]),
      run.errors > 0 && el("span", "error", [counted(run.errors, "error")]),
    ];
    this.#legend.replaceChildren(...keys.filter((key) => key !== false));
  }
}
