// The explorer, for the notebook widget and the exported page alike. payload.py makes its data.
// Words from a trace reach the page only as text nodes, through `el` and `marked`.

const ROW = 26; // pixels: the list draws only the rows in view
const PAGE = 30; // messages drawn at first
const UNPRINTABLE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]/gu;

function printable(text) {
  const hex = (code, size) => code.charCodeAt(0).toString(16).padStart(size, "0");
  const spell = (code) => (code < "\u0100" ? `\\x${hex(code, 2)}` : `\\u${hex(code, 4)}`);
  return text.replaceAll("\r\n", "\n").replace(UNPRINTABLE, spell);
}

// el("tag.class.class", {properties}, ...children)
function el(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = Object.assign(document.createElement(tag), { className: classes.join(" ") }, properties);
  node.append(...children.flat().filter(Boolean).map((c) => (typeof c === "string" ? printable(c) : c)));
  return node;
}

const number = (n) => n.toLocaleString("en");
const count = (n, unit) => `${number(n)} ${unit}${n === 1 ? "" : "s"}`;
const duration = (s) => (s >= 1 ? `${s.toFixed(1)} s` : s ? `${Math.round(s * 1000)} ms` : "");
const letter = (branch) => (branch < 26 ? String.fromCharCode(65 + branch) : `${branch + 1}`);
const failed = (step) => step.tone === "error" || Boolean(step.halt);
const wordsOf = (step) => [step.call?.[0], step.text, ...(step.calls ?? []), step.halt].filter(Boolean);

// The data

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (c) => c.charCodeAt(0));
  const text = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const runs = await new Response(text).json();
  for (const branch of runs.branches) {
    const inherited = runs.branches[branch.parent]?.steps.slice(0, branch.shared) ?? [];
    const latest = new Map(); // the last step of each agent and sub-agent
    branch.steps = inherited.concat(branch.steps);
    for (const step of branch.steps) {
      if (!step.history) follow(step, (!step.fresh && latest.get(step.scope)) || { history: NONE, edited: NONE });
      latest.set(step.scope, step);
    }
  }
  return runs;
}

// A list that later versions share: each sees the first `size` items.
const NONE = { items: [], size: 0 };
function extended({ items, size }, more) {
  if (!more.length) return { items, size };
  if (!size || items.length > size) items = items.slice(0, size);
  for (const item of more) items.push(item);
  return { items, size: items.length };
}

function follow(step, previous) {
  const { items } = previous.history;
  const kept = previous.history.size - (step.dropped ?? 0);
  const upto = (at) => items[at - 1]?.upto ?? 0; // characters in the messages before `at`
  let total = upto(kept);
  const added = (step.added ?? []).map((words) => ({ words, upto: (total += words[1].length) }));
  step.history = extended({ items, size: kept }, added);
  step.edited = step.allEdits ? extended(NONE, step.allEdits) : extended(previous.edited, step.edits ?? []);
  if (!step.sent) return;
  const pieces = (step.pieces = step.sent.pieces ?? [{ from: 0, to: step.history.size - step.sent.grown }]);
  const before = (at) => step.history.items[at - 1]?.upto ?? 0;
  step.characters = pieces.reduce((sum, p) => sum + (p[1]?.length ?? before(p.to) - before(p.from)), 0);
}

// Pieces are messages, and ranges of the history. Gives the last `room` messages.
function lastOf(pieces, history, edits, room) {
  const shown = [];
  for (const piece of pieces.toReversed()) {
    if (Array.isArray(piece) && shown.length < room) shown.push(piece);
    for (let at = piece.to - 1; at >= piece.from && shown.length < room; at--) {
      shown.push(edits.get(at) ?? history.items[at].words);
    }
  }
  return shown.reverse();
}

const sizeOf = (pieces) => pieces.reduce((sum, piece) => sum + (Array.isArray(piece) ? 1 : piece.to - piece.from), 0);

// One step in full

function marked(text, pattern) {
  const parts = pattern ? text.split(pattern, 400) : [text];
  const rest = text.slice(parts.join("").length);
  return [...parts.map((part, at) => (at % 2 ? el("mark", {}, part) : part)), rest];
}

