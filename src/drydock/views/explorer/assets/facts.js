// A variant's resources and contract.

const bytes = (size) => (size < 1024 ? `${size} B` : `${Number((size / 1024).toFixed(1))} KiB`);
const bits = (width) => (width === null ? "unknown" : width ? `${width} bits` : "none");
const percent = (fraction) => (fraction === null ? "unknown" : `${Math.round(100 * fraction)}%`);

function showFigures(facts) {
  const figure = (name, value, isBad) =>
    element(`div.${isBad ? "bad" : ""}`, {}, element("dt", {}, name), element("dd", {}, String(value)));
  byId("figures").replaceChildren(
    figure("threads", facts.threads),
    figure("registers", facts.registers),
    figure("spills", bytes(facts.spill_bytes), facts.spill_bytes > 0),
    figure("shared", bytes(facts.shared)),
    figure("occupancy", percent(facts.occupancy), facts.occupancy === 0),
  );
}

class ContractPane extends Pane {
  constructor() {
    super("contract", "Contract and resources");
    this.body = element("div.facts", { tabIndex: 0 });
    this.root.append(this.body);
  }

  fetch(variant) {
    return store.part(variant.facts);
  }

  show(facts, { kernel }) {
    const row = (cells) =>
      element(
        "tr",
        {},
        cells.map((cell, at) => element(at ? "td" : "th", {}, String(cell))),
      );
    const table = (title, rows) => (rows.length ? [element("h3", {}, title), element("table", {}, rows.map(row))] : []);
    const yesOrNo = (flag) => (flag ? "yes" : "no");
    const limit = `${counted(facts.blocks_per_multiprocessor ?? 0, "block")}, limited by ${facts.occupancy_limit}`;
    const instructions = Object.entries({ ...facts.matrix_instructions, ...facts.tma_instructions });
    this.detail.textContent = `Triton ${facts.triton}`;
    this.body.replaceChildren(
      element("p.declaration", {}, kernel.declaration),
      ...(kernel.doc ? [element("p.doc", {}, kernel.doc)] : []),
      ...table("Resources", [
        ["registers", facts.registers],
        ["spills", bytes(facts.spill_bytes)],
        ["occupancy", facts.occupancy === null ? "unknown" : `${percent(facts.occupancy)}: ${limit}`],
        ["widest load", bits(facts.widest_load_bits)],
        ["widest store", bits(facts.widest_store_bits)],
        ["binary", bytes(facts.binary_bytes)],
      ]),
      ...(instructions.length ? [element("h3", {}, "Matrix and TMA instructions")] : []),
      ...instructions.map(([name, count]) => element("p.declaration", {}, `${count} × ${name}`)),
      ...table("Launch", [
        ["symbol", facts.symbol],
        ["threads", facts.threads],
        ["shared memory", `${facts.shared} B`],
        ["cluster", facts.cluster.join(" × ")],
        ["cooperative", yesOrNo(facts.cooperative)],
        ["dependent launch", yesOrNo(facts.dependent_launch)],
        ["scratch a program", `${facts.scratch_per_program} B`],
      ]),
      ...table(
        "The binary's parameters",
        facts.params.map(({ name, type, size }) => [name, type, `${size} B`]),
      ),
      ...table("Guards", Object.entries(facts.guards)),
      ...table(
        "Options",
        facts.options.map(([name, value, isChosen]) => [name, isChosen ? `${value} (chosen)` : value]),
      ),
    );
  }

  describe() {}
}
