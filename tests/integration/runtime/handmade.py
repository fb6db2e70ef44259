"""Tables that no small script would give, over the real binaries of plain_kernels.py."""

import random
from dataclasses import replace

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
from drydock.schema.kernel import (
    Argument,
    ArgumentFlag,
    Blob,
    Config,
    Contents,
    Guard,
    GuardFlag,
    GuardKind,
    Option,
    Win,
)
from drydock.schema.values import OMITTED, Kind, Value

TARGETS = ("sm_90", "gfx942")
LEAST, MOST = -(2**63), 2**63 - 1


def _function(name, inputs, outputs, plan):
    parameters = TreeSpec("dict", items=(TreeSpec("port"),) * len(inputs), keys=inputs)
    result = TreeSpec("tuple", items=(TreeSpec("port"),) * len(outputs))
    plans = tuple(replace(plan, target=target) for target in TARGETS)
    return Function(name, "handmade.py:1", inputs, outputs, parameters, len(inputs), result, plans)


def scale_then(name, first, second, tall=False, options=()):
    """`name(x, gain)` launches two kernels over x's size, so nothing for an empty x."""
    n, gain, zero, one = range(4)
    constants = (Operation(Opcode.CONSTANT), Operation(Opcode.CONSTANT, constant=1))
    operands = (
        Operand(ValueKind.POINTER, register=zero, dtype="fp32"),
        Operand(ValueKind.INT, register=n),
        Operand(ValueKind.FLOAT, register=gain),
    )
    launches = [
        Launch(f"{first.name}@{first.id}", operands, (), (n, one, one), "handmade.py:2"),
        Launch(
            f"{second.name}@{second.id}", operands, options, (one, n, one) if tall else (n, one, one), "handmade.py:3"
        ),
    ]
    bounds = ((0, 10**6), (LEAST, MOST))
    region = Region(bounds, constants, tuple(((launch,),) for launch in launches), workspace=zero)
    dimensions = (Dimension("n", *bounds[0], input=0), Dimension("gain", *bounds[1], input=1))
    inputs = (IOSpec(ValueKind.TENSOR, "fp32", (n,), (one,)), IOSpec(ValueKind.FLOAT, offset=gain))
    return _function(name, ("x", "gain"), (), Plan("", dimensions, constants, inputs, (region,)))


def _arithmetic(code):
    """`code(a, b)` returns that operation's result."""
    bounds = ((LEAST, MOST),) * 2
    operations = (Operation(code, 0, 1), Operation(Opcode.CONSTANT))
    region = Region(bounds, operations, outputs=(IOSpec(ValueKind.INT, offset=2),), workspace=3)
    dimensions = tuple(Dimension(name, LEAST, MOST, input=index) for index, name in enumerate("ab"))
    inputs = (IOSpec(ValueKind.INT, offset=0), IOSpec(ValueKind.INT, offset=1))
    return _function(code.name.lower(), ("a", "b"), ("result",), Plan("", dimensions, (), inputs, (region,)))


def plans(plain):
    scale, by_half = plain["scale"], plain["scale_by_half"]

    def changed(name, change):
        return replace(scale, name=name, variants=tuple(map(change, scale.variants)))

    def with_contract(name, **fields):
        return changed(name, lambda variant: replace(variant, contract=replace(variant.contract, **fields)))

    def wanting_multiples(variant):
        x, n, gain = variant.guards
        return replace(variant, guards=(x, replace(n, divisor=16), gain))

    def with_warps(variant, warps):
        option = Option("num_warps", to_value(warps), chosen=warps != 4)
        return replace(variant, options=(option,), contract=replace(variant.contract, shared=warps))

    either = replace(
        scale, name="either", variants=[with_warps(one, warps) for one in scale.variants for warps in (4, 2)]
    )
    seconds = [
        scale,
        by_half,
        with_contract("scratch", scratch_per_program=128, scratch_alignment=128),
        with_contract("cooperative", cooperative=True),
        changed("multiples", wanting_multiples),
        changed("unloadable", lambda variant: replace(variant, binary=Blob.of(bytes(256)), ptx=None)),
    ]
    functions = [
        *(scale_then(f"then_{second.name}", scale, second) for second in seconds),
        scale_then("then_with_options", either, either, options=(("num_warps", to_value(2)),)),
        scale_then("then_tall", scale, scale, tall=True),
        *map(_arithmetic, (Opcode.ADD, Opcode.MULTIPLY, Opcode.FLOOR_DIVIDE, Opcode.MODULO, Opcode.POWER)),
    ]
    return Contents((*seconds, either), functions=tuple(functions))


