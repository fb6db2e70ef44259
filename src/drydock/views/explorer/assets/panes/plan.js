// A function: its launches at one call's sizes, their totals by kernel and by line, and the chosen launch in full.

const GROUPINGS = { launch: "Launches", kernel: "By kernel", line: "By line" };
const PLAN_KERNEL_PREFIX = "drydock_";

const timeText = (time) => (time >= 1000 ? `${(time / 1000).toFixed(2)} ms` : `${time.toFixed(1)} µs`);
const launchCount = (count) => `${count.toLocaleString("en")} ${count === 1 ? "launch" : "launches"}`;
const baseName = (place) => place.split("/").at(-1);

// A link names a call by its sizes, and by its plan and GPU where those differ too.
function callName({ plans, calls }, call) {
  const devices = new Set(calls.map(({ device }) => device).filter(Boolean));
  const plan = plans.length > 1 && `${call.plan + 1}. ${plans[call.plan].target}`;
  return [plan, call.sizes || "fixed sizes", devices.size > 1 && call.device].filter(Boolean).join(" · ");
}

function callNamed(part, name) {
  const calls = part.calls ?? [];
  const timed = calls.filter(({ times }) => times);
  const usual = (timed.length ? timed : calls).find(({ isExample }) => isExample) ?? timed[0] ?? calls[0];
  return calls.find((call) => callName(part, call) === name) ?? usual;
}

// The launches of a call and their groups, dearest first. A line counts all that is launched below it.
function outlineOf(part, call) {
  const kernels = new Map(store.index.kernels.map((kernel) => [kernel.qualified, kernel]));
  const launches = call.steps.map(([number, grid, variant], at) => {
    const launch = part.launches[number];
    const stacks = launch.stacks.map((stack) => part.stacks[stack].map((frame) => part.frames[frame]));
    const innermost = stacks.map((stack) => stack[0]).filter(Boolean);
    const kernel = kernels.get(launch.kernel);
    const name = kernel?.label ?? launch.kernel;
    const time = call.times?.[at];
    const summary = [`${at + 1}. ${name}`, innermost[0]?.place, call.times && timeText(time)]
      .filter(Boolean)
      .join("\n");
    const frames = [...new Set([...innermost, ...stacks.flat()])];
    return { ...launch, at, name, kernel, grid, variant, time, summary, frames, innermost };
  });
  const grouped = (keysOf) => {
    const groups = new Map();
    for (const launch of launches) {
      for (const [key, frame] of new Map(keysOf(launch))) {
        if (!groups.has(key)) groups.set(key, { key, frame, members: [], time: 0 });
        groups.get(key).members.push(launch.at);
        groups.get(key).time += launch.time ?? 0;
      }
    }
    return [...groups.values()].sort(
      (one, other) => other.time - one.time || other.members.length - one.members.length,
    );
  };
  const kernel = grouped(({ name }) => [[name]]);
  kernel.forEach(({ members }, rank) => members.forEach((at) => (launches[at].colour = Math.min(rank, COLOURS))));
  // A library's outer frames are wrappers and loops, which would fill the top of the list.
  const line = grouped(({ frames, innermost }) =>
    frames.filter((frame) => !frame.isInstalled || innermost.includes(frame)).map((frame) => [frame.place, frame]),
  );
  return { launches, kernel, line, total: sum(call.times ?? []) };
}

// Its rows are cells. `lines` has them as text, for search and copying.
class ListView extends CodeView {
  cells(at) {
    const { columns, cells, colours, shares, onLink } = this.content;
    const cell = (text, column) => {
      const content = painted([[text, ""]], this.query);
      const link = columns[column] === "kernel" && element("button.link", { tabIndex: -1 }, content);
      if (link) link.onclick = (event) => (event.stopPropagation(), onLink(at));
      const made = element(`span.cell.${columns[column]}-cell`, { title: text }, link || content);
      if (columns[column] === "share") made.style.setProperty("--share", `${100 * shares[at]}%`);
      return made;
    };
    return [element(`i.swatch.colour${colours[at]}`), ...cells[at].map(cell)];
  }
}

