"""The typed signature of a kernel, which each host then spells in its own language.

Each declared argument has one of three roles:

    Parameter  The caller passes it, and the guards check it, even if only one value was built.
    Fixed      The wrapper passes the one value that was built, because no example chose it: it is the declared default,
               or there is no default and the host code writes that literal at every launch.
    Tuned      The wrapper passes "omitted", and the runtime takes it from the autotune config that it selects.

"Every launch" means each that ran, and each other `kernel[grid](...)` in the same file.

An option is a parameter if it may change a result and is not at its default, or if nothing else tells two variants
apart.

Types are as wide as the runtime's own, which refuses a value that the binary cannot hold. So a wrapper never narrows,
and never chooses a variant.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum

from drydock import _native
from drydock.schema.function import PLAN_KERNEL_PREFIX
from drydock.schema.kernel import Argument, ArgumentFlag, Contents, Guard, GuardFlag, GuardKind, Kernel, Variant
from drydock.schema.values import NONE, OMITTED, Kind, Value


class TypeKind(Enum):
    BOOL = "bool"
    INT = "int"  # 64 bits and signed, whatever width the binary takes
    UINT = "uint"  # 64 bits, only where a variant takes values from 2**63 up and none takes a negative one
    FLOAT = "float"  # a double
    TEXT = "text"  # a string, or the name of a dtype ("fp16"), a function ("relu") or another object
    POINTER = "pointer"
    DESCRIPTOR = "descriptor"
    TUPLE = "tuple"  # of one length in all variants
    NONE = "none"  # only as an item of a tuple that is always None
    ANY = "any"  # no one type fits, or the caller may omit it: the runtime's own tagged argument


@dataclass(frozen=True)
class Type:
    kind: TypeKind
    optional: bool = False  # a variant takes None here; never set for ANY or NONE
    dtypes: tuple[str, ...] = ()  # of a pointer or descriptor: all that were built, sorted
    group: int | None = None  # with several dtypes, the column of `Interface.combinations` that gives this one's
    sized: bool = False  # on some target, every variant needs the size of this pointer's allocation
    blocks: tuple[tuple[int, ...], ...] = ()  # of a descriptor: the block shapes that were built
    items: tuple["Type", ...] = ()  # of a tuple
    choices: tuple[Value, ...] = ()  # if only certain constants were built, those; for documentation
    alternatives: tuple["Type", ...] = ()  # the types that made it ANY


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Type
    computed: bool = False  # the caller must work out what the script's heuristic would
    tuned: bool = False  # the caller may omit it, and so leave it to the autotune config


@dataclass(frozen=True)
class Fixed:
    name: str
    value: Value


@dataclass(frozen=True)
class Tuned:
    name: str


@dataclass(frozen=True)
class Interface:
    """`name` is the Python name, followed by `_` and 8 digits of the id if several kernels have it. Like every name
    here it is not yet spelt for a language. `lookup` is what `drydock_find_kernel` takes.

    `arguments` are in declared order, as `drydock_launch` takes them; `options` go in its settings, by name.
    `constants` are what `drydock_variant_constant` gives for every variant: constexprs and tuned arguments.

    Pointers and descriptors whose dtype varies in step share a `group`, which is one generic type. `combinations` has
    a row for each set of dtypes that was built and a column for each group, with None where its arguments were None.
    It is empty if no dtype varies.
    """

    kernel: Kernel
    name: str
    lookup: str
    arguments: tuple[Parameter | Fixed | Tuned, ...]
    options: tuple[Parameter, ...]
    constants: tuple[Parameter, ...]
    combinations: tuple[tuple[str | None, ...], ...]

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """What the caller passes, in order. An option may have the same name as an argument."""
        return (*(argument for argument in self.arguments if isinstance(argument, Parameter)), *self.options)


_Column = Sequence[Guard | None]  # one argument's guard in each variant; None where an enclosing tuple was None
_Dtypes = tuple[str | None, ...]

_CONSTANT_KINDS = {
    Kind.OMITTED: TypeKind.ANY,
    Kind.NONE: TypeKind.NONE,
    Kind.BOOL: TypeKind.BOOL,
    Kind.INT: TypeKind.INT,
    Kind.UINT: TypeKind.UINT,
    Kind.FLOAT: TypeKind.FLOAT,
    Kind.STRING: TypeKind.TEXT,
    Kind.SYMBOL: TypeKind.TEXT,
    Kind.TUPLE: TypeKind.TUPLE,
}


def _constant(value: Value) -> Guard:
    return Guard(GuardKind.CONSTANT, value=value)


def _kind_of(guard: Guard) -> TypeKind:
    if guard.kind == GuardKind.CONSTANT:
        return _CONSTANT_KINDS[guard.value.kind]
    if guard.kind == GuardKind.INTEGER:
        return {"u1": TypeKind.BOOL, "u64": TypeKind.UINT}.get(guard.dtype, TypeKind.INT)
    return TypeKind[guard.kind.name]


def _items(guard: Guard) -> tuple[Guard, ...]:
    return tuple(map(_constant, guard.value.items)) if guard.kind == GuardKind.CONSTANT else guard.items


def _takes_negatives(guard: Guard) -> bool:
    return guard.value.number < 0 if guard.kind == GuardKind.CONSTANT else guard.dtype.startswith("i")


def _structure(guard: Guard) -> object:
    kind = _kind_of(guard)
    return (len(_items(guard)), guard.fields or guard.value.number) if kind == TypeKind.TUPLE else kind


def _common_kind(guards: Sequence[Guard]) -> TypeKind:
    kinds = set(map(_kind_of, guards))
    if kinds == {TypeKind.INT, TypeKind.UINT} and not any(map(_takes_negatives, guards)):
        return TypeKind.UINT
    if kinds == {TypeKind.TUPLE} and len(set(map(_structure, guards))) > 1:
        return TypeKind.ANY
    return TypeKind.ANY if len(kinds) > 1 else next(iter(kinds), TypeKind.NONE)


class _TypeInference:
    """Infers the types of one kernel's arguments, and groups the pointers whose dtypes vary together."""

    def __init__(self, targets: Sequence[str] = ()) -> None:
        self._targets = targets  # of each row of a column
        self.groups: list[_Dtypes] = []

    def _needs_size(self, column: _Column) -> bool:
        pointers = [
            (target, guard)
            for target, guard in zip(self._targets, column, strict=False)
            if guard and guard.kind == GuardKind.POINTER
        ]
        free = {(target, guard.dtype) for target, guard in pointers if not guard.flags & GuardFlag.UNDER_2_GIB}
        return any((target, guard.dtype) not in free for target, guard in pointers)

    def _group(self, dtypes: _Dtypes) -> int:
        for index, group in enumerate(self.groups):
            pairs = list(zip(group, dtypes, strict=True))
            if all(new in (None, old) for old, new in pairs):
                return index
            if all(old in (None, new) for old, new in pairs):
                self.groups[index] = dtypes
                return index
        self.groups.append(dtypes)
        return len(self.groups) - 1

    def type_of(self, column: _Column) -> Type:
        guards = [guard for guard in column if guard]
        present = [guard for guard in guards if _kind_of(guard) != TypeKind.NONE]
        kind = _common_kind(present)
        all_constant = all(guard.kind == GuardKind.CONSTANT for guard in guards)
        found = Type(
            kind,
            optional=len(present) < len(guards) and kind not in (TypeKind.ANY, TypeKind.NONE),
            choices=tuple(dict.fromkeys(one.value for one in guards if one.value != OMITTED)) if all_constant else (),
        )
        if kind == TypeKind.ANY and not all_constant:
            structures = dict.fromkeys(map(_structure, guards))
            columns = [[guard for guard in guards if _structure(guard) == structure] for structure in structures]
            return replace(found, alternatives=tuple(_TypeInference().type_of(one) for one in columns))
        if kind == TypeKind.TUPLE:
            rows = [_items(guard) if guard else () for guard in column]
            items = [[row[at] if row else None for row in rows] for at in range(len(_items(present[0])))]
            return replace(found, items=tuple(map(self.type_of, items)))
        if kind not in (TypeKind.POINTER, TypeKind.DESCRIPTOR):
            return found
        dtypes = tuple(sorted({guard.dtype for guard in present}))
        group = self._group(tuple((guard and guard.dtype) or None for guard in column)) if len(dtypes) > 1 else None
        blocks = sorted({guard.value.plain for guard in present}) if kind == TypeKind.DESCRIPTOR else []
        return replace(found, dtypes=dtypes, group=group, sized=self._needs_size(column), blocks=tuple(blocks))


