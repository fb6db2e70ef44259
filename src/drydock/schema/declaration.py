"""`drydock.function`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

# A build's capture process adds a listener, which takes the arguments of `function` in order.
listeners: list[Callable[..., None]] = []


def function(
    fn: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    name: str | None = None,
    weights: Any = None,
) -> None:
    """Have `drydock build` put all of `fn` in the bundle: a model, or a wrapper with its launches.

    `args` and `kwargs` are an example call, and `dynamic_shapes` says what may vary, as for `torch.export.export`.
    `weights` is the module whose `state_dict` names the weights; by default `fn` itself, or else the outermost
    module that holds all the parameters.
    `name` is by default that of `fn`, or `forward` for a module. Declare a name again to add a dtype, rank, layout or
    range. Outside a build this does nothing.

    Sizes. `dynamic_shapes` goes by name or position, and takes `Dim`, `16 * Dim(...) + 1`, `Dim.DYNAMIC`, `Dim.AUTO`,
    `Dim.STATIC` or a `ShapesCollection`. A `Dim` runs from 0 to 2**31 - 1 unless it says otherwise, and sizes that
    share one must be equal. In a model, `Dim.AUTO` and `Dim.DYNAMIC` take the relations that tracing the example finds.
    An input has at most 8 axes and 1 TiB.

    Other arguments. An `int` with a `Dim` is an input. So is a `float` with `Dim.DYNAMIC`, which a plan can add,
    multiply and divide, but not branch on. Anything else is a constant: a call must pass that value, and may leave it
    out only if it is the parameter's default.

    Layouts. Axes that are adjacent in the example's memory must be so in every call, in the same order. A gap, as in
    `x[:, :n]`, may have any width if a size inside it varies, and is otherwise fixed. The stride of an axis of one
    element does not matter.

    Results. `fn` may return tensors, numbers, strings and `None`, in tuples, lists and dicts, with one structure at all
    sizes. A result may lie in an input or in another result, but never in a weight or in state. From Python, a torch
    input that torch's operators may change has its autograd version raised, as in eager mode.

    Arithmetic on sizes. A plan follows Python's integer arithmetic, `cdiv`, `next_power_of_2`, `int(n / k)`,
    `math.ceil(n / k)`, `math.ceil(math.log2(n))` and `data_ptr() % 16`. `int(n)`, `len(x)`, `range(n)`, `n ** -0.5` and
    `str(n)` outside a message need a region for each value. A size cannot be hashed, so pass `int(n)` to a cached
    function. A call is refused on an overflow of 64 bits, a division by zero, or `/` of an integer over 2**53.

    Other properties of inputs. A call is refused unless it is like the example in whatever else `fn` relies on:

    - whether two inputs are the same tensor, if it asks with `is`, `id` or a set;
    - that two inputs do not overlap, if it copies one to the other, or is a model that writes one;
    - `requires_grad`, a tensor's class, or an attribute that was put on it;
    - being on device 0, if it computes with the device's index or passes that to a kernel;
    - starting its storage, if it acts on `storage_offset()` or gives `as_strided` an absolute offset.

    Only torch tensors have the last three, which `drydock inspect --json` lists under `assumes`. Other arrays, and
    tensors from other hosts, take the example's path.
    """
    if name is None:
        name = getattr(fn, "__name__", "forward" if hasattr(fn, "forward") else None)
    for listener in listeners:
        listener(fn, args, kwargs, dynamic_shapes, name, weights)