// Long text is folded, and is drawn when it is opened.
function folded(text, pattern, limit) {
  const full = () => el("pre", {}, marked(text, pattern));
  if (text.length <= limit && text.split("\n", 30).length < limit / 60) return full();
  const from = Math.max((pattern ? text.search(pattern) : 0) - 60, 0);
  const lead = (from ? "…" : "") + text.slice(from, from + limit / 2).replace(/\s+/g, " ");
  const size = el("small", {}, ` … ${count(text.length, "character")}`);
  const fold = el("details", {}, el("summary", {}, el("span", {}, marked(lead, pattern)), size));
  fold.addEventListener("toggle", () => fold.append(full()), { once: true });
  return fold;
}

function detail(steps, position, offers, pattern) {
  const step = steps[position];
  const entry = ([who, text, tone = "aside"], limit = 400) =>
    el(`div.entry.${tone}`, {}, el("b", {}, who), folded(text, pattern, limit));
  const entries = (list, limit) => list.filter(([, text]) => text).map((item) => entry(item, limit));
  const section = (name, title, aside, ...body) =>
    el(`section.${name}`, {}, el("h4", {}, title, el("small", {}, aside)), ...body);
  const messages = (pieces, history, edits = new Map(), room = PAGE) => {
    const box = el("div.messages", {}, lastOf(pieces, history, edits, room).map((words) => entry(words)));
    const onclick = () => box.replaceWith(messages(pieces, history, edits, room * 10));
    if (sizeOf(pieces) > room) box.prepend(el("button", { onclick }, `${number(sizeOf(pieces) - room)} earlier`));
    return box;
  };

  const decision = entries([
    ["call", step.call?.join(" "), "call"],
    [step.who, step.text ?? (step.call && "(empty)"), step.tone],
    ...(step.calls ?? []).map((call) => ["call", call, "call"]),
    ...(step.notes ?? []).map((note) => ["note", note]),
    ["halted", step.halt, "error"],
    ["as written", step.raw !== step.text && step.raw],
  ], 1500);
  const about = [step.scope && `in the sub-agent of ${step.scope}`, step.cost, duration(step.seconds)];
  const title = position ? `trace[${position - 1}] · ${step.kind}` : "Before the first decision";

  const grown = (step.added?.length ?? 0) - (step.dropped ?? 0);
  const resized = step.fresh ? "" : `${number(step.history.size - grown)} → `;
  const rewritten = step.dropped ? `, the last ${number(step.dropped)} replaced or dropped` : "";
  const changes = entries([
    ["messages", step.added && `${resized}${number(step.history.size)}${rewritten}`],
    ...(step.changes ?? []),
  ]);

  const next = steps[position + 1];
  const asked = step.sent ? step : next?.sent && next.scope === step.scope ? next : null;
  let context;
  if (asked) {
    const [model, system, tools, settings, output] = offers[asked.sent.offer];
    const edits = new Map(asked.sent.pieces && asked.edited.items.slice(0, asked.edited.size));
    const ruled = asked.sent.ruled ? ` · rules changed: ${asked.sent.ruled.join(", ")}` : "";
    const names = el("summary", {}, tools.map(([name]) => name).join(", "));
    const schemas = el("details", {}, names, el("pre", {}, tools.map((t) => t.join("\n")).join("\n\n")));
    context = section("sent", asked === step ? "Sent to the model for this reply" : "Sent to the model next",
      count(sizeOf(asked.pieces), "message") + ruled,
      entries([["model", model], ["settings", settings], ["output", output], ["system", system]]),
      tools.length && el("div.entry.aside", {}, el("b", {}, "tools"), schemas), messages(asked.pieces, asked.history, edits));
  } else if (step.history.size) {
    const all = messages([{ from: 0, to: step.history.size }], step.history);
    context = section("history", "Messages in the state", count(step.history.size, "message"), all);
  }
  return [
    section("decision", title, about.filter(Boolean).join(" · "), decision),
    section("changes", `states[${position}]`, "what changed", changes, entry(["waits for", step.waits, "held"])),
    context ?? "",
  ];
}

// The whole run

