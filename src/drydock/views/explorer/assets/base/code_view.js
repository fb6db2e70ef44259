// A scrolling view of code. Only the visible lines are in the DOM, so the code may be of any length.

const ROW_HEIGHT = 19; // as in the style sheet
const SPARE_ROWS = 12;
const RULER_STEPS = 200;
const BANDS = 6;

class CodeView {
  // A click or a key calls `onChoose(codeView, row)`.
  constructor(name, label, onChoose) {
    this.name = name;
    this.onChoose = onChoose;
    this.rows = element("div.rows");
    this.sheet = element("div.sheet", {}, this.rows);
    this.view = element("div.view", { tabIndex: 0, role: "listbox", ariaLabel: label }, this.sheet);
    this.view.stop = this;
    this.view.addEventListener("scroll", () => this.draw(false), { passive: true });
    this.view.addEventListener("click", (event) => {
      const row = event.target.closest(".row");
      if (row && getSelection().isCollapsed && lineRange.codeView !== this) this.choose(Number(row.dataset.row));
    });
    this.sheet.addEventListener("mousedown", (event) => event.button || lineRange.press(this, event));
    // The browser's menu offers to copy only if it has a selection of its own.
    this.view.addEventListener("contextmenu", () => {
      if (lineRange.codeView === this) getSelection().selectAllChildren(this.rows);
    });
    new ResizeObserver(() => this.draw(false)).observe(this.view);
    this.ruler = element("div.ruler");
    this.root = element("div.code-view", {}, this.view, this.ruler);
    this.show({ lines: [] });
  }

  // `numbers` label the lines. Line i came from `origins[from[i]]`, or for Python is line i + 1 of `file`.
  // In a diff, `marks` has "-", "+", " ", "@", or "." for padding, and `partners` has what each changed line faces.
  show(content) {
    if (content === this.content) return;
    if (lineRange.codeView === this) lineRange.set(null);
    this.content = content;
    this.lit = new Map();
    this.matches = [];
    this.cursor = -1;
    const { lines, numbers } = content;
    this.quotes = content.file ? openQuotes(lines) : [];
    const digits = content.isDiff ? 1 : Math.max(2, String(numbers?.findLast(Boolean) ?? lines.length).length);
    const width = lines.reduce((most, line) => Math.max(most, line.length + 3 * (line.split("\t").length - 1)), 0);
    this.sheet.style.cssText = `height: ${lines.length * ROW_HEIGHT}px; --digits: ${digits}; --columns: ${width}`;
    this.draw();
  }

  originOf(row) {
    const { file, origins, from } = this.content;
    return file ? [[file, row + 1]] : (origins?.[from[row]] ?? []);
  }

  // The line as it is copied, or null for padding.
  textOf(row) {
    const { lines, marks, numbers, isDiff, hasAddresses } = this.content;
    if (marks?.[row] === ".") return null;
    return (isDiff ? numbers[row] : hasAddresses && numbers[row] ? `/*${numbers[row]}*/ ` : "") + lines[row];
  }

  rowAt(clientY) {
    const row = Math.floor((clientY - this.sheet.getBoundingClientRect().top) / ROW_HEIGHT);
    return clamp(row, 0, this.content.lines.length - 1);
  }

  scrollToRow(row) {
    const top = row * ROW_HEIGHT;
    this.view.scrollTop = clamp(this.view.scrollTop, top + 2 * ROW_HEIGHT - this.view.clientHeight, top - ROW_HEIGHT);
  }

  choose(row) {
    if (!this.content.lines.length) return;
    this.cursor = clamp(row, 0, this.content.lines.length - 1);
    this.scrollToRow(this.cursor);
    this.onChoose(this, this.cursor);
    this.revealWithin(".cursor .change");
  }

  goTo(row) {
    this.reveal(row);
    this.choose(row);
    this.revealCursor();
  }

  revealCursor() {
    if (this.cursor < 0) return;
    this.reveal(this.cursor);
    this.draw();
    this.view.scrollLeft = 0;
    this.revealWithin(".cursor mark") || this.revealWithin(".cursor .change");
  }

  // Scroll sideways to the start of an element, unless that is in view. Return whether there is one.
  revealWithin(selector) {
    const found = this.rows.querySelector(selector)?.getBoundingClientRect();
    const { left } = this.view.getBoundingClientRect();
    const width = this.view.clientWidth;
    if (found && (found.left < left + 50 || found.left + Math.min(found.width, width / 2) > left + width))
      this.view.scrollLeft += found.left - left - width / 3;
    return Boolean(found);
  }

  selectAll() {
    lineRange.set(this, 0, this.content.lines.length - 1);
  }

  get firstInView() {
    return Math.ceil(this.view.scrollTop / ROW_HEIGHT);
  }

  get rowsInView() {
    return Math.floor(this.view.clientHeight / ROW_HEIGHT);
  }

  // With `isSelecting`, the selection grows and the chosen line stays.
  move(amount, byPage, isSelecting) {
    const count = amount * (byPage ? this.rowsInView : 1);
    const firstLit = () => [...this.lit.keys()].find((row) => row >= this.firstInView) ?? this.firstInView;
    const start = this.cursor >= 0 ? this.cursor : firstLit();
    if (!isSelecting) {
      lineRange.set(null);
      return this.choose(this.cursor >= 0 || Math.abs(count) > 1 ? start + count : start);
    }
    const { anchor, head } = lineRange.codeView === this ? lineRange : { anchor: start, head: start };
    lineRange.set(this, anchor, clamp(head + count, 0, this.content.lines.length - 1));
    this.scrollToRow(lineRange.head);
  }

