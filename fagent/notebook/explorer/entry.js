// Drawing one part: its label, its text with folds and marks, its picture and its copy button.

import { button, copyText, counted, el, oneLine } from "./dom.js";
import { layoutOf } from "./layout.js";
import { titleOf } from "./search.js";

/** @import { Part, Piece } from "./data.js" */
/** @import { Block, Group, Span } from "./layout.js" */
/** @import { Found, Range } from "./search.js" */

/**
 * @typedef {object} Marks the matches to mark in a part
 * @property {Found} found
 * @property {Range} [current] the one that the search stands on
 */

/** @type {Marks} */
const NO_MARKS = { found: { inTitle: [], inText: [] } };
const SHORT_TEXT = 500; // characters that are never folded
const LONG_TEXT = 20_000; // characters that start folded even in the chosen step
const OPEN_JSON = 1500; // characters of a nested object or array that starts open
const MOST_MARKS = 2000; // in one span of text, beside the current match
const HYPHENATED_NUMBER = /(\d{1,6}(?:e?-\d{1,6}){1,3})/;

/** Which folds are open. They belong to a text, so they outlast a move to another step. */
export class Folds {
  /** @type {Map<string, boolean>} */
  #chosen = new Map();
  allOpen = false;

  toggleAll() {
    this.allOpen = !this.allOpen;
    this.#chosen.clear();
  }

  /**
   * A fold whose contents are drawn when it first opens.
   * @param {string} key
   * @param {{byDefault: boolean, forced?: boolean}} open
   * @param {HTMLElement} summary
   * @param {() => HTMLElement[]} contents
   */
  draw(key, open, summary, contents) {
    if (open.forced) this.#chosen.set(key, true);
    const fold = el("details", "", [summary]);
    const show = (/** @type {boolean} */ isOpen) => {
      if (isOpen && fold.children.length === 1) fold.append(...contents());
      fold.open = isOpen;
    };
    show(this.#chosen.get(key) ?? (this.allOpen || open.byDefault));
    // The "toggle" event comes later, by which time a key may have moved to another step.
    summary.onclick = (event) => {
      event.preventDefault();
      show(!fold.open);
      this.#chosen.set(key, fold.open);
    };
    return fold;
  }
}

/**
 * @param {Part} part
 * @param {Folds} folds
 * @param {{prominent?: boolean, marks?: Marks}} options a prominent part starts open
 */
export function drawEntry(part, folds, { prominent = false, marks = NO_MARKS } = {}) {
  const title = titleOf(part);
  const whole = { start: 0, end: title.length };
  const copy = button("copy", "copy", "Copy the text as it was written", async () => {
    await copyText(part.text);
    copy.textContent = "copied";
    setTimeout(() => (copy.textContent = "copy"), 1500);
  });
  const body = el("div", "body", [
    title && el("div", "title", markedText(title, whole, marks.found.inTitle, marks.current)),
    part.picture && el("img", "", [], { src: part.picture, alt: "An image from the trace" }),
    part.text ? drawText(part, folds, prominent, marks) : el("small", "empty", ["(no text)"]),
  ]);
  return el("div", `entry ${part.tone}`, [el("b", "", [part.label]), body, part.text && copy]);
}

/**
 * A line of our own, such as what a step changed.
 * @param {string} label
 * @param {Piece[]} pieces
 */
export function drawFact(label, pieces) {
  const tags = /** @type {const} */ ({ same: "span", removed: "del", added: "ins" });
  const words = pieces.map(([kind, text]) => {
    // The context takes less room on one line. In a change, a new line must show.
    return el(tags[kind], "", [text.replace(/\s*\n\s*/g, kind === "same" ? " " : "↵$&")]);
  });
  return el("div", "entry aside fact", [el("b", "", [label]), el("div", "body prose", words)]);
}

/**
 * @param {Part} part
 * @param {Folds} folds
 * @param {boolean} prominent
 * @param {Marks} marks
 */
function drawText(part, folds, prominent, marks) {
  const { text, blocks, isJson } = layoutOf(part);
  const { inText } = marks.found;
  const current = marks.current && inText.includes(marks.current) ? marks.current : undefined;

  /** @param {Span} span */
  function drawSpan(span) {
    return el("div", span.kind, markedText(text, span, inText, current));
  }

  /**
   * @param {Block} block
   * @param {boolean} isOutermost
   * @returns {HTMLElement}
   */
  function drawBlock(block, isOutermost) {
    if (block.kind !== "group") return drawSpan(block);
    const isSmall = block.end - block.start < OPEN_JSON;
    const open = {
      byDefault: isOutermost || isSmall || overlapping(inText, block).length > 0,
      forced: current && block.start < current[1] && current[0] < block.end,
    };
    const summary = el("summary", "", [drawSpan(block.head), groupPreview(text, block)]);
    const contents = () => {
      const items = block.items.map((item) => drawBlock(item, false));
      return [el("div", "items", items), drawSpan(block.tail)];
    };
    return folds.draw(`${part.key}:${block.start}`, open, summary, contents);
  }

  const drawAll = () => {
    const drawn = blocks.map((block) => drawBlock(block, true));
    return el("div", isJson ? "text json" : "text", drawn);
  };
  if (text.length <= SHORT_TEXT && text.split("\n", 9).length < 9) return drawAll();
  const startsOpen = prominent && part.tone !== "aside" && text.length < LONG_TEXT;
  const open = { byDefault: startsOpen || inText.length > 0, forced: Boolean(current) };
  const summary = el("summary", "", [
    el("span", "preview", [oneLine(text, 200), " "]),
    el("small", "", [counted(part.text.length, "character")]),
  ]);
  const fold = folds.draw(`${part.key}`, open, summary, () => [drawAll()]);
  fold.className = "long";
  return fold;
}

/**
 * @param {string} text
 * @param {Group} group
 */
function groupPreview(text, group) {
  const start = oneLine(text.slice(group.head.end, Math.min(group.end, group.head.end + 99)), 60);
  return el("small", "preview", [`${start} ${counted(group.items.length, "item")}`]);
}

/**
 * The ranges that reach into a span. They are in order, so a binary search finds the first.
 * @param {Range[]} ranges
 * @param {{start: number, end: number}} span
 */
function overlapping(ranges, span) {
  let low = 0;
  let high = ranges.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (ranges[middle][1] <= span.start) low = middle + 1;
    else high = middle;
  }
  while (high < ranges.length && ranges[high][0] < span.end) high++;
  return ranges.slice(low, high);
}

/**
 * A span of a text, with its matches marked.
 * @param {string} text
 * @param {{start: number, end: number}} span
 * @param {Range[]} ranges
 * @param {Range} [current]
 */
function markedText(text, span, ranges, current) {
  const nodes = [];
  let done = span.start;
  for (const [at, range] of overlapping(ranges, span).entries()) {
    if (at >= MOST_MARKS && range !== current) continue;
    const start = Math.max(range[0], span.start);
    const end = Math.min(range[1], span.end);
    const mark = el("mark", range === current ? "current" : "", [text.slice(start, end)]);
    nodes.push(...withWholeNumbers(text.slice(done, start)), mark);
    done = end;
  }
  return [...nodes, ...withWholeNumbers(text.slice(done, span.end))];
}

/**
 * A browser breaks a line after a hyphen, even inside a date or a number. These stay whole.
 * @param {string} text
 */
function withWholeNumbers(text) {
  if (text.length > LONG_TEXT) return [text];
  const pieces = text.split(HYPHENATED_NUMBER);
  return pieces.map((piece, at) => (at % 2 ? el("span", "whole", [piece]) : piece));
}