def _constant(value):
    return Guard(GuardKind.CONSTANT, value=value if isinstance(value, Value) else to_value(value))


def _random_kernel(scale, name, pick):
    """Beside the binary's own arguments it has `extra`, whose guards are of any kind, and MODE."""
    declared, small = GuardFlag.DECLARED, GuardFlag.UNDER_2_GIB
    usual = [
        Guard(GuardKind.INTEGER, dtype, GuardFlag(flags), divisor)
        for dtype in ("i32", "i64")
        for flags in (0, declared)
        for divisor in (1, 16)
    ]
    unusual = [
        *(Guard(GuardKind.INTEGER, dtype, declared) for dtype in ("u1", "i8", "u8", "i16", "u32", "u64")),
        *(Guard(GuardKind.INTEGER, "i32", divisor=divisor) for divisor in (2, 8, 64)),
        Guard(GuardKind.INTEGER, "u1"),
        Guard(GuardKind.INTEGER, "u64"),
    ]
    divisors = pick.choice([(1, 16)] * 7 + [(1, 16, 128)])
    pointers = [
        Guard(GuardKind.POINTER, dtype, GuardFlag(flags), divisor)
        for dtype in ("fp32", "fp16")
        for flags in (0, small)
        for divisor in divisors
    ]
    floats = [Guard(GuardKind.FLOAT, "fp32", GuardFlag(flags)) for flags in (0, declared)]
    modes = [
        *map(_constant, ("relu", "relu_and_more", 0, 1, True, 1.0, None)),
        _constant(Value(Kind.SYMBOL, text="relu@f0")),
    ]
    sizes = usual + pick.sample(unusual, pick.choice([0, 1, 1])) * 4
    extras = [*pick.sample([*usual, *pointers, *floats], 3), _constant(1), _constant(None)]
    extras += pick.sample([*unusual, _constant(0.5), _constant(32), _constant(False)], pick.choice([0, 0, 2]))
    modes, is_tuned = pick.sample(modes, 2), pick.random() < 0.4
    arguments = (
        *scale.arguments[:2],
        replace(scale.arguments[2], default=pick.choice([OMITTED, to_value(1.5)])),
        Argument("extra", ArgumentFlag(0), to_value(None)),
        Argument("MODE", ArgumentFlag.CONSTEXPR, modes[0].value),
    )

    def key():
        return (OMITTED, to_value(pick.choice([16, 32, 1001])), OMITTED, OMITTED, OMITTED)

    def variant(model, number):
        mode = pick.choice(modes)
        guards = (pick.choice(pointers), pick.choice(sizes), pick.choice(floats), pick.choice(extras), mode)
        config = Config(
            (*[OMITTED] * 4, mode.value),
            keys=pick.choice([None, None, (key(),)]),
            pre_hook=pick.random() < 0.1,
            wins=pick.choice([(), (Win("another GPU", key()),)]),
        )
        warps = pick.choice([4, 4, 2, 8])
        return replace(
            model,
            guards=guards,
            options=(Option("num_warps", to_value(warps), chosen=warps != 4),),
            config=config if is_tuned else None,
            contract=replace(model.contract, shared=number),
        )

    variants = tuple(variant(model, number) for model in scale.variants for number in range(30))
    return replace(scale, name=name, arguments=arguments, variants=variants)


def random_kernels(plain, count):
    pick = random.Random(8)
    return Contents(tuple(_random_kernel(plain["scale"], f"kernel_{number}", pick) for number in range(count)))
