"""A loaded function as JAX calls it, eagerly or under a transformation."""

from __future__ import annotations

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from drydock import _native
from drydock.bundle import BundleReader
from drydock.launch.classify import number_or_none
from drydock.launch.functions import Function
from drydock.launch.models.record import register_with_jax
from drydock.launch.xla.primitive import Offer, State, Target
from drydock.launch.xla.tracing import Input, Number, Tracer, number_bytes
from drydock.schema.errors import Refusal
from drydock.schema.function import ValueKind

_loads: defaultdict[bytes, Iterator[int]] = defaultdict(itertools.count)
register_with_jax(jax.tree_util)


def _key(reader: BundleReader, index: int, name: str) -> int:
    """It is the same in each run of a program, as JAX's cache of executables and its other processes need."""
    digest = hashlib.sha256(repr((name, reader.native.function_tables(index))).encode()).digest()
    return (int.from_bytes(digest[:8], "little") + next(_loads[digest])) % 2**64


def _needs_scratch(reader: BundleReader, index: int) -> bool:
    names = {launch.kernel for plan in reader.function(index).plans for launch in plan.launches}
    kernels = (reader.kernel(reader.native.find(name)) for name in names)
    return any(variant.contract.scratch_per_program for kernel in kernels for variant in kernel.variants)


def _device_of(inputs: Sequence[Any]) -> int:
    known = (one for one in inputs if isinstance(one, jax.Array) and not isinstance(one, jax.core.Tracer))
    devices = (*(device for array in known for device in array.devices()), jax.config.jax_default_device)
    device = next((one for one in devices if isinstance(one, jax.Device)), jax.local_devices()[0])
    return int(device.local_hardware_id if device.platform == "gpu" else 0)


class JaxFunction:
    """It takes the inputs and returns the outputs, both flat."""

    def __init__(self, function: Function, first: Sequence[Any]) -> None:
        """A model that has not started does so on the device of the `first` call's inputs."""
        reader, index, instance = function._reader, function._index, function._instance
        self._name, key = function.name, _key(reader, index, function.name)
        if instance and not instance.weights:
            instance.start_on(_device_of(first))
        # An instance replays graphs of its own. Scratch would be a memory node, which XLA cannot nest.
        is_capturable = not instance and not _needs_scratch(reader, index)
        state = vars(instance).setdefault("_in_jax", State(key)) if instance and instance.has_state else None
        self._offer = Offer(_native.xla_target(function, key), state)
        target = Target(self._name, key, self._offer, has_model=bool(instance), is_capturable=is_capturable)
        self._inputs, *plans = ([Input(*one) for one in plan] for plan in _native.xla_inputs(function))
        if instance:
            instance.callers.add(self._offer)
        tracer = Tracer(target, self._inputs, plans)

        def trace(*arguments: Any) -> list[Any]:
            return tracer.trace(*arguments)

        trace.__name__ = self._name
        self._jitted = jax.jit(trace, static_argnums=0)

    def _number(self, declared: Input, value: Any) -> bytes:
        where = f"{self._name}: {declared.name}"
        if isinstance(value, jax.core.Tracer):
            raise Refusal(
                f"{where} is traced, but the host reads it before the launches. Make it static, with static_argnames "
                "or functools.partial; or declare the function with a tensor there."
            )
        number, is_float = number_or_none(value), declared.kind == ValueKind.FLOAT
        if number is None or (isinstance(number, int) and not -(2**63) <= number < 2**63):
            raise Refusal(f"{where} must be {'a float' if is_float else 'an integer of 64 bits'}.")
        return number_bytes(float(number) if is_float and type(number) is int else number)

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        numbers, tensors = [], []
        for declared, value in zip(self._inputs, inputs, strict=True):
            numbers.append(None if declared.kind == ValueKind.TENSOR else self._number(declared, value))
            if numbers[-1] is None:
                if not isinstance(value, jax.Array | jax.Ref | np.ndarray | np.generic):
                    raise Refusal(f"{self._name}: {declared.name} is a {type(value).__name__}. Pass an array of JAX's.")
                tensors.append(value)
        return [one.value if isinstance(one, Number) else one for one in self._jitted(tuple(numbers), *tensors)]
