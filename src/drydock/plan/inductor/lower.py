"""Runs Inductor on a functional graph as far as its schedule, with Triton as its only backend and no timing."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch._inductor import compile_fx, config, lowering
from torch._inductor import ir as inductor_ir
from torch._inductor.codegen import simd, triton_utils, wrapper
from torch._inductor.codegen.common import get_device_op_overrides
from torch._inductor.debug import DebugContext
from torch._inductor.exc import LoweringException
from torch._inductor.fx_passes import post_grad
from torch._inductor.graph import GraphLowering
from torch._inductor.runtime.hints import ReductionHint
from torch._inductor.virtualized import V
from torch.fx import GraphModule, Node

from drydock.plan.export.nodes import STEP, aten, known_size, line_of
from drydock.plan.export.problems import Problems
from drydock.plan.export.steps import OpaqueStep
from drydock.plan.inductor.aliasing import reading_before_writing, restore_copies, result_bases, separate_joins
from drydock.plan.inductor.bounds import clamping_indices
from drydock.plan.inductor.numerics import exact_arithmetic, keep_roundings
from drydock.plan.inductor.products.epilogues import fusing_epilogues
from drydock.plan.inductor.products.lowerings import product_lowerings
from drydock.plan.inductor.settings import own_settings
from drydock.plan.passes.switches import is_on

_stock_keeps: Any = inductor_ir.StorageBox.should_realize_on_reuse
_NO_KERNEL = "Compute it with other operators or a Triton kernel of your own, or outside the function."
_RANDOM = "A plan has no generator: pass the random numbers as an argument."


@dataclass
class OpaqueLine(wrapper.WrapperLine):
    node: "OpaqueKernel"


@dataclass
class GeneratedLine(wrapper.WrapperLine):
    call: wrapper.KernelCallLine
    node: Any  # the scheduler's, with all that was fused


class OpaqueKernel(inductor_ir.ExternKernel):
    def __init__(self, tensors: Sequence[Any], written: int, number: int) -> None:
        self.number, self.device = number, tensors[0].get_device()
        super().__init__(None, inductor_ir.NoneLayout(device=self.device), self.unwrap_storage(tensors))
        self.mutation_outputs = [
            inductor_ir.MutationOutput(inductor_ir.NoneLayout(device=self.device), tensor, self)
            for tensor in tensors[len(tensors) - written :]
        ]
        V.graph.register_operation(self)

    def get_outputs(self) -> list[Any]:
        return list(self.mutation_outputs)

    def get_device(self) -> Any:
        return self.device

    def codegen(self, code: Any) -> None:
        code.writeline(OpaqueLine(self))


class _Lines(wrapper.PythonWrapperCodegen):
    """Keeps the lines, and writes no code."""

    def write_header(self) -> None:
        pass

    def write_prefix(self) -> None:
        pass

    def defines_triton_kernels_as_code(self) -> bool:
        """From torch 2.16. A definition then holds its source as a string, as it does on earlier releases."""
        return False

    def generate_kernel_call(self, *args: Any, **kwargs: Any) -> None:
        super().generate_kernel_call(*args, **kwargs)
        lines: list[Any] = self.lines
        lines[-1] = GeneratedLine(lines[-1], V.graph.scheduler.current_node)


def _step_lowering(steps: Sequence[OpaqueStep]) -> Any:
    def lower(read: list[Any], written: list[Any], number: int) -> None:
        given, extern = [*read, *written], inductor_ir.ExternKernel
        for tensor in read:  # else each step that reads it would compute a copy
            tensor.realize()
        strides = ([getattr(getattr(one, "node", None), "expr", one) for one in row] for row in steps[number].strides)
        placed = [extern.require_exact_strides(*pair) for pair in zip(given, strides, strict=True)]
        if written:
            OpaqueKernel(list(map(extern.realize_input, placed)), len(written), number)
        for before, after in list(zip(given, placed, strict=True))[len(read) :]:
            if after is not before and _name_of(after) != _name_of(before):
                lowering.lowerings[aten.copy_.default](before, after)

    return lower


def _storage_offset(_tensor: Any) -> Any:
    """Inductor has no lowering for it. A trace may take any equal size from it."""
    offset = V.graph.current_node.meta["val"]
    return offset.node.expr if isinstance(offset, torch.SymInt) else offset


def _name_of(tensor: Any) -> str | None:
    return tensor.get_name() if inductor_ir.is_storage_and_layout(tensor) else None


def _is_worth_keeping(box: Any, users: int, **options: Any) -> bool:
    """Inductor would compute the sines and cosines of rotary angles again for each head of each layer."""
    is_slow = users > 1 and isinstance(box.data, inductor_ir.Pointwise)
    return (is_slow and not {"sin", "cos"}.isdisjoint(box.data.inner_fn_opcount().used_ops)) or _stock_keeps(
        box, users, **options
    )


def _fits_32_bits(size: Any) -> bool:
    """Inductor would go by the example, and guard on each buffer's size: a region for each."""
    return bool(V.graph.sizevars.statically_known_true(size < 2**31))


