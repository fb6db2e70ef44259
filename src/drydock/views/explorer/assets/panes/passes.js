// The MLIR passes in order, and what the chosen one changed.

const PASS_STRIDE = 2 ** 24; // a match is its pass's index times this, plus 0 for the name or 1 + a row of the diff

// Each removed line has a partner among the added lines that follow it, and the other way round.
function diffContent({ lines: marked, origins, from }) {
  const marks = marked.map((line) => line[0]);
  const lines = marked.map((line) => (line[0] === "@" ? line : line.slice(1)));
  const partners = [];
  for (const run of marks.join("").matchAll(/(-+)(\+*)/g)) {
    const [removed, added] = [run.index, run.index + run[1].length];
    const shapes = (start, { length }) => lines.slice(start, start + length).map((line) => shapeOf("mlir", line));
    for (const [one, other] of changedRows(shapes(removed, run[1]), shapes(added, run[2]))) {
      if (one >= 0 && other >= 0)
        [partners[removed + one], partners[added + other]] = [lines[added + other], lines[removed + one]];
    }
  }
  const numbers = marks.map((mark) => mark.replace("@", ""));
  return { language: "mlir", isDiff: true, lines, marks, numbers, partners, origins, from };
}

// For search, the whole pane is one stop: the names and the diffs of all its passes.
class PassesPane extends Pane {
  constructor(onChoose, onPass) {
    super("passes", "Passes");
    this.onPass = onPass;
    this.timeline = element("div.timeline");
    this.timeline.stop = { move: (amount, byPage) => this.step(amount * (byPage ? 10 : 1), false) };
    this.caption = element("h2");
    this.diff = new CodeView("diff", "What the pass changed", onChoose);
    this.codeViews.push(this.diff);
    this.stops.push(this);
    const lower = element("div.diff", {}, element("div.bar", {}, this.caption), this.diff.root);
    this.body = element("div.body", {}, this.timeline, lower);
    this.root.append(this.body);
    Object.assign(this, { view: this.diff.view, passes: [], matches: [], at: -1, isAtName: false });
  }

  fetch({ variant }) {
    return this.fetchEntry(variant.passes);
  }

  show(passes) {
    const note = passes.note ?? (passes.length ? "" : "No MLIR pass ran: this variant starts from a later stage.");
    if (this.passes.length) this.top = this.timeline.scrollTop;
    this.showNote(note);
    this.body.hidden = Boolean(note);
    if (note) this.diff.show({ lines: [] });
    if (passes === this.passes) return;
    Object.assign(this, { passes: note ? [] : passes, query: undefined });
    if (note) return;
    const counts = passes.map(({ lines }) => ["+", "-"].map((mark) => lines.filter((line) => line[0] === mark).length));
    const most = Math.max(1, ...counts.map(([added, removed]) => added + removed));
    this.buttons = passes.map((pass, at) => {
      const [added, removed] = counts[at];
      const bars = [element("i.plus"), element("i.minus")];
      bars.forEach(
        (bar, side) => (bar.style.width = `${(100 * counts[at][side]) / Math.sqrt(most * (added + removed || 1))}%`),
      );
      return element(
        `button.pass.${pass.lines.length ? "changed" : ""}`,
        { tabIndex: -1, onclick: () => this.choose(at) },
        element("span.ordinal", {}, at + 1),
        element("span.name", {}, pass.name),
        element("span.amount", {}, pass.last ? "gives llir" : pass.lines.length ? `+${added} −${removed}` : ""),
        element("span.bars", {}, bars),
      );
    });
    const heading = (at) =>
      passes[at].stage === passes[at - 1]?.stage ? [] : [element("h3", {}, `to ${passes[at].stage}`)];
    this.timeline.replaceChildren(...this.buttons.flatMap((button, at) => [...heading(at), button]));
    this.timeline.scrollTop = this.top;
    const isSame = ({ name }) => name === this.chosenName;
    const same = passes[this.at] && isSame(passes[this.at]) ? this.at : passes.findIndex(isSame);
    this.select(same >= 0 ? same : this.firstChanged);
  }

  get firstChanged() {
    const changed = this.passes.findIndex(({ lines }) => lines.length);
    return Math.max(0, changed);
  }

  select(at) {
    const pass = this.passes[at];
    if (at !== this.at) this.diff.view.scrollTop = 0;
    Object.assign(this, { at, chosenName: pass.name, isAtName: false });
    this.buttons.forEach((button, index) =>
      Object.assign(button, { ariaCurrent: index === at, tabIndex: index === at ? 0 : -1 }),
    );
    this.buttons[at].scrollIntoView({ block: "nearest" });
    const effect = pass.last ? " leaves MLIR: see the LLVM IR" : pass.lines.length ? "" : " changed nothing";
    this.caption.textContent = `${at + 1}. ${pass.name}${effect}`;
    this.diff.show((pass.content ??= diffContent(pass)));
  }

  choose(at) {
    this.select(at);
    if (this.timeline.contains(document.activeElement)) this.buttons[at].focus();
    this.onPass();
  }

  step(amount, onlyChanged = true) {
    let at = onlyChanged ? this.at + amount : clamp(this.at + amount, 0, this.passes.length - 1);
    while (onlyChanged && this.passes[at] && !this.passes[at].lines.length) at += amount;
    if (this.passes[at]) this.choose(at);
  }

  search(query) {
    this.diff.search(query);
    if (query === this.query) return;
    this.query = query;
    this.matches = this.passes.flatMap(({ name, lines }, at) => {
      const texts = query ? [name, ...lines.map((line) => (line[0] === "@" ? "" : line.slice(1)))] : [];
      const found = [...texts.keys()].filter((row) => texts[row].search(query) >= 0);
      this.buttons[at].classList.toggle("has-match", found.length > 0);
      this.buttons[at].querySelector(".name").replaceChildren(...painted([[name, ""]], query));
      return found.map((row) => at * PASS_STRIDE + row);
    });
  }

  get cursor() {
    return this.diff.cursor >= 0 || this.isAtName ? this.at * PASS_STRIDE + this.diff.cursor + 1 : -1;
  }

  set cursor(match) {
    this.diff.cursor = match < 0 ? -1 : (match % PASS_STRIDE) - 1;
    this.isAtName = match >= 0 && this.diff.cursor < 0;
  }

  goTo(match) {
    if (!this.passes[Math.floor(match / PASS_STRIDE)]) return;
    this.select(Math.floor(match / PASS_STRIDE));
    this.cursor = match;
    if (this.diff.cursor >= 0) this.diff.goTo(this.diff.cursor);
  }

  // Mark the passes that added or removed a line for which `isChosen(origin)` holds.
  describe({ isChosen }) {
    const touching = this.passes.map(({ lines, origins, from }, at) => {
      const chosen = origins.map(isChosen);
      return this.buttons[at].classList.toggle(
        "has-lit",
        lines.some((line, row) => line[0] !== " " && chosen[from[row]]),
      );
    });
    const [changed, touched] = [this.passes.filter(({ lines }) => lines.length), touching.filter(Boolean)];
    const summary = `${changed.length} of ${this.passes.length} changed the IR${touched.length ? `, ${touched.length} this line` : ""}`;
    this.detail.textContent = this.passes.length ? summary : "";
  }

  file() {
    const pass = this.passes[this.at];
    return pass && [`${this.at + 1}-${pass.name}.diff`, pass.lines];
  }
}
