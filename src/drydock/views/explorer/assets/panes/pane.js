// What all panes have. Each adds `fetch(state)` to unpack what it needs, and `show(data, state)`, which never waits.

class Pane {
  constructor(name, title) {
    this.name = name;
    this.codeViews = [];
    this.stops = []; // what can be focused and searched
    this.detail = element("span.detail");
    this.note = element("p.note", { hidden: true });
    this.title = element("h2", {}, title);
    this.tools = element("span.tools");
    this.root = element(
      "section.pane",
      { id: `pane-${name}` },
      element("div.bar", {}, this.title, this.detail, this.tools),
      this.note,
    );
  }

  addCodeView(codeView) {
    this.codeViews.push(codeView);
    this.stops.push(codeView);
    return codeView;
  }

  addTextView() {
    this.stops.push(new TextView(this.name, this.title.textContent));
    this.root.append(this.stops.at(-1).view);
    return this.stops.at(-1);
  }

  addTool(text, title, onclick) {
    this.tools.append(element("button", { title, ariaLabel: title, tabIndex: -1, onclick }, text));
  }

  // An entry of the index is the key of a part, or says why there is none.
  async fetchEntry(entry) {
    if (typeof entry === "string") return store.part(entry);
    const isComing = store.index.version && store.connection === "open";
    return { note: entry.note ?? (isComing ? "On its way…" : "Not made before the watch stopped.") };
  }

  showNote(text) {
    this.note.hidden = !text;
    this.note.textContent = text ?? "";
  }

  // The chosen line or the search has changed.
  describe() {}

  // A pane that can be saved gives its file's ending, and its lines.
  file() {
    return null;
  }
}
