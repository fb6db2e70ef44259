// Holds which view, variant and source line are chosen, and keeps every pane in step with them.

const LEAST_PANE_WIDTH = 260;
const USUAL_PANES = ["python", "ttgir", "ptx", "amdgcn", "advice", ...(innerWidth >= 1700 ? ["sass"] : [])];

const state = {
  view: "code", // or a kernel's "table", or "compare", or a function's "plan"
  kernel: null,
  number: 0,
  get variant() {
    return this.kernel?.variants[this.number];
  },
  open: new Set(USUAL_PANES),
  zoom: "", // the pane that is shown alone
  debug: false,
  chosen: [], // [file, line] pairs: a line of Python, then the calls that it was inlined through
  query: null,
  sort: "",
  other: 0, // the variant that this one is compared with, and in which stage
  stage: "",
  fn: null,
  sizes: "",
  launch: 0,
  by: "launch",
  group: "",
  notices: [],
  // What `render` derives from those:
  shown: [],
  files: [],
  origins: [], // of the inlined kernel, whichever panes are open
  advice: [],
  call: null,
  outline: null,
  turn: 0,
};

const openKernel = ({ kernel, variant }) => kernel && pick({ kernel, number: kernel.variants[variant] ? variant : 0 });

const panes = {
  python: new PythonPane(chooseRow, (file) => {
    panes.python.prefer([file]);
    light({ keepFile: true, scroll: [panes.python.other] });
  }),
  ...Object.fromEntries(Object.keys(STAGE_TITLES).map((name) => [name, new StagePane(name, chooseRow)])),
  passes: new PassesPane(chooseRow, () => light({ scroll: [panes.passes.diff] })),
  contract: new ContractPane(),
  advice: new AdvicePane((origin) => choose(origin)),
  variants: new TablePane(change, (number) => pick({ kernel: state.kernel, number })),
  differences: new DifferencesPane(),
  a: new SidePane(0, chooseRow),
  b: new SidePane(1, chooseRow),
  plan: new PlanPane(change, openKernel),
  launch: new LaunchPane(change, openKernel),
};

const codeViewsShown = () => state.shown.flatMap((pane) => pane.codeViews).filter((one) => one.content.lines.length);
const stopsShown = () => state.shown.flatMap((pane) => pane.stops).filter((one) => one.content?.lines.length !== 0);

// The panes that the variant has.
function paneNames({ variant } = state) {
  if (!variant) return [];
  const names = [variant.files.length && "python", ...Object.keys(variant.stages), "passes", "contract"];
  return [...names, variant.advice && "advice"].filter(Boolean);
}

function namesShown() {
  if (state.view === "plan") return ["plan", "launch"];
  if (!state.variant) return [];
  if (state.view !== "code") return state.view === "table" ? ["variants"] : ["differences", "a", "b"];
  const open = paneNames().filter((name) => state.open.has(name));
  return open.includes(state.zoom) ? [state.zoom] : open;
}

// A statement's first line stands for all its lines, as does any that has no code of its own.
function spansChosen(locationsWithCode) {
  return state.chosen.map(([file, line]) => {
    const statements = state.files.find(([name]) => name === file)?.[1].statements ?? [];
    const span = statements.find(([first, last]) => first <= line && line <= last);
    const hasCode = () => locationsWithCode.some((other) => other[1] === line && other[0] === file);
    return [file, ...(span && (line === span[0] || !hasCode()) ? span : [line, line])];
  });
}

// A stage that records no callers is matched on the innermost line alone.
function isWithin(spans, origin) {
  const covers = ([file, first, last], location) => first <= location[1] && location[1] <= last && file === location[0];
  if (!spans.length || !origin.length) return false;
  if (origin.length === 1) return covers(spans[0], origin[0]);
  return spans.every((span) => origin.some((location) => covers(span, location)));
}

function chooseRow(codeView, row) {
  choose(codeView.originOf(row), codeView);
}

function choose(origin, from = null) {
  state.chosen = origin;
  for (const stop of stopsShown()) if (stop.view !== from?.view && state.view !== "plan") stop.cursor = -1;
  const others = state.view === "compare" && from ? [] : codeViewsShown().filter((codeView) => codeView !== from);
  light({ keepFile: from === panes.python.other, scroll: others });
}

function lightPython(spans, related, locationsWithCode) {
  for (const codeView of panes.python.codeViews) {
    const { file } = codeView.content;
    const linesIn = (locations) => locations.filter(([own]) => own === file).map(([, line]) => line);
    const own = spans.filter(([name]) => name === file);
    const chosen = own.flatMap(([, first, last]) => Array.from({ length: last - first + 1 }, (_, at) => first + at));
    const lines = [...linesIn(related), ...chosen].sort((one, other) => one - other);
    codeView.withCode = new Set(linesIn(locationsWithCode));
    codeView.advised = new Set(linesIn(state.advice.flatMap(({ origin }) => origin.slice(0, 1))));
    codeView.lit = new Map(lines.map((line) => [line - 1, chosen.includes(line) ? "lit" : "related"]));
    codeView.innermost = linesIn(state.chosen)[0] - 1;
    if (codeView === panes.python.other && codeView.content !== codeView.revealed && codeView.withCode.size) {
      codeView.reveal(Math.min(...codeView.withCode) - 1);
      codeView.revealed = codeView.content;
    }
  }
}

