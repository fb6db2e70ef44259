// The panes of a variant's Python and of its stages.

const STAGE_TITLES = {
  source: "MLIR before any pass",
  ttir: "Triton IR",
  glir: "Gluon IR",
  ttgir: "Triton GPU IR",
  llir: "LLVM IR",
  ptx: "PTX",
  sass: "SASS",
  amdgcn: "AMDGCN",
};

// nvdisasm's margin is wider than a narrow pane.
function withAddressesAsNumbers(content) {
  const found = content.lines.map((line) => /^\s*\/\*(\w+)\*\/\s*(@\S+)?\s*(.*)/.exec(line));
  const lines = found.map((parts, at) => (parts ? `${(parts[2] ?? "").padStart(4)} ${parts[3]}` : content.lines[at]));
  return { ...content, lines, hasAddresses: true, numbers: found.map((parts) => parts?.[1] ?? "") };
}

function withoutDebug(language, { lines, bare, origins, from }) {
  const kept = [...lines.keys()].filter((at) => bare[at]);
  const content = {
    language,
    lines: kept.map((at) => (typeof bare[at] === "string" ? bare[at] : lines[at].slice(0, bare[at]))),
    numbers: kept.map((at) => at + 1),
    origins,
    from: kept.map((at) => from[at]),
  };
  return language === "sass" ? withAddressesAsNumbers(content) : content;
}

function stageContent(language, part, debug) {
  const { lines, origins, from } = part;
  return debug ? (part.full ??= { language, lines, origins, from }) : (part.short ??= withoutDebug(language, part));
}

class StagePane extends Pane {
  constructor(name, onChoose) {
    super(name, STAGE_TITLES[name]);
    this.code = this.addCodeView(new CodeView(name, STAGE_TITLES[name], onChoose));
    this.root.append(this.code.root);
  }

  fetch({ variant }) {
    return this.fetchEntry(variant.stages[this.name]);
  }

  show(part, { debug }) {
    this.part = part;
    this.showNote(part.note);
    this.code.show(part.note ? { lines: [] } : stageContent(this.name, part, debug));
  }

  file() {
    return this.part.lines && [this.name, this.part.lines];
  }

  describe() {
    const { lit, content } = this.code;
    this.detail.textContent = this.note.hidden
      ? (lit.size ? `${lit.size} of ` : "") + counted(content.lines.length, "line")
      : "";
  }
}

// The kernel's own file, and below it one of the files that were inlined into it.
class PythonPane extends Pane {
  constructor(onChoose, onFile) {
    super("python", "Python");
    this.onFile = onFile;
    this.own = this.addCodeView(new CodeView("python", "The kernel's file", onChoose));
    this.other = this.addCodeView(new CodeView("inlined", "An inlined file", onChoose));
    this.tabs = element("div.tabs");
    this.lower = element(
      "div.lower",
      {},
      element("div.bar", {}, element("h2", {}, "Inlined"), this.tabs),
      this.other.root,
    );
    this.root.append(this.own.root, this.lower);
    this.files = [];
  }

  fetch({ variant }) {
    return Promise.all(variant.files.map(async ([file, key]) => [file, await store.part(key)]));
  }

  show(files, { kernel }) {
    const before = this.files;
    this.files = files.map(([file, { lines }]) => {
      return before.find((old) => old.file === file && old.lines === lines) ?? { language: "python", file, lines };
    });
    const [own, ...others] = this.files;
    this.detail.textContent = shortPath(own.file);
    this.own.show(own);
    this.lower.hidden = !others.length;
    const definition = Number(kernel.origin.split(":").at(-1));
    if (this.kernel !== kernel.label) this.own.view.scrollTop = (definition - 3) * ROW_HEIGHT;
    this.kernel = kernel.label;
    this.showInlined(others.find(({ file }) => file === this.other.content.file) ?? others[0] ?? { lines: [] });
  }

  // A file is empty but for the functions that were inlined, so it opens at the first of them.
  showInlined(content) {
    const isAnother = content.file !== this.other.content.file;
    this.other.show(content);
    if (isAnother) this.other.view.scrollTop = content.lines.findIndex(Boolean) * ROW_HEIGHT;
  }

  // Show an inlined file that is among `files`, unless one is showing.
  prefer(files) {
    const others = this.files.slice(1);
    if (files.includes(this.other.content.file)) return;
    const wanted = files.map((name) => others.find(({ file }) => file === name)).find(Boolean);
    if (wanted) this.showInlined(wanted);
  }

  nextFile() {
    const others = this.files.slice(1);
    if (others.length) this.onFile(others[(others.indexOf(this.other.content) + 1) % others.length].file);
  }

  file() {
    return ["py", this.files[0].lines];
  }

  describe({ litFiles }) {
    const tab = ({ file }) =>
      element(
        `button.${litFiles.includes(file) ? "has-lit" : ""}`,
        { title: shortPath(file), ariaPressed: file === this.other.content.file, onclick: () => this.onFile(file) },
        file.split("/").at(-1),
      );
    refill(this.tabs, this.files.slice(1).map(tab));
  }
}
