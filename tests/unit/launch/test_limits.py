"""The limits of a call, at their values and just past them, with a cap on memory and on time."""

import re
import struct
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import recording
from recording.arrays import ExchangeArray, InterfaceArray
from support import harness
from support.fuzz.capping import capped

import drydock
from drydock.bundle import read_bundle, records, write_bundle
from drydock.schema.constants import to_value
from drydock.schema.expressions import Emitter, Variable
from drydock.schema.function import (
    MAX_RANK,
    Dimension,
    Function,
    IOSpec,
    Launch,
    Operand,
    Plan,
    Region,
    TreeSpec,
    ValueKind,
)

DOCUMENTED = {
    name: int(number)
    for number, name in re.findall(r"\| (\d+) \| `(\w+)` \|", (harness.ROOT / "docs/reference/limits.md").read_text())
}
DEVICES, DIMS, RANK = (DOCUMENTED[name] for name in ("MAX_DEVICES", "DRYDOCK_MAX_DIMS", "DRYDOCK_MAX_RANK"))


def test_the_header_and_the_writer_have_the_manuals_ranks():
    header = (harness.RUNTIME / "include/drydock.h").read_text()
    assert dict(re.findall(r"#define DRYDOCK_MAX_(DIMS|RANK) (\d+)", header)) == {"DIMS": str(DIMS), "RANK": str(RANK)}
    assert (MAX_RANK, records.DESCRIPTOR_RANK) == (DIMS, RANK)


def add_on(bundle, kind, backend, device):
    x = kind(128, backend=backend, device=device)
    drydock.load(bundle).add[(1,)](x, x, x, 128, 128)


@pytest.fixture
def for_both_vendors(built):
    targets = [word for target in ("sm_80", "sm_86", "sm_90", "gfx942") for word in ("--target", target)]
    return built(harness.SCRIPTS / "vector_add.py", *targets)


@pytest.mark.parametrize(
    ("kind", "backend"),
    [
        pytest.param(kind, backend, marks=pytest.mark.devices(",".join([target] * (DEVICES + 1))))
        for kind, backend, target in [
            (ExchangeArray, "cuda", "sm_90"),
            (InterfaceArray, "cuda", "sm_90"),  # whose device the driver gives
            (ExchangeArray, "hip", "gfx942"),
        ]
    ],
)
def test_the_last_device(for_both_vendors, log, refusal, kind, backend):
    capped(add_on, for_both_vendors, kind, backend, DEVICES - 1)
    assert [launch.device for launch in log.launches] == [DEVICES - 1]
    message = refusal(lambda: capped(add_on, for_both_vendors, kind, backend, DEVICES))
    assert f"device {DEVICES} is not between 0 and {DEVICES - 1}" in message


@pytest.fixture
def doubling(sampler, tmp_path):
    """Its function `double` gives x + x, for an x whose last axis alone is longer than 1."""
    contents, emitter = read_bundle(sampler), Emitter(1)
    (add,) = (kernel for kernel in contents.kernels if kernel.name == "add")
    zero, one, size, n = (*map(emitter.register, (0, 1, 4096)), emitter.register(Variable(0)))
    tensor = IOSpec(ValueKind.TENSOR, "fp32", (*[one] * (DIMS - 1), n), (*[n] * (DIMS - 1), one))
    x, out = (Operand(ValueKind.POINTER, register=zero, dtype="fp32", memory=memory, size=size) for memory in (0, 1))
    operands = (x, x, out, Operand(ValueKind.INT, register=n), Operand(ValueKind.CONSTANT, to_value(1024)))
    launch = Launch(add.qualified_name, operands, (), (one, one, one), "")
    result, operations = replace(tensor, memory=1, offset=zero, size=size), tuple(emitter.operations)
    region = Region(((1, 1024),), operations, (((launch,),),), (result,), zero)
    plan = Plan("sm_90", (Dimension("n", 1, 1024, 0, DIMS - 1),), operations, (tensor,), (region,))
    parameters = TreeSpec("dict", items=(TreeSpec("port"),), keys=("x",))
    function = Function("double", "", ("x",), ("result",), parameters, 1, TreeSpec("port"), (plan,))
    write_bundle(tmp_path / "double.dock", replace(contents, kernels=(add,), functions=(function,)))
    return tmp_path / "double.dock"


def doubled_shape(bundle, rank):
    return drydock.load(bundle).double(ExchangeArray((*[1] * (rank - 1), 1024))).shape


def test_the_rank_of_a_functions_tensor(doubling, log, refusal):
    assert capped(doubled_shape, doubling, DIMS) == (*[1] * (DIMS - 1), 1024)
    assert log.last.parameters[3] == struct.pack("<i", 1024)
    message = refusal(lambda: capped(doubled_shape, doubling, DIMS + 1))
    assert f"x is fp32 of rank {DIMS + 1}, but was declared as fp32 of rank {DIMS}" in message


@pytest.fixture
def highest_rank(built):
    return built(Path(__file__).parent / "scripts/highest_rank.py", "--exact-only")


def increment(bundle, rank):
    x, block = ExchangeArray((7, 2, 3, 4, 5, 32)[-rank:]), (1, 1, 1, 1, 2, 32)[-rank:]
    drydock.load(bundle).increment[(1,)](SimpleNamespace(base=x, shape=x.shape, strides=x.strides, block_shape=block))


def test_the_rank_of_a_descriptor(highest_rank, log, refusal):
    capped(increment, highest_rank, RANK)
    found = recording.TensorMap.decode(log.last.parameters[0])
    assert (found.shape, found.strides, found.box) == ((32, 5, 4, 3, 2), (128, 640, 2560, 7680), (32, 2, 1, 1, 1))
    assert "argument tile is a descriptor" in refusal(lambda: capped(increment, highest_rank, RANK + 1))
