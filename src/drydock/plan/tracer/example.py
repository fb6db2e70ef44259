"""Reads a declaration: which arguments are inputs, which of their sizes vary, and how they are laid out."""

import enum
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import torch

from drydock.plan.ir import Input, Signature
from drydock.plan.tracer.pytree import children_of, fields_of, spec_like, unflatten
from drydock.schema.constants import to_value
from drydock.schema.errors import DrydockError, suggestion
from drydock.schema.expressions import LARGEST, Expression, Variable, add, apply, evaluate, float_bits, multiply
from drydock.schema.function import MAX_RANK, Dimension, Opcode, TreeSpec, ValueKind
from drydock.schema.input_checks import InputCheck, Question, answer
from drydock.schema.tensors import dtype_name

_UNBOUNDED = 2**31 - 1  # the end of a Dim that has none
_MOST_BYTES = 2**40  # in one input; no GPU has more


def _with_range(spec: Any) -> Any:
    """Up to torch 2.7, `Dim.AUTO`, `DYNAMIC` and `STATIC` are an enum, whose values are no sizes."""
    return SimpleNamespace(type=spec, min=None, max=None) if isinstance(spec, enum.Enum) else spec


def _is_static(spec: Any) -> bool:
    spec = _with_range(spec)
    return (
        spec is None
        or isinstance(spec, int)
        or hasattr(spec, "value")
        or getattr(getattr(spec, "type", None), "name", "") == "STATIC"
    )


def _holds_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) or any(map(_holds_tensor, (fields_of(value) or {}).values()))


def _parts_of(value: Any) -> Any:
    """A dataclass with no tensor is one fixed value."""
    return fields_of(value) if _holds_tensor(value) else children_of(value)


def _holds_paths(value: Any) -> bool:
    """As one constant, a dict of text is taken for `extern_libs`, whose folders do not count."""
    children = (children_of(value) or {}).values()
    is_dict = type(value) is dict and all(isinstance(item, str) for item in children)
    return any("/" in item for item in children) if is_dict else any(map(_holds_paths, children))


def _is_default(value: Any, default: Any) -> bool:
    if value is default or default is inspect.Parameter.empty or _holds_tensor(default):
        return value is default
    if _holds_paths(value):
        return bool(value == default)
    return to_value(value) == to_value(default)


