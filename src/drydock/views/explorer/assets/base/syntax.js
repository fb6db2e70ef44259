// Colours one line at a time, so that only the lines in view cost anything.

const MAX_COLOURED = 2000; // characters of a line
const STRING = /"(?:[^"\\]|\\.)*"/;
const NUMBER = /(?<![\w$.])-?(?:0[xfd][\da-fA-F]+|\d+(?:\.\d*)?(?:e[+-]?\d+)?)\b/;
const words = (list) => new RegExp(`\\b(?:${list.replaceAll(" ", "|")})\\b`);

function grammar(rules) {
  const kinds = Object.keys(rules);
  return { kinds, pattern: new RegExp(kinds.map((kind) => `(${rules[kind].source})`).join("|"), "g") };
}

const GRAMMARS = {
  python: grammar({
    comment: /#.*/,
    string: /"""(?:.*?"""|.*)|'''(?:.*?'''|.*)|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/,
    type: /^\s*@[\w.]+/,
    keyword: words(
      "and as assert break class continue def del elif else except finally for from global if import in is lambda " +
        "not or pass raise return try while with yield None True False",
    ),
    operation: /\b[A-Za-z_]\w*(?=\()/,
    number: NUMBER,
  }),
  mlir: grammar({
    comment: /\/\/.*|\bloc\(.*\)(?=\s*$)|^#loc.*/,
    string: STRING,
    value: /%[\w$.#-]+|\^\w+/,
    type: /[!#][\w.]+|\b(?:tensor|vector|[su]?i\d+|b?f\d+\w*)\b/,
    operation: /\b[a-z_]+\.[\w.]+/,
    keyword: words("module attributes public private to step iter_args else dense array true false"),
    number: NUMBER,
  }),
  llir: grammar({
    comment: /;.*|,? !dbg !\d+/,
    string: STRING,
    operation: /(?<=^\s+(?:%\S+ = )?)(?:tail )?[a-z]+\b/,
    value: /[%@][\w$.-]+/,
    type: words("i\\d+ ptr half bfloat float double void label addrspace"),
    keyword: /^(?:define|declare|attributes|target)\b|^[\w$.-]+:/,
    number: NUMBER,
  }),
  ptx: grammar({
    comment: /\/\/.*/,
    string: STRING,
    keyword: /@!?%?\w+|\$L__\w+|^\s*\.\w+/,
    operation: /(?<=^\s*(?:@\S+\s+)?)[a-z][\w.:]*(?=[\s;])/,
    value: /%[\w.]+/,
    type: /\.\w+/,
    number: NUMBER,
  }),
  sass: grammar({
    comment: /\/\/.*|\/\*.*?\*\//,
    keyword: /@!?\w+|\.L_x_\d+/,
    value: /\b(?:U?[RP](?:\d+|Z|T)|SR_[\w.]+)\b/,
    operation: /\b[A-Z][\w.]+/,
    number: NUMBER,
  }),
  amdgcn: grammar({
    comment: /;.*/,
    string: STRING,
    keyword: /\.\w+/,
    operation: /(?<=^\s+)[a-z]+_\w+/,
    value: /\b(?:[vsa]\d+|vcc|exec)\b|\b[vsa]\[[\d:]+\]/,
    number: NUMBER,
  }),
};

// The line as [text, kind] pairs. `quote` is the triple quote that an earlier line of Python left open.
function tokens(language, line, quote = "") {
  const { kinds, pattern } = GRAMMARS[language] ?? GRAMMARS.mlir;
  const closing = quote ? line.indexOf(quote) : 0;
  let end = closing < 0 ? line.length : closing + quote.length;
  const found = [[line.slice(0, end), "string"]];
  const start = end;
  for (const match of line.slice(start, MAX_COLOURED).matchAll(pattern)) {
    const kind = kinds[match.slice(1).findIndex((group) => group !== undefined)];
    found.push([line.slice(end, start + match.index), ""], [match[0], kind]);
    end = start + match.index + match[0].length;
  }
  return [...found, [line.slice(end), ""]].filter(([text]) => text);
}

function openQuotes(lines) {
  let quote = "";
  return lines.map((line) => {
    const before = quote;
    if (line.includes('"""') || line.includes("'''")) {
      const [text, kind] = tokens("python", line, quote).at(-1);
      const isCarried = quote && !line.includes(quote);
      const opening = kind === "string" && /^("""|''')(?!.*\1)/.exec(text)?.[1];
      const onlyCloses = quote && text.length === line.length;
      if (!isCarried) quote = (!onlyCloses && opening) || "";
    }
    return before;
  });
}

// Nodes for the tokens, with each match of `query` and each [start, end] of `changes` marked, also across tokens.
function painted(pairs, query = null, changes = []) {
  const whole = pairs.map(([text]) => text).join("");
  const matches = query ? [...whole.matchAll(query)].map((match) => [match.index, match.index + match[0].length]) : [];
  const cuts = [...new Set([...matches, ...changes].flat())].sort((one, other) => one - other);
  const piece = (from, to) => {
    const isIn = (spans) => spans.some(([start, end]) => start <= from && from < end);
    const node = isIn(matches) ? element("mark", {}, whole.slice(from, to)) : whole.slice(from, to);
    return isIn(changes) ? element("span.change", {}, node) : node;
  };
  let end = 0;
  return pairs.map(([text, kind]) => {
    const start = end;
    end += text.length;
    const starts = [start, ...cuts.filter((cut) => start < cut && cut < end)];
    return element(
      `span.${kind}`,
      {},
      starts.map((from, at) => piece(from, starts[at + 1] ?? end)),
    );
  });
}
