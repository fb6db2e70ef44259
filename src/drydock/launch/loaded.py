"""`drydock.load`: a bundle's kernels, called as in Triton, and its functions."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from drydock import _native
from drydock.launch.file import BundleFile, Source
from drydock.schema.errors import DrydockError, suggestion
from drydock.schema.torch_releases import outside_range

if TYPE_CHECKING:
    from drydock.launch.explanation import Explanation
    from drydock.launch.functions import Function
    from drydock.launch.models.instance import Instance
    from drydock.schema import kernel as schema

Allocator = Callable[[int, int, int], Any]
_ALLOW_PEERS, SKIP_PRE_HOOK, LITERAL_CALL = 1, 2, 4  # drydock_settings.flags


class _NoSuchKernel(DrydockError, AttributeError):
    """An AttributeError too, so that `hasattr` works on a bundle."""


class Kernel(_native.Kernel):
    """`kernel[grid](*args, **kwargs)` queues the most specific variant that is right for the call.

    A pointer is a torch tensor, an object with `data_ptr()` and `dtype`, or an array with `__dlpack__` or
    `__cuda_array_interface__`. As in Triton, an object's own `data_ptr()` and `dtype` count, whatever it wraps. Pinned
    and registered host memory is accepted. A descriptor is any object with `base`, `shape`, `strides` and
    `block_shape`. A named tuple needs its fields in the order that was built, and a function constexpr needs the source
    that was built. A kernel, unlike a function, does not check for read-only arrays.

    The launch runs on the arrays' device, and does not change the current device. Its stream comes from the arrays:

    - torch, CuPy or a library with a DLPack exchange table: that library's current stream.
    - `__cuda_array_interface__`: the stream that it names, or else the default stream.
    - Another object with `data_ptr()`: the stream of its `base`, or else torch's.
    - `__dlpack__` alone, as for JAX: none. The launch follows the array's pending work, and the call waits for the GPU.
    - No GPU array: torch's current stream if torch is in use, or else the default stream.

    With several libraries, torch's stream launches, and the others are ordered before and after the launch. If any of
    them is being captured, the launch joins that capture. `stream=` takes a torch or CuPy stream or a raw handle, and
    then nothing is ordered or waited for.
    """

    _file: BundleFile
    _index: int
    _settings: tuple[Allocator | None, int]
    _tables: schema.Kernel | None = None
    _global_name: str | None = None  # in the exported package that is its `__module__`

    def explain(self, grid: Any, /, *args: Any, **kwargs: Any) -> Explanation:
        """Say which variant the call gets and why not a faster one. Nothing is launched, and no GPU is needed."""
        from drydock.launch.explanation import explain

        return explain(self._decoded(), lambda target: self._dry_run(target, grid, *args, **kwargs))

    def _decoded(self) -> schema.Kernel:
        from drydock.bundle import BundleReader

        if self._tables is None:
            self._tables = BundleReader(self._file.native, self._file.label).kernel(self._index)
        return self._tables

    def preload(self, device: int | None = None) -> None:
        """Load the kernel's variants onto the device now, where a first launch would otherwise do it."""
        self._preload(-1 if device is None else device)

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        raise DrydockError(f"{self.name} needs a grid: write {self.name}[grid](...).")

    def __reduce__(self) -> str | tuple[Any, ...]:
        return self._global_name or (_new_kernel, (self._file, self._index, *self._settings))

    def __repr__(self) -> str:
        return f"<drydock kernel {self.name} from {self._file.label}>"


def _new_kernel(file: BundleFile, index: int, allocator: Allocator | None, flags: int) -> Kernel:
    kernel = Kernel(file.native, index, allocator, flags)
    kernel._file, kernel._index, kernel._settings = file, index, (allocator, flags)
    return kernel


class _UnlessNamed:
    """A method that gives way to a kernel or function of its name. The class still has it."""

    def __init__(self, method: Callable[..., None]) -> None:
        self._method = method

    def __get__(self, bundle: Bundle | None, owner: type) -> Any:
        name = self._method.__name__
        if bundle is not None and name in bundle._plain_names:
            return bundle.__getattr__(name)
        return self._method.__get__(bundle, owner)


