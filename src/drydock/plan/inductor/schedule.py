"""Reads Inductor's schedule as buffers and steps of the plan IR."""

import ast
import functools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import sympy
import torch
from torch._inductor.codegen import wrapper
from torch._inductor.runtime.triton_heuristics import GridExpr
from torch._inductor.utils import LineContext
from torch.fx import Node

from drydock.compiler.jit.calls import with_config
from drydock.compiler.jit.intercept import Interceptor
from drydock.compiler.stages.locations import package_relative
from drydock.compiler.wrappers import config_kwargs
from drydock.plan import ir
from drydock.plan.export.nodes import Line, line_of, stacks_of
from drydock.plan.export.steps import Steps
from drydock.plan.export.values.models import HOST_FAULT_ROOT
from drydock.plan.inductor.joined_launches import (
    MOST_ELEMENTS,
    Group,
    Part,
    can_be_part,
    grouped,
    joined_choice,
    joined_kernel,
)
from drydock.plan.inductor.kernels import Generated, Kernels
from drydock.plan.inductor.lower import GeneratedLine, OpaqueLine
from drydock.plan.inductor.products.joining import groups_of_products
from drydock.plan.inductor.products.steps import Member, ProductSteps
from drydock.plan.inductor.products.template import product_in
from drydock.plan.kernels.faults import MOST_RESULTS, drydock_spoil
from drydock.plan.passes.switches import is_on
from drydock.plan.tracer.side_table import Placed, SideTable
from drydock.schema.errors import DrydockError
from drydock.schema.expressions import Expression, add, apply, evaluate, multiply
from drydock.schema.function import Opcode, ValueKind
from drydock.schema.model import fault_code
from drydock.schema.tensors import dtype_name

_IGNORED_LINES = (
    LineContext,
    wrapper.CommentLine,
    wrapper.EnterDeviceContextManagerLine,
    wrapper.ExitDeviceContextManagerLine,
    wrapper.FreeIfNotReusedLine,
    wrapper.FreeLine,
    wrapper.SymbolicCallArgLine,
)
_INDEXING = re.compile("index|embedding|gather|scatter")
_relative = functools.cache(package_relative)


@dataclass(frozen=True)
class _Size:
    """An expression that the code of Inductor's grids can compute with."""

    expression: Expression

    def __floordiv__(self, other: "_Size | int") -> "_Size":
        return _Size(apply(Opcode.FLOOR_DIVIDE, self.expression, getattr(other, "expression", other)))  # type: ignore[arg-type]

    def __rfloordiv__(self, other: int) -> "_Size":
        return _Size(other) // self

    def __neg__(self) -> "_Size":
        return _Size(multiply(-1, self.expression))

    def __add__(self, other: "_Size | int") -> "_Size":
        return _Size(add(self.expression, getattr(other, "expression", other)))  # type: ignore[arg-type]

    __radd__ = __add__


def _written(kernel: Generated, values: dict[str, Any]) -> set[int]:
    """The fault word does not count, since no one reads it before the last launch."""
    given = (getattr(values.get(name), "operand", None) for name in kernel.arguments if not kernel.only_reads(name))
    return {operand.buffer for operand in given if isinstance(operand, ir.Pointer)}


@dataclass(frozen=True)
class Tools:
    """What lasts longer than a region."""

    kernels: Kernels
    interceptor: Interceptor
    side_table: SideTable
    report: Callable[[str], int]  # notes a fault's message, and gives the root of the word for its code
    declared_at: Line


