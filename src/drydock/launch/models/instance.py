"""The instance of one of a bundle's models."""

from __future__ import annotations

from drydock import _native
from drydock.bundle import BundleReader
from drydock.launch.streams import stream_handle, torch_stream
from drydock.schema.errors import DrydockError
from drydock.schema.model import Role


class Instance(_native.Instance):
    """The extension calls `check_loaded` and `start_on` for a call that finds it with no weights."""

    def __init__(self, bundle: _native.Bundle, path: str, position: int) -> None:
        self._bundle, self._path, self._position = bundle, path, position
        self.model = BundleReader(bundle, path).model(position, with_patterns=False)
        self.names = {name for tensor in self.model.tensors if tensor.is_in_state_dict for name in tensor.names}
        self.has_state = any(tensor.role == Role.STATE for tensor in self.model.tensors)

    def make_weights(self, source: bytes | tuple[object, ...], device: int, convert: bool) -> _native.Weights:
        return _native.Weights(self._bundle, self._position, source, device, convert)

    @property
    def needs_weights(self) -> bool:
        return self._bundle.needs_weights(self._position)

    def check_loaded(self) -> None:
        if self.needs_weights:
            name = f", model={self.model.name!r}" if len(self._bundle.model_entries()) > 1 else ""
            raise DrydockError(
                f"{self.model.name} has weights, and was loaded without them. Write drydock.load({self._path!r}, "
                f"weights=...{name}), with a state_dict, a module, a .safetensors file or a Hugging Face folder."
            )

    def start_on(self, device: int) -> None:
        self.start(self.make_weights((), device, False))

    def reset(self, stream: object) -> None:
        """Any stream would do, since an instance orders its own work. torch's lets a capture record it."""
        if stream is None:
            stream = (self.weights and torch_stream(self.weights.device()[1])) or 0
        self._reset(stream_handle(stream))
