"""Triton's CompiledKernel, as each release has it, for a binary that the JIT did not compile."""

import hashlib
import importlib
import json
import tempfile
from abc import ABC, abstractmethod
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from drydock.compiler.adapters import Adapter
from drydock.compiler.hooks import is_set
from drydock.schema.stages import TEXT_STAGES

_MOST_THREADS = 1024
_NAMES_IN_2_2 = {"cu_module": "module", "cu_function": "function", "c_wrapper": "run"}


@dataclass(frozen=True)
class Parts:
    metadata: Mapping[str, Any]
    stages: Mapping[str, Any]  # text or bytes; what is no stage is passed over
    binary: bytes
    registers: int
    spill_bytes: int


@cache
def _compiler() -> Any:
    return importlib.import_module("triton.compiler.compiler")


def compiled_kernel_class() -> type:
    kind: type = _compiler().CompiledKernel
    return kind


@cache
def hook_owner() -> Any:
    """What has `launch_enter_hook` and `launch_exit_hook`."""
    import triton

    return triton.knobs.runtime if hasattr(triton, "knobs") else compiled_kernel_class()


class CompiledStandIn(ABC):
    """Nothing is read or loaded before it is asked for."""

    def __init__(self, adapter: Adapter, function: Any) -> None:
        self._adapter = adapter
        self._release = adapter.release.number
        self.fn = function
        self._driver_handles: tuple[int, int] | None = None

    @abstractmethod
    def _read(self) -> Parts: ...

    @abstractmethod
    def _source(self) -> Any: ...

    @abstractmethod
    def _load(self) -> tuple[int, int]:
        """The driver's module and function. It raises if the kernel does not fit."""

    @abstractmethod
    def _launch(self, grid: tuple[int, int, int], stream: int | None, args: Sequence[Any]) -> None: ...

    def _is_loaded(self) -> bool:
        return False

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return compiled_kernel_class()

    @cached_property
    def _parts(self) -> Parts:
        return self._read()

    @cached_property
    def src(self) -> Any:
        return self._source()

    @cached_property
    def hash(self) -> str:
        """The JIT's own would take a second to work out, since it covers all of Triton's files."""
        return hashlib.sha256(self.kernel).hexdigest()

    @cached_property
    def metadata(self) -> Any:
        fields = json.loads(json.dumps({**self._parts.metadata, "hash": self.hash}, default=str))
        if self._release < (3, 0):
            return {"constants": {}, "clusterDims": fields.get("cluster_dims"), **fields}
        target = self._adapter.target
        fields["target"] = _compiler().GPUTarget(target.backend, target.arch, target.warp_size)
        if "cluster_dims" in fields:
            fields["cluster_dims"] = tuple(fields["cluster_dims"])
        if self._release >= (3, 3):
            fields.setdefault("triton_version", self._adapter.release.version)
        return namedtuple("KernelMetadata", sorted(fields), rename=True)(*map(fields.get, sorted(fields)))

    @cached_property
    def packed_metadata(self) -> Any:
        return _compiler().make_backend(self.metadata.target).pack_metadata(self.metadata)

    @cached_property
    def name(self) -> str:
        return str(self._parts.metadata["name"])

    @cached_property
    def kernel(self) -> bytes:
        return self._parts.binary

    @property
    def _binary_stage(self) -> str:
        return "cubin" if self._adapter.target.backend == "cuda" else "hsaco"

    @cached_property
    def asm(self) -> Any:
        stages = self._parts.stages
        names = [name for name in TEXT_STAGES if name in stages and (name != "source" or self._release >= (3, 4))]
        texts = {name: text if isinstance(text := stages[name], str) else text.decode() for name in names}
        return getattr(_compiler(), "AsmDict", dict)({**texts, self._binary_stage: self.kernel})

    @cached_property
    def metadata_group(self) -> dict[str, str]:
        """The files last as long as this object."""
        self._folder = tempfile.TemporaryDirectory(prefix="drydock-")
        record = json.dumps(self.metadata._asdict(), default=vars)
        group = {}
        for stage, content in {**self.asm, "json": record}.items():
            path = Path(self._folder.name, f"{self.name[:150]}.{stage}")
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            group[path.name] = str(path)
        return group

    @property
    def n_regs(self) -> int:
        return self._parts.registers

    @property
    def n_spills(self) -> int:
        return self._parts.spill_bytes // 4

    @property
    def n_max_threads(self) -> int:
        """NVIDIA gives out registers 8 to a thread, and warps 4 to a block."""
        target = self._adapter.target
        if target.backend != "cuda" or not self.n_regs:
            return _MOST_THREADS
        warps = target.registers_per_multiprocessor // (-(-self.n_regs // 8) * 8 * target.warp_size)
        return min(warps // 4 * 4 * target.warp_size, _MOST_THREADS)

    def _init_handles(self) -> None:
        if self._driver_handles is None:
            start, end = (getattr(hook_owner(), f"kernel_load_{when}_hook", None) for when in ("start", "end"))
            is_new = not self._is_loaded()
            if is_new and is_set(start):
                start(None, None, self.name, self.metadata_group, self.hash)  # type: ignore[misc]
            self._driver_handles = self._load()
            if is_new and is_set(end):
                end(*self._driver_handles, self.name, self.metadata_group, self.hash)  # type: ignore[misc]

    @cached_property
    def module(self) -> int:
        self._init_handles()
        assert self._driver_handles
        return self._driver_handles[0]

    @cached_property
    def function(self) -> int:
        self._init_handles()
        assert self._driver_handles
        return self._driver_handles[1]

    def __getattr__(self, name: str) -> Any:
        """2.x keeps the metadata on the kernel itself."""
        if name in _NAMES_IN_2_2 and self._release == (2, 2):
            return getattr(self, _NAMES_IN_2_2[name])
        if not name.startswith("_") and self._release < (3, 0) and name in self.metadata:
            return self.metadata[name]
        raise AttributeError(f"'CompiledKernel' object has no attribute {name!r}")

    def launch_metadata(self, grid: Any, stream: Any, *args: Any) -> Any:
        if hook_owner().launch_enter_hook is None:
            return None
        lazy = _compiler().LazyDict({"name": self.name, "function": self.function, "stream": stream})
        if describe := self.fn.launch_metadata:
            lazy.add(describe, (grid, self.metadata, self._by_name(args)))
        return lazy

    def _by_name(self, args: Sequence[Any]) -> dict[str, Any]:
        if self._release >= (3, 3):
            return dict(zip(self.fn.arg_names, args, strict=False))
        given, constants = iter(args), self.src.constants
        return {one.name: constants[one.name] if one.is_constexpr else next(given) for one in self.fn.params}

    @cached_property
    def run(self) -> Callable[..., None]:
        """The launcher, which takes the grid, the stream, the handles and the hooks before the kernel's arguments."""
        self._init_handles()
        launch = self._launch

        def run(
            x: int, y: int, z: int, stream: Any, _: int, __: Any, lazy: Any, enter: Any, leave: Any, *args: Any
        ) -> None:
            if enter is not None:
                enter(lazy)
            launch((x, y, z), stream, args)
            if leave is not None:
                leave(lazy)

        def run_2(*all_args: Any) -> None:
            enter, leave = all_args[11:13]
            if enter is not None:
                enter(*all_args)
            launch(all_args[:3], all_args[9], all_args[14:])
            if leave is not None:
                leave(*all_args)

        return run if self._release >= (3, 0) else run_2

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        self._init_handles()
        return lambda *args, stream=None: self._launch_with_hooks(grid, (grid[0], grid[1], grid[2]), stream, args)

    def _launch_with_hooks(self, grid: Any, axes: tuple[int, int, int], stream: Any, args: Sequence[Any]) -> None:
        hooks = hook_owner().launch_enter_hook, hook_owner().launch_exit_hook
        if not (any(map(is_set, hooks)) or "run" in vars(self)):  # the caller may have wrapped `run`
            return self._launch(axes, stream, args)
        stream = self._current_stream() if stream is None else stream
        if self._release < (3, 0):
            shape = (self.num_warps, self.num_ctas, *self.clusterDims, self.shared)
            return self.run(*axes, *shape, stream, self.function, *hooks, self, *args)
        lazy = self.launch_metadata(grid, stream, *args)
        return self.run(*axes, stream, self.function, self.packed_metadata, lazy, *hooks, *args)

    def _current_stream(self) -> int:
        return 0

    def launch_as_jit(self, grid: Any, values: Mapping[str, Any]) -> None:
        """As `JITFunction.run` ends. `values` are all arguments, in order, which a grid function may change."""
        values = dict(values)
        axes = grid(values) if callable(grid) else grid
        sizes = grid_sizes(self.fn.__name__, axes)
        pairs = zip(self.fn.params, values.values(), strict=False)
        args = [value for param, value in pairs if self._release >= (3, 3) or not param.is_constexpr]
        if any(is_set(getattr(hook_owner(), f"kernel_load_{when}_hook", None)) for when in ("start", "end")):
            self._init_handles()
        self._launch_with_hooks(axes, sizes, None, args)


def grid_sizes(name: str, axes: Any) -> tuple[int, int, int]:
    """Triton takes anything with a length and items, and reads the first three."""
    try:
        x, y, z = (axes[at].__index__() if at == 0 or at < len(axes) else 1 for at in range(3))
    except (TypeError, AttributeError, LookupError):
        raise TypeError(f"the grid of {name} is {axes!r}; it must be a tuple of integers") from None
    return x, y, z