class Schedule:
    def __init__(self, graph: Any, sources: Sequence[ir.Buffer], opaque: Steps, tools: Tools) -> None:
        """`sources` has a buffer, of any size, for each of the graph's placeholders."""
        self.buffers: list[ir.Buffer] = []
        self.steps: list[ir.Step] = []
        self._graph, self._opaque, self._tools = graph, opaque, tools
        self._places: dict[str, tuple[int, Expression]] = {}  # by Inductor's name: the buffer, and the offset there
        self._dtypes: dict[str, torch.dtype] = {}
        self._definitions: dict[str, Generated] = {}
        self._fault: Placed | None = None
        self._expression = functools.cache(self._translated)
        for name, source in zip(graph.graph_input_names, sources, strict=True):
            if name in graph.graph_inputs_original:
                self._allocate(graph.graph_inputs_original[name], source)
        self._launches: list[Group] = []
        lines = graph.wrapper_code.lines
        calls = {line.node: line.call for line in lines if isinstance(line, GeneratedLine)}
        groups = groups_of_products(graph.scheduler.nodes)
        self._products = {group[0]: [(calls[node], node) for node in group] for group in groups}
        # Allocations come first, since a product that joins another runs before its own line.
        for line in sorted(lines, key=lambda line: isinstance(line, GeneratedLine | OpaqueLine)):
            self._read(line)
        for group in grouped(self._launches) if is_on("joined_launches") else self._launches:
            self.steps.append(self._joined_step(group.parts) if len(group.parts) > 1 else group.step)

    def _translated(self, size: Any) -> Expression:
        size = self._graph.sizevars.remove_precomputed_replacements(sympy.sympify(size))
        return self._opaque.memory.symbols.of_sympy(size, is_float=size.is_integer is not True)

    def _allocate(self, node: Any, source: ir.Buffer) -> None:
        layout, itemsize = node.get_layout(), node.get_dtype().itemsize
        is_empty = 0 in layout.size
        reach = sum((size - 1) * stride for size, stride in zip(layout.size, layout.stride, strict=True))
        size = 0 if is_empty else self._expression(sympy.expand((reach + layout.offset + 1) * itemsize))
        self._places[node.get_name()], self._dtypes[node.get_name()] = (len(self.buffers), 0), node.get_dtype()
        self.buffers.append(replace(source, size=size))

    def _pointer(self, name: str, offset: Any, dtype: torch.dtype) -> ir.Pointer:
        name = name if name in self._places else self._graph.scheduler.mutation_real_name[name]
        buffer, start = self._places[name]
        return ir.Pointer(buffer, add(start, self._expression(offset * dtype.itemsize)), dtype_name(dtype) or "")

    def view(self, node: Any) -> ir.View:
        layout = node.get_layout()
        shape, strides = (tuple(map(self._expression, sizes)) for sizes in (layout.size, layout.stride))
        return ir.View(self._pointer(node.get_name(), layout.offset, node.get_dtype()), shape, strides)

    def _read(self, line: Any) -> None:
        if isinstance(line, wrapper.AllocateLine):
            self._allocate(line.node, ir.Buffer(0))
        elif isinstance(line, wrapper.ReinterpretLine):
            pointer, name = self.view(line.layout.view).pointer, line.reused_as.get_name()  # type: ignore[attr-defined]
            self._places[name], self._dtypes[name] = (pointer.buffer, pointer.offset), line.reused_as.get_dtype()
        elif isinstance(line, wrapper.KernelDefinitionLine):
            source = ast.literal_eval(ast.parse(line.kernel_body).body[0].value.args[1])  # type: ignore[attr-defined]
            self._definitions[line.kernel_name] = self._tools.kernels.generated(line.kernel_name, source)
        elif isinstance(line, GeneratedLine) and product_in(line.node):
            self._add_products(self._products.get(line.node, []))
        elif isinstance(line, GeneratedLine):
            self._add_generated(line.call, line.node)
        elif isinstance(line, OpaqueLine):
            written = line.node.inputs[len(line.node.inputs) - len(line.node.mutation_outputs) :]
            self._add(self._opaque_step(line.node), {self.view(one).pointer.buffer for one in written}, [])
        elif not isinstance(line, _IGNORED_LINES) and not (isinstance(line, str) and line.startswith(("#", "del "))):
            raise DrydockError(
                f"Inductor's schedule has a line that Drydock does not know: {line}. Please report this."
            )

    def _add(self, step: ir.Step, written: set[int], parts: list[Part]) -> None:
        used = {pointer.buffer for choice in step for launch in choice for pointer in launch.pointers}
        self._launches.append(Group(step, used, written, parts))

    def _opaque_step(self, node: Any) -> ir.Step:
        opaque = self._opaque.opaque[node.number]
        starts = {number: self.view(one).pointer for number, one in zip(opaque.order, node.inputs, strict=True)}
        for number, start in starts.items():
            if opaque.buffers[number].is_taken_as_aligned:
                self.buffers[start.buffer] = replace(self.buffers[start.buffer], is_taken_as_aligned=True)

        def placed(pointer: ir.Pointer) -> ir.Pointer:
            start = starts[pointer.buffer]
            return ir.Pointer(start.buffer, add(start.offset, pointer.offset), pointer.dtype)

        return tuple(tuple(launch.with_pointers(placed) for launch in choice) for choice in opaque.step)

    def _scalar(self, expression: Expression, kind: ValueKind = ValueKind.INT) -> Any:
        return (
            expression
            if isinstance(expression, int) and kind == ValueKind.INT
            else Placed(ir.Scalar(kind, expression), None)
        )

    def _bytes(self, buffer: int) -> Placed:
        return Placed(ir.Pointer(buffer, 0, "u8"), torch.uint8)

    def _argument(self, value: Any) -> Any:
        if isinstance(value, str):
            return Placed(self._pointer(value, 0, self._dtypes[value]), self._dtypes[value])
        value = sympy.sympify(getattr(value, "inner_expr", value))
        return self._scalar(self._expression(value), ValueKind.INT if value.is_integer else ValueKind.FLOAT)

    def _location(self, node: Node | None) -> str:
        path, line = line_of(node) or self._tools.declared_at
        return f"{_relative(path)}:{line}"

    def _fault_word(self, root: int) -> Placed:
        self.buffers.append(ir.Buffer(4, tensor=root))
        return Placed(ir.Pointer(len(self.buffers) - 1, 0, "i32"), torch.int32)

    def _fault_arguments(self, checks: Sequence[str], origins: Sequence[Node]) -> dict[str, Any]:
        codes = {}
        for number, check in enumerate(checks):
            message = self._fault_message(check, origins)
            root, codes[f"code{number}"] = self._tools.report(message), fault_code(message)
            self._fault = self._fault or self._fault_word(root)
        return {"fault": self._fault, **codes} if codes else {}

    def _fault_message(self, check: str, origins: Sequence[Node]) -> str:
        if not check.startswith("index out of bounds"):
            asserting = (node for node in origins if check in node.args)
            return f"{self._location(next(asserting, None))}: {check}"
        found = re.search(r"< (\d+)$", check)
        indexing = [node for node in origins if _INDEXING.search(str(node.target)) and line_of(node)]
        sizes = {node: getattr(node.all_input_nodes[0].meta.get("val"), "shape", ()) for node in indexing}
        matching = [node for node in indexing if found and found[1] in map(str, sizes[node])]
        where = self._location(next(iter(matching or indexing or origins), None))
        return f"{where}: an index is outside " + (f"an axis of {found[1]} elements" if found else "its tensor")

    def _add_products(self, group: Sequence[tuple[Any, Any]]) -> None:
        members, lines, tools = [], list[Line | None](), self._tools
        for line, node in group:
            kernel = self._definitions[line.kernel_name]
            values = dict(zip(kernel.arguments, map(self._argument, line.call_args), strict=False))
            origins = sorted({origin for inner in node.get_nodes() for origin in inner.node.get_origins()})
            members.append(Member(kernel, values | self._fault_arguments(kernel.checks, origins), product_in(node)))
            lines += map(line_of, (members[-1].product.source, *origins))
        stacks = stacks_of(lines)
        for kernel, choices in ProductSteps(members, self, self._expression, tools.kernels) if members else ():
            launches, location = [], self._location(members[0].product.source)
            for choice in choices:
                call = tools.interceptor.bind(kernel.function, (), choice.values | config_kwargs(choice.config))
                call = with_config(call, kernel.tuner, choice.config, keys=()) if len(choices) > 1 else call
                launch = tools.side_table.add(call, self._opaque.memory, location)
                launches.append(replace(launch, grid=(choice.grid, 1, 1), stacks=stacks))
            written = {buffer for one in members for buffer in _written(one.kernel, one.values)}
            self._add(tuple((launch,) for launch in launches), written, [])

    def _add_generated(self, line: Any, node: Any) -> None:
        kernel, tools = self._definitions[line.kernel_name], self._tools
        values = dict(zip(kernel.arguments, map(self._argument, line.call_args), strict=False))
        sizes = {name: _Size(getattr(getattr(one, "operand", None), "expression", one)) for name, one in values.items()}
        origins = sorted({origin for inner in node.get_nodes() for origin in inner.node.get_origins()})
        values |= self._fault_arguments(kernel.checks, origins)
        location = self._location(next(filter(line_of, reversed(origins)), None))
        choices, stacks = [], stacks_of(map(line_of, reversed(origins)))
        for config in kernel.configs:
            call = tools.interceptor.bind(kernel.function, (), values | config_kwargs(config))
            call = with_config(call, kernel.tuner, config, keys=()) if len(kernel.configs) > 1 else call
            axes = GridExpr.from_meta(kernel.meta, config).eval_slow(sizes)  # type: ignore[arg-type]
            grid = tuple(getattr(axis, "expression", axis) for axis in axes)
            choices.append(
                (replace(tools.side_table.add(call, self._opaque.memory, location), grid=grid, stacks=stacks),)
            )
        counts = [size.expression for name, size in sizes.items() if name.endswith("numel")]
        is_small = math.prod(evaluate(count, self._opaque.point) for count in counts) <= MOST_ELEMENTS
        part = Part(kernel, values, tuple(choices))
        self._add(part.step, _written(kernel, values), [part] if is_small and can_be_part(kernel) else [])

    def _joined_step(self, parts: list[Part]) -> ir.Step:
        tools, function = self._tools, joined_kernel(parts, self._tools.kernels)
        values = {f"{name}_{at}": value for at, part in enumerate(parts) for name, value in part.values.items()}
        forms = [joined_choice(parts, number) for number in range(max(len(part.step) for part in parts))]
        tuner = SimpleNamespace(configs=[config for config, _, _ in forms], early_config_prune=None, fn=function)
        choices, stacks = [], tuple(stack for part in parts for stack in part.step[0][0].stacks)
        for config, sizes, grid in forms:
            given = values | {name: self._scalar(size) for name, size in sizes.items()} | config_kwargs(config)
            call = tools.interceptor.bind(function, (), given)
            call = with_config(call, tuner, config, keys=()) if len(forms) > 1 else call
            launch = tools.side_table.add(call, self._opaque.memory, parts[0].step[0][0].location)
            choices.append((replace(launch, grid=(grid, 1, 1), stacks=stacks),))
        return tuple(choices)

    def _add_own(self, function: Any, args: Sequence[Any], grid: Expression) -> None:
        call = self._tools.interceptor.bind(function, args, {})
        launch = self._tools.side_table.add(call, self._opaque.memory, self._location(None))
        self.steps.append(((replace(launch, grid=(grid, 1, 1)),),))

    def spoil_after_fault(self, outputs: Sequence[ir.View]) -> None:
        """The host must learn of a fault, and a caller who never asks must not take the results for good ones."""
        if not self._fault:
            return
        dtypes = {view.pointer.buffer: view.pointer.dtype for view in outputs}
        results = [number for number in dtypes if self.buffers[number].input is None]
        host_fault = self._fault_word(HOST_FAULT_ROOT)
        for start in range(0, len(results) or 1, MOST_RESULTS):
            some = results[start : start + MOST_RESULTS]
            spare = MOST_RESULTS - len(some)
            pointers = [*map(self._bytes, some), *[None] * spare]
            counts = [*(self._scalar(self.buffers[number].size) for number in some), *[0] * spare]
            fills = tuple(0 if dtypes[number] == "u1" else 255 for number in some)  # 255s read as NaN or -1
            self._add_own(drydock_spoil, (self._fault, host_fault, *pointers, *counts, fills), grid=1)
