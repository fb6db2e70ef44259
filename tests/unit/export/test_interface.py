from dataclasses import replace

import pytest

from drydock.bundle import read_bundle
from drydock.export.interface import Fixed, Tuned, TypeKind, interfaces
from drydock.schema.constants import to_value
from drydock.schema.kernel import Argument, ArgumentFlag, Config, Contents, Guard, GuardKind, Option
from drydock.schema.values import OMITTED


def constant(value):
    return Guard(GuardKind.CONSTANT, value=to_value(value))


def integer(dtype):
    return Guard(GuardKind.INTEGER, dtype)


def pointer(dtype):
    return Guard(GuardKind.POINTER, dtype) if dtype else constant(None)


def pair(*items, fields=0):
    return Guard(GuardKind.TUPLE, items=items, fields=fields)


@pytest.fixture(scope="module")
def interface(zoo):
    """Takes each variant's guards, or its guards and other fields. Arguments in capitals are constexprs."""
    kernel = read_bundle(zoo).kernels[0]

    def make(names, *rows, default=OMITTED):
        arguments = tuple(Argument(name, ArgumentFlag(name.isupper()), default) for name in names.split())
        rows = [row if isinstance(row, dict) else {"guards": row} for row in rows]
        variants = tuple(replace(kernel.variants[0], **row) for row in rows)
        return interfaces(Contents((replace(kernel, arguments=arguments, variants=variants),)))[0]

    return make


@pytest.mark.parametrize(
    ("guards", "kind", "optional"),
    [
        ([constant(1)], TypeKind.INT, False),
        ([constant(1), integer("i32"), integer("i64")], TypeKind.INT, False),
        ([integer("u32")], TypeKind.INT, False),
        ([constant(1), integer("u64")], TypeKind.UINT, False),
        ([integer("i32"), integer("u64")], TypeKind.ANY, False),
        ([integer("i32"), integer("u1")], TypeKind.ANY, False),
        ([integer("i32"), Guard(GuardKind.FLOAT, "fp32")], TypeKind.ANY, False),
        ([integer("i32"), constant(None)], TypeKind.INT, True),
        ([pointer("fp32"), constant(None)], TypeKind.POINTER, True),
        ([pointer("fp32"), integer("i32"), constant(None)], TypeKind.ANY, False),
        ([constant((1, 1)), pair(integer("i32"), constant(1)), constant(None)], TypeKind.TUPLE, True),
        ([pair(integer("i32")), pair(integer("i32"), integer("i32"))], TypeKind.ANY, False),
        ([pair(integer("i32"), fields=1), pair(integer("i32"), fields=2)], TypeKind.ANY, False),
    ],
)
def test_an_arguments_type_covers_every_variant(interface, guards, kind, optional):
    (parameter,) = interface("x", *((guard,) for guard in guards)).parameters
    assert (parameter.type.kind, parameter.type.optional) == (kind, optional)


def test_constexprs_that_python_holds_equal_still_vary(interface):
    found = interface("A B", (constant(1), constant(1)), (constant(1), constant(1.0)), default=to_value(1))
    assert found.arguments[0] == Fixed("A", to_value(1))
    assert found.arguments[1].type.kind == TypeKind.ANY


def test_a_heuristics_only_value_is_never_filled_in(interface):
    found = interface("EVEN", (constant(True),), default=to_value(True))
    argument = replace(found.kernel.arguments[0], flags=ArgumentFlag.CONSTEXPR | ArgumentFlag.COMPUTED)
    computed = replace(found.kernel, arguments=(argument,))
    assert not found.parameters
    assert [one.computed for one in interfaces(Contents((computed,)))[0].parameters] == [True]


def test_an_argument_is_tuned_only_if_omitting_it_reaches_every_variant(interface):
    rows = ({"guards": (constant(64),), "config": Config((to_value(64),))}, (constant(32),))
    assert interface("BLOCK", *rows, default=to_value(32)).arguments == (Tuned("BLOCK"),)
    assert [one.type.kind for one in interface("BLOCK", *rows).parameters] == [TypeKind.ANY]


def test_dtypes_that_vary_in_step_share_a_group(interface):
    rows = [(None, "fp16", "fp16", "fp32", "i32"), ("bf16",) * 4 + ("i32",), ("fp16",) * 4 + ("i32",)]
    found = interface("bias x y out index", *(tuple(map(pointer, row)) for row in rows))
    assert [one.type.group for one in found.parameters] == [0, 0, 0, 1, None]
    assert found.combinations == (("fp16", "fp32"), ("bf16", "bf16"), ("fp16", "fp16"))


def test_an_option_is_a_parameter_only_where_nothing_else_decides(interface):
    def variant(guard, warps, **more):
        return {"guards": (guard,), "options": (Option("num_warps", to_value(warps), warps != 4),), **more}

    def options(name, *rows):
        return [option.name for option in interface(name, *rows).options]

    assert options("BLOCK", variant(constant(64), 4), variant(constant(64), 8)) == ["num_warps"]
    assert options("n", variant(constant(1), 2), variant(integer("i32"), 8)) == ["num_warps"]
    assert options("BLOCK", variant(constant(64), 4), variant(constant(128), 8)) == []
    assert options("x", variant(pointer("fp16"), 4), variant(pointer("fp32"), 8)) == []
    assert options("BLOCK", variant(constant(64), 4), variant(constant(64), 8, target="sm_80")) == []


def test_alternatives_may_each_have_several_dtypes(interface):
    guards = [*map(pointer, ("fp16", "fp32")), *(pair(pointer(dtype)) for dtype in ("fp16", "fp32", "bf16"))]
    (parameter,) = interface("x", *((guard,) for guard in guards)).parameters
    plain, nested = parameter.type.alternatives
    assert (plain.dtypes, nested.items[0].dtypes) == (("fp16", "fp32"), ("bf16", "fp16", "fp32"))
