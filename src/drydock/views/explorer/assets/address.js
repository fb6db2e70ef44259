// The address holds the view, so that a reload or a link comes back to it. The history also holds each pane's scroll.

const WRITE_INTERVAL = 60; // milliseconds; browsers limit how often the address may change

// A gesture is a click, a key, or a run of like keys. Each that changes the view makes one entry of the history.
const address = { gesture: null, entry: null, waiting: null, timer: null };

function scrollers() {
  const views = [...codeViewsShown(), ...stopsShown()].map(({ name, view }) => [name, view]);
  return Object.fromEntries([...views, ["timeline", panes.passes.timeline]]);
}

function viewFields() {
  const { view, kernel, variant, number, other, fn } = state;
  if (view === "plan") {
    const grouping = state.by === "launch" ? {} : { by: state.by, group: state.group };
    return { function: fn.name, sizes: state.sizes, launch: state.launch + 1, ...grouping };
  }
  const fields = {
    kernel: kernel.label,
    variant: String(number),
    is: variant.mark,
    panes: [...state.open].join(" ") || "none",
  };
  if (view !== "code")
    return { ...fields, view, with: String(other), sort: state.sort, stage: view === "compare" && state.stage };
  const [passes, python] = [panes.passes, panes.python].map((pane) => state.shown.includes(pane) && pane);
  const file = python && python.files.length > 2 && shortPath(python.other.content.file);
  return { ...fields, zoom: state.zoom, pass: passes && passes.at + 1, file };
}

function addressOfView() {
  const current = state.view !== "plan" && stopsShown().find(({ cursor }) => cursor >= 0);
  const common = { debug: state.debug && 1, search: byId("search").value, filter: byId("filter").value };
  const fields = { ...viewFields(), ...common, at: current && `${current.name}:${current.cursor}` };
  const view = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
  for (const location of state.view === "plan" ? [] : state.chosen) view.append("line", placeText(location));
  return `#${view}`;
}

function writeAddress(method, { hash, scrolls }) {
  try {
    history[method](scrolls, "", hash);
  } catch {
    // Firefox refuses once its limit is reached, and a later change will write it.
  }
}

function writeWaiting() {
  const { waiting } = address;
  clearTimeout(address.timer);
  Object.assign(address, { waiting: null, timer: waiting && setTimeout(writeWaiting, WRITE_INTERVAL) });
  if (waiting) writeAddress("replaceState", waiting);
}

function remember() {
  if (document.body.ariaBusy === "true" || !(state.view === "plan" || state.kernel)) return;
  const places = Object.entries(scrollers()).map(([name, view]) => [name, [view.scrollLeft, view.scrollTop]]);
  const now = { hash: addressOfView(), scrolls: Object.fromEntries(places) };
  if (address.gesture && address.gesture !== address.entry && now.hash !== (address.waiting?.hash ?? location.hash)) {
    writeWaiting();
    address.entry = address.gesture;
    return writeAddress("pushState", now);
  }
  address.waiting = now;
  if (!address.timer) writeWaiting();
}

// A variant's number changes when others are added, so a link also has a digest of what the variant takes.
function linkedVariant(view, kernel, notices) {
  const [text, mark] = [view.get("variant") ?? "0", view.get("is")];
  const number = /^\d+$/.test(text) ? Number(text) : -1;
  if (kernel.variants[number] && (!mark || kernel.variants[number].mark === mark)) return number;
  const moved = kernel.variants.findIndex((variant) => variant.mark === mark);
  if (moved >= 0) return moved;
  const shown = kernel.variants[number] ? number : 0;
  const problem = kernel.variants[number] ? "now takes other calls than when the link was made" : "is gone";
  notices.push(`Variant ${text} of ${kernel.label} ${problem}. This is variant ${shown}.`);
  return shown;
}