class PlanPane extends Pane {
  constructor(onChange, onKernel) {
    super("plan", "Plan");
    Object.assign(this, { onChange, onKernel });
    this.sizes = element("select", { ariaLabel: "The call's sizes" });
    this.sizes.onchange = () => onChange({ sizes: this.sizes.value, launch: Math.min(state.launch, this.shortest) });
    this.title.after(this.sizes);
    this.charts = new Charts((launch) => onChange({ launch, by: "launch" }));
    this.list = this.addCodeView(new ListView("list", "Launches", (_, row) => this.chooseRow(row)));
    this.list.root.classList.add("list");
    this.list.open = (row) => this.list.content.onLink(row);
    this.headings = element("div.row.headings");
    this.body = element("div.body", {}, this.charts.root, this.headings, this.list.root);
    this.root.append(this.body);
  }

  get shortest() {
    return Math.max(0, callNamed(this.part, this.sizes.value).steps.length - 1);
  }

  fetch({ fn }) {
    return store.part(fn.part);
  }

  chooseRow(row) {
    const group = this.outline[this.by]?.[row];
    this.onChange(group ? { group: group.key, launch: group.members[0] } : { launch: row });
  }

  show(part, { call, outline, launch, by, group }) {
    const note = part.note ?? (call ? "" : part.plans.flatMap(({ others }) => others).join("\n") || "It has no plan.");
    this.showNote(note);
    this.body.hidden = this.sizes.hidden = Boolean(note);
    if (note) return this.list.show({ lines: [] });
    if (part !== this.part) {
      const option = (one) =>
        element(
          "option",
          { value: callName(part, one) },
          callName(part, one),
          one.isExample && one.sizes && " (the example)",
        );
      this.sizes.replaceChildren(...part.calls.map(option));
    }
    this.sizes.value = callName(part, call);
    this.detail.textContent = this.detail.title = [call.sizes && `the launches for ${call.when}`, part.model]
      .filter(Boolean)
      .join(" · ");
    if (outline !== this.outline) this.charts.show(call, outline.launches);
    if (outline !== this.outline || by !== this.by) this.list.show(this.content(outline, by));
    Object.assign(this, { part, outline, by });
    const chosen = by === "launch" ? launch : outline[by].findIndex(({ key }) => key === group);
    if (chosen >= 0 && chosen !== this.list.cursor) this.list.reveal(chosen);
    this.list.cursor = chosen;
    this.list.lit = new Map(chosen < 0 ? [] : [[chosen, "lit"]]);
    this.charts.draw(launch, by !== "launch" && chosen >= 0 ? new Set(outline[by][chosen].members) : null);
  }

  content({ launches, total, ...groups }, by) {
    const items = by === "launch" ? launches : groups[by];
    const firsts = items.map((item) => (item.members ? launches[item.members[0]] : item));
    const shares = items.map((item) => (total ? item.time / total : (item.members?.length ?? 1) / launches.length));
    const share = (_, at) => `${(100 * shares[at]).toFixed(1)}%`;
    const timed = total ? { time: ({ time }) => timeText(time) } : {};
    const count = { launches: ({ members }) => `${members.length}`, ...timed, share };
    const texts = {
      launch: {
        ...timed,
        kernel: ({ name }) => name.replace(new RegExp(`^${PLAN_KERNEL_PREFIX}([a-z]{3}_fused_+)?`), ""),
        line: ({ innermost }) => baseName(innermost[0]?.place ?? ""),
        tensors: ({ tensors }) => tensors.join(", "),
      },
      kernel: { ...count, kernel: ({ key }) => key },
      line: {
        ...count,
        line: ({ key }) => baseName(key),
        statement: ({ frame }) => frame.lines.map((line) => line.trim()).join(" "),
      },
    }[by];
    const columns = Object.keys(texts);
    const cells = items.map((item, at) => columns.map((column) => texts[column](item, at)));
    this.headings.replaceChildren(...columns.map((column) => element(`span.cell.${column}-cell`, {}, column)));
    this.headings.style.setProperty("--digits", Math.max(2, String(items.length).length));
    const colours = firsts.map(({ colour }) => (by === "line" ? "" : colour));
    const lines = cells.map((row) => row.join("\t"));
    return { lines, columns, cells, colours, shares, onLink: (at) => this.onKernel(firsts[at]) };
  }

