// The list of kernels and their variants. Only the current kernel's variants are listed, unless a filter is set.

function variantsMatching(filter) {
  const terms = filter.toLowerCase().split(/\s+/).filter(Boolean);
  return store.index.kernels.flatMap((kernel) =>
    kernel.variants
      .map((variant, number) => ({ kernel, variant, number }))
      .filter(({ variant }) => {
        const text =
          `${kernel.label} ${variant.target} ${variant.tier} ${variant.label} ${variant.terms} `.toLowerCase();
        // A value must match whole, or BLOCK=16 would find BLOCK=1600.
        return terms.every((term) => text.includes(/=\d+$/.test(term) ? `${term} ` : term));
      }),
  );
}

function showPicker(current, onPick) {
  const filter = byId("filter").value.trim();
  const matching = variantsMatching(filter);
  const variantButton = (choice) => {
    const { variant, number } = choice;
    const isCurrent = variant === current.variant;
    return element(
      "button.variant",
      { title: variant.terms, ariaCurrent: isCurrent, tabIndex: isCurrent ? 0 : -1, onclick: () => onPick(choice) },
      element("span.ordinal", {}, number),
      element(
        "span.kind",
        {},
        `${variant.target} `,
        element("span.tier", {}, variant.tier),
        variant.warned && element("span.flag", {}, "warning"),
      ),
      variant.label && element("span.label", {}, variant.label),
    );
  };
  const items = store.index.kernels.flatMap((kernel) => {
    const own = matching.filter((choice) => choice.kernel === kernel);
    if (!own.length) return [];
    const isOpen = kernel === current.kernel || Boolean(filter);
    const heading = element(
      "button.kernel",
      { title: kernel.origin, ariaExpanded: isOpen, tabIndex: -1, onclick: () => onPick(own[0]) },
      element("span.name", {}, kernel.label),
      element("span.amount", {}, own.length),
    );
    return [heading, ...(isOpen ? own.map(variantButton) : [])];
  });
  const list = byId("kernels");
  const hadFocus = list.contains(document.activeElement);
  list.replaceChildren(...(items.length || !filter ? items : [element("p.note", {}, "No variant matches.")]));
  const chosen = list.querySelector('[aria-current="true"]');
  chosen?.scrollIntoView({ block: "nearest" });
  if (hadFocus) chosen?.focus();
}
