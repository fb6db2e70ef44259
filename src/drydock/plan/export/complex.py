"""Runs a graph with each complex tensor as `torch.view_as_real` shows it, since Inductor has no complex numbers.

The real tensor has the complex one's memory layout, so views and writes in place keep their meaning.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import getitem
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_leaves, tree_map_only

from drydock.plan.operators.fourier import transformed
from drydock.plan.operators.table import Unsupported
from drydock.plan.operators.tensors import along, aten


@dataclass
class _Pair:
    real: Any
    imag: Any

    def map(self, function: Callable[[Any], Any]) -> "_Pair":
        return _Pair(function(self.real), function(self.imag))

    def stacked(self) -> Tensor:
        # Inductor fuses this with what comes next, which it may not do for `stack`.
        return torch.where(torch.arange(2, device=self.real.device) == 0, self.real[..., None], self.imag[..., None])


def _pair(x: Any) -> _Pair:
    if isinstance(x, _Pair | complex):
        return _Pair(x.real, x.imag)
    return _Pair(x, torch.zeros_like(x) if isinstance(x, Tensor) else 0)


def _is_complex(x: Any) -> bool:
    return isinstance(x, _Pair | complex)


def _product(x: Any, y: Any, times: Callable[[Any, Any], Any] = torch.mul) -> _Pair:
    if not _is_complex(x):
        return _pair(y).map(lambda part: times(x, part))
    if not _is_complex(y):
        return _pair(x).map(lambda part: times(part, y))
    return _Pair(times(x.real, y.real) - times(x.imag, y.imag), times(x.real, y.imag) + times(x.imag, y.real))


def _abs(x: _Pair) -> Tensor:
    return torch.hypot(x.real, x.imag)


def _angle(x: _Pair) -> Tensor:
    return torch.atan2(x.imag, x.real)


def _polar(size: Tensor, angle: Tensor) -> _Pair:
    return _Pair(size * angle.cos(), size * angle.sin())


def _reciprocal(x: _Pair) -> _Pair:
    size = _abs(x)
    return _Pair(x.real / size / size, -x.imag / size / size)


def _quotient(x: Any, y: Any) -> _Pair:
    if not _is_complex(y):
        return _pair(x).map(lambda part: part / y)
    return _product(x, 1 / y if isinstance(y, complex) else _reciprocal(y))


def _sum(x: Any, y: Any, alpha: Any = 1) -> _Pair:
    x, y = _pair(x), _pair(y if alpha == 1 else y * alpha if not isinstance(y, _Pair | Tensor) else _product(y, alpha))
    return _Pair(x.real + y.real, x.imag + y.imag)


def _power(x: Any, exponent: Any) -> _Pair:
    if not isinstance(x, _Pair) or _is_complex(exponent):
        raise Unsupported("An exponent cannot be complex. Write the power with `torch.exp`.")
    if not isinstance(exponent, Tensor) and exponent == 2:
        return _product(x, x)
    return _polar(_abs(x) ** exponent, _angle(x) * exponent)


def _differs(x: Any, y: Any) -> Any:
    x, y = _pair(x), _pair(y)
    return (x.real != y.real) | (x.imag != y.imag)


def _converted(x: Any, dtype: torch.dtype | None = None, **options: Any) -> Any:
    if dtype == torch.bool:
        return _differs(x, 0)
    parts = _pair(x).map(lambda part: aten._to_copy(part, dtype=dtype and dtype.to_real(), **options))
    return parts if dtype is None or dtype.is_complex else parts.real


def _fft(x: Any, dims: list[int], normalization: int, forward: bool) -> _Pair:
    return _Pair(*transformed(_pair(x).stacked(), dims, normalization, forward).unbind(-1))


def _fft_of_real(x: Tensor, dims: list[int], normalization: int, onesided: bool) -> _Pair:
    kept = x.shape[dims[-1]] // 2 + 1 if onesided else x.shape[dims[-1]]
    place = torch.arange(kept, device=x.device).view(kept, *[1] * (x.ndim - 1 - dims[-1]))
    result = _fft(x, dims[-1:], normalization, True).map(lambda part: along(part, dims[-1], place))
    return _fft(result, dims[:-1], normalization, True) if dims[:-1] else result


def _fft_to_real(x: _Pair, dims: list[int], normalization: int, length: Any) -> Any:
    x = _fft(x, dims[:-1], normalization, False) if dims[:-1] else x
    place = torch.arange(length, device=x.real.device).view(length, *[1] * (x.real.ndim - 1 - dims[-1]))
    x = x.map(lambda part: along(part, dims[-1], torch.minimum(place, length - place)))
    whole = _Pair(x.real, torch.where(2 * place > length, -x.imag, x.imag))
    return _fft(whole, dims[-1:], normalization, False).real


_RULES: dict[str, Callable[..., Any]] = {
    "complex": _Pair,
    "polar": _polar,
    "_to_copy": _converted,
    "conj_physical": lambda x: _Pair(x.real, -x.imag),
    "_conj_physical": lambda x: _Pair(x.real, -x.imag),
    "abs": _abs,
    "angle": _angle,
    "sgn": lambda x: x.map(lambda part: torch.where(_abs(x) == 0, 0, part / _abs(x))),
    "add": _sum,
    "sub": lambda x, y, alpha=1: _sum(x, y, -alpha),
    "rsub": lambda x, y, alpha=1: _sum(y, x, -alpha),
    "mul": _product,
    "div": _quotient,
    "reciprocal": _reciprocal,
    "mm": lambda x, y: _product(x, y, torch.mm),
    "bmm": lambda x, y: _product(x, y, torch.bmm),
    "addmm": lambda bias, x, y, beta=1, alpha=1: _sum(_product(bias, beta), _product(x, y, torch.mm), alpha),
    "exp": lambda x: _polar(x.real.exp(), x.imag),
    "log": lambda x: _Pair(_abs(x).log(), _angle(x)),
    "sin": lambda x: _Pair(x.real.sin() * x.imag.cosh(), x.real.cos() * x.imag.sinh()),
    "cos": lambda x: _Pair(x.real.cos() * x.imag.cosh(), -x.real.sin() * x.imag.sinh()),
    "sqrt": lambda x: _power(x, 0.5),
    "pow": _power,
    "ne": _differs,
    "eq": lambda x, y: ~_differs(x, y),
    "isnan": lambda x: x.real.isnan() | x.imag.isnan(),
    "linalg_vector_norm": lambda x, *args, **options: aten.linalg_vector_norm(_abs(x), *args, **options),
    "_assert_tensor_metadata": lambda *args, **options: None,
    "_fft_c2c": _fft,
    "_fft_r2c": _fft_of_real,
    "_fft_c2r": _fft_to_real,
}

# These act on each part alone. The numbers say which arguments are complex values, even where they come as real ones.
_LINEAR = {
    **dict.fromkeys(
        """_unsafe_index cat clone cumsum flip gather index index_select lift_fresh_copy mean neg reflection_pad1d
        reflection_pad2d repeat replication_pad1d replication_pad2d roll stack sum tril triu unfold_backward""".split(),  # noqa: SIM905
        (0,),
    ),
    **dict.fromkeys(["copy", "diagonal_scatter", "fill", "select_scatter", "slice_scatter"], (0, 1)),
    **dict.fromkeys(["constant_pad_nd", "index_put", "masked_fill"], (0, 2)),
    **dict.fromkeys(["index_add", "index_copy", "scatter_add"], (0, 3)),
    "where": (1, 2),
}
_FILLS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(
        ["empty", "empty_like", "empty_strided", "new_empty", "new_zeros", "zero", "zeros", "zeros_like"], lambda *_: 0
    ),
    **dict.fromkeys(["new_ones", "ones", "ones_like"], lambda *_: 1),
    **dict.fromkeys(["full", "full_like", "new_full", "scalar_tensor"], lambda *args: args[-1]),
}

# Each takes the real tensor and the complex one's rank. A conjugate is a view too, which `_parts` reads as such.
_VIEWS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(
        ["_conj", "alias", "detach", "lift_fresh", "view_as_complex", "view_as_real"], lambda x, _: aten.alias(x)
    ),
    **dict.fromkeys(["view", "_unsafe_view"], lambda x, _, shape: x.view(*shape, 2)),
    "expand": lambda x, _, shape, implicit=False: x.expand(*shape, 2),
    "permute": lambda x, rank, dims: x.permute(*(dim % rank for dim in dims), rank),
    "t": lambda x, rank: x.transpose(0, max(rank - 1, 0)),
    "transpose": lambda x, rank, one, other: x.transpose(one % rank, other % rank),
    "unsqueeze": lambda x, rank, dim: x.unsqueeze(dim % (rank + 1)),
    "squeeze": lambda x, rank, dims=None: x.squeeze([dim % rank for dim in _axes(dims, rank)]),
    "select": lambda x, rank, dim, index: x.select(dim % rank, index),
    "slice": lambda x, rank, dim=0, *bounds: aten.slice(x, dim % rank, *bounds),
    "unbind": lambda x, rank, dim=0: x.unbind(dim % rank),
    **dict.fromkeys(["split", "split_with_sizes"], lambda x, rank, sizes, dim=0: x.split(sizes, dim % rank)),
    "unfold": lambda x, rank, dim, size, step: x.unfold(dim % rank, size, step).mT,
    "diagonal": lambda x, rank, offset=0, one=0, other=1: x.diagonal(offset, one % rank, other % rank).mT,
    "as_strided": lambda x, _, shape, strides, offset=None: x.as_strided(
        (*shape, 2), (*(2 * stride for stride in strides), 1), None if offset is None else 2 * offset
    ),
    **dict.fromkeys(["size", "sym_size"], lambda x, _, dim=slice(None): x.shape[:-1][dim]),
    "sym_stride": lambda x, rank, dim: x.stride(dim % rank) // 2,
    "sym_numel": lambda x, _: x.numel() // 2,
    "sym_storage_offset": lambda x, _: x.storage_offset() // 2,
}


def _axes(dims: Any, rank: int) -> Any:
    return range(rank) if dims is None or rank == 0 else [dims] if isinstance(dims, int) else dims


def _on_each_part(name: str, args: Any, options: dict[str, Any]) -> _Pair:
    def part(value: Any, which: str) -> Any:
        return [part(one, which) for one in value] if isinstance(value, list | tuple) else getattr(_pair(value), which)

    if options.get("dtype") is not None:
        options = {**options, "dtype": options["dtype"].to_real()}
    each = (
        [part(arg, which) if at in _LINEAR[name] else arg for at, arg in enumerate(args)] for which in ("real", "imag")
    )
    return _Pair(*(getattr(aten, name)(*arguments, **options) for arguments in each))


def _computed(name: str, args: Any, options: dict[str, Any], result: Tensor) -> Any:
    if name in _FILLS:
        return _pair(_FILLS[name](*args)).map(
            lambda part: torch.full((), part, dtype=result.dtype.to_real(), device=result.device)
        )
    if name in _RULES:
        return _RULES[name](*args, **options)
    if name in _LINEAR:
        return _on_each_part(name, args, options)
    raise Unsupported("It is not built for complex numbers. Apply it to `.real` and `.imag`, or to `.abs()`.")


def _is_conjugate(node: fx.Node) -> bool:
    """Whether the tensor is a view that negates its memory's imaginary parts. The graph's values may not say."""
    operator: Any = node.target
    is_view = operator is getitem or (hasattr(operator, "_schema") and operator._schema.returns[0].alias_info)
    if not (is_view and _holds_complex(node)):
        return False
    return _is_conjugate(node.kwargs.get("out", node.args[0])) != (operator is aten._conj.default)  # type: ignore[arg-type]


def _empty(like: Tensor) -> Tensor:
    shape, strides = like.shape, like.stride()
    if like.is_complex():
        shape, strides = (*shape, 2), (*(2 * stride for stride in strides), 1)  # type: ignore[assignment]
    return torch.empty_strided(shape, strides, dtype=like.dtype.to_real(), device=like.device)


def _holds_complex(node: fx.Node) -> bool:
    return any(isinstance(value, Tensor) and value.is_complex() for value in tree_leaves(node.meta.get("val")))


def has_complex(module: fx.GraphModule) -> bool:
    return any(map(_holds_complex, module.graph.nodes))


class RealInterpreter(fx.Interpreter):
    """The graph must hold no composite operator."""

    def refused(self, node: fx.Node, error: Unsupported) -> None:
        """Where this returns, the run goes on with a tensor that has no values."""
        raise error

    def _parts(self, node: fx.Node) -> Any:
        if not _holds_complex(node):
            return self.env[node]
        real, imag = self.env[node].unbind(-1)
        return _Pair(real, -imag if _is_conjugate(node) else imag)

    def _call(self, node: fx.Node, operator: Any) -> Any:
        name, result = operator._opname.removesuffix("_"), node.meta.get("val")
        if name in _VIEWS and operator is not aten.view.dtype:
            (x, *args), options = self.fetch_args_kwargs_from_env(node)
            return _VIEWS[name](x, x.ndim - 1, *args, **options)
        args, options = tree_map_only(fx.Node, self._parts, (node.args, dict(node.kwargs)))
        value = _computed(name, args, {key: one for key, one in options.items() if key != "out"}, result)  # type: ignore[arg-type]
        if result is None:
            return None
        if result.is_complex():
            pair = _pair(value)
            value = _Pair(pair.real, -pair.imag if _is_conjugate(node) else pair.imag).stacked()
        target: Any = node.kwargs.get("out", node.args[0])
        return (self.env[target] if operator._schema.is_mutable else _empty(result)).copy_(value)

    def run_node(self, node: fx.Node) -> Any:
        if node.op in ("placeholder", "get_attr"):
            value = super().run_node(node)
            return torch.view_as_real(value) if _holds_complex(node) else value
        is_operator = isinstance(node.target, torch._ops.OperatorBase)
        if not ((is_operator or node.op == "output") and any(map(_holds_complex, (node, *node.all_input_nodes)))):
            return super().run_node(node)
        try:
            if not is_operator:
                raise Unsupported("a result is complex. Return `torch.view_as_real` of it.")
            return self._call(node, node.target)
        except Unsupported as error:
            self.refused(node, error)
            return tree_map_only(Tensor, _empty, node.meta["val"]) if is_operator else super().run_node(node)