// The state that an address names. What the page does not have is said in `notices`.
function linkedState(view) {
  const { kernels, functions, opensAtPlan } = store.index;
  const [notices, label, name] = [[], view.get("kernel"), view.get("function")];
  // A label has an id only while several kernels share the name.
  const namesakes = kernels.filter((one) => one.name === label?.split("@")[0]);
  const found = kernels.find((one) => one.label === label) ?? (namesakes.length === 1 ? namesakes[0] : null);
  const kernel = found ?? kernels[0];
  const isPlan = name !== null || (label === null && !view.has("panes") && !view.has("variant") && opensAtPlan);
  const fn = isPlan || !kernel ? (functions.find((one) => one.name === name) ?? functions[0]) : null;
  const instead = `This is ${fn?.name ?? kernel?.label}.`;
  if (kernel && label !== null && !found) notices.push(`This page has no kernel ${label}. ${instead}`);
  if (kernel && name !== null && fn?.name !== name) notices.push(`This page has no function ${name}. ${instead}`);
  const isLinked = kernel && (found || label === null);
  const number = isLinked ? linkedVariant(view, kernel, notices) : 0;
  const other = isLinked && view.has("with") ? Number(view.get("with")) : -1;
  if (other !== -1 && !kernel.variants[other]) notices.push(`Variant ${view.get("with")} of ${kernel.label} is gone.`);
  const locations = (isLinked ? view.getAll("line") : []).map((text) => /^(.*):(\d{1,9})$/.exec(text)).filter(Boolean);
  const own = (field, isLinkedHere = true) => (isLinkedHere && view.get(field)) || "";
  return {
    ...{ kernel, number, other, notices, fn, sort: own("sort"), stage: own("stage"), zoom: own("zoom") },
    view: fn ? "plan" : kernel && ["table", "compare"].includes(own("view")) ? own("view") : "code",
    open: view.has("panes")
      ? new Set(
          own("panes")
            .split(" ")
            .filter((one) => one !== "none"),
        )
      : fn
        ? state.open
        : new Set(USUAL_PANES),
    debug: view.has("debug"),
    chosen: locations.map(([, file, line]) => [fullPath(file), Number(line)]),
    sizes: own("sizes", fn?.name === name),
    launch: Math.max(0, (parseInt(own("launch", fn?.name === name)) || 1) - 1),
    by: Object.hasOwn(GROUPINGS, own("by")) ? own("by") : "launch",
    group: own("group"),
  };
}

function recall() {
  const [view, scrolls] = [new URLSearchParams(location.hash.slice(1)), history.state];
  clearTimeout(address.timer);
  Object.assign(address, { gesture: null, entry: null, waiting: null, timer: null });
  forgetPlaces();
  Object.assign(state, linkedState(view));
  const hasPane = paneNames().some((name) => state.open.has(name)) || view.get("panes") === "none";
  if (state.variant && !hasPane) state.open = new Set(paneNames());
  byId("filter").value = view.get("filter") ?? "";
  setQuery(view.get("search") ?? "");
  const [, name, at] = (!state.notices.length && /^(.*):(\d+)$/.exec(view.get("at"))) || [];
  const adjust = () => {
    const { passes, python } = panes;
    const pass = view.has("pass") ? view.get("pass") - 1 : passes.firstChanged;
    if (state.shown.includes(passes) && passes.passes[pass]) passes.select(pass);
    if (view.has("file")) python.prefer([fullPath(view.get("file"))]);
    for (const stop of state.view === "plan" ? [] : stopsShown()) stop.cursor = stop.name === name ? Number(at) : -1;
  };
  const finish = () => {
    for (const stop of stopsShown().filter((one) => one.name === name)) {
      (stop === panes.passes ? stop.diff : stop).revealCursor();
      stop.view.focus();
    }
    for (const [key, scroller] of Object.entries(scrollers())) if (scrolls?.[key]) scroller.scrollTo(...scrolls[key]);
  };
  return render({ adjust, finish });
}
