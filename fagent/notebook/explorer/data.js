// The data that payload.py and steps.py write, and how to read a history out of it.

/**
 * A text, with a label that says who speaks or what it is.
 * @typedef {object} Part
 * @property {string} label
 * @property {string} tone its colour, as a CSS class
 * @property {string} text
 * @property {number} key the same for all parts that have the same text
 * @property {string} name of a tool
 * @property {string} id of a call
 * @property {string} picture a `data:` URL
 *
 * @typedef {[characters: number, parts: number[]]} Message
 * @typedef {[index: number, shownAs: Message]} Edit a message as rules last showed it
 * @typedef {[kind: "same" | "removed" | "added", text: string]} Piece a piece of a changed text
 *
 * @typedef {object} Request what the model was sent
 * @property {number} setup an index into `Data.setups`
 * @property {string[]} [ruled] what rules changed
 * @property {(Message | {from: number, to: number})[]} [pieces] new messages, and ranges of the
 *   history. Without them, the whole history was sent as it stands.
 * @property {Edit[]} [edits] which hold from here on
 *
 * @typedef {object} Step a decision, or the first state
 * @property {string} [kind] the decision's type
 * @property {string} label
 * @property {string} tone
 * @property {number[]} parts
 * @property {number[]} [newInRequest] parts of the request that no earlier step shows
 * @property {number[]} [newInHistory] likewise, of the messages that it adds
 * @property {[what: string, how: Piece[]][]} changes
 * @property {string} waits what the run waits for after it
 * @property {string[]} [path] the ids of the calls that lead to its sub-agent
 * @property {string[]} [agents] a name for each of those
 * @property {boolean} [failed]
 * @property {string} [cost]
 * @property {number} [tokens] of the input
 * @property {Request} [request]
 * @property {{messages: Message[], edits: Edit[]}} [opening] a sub-agent's history so far
 * @property {number} [dropped] how many messages it takes from the end of the history
 * @property {Message[]} [added] the messages that it then adds
 * @property {Edit[]} [allEdits] which replace all earlier edits
 *
 * @typedef {object} Run Its lists are by position: 0 is the first state, and k is `trace[k - 1]`.
 * @property {number[]} steps indices into `Data.steps`
 * @property {number[]} seconds
 * @property {number[]} order the positions, in call order
 * @property {number} first for a slice, where it begins in its run
 * @property {string} headline
 * @property {number[]} ending parts
 * @property {number[]} meta parts
 * @property {number} prompt the same for all runs that end with the same system prompt
 * @property {string} question
 * @property {string} status
 * @property {number} errors
 * @property {number | null} tokens
 * @property {number | null} cost in dollars
 * @property {number | null} time in seconds
 *
 * @typedef {string | number | boolean | null} Cell
 *
 * @typedef {object} Data
 * @property {boolean} asTable
 * @property {Run[]} runs
 * @property {string[]} names of the runs
 * @property {{source: string, name: string, cells: Record<number, Cell>}[]} columns
 * @property {Record<string, Piece[]>} promptChanges by "a,b", for prompts numbered a < b
 * @property {Step[]} steps
 * @property {number[][]} setups the parts that a request holds beside its messages
 * @property {Part[]} parts
 *
 * @typedef {{messages: Message[], edits: Message[]}} History `edits` has gaps
 */

/**
 * @param {string} packed
 * @returns {Promise<Data>}
 */
export async function unpack(packed) {
  const binary = atob(packed);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const { texts, ...data } = await new Response(json).json();
  /** @param {[string, string, number, string, string, string]} fields */
  const toPart = ([label, tone, key, name, id, picture]) => {
    return { label, tone, key, text: texts[key], name, id, picture };
  };
  return { ...data, parts: data.parts.map(toPart) };
}

/** @param {Run} run */
export function lastPosition(run) {
  return run.steps.length - 1;
}

/**
 * The number that a step has everywhere on the page: its index in the whole trace.
 * @param {Run} run
 * @param {number} position
 */
export function stepNumber(run, position) {
  return position ? `${run.first + position - 1}` : "start";
}

/**
 * The agent or sub-agent that a step is meant for, as a key.
 * @param {Step} step
 */
export function scopeOf(step) {
  return step.path?.join("/") ?? "";
}

/**
 * Go through a run up to a position. `visit` gets each step with its agent's history just before
 * it. That history is then changed in place, except after the last step.
 * @param {Data} data
 * @param {Run} run
 * @param {number} upTo
 * @param {(step: Step, history: History, position: number) => void} visit
 */
export function walk(data, run, upTo, visit) {
  /** @type {Map<string, History>} */
  const histories = new Map();
  for (let position = 0; position <= upTo; position++) {
    const step = data.steps[run.steps[position]];
    const scope = scopeOf(step);
    let history = histories.get(scope);
    if (!history) {
      history = { messages: [...(step.opening?.messages ?? [])], edits: [] };
      applyEdits(history, step.opening?.edits);
      histories.set(scope, history);
    }
    applyEdits(history, step.request?.edits);
    visit(step, history, position);
    if (position === upTo) return;
    if (step.dropped) history.messages.length -= step.dropped;
    for (const message of step.added ?? []) history.messages.push(message);
    if (step.allEdits) history.edits = [];
    applyEdits(history, step.allEdits);
  }
}

/**
 * @param {History} history
 * @param {Edit[]} edits
 */
function applyEdits(history, edits = []) {
  for (const [index, message] of edits) history.edits[index] = message;
}

/**
 * The messages that a request holds.
 * @param {Request} request
 * @param {History} history
 */
export function sentMessages(request, history) {
  if (!request.pieces) return history.messages;
  const messages = [];
  for (const piece of request.pieces) {
    if (Array.isArray(piece)) {
      messages.push(piece);
      continue;
    }
    for (let at = piece.from; at < piece.to; at++) {
      messages.push(history.edits[at] ?? history.messages[at]);
    }
  }
  return messages;
}
