// Runs that are open side by side, and where each one leaves the others.

/** @import { Data, Run } from "./data.js" */

/**
 * @typedef {object} Branch
 * @property {number} index of its run
 * @property {Run} run
 * @property {string} letter
 * @property {Branch | null} parent the earlier branch with which it has most in common
 * @property {number} fork the first position at which it differs from its parent
 */

/**
 * @param {Data} data
 * @param {number[]} picked
 */
export function branchesOf(data, picked) {
  /** @type {Branch[]} */
  const branches = [];
  for (const [at, index] of picked.entries()) {
    const run = data.runs[index];
    const letter = at < 26 ? String.fromCharCode(65 + at) : `${at + 1}`;
    /** @type {Branch} */
    const branch = { index, run, letter, parent: null, fork: 0 };
    for (const earlier of branches) {
      const shared = sharedSteps(earlier.run, run);
      if (shared > branch.fork) Object.assign(branch, { parent: earlier, fork: shared });
    }
    branches.push(branch);
  }
  return branches;
}

/**
 * @param {Run} a
 * @param {Run} b
 */
function sharedSteps(a, b) {
  let count = 0;
  while (count < a.steps.length && a.steps[count] === b.steps[count]) count++;
  return count;
}

/**
 * Whether a branch and its parent really part. They may be the same from start to end.
 * @param {Branch} branch
 * @returns {branch is Branch & {parent: Branch}}
 */
export function forks(branch) {
  if (!branch.parent) return false;
  return branch.fork < Math.max(branch.run.steps.length, branch.parent.run.steps.length);
}
