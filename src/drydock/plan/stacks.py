"""The calls that lead from a declared function to a launch, so that views can show the user's own lines."""

import contextlib
import functools
import itertools
import linecache
import os
import tokenize
from collections.abc import Iterable
from dataclasses import replace

from drydock.bundle.sources import statements
from drydock.capture.files import is_installed, is_user_code, stack
from drydock.compiler.stages.locations import package_relative
from drydock.plan import ir
from drydock.schema.function import Frame, Stack

_DECLARING = os.path.join(os.path.dirname(__file__), "declarations.py")
_MOST_FRAMES = 32
_MOST_STACKS = 24  # of one fused launch
_MOST_LINES = 24  # of one statement
_MOST_COLUMNS = 400
_relative = functools.cache(package_relative)


def calling_stack() -> ir.Stack:
    """It ends at the declared function, so that nothing is kept of the script around that."""
    frames = itertools.takewhile(lambda frame: frame.f_code.co_filename != _DECLARING, stack())
    calls = ((one.f_code.co_filename, one.f_lineno, one.f_code.co_name) for one in frames)
    return tuple(itertools.islice((call for call in calls if is_user_code(call[0])), _MOST_FRAMES))


def located(step: ir.Step, line: tuple[str, int], stacks: tuple[ir.Stack, ...]) -> ir.Step:
    location = f"{_relative(line[0])}:{line[1]}"
    return tuple(tuple(replace(launch, location=location, stacks=stacks) for launch in choice) for choice in step)


@functools.cache
def _outline(path: str) -> tuple[str, list[str], list[tuple[int, int]]]:
    """The lines have no comments, since a bundle is shared and they are no part of what launches."""
    source = linecache.getlines(path)
    lines = [line.rstrip("\n") for line in source]
    with contextlib.suppress(tokenize.TokenError, SyntaxError, ValueError):
        for token in tokenize.generate_tokens(iter(source).__next__):
            if token.type == tokenize.COMMENT:
                row, column = token.start
                lines[row - 1] = lines[row - 1][:column].rstrip()
    return _relative(path), lines, list(statements(lines))


@functools.cache
def _frame(path: str, line: int, function: str) -> Frame:
    name, lines, spans = _outline(path)
    first, last = next((span for span in spans if span[0] <= line <= span[1]), (line, line))
    first = max(first, line - _MOST_LINES + 1)
    text = "\n".join(one[:_MOST_COLUMNS] for one in lines[first - 1 : last][:_MOST_LINES])
    return Frame(name, line, function, first, text, is_installed(path))


def stored_stacks(stacks: Iterable[ir.Stack]) -> tuple[Stack, ...]:
    """Each distinct stack, with the text of its statements."""
    distinct = list(dict.fromkeys(filter(None, stacks)))[:_MOST_STACKS]
    return tuple(tuple(_frame(*call) for call in calls if call[1]) for calls in distinct)
