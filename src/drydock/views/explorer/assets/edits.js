// Under --watch, finds the kernel, the variant, the chosen statement and each pane's place again in a new build.

const LEAST_KERNEL_LIKENESS = 0.4;

// The row of `after` that a row of `before` became. Empty lines are left out, since most of a cut file is empty.
function followRows(before, after) {
  if (before.lines === after.lines) return (row) => row;
  const [old, now] = [before, after].map(({ lines }) => [...lines.keys()].filter((row) => lines[row].trim()));
  const texts = (content, rows) => rows.map((row) => content.lines[row]);
  const rows = alignedRows(after.language ?? "python", texts(before, old), texts(after, now));
  const pairs = rows.filter(([one, other]) => one >= 0 && other >= 0).map(([one, other]) => [old[one], now[other]]);
  return (row) => {
    const [from, to] = pairs.find(([one]) => one >= row) ?? pairs.at(-1) ?? [0, 0];
    return clamp(row + to - from, 0, after.lines.length - 1);
  };
}

const filesOf = (variant) => panes.python.fetch({ variant });

// A file holds only what its kernel was compiled from, so its words tell a renamed kernel from a new one.
async function followKernel(old, files, earlier) {
  const wordsIn = (own) => wordsOf(own[0]?.[1].lines.join("\n") ?? "");
  const isNew = ({ name }) => !earlier.some((one) => one.name === name);
  const candidates = store.index.kernels.filter((one) => one.name === old.name || isNew(one));
  const same = candidates.find(({ qualified }) => qualified === old.qualified);
  if (same) return same;
  const scores = await Promise.all(
    candidates.map(async (one) => {
      const own = await filesOf(one.variants[0]);
      return likeness(wordsIn(files), wordsIn(own)) + LEAST_KERNEL_LIKENESS * (one.name === old.name);
    }),
  );
  const best = Math.max(...scores);
  return best >= LEAST_KERNEL_LIKENESS ? candidates[scores.indexOf(best)] : null;
}

// An edit may have changed the variants' constants or order.
function followVariant(old, number, kernel) {
  const score = (one, at) =>
    8 * (one.target === old.target) +
    4 * (one.tier === old.tier) +
    2 * likeness(new Set(one.settings), new Set(old.settings)) +
    0.001 * (at === number);
  const scores = kernel.variants.map(score);
  return scores.indexOf(Math.max(...scores));
}

// A pane's place is held while it waits for its SASS or its passes.
const heldPlaces = new Map();
const forgetPlaces = () => heldPlaces.clear();

function holdPlaces() {
  for (const codeView of codeViewsShown()) {
    const { content, cursor, firstInView, rowsInView, view } = codeView;
    const isInView = cursor >= firstInView && cursor < firstInView + rowsInView;
    const row = isInView ? cursor : Math.min(firstInView, content.lines.length - 1);
    heldPlaces.set(codeView, {
      content,
      cursor,
      row,
      offset: row * ROW_HEIGHT - view.scrollTop,
      left: view.scrollLeft,
    });
  }
}

function restorePlaces() {
  for (const codeView of codeViewsShown().filter((one) => heldPlaces.has(one))) {
    const { content, cursor, row, offset, left } = heldPlaces.get(codeView);
    heldPlaces.delete(codeView);
    if (content.file !== codeView.content.file || codeView === panes.plan.list) continue;
    const follow = followRows(content, codeView.content);
    codeView.cursor = cursor < 0 ? -1 : follow(cursor);
    codeView.view.scrollTo(left, follow(row) * ROW_HEIGHT - offset);
    codeView.draw();
  }
  showFound();
}

async function followBuild(earlier) {
  const { kernel: old, variant, number, other, fn, files } = state;
  const changes = { fn: store.index.functions.find(({ name }) => name === fn?.name) };
  const notices = [];
  if (state.view === "plan" && !changes.fn) {
    const added = store.index.functions.filter(({ name }) => !earlier.functions.some((one) => one.name === name));
    if (added.length === 1) changes.fn = added[0];
    else (notices.push(`The new build has no function ${fn.name}.`), (changes.view = "code"));
  }
  const kernel = old && (await followKernel(old, files, earlier.kernels));
  if (kernel) {
    changes.number = followVariant(variant, number, kernel);
    changes.other = old.variants[other] ? followVariant(old.variants[other], other, kernel) : -1;
    const now = await filesOf(kernel.variants[changes.number]);
    changes.chosen = state.chosen.map(([file, line]) => {
      const [before, after] = [files, now].map((list) => list.find(([name]) => name === file)?.[1]);
      return [file, before && after ? followRows(before, after)(line - 1) + 1 : line];
    });
  } else {
    if (old && state.view !== "plan") notices.push(`The new build has no kernel ${old.label}.`);
    Object.assign(changes, { number: 0, other: -1, chosen: [] });
  }
  address.gesture = null;
  if (kernel) holdPlaces();
  else forgetPlaces();
  Object.assign(state, changes, { kernel: kernel ?? store.index.kernels[0] });
  if (notices.length) state.notices = notices;
  return render({ scroll: false, finish: restorePlaces });
}

// `earlier` is the index of the page before. Until a build has succeeded, the address waits.
function refresh(earlier) {
  return state.kernel || state.fn ? followBuild(earlier) : recall();
}
