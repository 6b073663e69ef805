// The explorer as a page of its own. The address keeps what the user chose, so a reload, a link
// and the browser's Back button all work.

import { lastPosition, unpack } from "./data.js";
import { oneLine, printable } from "./dom.js";
import { Explorer } from "./explorer.js";

/** @import { Data } from "./data.js" */
/** @import { Choice } from "./explorer.js" */

const ADDRESS_PAUSE = 120; // milliseconds; a browser refuses to change the address much oftener

/**
 * The choice that an address holds. A person may have typed it, or the file may be a newer one.
 * @param {Data} data
 * @param {URLSearchParams} address
 * @param {string | undefined} opensAt the position that the page was made with
 * @returns {Choice}
 */
function choiceIn(data, address, opensAt) {
  const numbers = (/** @type {string | null | undefined} */ text) => {
    return (text?.match(/\d+/g) ?? []).map(Number);
  };
  let picked = [...new Set(numbers(address.get("runs")))].filter((at) => at < data.runs.length);
  let open = picked.length > 0 && !address.has("table");
  if (!picked.length && !data.asTable) picked = [...data.runs.keys()];
  if (!picked.length && opensAt && !address.has("table")) [picked, open] = [[0], true];
  const branch = numbers(address.get("branch")).find((at) => picked.includes(at)) ?? picked[0] ?? 0;
  const [position = lastPosition(data.runs[branch])] = numbers(address.get("position") ?? opensAt);
  return { picked, open: open || !data.asTable, branch, position };
}

/** @param {Explorer} explorer */
function addressOf(explorer) {
  const { picked, open, branch, position } = explorer.choice;
  const { sort, direction, filters } = explorer.table.arrangement;
  const address = new URLSearchParams();
  if (!open) address.set("table", "");
  if (picked.length) address.set("runs", picked.join(" "));
  if (open) address.set("branch", `${branch}`);
  if (open) address.set("position", `${position}`);
  if (explorer.query) address.set("search", explorer.query);
  if (sort) address.set(direction > 0 ? "up" : "down", sort);
  for (const [name, filter] of Object.entries(filters)) {
    if (filter) address.set(`filter.${name}`, filter);
  }
  return `#${address}`;
}

/**
 * @param {Explorer} explorer
 * @param {URLSearchParams} address
 */
function arrangeAs(explorer, address) {
  const filters = [...address].filter(([name]) => name.startsWith("filter."));
  explorer.query = address.get("search") ?? "";
  explorer.table.arrangement = {
    sort: address.get("up") ?? address.get("down") ?? "",
    direction: address.has("down") ? -1 : 1,
    filters: Object.fromEntries(filters.map(([name, text]) => [name.replace("filter.", ""), text])),
  };
}

async function startPage() {
  const textOf = (/** @type {string} */ id) => document.getElementById(id)?.textContent ?? "";
  const main = /** @type {HTMLElement} */ (document.querySelector("main"));
  const data = await unpack(textOf("runs"));
  const explorer = new Explorer(data, textOf("style"), keepInAddress);
  const ownTitle = document.title;
  let wasOpen = false;
  let lastWritten = -ADDRESS_PAUSE;
  let timer = 0;

  function nameThePage() {
    const { open, branch } = explorer.choice;
    const run = `Run ${data.names[branch]}: ${oneLine(data.runs[branch].question, 60)}`;
    const title = open && data.asTable ? printable(`${run} · ${ownTitle}`) : ownTitle;
    if (title !== document.title) document.title = title;
    wasOpen = open;
  }

  function keepInAddress() {
    clearTimeout(timer);
    const wait = lastWritten + ADDRESS_PAUSE - performance.now();
    if (explorer.choice.open !== wasOpen) {
      history.pushState(null, "", addressOf(explorer));
    } else if (wait > 0) {
      timer = setTimeout(keepInAddress, wait);
    } else {
      history.replaceState(null, "", addressOf(explorer));
      lastWritten = performance.now();
    }
    nameThePage();
  }

  function followTheAddress() {
    clearTimeout(timer);
    const address = new URLSearchParams(location.hash.slice(1));
    arrangeAs(explorer, address);
    explorer.reset(choiceIn(data, address, main.dataset.position));
    explorer.focus();
    nameThePage();
  }

  main.append(explorer.node);
  followTheAddress();
  addEventListener("popstate", followTheAddress);
  addEventListener("keydown", (event) => explorer.onKey(event)); // after a click on the margin
}

await startPage();
