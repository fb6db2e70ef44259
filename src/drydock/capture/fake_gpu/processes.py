"""Lets processes share "cuda" tensors and form groups. Gloo stands in for NCCL, since the data is on the CPU."""

import functools
import inspect
import os
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch
from torch.multiprocessing.reductions import reduce_storage
from torch.utils._pytree import tree_map_only

from drydock.capture.fake_gpu.patching import names_gpu, native, replace
from drydock.capture.storage import state_of_storage


def install() -> None:
    ForkingPickler.register(torch.UntypedStorage, _reduce_with_state)
    if torch.distributed.is_available():
        _use_gloo_for_nccl(torch.distributed.distributed_c10d)


def takes_from_other_ranks(operator: Any) -> bool:
    """Their data may be uncomputed, and this process would not know."""
    is_collective = operator.namespace in ("c10d", "_c10d_functional") and torch.distributed.is_initialized()
    return is_collective and torch.distributed.get_world_size() > 1


def for_gloo(args: Any) -> Any:
    """Gloo lacks the 8-bit floats, so a collective gets their bytes."""

    def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.view(torch.uint8) if tensor.is_floating_point() and tensor.itemsize == 1 else tensor

    return tree_map_only(torch.Tensor, as_bytes, args)


def _reduce_with_state(storage: Any) -> Any:
    """A kernel in either process may write shared memory, and the other would not know."""
    reduced, state = reduce_storage(storage), state_of_storage(storage)  # type: ignore[no-untyped-call]
    state.uncomputed |= state.on_gpu
    return _rebuild_with_state, (*reduced, state.on_gpu, state.uncomputed)


def _rebuild_with_state(rebuild: Any, arguments: Any, on_gpu: bool, uncomputed: bool) -> Any:
    storage = rebuild(*arguments)
    state = state_of_storage(storage)
    if on_gpu:
        state.mark_on_gpu(storage.nbytes())
    state.uncomputed |= uncomputed
    return storage


def _use_gloo_for_nccl(c10d: Any) -> None:
    new_group, wait, exchange = c10d._new_process_group_helper, c10d.Work.wait, c10d.ProcessGroup.alltoall

    @functools.wraps(new_group)
    def new_group_on_gloo(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(new_group).bind(*args, **kwargs).arguments
        backend, config = given["backend"], str(c10d.BackendConfig(given["backend"]))
        if "nccl" not in config:
            return new_group(**given)
        names_gpu(given.get("device_id"))
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # or it needs the host's name to resolve, and listens there
        group, store = new_group(**given | {"backend": c10d.Backend.GLOO, "backend_options": None})
        if group in c10d._world.pg_map:
            c10d._world.pg_map[group], c10d._world.pg_backend_config[group] = (backend, store), config
        return group, store

    def wait_unseen(*args: Any, **kwargs: Any) -> Any:
        """Gloo may copy a result only now, from a tensor that is not known to be uncomputed."""
        with native._DisableTorchDispatch():
            return wait(*args, **kwargs)

    def exchange_alone(group: Any, outputs: Any, inputs: Any, *rest: Any, **options: Any) -> Any:
        """Gloo lacks this one."""
        if group.size() > 1:
            return exchange(group, outputs, inputs, *rest, **options)
        outputs[0].view(-1).copy_(inputs[0].view(-1))
        return group.barrier()

    replace(c10d.ProcessGroup, alltoall=exchange_alone)
    replace(c10d.Work, wait=wait_unseen)
    replace(c10d, _new_process_group_helper=new_group_on_gloo, _NCCL_AVAILABLE=True)
