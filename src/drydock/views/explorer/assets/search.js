// Searches the open panes. Matches are taken pane by pane, from the line that was chosen last.

// The query is plain text. It is case-sensitive only if it has a capital letter.
function setQuery(text) {
  if (byId("search").value !== text) byId("search").value = text;
  const flags = text === text.toLowerCase() ? "gi" : "g";
  state.query = text ? new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), flags) : null;
  // SASS is also searched by address, as nvdisasm or a profiler writes one.
  const hex = /^(?:\/\*|0x|(?=\w{3}))([0-9a-f]+)(?:\*\/)?$/i.exec(text.trim());
  if (hex) state.query.address = parseInt(hex[1], 16);
}

function search(text) {
  setQuery(text);
  light();
}

const allMatches = () => stopsShown().flatMap((stop, order) => stop.matches.map((at) => ({ stop, order, at })));

function showFound() {
  const matches = state.query ? allMatches() : [];
  const current = matches.findIndex(({ stop, at }) => stop.cursor === at);
  const text = current >= 0 ? `${current + 1} of ${matches.length}` : counted(matches.length, "line");
  byId("found").textContent = state.query ? text : "";
}

function stepMatch(direction) {
  const [stops, matches] = [stopsShown(), allMatches()];
  const current = stops.findLastIndex(({ cursor }) => cursor >= 0);
  const side = ({ order, at }) => order - current || at - stops[current].cursor;
  const next = direction > 0 ? matches.find((match) => side(match) > 0) : matches.findLast((match) => side(match) < 0);
  const match = next ?? matches.at(direction > 0 ? 0 : -1);
  if (!match) return;
  for (const stop of stops) if (stop !== match.stop && stop !== panes.plan.list) stop.cursor = -1;
  match.stop.goTo(match.at);
  light({ keepFile: true });
  if (document.activeElement !== byId("search")) match.stop.view.focus();
}
