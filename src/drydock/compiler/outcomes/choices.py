"""The choices that Inductor makes by timing, and that decide which kernels it writes."""

import functools
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from drydock.compiler import live
from drydock.compiler.outcomes import digest_of, recorded
from drydock.schema.torch_releases import OLDEST_FOR_COMPILE, is_at_least

PADDING, SELECTION = "torch._inductor.fx_passes.pad_mm", "torch._inductor.select_algorithm"

Outcomes = Callable[[], Mapping[str, Mapping[str, Any]]]


def _padding_question(key: str) -> str:
    return digest_of("pad", key, live.current_architecture())


def _selection_question(module: Any, name: str, input_nodes: Any) -> str:
    return digest_of("select", name, module.create_inputs_key(input_nodes), live.current_architecture())


def _label(choice: Any) -> str:
    """A template's name ends in a count of all that the process has made."""
    return f"{choice.name.rstrip('0123456789')} {choice.description}"


def note_padding(key: str, pads: bool | None) -> bool | None:
    if pads is not None:
        recorded[_padding_question(key)] = {"choice": bool(pads)}
    return pads


def note_selection(module: Any, name: str, input_nodes: Any, choice: Any) -> None:
    recorded[_selection_question(module, name, input_nodes)] = {"choice": _label(choice)}


def record_padding(module: Any) -> None:
    """For a build on a GPU, as is `record_selections`."""
    look_up, store = module.get_cached_should_pad, module.set_cached_should_pad
    module.get_cached_should_pad = lambda key: note_padding(key, look_up(key))
    module.set_cached_should_pad = lambda key, value: store(key, note_padding(key, value))


def record_selections(module: Any) -> None:
    """Each choice is made at once. Inductor would put it off to time epilogues too, which serving could not repeat."""
    stock: Callable[..., Any] = module.AlgorithmSelectorCache.__call__

    def select(selector: Any, name: str, choices: list[Any], input_nodes: Any, *args: Any, **kwargs: Any) -> Any:
        def taken(choice: Any, output_node: Callable[[], Any]) -> Any:
            note_selection(module, name, input_nodes, choice)
            return output_node()

        if len(choices) < 2 or not is_at_least(OLDEST_FOR_COMPILE):
            return stock(selector, name, choices, input_nodes, *args, **kwargs)
        if "return_multi_template" in kwargs:
            kwargs["return_multi_template"] = False
        with ExitStack() as undo:
            for choice in choices:
                live.patch(undo, choice, "output_node", functools.partial(taken, choice, choice.output_node))
            return stock(selector, name, choices, input_nodes, *args, **kwargs)

    module.AlgorithmSelectorCache.__call__ = select


def repeat_padding(undo: ExitStack, outcomes: Outcomes, module: Any) -> None:
    stock = module.get_cached_should_pad

    def should_pad(key: str) -> Any:
        known = outcomes().get(_padding_question(key))
        return stock(key) if known is None else known.get("choice")

    live.patch(undo, module, "get_cached_should_pad", should_pad)


def repeat_selections(undo: ExitStack, outcomes: Outcomes, module: Any) -> None:
    stock: Callable[..., Any] = module.AlgorithmSelectorCache.__call__

    def select(selector: Any, name: str, choices: list[Any], input_nodes: Any, *args: Any, **kwargs: Any) -> Any:
        if len(choices) > 1 and (known := outcomes().get(_selection_question(module, name, input_nodes))):
            choices = [choice for choice in choices if _label(choice) == known.get("choice")][:1] or choices
        return stock(selector, name, choices, input_nodes, *args, **kwargs)

    live.patch(undo, module.AlgorithmSelectorCache, "__call__", select)
