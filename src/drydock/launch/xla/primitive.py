"""The JAX primitive of a call, and its rules."""

from __future__ import annotations

import functools
import weakref
from dataclasses import dataclass
from typing import Any, NoReturn

import jax
import numpy as np
from jax._src import core, dispatch, effects  # JAX has no public way to order a custom call
from jax._src.interpreters import partial_eval
from jax.extend.core import Effect, Primitive
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import ad, batching, mlir

from drydock import _native
from drydock.schema.copies import PACKAGE
from drydock.schema.errors import DrydockError, Refusal

# By whether XLA may capture the call in a command buffer.
TARGET_NAMES = {True: f"{PACKAGE}.call", False: f"{PACKAGE}.call_directly"}


@dataclass(frozen=True)
class State(Effect):  # type: ignore[misc]
    """A model's state, whose calls JAX keeps in order and never drops."""

    number: int

    def wait(self) -> None:
        """Wait until this thread's calls have run. An error of theirs is raised once, and spoils no later call."""
        if (token := dispatch.runtime_tokens.current_tokens.pop(self, None)) is not None:
            try:
                token.block_until_ready()
            except jax.errors.JaxRuntimeError as error:
                raise DrydockError(str(error)) from None


@dataclass(eq=False)
class Offer:
    """While it lives, the handler can call the function. The function keeps it, and so does each compiled program."""

    native: object  # None once its model is closed
    state: State | None

    def settle(self) -> None:
        if self.state:
            self.state.wait()

    def close(self) -> None:
        self.native = None


class Target:
    """JAX's caches keep this for long, so it does not keep a model's memory."""

    def __init__(self, name: str, key: int, offer: Offer, *, has_model: bool, is_capturable: bool) -> None:
        self.name, self.key, self.state, self.is_capturable = name, key, offer.state, is_capturable
        self._offer = weakref.ref(offer) if has_model else lambda: offer

    @property
    def offer(self) -> Offer:
        if (found := self._offer()) is None:
            raise DrydockError(f"the model of {self.name} was freed while it was traced. Load it outside jax.jit.")
        return found


@dataclass(frozen=True)
class Call:
    target: Target
    attribute: bytes
    results: tuple[tuple[tuple[int, ...], Any], ...]  # the shape and dtype of each new buffer
    written: tuple[int, ...]  # these operands are updated in place, and follow the results
    widened: tuple[tuple[int, Any], ...]  # these operands are converted to a dtype that JAX is set not to have

    def __str__(self) -> str:
        return self.target.name

    __repr__ = __str__


call_p = Primitive("drydock")
call_p.multiple_results = True


def _abstract(*operands: Any, call: Call) -> tuple[list[Any], set[State]]:
    varying = frozenset().union(*(operand.manual_axis_type.varying for operand in operands))  # within shard_map
    axes = jax.sharding.ManualAxisType(varying=varying)
    buffers = (*call.results, *((operands[at].shape, operands[at].dtype) for at in call.written))
    mesh = max((operand.sharding.mesh for operand in operands), key=lambda mesh: len(mesh.axis_names))
    whole = jax.NamedSharding(mesh, jax.sharding.PartitionSpec())
    results = [jax.core.ShapedArray(shape, dtype, sharding=whole, manual_axis_type=axes) for shape, dtype in buffers]
    return results, {call.target.state} if call.target.state else set()


def _eager(*operands: Any, call: Call) -> Any:
    with jax.disable_jit(False):
        return jax.jit(functools.partial(call_p.bind, call=call))(*operands)


def lower(context: Any, *given: Any, call: Call) -> Any:
    operands, state = list(given), call.target.state
    for at, dtype in call.widened:
        wide = mlir.ir.RankedTensorType.get(context.avals_in[at].shape, mlir.dtype_to_ir_type(dtype))
        operands[at] = stablehlo.convert(wide, operands[at])
    context.module_context.add_keepalive(call.target.offer)
    rule = jax.ffi.ffi_lowering(
        TARGET_NAMES[call.target.is_capturable],
        operand_output_aliases={at: index for index, at in enumerate(call.written, len(call.results))},
        has_side_effect=bool(state),
    )
    attribute = np.frombuffer(call.attribute, np.uint8)
    if not state:
        return rule(context, *operands, call=attribute)
    token = core.abstract_token
    ordered = context.replace(avals_in=[*context.avals_in, token], avals_out=[*context.avals_out, token])
    *results, after = rule(ordered, *operands, context.tokens_in.get(state), call=attribute)
    context.set_tokens_out(context.tokens_in.update_tokens(mlir.TokenSet({state: after})))
    return results


def _lower_elsewhere(context: Any, *operands: Any, call: Call) -> NoReturn:
    raise Refusal(
        f"{call} runs on a GPU, and JAX is compiling for {' and '.join(context.module_context.platforms)}. Put its "
        "arrays on a GPU; jax.devices() lists one if JAX is installed as jax[cuda13] or the like."
    )


def _batch(operands: Any, axes: Any, *, call: Call) -> tuple[Any, list[int]]:
    """A plan does not say which of its axes are independent, so only a call for each item is sure to be right."""
    if call.target.state:
        raise Refusal(
            f"{call} cannot be under jax.vmap: its model has one state, which the items would share. Use jax.lax.map "
            "to run them in order, or declare the function with a batch."
        )
    mapped = {at: jax.numpy.moveaxis(operands[at], axis, 0) for at, axis in enumerate(axes) if axis is not None}
    results = jax.lax.map(
        lambda items: call_p.bind(*(items.get(at, whole) for at, whole in enumerate(operands)), call=call), mapped
    )
    return results, [0] * len(results)


def _differentiate(*values: Any, call: Call) -> NoReturn:
    raise Refusal(
        f"{call} has no gradient: a bundle holds only the passes that were declared. Declare its backward pass as a "
        "function too, and join them with jax.custom_vjp; or pass its inputs through jax.lax.stop_gradient."
    )


def _evaluate_partly(trace: Any, *operands: Any, call: Call) -> Any:
    """To differentiate a loop, JAX moves out of it whatever has the same inputs in each round, effects and all."""
    if call.target.state and all(operand.is_known() for operand in operands):
        raise Refusal(
            f"{call} cannot be in this differentiated code: its model has state, and JAX may make the call once for a "
            "whole loop. Call it outside jax.grad, and pass its results in."
        )
    return trace.default_process_primitive(call_p, operands, {"call": call})


call_p.def_effectful_abstract_eval(_abstract)
call_p.def_impl(_eager)
batching.primitive_batchers[call_p] = _batch
ad.primitive_jvps[call_p] = _differentiate
partial_eval.custom_partial_eval_rules[call_p] = _evaluate_partly
mlir.register_lowering(call_p, _lower_elsewhere)
for allowed in ("ordered", "lowerable", "control_flow_allowed", "custom_derivatives_allowed", "partial_eval_kept"):
    getattr(effects, f"{allowed}_effects").add_type(State)
for platform in ("cuda", "rocm"):
    mlir.register_lowering(call_p, lower, platform=platform)
    for is_capturable, name in TARGET_NAMES.items():
        jax.ffi.register_ffi_target(name, _native.xla_handlers(is_capturable), platform=platform.upper())
