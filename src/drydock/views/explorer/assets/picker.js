// The list of functions, kernels and variants. Only the current kernel's variants are listed, unless a filter is set.

const fold = (text, term) => (term === term.toLowerCase() ? text.toLowerCase() : text);

// `name=value` must match a whole argument or option, and `name=` a whole name. Any other word may be part of one.
function hasTerm(kernel, variant, term) {
  if (!term.includes("=")) {
    const text = [kernel.label, variant.target, variant.tier, variant.label, variant.terms].join(" ");
    return fold(text, term).includes(term);
  }
  return variant.settings.some((setting) => {
    const text = fold(setting, term).replaceAll(" ", "");
    return term.endsWith("=") ? text.startsWith(term) : text === term;
  });
}

const termsOf = (filter) =>
  filter
    .replace(/\s*=\s*/g, "=")
    .split(/\s+/)
    .filter(Boolean);

function variantsMatching(filter, kernels = store.index.kernels) {
  const terms = termsOf(filter);
  return kernels.flatMap((kernel) =>
    kernel.variants
      .map((variant, number) => ({ kernel, variant, number }))
      .filter(({ variant }) => terms.every((term) => hasTerm(kernel, variant, term))),
  );
}

// Each is a function, or a kernel with one of its variants.
function choicesMatching(filter) {
  const functions = store.index.functions.filter(({ name }) =>
    termsOf(filter).every((term) => fold(name, term).includes(term)),
  );
  return [...functions.map((fn) => ({ fn })), ...variantsMatching(filter)];
}

const isCurrent = ({ fn, variant }) => (state.view === "plan" ? fn === state.fn : variant === state.variant);

// A kernel has the flag of its worst variant, so that a closed one shows it too.
const flagOf = (variants) =>
  variants.some(({ warned }) => warned)
    ? element("span.flag", {}, "warning")
    : variants.some(({ advised }) => advised) && element("span.flag.mild", {}, "advice");

// A long name breaks between its words.
const nameOf = (text) =>
  element(
    "span.name",
    {},
    text.split(/(?<=_)(?!_)|(?=@)/).flatMap((word) => [word, element("wbr")]),
  );

function showPicker() {
  const filter = byId("filter").value.trim();
  const matching = choicesMatching(filter);
  const marks = (current, onclick) => ({ ariaCurrent: current, tabIndex: current ? 0 : -1, onclick });
  const functionButton = (choice) =>
    element(
      "button.function",
      {
        title: `${choice.fn.origin}: ${launchCount(choice.fn.launches)}`,
        ...marks(isCurrent(choice), () => pick(choice)),
      },
      nameOf(choice.fn.name),
      element("span.amount", {}, choice.fn.launches),
    );
  const variantButton = (choice) => {
    const { variant, number } = choice;
    return element(
      "button.variant",
      { title: variant.terms, ...marks(isCurrent(choice) && state.view === "code", () => pick(choice)) },
      element("span.ordinal", {}, number),
      element(
        "span.kind",
        {},
        `${variant.target} `,
        element("span.tier", { title: store.index.tiers[variant.tier] ?? "" }, variant.tier),
        flagOf([variant]),
      ),
      variant.label && element("span.label", {}, variant.label),
    );
  };
  const byKernel = Map.groupBy(matching, ({ kernel }) => kernel);
  const kernelItems = ([kernel, own]) => {
    const isHere = kernel === state.kernel && state.view !== "plan";
    const isOpen = isHere || Boolean(filter);
    const heading = element(
      `button.kernel.${kernel.name.startsWith(PLAN_KERNEL_PREFIX) ? "generated" : ""}`,
      { title: kernel.origin, ariaExpanded: isOpen, tabIndex: -1, onclick: () => pick(own[0]) },
      nameOf(kernel.label),
      !isOpen && flagOf(kernel.variants),
      element("span.amount", {}, own.length),
    );
    const compare = { ...marks(state.view !== "code", () => change({ view: "table" })), tabIndex: 0 };
    return [
      heading,
      ...(isHere && kernel.variants.length > 1 ? [element("button.compare", compare, "Compare variants")] : []),
      ...(isOpen ? own.map(variantButton) : []),
    ];
  };
  const functions = (byKernel.get(undefined) ?? []).map(functionButton);
  const kernels = [...byKernel].filter(([kernel]) => kernel).flatMap(kernelItems);
  const titled = (title, items) => (items.length && functions.length ? [element("h3", {}, title), ...items] : items);
  const items = [...titled("Functions", functions), ...titled("Kernels", kernels)];
  const list = byId("kernels");
  const hadFocus = list.contains(document.activeElement);
  list.replaceChildren(...(items.length || !filter ? items : [element("p.note", {}, "No variant matches.")]));
  const chosen = list.querySelector('[aria-current="true"]');
  chosen?.scrollIntoView({ block: "nearest" });
  if (hadFocus) chosen?.focus();
}
