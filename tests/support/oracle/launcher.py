"""A plan's launches in Triton's interpreter, typed by the guards of the variants that the runtime selected."""

import functools
import gc
import importlib
import linecache
import math
import re
import sys
from dataclasses import replace
from pathlib import Path

import torch
import triton.language as tl
from support import interpreter
from triton.runtime.jit import JITFunction

import drydock
from drydock.plan.passes.memory import SLOT_ALIGNMENT
from drydock.schema.constants import Symbol
from drydock.schema.errors import DrydockError
from drydock.schema.kernel import GuardKind
from drydock.serve.models.stored import constant

# A bundle keeps a file's functions, and not its imports.
_INDUCTOR_IMPORTS = """
import triton
import triton.language as tl
from torch._inductor.runtime import triton_helpers
from torch._inductor.runtime.triton_helpers import libdevice, math as tl_math
from drydock.plan.kernels.dependent import wait
from drydock.plan.kernels.faults import *
"""


def _live(name):
    return [found for found in gc.get_objects() if type(found) is JITFunction and found.__name__ == name]


@functools.cache
def _function(kernel):
    """The script's or a library's own, or else one of Inductor's from the bundle's source."""
    stages = kernel.variants[0].stages
    texts = {name.removeprefix("file:"): stages[name].decode() for name in stages if name.startswith("file:")}
    file, text = next(pair for pair in texts.items() if re.search(rf"\bdef {kernel.name}\(", pair[1]))
    if "/drydock/plan/kernels/" in file:
        importlib.import_module(f"{drydock.__name__}.plan.kernels.{Path(file).stem}")
    if "drydock_inductor/" not in file:
        lines = {line.strip() for line in text.splitlines()} | {""}
        return next(found for found in _live(kernel.name) if {line.strip() for line in found.src.splitlines()} <= lines)
    label, text = f"<{kernel.qualified_name}>", _INDUCTOR_IMPORTS + text
    linecache.cache[label] = (len(text), None, text.splitlines(keepends=True), label)
    exec(compile(text, label, "exec"), names := {"__name__": __name__})
    return names[kernel.name]


def _constant(value):
    if isinstance(value, tuple):
        return tuple(map(_constant, value))
    if not isinstance(value, Symbol):
        return value
    name, is_object, _ = value.text.partition("@")
    if is_object:
        return _live(name)[0]
    return getattr(sys.modules["torch"], name[6:]) if name.startswith("torch.") else tl.dtype(name)


@functools.lru_cache(maxsize=4)
def _starts(call):
    """Where each temporary starts. A plan has only its size, and offsets that may lie within it."""
    launches = (launch for step in call.steps for choice in step for launch in choice)
    pointers = {one for launch in launches for one in launch.pointers if one.memory == len(call.sizes) - 1}
    starts, latest = {}, {}
    for pointer in sorted(pointers, key=lambda pointer: pointer.offset):
        if pointer.offset >= latest.get(pointer.size, -math.inf) + pointer.size:
            latest[pointer.size] = pointer.offset - pointer.offset % SLOT_ALIGNMENT
        starts[pointer] = latest[pointer.size]
    return starts


def fixed_by(guard):
    return tl.constexpr(_constant(constant(guard.value)))


def _typed(guard, value, run):
    if guard.kind == GuardKind.CONSTANT:
        return fixed_by(guard)
    if guard.kind == GuardKind.TUPLE:
        return tuple(_typed(*pair, run) for pair in zip(guard.items, value, strict=True))
    if guard.kind == GuardKind.DESCRIPTOR:
        return replace(value, base=_typed(replace(guard, kind=GuardKind.POINTER), value.base, run))
    if guard.kind != GuardKind.POINTER:
        return interpreter.Number(value, guard.dtype)
    memory, start = run.memories[value.memory], _starts(run.call).get(value, 0)
    base, end = memory.data_ptr(), min(start + value.size, len(memory))
    return interpreter.Pointer(base + value.offset, guard.dtype, base + start, base + end)


def _programs(call):
    return sum(math.prod(launch.grid) for step in call.steps for launch in step[0])


def interpret(kernel, grid, typed):
    """`typed` has a value for each argument, in order."""
    function = _function(kernel)
    values = {
        param.name: value.value if param.is_constexpr else value
        for param, value in zip(function.params, typed, strict=True)
    }
    try:
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            interpreter.launch(function, grid, values)
    except interpreter.OutOfBounds as error:
        raise DrydockError(str(error)) from None


class Interpreter:
    device_name = "interpreter"

    def __init__(self, programs):
        self._programs = programs

    def choose_target(self, targets):
        return targets[0]

    def affords(self, call, example):
        is_small = sum(call.sizes) <= max(2**22, 4 * sum(example.sizes))
        return is_small and _programs(call) <= max(self._programs, 2 * _programs(example))

    def rank(self, launch, run):
        return None if isinstance(launch.variant, str) else (0, launch.kernel.variants.index(launch.variant))

    def launch(self, launch, run):
        if isinstance(launch.variant, str):
            raise DrydockError(launch.variant)
        pairs = zip(launch.kernel.arguments, launch.variant.guards, strict=True)
        typed = [_typed(guard, launch.arguments.get(argument.name), run) for argument, guard in pairs]
        interpret(launch.kernel, launch.grid, typed)

    def instance(self, function, weights):
        return None
