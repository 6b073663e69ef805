// The columns of the table of runs, and how their cells are written, sorted and filtered.

import { lastPosition } from "./data.js";
import { duration, numberText } from "./dom.js";

/** @import { Cell, Data, Run } from "./data.js" */

/**
 * @typedef {object} TableColumn
 * @property {string} name
 * @property {(run: number) => Cell} value
 * @property {(value: number) => string} [format]
 */

const NATURAL_ORDER = new Intl.Collator("en", { numeric: true });
const COMPARISON = /^(<=|>=|!=|<|>|=|!)?\s*(.*)$/;

/** @param {Data} data */
export function tableColumns(data) {
  /** @type {(name: string, read: (run: Run) => Cell, format?: TableColumn["format"]) => TableColumn} */
  const own = (name, read, format) => ({ name, value: (at) => read(data.runs[at]), format });
  /** @type {TableColumn[]} */
  const columns = [
    { name: "run", value: (at) => numberOrText(data.names[at]), format: String },
    own("question", (run) => run.question),
    own("status", (run) => run.status),
    own("steps", lastPosition, numberText),
    own("errors", (run) => run.errors, numberText),
    own("tokens", (run) => run.tokens, numberText),
    own("cost", (run) => run.cost, dollars),
    own("time", (run) => run.time, duration),
  ];
  for (const { source, name, cells } of data.columns) {
    const short = name.replace(/^fagent\.\w+\./, ""); // such as the file that a log came from
    const isTaken = short === "matches" || columns.some((column) => column.name === short);
    columns.push({ name: isTaken ? `${source}.${name}` : short, value: (at) => cells[at] ?? null });
  }
  return columns;
}

/** @param {string} name */
function numberOrText(name) {
  return /^(0|[1-9]\d{0,14})$/.test(name) ? Number(name) : name;
}

/** @param {number} amount */
function dollars(amount) {
  return amount && amount < 1e-4 ? "<$0.0001" : `$${amount.toFixed(4)}`;
}

/**
 * @param {TableColumn} column
 * @param {Cell} value
 */
export function cellText(column, value) {
  if (typeof value !== "number") return `${value ?? ""}`;
  if (column.format) return column.format(value);
  return Number.isInteger(value) || Math.abs(value) > 1e4 ? `${value}` : `${+value.toPrecision(5)}`;
}

/**
 * Empty cells come last, whichever the direction.
 * @param {Cell} a
 * @param {Cell} b
 * @param {1 | -1} direction
 */
export function compareCells(a, b, direction) {
  if (a === null || b === null) return Number(a === null) - Number(b === null);
  if (typeof a === "number" && typeof b === "number") return (a - b) * direction;
  return NATURAL_ORDER.compare(`${a}`, `${b}`) * direction;
}

/**
 * Whether a cell passes a filter such as `refund`, `!done`, `=done`, `0` or `>= 30`.
 * @param {TableColumn} column
 * @param {Cell} value
 * @param {string} filter
 */
export function passes(column, value, filter) {
  const [, operator = "", operand = ""] = COMPARISON.exec(filter.trim().toLowerCase()) ?? [];
  if (!operand) return true;
  const number = Number(operand.replace(/^\$|,/g, ""));
  const isNegated = operator.startsWith("!");
  const text = cellText(column, value).toLowerCase();
  const isNumeric = typeof value === "number" || typeof value === "boolean";
  if (isNumeric && !Number.isNaN(number)) {
    const own = Number(value);
    if (operator === "<") return own < number;
    if (operator === ">") return own > number;
    const isEqual = own === number || text === operand;
    if (operator === "<=") return own < number || isEqual;
    if (operator === ">=") return own > number || isEqual;
    return isEqual !== isNegated;
  }
  if (/[<>]/.test(operator)) return text.includes(filter.trim().toLowerCase());
  return (operator.endsWith("=") ? text === operand : text.includes(operand)) !== isNegated;
}
