"""Comparisons that give False for operands of different sizes, and so do that whatever a kernel wrote."""

import ast
import contextlib
import functools
from types import ModuleType
from typing import Any

from drydock.capture.checks.frame_records import current_records, latest_records
from drydock.capture.checks.syntax import called_name

_SIZED = (list, tuple, dict)


def _without_tolerance(value: Any) -> Any:
    """What `pytest.approx` was given."""
    is_approximate = type(value).__module__.startswith("_pytest.") and hasattr(value, "expected")
    return value.expected if is_approximate else value


def differ_in_size(first: Any, second: Any) -> bool:
    """Do two containers differ in length or depth, at any level?"""
    first, second = _without_tolerance(first), _without_tolerance(second)
    if type(first) not in _SIZED or type(second) not in _SIZED:
        kinds = {type(first), type(second)}
        return not kinds.isdisjoint(_SIZED) and not kinds.isdisjoint((int, float, bool))
    if len(first) != len(second):
        return True
    if isinstance(first, dict) and isinstance(second, dict):
        return any(differ_in_size(item, second.get(key)) for key, item in first.items())
    return any(map(differ_in_size, first, second))


def note_comparison(*, shapes_differ: bool) -> None:
    """The script is in a call of `torch.equal` or `numpy.array_equal`."""
    if record := next(iter(current_records()), None):
        for site in record.sites:
            if isinstance(site, ast.Call) and called_name(site) in ("equal", "array_equal"):
                record.unequal_shapes[site] = shapes_differ and record.unequal_shapes.get(site, True)


def watch_array_equal(numpy: ModuleType) -> None:
    stock = numpy.array_equal

    @functools.wraps(stock)
    def array_equal(a1: Any, a2: Any, *args: Any, **kwargs: Any) -> Any:
        is_equal = stock(a1, a2, *args, **kwargs)
        if latest_records and is_equal is False:
            with contextlib.suppress(ValueError):  # a ragged list has no shape
                note_comparison(shapes_differ=tuple(numpy.shape(a1)) != tuple(numpy.shape(a2)))
        return is_equal

    vars(numpy)["array_equal"] = array_equal
