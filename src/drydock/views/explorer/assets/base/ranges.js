// Selects whole lines of a CodeView. The browser's own selection would hold only the lines that are drawn.

const DRAG_INTERVAL = 30; // milliseconds

const lineRange = {
  codeView: null,
  anchor: 0,
  head: 0,

  set(codeView, anchor, head) {
    const before = this.codeView;
    Object.assign(this, { codeView, anchor, head });
    if (codeView) getSelection().removeAllRanges();
    for (const one of new Set([before, codeView])) one?.drawRange();
  },

  has(codeView, row) {
    return codeView === this.codeView && (row - this.anchor) * (row - this.head) <= 0;
  },

  // A drag within one line is left to the browser. One that leaves it selects lines, and scrolls at the edges.
  drag(codeView, press) {
    const anchor = codeView.rowAt(press.clientY);
    let pointer = press.clientY;
    const extend = () => {
      const head = codeView.rowAt(pointer);
      if (head !== anchor || this.codeView) this.set(codeView, anchor, head);
    };
    const scrolling = setInterval(() => {
      const { top } = codeView.view.getBoundingClientRect();
      const edge = this.codeView ? ROW_HEIGHT / 2 : 0;
      codeView.view.scrollTop += 2 * (pointer - clamp(pointer, top + edge, top + codeView.view.clientHeight - edge));
      extend();
    }, DRAG_INTERVAL);
    const dragging = new AbortController();
    dragging.signal.onabort = () => clearInterval(scrolling);
    addEventListener("mousemove", (event) => ((pointer = event.clientY), extend()), { signal: dragging.signal });
    for (const end of ["mouseup", "dragstart", "blur"])
      addEventListener(end, () => dragging.abort(), { signal: dragging.signal });
  },

  press(codeView, event) {
    const anchor = this.codeView === codeView ? this.anchor : codeView.cursor;
    if (event.shiftKey && anchor >= 0) {
      event.preventDefault();
      codeView.view.focus();
      return this.set(codeView, anchor, codeView.rowAt(event.clientY));
    }
    this.set(null);
    this.drag(codeView, event);
  },

  // Return how many lines went to the clipboard.
  copy(event) {
    if (!this.codeView?.view.contains(document.activeElement)) return 0;
    const first = Math.min(this.anchor, this.head);
    const rows = Array.from({ length: Math.abs(this.anchor - this.head) + 1 }, (_, at) => first + at);
    const lines = rows.map((row) => this.codeView.textOf(row)).filter((line) => line !== null);
    event.clipboardData.setData("text/plain", `${lines.join("\n")}\n`);
    event.preventDefault();
    return lines.length;
  },
};