def _config_value(variant: Variant, index: int) -> Value:
    return variant.config.values[index] if variant.config else OMITTED


def _has_number(value: Value) -> bool:
    return value.kind in (Kind.BOOL, Kind.INT) or any(map(_has_number, value.items))


def _may_fill_in(kernel: Kernel, argument: Argument, value: Value) -> bool:
    if _has_number(value) and not argument.flags & ArgumentFlag.CONSTEXPR:  # Triton folded it because it was 1
        return False
    if argument.default == OMITTED:
        return kernel.literals.get(argument.name, False)
    # An integer that the host code worked out from a size may have equalled the default by chance.
    return value == argument.default and (value.kind != Kind.INT or kernel.literals.get(argument.name, True))


def _role(kernel: Kernel, index: int, inference: _TypeInference) -> Parameter | Fixed | Tuned:
    argument, guards = kernel.arguments[index], [variant.guards[index] for variant in kernel.variants]
    if argument.flags & ArgumentFlag.COMPUTED:
        return Parameter(argument.name, inference.type_of(guards), computed=True)
    is_constexpr = bool(argument.flags & ArgumentFlag.CONSTEXPR)
    tuned = [_config_value(variant, index) for variant in kernel.variants]
    if any(value != OMITTED for value in tuned):
        all_filled = all(
            value != OMITTED or (is_constexpr and guard.value == argument.default)
            for value, guard in zip(tuned, guards, strict=True)
        )
        # A heuristic may depend on a tuned value, as EVEN_K does on BLOCK_K, so the caller must be able to pass it.
        has_heuristic = any(other.flags & ArgumentFlag.COMPUTED for other in kernel.arguments)
        if all_filled and not (has_heuristic and len(set(tuned)) > 1):
            return Tuned(argument.name)
        return Parameter(
            argument.name, Type(TypeKind.ANY, choices=_TypeInference().type_of(guards).choices), tuned=True
        )
    first = guards[0]
    has_one_value = all(guard.kind == GuardKind.CONSTANT and guard.value == first.value for guard in guards)
    if has_one_value and _may_fill_in(kernel, argument, first.value):
        return Fixed(argument.name, first.value)
    return Parameter(argument.name, inference.type_of(guards))


