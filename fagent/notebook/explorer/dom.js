// Making elements. Words from a trace reach the page only as text nodes, and only through `el`.

/** @typedef {Node | string | false | null | undefined} Child */

const UNPRINTABLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]/gu;
const NUMBER_FORMAT = new Intl.NumberFormat("en");

/**
 * The text with each control code spelled out.
 * @param {string} text
 */
export function printable(text) {
  return text.replaceAll("\r\n", "\n").replace(UNPRINTABLE, (character) => {
    const code = character.charCodeAt(0);
    const digits = code.toString(16);
    return code < 0x100 ? `\\x${digits.padStart(2, "0")}` : `\\u${digits}`;
  });
}

/**
 * An element with these properties and children. Children that are false or empty are left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Child | Child[])[]} children
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, className = "", children = [], properties = {}) {
  const node = Object.assign(document.createElement(tag), properties);
  if (className) node.className = className;
  for (const child of children.flat()) {
    if (child) node.append(typeof child === "string" ? printable(child) : child);
  }
  return node;
}

/**
 * @param {string} className
 * @param {string} label
 * @param {string} title what it does, for a tooltip and a screen reader
 * @param {() => void} onclick
 */
export function button(className, label, title, onclick) {
  return el("button", className, [label], { title, ariaLabel: title, onclick });
}

/** @param {number} value */
export function numberText(value) {
  return NUMBER_FORMAT.format(value);
}

/**
 * @param {number} count
 * @param {string} unit
 */
export function counted(count, unit, plural = `${unit}s`) {
  return `${numberText(count)} ${count === 1 ? unit : plural}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds >= 1) return `${seconds.toFixed(1)} s`;
  return seconds ? `${Math.round(seconds * 1000)} ms` : "";
}

/**
 * The start of a text, on one line.
 * @param {string} text
 * @param {number} most
 */
export function oneLine(text, most) {
  const start = text.slice(0, most).replace(/[\ud800-\udbff]$/, ""); // never half a character
  return start.replace(/\s+/g, " ") + (text.length > most ? "…" : "");
}

/**
 * Put text on the clipboard.
 * @param {string} text
 */
export async function copyText(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A notebook that is served over plain HTTP has no `navigator.clipboard`.
  const fill = (/** @type {ClipboardEvent} */ event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill, { once: true, capture: true });
  document.execCommand("copy");
}
