// Handles the keyboard, the clipboard, saving and the theme, and starts the page.

const focusedPane = () => state.shown.find((pane) => pane.root.contains(document.activeElement));

// What the keys for moving act on: the nearest element around the focus that has a `stop`, or else the first pane.
function focusedStop() {
  for (let node = document.activeElement; node; node = node.parentElement) if (node.stop) return node.stop;
  const view = (stopsShown().find(({ cursor }) => cursor >= 0) ?? stopsShown()[0])?.view;
  view?.focus();
  return view?.stop;
}

function stepPane(direction) {
  const views = stopsShown()
    .map(({ view }) => view)
    .filter((view) => view.checkVisibility());
  const at = views.findIndex((view) => view.contains(document.activeElement));
  views.at(at < 0 ? 0 : (at + direction) % views.length)?.focus();
}

function stepChoice(amount) {
  const choices = choicesMatching(byId("filter").value);
  const at = choices.findIndex(isCurrent);
  if (choices.length) pick(choices[at < 0 ? 0 : clamp(at + amount, 0, choices.length - 1)]);
}

function stepKernel(direction) {
  const { functions, kernels } = store.index;
  const choices = [...functions.map((fn) => ({ fn })), ...kernels.map((kernel) => ({ kernel, number: 0 }))];
  const at = state.view === "plan" ? functions.indexOf(state.fn) : functions.length + kernels.indexOf(state.kernel);
  if (choices[at + direction]) pick(choices[at + direction]);
}

function stepPass(direction) {
  if (state.shown.includes(panes.passes)) panes.passes.step(direction);
  else if (state.view === "code") change({ open: state.open.add("passes"), zoom: "" });
}

function stepGrouping() {
  const names = Object.keys(GROUPINGS);
  if (state.view === "plan") change({ by: names[(names.indexOf(state.by) + 1) % names.length] });
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  withStorage((storage) => storage.setItem("drydock-theme", root.dataset.theme));
}

function withStorage(action) {
  try {
    action(localStorage);
  } catch {
    // Some browsers give a local file no storage.
  }
}

const switchDebug = () => change({ debug: !state.debug });
const switchTable = () =>
  state.view !== "plan" && state.kernel && change({ view: state.view === "table" ? "code" : "table" });
const switchZoom = (pane) => state.view === "code" && pane && change({ zoom: state.zoom ? "" : pane.name });