class Bundle:
    """Kernels and functions by name: `bundle["add"]`, or `bundle.add` unless the name is one of these methods.

    Iterating gives the names. A name that several kernels or functions share is given as "add@1a2b3c4d". A kernel or
    function named `reset` or `synchronize` hides that method, which is then `type(bundle).reset(bundle)`.

    A copy or a pickle has the bundle's bytes and the options of `load`, so an allocator must be picklable. Copies in
    one process load each kernel once, and the last `close` unloads it. A model's copy waits for its calls, and takes
    its weights and state through the host to a device of the same number. It borrows no tensor from the original.
    """

    def __init__(self, source: Source | BundleFile, allocator: Allocator | None, flags: int) -> None:
        if unsupported := outside_range():
            warnings.warn(unsupported, RuntimeWarning, stacklevel=3)
        self._file = source if isinstance(source, BundleFile) else BundleFile(source)
        self._native, self._path = self._file.native, self._file.label
        self._allocator = allocator
        self._flags = flags
        self._found: dict[str, Kernel | Function] = {}
        self._instances: dict[str, Instance] = {}

    @functools.cached_property
    def _function_indices(self) -> dict[str, int]:
        return {entry[0]: index for index, entry in enumerate(self._native.function_entries())}

    @functools.cached_property
    def _plain_names(self) -> set[str]:
        return {*self._function_indices, *(entry[0] for entry in self._native.entries())}

    def _kernel(self, name: str) -> Kernel:
        try:
            index = self._native.find(name)
        except DrydockError as error:
            if not (names := self._function_indices) or self._has_kernel(name):
                raise
            raise DrydockError(f"{error}\nIts functions are: {', '.join(names)}.{suggestion(name, names)}") from None
        return _new_kernel(self._file, index, self._allocator, self._flags)

    def _function(self, name: str) -> Function:
        from drydock.launch.functions import Function

        return Function(self._file, self._function_indices[name], self._allocator, self._flags, self._instance)

    @functools.cached_property
    def _model_indices(self) -> dict[str, int]:
        return {entry[0]: index for index, entry in enumerate(self._native.model_entries())}

    def _instance(self, name: str) -> Instance:
        from drydock.launch.models.instance import Instance

        found = self._instances.get(name) or Instance(self._file, self._model_indices[name])
        return self._instances.setdefault(name, found)

    def _start_models(self, weights: object, device: object, convert: bool, name: str | None) -> None:
        from drydock.launch.models.weights import choose_models, device_number, load_weights, share_weights

        number = device_number(device)
        instances = choose_models(self._path, list(map(self._instance, self._model_indices)), name)
        if isinstance(weights, Bundle):
            share_weights(instances, list(weights._instances.values()), number, convert)
        elif weights is not None:
            load_weights(self._path, instances, weights, number, convert)
        for instance in instances:
            if device is not None and not instance.weights and not instance.needs_weights:
                instance.start_on(number)

    def _has_kernel(self, name: str) -> bool:
        wanted, _, prefix = name.partition("@")
        return any(entry[0] == wanted and entry[1].startswith(prefix) for entry in self._native.entries())

    def __getitem__(self, name: str) -> Any:
        try:
            return self._found[name]
        except KeyError:
            pass
        found = self._function(name) if name in self._function_indices else self._kernel(name)
        return self._found.setdefault(name, found)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_found" not in vars(self):
            raise AttributeError(name)
        try:
            kernel = vars(self)[name] = self[name]
        except DrydockError as error:
            raise _NoSuchKernel(*error.args) from None
        return kernel

    def __iter__(self) -> Iterator[str]:
        """The kernels' names, as `name@id` where another kernel or a function has the same; then the functions'."""
        from drydock.schema.kernel import qualified_name

        entries = self._native.entries()
        for index, (name, identity, _) in enumerate(entries):
            neighbours = entries[max(index - 1, 0) : index] + entries[index + 1 : index + 2]
            is_shared = name in self._function_indices or any(other[0] == name for other in neighbours)
            yield qualified_name(name, identity[:8]) if is_shared else name
        yield from self._function_indices

    def __len__(self) -> int:
        return len(self._native.entries()) + len(self._function_indices)

    def __contains__(self, name: object) -> bool:
        return name in self._function_indices or self._has_kernel(str(name))

    def preload(self, device: int | None = None) -> None:
        """Load every kernel onto the device now."""
        for name in self:
            if name not in self._function_indices:
                self[name].preload(device)

    @_UnlessNamed
    def reset(self, *, stream: object = None) -> None:
        """Queue the return of the models' state to its initial value."""
        for instance in list(self._instances.values()):
            instance.reset(stream)

    @_UnlessNamed
    def synchronize(self) -> None:
        """Wait for the models' calls, and raise if one of them met a bad index."""
        for instance in list(self._instances.values()):
            instance.synchronize()

    def close(self) -> None:
        """Unload the kernels. Their launches must have finished, and graphs that captured them be gone.

        A model's calls are waited for, and its memory is freed unless another model shares it. Calls that other
        threads have begun finish first, and later ones raise.
        """
        self._file.close()
        for instance in list(self._instances.values()):
            instance.close()

    def __enter__(self) -> Bundle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __dir__(self) -> list[str]:
        return list({*super().__dir__(), *self._plain_names})

    def __reduce__(self) -> tuple[Any, ...]:
        return Bundle, (self._file, self._allocator, self._flags), {"_instances": self._instances}

    def __repr__(self) -> str:
        return f"<drydock bundle {self._path}>"


