"""Lets Dynamo compile a script's frames without noticing that the GPU is fake."""

import builtins
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch._dynamo import convert_frame, guards, symbolic_convert, utils
from torch._dynamo.exc import Unsupported
from torch._dynamo.types import ConvertFrameReturn
from torch.fx.experimental import proxy_tensor

from drydock.capture.checks.rewriting import HOOK
from drydock.capture.fake_gpu import modes
from drydock.capture.fake_gpu.device_mode import DeviceMode
from drydock.capture.fake_gpu.patching import native, replace
from drydock.capture.files import is_drydock, is_user_code
from drydock.capture.inductor import attention
from drydock.capture.inductor.backward import tracing_backward
from drydock.capture.inductor.reports import compiling_at, may_differ, not_captured
from drydock.capture.storage import is_tensor, state_of
from drydock.schema.torch_releases import is_at_least

_frames = native._dynamo.eval_frame


def install() -> None:
    _keep_constants_off_gpu()
    _convert_without_modes()
    _guard_device()
    _keep_device_mode()
    _warn_of_breaks_in_fakes()
    attention.install()
    setattr(builtins, HOOK, _TraceableAsserts(getattr(builtins, HOOK)))
    properties: Any = type(torch.cuda.get_device_properties(0))
    utils.common_constant_types.add(properties)
    # Dynamo would break the graph where this notes who reads the count.
    torch.compiler.assume_constant_result(properties.multi_processor_count.fget)  # type: ignore[no-untyped-call]


def _keep_constants_off_gpu() -> None:
    """The tracer really computes with constants of one element, and so would copy them to the device."""
    trace = proxy_tensor.proxy_call

    def proxy_call(mode: Any, operator: Any, pre_dispatch: bool, args: Any, kwargs: Any) -> Any:
        if not any(isinstance(each, torch.device) and each.type == "cuda" for each in (*args, *kwargs.values())):
            return trace(mode, operator, pre_dispatch, args, kwargs)
        slot = proxy_tensor.get_proxy_slot(args[0], mode.tracer, None) if is_tensor(next(iter(args), None)) else None
        if slot and slot.proxy.node.target is torch.ops.aten.lift_fresh_copy.default:
            may_differ("torch.tensor(..., device='cuda') is traced as a copy from the CPU")
        with mock.patch.object(proxy_tensor, "CONSTANT_NUMEL_LIMIT", -1):
            return trace(mode, operator, pre_dispatch, args, kwargs)

    replace(proxy_tensor, proxy_call=proxy_call)


def _convert_without_modes() -> None:
    convert: Callable[..., ConvertFrameReturn] = convert_frame.CatchErrorsWrapper.__call__
    skip = _frames._FrameAction.SKIP

    def convert_lifted(converter: Any, frame: Any, *rest: Any) -> ConvertFrameReturn:
        code = frame.f_code
        if is_drydock(code.co_filename):
            return ConvertFrameReturn(_frames._FrameExecStrategy(skip, skip))
        with compiling_at(code if is_user_code(code.co_filename) else None), modes.lifted(), tracing_backward():
            try:
                return convert(converter, frame, *rest)
            except Exception as error:  # an error in the script itself is raised again when the frame runs
                not_captured(error)
                _count_as_compiled()
                return ConvertFrameReturn()

    replace(convert_frame.CatchErrorsWrapper, __call__=convert_lifted)


def _count_as_compiled() -> None:
    """`fullgraph=True` raises after a call that compiled no frame. The count is negative outside such a call."""
    if is_at_least((2, 12)) and (count := _frames.set_fullgraph_compiled_frame_count(-1)) >= 0:
        _frames.set_fullgraph_compiled_frame_count(count + 1)


def _function_modes() -> list[Any]:
    return list(map(native._get_function_stack_at, range(native._len_torch_function_stack())))


def _kinds_of_modes() -> list[type]:
    return [type(mode) for mode in _function_modes() if not isinstance(mode, DeviceMode)]


def _guard_device() -> None:
    """Guards are checked with our modes in force, on tensors that are all on the CPU."""
    match_tensor: Callable[..., None] = guards.GuardBuilder.TENSOR_MATCH
    user_stack = [None] if is_at_least((2, 11)) else []

    def TENSOR_MATCH(builder: Any, guard: Any, value: Any = None) -> None:
        match_tensor(builder, guard, value)
        tensor = builder.get(guard)
        if isinstance(tensor, torch.Tensor):
            on_gpu = state_of(tensor).on_gpu
            builder.get_guard_manager(guard).add_lambda_guard(
                lambda other: state_of(other).on_gpu == on_gpu, [f"{guard.name}.is_cuda == {on_gpu}"], *user_stack
            )

    def guard_modes(root: Any, stack: list[Any], description: list[str], *rest: Any) -> None:
        kinds = list(map(type, stack))
        root.add_lambda_guard(lambda _: _kinds_of_modes() == kinds, description, *rest)

    replace(guards.GuardBuilder, TENSOR_MATCH=TENSOR_MATCH)
    replace(native._dynamo.guards.RootGuardManager, add_torch_function_mode_stack_guard=guard_modes)


def _keep_device_mode() -> None:
    """Compiled code sets the whole stack of modes to what the trace saw, and the trace did not see ours."""
    set_stack = utils.set_torch_function_mode_stack

    def set_stack_and_ours(stack: list[Any]) -> None:
        ours = [mode for mode in _function_modes() if isinstance(mode, DeviceMode) and mode not in stack]
        set_stack([*stack, *ours])

    replace(utils, set_torch_function_mode_stack=set_stack_and_ours)


def _warn_of_breaks_in_fakes() -> None:
    inline = symbolic_convert.InliningInstructionTranslator.inline_call_

    def inline_call_(translator: Any) -> Any:
        try:
            return inline(translator)
        except Unsupported:
            code = translator.f_code
            if is_drydock(code.co_filename) and code.co_filename != __file__:
                may_differ(f"the graph breaks inside Drydock's fake `{code.co_name}`")
            raise

    replace(symbolic_convert.InliningInstructionTranslator, inline_call_=inline_call_)


class _TraceableAsserts:
    """Dynamo sees a plain `assert` or `if` where the script's was rewritten to be waivable."""

    def __init__(self, stock: Any) -> None:
        self._stock = stock

    def __call__(self) -> None:
        """Dynamo takes a builtin for a constant unless it is callable."""

    def failure(self, condition: object, index: int) -> Any:
        if torch.compiler.is_dynamo_compiling():
            assert condition
            return None
        return self._stock.failure(condition, index)

    def branch(self, condition: object, wanted: bool, *place: int) -> Any:
        if torch.compiler.is_dynamo_compiling():
            if condition:
                return None if wanted else True
            return True if wanted else None
        return self._stock.branch(condition, wanted, *place)

    def status(self, value: object, *place: int) -> Any:
        return value if torch.compiler.is_dynamo_compiling() else self._stock.status(value, *place)

    def items(self, values: object, *place: int) -> Any:
        return values if torch.compiler.is_dynamo_compiling() else self._stock.items(values, *place)

    def passes(self, failure: object, line: int) -> Any:
        return failure is None or (failure is not True and self._stock.passes(failure, line))

    def is_excused(self, line: int) -> Any:
        return not torch.compiler.is_dynamo_compiling() and self._stock.is_excused(line)

    def executable(self, source: object, function: object, flags: int) -> Any:
        return self._stock.executable(source, function, flags)
