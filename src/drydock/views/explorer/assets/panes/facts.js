// A variant's contract, and the advice on it.

class ContractPane extends Pane {
  constructor() {
    super("contract", "Contract");
    this.text = this.addTextView();
  }

  fetch({ variant }) {
    return store.part(variant.facts);
  }

  show(facts, { kernel }) {
    if (facts === this.facts && kernel.declaration + kernel.doc === this.heading) return;
    Object.assign(this, { facts, heading: kernel.declaration + kernel.doc });
    this.detail.textContent = `Triton ${facts.triton}`;
    this.text.fill([
      element("p.declaration.line", {}, kernel.declaration),
      ...(kernel.doc ? [element("p.doc.line", {}, kernel.doc)] : []),
      ...facts.sections.flatMap(([title, rows]) => factsTable(title, rows)),
    ]);
  }
}

const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? element("code", {}, part) : part));

class AdvicePane extends Pane {
  constructor(onOrigin) {
    super("advice", "Advice");
    this.onOrigin = onOrigin;
    this.text = this.addTextView();
  }

  fetch({ variant }) {
    return store.part(variant.facts);
  }

  show({ advice }) {
    if (advice === this.advice) return;
    this.advice = advice;
    this.detail.textContent = counted(advice.length, "item");
    const place = (origin) =>
      origin.length
        ? element("button.link", { onclick: () => this.onOrigin(origin) }, placeText(origin[0]).split("/").at(-1))
        : element("span.faint", {}, "the kernel");
    const item = ({ origin, cost, remedy }) =>
      element(
        "div.line.advice",
        {},
        place(origin),
        element("p", {}, withCode(`${cost} `), element("b", {}, withCode(remedy))),
      );
    this.text.fill(advice.map(item));
  }

  describe({ isChosen }) {
    const lit = this.text.lines.filter((line, at) => line.classList.toggle("lit", isChosen(this.advice[at].origin)));
    if (lit[0] !== this.firstLit) lit[0]?.scrollIntoView({ block: "nearest" });
    this.firstLit = lit[0];
  }
}
