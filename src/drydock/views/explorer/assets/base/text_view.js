// A scrolling view of prose and tables. As in a CodeView, search finds lines: here, the elements of class `line`.

class TextView {
  constructor(name, label) {
    this.name = name;
    this.view = element("div.facts", { tabIndex: 0, role: "region", ariaLabel: label });
    this.view.stop = this;
    this.fill([]);
  }

  fill(children) {
    refill(this.view, children);
    this.lines = [...this.view.querySelectorAll(".line")];
    Object.assign(this, { matches: [], cursor: -1, query: null });
  }

  search(query) {
    if (query !== this.query) {
      for (const mark of this.view.querySelectorAll("mark")) mark.replaceWith(mark.textContent);
      this.view.normalize();
      this.query = query;
      this.matches = query ? [...this.lines.keys()].filter((at) => this.mark(this.lines[at], query)) : [];
    }
    this.view.querySelector(".cursor")?.classList.remove("cursor");
    this.lines[this.cursor]?.classList.add("cursor");
  }

  mark(line, query) {
    const texts = [];
    for (const walker = document.createTreeWalker(line, NodeFilter.SHOW_TEXT); walker.nextNode();)
      if (walker.currentNode.data.search(query) >= 0) texts.push(walker.currentNode);
    for (const text of texts) text.replaceWith(...painted([[text.data, ""]], query)[0].childNodes);
    return texts.length > 0;
  }

  goTo(at) {
    this.cursor = at;
    this.revealCursor();
  }

  revealCursor() {
    this.lines[this.cursor]?.scrollIntoView({ block: "nearest" });
  }

  move(amount, byPage) {
    const distance = amount * (byPage ? this.view.clientHeight - 2 * ROW_HEIGHT : 3 * ROW_HEIGHT);
    this.view.scrollTop = clamp(this.view.scrollTop + distance, 0, this.view.scrollHeight);
  }

  selectAll() {
    getSelection().selectAllChildren(this.view);
  }
}

// A heading and a table. Each row is a name, its values, and last a remark that goes on a line of its own.
function factsTable(title, rows) {
  const group = ([name, ...cells]) =>
    element(
      "tbody.line",
      {},
      element("tr", {}, element("th", {}, name), ...cells.slice(0, -1).map((cell) => element("td", {}, cell))),
      cells.at(-1) && element("tr", {}, element("td.remark", { colSpan: cells.length }, cells.at(-1))),
    );
  return rows.length ? [element("h3.line", {}, title), element("table", {}, rows.map(group))] : [];
}
