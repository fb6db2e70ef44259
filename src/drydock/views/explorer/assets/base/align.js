// Finds which lines of two texts correspond, and what differs within a pair of them.

const MAX_TABLE = 9e6; // cells of the table for a longest common subsequence
const MAX_LIKENED = 1e4; // pairs of changed lines that are compared word by word
const LEAST_LIKENESS = 0.25;
// The names that a compiler numbers as it likes.
const NAMES = {
  ptx: /%[a-z]+\d+\b|\$L__\w+/g,
  sass: /\bU?[RP]\d+\b|\.L_x_\d+/g,
  amdgcn: /\b[vsa](?:\d+\b|\[[\d:]+\])|\.LBB\w+/g,
  llir: /%[\w$.-]+|[#!]\d+|^[\w$.-]+(?=:)/g,
  mlir: /%[\w$.#-]+|\^\w+/g,
  python: /(?!)/g,
};

const namesOf = (language) => NAMES[language] ?? NAMES.mlir;
const shapeOf = (language, line) => line.replace(namesOf(language), "%").replace(/\s+/g, " ").trim();
const wordsOf = (text) => new Set(text.match(/\w+/g));

function likeness(one, other) {
  let common = 0;
  for (const word of one) common += other.has(word);
  return (2 * common) / (one.size + other.size || 1);
}

// The pairs of indices, in order, whose scores have the largest sum. A pair that scores 0 is left out.
function bestPairs(height, width, score) {
  const best = new Float32Array((height + 1) * (width + 1));
  const at = (row, column) => row * (width + 1) + column;
  for (let row = height - 1; row >= 0; row--) {
    for (let column = width - 1; column >= 0; column--) {
      const taken = score(row, column) + best[at(row + 1, column + 1)];
      best[at(row, column)] = Math.max(taken, best[at(row + 1, column)], best[at(row, column + 1)]);
    }
  }
  const pairs = [];
  for (let row = 0, column = 0; row < height && column < width;) {
    const gain = score(row, column);
    if (gain && best[at(row, column)] === Math.fround(gain + best[at(row + 1, column + 1)]))
      pairs.push([row++, column++]);
    else if (best[at(row + 1, column)] >= best[at(row, column + 1)]) row++;
    else column++;
  }
  return pairs;
}

// Where to cut two long lists: at the item nearest the middle that each has once, or else at their middles.
function cutOf(one, other) {
  const [ours, theirs] = [one, other].map((items) => {
    const places = new Map();
    items.forEach((item, at) => places.set(item, places.has(item) ? -1 : at));
    return places;
  });
  const middle = [one.length >> 1, other.length >> 1];
  for (let step = 0; step < one.length >> 2; step++) {
    for (const at of [middle[0] - step, middle[0] + step]) {
      if (ours.get(one[at]) >= 0 && theirs.get(one[at]) >= 0) return [at, theirs.get(one[at])];
    }
  }
  return middle;
}

// The pairs of indices of the items that are equal, in order.
function equalPairs(one, other) {
  const numbers = new Map();
  const numbered = (items) => items.map((item) => numbers.get(item) ?? numbers.set(item, numbers.size).size - 1);
  const pairs = [];
  function add(ours, theirs, left, right) {
    const shortest = Math.min(ours.length, theirs.length);
    let [head, tail] = [0, 0];
    for (; head < shortest && ours[head] === theirs[head]; head++) pairs.push([left + head, right + head]);
    while (tail < shortest - head && ours.at(-1 - tail) === theirs.at(-1 - tail)) tail++;
    const [a, b] = [ours, theirs].map((items) => items.slice(head, items.length - tail));
    if (a.length * b.length > MAX_TABLE && a.length > 1) {
      const [row, column] = cutOf(a, b);
      add(a.slice(0, row), b.slice(0, column), left + head, right + head);
      add(a.slice(row), b.slice(column), left + head + row, right + head + column);
    } else {
      for (const [row, column] of bestPairs(a.length, b.length, (row, column) => Number(a[row] === b[column])))
        pairs.push([left + head + row, right + head + column]);
    }
    for (; tail > 0; tail--) pairs.push([left + ours.length - tail, right + theirs.length - tail]);
  }
  add(numbered(one), numbered(other), 0, 0);
  return pairs;
}

// Add to `pairs` the rows that `fill(ours, theirs)` gives for the items between them. -1 stands for no item.
function filled(one, other, pairs, fill) {
  const rows = [];
  let [left, right] = [0, 0];
  for (const [row, column] of [...pairs, [one.length, other.length]]) {
    for (const [ours, theirs] of fill(one.slice(left, row), other.slice(right, column)))
      rows.push([ours < 0 ? -1 : left + ours, theirs < 0 ? -1 : right + theirs]);
    rows.push([row, column]);
    [left, right] = [row + 1, column + 1];
  }
  return rows.slice(0, -1);
}

const inOrder = (one, other) =>
  Array.from({ length: Math.max(one.length, other.length) }, (_, at) =>
    [one, other].map(({ length }) => (at < length ? at : -1)),
  );

// Rows that set each changed line beside the one that it most likely became.
function changedRows(one, other) {
  if (one.length * other.length > MAX_LIKENED) {
    const operations = (lines) => lines.map((line) => /[a-zA-Z][\w.]*/.exec(line)?.[0]);
    return filled(one, other, equalPairs(operations(one), operations(other)), inOrder);
  }
  const [ours, theirs] = [one, other].map((lines) => lines.map(wordsOf));
  const score = (row, column) => Math.max(0, likeness(ours[row], theirs[column]) - LEAST_LIKENESS);
  return filled(one, other, bestPairs(one.length, other.length, score), inOrder);
}

// Every line of two texts, as rows of [index, index, whether they are the same but for their names].
function alignedRows(language, one, other) {
  const [ours, theirs] = [one, other].map((lines) => lines.map((line) => shapeOf(language, line)));
  const rows = filled(ours, theirs, equalPairs(ours, theirs), changedRows);
  return rows.map(([left, right]) => [left, right, ours[left] === theirs[right]]);
}

// The [start, end] of each part of `line` that `partner` lacks. Names count only where nothing else differs.
function changedSpans(language, line, partner) {
  const pattern = new RegExp(`${namesOf(language).source}|\\w+|\\S`, "g");
  const [ours, theirs] = [line, partner].map((text) => [...text.slice(0, MAX_COLOURED).matchAll(pattern)]);
  const key = shapeOf(language, line) === shapeOf(language, partner) ? String : (word) => shapeOf(language, word[0]);
  const kept = new Set(equalPairs(ours.map(key), theirs.map(key)).map(([at]) => at));
  const spans = [];
  ours.forEach((word, at) => {
    if (kept.has(at)) return;
    if (!at || kept.has(at - 1)) spans.push([word.index]);
    spans.at(-1)[1] = word.index + word[0].length;
  });
  return spans;
}
