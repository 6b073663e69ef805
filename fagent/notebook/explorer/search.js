// Finding text. Each text is searched at the step that brings it into the run, and marked there.

import { layoutOf } from "./layout.js";
import { printable } from "./dom.js";

/** @import { Branch } from "./branches.js" */
/** @import { Data, Part, Run } from "./data.js" */

/**
 * @typedef {[start: number, end: number]} Range
 * @typedef {{inTitle: Range[], inText: Range[]}} Found the matches in one part
 * @typedef {{branch: number, position: number, nth: number}} Match the nth match in a step
 */

/**
 * The line above a part's text: the tool's name and the call's id.
 * @param {Part} part
 */
export function titleOf(part) {
  return printable([part.name, part.id].filter(Boolean).join(" "));
}

/**
 * The parts that a step shows as its own, in the order in which it shows them.
 * @param {Data} data
 * @param {Run} run
 * @param {number} position
 */
export function ownParts(data, run, position) {
  const step = data.steps[run.steps[position]];
  return {
    meta: position ? [] : run.meta,
    newInRequest: step.newInRequest ?? [],
    said: step.parts,
    newInHistory: step.newInHistory ?? [],
  };
}

export class Search {
  /** @type {Map<Part, Found>} */
  #found = new Map();

  /**
   * @param {Data} data
   * @param {string} query
   */
  constructor(data, query) {
    this.data = data;
    this.query = query;
    this.pattern = patternOf(query);
  }

  /** @param {Part} part */
  inPart(part) {
    let found = this.#found.get(part);
    if (!found) {
      found = { inTitle: this.#ranges(titleOf(part)), inText: this.#ranges(layoutOf(part).text) };
      this.#found.set(part, found);
    }
    return found;
  }

  /** @param {string} text */
  #ranges(text) {
    /** @type {Range[]} */
    const ranges = [];
    for (let match; (match = this.pattern.exec(text));) {
      ranges.push([match.index, this.pattern.lastIndex]);
    }
    return ranges;
  }

  /**
   * @param {Run} run
   * @param {number} position
   */
  countInStep(run, position) {
    let count = 0;
    for (const parts of Object.values(ownParts(this.data, run, position))) {
      for (const part of parts) {
        const { inTitle, inText } = this.inPart(this.data.parts[part]);
        count += inTitle.length + inText.length;
      }
    }
    return count;
  }

  /** @param {Run} run */
  countInRun(run) {
    return run.steps.reduce((sum, _, position) => sum + this.countInStep(run, position), 0);
  }

  /**
   * Every match, branch by branch. A step that branches share counts once.
   * @param {Branch[]} branches
   */
  matches(branches) {
    /** @type {Match[]} */
    const matches = [];
    for (const { index, run, parent, fork } of branches) {
      const hasOwnMeta = `${run.meta}` !== `${parent?.run.meta}`;
      for (const position of run.order) {
        if (position < fork && !(position === 0 && hasOwnMeta)) continue;
        const count = this.countInStep(run, position);
        for (let nth = 0; nth < count; nth++) matches.push({ branch: index, position, nth });
      }
    }
    return matches;
  }
}

/**
 * The query as literal text, in any case. Spacing is loose, as the page lays JSON out afresh.
 * @param {string} query not blank
 */
function patternOf(query) {
  const tokens = query.trim().match(/\s+|[^]/gu) ?? [];
  let source = "";
  for (const [at, token] of tokens.entries()) {
    const isBlank = !token.trim();
    const previous = tokens[at - 1] ?? "";
    const mayBreak = /[[{,:]/.test(previous) || (/[\]}]/.test(token) && previous.trim());
    if (mayBreak && !isBlank && !/\d[,:]\d/.test(tokens.slice(at - 2, at + 1).join(""))) {
      source += "\\s*";
    }
    source += isBlank ? "\\s+" : token.replace(/[\\^$.*+?()[\]{}|]/, "\\$&");
  }
  return new RegExp(source, "gi");
}
