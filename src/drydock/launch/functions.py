"""A bundle's function, called as its Python wrapper was."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from drydock import _native
from drydock.bundle import BundleReader
from drydock.launch.file import BundleFile
from drydock.launch.models.instance import Instance
from drydock.launch.pytree import flatten_inputs, refuse_keyword, unflattener
from drydock.schema import function as schema
from drydock.schema.errors import DrydockError, Refusal
from drydock.schema.function import TreeSpec
from drydock.schema.input_checks import answer

if TYPE_CHECKING:
    from inspect import Signature


def _flattener(declared: schema.Function, name: str, spec: TreeSpec, first: int) -> Callable[[Any], list[Any]] | None:
    """What checks a parameter's value and gives its inputs, the first of which has that number. None if it is one."""
    checks = [check for check in declared.input_checks if first <= check.input < first + spec.leaf_count]

    def flatten(value: Any) -> list[Any]:
        inputs = flatten_inputs(declared.name, name, spec, value)
        for check in checks:
            tensor = inputs[check.input - first]
            is_torch = hasattr(tensor, "storage_offset")
            if is_torch and check.question == "version":
                sys.modules["torch"].autograd.graph.increment_version(tensor)
            elif is_torch and (found := answer(tensor, check.question, check.name)) != check.answer:
                raise Refusal(
                    f"{declared.name}: {declared.inputs[check.input]} {found}, and the wrapper acts on that. It was "
                    f"traced with a tensor that {check.answer}. Pass one, or declare it again by another name."
                )
        return inputs

    return flatten if checks or spec.kind != "port" else None


class Function(_native.Function):
    """`function(*args, stream=None, **kwargs)` queues the wrapper's launches, and returns what the wrapper would.

    Arguments are nested as in the declared example, and `inspect.signature` lists them. An `int` may stand for a
    `float`. Streams and devices are chosen as for a kernel.

    The plan accesses memory directly where the wrapper used torch's operators. So it refuses a negated view, a
    ZeroTensor, a read-only array that it may write, and a subclass with its own `__torch_dispatch__`, address, dtype or
    layout. A subclass with its own `__torch_function__` is refused if the wrapper copies, fills or computes with torch.

    Results and temporaries come from the library whose stream launches, on the inputs' device:

    - torch or CuPy: its own allocator, for the launching stream. A function with no tensor input uses torch.
    - JAX: XLA's buffers. With `stream=`, JAX counts as any other array API library.
    - Another library with a DLPack exchange table: contiguous arrays. Views and `stream=` are refused.
    - Another array API library: contiguous arrays. Views are refused, and the call waits for the GPU.
    - Any other array: none, so the function must work in place with no temporaries.
    """

    _file: BundleFile
    _reader: BundleReader
    _index: int
    _settings: tuple[object, int]
    _instance: Instance | None
    _global_name: str | None = None  # in the exported package that is its `__module__`

    def __new__(
        cls,
        file: BundleFile,
        index: int,
        allocator: object,
        flags: int,
        instance_of: Callable[[str], Instance],
    ) -> Function:
        reader = BundleReader(file.native, file.label)
        declared = reader.function(index, with_regions=False)
        names = list(declared.parameters.keys)
        firsts = itertools.accumulate((spec.leaf_count for spec in declared.parameters.items), initial=0)
        parameters = [
            (spec.leaf_count, _flattener(declared, name, spec, first), name in declared.required)
            for name, spec, first in zip(names, declared.parameters.items, firsts, strict=False)
        ]
        unflatten = unflattener(declared.result)
        instance = instance_of(declared.model.name) if declared.model else None
        self = super().__new__(
            cls, file.native, index, allocator, flags, names, declared.positional, parameters, unflatten, instance
        )
        self._reader, self._index, self._settings, self._instance = reader, index, (allocator, flags), instance
        self._file, self.__doc__ = file, declared.doc or cls.__doc__
        vars(self).update(__name__=declared.name, __qualname__=declared.name)
        return self

    @property
    def __signature__(self) -> Signature:
        from drydock.launch.signatures import parameters_of, signature_of

        return signature_of(parameters_of(self._reader.function(self._index, with_regions=False)))

    def __reduce__(self) -> str | tuple[Any, ...]:
        return self._global_name or (_rebuilt, (self._file, self._index, *self._settings, self._instance))

    def preload(self, device: int | None = None) -> None:
        """Load the function's kernels onto the device now, where a first call would otherwise do it."""
        self._preload(-1 if device is None else device)

    def bind(self, /, *args: Any, **kwargs: Any) -> _native.Graph:
        """Record a call without running it. `replay()` then queues all its launches for about the host time of one.

        The graph keeps these inputs, and has one `result` that every replay fills. A replay runs on the current stream
        or on `stream=`, and orders no other. Keep the graph until its replays have run. On CUDA that is not needed for
        replays on the stream where it was bound.
        """
        if self._instance:
            raise DrydockError(
                f"{self.name} belongs to a model, which replays repeated calls as graphs by itself. Call it."
            )
        return self._bind(*args, **kwargs)

    def register_op(self, name: str, **fixed: Any) -> Any:
        """Register the function with `torch.library` as `name`, such as "mylib::rms_norm", and return the custom op.

        The op takes the function's tensors and dynamic numbers, and returns its tensors and integers, both flat.
        `fixed` gives the other arguments, as a call would.

        torch lets no op return an alias. So an op whose results all lie in inputs that it writes returns nothing, and
        otherwise a result that shares memory is copied. The fake implementation guards on a size only where that
        decides a result's shape or the declaration. A size that was not declared is refused when the op runs.

        A function is refused if it takes no tensor, returns a float or a bool, both writes an input and returns an
        integer, or belongs to a model with state.
        """
        from drydock.launch.custom_op import register

        if self._instance and self._instance.has_state:
            raise DrydockError(
                f"{self.name} belongs to a model with state, and torch.compile may drop or reorder a custom op that "
                "writes none of its arguments. Call it outside the compiled code."
            )
        declared = self._reader.function(self._index)
        specs = dict(zip(declared.parameters.keys, declared.parameters.items, strict=True))
        constants = [key for key, spec in specs.items() if not spec.leaf_count]
        for key, value in fixed.items():
            if key not in constants:
                refuse_keyword(f"register_op of {self.name}", key, constants)
            flatten_inputs(self.name, key, specs[key], value)
        if missing := [key for key in declared.required if key not in fixed]:
            example = ", ".join(f"{key}={specs[key].text or '...'}" for key in missing)
            raise Refusal(f"{self.name} was not built with its defaults. Write register_op({name!r}, {example}).")
        count = len(declared.inputs)
        inputs = [(1, _flattener(declared, "", TreeSpec("port"), index), True) for index in range(count)]
        flat = _native.Function(
            self._reader.native,
            self._index,
            *self._settings,
            list(declared.inputs),
            count,
            inputs,
            tuple,
            self._instance,
        )
        return register(name, declared, self._reader.native, self._index, flat)

    def __getitem__(self, grid: object) -> Any:
        raise DrydockError(f"{self.name} is a function, and chooses its own grids: write {self.name}(...).")

    def __repr__(self) -> str:
        return f"<drydock function {self.name} from {self._reader.label}>"


def _rebuilt(file: BundleFile, index: int, allocator: object, flags: int, instance: Any) -> Function:
    return Function(file, index, allocator, flags, lambda _: instance)