  // The rows that differ from those that they face.
  get changedRows() {
    const { marks, isDiff } = this.content;
    return marks && !isDiff ? [...marks.keys()].filter((row) => marks[row] !== " ") : [];
  }

  // Go to the start of the next or previous run of differing lines, or else of lit ones.
  stepLit(direction) {
    const rows = new Set(this.changedRows.length ? this.changedRows : this.lit.keys());
    const starts = [...rows].filter((row) => !rows.has(row - 1));
    const next = direction > 0 ? starts.find((row) => row > this.cursor) : starts.findLast((row) => row < this.cursor);
    if (!starts.length) return;
    this.cursor = next ?? starts.at(direction > 0 ? 0 : -1);
    this.revealCursor();
  }

  reveal(row) {
    const isInView = row >= this.firstInView && row < this.firstInView + this.rowsInView - 2;
    if (!isInView) this.view.scrollTop = (row - Math.floor(this.rowsInView / 4)) * ROW_HEIGHT;
  }

  // Scroll to the innermost chosen line of Python. In a stage, unless some are in view, to the densest lit lines.
  revealLit() {
    if (this.innermost >= 0) return this.reveal(this.innermost);
    const strong = [...this.lit.keys()].filter((row) => this.lit.get(row) === "lit");
    const rows = strong.length ? strong : [...this.lit.keys()];
    const room = Math.floor(this.rowsInView * 0.7);
    if (rows.some((row) => row >= this.firstInView && row < this.firstInView + this.rowsInView - 2)) return;
    let best = { count: 0 };
    for (let first = 0, last = 0; first < rows.length; first++) {
      while (last < rows.length && rows[last] <= rows[first] + room) last++;
      if (last - first > best.count) best = { count: last - first, row: rows[first] };
    }
    if (best.count) this.reveal(best.row);
  }

  search(query) {
    this.query = query;
    const { lines } = this.content;
    this.matches = query
      ? [...lines.keys()].filter((row) => lines[row].search(query) >= 0 || this.isAddressed(row))
      : [];
  }

  isAddressed(row) {
    return Boolean(this.content.hasAddresses) && parseInt(this.content.numbers[row], 16) === this.query?.address;
  }

  draw(hasChanged = true) {
    const count = this.content.lines.length;
    const first = clamp(this.firstInView - SPARE_ROWS, 0, count);
    const end = Math.min(count, this.firstInView + this.rowsInView + SPARE_ROWS);
    if (!hasChanged && first === this.first && end === this.end) return;
    // Rows that stay are kept, and with them any text that is being selected.
    for (const row of [...this.rows.children]) {
      if (hasChanged || row.dataset.row < first || row.dataset.row >= end) row.remove();
    }
    const kept = this.rows.firstChild ? Number(this.rows.firstChild.dataset.row) : end;
    const make = (from, to) => Array.from({ length: to - from }, (_, at) => this.row(from + at));
    this.rows.append(...make(kept + this.rows.childElementCount, end));
    this.rows.prepend(...make(first, kept));
    this.rows.style.top = `${first * ROW_HEIGHT}px`;
    Object.assign(this, { first, end });
    this.view.ariaActiveDescendantElement = this.rows.querySelector(".cursor");
    this.drawRange();
    if (hasChanged) this.drawRuler();
  }

  drawRange() {
    this.view.classList.toggle("ranging", lineRange.codeView === this);
    for (const row of this.rows.children)
      row.classList.toggle("selected", lineRange.has(this, Number(row.dataset.row)));
  }

  cells(at) {
    const { lines, language, marks, partners } = this.content;
    const pairs = marks?.[at] === "@" ? [[lines[at], "comment"]] : tokens(language, lines[at], this.quotes[at]);
    const changes = partners?.[at] === undefined ? [] : changedSpans(language, lines[at], partners[at]);
    return [element("span.code", {}, painted(pairs, this.query, changes))];
  }

  row(at) {
    const { numbers, marks, file } = this.content;
    const outermost = this.originOf(at).at(-1);
    const band = outermost && (!file || this.withCode?.has(at + 1)) ? `band${outermost[1] % BANDS}` : "";
    const change = { "+": "added", "-": "removed", "@": "hunk", ".": "padding" }[marks?.[at]] ?? "";
    const label = String(numbers?.[at] ?? at + 1);
    const advised = this.advised?.has(at + 1) ? "advised" : "";
    const row = element(
      `div.row.${band}.${change}.${advised}.${this.lit.get(at) ?? ""}.${at === this.cursor ? "cursor" : ""}`,
      { role: "option", ariaSelected: this.lit.get(at) === "lit" },
      element("span.gutter", {}, this.isAddressed(at) ? element("mark", {}, label) : label),
      this.cells(at),
    );
    row.dataset.row = at;
    return row;
  }

  drawRuler() {
    const count = Math.max(this.content.lines.length, this.rowsInView);
    const ticks = (rows, kind) =>
      [...new Set(rows.map((row) => Math.floor((row * RULER_STEPS) / count)))].map((step) => {
        const tick = element(`i.${kind}`);
        tick.style.top = `${(100 * step) / RULER_STEPS}%`;
        return tick;
      });
    const scrolls = this.content.lines.length > this.rowsInView;
    this.ruler.replaceChildren(
      ...(scrolls
        ? [...ticks([...this.lit.keys()], "on"), ...ticks(this.matches, "hit"), ...ticks(this.changedRows, "differs")]
        : []),
    );
  }
}
