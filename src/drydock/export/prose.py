"""What the documentation of a generated function says, in any language. Callers escape it."""

from collections.abc import Iterable

from drydock.export.interface import Fixed, Form, Interface, Parameter, Tuned, Type

_MOST_CHOICES = 12


def either(things: Iterable[object]) -> str:
    words = list(map(str, things))
    if len(words) > _MOST_CHOICES:
        words[_MOST_CHOICES - 1 :] = [f"one of {len(words) - _MOST_CHOICES + 1} more"]
    return " or ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def describe(of: Type) -> str:
    """What may be passed."""
    if of.choices:
        return either(of.choices)
    if of.alternatives:
        return either(dict.fromkeys(map(describe, of.alternatives)))
    if of.form == Form.POINTER:
        text = f"{either(of.dtypes)} in GPU memory" + " (on AMD, with its allocation's size)" * of.sized
    elif of.form == Form.DESCRIPTOR:
        text = f"a descriptor of {either(of.dtypes)} with the block {either(map(list, of.blocks))}"
    elif of.form == Form.TUPLE:
        text = f"({'; '.join(map(describe, of.items))})"
    else:
        words = {Form.BOOL: "a bool", Form.INT: "an integer", Form.UINT: "an integer from 0", Form.FLOAT: "a float"}
        text = (words | {Form.NONE: "None"}).get(of.form, "one of the values that `drydock inspect` lists")
    return f"{text}, or None" if of.optional else text


def remark(parameter: Parameter) -> str:
    if parameter.tuned:
        return "; omit it for the selected config's, unless a heuristic depends on it"
    return "; pass what the script's heuristic would compute" if parameter.computed else ""


def documentation(interface: Interface, parameters: Iterable[tuple[str, str]]) -> str:
    """The docstring, a line for each name and description, and what the caller does not pass."""
    kernel, rows = interface.kernel, list(parameters)
    width = max((len(name) for name, _ in rows), default=0)
    targets = ", ".join(dict.fromkeys(variant.target for variant in kernel.variants))
    fixed = [f"{one.name} = {one.value}" for one in interface.arguments if isinstance(one, Fixed)]
    tuned = [one.name for one in interface.arguments if isinstance(one, Tuned)]
    notes = [f"Built with {', '.join(fixed)}."] if fixed else []
    notes += [f"The selected autotune config gives {', '.join(tuned)}."] if tuned else []
    paragraphs = (
        f"Launches {kernel.name}, from {kernel.origin}, on {targets}.",
        kernel.doc,
        "\n".join(f"  {name:{width}}  {text}" for name, text in rows),
        "\n".join(notes),
    )
    return "\n\n".join(filter(None, paragraphs))
