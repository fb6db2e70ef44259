// A kernel's variants in a table, and two of them side by side.

const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;

class TablePane extends Pane {
  // `onChange` gets changes of the state, and `onVariant` a variant's number.
  constructor(onChange, onVariant) {
    super("variants", "Variants");
    Object.assign(this, { onChange, onVariant });
    this.text = this.addTextView();
  }

  fetch({ kernel }) {
    return store.part(kernel.table);
  }

  // `sort` is a heading, with a minus before it for a falling order.
  show({ common, figures, columns }, { kernel, number, other, sort }) {
    const isFalling = sort.startsWith("-");
    const sorted = columns.find(([heading]) => heading === sort.slice(isFalling)) ?? columns[0];
    const numbers = variantsMatching(byId("filter").value, [kernel]).map((choice) => choice.number);
    numbers.sort((one, two) => naturalOrder(sorted[2][one], sorted[2][two]) * (isFalling ? -1 : 1));
    const heading = (column) =>
      element(
        "th",
        { title: column[1], ariaSort: column !== sorted ? "none" : isFalling ? "descending" : "ascending" },
        element(
          "button",
          { onclick: () => this.onChange({ sort: (column === sorted && !isFalling ? "-" : "") + column[0] }) },
          column[0],
        ),
      );
    const radio = (name, at, checked, change) =>
      element(
        "td",
        {},
        element("input", {
          ...{ type: "radio", name, checked, ariaLabel: `Variant ${at} as ${name}` },
          onchange: () => this.onChange(change),
        }),
      );
    const row = (at) =>
      element(
        "tr.line",
        {},
        radio("A", at, at === number, { number: at }),
        radio("B", at, at === other, { other: at }),
        element("td", {}, element("button.link", { tabIndex: -1, onclick: () => this.onVariant(at) }, `${at}`)),
        columns.slice(1).map(([, , cells]) => element("td", {}, cells[at])),
      );
    const abridged = columns.filter(([, names]) => names);
    this.detail.textContent = `${numbers.length} of ${kernel.variants.length}, in the order in which they are tried unless you sort them`;
    this.text.fill([
      element(
        "table.grid",
        {},
        element(
          "thead",
          {},
          element(
            "tr.line",
            {},
            [..."AB"].map((side) => element("th", {}, side)),
            columns.map(heading),
          ),
        ),
        element("tbody", {}, numbers.map(row)),
      ),
      ...factsTable("What the table leaves out", [
        ...(common ? [["all take", common, ""]] : []),
        ...(figures ? [["all have", figures, ""]] : []),
        ...abridged.map(([heading, names]) => [heading, names, ""]),
        ...Object.entries(store.index.tiers)
          .filter(([tier]) => kernel.variants.some((variant) => variant.tier === tier))
          .map(([tier, meaning]) => [tier, element("span.prose", {}, meaning), ""]),
        [":16", element("span.prose", {}, "The integer, or the pointer's address, must be a multiple of 16."), ""],
      ]),
    ]);
  }
}

class DifferencesPane extends Pane {
  constructor() {
    super("differences", "What differs");
    this.text = this.addTextView();
  }

  fetch({ kernel, number, other }) {
    return Promise.all([number, other].map((at) => store.part(kernel.variants[at].facts)));
  }

  show(sides, { number, other }) {
    const valuesOf = ({ sections }, title) => new Map(sections.find(([own]) => own === title)?.[1]);
    const titles = new Set([
      "Variant",
      "Guards",
      "Options",
      ...sides.flatMap(({ sections }) => sections.map(([title]) => title)),
    ]);
    const tables = [...titles].flatMap((title) => {
      const [ours, theirs] = sides.map((facts) => valuesOf(facts, title));
      const names = [...new Set([...ours.keys(), ...theirs.keys()])].filter(
        (name) => ours.get(name) !== theirs.get(name),
      );
      return factsTable(
        title,
        names.map((name) => [name, ours.get(name) ?? "none", theirs.get(name) ?? "none", ""]),
      );
    });
    const advice = sides.flatMap((facts, side) => {
      const key = ({ origin, cost }) => `${origin[0]} ${cost}`;
      const own = facts.advice.filter((one) => !sides[1 - side].advice.map(key).includes(key(one)));
      const rows = own.map(({ origin, cost, remedy }) => [
        origin.length ? placeText(origin[0]) : "the kernel",
        element("span", {}, withCode(`${cost} ${remedy}`)),
      ]);
      return factsTable(`Advice on ${"AB"[side]} alone`, rows);
    });
    this.detail.textContent = `A is ${number}, B is ${other}`;
    this.text.fill(
      tables.length + advice.length ? [...tables, ...advice] : [element("p.line", {}, "Nothing but code.")],
    );
  }
}

// Two contents with as many lines each, in which a line faces the one that it corresponds to.
function facingContents(contents) {
  const rows = alignedRows(contents[0].language, contents[0].lines, contents[1].lines);
  return contents.map((content, side) => ({
    ...content,
    lines: rows.map((row) => content.lines[row[side]] ?? ""),
    numbers: rows.map((row) => (row[side] < 0 ? "" : (content.numbers?.[row[side]] ?? row[side] + 1))),
    from: rows.map((row) => content.from[row[side]] ?? 0),
    marks: rows.map((row) => (row[side] < 0 ? "." : row[2] ? " " : "-+"[side])),
    partners: rows.map((row) => (row[2] ? undefined : contents[1 - side].lines[row[1 - side]])),
  }));
}

// Side 0 or 1 of a comparison. The two scroll together.
class SidePane extends Pane {
  static both = [];
  static facing = {};

  constructor(side, onChoose) {
    super("ab"[side], "");
    this.side = side;
    SidePane.both[side] = this;
    this.code = this.addCodeView(new CodeView(this.name, `Side ${"AB"[side]}`, onChoose));
    this.root.append(this.code.root);
    this.code.view.addEventListener("scroll", () => {
      const { scrollTop, scrollLeft } = this.code.view;
      const partner = SidePane.both[1 - side];
      if (String([scrollTop, scrollLeft]) === this.followed) return;
      this.followed = null;
      Object.assign(partner.code.view, { scrollTop, scrollLeft });
      partner.followed = String([partner.code.view.scrollTop, partner.code.view.scrollLeft]);
    });
  }

  fetch({ kernel, number, other, stage }) {
    const lacking = { note: `This variant has no ${stage}.` };
    return Promise.all([number, other].map((at) => this.fetchEntry(kernel.variants[at].stages[stage] ?? lacking)));
  }

  show(parts, { kernel, number, other, stage, debug }) {
    const at = [number, other][this.side];
    const { target, tier, label } = kernel.variants[at];
    this.title.textContent = `${"AB"[this.side]}: variant ${at} · ${target} · ${tier}`;
    this.title.title = label;
    Object.assign(this, { stage, number: at, part: parts[this.side] });
    this.showNote(this.part.note);
    const contents = parts.map((part) => (part.note ? { lines: [] } : stageContent(stage, part, debug)));
    if (contents.some((content, side) => content !== SidePane.facing.of?.[side]))
      SidePane.facing = { of: contents, made: parts.some(({ note }) => note) ? contents : facingContents(contents) };
    const content = SidePane.facing.made[this.side];
    const changed = content.marks?.filter((mark) => "-+".includes(mark)).length ?? 0;
    this.detail.textContent = content.marks ? `${changed.toLocaleString("en")} differ` : "";
    this.code.show(content);
  }

  file() {
    return this.part.lines && [this.stage, this.part.lines];
  }
}
