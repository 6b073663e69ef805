// The table of runs. It sorts, filters and searches, and opens the runs that the user picks.

import { cellText, compareCells, passes, tableColumns } from "./cells.js";
import { button, counted, el, numberText, printable } from "./dom.js";

/** @import { TableColumn } from "./cells.js" */
/** @import { Reading } from "./detail.js" */

/**
 * How the table is sorted and filtered, by the names of its columns.
 * @typedef {{sort: string, direction: 1 | -1, filters: Record<string, string>}} Arrangement
 */

const MOST_TICKED = 3;
const ROWS_AT_ONCE = 100; // more are drawn as the user scrolls

export class RunTable {
  /** @type {Arrangement} */
  arrangement = { sort: "", direction: 1, filters: {} };
  /** @type {number[]} */
  #ticked = [];
  /** @type {number[]} the runs that pass, in order */
  #shown = [];
  /** @type {number[]} by run */
  #matches = [];
  #head = el("thead");
  #body = el("tbody");
  #count = el("output", "place");
  node = el("div", "runs", [el("table", "", [this.#head, this.#body])], { tabIndex: 0 });

  /**
   * @param {Reading} reading
   * @param {(picked: number[], open: boolean) => void} pick
   * @param {() => void} arranged hears of each change to the sorting and the filters
   */
  constructor(reading, pick, arranged) {
    this.reading = reading;
    this.pick = pick;
    this.arranged = arranged;
    this.allColumns = tableColumns(reading.data);
    this.compare = button("compare-runs", "", "Open the ticked runs", () =>
      pick(this.#ticked, true),
    );
    this.clear = button("", "Untick", "Untick all runs", () => pick([], false));
    this.controls = [this.#count, this.compare, this.clear];
    this.node.onscroll = () => {
      const { scrollTop, clientHeight, scrollHeight } = this.node;
      if (scrollTop + 2 * clientHeight > scrollHeight) this.#drawMoreRows();
    };
  }

  /** @returns {TableColumn[]} */
  get #columns() {
    if (!this.reading.search) return this.allColumns;
    const matches = { name: "matches", value: (/** @type {number} */ at) => this.#matches[at] };
    return this.allColumns.toSpliced(1, 0, matches);
  }

  /** Draw it afresh, as the search has changed. */
  searchAgain() {
    const { data, search } = this.reading;
    if (search) {
      const query = search.query.trim().toLowerCase();
      // The other columns come from the steps and the meta, which the search reads itself.
      const isNamed = (/** @type {number} */ at) => data.names[at].toLowerCase().includes(query);
      this.#matches = data.runs.map((run, at) => search.countInRun(run) + Number(isNamed(at)));
    }
    this.#drawHead();
    this.#drawBody();
  }

  /** @param {number} top */
  scrollTo(top) {
    const needsRows = () => this.node.scrollHeight < top + this.node.clientHeight;
    while (top && needsRows() && this.#body.rows.length < this.#shown.length) this.#drawMoreRows();
    this.node.scrollTop = top;
  }

  /** @param {number[]} ticked */
  showTicked(ticked) {
    this.#ticked = ticked;
    this.compare.disabled = !ticked.length;
    this.clear.hidden = !ticked.length;
    this.compare.textContent = ticked.length > 1 ? `Compare ${ticked.length}` : "Compare";
    for (const [at, row] of [...this.#body.rows].entries()) this.#markRow(row, this.#shown[at]);
  }

  /**
   * @param {HTMLTableRowElement} row
   * @param {number} run
   */
  #markRow(row, run) {
    const box = /** @type {HTMLInputElement} */ (row.querySelector("input"));
    box.checked = this.#ticked.includes(run);
    box.disabled = !box.checked && this.#ticked.length >= MOST_TICKED;
    row.classList.toggle("ticked", box.checked);
  }

  #drawHead() {
    const cells = this.#columns.map((column) => this.#drawHeading(column));
    this.#head.replaceChildren(el("tr", "", [el("th"), cells]));
  }

  /** @param {TableColumn} column */
  #drawHeading({ name }) {
    const { arrangement } = this;
    const sort = button("sort", name, printable(`Sort by ${name}`), () => {
      arrangement.direction = arrangement.sort === name && arrangement.direction > 0 ? -1 : 1;
      arrangement.sort = name;
      this.#drawHead();
      this.#drawBody();
      this.arranged();
    });
    const filter = el("input", "filter", [], {
      value: this.#filterOf(name),
      size: 1,
      placeholder: "filter",
      title: "Text, or a comparison: refund, !done, =done, 0, >30",
      ariaLabel: printable(`Filter by ${name}`),
      oninput: () => {
        arrangement.filters = { ...arrangement.filters, [name]: filter.value };
        this.#drawBody();
        this.arranged();
      },
    });
    const cell = el("th", "", [sort, filter]);
    if (arrangement.sort === name) {
      cell.ariaSort = arrangement.direction > 0 ? "ascending" : "descending";
    }
    return cell;
  }

  /** @param {string} name */
  #filterOf(name) {
    const { filters } = this.arrangement;
    return Object.hasOwn(filters, name) ? `${filters[name]}` : "";
  }

  #drawBody() {
    const { data, search } = this.reading;
    const { sort, direction } = this.arrangement;
    let runs = [...data.runs.keys()].filter((run) => !search || this.#matches[run]);
    for (const column of this.#columns) {
      const filter = this.#filterOf(column.name);
      if (filter) runs = runs.filter((run) => passes(column, column.value(run), filter));
      if (column.name === sort) {
        runs.sort((a, b) => compareCells(column.value(a), column.value(b), direction));
      }
    }
    this.#shown = runs;
    const all = counted(data.runs.length, "run");
    this.#count.value =
      runs.length < data.runs.length ? `${numberText(runs.length)} of ${all}` : all;
    this.#body.replaceChildren();
    this.#drawMoreRows();
  }

  #drawMoreRows() {
    const drawn = this.#body.rows.length;
    const columns = this.#columns;
    const runs = this.#shown.slice(drawn, drawn + ROWS_AT_ONCE);
    this.#body.append(...runs.map((run) => this.#drawRow(run, columns)));
  }

  /**
   * @param {number} run
   * @param {TableColumn[]} columns
   */
  #drawRow(run, columns) {
    const box = el("input", "", [], { type: "checkbox", ariaLabel: "Tick to compare" });
    box.onchange = () => {
      const others = this.#ticked.filter((each) => each !== run);
      this.pick(box.checked ? [...others, run] : others, false);
    };
    const tick = el("td", "tick", [el("label", "", [box])]);
    tick.onclick = (event) => event.stopPropagation();
    const cells = columns.map((column) => {
      const value = column.value(run);
      const text = cellText(column, value);
      const cell = el("td", typeof value === "number" ? "number" : "", [text]);
      if (text.length > 20) cell.title = printable(text);
      if (column.name === "question") cell.classList.add("question");
      if (column.name === "errors" && value) cell.classList.add("bad");
      if (column.name === "status" && value === "halted") cell.classList.add("bad");
      return cell;
    });
    const row = el("tr", "", [tick, cells], { tabIndex: 0, onclick: () => this.pick([run], true) });
    row.onkeydown = (event) => {
      if (event.key === "Enter") this.pick([run], true);
    };
    this.#markRow(row, run);
    return row;
  }
}
