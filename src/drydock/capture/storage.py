"""What is known of each tensor's storage: which device it claims to be on, and whether its data is real.

Data is "uncomputed" if a kernel was given it, or it was derived from such data. Under --no-data it is also
"left out" if it belongs to a large tensor, or was derived from one.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

_ALLOCATION_UNIT = 512


@dataclass
class MemoryUse:
    current: int = 0
    peak: int = 0

    def add(self, size: int) -> None:
        self.current += size
        self.peak = max(self.peak, self.current)


gpu_memory = MemoryUse()
# One list for each CUDA graph that is being captured, of the storages that its replay would write.
graph_captures: list[list["StorageState"]] = []
# A function's trace listens here for the launches that it cannot see by itself.
launch_watchers: list[Callable[[], None]] = []
# Each is called when uncomputed data reaches the host's memory, where any code can read it.
host_watchers: list[Callable[[], None]] = []


def note_host_has_uncomputed() -> None:
    for watcher in host_watchers:
        watcher()


class StorageState:
    """An attribute of the storage's Python object, which torch keeps as long as the storage. Views share it."""

    def __init__(self) -> None:
        self.on_gpu = False
        self.pinned = False
        self._uncomputed = False
        self.left_out = False
        self.has_no_memory = False  # the storage is only reserved address space
        self.is_drawn = False  # it comes from the GPU's random numbers, and a real GPU would draw others
        self.is_uninitialised = False  # no operator has written it since `empty` made it
        self.recipe: Any = None  # how to compute the data, if it is left out or on the meta device
        self._counted = 0
        self._memory = gpu_memory

    @property
    def uncomputed(self) -> bool:
        return self._uncomputed

    @uncomputed.setter
    def uncomputed(self, is_uncomputed: bool) -> None:
        self._uncomputed = is_uncomputed
        if is_uncomputed:
            self.recipe = None
        if is_uncomputed and not self.on_gpu:
            note_host_has_uncomputed()

    def mark_on_gpu(self, size: int) -> None:
        rounded = -(-size // _ALLOCATION_UNIT) * _ALLOCATION_UNIT
        self._memory.add(rounded - self._counted)
        self.on_gpu, self._counted = True, rounded

    def inherit(self, sources: Iterable["StorageState"]) -> None:
        for source in sources:
            if source is not self:
                self.uncomputed |= source.uncomputed
                self.left_out |= source.left_out
                self.is_drawn |= source.is_drawn

    def mark_on_cpu(self) -> None:
        self._memory.add(-self._counted)
        self.on_gpu, self._counted = False, 0

    def __del__(self) -> None:
        self.mark_on_cpu()


def state_of_storage(storage: Any) -> StorageState:
    attributes = vars(storage)
    state: StorageState = attributes.get("_drydock") or attributes.setdefault("_drydock", StorageState())
    return state


def storage_of(tensor: Any) -> Any:
    """Return the storage that holds a tensor's values, or None if it has none."""
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            tensor = torch._C._functorch.get_unwrapped(tensor)
        if tensor.layout is not torch.strided:
            with torch._C._DisableTorchDispatch():
                if tensor.layout is torch.sparse_coo:
                    tensor = tensor._values()
                elif "sparse" in str(tensor.layout):
                    tensor = tensor.values()
        return tensor.untyped_storage() if torch._C._has_storage(tensor) and not tensor.is_meta else None


def state_of(tensor: Any) -> StorageState:
    storage = storage_of(tensor)
    return StorageState() if storage is None else state_of_storage(storage)


def lasting_state_of(tensor: Any) -> StorageState:
    """Like `state_of`, which gives a tensor on the meta device a new state each time."""
    is_meta = tensor.is_meta and tensor.layout is sys.modules["torch"].strided
    return state_of_storage(tensor.untyped_storage()) if is_meta else state_of(tensor)


def set_device(tensor: Any, on_gpu: bool) -> None:
    """Set the device that the tensor's storage claims to be on. Nothing is copied."""
    if (storage := storage_of(tensor)) is None:
        return
    if on_gpu:
        state_of_storage(storage).mark_on_gpu(storage.nbytes())
    else:
        state_of_storage(storage).mark_on_cpu()


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def tensors_in(values: Iterable[object]) -> Iterator[Any]:
    for value in values:
        if is_tensor(value):
            yield value
        elif isinstance(value, (tuple, list)):
            yield from tensors_in(value)


def holds_uncomputed(value: object) -> bool:
    """Is this a tensor with uncomputed data, a NumPy view of one, or a container of either?"""
    if is_tensor(value):
        return state_of(value).uncomputed
    if isinstance(value, getattr(sys.modules.get("numpy"), "ndarray", ())):
        return holds_uncomputed(getattr(value, "base", None))
    if isinstance(value, Mapping):
        value = list(value.values())
    return isinstance(value, (tuple, list)) and any(map(holds_uncomputed, value))


def hand_to_kernel(arguments: Iterable[object]) -> None:
    """Note that a kernel, which will not run, might have written to any tensor among these arguments."""
    for watcher in launch_watchers:
        watcher()
    for argument in arguments:
        if is_tensor(argument):
            state_of(argument).uncomputed = True
            lasting_state_of(argument).recipe = None
        elif isinstance(argument, (tuple, list)):
            hand_to_kernel(argument)
        elif is_tensor(base := getattr(argument, "base", None)):
            state_of(base).uncomputed = True
