"""Sound inputs for the fuzzers to start from."""

import lzma
from dataclasses import replace
from pathlib import Path

from support import models
from support.harness import DATA
from support.samples import small_contents, small_kernel

from drydock.bundle import read_bundle
from drydock.bundle.encode_function import encode_function
from drydock.bundle.writer import encode_bundle
from drydock.schema.constants import to_value
from drydock.schema.function import (
    Dimension,
    Function,
    IOSpec,
    Launch,
    Opcode,
    Operand,
    Operation,
    Plan,
    Region,
    TreeSpec,
    ValueKind,
)
from drydock.schema.kernel import Contents
from drydock.schema.model import Model
from drydock.schema.values import Kind, Value

STORED = DATA / "stored/format1"
CORPUS = Path(__file__).with_name("corpus")
_END = b"\0the next input\0"


def small_function() -> Function:
    """It launches `small_kernel`, and has every kind of record."""
    kernel, (n, gain, zero, one, side, blocks) = small_kernel(), range(6)
    constants = tuple(Operation(Opcode.CONSTANT, constant=number) for number in (0, 1, 32))
    operations = (*constants, Operation(Opcode.FLOOR_DIVIDE, n, side), Operation(Opcode.REQUIRE, n))
    pointer = Operand(ValueKind.POINTER, register=zero, dtype="fp32", size=n)

    def integers(*registers: int) -> tuple[Operand, ...]:
        return tuple(Operand(ValueKind.INT, register=register) for register in registers)

    operands = (
        replace(pointer, memory=2),
        Operand(ValueKind.TUPLE, items=integers(side, one), fields=7),
        Operand(ValueKind.DESCRIPTOR, items=(pointer, *integers(side, side, side, one, side, side)), layout="swizzled"),
        Operand(ValueKind.FLOAT, register=gain),
        *(
            Operand(ValueKind.CONSTANT, value)
            for value in (Value(Kind.SYMBOL, text="fp16"), kernel.arguments[5].default)
        ),
        Operand(ValueKind.CONSTANT, to_value(64)),
    )
    launch = Launch(f"{kernel.name}@{kernel.id}", operands, (("num_warps", to_value(4)),), (blocks, one, one), "f.py:2")
    bounds = ((0, 4096), (-(2**63), 2**63 - 1))
    vector = IOSpec(ValueKind.TENSOR, "fp32", (n,), (one,))
    outputs = (replace(vector, memory=2, offset=zero, size=n), IOSpec(ValueKind.INT, offset=blocks))
    regions = (Region(bounds, operations, (((launch,),),), outputs, zero), Region(bounds, (), rejection="f.py:1: no"))
    dimensions = (Dimension("n", *bounds[0], input=0), Dimension("gain", *bounds[1], input=1))
    plan = Plan("sm_80", dimensions, constants[:2], (vector, IOSpec(ValueKind.FLOAT, offset=gain)), regions)
    ports = (TreeSpec("port"),) * 2
    nests = (TreeSpec("dict", items=ports, keys=("x", "gain")), 2, TreeSpec("tuple", items=ports))
    return Function("sizes", "f.py:1", ("x", "gain"), ("result[0]", "result[1]"), *nests, (plan,))


def whole_contents() -> Contents:
    return replace(small_contents(), functions=(small_function(),))


def small_bundle() -> bytes:
    return b"".join(encode_bundle(whole_contents()))


def small_model() -> Model:
    """It has a tensor of each role."""
    return Model("sizes", tuple(models.TENSORS.values()), (models.FAULT_MESSAGE,))


def model_contents() -> Contents:
    """The function's launch writes the model's state."""
    function = small_function()
    state = Operand(ValueKind.POINTER, register=2, dtype="fp32", memory=5 + list(models.TENSORS).index("total"))
    (plan,) = function.plans
    regions = (one.with_launches(lambda old: replace(old, operands=(state, *old.operands[1:]))) for one in plan.regions)
    result = TreeSpec("record", items=function.result.items, keys=("logits", "count"))
    function = replace(function, result=result, plans=(replace(plan, regions=tuple(regions)),), model=small_model())
    return replace(small_contents(), functions=(function,))


def model_bundle() -> bytes:
    return b"".join(encode_bundle(model_contents()))


def plan_contents() -> Contents:
    """The stored functions, and one with a model that needs no checkpoint."""
    stored = read_bundle(STORED / "functions.dock")
    (add,) = (function for function in stored.functions if function.name == "add")
    model = replace(small_model(), tensors=small_model().tensors[2:])
    return replace(
        stored, functions=(*stored.functions, replace(models.with_model(add, model, {"y": 1}), name="sizes"))
    )


def seeds_of(target: str) -> list[bytes]:
    if target == "plan":
        return list(map(encode_function, plan_contents().functions))
    kernel = small_kernel()
    many = replace(kernel, id="f", variants=(replace(kernel.variants[1], target="gfx942"), *kernel.variants * 4))
    stripped = b"".join(encode_bundle(replace(whole_contents(), kernels=(kernel, many)), strip=True))
    return [small_bundle(), stripped, model_bundle()]


def kept_inputs(target: str) -> list[bytes]:
    """The minimised corpus. Its inputs are much alike, so together they pack to little."""
    return lzma.decompress((CORPUS / f"{target}.xz").read_bytes()).split(_END)


def keep_inputs(target: str, inputs: list[bytes]) -> None:
    (CORPUS / f"{target}.xz").write_bytes(lzma.compress(_END.join(sorted(inputs))))


def as_files(inputs: list[bytes], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number:05}" for number in range(len(inputs))]
    for path, content in zip(paths, inputs, strict=True):
        path.write_bytes(content)
    return paths
