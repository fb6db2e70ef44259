// What lies around the panes: the heading, the figures, the toolbar, messages and the footer.

const PANE_KEYS = { passes: "p", contract: "c", advice: "a" };
const CONNECTION_NOTICES = {
  lost: "The watch has stopped, so this is its last build. Start it again, and open the address that it prints.",
  replaced: "A new watch has started on this port. Open the address that it printed in its terminal.",
};

const paneKey = (name, at) => PANE_KEYS[name] ?? String(at + 1);

function planFigures({ call, outline }) {
  if (!call) return [];
  return [
    ["launches", outline.launches.length],
    ["kernels", outline.kernel.length],
    ["workspace", bytes(call.workspace)],
    ...(call.times ? [["sum of times", timeText(outline.total)]] : []),
  ];
}

function toolbarButtons() {
  const button = (text, isPressed, title, onclick) =>
    element("button", { ariaPressed: isPressed, title, onclick }, text);
  const { view, number, other } = state;
  if (view === "plan")
    return Object.entries(GROUPINGS).map(([by, text]) => button(text, by === state.by, "(b)", () => change({ by })));
  if (view === "code") {
    const title = (name, at) => `${panes[name].title.textContent} (${paneKey(name, at)})`;
    return paneNames().map((name, at) => button(name, state.open.has(name), title(name, at), () => togglePane(name)));
  }
  const stages = view === "compare" ? stagesCompared() : [];
  return [
    button("Table", view === "table", "(x)", () => change({ view: "table" })),
    button(`Side by side: ${number} and ${other}`, view === "compare", "A and B of the table (Enter)", () =>
      change({ view: "compare" }),
    ),
    ...stages.map((stage, at) =>
      button(stage, stage === state.stage, `${STAGE_TITLES[stage]} (${at + 1})`, () => change({ stage })),
    ),
  ];
}

// `facts` are the variant's, and `part` is the function's.
function showHeader(facts, part) {
  const { view, kernel, variant, number, fn, call } = state;
  const { title, error, warnings, building } = store.index;
  const [name, subtitle, terms, figures] =
    view === "plan"
      ? [fn.name, `function · ${fn.origin}`, part.plans?.[call?.plan ?? 0]?.signature, planFigures(state)]
      : view === "code" && variant
        ? [kernel.label, `variant ${number} · ${variant.target} · ${variant.tier}`, variant.terms, facts.figures]
        : [kernel?.label, kernel && counted(kernel.variants.length, "variant"), kernel?.declaration, []];
  document.title = `${name ? `${name} · ` : ""}${title} · Drydock`;
  byId("title").textContent = title;
  byId("kernel").replaceChildren(name ?? (building ? "Building…" : "No kernels"), element("span", {}, subtitle));
  byId("terms").textContent = byId("terms").title = terms ?? "";
  const figure = ([label, value, isBad]) =>
    element(`div.${isBad ? "bad" : ""}`, {}, element("dt", {}, label), element("dd", {}, String(value)));
  byId("figures").replaceChildren(...figures.map(figure));
  const own = view === "code" ? (facts?.warnings ?? []).map((text) => `warning: this variant ${text}`) : [];
  const show = (id, lines) => Object.assign(byId(id), { textContent: lines.join("\n"), hidden: !lines.length });
  show("notice", [CONNECTION_NOTICES[store.connection], ...state.notices].filter(Boolean));
  show("error", error ? [error] : []);
  show("warnings", [...warnings, ...own]);
  byId("debug").ariaPressed = state.debug;
  refill(byId("toggles"), toolbarButtons());
  showConnection();
}

function showConnection() {
  const { version, building, error, kernels } = store.index;
  const failure = kernels.length ? "Build failed; showing the last good one" : "Build failed";
  const [kind, text] =
    store.connection !== "open"
      ? ["lost", "The watch has stopped"]
      : building
        ? ["busy", "Building…"]
        : error
          ? ["failed", failure]
          : ["fresh", version ? "Watching" : ""];
  Object.assign(byId("live"), { className: kind, textContent: text });
}

function trailHint() {
  if (state.view === "plan") return "Choose a launch to see its lines. Its kernel's name, or Enter, opens its code.";
  if (state.view === "table") return "A heading sorts. Mark an A and a B, and put them side by side.";
  if (state.view === "compare")
    return "n and N go to the next and previous difference. The numbering of names is ignored.";
  if (!state.variant) return "";
  return codeViewsShown().some(({ content }) => content.origins?.length > 1)
    ? "Choose a line in any pane to light up its lines in the others."
    : "No open stage records source lines.";
}

function showTrail() {
  const chosen = state.view === "plan" || state.view === "table" ? [] : state.chosen;
  const crumbs = chosen.flatMap((location, at) => [
    ...(at ? [element("span", {}, "inlined at")] : []),
    element("button", { onclick: () => choose(chosen.slice(at)) }, placeText(location)),
  ]);
  refill(byId("trail"), crumbs.length ? crumbs : [element("span", {}, trailHint())]);
}

function say(text) {
  byId("said").textContent = text;
  clearTimeout(say.timer);
  say.timer = setTimeout(() => (byId("said").textContent = ""), 5000);
}
