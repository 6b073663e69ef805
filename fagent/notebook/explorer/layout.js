// How a text is laid out for reading: JSON is indented, and code and tables keep their lines.
// A layout is one string with ranges over it. So a search matches exactly what the page shows.

import { printable } from "./dom.js";

/** @import { Part } from "./data.js" */

/**
 * @typedef {{kind: "prose" | "code" | "line", start: number, end: number}} Span
 *
 * @typedef {object} Group a JSON object or array that takes several lines
 * @property {"group"} kind
 * @property {number} start
 * @property {number} end
 * @property {Span} head the line with the opening bracket
 * @property {Block[]} items
 * @property {Span} tail the line with the closing bracket
 *
 * @typedef {Span | Group} Block
 * @typedef {{text: string, blocks: Block[], isJson: boolean}} Layout
 *
 * @typedef {{prefix: string, open: string, items: JsonValue[], close: string}} JsonValue
 *   `prefix` is its key. A value with no brackets has all of its text in `open`.
 */

const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}:]|[^\s"[\]{},:]+/g;
const SHORT_JSON = 70; // characters of an object or array that stay on one line
const DEEPEST_JSON = 100; // anything deeper is shown as it was written
// A fenced block, or else a paragraph.
const PARAGRAPH = /^ *```[^]*?(?:\n *```.*|(?![^]))|(?:(?! *```).+\n?)+/gm;
// A table's row, columns that are lined up, or an indented line that is no item of a list.
const ALIGNED_LINE = /^ *\|.*\||[^\s.:!?] {2}\S|\S(?: {3,}|\t)\S|^(?: {2,}|\t)(?![-*•] |\d+\. )\S/m;

/** @type {WeakMap<Part, Layout>} */
const layouts = new WeakMap();

/** @param {Part} part */
export function layoutOf(part) {
  let layout = layouts.get(part);
  if (!layout) {
    const value = parsedJson(part.text);
    layout = value ? jsonLayout(value) : proseLayout(printable(part.text));
    layouts.set(part, layout);
  }
  return layout;
}

/**
 * @param {string} text
 * @returns {Layout}
 */
function proseLayout(text) {
  /** @type {Span[]} */
  const blocks = [];
  for (const { 0: paragraph, index } of text.matchAll(PARAGRAPH)) {
    const hasLines = paragraph.trimEnd().includes("\n");
    const isCode = /^ *```/.test(paragraph) || (hasLines && ALIGNED_LINE.test(paragraph));
    const kind = isCode ? "code" : "prose";
    const previous = blocks.at(-1);
    if (previous?.kind === kind) continue;
    if (previous) previous.end = index;
    blocks.push({ kind, start: previous ? index : 0, end: text.length });
  }
  return { text, blocks, isJson: false };
}

/**
 * It reads tokens, as `JSON.parse` would round long numbers and reorder keys that are digits.
 * @param {string} text
 * @returns {JsonValue | null}
 */
function parsedJson(text) {
  if (!/^\s*[[{"]/.test(text)) return null;
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  /** @type {JsonValue[]} */
  const enclosing = [{ prefix: "", open: "", items: [], close: "" }];
  let prefix = "";
  for (const token of text.match(JSON_TOKEN) ?? []) {
    const parent = enclosing[enclosing.length - 1];
    if (token === ":") {
      prefix = `${parent.items.pop()?.open}: `;
    } else if (token === "}" || token === "]") {
      parent.close = token;
      enclosing.pop();
    } else {
      const open = printable(token.includes("\\") ? `"${JSON.parse(token)}"` : token);
      const value = { prefix, open, items: [], close: "" };
      parent.items.push(value);
      prefix = "";
      if (token === "{" || token === "[") enclosing.push(value);
      if (enclosing.length > DEEPEST_JSON) return null;
    }
  }
  return enclosing[0].items[0];
}

/**
 * A value on one line, or null if it is too long for that.
 * @param {JsonValue} value
 * @returns {string | null}
 */
function inlineJson(value) {
  if (!value.items.length) return value.open + value.close;
  let inside = "";
  for (const item of value.items) {
    const text = inlineJson(item);
    if (text === null || text.includes("\n")) return null;
    inside += (inside ? ", " : "") + item.prefix + text;
    if (value.prefix.length + inside.length > SHORT_JSON) return null;
  }
  return value.open + inside + value.close;
}

/**
 * @param {JsonValue} root
 * @returns {Layout}
 */
function jsonLayout(root) {
  let text = "";

  /**
   * @param {string} words
   * @returns {Span}
   */
  function line(words) {
    if (text) text += "\n";
    const start = text.length;
    text += words;
    return { kind: "line", start, end: text.length };
  }

  /**
   * @param {JsonValue} value
   * @param {string} comma
   * @returns {Block}
   */
  function block(value, comma) {
    const inline = inlineJson(value);
    if (inline !== null) return line(value.prefix + inline + comma);
    const head = line(value.prefix + value.open);
    const items = value.items.map((item, at) =>
      block(item, at < value.items.length - 1 ? "," : ""),
    );
    const tail = line(value.close + comma);
    return { kind: "group", start: head.start, end: tail.end, head, items, tail };
  }

  const blocks = [block(root, "")];
  return { text, blocks, isJson: true };
}