function chart(steps) {
  const counted = steps.some((step) => step.tokens);
  const sizes = steps.map((step) => (!step.scope && step.sent && (counted ? step.tokens : step.characters)) || 0);
  const seconds = steps.map((step) => step.seconds ?? 0);
  const [largest, longest] = [sizes, seconds].map((list) => list.reduce((a, b) => Math.max(a, b), 0));
  const svg = (tag, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
  };
  // A long run is drawn in 100 columns, each at its highest.
  const last = Math.max(steps.length - 1, 1), width = Math.ceil(steps.length / 100);
  const columns = (values, draw) => values.map((_, at) => {
    const most = at % width ? 0 : Math.max(...values.slice(at, at + width));
    return most ? draw(at, most) : "";
  }).join("");
  const picture = svg("svg", { viewBox: `0 0 ${last} 100`, preserveAspectRatio: "none" });
  picture.append(
    svg("path", { class: "context", d: `M0 100${columns(sizes, (at, n) => `H${at}V${100 - (92 * n) / largest}`)}H${last}V100` }),
    svg("path", { class: "time", d: columns(seconds, (at, s) => `M${at} 100v${(-45 * s) / longest}`) }),
    svg("path", { class: "error", d: columns(steps.map(failed), (at) => `M${at} 4v0.1`) }),
  );
  const legend = el("div.legend", {},
    largest && el("span.context", {}, `context, up to ${counted ? "" : "about "}${count(largest, counted ? "token" : "character")}`),
    longest && el("span.time", {}, `time, up to ${duration(longest)}`),
    steps.some(failed) && el("span.error", {}, count(steps.filter(failed).length, "error")));
  return { picture, legend };
}

function cell(step, position, pattern) {
  const depth = step.scope ? step.scope.split("/").length : 0;
  const who = step.calls && !step.text ? "call" : step.who;
  const words = wordsOf(step).slice(step.tone === "held" ? 1 : 0).map((text) => text.slice(0, 200));
  return el(`div.cell.${failed(step) ? "error" : step.tone}${pattern && matches(step, pattern) ? ".found" : ""}`, {},
    el("i", {}, position ? `${position - 1}` : ""),
    el("b", {}, "│ ".repeat(depth), who),
    el("span", {}, words.slice(0, 8).join(" · ").replace(/\s+/g, " ")));
}

function matches(step, pattern) {
  return [step.who, ...wordsOf(step), ...(step.notes ?? [])].some((text) => pattern.test(text));
}