def load(
    path: Source,
    *,
    weights: object = None,
    device: object = None,
    convert: bool = False,
    model: str | None = None,
    allocator: Allocator | None = None,
    allow_peers: bool = False,
    skip_pre_hooks: bool = False,
) -> Bundle:
    """Open a bundle. Without `weights` or `device`, only its index is read, and no GPU is needed until a launch.

    `path` may also be a package's resource, the bundle's bytes, or a binary file.

    `weights` is a mapping of names to tensors, a module, the path of a .safetensors file, of an index or of a
    folder, or another loaded model, whose weights are then shared. They go to `device`: by default the one that they
    are on, or else the current one. `convert` lets them be of another floating-point dtype. `model` names the one
    that they are for, by its first function. Without it they serve every model, unless two share a weight's name.

    In a folder, `model.safetensors`, `diffusion_pytorch_model.safetensors` or the index of either is read, or else the
    only checkpoint. A mapping may hold torch, NumPy, CuPy, JAX or DLPack arrays, on a GPU or the host. Names that the
    model lacks are ignored, and any name of a tied weight will do. A weight that is on the device, aligned to 16 bytes
    and laid out as at the build is kept alive and used in place. Other weights are copied, and so is state. A model
    with only constants or state needs no `weights`, and starts on the device of its first call.

    `allocator(size, alignment, stream)` returns a GPU array for scratch, as for `triton.set_allocator`; by
    default the driver's stream-ordered allocator is used. While it runs, the launching stream is torch's and CuPy's
    current one, so it may ignore `stream`. Scratch and temporaries that a captured call allocates are kept until the
    process ends, unless they are torch's and `torch.cuda.graph` keeps them.

    `allow_peers` lets a call's tensors lie on several devices, and the current one launches. `skip_pre_hooks` says
    that you do the work of autotune configs' `pre_hook`s yourself.
    """
    bundle = Bundle(path, allocator, allow_peers * _ALLOW_PEERS | skip_pre_hooks * SKIP_PRE_HOOK)
    if weights is not None or device is not None or model is not None:
        try:
            bundle._start_models(weights, device, convert, model)
        except BaseException:
            bundle.close()  # or the traceback would keep the device's memory
            raise
    return bundle