// The file is named as `drydock show --out` names it.
function save(pane) {
  const [ending, lines] = pane?.file() || [];
  if (!lines) return say("This pane has nothing to save.");
  const stem = state.view === "plan" ? state.fn.name : `${state.kernel.label}.${pane.number ?? state.number}`;
  const href = URL.createObjectURL(new Blob([lines.join("\n"), "\n"], { type: "application/octet-stream" }));
  element("a", { href, download: `${stem}.${ending}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
  say(`Saved ${counted(lines.length, "line")}.`);
}

function focusField(id) {
  byId(id).focus();
  byId(id).select();
}

function togglePaneByKey(key) {
  if (state.view === "compare") return stagesCompared()[key - 1] && change({ stage: stagesCompared()[key - 1] });
  const name = state.view === "code" && paneNames().find((one, at) => paneKey(one, at) === key);
  if (name) togglePane(name);
}

function clear() {
  if (lineRange.codeView) lineRange.set(null);
  else if (state.query) search("");
  else if (state.notices.length || state.zoom) change({ notices: [], zoom: "" });
  else choose([]);
}

const move = (amount, byPage) => (way, event) => focusedStop()?.move(way * amount, byPage, event.shiftKey);

function stepFound(direction) {
  if (state.query) return stepMatch(direction);
  if (state.view === "compare" && !focusedStop().stepLit) panes.a.code.view.focus();
  focusedStop()?.stepLit?.(direction);
  remember();
}

const paneInUse = () => (focusedStop(), focusedPane());

// Each entry: its label, its text, the keys for back and for forward, and the action, which gets -1 or 1.
const MOVING_KEYS = [
  [
    "↑ ↓ k j",
    "Choose the line above or below; with Shift, select lines",
    ["ArrowUp", "k"],
    ["ArrowDown", "j"],
    move(1),
  ],
  ["PgUp PgDn", "The same, by a page", ["PageUp"], ["PageDown"], move(1, true)],
  ["Home End", "The first or last line", ["Home"], ["End"], move(Infinity)],
  ["N n", "The previous or next match, difference, or run of lit lines", ["N"], ["n"], stepFound],
];
const KEYS = [
  ...MOVING_KEYS,
  ["h l", "The previous or next pane", ["h"], ["l"], stepPane],
  ["[ ]", "The previous or next variant", ["["], ["]"], stepChoice],
  ["{ }", "The previous or next kernel or function", ["{"], ["}"], stepKernel],
  [", .", "The previous or next pass that changed the IR", [","], ["."], stepPass],
  [
    "1…8 p c a",
    "Show or hide a stage, the passes, the contract, the advice",
    [],
    [..."12345678pca"],
    (_, { key }) => togglePaneByKey(key),
  ],
  ["z", "Show this pane alone, or all again", [], ["z"], () => switchZoom(paneInUse())],
  ["s", "Save this pane's whole stage as a file", [], ["s"], () => save(paneInUse())],
  ["Ctrl-A", "Select all of this pane, to copy it", [], ["Ctrl-a"], () => focusedStop()?.selectAll?.()],
  ["x", "The table of variants; there, Enter puts A and B side by side", [], ["x"], switchTable],
  ["b", "A function's launches in order, by kernel or by line", [], ["b"], stepGrouping],
  ["f", "The next inlined file", [], ["f"], () => panes.python.nextFile()],
  ["/", "Search the open panes; Enter goes to the next match", [], ["/", "Ctrl-f"], () => focusField("search")],
  ["v", "Filter the variants; Enter picks the first", [], ["v"], () => focusField("filter")],
  ["d", "Show or hide debug information", [], ["d"], switchDebug],
  ["t", "Light or dark", [], ["t"], switchTheme],
  ["Esc", "Clear the selection, the search, a message, or else the chosen line", [], ["Escape"], clear],
  ["?", "This list", [], ["?"], () => byId("help").showModal()],
];

function onFieldKey(event) {
  const isSearch = event.target === byId("search");
  if (event.key === "Enter" && isSearch) {
    address.gesture = "match";
    stepMatch(event.shiftKey ? -1 : 1);
  } else if (!isSearch && (event.key === "ArrowDown" || event.key === "ArrowUp")) {
    address.gesture = "move";
    stepChoice(event.key === "ArrowUp" ? -1 : 1);
  } else if (event.key === "Enter" || event.key === "Escape") {
    const choices = choicesMatching(byId("filter").value);
    address.gesture = Symbol();
    if (event.key === "Enter" && choices.length && !choices.some(isCurrent) && state.view !== "table") pick(choices[0]);
    event.target.blur();
    focusedStop();
  } else return;
  event.preventDefault();
}

function onEnter({ target }) {
  if (target instanceof HTMLButtonElement || target instanceof HTMLSelectElement) return;
  if (state.view === "table") change({ view: "compare" });
  else if (state.view === "plan" && panes.plan.list.cursor >= 0) panes.plan.list.open(panes.plan.list.cursor);
}

function onKey(event) {
  const { target, ctrlKey, metaKey, altKey } = event;
  if (byId("help").open || ["Shift", "Control", "Alt", "Meta"].includes(event.key)) return;
  const isShortcut = (ctrlKey || metaKey || altKey) && !event.getModifierState("AltGraph");
  const key = isShortcut ? (altKey || event.shiftKey ? "" : `Ctrl-${event.key.toLowerCase()}`) : event.key;
  // The browser's own search would see only the lines in view.
  if (target.type === "search" && key !== "Ctrl-f") return isShortcut ? undefined : onFieldKey(event);
  const entry = KEYS.find(([, , back, forward]) => back.includes(key) || forward.includes(key));
  const isMoving = MOVING_KEYS.includes(entry);
  if (!event.repeat) address.gesture = isMoving ? "move" : Symbol();
  if (key === "Enter") return onEnter(event);
  if (!entry || (isMoving && key.length > 1 && target.matches("select, [type=radio]"))) return;
  event.preventDefault();
  entry[4](entry[2].includes(key) ? -1 : 1, event);
}

function addPanes() {
  for (const pane of Object.values(panes)) {
    if (pane.file !== Pane.prototype.file) pane.addTool("Save", "Save all of it as a file (s)", () => save(pane));
    if (pane.name in STAGE_TITLES || pane.name in PANE_KEYS || pane === panes.python) {
      if (pane !== panes.advice) pane.addTool("⤢", "Show this pane alone, or all again (z)", () => switchZoom(pane));
      pane.addTool("×", "Close this pane", () => togglePane(pane.name));
    }
    pane.root.hidden = true;
    if (pane === panes.advice) byId("panes").after(pane.root);
    else byId("panes").append(pane.root);
  }
}

function start() {
  withStorage((storage) => {
    if (storage.getItem("drydock-theme")) document.documentElement.dataset.theme = storage.getItem("drydock-theme");
  });
  const keyRow = ([label, text]) =>
    element(
      "tr",
      {},
      element(
        "th",
        {},
        label.split(" ").map((key) => element("kbd", {}, key)),
      ),
      element("td", {}, text),
    );
  byId("help").append(element("h2", {}, "Keys"), element("table", {}, KEYS.map(keyRow)));
  byId("help").onclick = () => byId("help").close();
  byId("keys").onclick = () => byId("help").showModal();
  byId("theme").onclick = switchTheme;
  byId("debug").onclick = switchDebug;
  byId("search").oninput = (event) => ((address.gesture = "search"), search(event.target.value));
  byId("filter").oninput = () => {
    address.gesture = "filter";
    if (state.view === "table") render();
    else (showPicker(), remember());
  };
  byId("picker").stop = { move: (amount, byPage) => stepChoice(amount * (byPage ? 10 : 1)) };
  addEventListener("keydown", onKey);
  addEventListener("mousedown", () => (address.gesture = Symbol()), true);
  addEventListener("scroll", remember, { capture: true, passive: true });
  addEventListener("resize", arrange);
  addEventListener("popstate", recall);
  addEventListener("copy", (event) => {
    const count = lineRange.copy(event);
    if (count) say(`Copied ${counted(count, "line")}.`);
  });
  addPanes();
  store.open(document);
  recall().then(() => store.index.version && store.follow(refresh, () => render({ scroll: false })));
}

start();