// Draws the explorer in `host`. `moved` hears of each move by the user; the result moves it from outside.
async function mount(host, packed, style, moved = () => {}) {
  const { branches, offers } = await unpack(packed);
  const longest = Math.max(...branches.map((each) => each.steps.length));
  let branch = -1, position = 0, pattern = null, found = [];
  const steps = () => branches[branch].steps;
  const move = (to, other = branch) => { go(to, other); moved(position, branch); };
  const seek = (places, back) => {
    const to = back ? places.findLast((at) => at < position) ?? places.at(-1) : places.find((at) => at > position) ?? places[0];
    if (to !== undefined) move(to);
  };
  const where = (test) => steps().flatMap((step, at) => (test(step) ? [at] : []));
  const nextError = () => seek(where(failed));
  const find = () => { found = pattern ? where((step) => matches(step, pattern)) : []; };

  const button = (label, title, onclick) => el("button", { title, ariaLabel: title, onclick }, label);
  const slider = el("input", { type: "range", min: 0, ariaLabel: "Position", oninput: () => move(+slider.value) });
  const search = el("input", { type: "search", placeholder: "Search", ariaLabel: "Search", oninput() {
    const literal = search.value.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    pattern = literal ? new RegExp(`(${literal})`, "i") : null;
    find();
    move(found.find((at) => at >= position) ?? found[0] ?? position);
  } });
  const errors = button("Next error", "Next error (e)", nextError);
  const [place, tally, plot, legend] = [el("output"), el("small.tally"), el("div.plot"), el("div")];
  const [rows, details] = [el("div.rows"), el("div.detail")];
  const list = el("div.list", { onscroll: drawRows }, rows);
  const tabs = branches.map(({ title, parent, shared }, at) =>
    el("button.tab", { onclick: () => move(position, at) }, branches.length > 1 && el("b", {}, letter(at)), title,
      shared > 1 && ` · the first ${number(shared - 1)} as in ${letter(parent)}`));
  const root = el(`div.explorer${branches.length > 1 ? ".compare" : ""}`, { tabIndex: 0, onkeydown },
    el("div.bar", {},
      el("div.buttons", {},
        button("«", "First (Home)", () => move(0)), button("‹", "Back (←)", () => move(position - 1)),
        button("›", "Forward (→)", () => move(position + 1)), button("»", "Last (End)", () => move(longest))),
      place, tally, search, errors),
    el("div.track", {}, legend, plot, slider),
    el("div.panes", {}, el("div.runs", {}, el("div.tabs", {}, tabs), list), details));
  plot.onclick = (event) =>
    move(Math.round(((event.clientX - plot.getBoundingClientRect().left) / plot.clientWidth) * (steps().length - 1)));
  rows.style.height = `${longest * ROW}px`;
  root.style.setProperty("--branches", branches.length);

  function onkeydown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const keys = event.target === search ? { Enter: () => seek(found, event.shiftKey), Escape: () => root.focus() } : {
      ArrowLeft: () => move(position - 1), ArrowRight: () => move(position + 1),
      ArrowUp: () => move(position - 1), ArrowDown: () => move(position + 1),
      Home: () => move(0), End: () => move(longest),
      e: nextError, b: () => move(position, (branch + 1) % branches.length), "/": () => search.focus(),
    };
    event.stopPropagation(); // or the notebook would take typing for its own shortcuts
    if (!keys[event.key]) return;
    event.preventDefault();
    if (event.target !== search && event.target !== slider) root.focus({ preventScroll: true });
    keys[event.key]();
  }

  // Neighbours that share a step get one wide cell.
  function drawRows() {
    const first = Math.max(Math.floor(list.scrollTop / ROW) - 5, 0), cells = [];
    for (let at = first; at < Math.min(first + 15 + Math.max(list.clientHeight, 600) / ROW, longest); at++) {
      for (let from = 0, to; from < branches.length; from = to) {
        const step = branches[from].steps[at];
        for (to = from + 1; to < branches.length && branches[to].steps[at] === step; ) to++;
        if (!step) continue;
        const node = cell(step, at, pattern), own = from <= branch && branch < to, target = own ? branch : from;
        node.style.cssText = `top: ${at * ROW}px; --from: ${from}; --span: ${to - from}`;
        node.classList.toggle("current", own && at === position);
        node.classList.toggle("later", own && at > position);
        node.onclick = () => move(at, target);
        cells.push(node);
      }
    }
    rows.replaceChildren(...cells);
  }

  function reveal() {
    const top = position * ROW;
    list.scrollTop = Math.min(Math.max(list.scrollTop, top + 3 * ROW - list.clientHeight), top - 2 * ROW);
    drawRows();
  }

  function go(to, other) {
    if (other !== branch) {
      branch = other;
      const drawn = (branches[branch].chart ??= chart(steps()));
      plot.replaceChildren(drawn.picture, el("div.cursor"));
      legend.replaceChildren(drawn.legend);
      tabs.forEach((tab, at) => (tab.ariaPressed = at === branch));
      slider.max = steps().length - 1;
      errors.disabled = !steps().some(failed);
      find();
    }
    slider.value = position = Math.max(0, Math.min(to, steps().length - 1));
    place.value = `${number(position)} / ${number(steps().length - 1)}`;
    tally.textContent = pattern ? `${found.includes(position) ? `${found.indexOf(position) + 1} of ` : ""}${found.length} found` : "";
    plot.lastChild.style.left = `${(100 * position) / Math.max(steps().length - 1, 1)}%`;
    details.replaceChildren(...detail(steps(), position, offers, pattern));
    details.scrollTop = 0;
    reveal();
  }

  // A shadow root keeps our styles in, and the notebook's out.
  const shell = el("div.fagent-explorer");
  shell.dataset.lmSuppressShortcuts = "true"; // JupyterLab's way to leave keys alone
  shell.attachShadow({ mode: "open" }).append(el("style", { textContent: style }), root);
  host.append(shell);
  go(branches[0].steps.length - 1, 0);
  new ResizeObserver(reveal).observe(list); // a notebook attaches the host later
  if ("autofocus" in host.dataset) root.focus();
  return (to, other) => (to !== position || other !== branch) && go(to, other);
}

export default {
  async render({ model, el: host }) {
    let moving = false;
    const go = await mount(host, model.get("_runs"), model.get("_style"), (position, branch) => {
      moving = true;
      model.set("branch", branch);
      model.set("position", position);
      moving = false;
      model.save_changes();
    });
    const follow = () => moving || go(model.get("position"), model.get("branch"));
    model.on("change:position", follow);
    model.on("change:branch", follow);
    follow();
  },
};