def _overlap_key(argument: Argument, guard: Guard) -> object:
    """A key that is equal for two guards if one value might satisfy both."""
    if argument.flags & ArgumentFlag.CONSTEXPR:
        return guard.value
    kind = _kind_of(guard)
    if kind == TypeKind.TUPLE:
        return tuple(_overlap_key(argument, item) for item in _items(guard))
    return (
        "number"
        if kind in (TypeKind.BOOL, TypeKind.INT, TypeKind.UINT, TypeKind.FLOAT)
        else (kind, guard.dtype, guard.value)
    )


def _options(kernel: Kernel) -> Iterator[Parameter]:
    overlapping: dict[object, list[Variant]] = defaultdict(list)
    for variant in kernel.variants:
        key = tuple(map(_overlap_key, kernel.arguments, variant.guards))
        overlapping[variant.target, key].append(variant)
    chosen = {option.name for variant in kernel.variants for option in variant.options if option.chosen}
    undecided = chosen - {*_native.TUNING_OPTIONS.split(), *(argument.name for argument in kernel.arguments)}
    for variants in overlapping.values():
        options = {option for variant in variants for option in variant.options}
        undecided |= {
            one.name
            for one in options
            if one.chosen and any(other.name == one.name and other.value != one.value for other in options)
        }
    for name in sorted(undecided):
        values = [
            next((option.value for option in variant.options if option.name == name), OMITTED)
            for variant in kernel.variants
        ]
        yield Parameter(name, _TypeInference().type_of([_constant(value) for value in values]))


def _constants(kernel: Kernel) -> Iterator[Parameter]:
    for index, argument in enumerate(kernel.arguments):
        if argument.flags & ArgumentFlag.CONSTEXPR:
            guards = [variant.guards[index] for variant in kernel.variants]
            values = [guard.value if guard.kind == GuardKind.CONSTANT else OMITTED for guard in guards]
        else:
            values = [_config_value(variant, index) for variant in kernel.variants]
        if OMITTED not in values:
            found = _TypeInference().type_of([_constant(value) for value in values])
            yield Parameter(
                argument.name, Type(TypeKind.ANY, choices=(NONE,)) if found.kind == TypeKind.NONE else found
            )


def _interface(kernel: Kernel, is_unique: bool) -> Interface:
    inference = _TypeInference([variant.target for variant in kernel.variants])
    arguments = tuple(
        replace(role, type=Type(TypeKind.ANY, choices=(NONE,)))
        if isinstance(role, Parameter) and role.type.kind == TypeKind.NONE
        else role
        for role in (_role(kernel, index, inference) for index in range(len(kernel.arguments)))
    )
    return Interface(
        kernel,
        name=kernel.name if is_unique else f"{kernel.name}_{kernel.id[:8]}",
        lookup=kernel.name if is_unique else kernel.qualified_name,
        arguments=arguments,
        options=tuple(_options(kernel)),
        constants=tuple(_constants(kernel)),
        combinations=tuple(dict.fromkeys(zip(*inference.groups, strict=True))),
    )


def leaves(name: str, typ: Type, is_typed: Callable[[Type], bool]) -> Iterator[tuple[str, Type]]:
    """The parameters of one argument, in a language with no tuples: a tuple that it can type has one for each item."""
    if typ.kind == TypeKind.TUPLE and is_typed(typ):
        for index, item in enumerate(typ.items):
            yield from leaves(f"{name}_{index}", item, is_typed)
    else:
        yield name, typ


def own_kernels(contents: Contents) -> list[Kernel]:
    """The script's kernels, without the copy kernel."""
    return [one for one in contents.kernels if not (contents.functions and one.name.startswith(PLAN_KERNEL_PREFIX))]


def interfaces(contents: Contents) -> list[Interface]:
    """The interfaces of the script's own kernels, in the bundle's order."""
    counts = Counter(kernel.name for kernel in contents.kernels)
    return [_interface(kernel, counts[kernel.name] == 1) for kernel in own_kernels(contents)]