def _named_arguments(fn: Callable[..., Any], args: Sequence[Any]) -> tuple[list[str], dict[str, Any], int]:
    """The names of `args`, every parameter in order with its default, and how many may come by position."""
    try:
        parameters = list(inspect.signature(fn.forward if isinstance(fn, torch.nn.Module) else fn).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    by_position = [one.name for one in parameters if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
    by_position += [f"arg{index}" for index in range(len(by_position), len(args))]
    defaults = {one.name: one.default for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)}
    return by_position[: len(args)], dict.fromkeys(by_position) | defaults, len(by_position)


class Example:
    """A declaration's example call. Each error here is printed after "NAME cannot be exported:"."""

    def __init__(
        self, fn: Callable[..., Any], args: Any, kwargs: Mapping[str, Any] | None, dynamic_shapes: Any
    ) -> None:
        if not isinstance(args, tuple | list) or not isinstance(kwargs, Mapping | None):
            raise DrydockError("`args` must be a tuple and `kwargs` a dict. For one argument, write (x,).")
        self.fn = fn
        self.tensors: dict[int, torch.Tensor] = {}  # by input
        self.plain_tensor = torch.empty(0, device="cpu")  # answers `isinstance` for the tensors that the wrapper makes
        self.fixed: dict[str, Any] = {}  # the arguments, and items of them, that are no inputs
        self.inferred: set[int] = set()  # the dimensions that have no Dim of their own
        self._inputs: list[Input] = []
        self._dimensions: list[Dimension] = []
        self._point: list[int] = []  # the example's own value of each dimension
        self._ranges: dict[str, object] = {}
        self._positional, declared, positional = _named_arguments(fn, args)
        self._given = dict(zip(self._positional, args, strict=True)) | dict(kwargs or {})
        specs = self._specs(dynamic_shapes)
        values = {
            name: value for name, value in (declared | self._given).items() if value is not inspect.Parameter.empty
        }
        items = tuple(self._flatten(name, value, specs.get(name)) for name, value in values.items())
        self._values = values
        self.required = tuple(
            name
            for name, spec in zip(values, items, strict=True)
            if not spec.leaf_count and not _is_default(values[name], declared.get(name, inspect.Parameter.empty))
        )
        self.signature = Signature(
            tuple(self._dimensions),
            tuple(self._inputs),
            tuple(dict.fromkeys(self._size_limits())),
            tuple(self._point),
            TreeSpec("dict", items=items, keys=tuple(values)),
            positional,
        )

    @property
    def has_weights(self) -> bool:
        module = getattr(self.fn, "__self__", self.fn)
        return isinstance(module, torch.nn.Module) and any(True for _ in module.parameters())

    def _size_limits(self) -> Iterator[Expression]:
        largest = [dimension.most for dimension in self._dimensions]
        for index, tensor in self.tensors.items():
            shape, strides = self._inputs[index].shape, self._inputs[index].strides
            most = _MOST_BYTES // tensor.dtype.itemsize
            for elements in (functools.reduce(multiply, (1, *shape)), *map(multiply, shape, strides)):
                if evaluate(elements, largest) > most:
                    yield apply(Opcode.LESS, elements, most + 1)

    def _specs(self, dynamic_shapes: Any) -> Mapping[str, Any]:
        if hasattr(dynamic_shapes, "dynamic_shapes"):  # a ShapesCollection
            return {name: _collected(dynamic_shapes, value) for name, value in self._given.items()}
        if isinstance(dynamic_shapes, tuple | list):
            if len(dynamic_shapes) != len(self._given):
                raise DrydockError(
                    f"dynamic_shapes has {len(dynamic_shapes)} items for {len(self._given)} arguments. Give one for "
                    "each, or a dict by argument name."
                )
            return dict(zip(self._given, dynamic_shapes, strict=True))
        if not isinstance(dynamic_shapes, Mapping | None):
            raise DrydockError("dynamic_shapes must be a dict by argument name, or a tuple by position.")
        for name in dynamic_shapes or {}:
            if name not in self._given:
                raise DrydockError(
                    f"dynamic_shapes names {name!r}, which is not among its arguments: {', '.join(self._given)}."
                    f"{suggestion(str(name), self._given)}"
                )
        return dynamic_shapes or {}

    def _flatten(self, name: str, value: Any, spec: Any) -> TreeSpec:
        if isinstance(value, torch.Tensor):
            self._add_tensor(name, value, spec)
            return TreeSpec("port")
        children = _parts_of(value)
        if children is not None and (_holds_tensor(value) or _holds_paths(value) or not _is_static(spec)):
            specs = dict.fromkeys(children) if spec is None else children_of(spec) or {}
            keyed = not isinstance(value, tuple | list)
            specs = specs if isinstance(spec, Mapping) and keyed else dict(zip(children, specs.values(), strict=False))
            if spec is not None and (children_of(spec) is None or not specs.keys() <= children.keys()):
                raise DrydockError(f"dynamic_shapes for {name} must be nested as {name} is.")
            items = [self._flatten(f"{name}[{key!r}]", item, specs.get(key)) for key, item in children.items()]
            return spec_like(value, items)
        if _is_static(spec):
            self.fixed[name] = value
            return TreeSpec("fixed", str(to_value(value)))
        if type(value) is float:
            self._dimensions.append(Dimension(name, -LARGEST - 1, LARGEST, len(self._inputs)))
            self._point.append(float_bits(value))
            self._inputs.append(Input(name, ValueKind.FLOAT, shape=(Variable(len(self._point) - 1),)))
        elif type(value) is int:
            self._inputs.append(Input(name, ValueKind.INT, shape=(self._size(name, value, spec, 0),)))
        else:
            raise DrydockError(f"{name} is a {type(value).__name__}, and only tensors, ints and floats can be dynamic.")
        return TreeSpec("port")

    def _size(self, name: str, size: int, spec: Any, axis: int) -> Expression:
        spec = _with_range(spec)
        if _is_static(spec):
            if getattr(spec, "value", spec if isinstance(spec, int) else size) != size:
                raise DrydockError(f"{name} is {size} in the example, but dynamic_shapes says {spec}.")
            return size
        if not hasattr(spec, "min"):
            raise DrydockError(f"dynamic_shapes for {name} is {spec!r}. Give a torch.export.Dim, or None.")
        root = getattr(spec, "root", spec)
        shift = spec.fn(0) if root is not spec else 0
        scale = spec.fn(1) - shift if root is not spec else 1
        most = int(root.max) if isinstance(root.max, int) else (_UNBOUNDED - shift) // scale
        least = max(int(root.min or 0), -(shift // scale))
        wanted = Dimension(getattr(root, "__name__", name), least, most, len(self._inputs), axis, scale, shift)
        value, rest = divmod(size - shift, scale)
        if rest or not least <= value <= most:
            raise DrydockError(
                f"{name} is {size} in the example, which is not {spec} with {wanted.name} from {least} to {most}."
            )
        names = [dimension.name for dimension in self._dimensions]
        if wanted.name not in names:
            self._dimensions.append(wanted)
            self._point.append(value)
        index = [*names, wanted.name].index(wanted.name)
        self.inferred |= set() if hasattr(root, "__name__") else {index}
        if self._point[index] != value:
            raise DrydockError(
                f"{name} makes {wanted.name} {value} in the example, and an earlier size makes it {self._point[index]}."
            )
        if self._ranges.setdefault(wanted.name, (root.min, root.max)) != (root.min, root.max):
            raise DrydockError(f"two Dims are named {wanted.name}, with different ranges. Rename one.")
        return add(multiply(scale, Variable(index)), shift)

    def _add_tensor(self, name: str, tensor: torch.Tensor, spec: Any) -> None:
        rank, dtype = tensor.dim(), dtype_name(tensor.dtype)
        if not dtype or tensor.layout is not torch.strided or rank > MAX_RANK:
            raise DrydockError(
                f"{name} must be a dense tensor of at most {MAX_RANK} dimensions, with a dtype that Triton has."
            )
        axes = {} if spec is None else children_of(spec) if not isinstance(spec, Mapping) else dict(spec)
        if axes is None or not all(isinstance(axis, int) and -rank <= axis < rank for axis in axes):
            raise DrydockError(
                f"dynamic_shapes for {name} is {spec!r}. Give a dict such as {{0: Dim('n')}}, with axes below {rank}."
            )
        by_axis = {axis % rank: dim for axis, dim in axes.items()}
        shape = [
            self._size(f"{name}.shape[{axis}]", size, by_axis.get(axis), axis) for axis, size in enumerate(tensor.shape)
        ]
        strides = dict(self._strides(name, tensor, shape))
        self.tensors[len(self._inputs)] = tensor
        self._inputs.append(
            Input(name, ValueKind.TENSOR, dtype, tuple(shape), tuple(map(strides.__getitem__, range(rank))))
        )

    def _strides(
        self, name: str, tensor: torch.Tensor, shape: Sequence[Expression]
    ) -> Iterator[tuple[int, Expression]]:
        """Axes that are contiguous in the example must be so at any size. After padding, the stride is a dimension of
        its own if an inner size is dynamic, and is otherwise fixed."""
        reach: Expression = 1
        example_reach = 1
        for axis in sorted(range(tensor.dim()), key=lambda axis: (tensor.stride(axis), -axis)):
            size, example = tensor.shape[axis], tensor.stride(axis)
            if size <= 1 or example == example_reach:
                stride, example = reach, example_reach
            elif isinstance(reach, int) or not example:
                stride = example
            else:
                stride = Variable(len(self._dimensions))
                self._dimensions.append(
                    Dimension(f"{name}.stride({axis})", 0, max(_UNBOUNDED, example), len(self._inputs), MAX_RANK + axis)
                )
                self._point.append(example)
            yield axis, stride
            if example:
                reach, example_reach = multiply(stride, shape[axis]), example * max(size, 1)

    def check(self, index: int, question: Question, name: str = "") -> InputCheck:
        """An input is traced on device 0 and at the start of its storage, wherever the example lies."""
        tensor = self.plain_tensor if question in ("storage_offset", "device") else self.tensors[index]
        return InputCheck(index, question, name, answer(tensor, question, name))

    def call(self, inputs: Sequence[Any]) -> Any:
        """Call the function as the example did, with these in place of its inputs."""
        remaining = iter(inputs)
        pairs = zip(self._values.items(), self.signature.parameters.items, strict=True)
        values = {name: unflatten(value, spec, remaining) for (name, value), spec in pairs}
        keywords = {name: values[name] for name in self._given if name not in self._positional}
        return self.fn(*(values[name] for name in self._positional), **keywords)


def _collected(collection: Any, value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return collection[value]
    children = _parts_of(value)
    return children and {key: _collected(collection, item) for key, item in children.items()}
