"""Finds the kernel and the variants that a command line means."""

from collections import Counter

from drydock.schema.errors import UsageError, suggestion
from drydock.schema.function import PLAN_KERNEL_PREFIX
from drydock.schema.kernel import Contents, Kernel, qualified_name
from drydock.schema.target import architecture_of, is_architecture, parse_target

_MAX_LISTED = 20
_MAX_PLAN_KERNELS = 4


def kernel_labels(contents: Contents) -> list[str]:
    """Each kernel's name, with its id where several share the name."""
    counts = Counter(kernel.name for kernel in contents.kernels)
    return [qualified_name(one.name, one.id[:8]) if counts[one.name] > 1 else one.name for one in contents.kernels]


def folded_kernels(contents: Contents) -> set[str]:
    """The qualified names of the kernels that only plans launch, if they are too many to show one by one."""
    names = {kernel.qualified_name for kernel in contents.kernels if kernel.name.startswith(PLAN_KERNEL_PREFIX)}
    return names if contents.functions and len(names) > _MAX_PLAN_KERNELS else set()


def listed(words: list[str]) -> str:
    return ", ".join(words[:_MAX_LISTED]) + f" and {len(words) - _MAX_LISTED} more" * (len(words) > _MAX_LISTED)


def kernels_text(contents: Contents) -> str:
    """Lists the kernels that a user may name."""
    folded = folded_kernels(contents)
    labelled = zip(kernel_labels(contents), contents.kernels, strict=True)
    own = listed([label for label, kernel in labelled if kernel.qualified_name not in folded])
    rest = f"{len(folded)} kernels of plans, which `drydock inspect` lists" * bool(folded)
    return ", and ".join(filter(None, (own, rest))) or "none"


def find_kernel(contents: Contents, wanted: str) -> tuple[str, Kernel]:
    """The label and the kernel for `name`, or for `name@` or a bare `@` and the start of an id."""
    name, _, prefix = wanted.partition("@")
    labels = kernel_labels(contents)
    found = [
        (label, kernel)
        for label, kernel in zip(labels, contents.kernels, strict=True)
        if (kernel.name == name or (prefix and not name)) and kernel.id.startswith(prefix)
    ]
    if len(found) > 1:
        raise UsageError(
            f"several kernels are named {name or wanted}. Name one of {listed([label for label, _ in found])}."
        )
    if not found:
        if any(function.name == wanted for function in contents.functions):
            raise UsageError(
                f"{wanted} is a function, which `drydock inspect` shows. Name a kernel: {kernels_text(contents)}."
            )
        advice = suggestion(wanted, [*labels, *(kernel.name for kernel in contents.kernels)])
        raise UsageError(f"the bundle has no kernel {wanted}.{advice} It has: {kernels_text(contents)}.")
    return found[0]


def _targets_meant(text: str, targets: list[str]) -> list[str]:
    """Where the bundle has several cards of an architecture, a card's name means one, and the architecture's all."""
    if text in targets:
        return [text]
    target = parse_target(text)
    if is_architecture(text):
        return [name for name in targets if architecture_of(name) == target.name]
    return [name for name in targets if name in (target.name, target.label)]


def find_variants(kernel: Kernel, number: int | None, target: str | None) -> list[int]:
    """The numbers, as `inspect` gives them, of the variants that --variant and --target leave."""
    numbers = list(range(len(kernel.variants)))
    if not numbers:
        raise UsageError(f"{kernel.name} has no variants.")
    if number is not None and number not in numbers:
        has = f"0 to {numbers[-1]}" if numbers[-1] else "only variant 0"
        raise UsageError(f"{kernel.name} has no variant {number}. It has {has}; `drydock inspect` lists them.")
    numbers = numbers if number is None else [number]
    targets = list(dict.fromkeys(kernel.variants[at].target for at in numbers))
    wanted = targets if target is None else _targets_meant(target, targets)
    if not wanted:
        subject = kernel.name if number is None else f"variant {number} of {kernel.name}"
        raise UsageError(f"{subject} was not built for {target}, but for {listed(targets)}.")
    return [at for at in numbers if kernel.variants[at].target in wanted]
