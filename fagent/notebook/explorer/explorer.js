// The whole explorer: the table or the open runs, the search box and the keys.

import { lastPosition } from "./data.js";
import { button, el } from "./dom.js";
import { Folds } from "./entry.js";
import { Search } from "./search.js";
import { RunTable } from "./table.js";
import { Viewer } from "./viewer.js";

/** @import { Data } from "./data.js" */
/** @import { Reading } from "./detail.js" */
/** @import { Shortcut } from "./viewer.js" */

/**
 * What the user has chosen. Python and the page's address can both read and set it.
 * @typedef {object} Choice
 * @property {number[]} picked the runs that are open, or ticked in the table
 * @property {boolean} open whether those runs are on show, or the table
 * @property {number} branch the run in focus
 * @property {number} position
 */

export class Explorer {
  /** @type {Viewer | null} */
  #viewer = null;
  /** @type {number[]} */
  #ticked = [];
  #tableScroll = 0;
  #search = el("input", "search", [], {
    type: "search",
    placeholder: "Search",
    ariaLabel: "Search",
  });
  #root = el("div", "explorer", [], { tabIndex: 0 });
  /** It holds a shadow root, which keeps our styles in and a notebook's out. */
  node = el("div", "fagent-explorer");

  /**
   * @param {Data} data
   * @param {string} style
   * @param {() => void} changed hears of all that the user changes
   */
  constructor(data, style, changed) {
    this.changed = changed;
    /** @type {Reading} */
    this.reading = { data, folds: new Folds(), search: null };
    this.table = new RunTable(this.reading, (picked, open) => this.#pick(picked, open), changed);
    this.shadow = this.node.attachShadow({ mode: "open" });
    this.shadow.append(el("style", "", [], { textContent: style }), this.#root);
    this.node.dataset.lmSuppressShortcuts = "true"; // JupyterLab's way to leave keys alone
    this.#root.onkeydown = (event) => this.onKey(event);
    this.#root.onclick = () => this.#keepFocus();
    this.#search.oninput = () => {
      this.query = this.#search.value;
      if (this.#viewer) this.#viewer.searchAgain();
      else this.table.searchAgain();
      changed();
    };
  }

  get query() {
    return this.#search.value;
  }

  set query(text) {
    if (text !== this.#search.value) this.#search.value = text;
    this.reading.search = text.trim() ? new Search(this.reading.data, text) : null;
  }

  /** @returns {Choice} */
  get choice() {
    if (!this.#viewer) return this.#atTheEnd(this.#ticked, false);
    const { picked, branch, wantedPosition } = this.#viewer;
    return { picked, open: true, branch: branch.index, position: wantedPosition };
  }

  /** @param {Choice} choice */
  show({ picked, open, branch, position }) {
    if (open && picked.length) {
      const isOpen = `${this.#viewer?.picked}` === `${picked}`;
      const viewer = isOpen && this.#viewer ? this.#viewer : this.#openViewer(picked);
      viewer.go(position, branch);
      return;
    }
    this.#ticked = picked;
    if (this.#viewer || !this.#root.firstChild) this.#openTable();
    this.table.showTicked(picked);
  }

  /**
   * Draw all of it afresh, as the query or the table's arrangement was set from outside.
   * @param {Choice} choice
   */
  reset(choice) {
    this.#viewer = null;
    this.#root.replaceChildren();
    this.show(choice);
  }

  focus() {
    this.#root.focus({ preventScroll: true });
  }

  /** A click may have redrawn the element that had the focus. The keys must still work. */
  #keepFocus() {
    if (!this.shadow.activeElement) this.focus();
  }

  /**
   * @param {number[]} picked
   * @param {boolean} open
   * @returns {Choice}
   */
  #atTheEnd(picked, open) {
    const branch = picked[0] ?? 0;
    return { picked, open, branch, position: lastPosition(this.reading.data.runs[branch]) };
  }

  /**
   * @param {number[]} picked
   * @param {boolean} open
   */
  #pick(picked, open) {
    const choice = this.#atTheEnd(picked, open);
    const isSearching = open && this.reading.search;
    this.show(isSearching ? { ...choice, position: 0 } : choice);
    if (isSearching) this.#viewer?.visitMatch(1);
    this.#keepFocus();
    this.changed();
  }

  /** @param {number[]} picked */
  #openViewer(picked) {
    if (this.table.node.isConnected) this.#tableScroll = this.table.node.scrollTop;
    const viewer = new Viewer(this.reading, picked, this.changed);
    this.#viewer = viewer;
    const toTable = () => this.#pick(this.#ticked, false);
    const back = this.reading.data.asTable && button("back", "‹ All runs", "All runs (t)", toTable);
    this.#lay([back, ...viewer.controls], viewer.searchControls, viewer.node);
    return viewer;
  }

  #openTable() {
    this.#viewer = null;
    this.table.searchAgain();
    this.#lay(this.table.controls, [], this.table.node);
    this.table.scrollTo(this.#tableScroll);
  }

  /**
   * @param {(HTMLElement | false)[]} controls
   * @param {HTMLElement[]} searchControls
   * @param {HTMLElement} body
   */
  #lay(controls, searchControls, body) {
    const hints = this.#shortcuts().map(({ shown, does }) => {
      return el("span", "", [el("kbd", "", [shown]), does]);
    });
    const finding = el("div", "finding", [this.#search, searchControls]);
    this.#root.replaceChildren(
      el("div", "bar", [controls, finding]),
      body,
      el("div", "keys", hints),
    );
  }

  /** @returns {Shortcut[]} */
  #shortcuts() {
    const search = { keys: ["/"], shown: "/", does: "search", act: () => this.#startSearch() };
    if (!this.#viewer) return [search];
    const act = () => this.#pick(this.#ticked, false);
    const toTable = { keys: ["t"], shown: "t", does: "all runs", act };
    return [search, ...this.#viewer.shortcuts, ...(this.reading.data.asTable ? [toTable] : [])];
  }

  #startSearch() {
    this.#search.focus();
    this.#search.select();
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    event.stopPropagation(); // or a notebook would take typing for its own shortcuts
    const { target, key } = event;
    if (target instanceof HTMLInputElement && /^(text|search)$/.test(target.type)) {
      if (key !== "Enter" && key !== "Escape") return;
      event.preventDefault();
      if (key === "Escape") this.focus();
      else this.#viewer?.visitMatch(event.shiftKey ? -1 : 1);
      return;
    }
    // After a click on a long text, the user wants to read on, and not to leave it.
    const pane = target instanceof Element && target.closest(".detail, .ending");
    if (pane && (key === "ArrowUp" || key === "ArrowDown")) {
      event.preventDefault();
      pane.scrollTop += key === "ArrowUp" ? -40 : 40;
      return;
    }
    const shortcut = this.#shortcuts().find(({ keys }) => keys.includes(key));
    if (!shortcut) return;
    event.preventDefault();
    this.focus();
    shortcut.act(key);
  }
}
