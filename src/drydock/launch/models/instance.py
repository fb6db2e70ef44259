"""The instance of one of a bundle's models."""

from __future__ import annotations

import contextlib
import weakref
from typing import Any, Protocol

from drydock import _native
from drydock.bundle import BundleReader
from drydock.launch.file import BundleFile
from drydock.launch.models.tensors import is_from_checkpoint, layout_of_bytes
from drydock.launch.streams import stream_handle, torch_stream
from drydock.schema.errors import DrydockError
from drydock.schema.model import Role


class Caller(Protocol):
    """A framework that makes an instance's calls later, on threads of its own."""

    def settle(self) -> None:
        """Wait for those calls, and raise an error of theirs."""

    def close(self) -> None: ...


class Instance(_native.Instance):
    """The extension calls `check_loaded` and `start_on` for a call that finds it with no weights."""

    def __init__(self, file: BundleFile, position: int) -> None:
        self._file, self._bundle, self._position = file, file.native, position
        self.model = BundleReader(file.native, file.label).model(position, with_patterns=False)
        self.names = {name for tensor in self.model.tensors if tensor.is_in_state_dict for name in tensor.names}
        self.has_state = any(tensor.role == Role.STATE for tensor in self.model.tensors)
        self.callers: weakref.WeakSet[Caller] = weakref.WeakSet()

    def make_weights(self, source: bytes | tuple[object, ...], device: int, convert: bool) -> _native.Weights:
        return _native.Weights(self._bundle, self._position, source, device, convert)

    @property
    def needs_weights(self) -> bool:
        return self._bundle.needs_weights(self._position)

    def check_loaded(self) -> None:
        if self.needs_weights:
            name = f", model={self.model.name!r}" if len(self._bundle.model_entries()) > 1 else ""
            raise DrydockError(
                f"{self.model.name} has weights, and was loaded without them. Write {self._file.load_call}"
                f"weights=...{name}), with a state_dict, a module, a .safetensors file or a Hugging Face folder."
            )

    def start_on(self, device: int) -> None:
        self.start(self.make_weights((), device, False))

    def _settle_quietly(self) -> None:
        for caller in list(self.callers):
            with contextlib.suppress(DrydockError):  # the failed call's results raise it
                caller.settle()

    def synchronize(self) -> None:
        for caller in list(self.callers):
            caller.settle()
        super().synchronize()

    def close(self) -> None:
        self._settle_quietly()
        for caller in list(self.callers):
            caller.close()
        super().close()

    def reset(self, stream: object) -> None:
        """Any stream would do, since an instance orders its own work. torch's lets a capture record it."""
        self._settle_quietly()
        if stream is None:
            stream = (self.weights and torch_stream(self.weights.device()[1])) or 0
        self._reset(stream_handle(stream))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has weights and state of its own, as that of a torch module does."""
        if not self.weights:
            return Instance, (self._file, self._position)
        is_hip, device = self.weights.device()
        self.synchronize()
        if (stream := torch_stream(device)) is not None:  # it may be updating a borrowed weight
            _native.wait_for_stream(is_hip, device, stream)
        weights = {
            index: self.weights.read(index, tensor.size)
            for index, (tensor, address) in enumerate(zip(self.model.tensors, self.weights.addresses(), strict=True))
            if is_from_checkpoint(tensor, address)
        }
        return Instance, (self._file, self._position), (device, weights, self.copy_state())

    def __setstate__(self, saved: tuple[int, dict[int, bytes], bytes]) -> None:
        device, weights, state = saved
        tensors = self.model.tensors
        named = tuple((tensors[index].name, layout_of_bytes(tensors[index], data)) for index, data in weights.items())
        self.start(self.make_weights(named, device, False))
        self.copy_state(state)