  file() {
    const { columns, lines } = this.list.content;
    return columns && ["tsv", [columns.join("\t"), ...lines]];
  }
}

class LaunchPane extends Pane {
  constructor(onChange, onKernel) {
    super("launch", "Launch");
    Object.assign(this, { onChange, onKernel });
    this.text = this.addTextView();
  }

  fetch({ fn }) {
    return store.part(fn.part);
  }

  frame(frame, { line: groups }) {
    const { place, lines, start, line } = frame;
    const margin = Math.min(...lines.filter((text) => text.trim()).map((text) => text.search(/\S/)));
    const quotes = openQuotes(lines);
    const code = lines.map((text, at) =>
      element(
        `div.${lines.length > 1 && start + at === line ? "here" : ""}`,
        {},
        painted(tokens("python", text.slice(margin), quotes[at])),
      ),
    );
    const onclick = () => this.onChange({ by: "line", group: place });
    const title = `${place}: show all that it launches`;
    const isListed = groups.some(({ key }) => key === place);
    return element(
      "div.frame.line",
      {},
      isListed
        ? element("button.link", { title, onclick }, baseName(place))
        : element("span.place", { title: place }, baseName(place)),
      frame.function && element("span.faint", {}, ` in ${frame.function}`),
      code.length > 0 && element("pre", {}, code),
    );
  }

  show(part, { call, outline, launch: at }) {
    const launch = outline?.launches[at];
    if (launch && launch === this.launch) return;
    this.launch = launch;
    this.detail.textContent = launch ? `${at + 1} of ${outline.launches.length}` : "";
    const others = factsTable(
      "Other sizes",
      (part.plans?.[call?.plan]?.others ?? []).map((text) => ["", text]),
    );
    if (!launch) return this.text.fill([element("p.line", {}, "Nothing is launched."), ...others]);
    const variant = launch.kernel?.variants[launch.variant];
    const section = (title, frames) =>
      frames.length ? [element("h3", {}, title), ...frames.map((frame) => this.frame(frame, outline))] : [];
    const configs = launch.configs > 1 && `${call.times ? "The fastest" : "One"} of ${launch.configs} configs.`;
    const isEmpty = launch.grid.includes(0);
    const remark = variant ? configs || "" : isEmpty ? "Its grid is empty, so it does not run." : launch.variant;
    this.text.fill([
      element("p.line", {}, element("button.link.target", { onclick: () => this.onKernel(launch) }, launch.name)),
      ...section(
        "Your lines",
        launch.frames.filter(({ isInstalled }) => !isInstalled),
      ),
      ...section(
        "In libraries",
        launch.frames.filter((frame) => frame.isInstalled && launch.innermost.includes(frame)),
      ),
      ...factsTable("Launch", [
        ...(call.times ? [["time", timeText(launch.time), ""]] : []),
        ["grid", launch.grid.join(" × "), ""],
        ["variant", variant ? `${launch.variant} · ${variant.tier}` : "none", remark],
        ...(variant?.advice ? [["advice", counted(variant.advice, "item"), ""]] : []),
        ...launch.hooks.map((name) => ["before it", name, "The work of its config's pre_hook."]),
      ]),
      ...factsTable(
        "Arguments",
        launch.arguments.map((pair) => [...pair, ""]),
      ),
      ...section(
        "Called through",
        launch.frames.filter((frame) => frame.isInstalled && !launch.innermost.includes(frame)),
      ),
      ...others,
    ]);
  }
}
