// One step in full. It reads like a chat: what came before, then the step, then what it changed.

import { lastPosition, sentMessages, stepNumber, walk } from "./data.js";
import { button, counted, duration, el, numberText } from "./dom.js";
import { drawEntry, drawFact } from "./entry.js";
import { ownParts } from "./search.js";

/** @import { Data, History, Message, Run, Step } from "./data.js" */
/** @import { Folds, Marks } from "./entry.js" */
/** @import { Search } from "./search.js" */

/**
 * @typedef {object} Reading how the user is reading the runs
 * @property {Data} data
 * @property {Folds} folds
 * @property {Search | null} search
 */

const FIRST_MESSAGES = 30; // drawn at first; a button draws more
const FIRST_PARTS = 200; // of one step, likewise

/**
 * Draw a step in a pane, and scroll to it.
 * @param {HTMLElement} pane
 * @param {Reading} reading
 * @param {Run} run
 * @param {number} position
 * @param {number} nth which of the step's matches the search stands on, or -1
 */
export function drawDetail(pane, reading, run, position, nth) {
  walk(reading.data, run, position, (step, history, at) => {
    if (at < position) return;
    pane.replaceChildren(
      drawContext(reading, step, history),
      drawOwn(reading, run, position, nth),
      drawChanges(run, position, step, history),
    );
  });
  revealStep(pane);
}

/**
 * Scroll to the current match, or else to the step, with the message before it still in view.
 * @param {HTMLElement} pane
 */
export function revealStep(pane) {
  const mark = pane.querySelector("mark.current");
  const target = mark ?? pane.querySelector(".decision");
  if (!target) return;
  const top = target.getBoundingClientRect().top - pane.getBoundingClientRect().top;
  pane.scrollTop += top - pane.clientHeight * (mark ? 0.4 : 0.25);
  const code = mark?.closest(".code");
  if (mark && code) {
    const left = mark.getBoundingClientRect().left - code.getBoundingClientRect().left;
    code.scrollLeft += left - code.clientWidth / 2;
  }
}

/**
 * @param {string} title
 * @param {(string | undefined)[]} remarks
 */
function heading(title, remarks) {
  return el("h4", "", [title, el("small", "", [remarks.filter(Boolean).join(" · ")])]);
}

/**
 * The last items of a list, under a button that draws ten times as many.
 * @param {string} className
 * @param {number} count
 * @param {number} shown
 * @param {(index: number) => HTMLElement | HTMLElement[]} draw
 * @returns {HTMLElement}
 */
function lastItems(className, count, shown, draw) {
  const hidden = Math.max(count - shown, 0);
  const items = Array.from({ length: count - hidden }, (_, at) => draw(hidden + at));
  const box = el("div", className, items);
  if (hidden) {
    const more = () => box.replaceWith(lastItems(className, count, shown * 10, draw));
    box.prepend(button("earlier", `${numberText(hidden)} earlier`, "Show earlier ones", more));
  }
  return box;
}

/**
 * For a reply, what the model was sent. For any other step, the messages so far.
 * @param {Reading} reading
 * @param {Step} step
 * @param {History} history
 */
function drawContext({ data, folds }, { request }, history) {
  const draw = (/** @type {number} */ part) => drawEntry(data.parts[part], folds);
  /** @type {Message[]} */
  const messages = request ? sentMessages(request, history) : history.messages;
  const size = counted(messages.length, "message");
  const list = lastItems("messages", messages.length, FIRST_MESSAGES, (at) => {
    return messages[at][1].map(draw);
  });
  if (!request) {
    return el("section", "history", messages.length ? [heading("Before it", [size]), list] : []);
  }
  const setup = data.setups[request.setup];
  const isTool = (/** @type {number} */ part) => /^(tool|schema)$/.test(data.parts[part].label);
  const tools = setup.filter(isTool);
  const names = tools.map((part) => data.parts[part].name).filter(Boolean);
  const summary = el("summary", "", [names.join(", ")]);
  const toolFold = folds.draw("tools", { byDefault: false }, summary, () => tools.map(draw));
  const ruled = request.ruled && `rules changed: ${request.ruled.join(", ")}`;
  return el("section", "sent", [
    heading("Sent to the model for this reply", [size, ruled]),
    el("div", "setup", setup.filter((part) => !isTool(part)).map(draw)),
    tools.length > 0 && el("div", "entry aside tools", [el("b", "", ["tools"]), toolFold]),
    list,
  ]);
}

/**
 * What the step itself says. These are the parts that a search counts.
 * @param {Reading} reading
 * @param {Run} run
 * @param {number} position
 * @param {number} nth
 */
function drawOwn({ data, folds, search }, run, position, nth) {
  const step = data.steps[run.steps[position]];
  let matchesBefore = 0;

  /** @param {number[]} numbers */
  function drawParts(numbers) {
    let shown = FIRST_PARTS;
    const parts = numbers.map((number) => data.parts[number]);
    const marks = parts.map((part, at) => {
      if (!search) return undefined;
      const found = search.inPart(part);
      const ranges = [...found.inTitle, ...found.inText];
      /** @type {Marks} */
      const own = { found, current: ranges[nth - matchesBefore] };
      matchesBefore += ranges.length;
      if (own.current) shown = Math.max(shown, parts.length - at);
      return own;
    });
    return lastItems("parts", parts.length, shown, (at) => {
      return drawEntry(parts[at], folds, { prominent: true, marks: marks[at] });
    });
  }

  /**
   * @param {string} title
   * @param {number[]} numbers
   */
  function drawAside(title, numbers) {
    return numbers.length > 0 && el("div", "also", [el("h5", "", [title]), drawParts(numbers)]);
  }

  const name = `${run.first ? "trace.whole" : "trace"}[${stepNumber(run, position)}]`;
  const agent = step.agents && `in the sub-agent ${step.agents.join(" › ")}`;
  const remarks = [agent, step.cost, duration(run.seconds[position])];
  const own = ownParts(data, run, position);
  return el("section", "decision", [
    heading(position ? `${name} · ${step.kind}` : "Before the first decision", remarks),
    drawAside("About the run", own.meta),
    drawAside("Sent for the first time", own.newInRequest),
    drawParts(own.said),
    drawAside("Also added to the messages", own.newInHistory),
  ]);
}

/**
 * @param {Run} run
 * @param {number} position
 * @param {Step} step
 * @param {History} history
 */
function drawChanges(run, position, step, history) {
  const facts = step.changes.map(([what, pieces]) => drawFact(what, pieces));
  if (step.added?.length || step.dropped) {
    const before = history.messages.length;
    const after = before - (step.dropped ?? 0) + (step.added?.length ?? 0);
    let text = `${numberText(before)} → ${numberText(after)}`;
    if (step.dropped) text += `, the last ${numberText(step.dropped)} replaced or dropped`;
    facts.push(drawFact("messages", [["same", text]]));
  }
  facts.push(drawFact("waits for", [["same", step.waits]]));
  const end = position === lastPosition(run) ? "the trace ends here" : "";
  return el("section", "changes", [heading(position ? "After it" : "The state", [end]), facts]);
}