@contextmanager
def inductor_settings(steps: Sequence[OpaqueStep]) -> Iterator[None]:
    own = {STEP: _step_lowering(steps), known_size: lambda number: known_size(number).node.expr}
    with ExitStack() as stack:
        stack.enter_context(own_settings())
        stack.enter_context(mock.patch.dict(lowering.lowerings, own | product_lowerings()))
        stack.enter_context(mock.patch.dict(lowering.lowerings, {aten.sym_storage_offset.default: _storage_offset}))
        stack.enter_context(mock.patch.dict(lowering._maybe_layout_constraints, {STEP: None}))
        for module in (simd, triton_utils):
            stack.enter_context(mock.patch.object(module, "expr_fits_within_32bit", _fits_32_bits))
        # A split scan spins on a zeroed workspace, and has a row of its grid for each scan. Long scans are replaced.
        stack.enter_context(mock.patch.object(inductor_ir.Scan, "num_splits", lambda **_: (ReductionHint.DEFAULT, 1)))
        if is_on("common_work"):
            stack.enter_context(mock.patch.object(inductor_ir.StorageBox, "should_realize_on_reuse", _is_worth_keeping))
        stack.enter_context(clamping_indices())
        stack.enter_context(reading_before_writing())
        stack.enter_context(exact_arithmetic())
        stack.enter_context(fusing_epilogues())
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.WARNING)
        yield


def _missing(node: Node) -> str:
    operator: Any = node.target
    is_random = torch.Tag.nondeterministic_seeded in getattr(operator, "tags", ())
    dtypes = {
        str(one.meta["val"].dtype) for one in node.all_input_nodes if isinstance(one.meta.get("val"), torch.Tensor)
    }
    of = f" of {' and '.join(sorted(dtypes))}" if dtypes and not is_random else ""
    return f"there is no Triton kernel for {operator}{of}. {_RANDOM if is_random else _NO_KERNEL}"


@contextmanager
def scheduled(module: GraphModule, problems: Problems) -> Iterator[Any]:
    """Gives the lowered graph while it is Inductor's current one."""
    fake_mode: Any = torch._guards.active_fake_mode()
    inputs = [node.meta["val"] for node in module.graph.find_nodes(op="placeholder")]
    output = module.graph.output_node()
    output.meta["user_visible_output_idxs"] = list(range(len(output.args[0])))  # type: ignore[arg-type]
    with V.set_fake_mode(fake_mode), V.set_debug_handler(DebugContext()):
        post_grad.view_to_reshape(module)  # type: ignore[no-untyped-call]
        compile_fx.record_original_output_strides(module)
        # With these, torch traces each step twice, and fails if symbolic sizes make the two traces differ.
        for node in module.graph.find_nodes(op="call_function", target=torch.ops.higher_order.auto_functionalized_v2):
            node.meta.pop("eager_input_vals", None)
        with config.patch(post_grad_custom_post_pass=partial(restore_copies, bases=result_bases(module.graph))):
            post_grad.post_grad_passes(module, is_inference=True)
        separate_joins(module.graph)
        keep_roundings(module)
        graph = GraphLowering(module, inputs, shape_env=fake_mode.shape_env, is_inference=True)
        with V.set_graph_handler(graph), V.set_extern_kernel_nodes([]):
            try:
                graph.run(*inputs)
            except LoweringException as error:
                cause = str(error).partition("\n")[0]
                problems.add(line_of(graph.current_node), f"Inductor cannot lower this ({cause}). {_NO_KERNEL}")
            for operation in graph.operations:
                is_extern = isinstance(operation, inductor_ir.ExternKernel)
                if is_extern and not isinstance(operation, OpaqueKernel | inductor_ir.MultiOutput):
                    node = operation.fx_node  # type: ignore[attr-defined]
                    problems.add(line_of(node), _missing(node))
            if problems:
                raise problems.error()
            graph.device_type, graph.device_ops = "cuda", get_device_op_overrides("cuda")
            graph.wrapper_code = _Lines()  # type: ignore[no-untyped-call]
            graph._update_scheduler()
            graph.wrapper_code.push_codegened_graph(graph)  # type: ignore[no-untyped-call]
            graph.scheduler.codegen()
            yield graph
