"""Ways to the GPU that bypass torch's modes: `torch.cuda.FloatTensor` and its kin, DLPack and saved storages."""

from typing import Any

import torch

from drydock.capture.checks.reads import note_uncomputed_read
from drydock.capture.fake_gpu import no_data, unseen
from drydock.capture.fake_gpu.patching import GPU, names_gpu, replace
from drydock.capture.storage import state_of, state_of_storage

_KINDS = ("Float", "Double", "Half", "BFloat16", "Byte", "Char", "Short", "Int", "Long", "Bool")
# This comes before all of torch's own entries. The first of those, for the CPU, has the priority 10.
_SERIALISATION_PRIORITY = 9


class _GpuTensorType(type):
    is_cuda = True
    dtype: torch.dtype

    def __call__(cls, *args: Any, device: object = None) -> Any:
        return getattr(torch, cls.__name__)(*args).cuda()

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, torch.Tensor) and instance.dtype == cls.dtype and state_of(instance).on_gpu


def _device_tag(storage: Any) -> str | None:
    if state_of_storage(storage).left_out:
        no_data.check_readable(storage.nbytes(), "saving")
        note_uncomputed_read(left_out=True)
    return str(GPU) if state_of_storage(storage).on_gpu else None


def _restore(storage: Any, location: str) -> Any:
    if not location.startswith("cuda") or not names_gpu(location):
        return None
    state_of_storage(storage).mark_on_gpu(storage.nbytes())
    return storage


def install() -> None:
    unseen.install()
    for kind in _KINDS:
        name = f"{kind}Tensor"
        attributes = {"__module__": "torch.cuda", "dtype": getattr(torch, name).dtype}
        replace(torch.cuda, **{name: _GpuTensorType(name, (), attributes)})
    set_stock_type = torch.set_default_tensor_type

    def set_default_tensor_type(kind: Any) -> None:
        name = kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__name__}"
        set_stock_type(name.replace(".cuda.", "."))
        torch.set_default_device(GPU if ".cuda." in name else None)

    replace(torch, set_default_tensor_type=set_default_tensor_type)
    from_stock_dlpack = torch.utils.dlpack.from_dlpack

    def from_dlpack(source: Any, **options: Any) -> torch.Tensor:
        is_ours = isinstance(source, torch.Tensor) and not options
        return source.detach() if is_ours else from_stock_dlpack(source, **options)

    for module in (torch, torch.utils.dlpack):
        replace(module, from_dlpack=from_dlpack)
    torch.serialization.register_package(_SERIALISATION_PRIORITY, _device_tag, _restore)