function light({ scroll = [], keepFile = false } = {}) {
  const stages = codeViewsShown().filter(({ content }) => content.origins);
  const allOrigins = [state.origins, ...stages.map(({ content }) => content.origins)].flat();
  const locationsWithCode = allOrigins.flat();
  const spans = spansChosen(locationsWithCode);
  const isChosen = (origin) => isWithin(spans, origin);
  for (const codeView of stages) {
    const chosen = codeView.content.origins.map(isChosen);
    codeView.lit = new Map();
    codeView.content.from.forEach((origin, row) => chosen[origin] && codeView.lit.set(row, "lit"));
  }
  const related = [state.chosen, ...allOrigins.filter(isChosen)].flat(); // with inlined lines, and callers
  const litFiles = [...new Set(related.map(([file]) => file))];
  if (!keepFile)
    panes.python.prefer(litFiles.toSorted((one, other) => one.includes("/triton/") - other.includes("/triton/")));
  lightPython(spans, related, locationsWithCode);
  for (const stop of stopsShown()) stop.search(state.query);
  for (const codeView of codeViewsShown()) {
    if (scroll.includes(codeView)) codeView.revealLit();
    codeView.draw();
  }
  for (const pane of state.shown) pane.describe({ isChosen, litFiles });
  showFound();
  showTrail();
  remember();
}

// Panes that do not fit side by side go in rows of about equal length.
function arrange() {
  const count = state.shown.filter((pane) => pane !== panes.advice).length;
  const rows = Math.ceil(count / Math.max(1, Math.floor(byId("panes").clientWidth / LEAST_PANE_WIDTH)));
  byId("panes").style.setProperty("--across", Math.ceil(count / (rows || 1)));
  byId("panes").classList.toggle("stacked", rows > 1);
}

function settleChoices() {
  const { kernel, number, other, variant } = state;
  if (!variant) return;
  if (!kernel.variants[other] || (other === number && state.view !== "compare" && state.otherOf !== kernel))
    state.other = (number + 1) % kernel.variants.length;
  state.otherOf = state.view === "code" ? null : kernel;
  if (!stagesCompared().includes(state.stage))
    state.stage = ["ttgir", "ptx", "amdgcn"].find((name) => variant.stages[name]) ?? stagesCompared()[0] ?? "";
}

function stagesCompared({ kernel, variant, other } = state) {
  return Object.keys(STAGE_TITLES).filter((name) => variant.stages[name] || kernel.variants[other].stages[name]);
}

function settlePlan(part) {
  const call = callNamed(part, state.sizes);
  if (call !== state.call || store.index !== state.outlineIndex)
    Object.assign(state, { call, outline: call && outlineOf(part, call), outlineIndex: store.index });
  if (call && state.sizes && callName(part, call) !== state.sizes)
    state.notices.push(`The page does not show ${state.fn.name} at ${state.sizes}.`);
  if (state.launch && !call?.steps[state.launch]) {
    state.notices.push(`${state.fn.name} has no launch ${state.launch + 1}.`);
    state.launch = 0;
  }
  state.sizes = call ? callName(part, call) : "";
}

// `adjust` runs once the panes are filled, and `finish` once they are lit.
async function render({ scroll = true, adjust, finish } = {}) {
  const turn = ++state.turn;
  document.body.ariaBusy = true;
  settleChoices();
  const variant = state.view === "plan" ? null : state.variant;
  const shown = namesShown().map((name) => panes[name]);
  const inlinedStage = variant?.stages.ttir ?? variant?.stages.ttgir;
  const [facts, files, inlined, ...data] = await Promise.all([
    variant && store.part(variant.facts),
    variant ? panes.python.fetch(state) : [],
    inlinedStage && store.part(inlinedStage),
    ...shown.map((pane) => pane.fetch(state)),
  ]);
  if (turn !== state.turn) return;

  const focused = document.activeElement;
  const isSameView = state.shown.some((pane) => shown.includes(pane));
  const place = isSameView ? state.shown.findIndex((pane) => pane.root.contains(focused)) : 0;
  const filled = codeViewsShown();
  if (state.view === "plan") settlePlan(data[0]);
  Object.assign(state, { files, shown, origins: inlined?.origins ?? [], advice: facts?.advice ?? [] });
  // Moving an element would reset its scroll position, so all stay in place.
  for (const pane of Object.values(panes)) pane.root.hidden = !shown.includes(pane);
  showHeader(facts, data[0]);
  arrange();
  shown.forEach((pane, at) => pane.show(data[at], state));
  showPicker();
  adjust?.();
  light({ scroll: codeViewsShown().filter((one) => scroll || !filled.includes(one)) });
  finish?.();
  if (
    focused !== document.body &&
    (document.activeElement === document.body || !document.activeElement.checkVisibility())
  ) {
    const heir = shown[clamp(place, 0, shown.length - 1)]?.stops.find(({ view }) => view.checkVisibility());
    ((heir ?? stopsShown()[0])?.view ?? byId("toggles").firstChild ?? byId("search")).focus();
  }
  document.body.ariaBusy = false;
  remember();
}

function change(changes) {
  if ("view" in changes || "number" in changes) Object.assign(state, { notices: [] });
  Object.assign(state, changes);
  return render({ scroll: state.view !== "plan" });
}

function togglePane(name) {
  if (state.view !== "code") return change({ view: "code", open: state.open.add(name) });
  if (!state.open.delete(name)) state.open.add(name);
  return change({ zoom: "" });
}

function pick({ fn, kernel, number }) {
  forgetPlaces();
  if (fn) return change({ view: "plan", fn, ...(fn === state.fn ? {} : { sizes: "", launch: 0, group: "" }) });
  const isAnother = kernel.name !== state.kernel?.name;
  return change({ view: "code", kernel, number, ...(isAnother ? { chosen: [], other: -1, sort: "" } : {}) });
}
