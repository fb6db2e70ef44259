"""One kernel as the block of tables that the runtime reads in place."""

from collections.abc import Callable, Sequence

from drydock import _native
from drydock.bundle import records
from drydock.bundle.records import Piece, Table, VariantFlag, VariantRecord
from drydock.model.errors import DrydockError
from drydock.model.kernel import Guard, GuardKind, Kernel, Param, Variant
from drydock.model.target import backend_of
from drydock.model.values import DTYPES, OMITTED, Kind, Value

_OFTEN_GIVEN = ("num_warps", "num_stages", "num_ctas")  # first, since the runtime finds options by a scan


class Strings:
    def __init__(self) -> None:
        self.data = bytearray(1)
        self._offsets = {"": 0}

    def add(self, text: str) -> int:
        if text not in self._offsets:
            self._offsets[text] = len(self.data)
            self.data += text.encode(errors="backslashreplace") + b"\0"
        return self._offsets[text]


def within_limit(owner: str, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise DrydockError(f"{owner} has {count} {what}, and a bundle holds at most {limit}. Split it up.")


def _tuple_of(items: Sequence[Value]) -> Value:
    return Value(Kind.TUPLE, items=tuple(items))


class _Encoder:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.strings = Strings()
        self.rows: dict[Table, list[bytes]] = {table: [] for table in Table}
        self._runs: dict[tuple[Table, tuple[bytes, ...]], int] = {}
        self._values: dict[Value, int] = {}
        names = {option.name for variant in kernel.variants for option in variant.options}
        self.option_names = [name for name in _OFTEN_GIVEN if name in names] + sorted(names - set(_OFTEN_GIVEN))

    def limit(self, count: int, limit: int, what: str) -> None:
        within_limit(f"kernel {self.kernel.name}", count, limit, what)

    def append(self, table: Table, rows: Sequence[bytes]) -> int:
        self.rows[table] += rows
        return len(self.rows[table]) - len(rows)

    def run(self, table: Table, rows: Sequence[bytes]) -> int:
        """Where these rows begin. Equal runs are stored once."""
        key = (table, tuple(rows))
        if key not in self._runs:
            self._runs[key] = self.append(table, rows)
        return self._runs[key]

    def value_row(self, value: Value, depth: int = 0) -> bytes:
        if value.kind == Kind.TUPLE:
            self.limit(depth + 1, _native.MAX_NESTING, "levels of tuples")
            first = self.append(Table.VALUES, [self.value_row(item, depth + 1) for item in value.items])
            return records.VALUE.pack(value.kind, value.number, first, len(value.items))
        if value.kind in (Kind.STRING, Kind.SYMBOL):
            size = len(value.text.encode(errors="backslashreplace"))
            return records.VALUE.pack(value.kind, 0, self.strings.add(value.text), size)
        return records.VALUE.pack(value.kind, 0, value.number % 2**64, 0)

    def value(self, value: Value) -> int:
        if value not in self._values:
            before = len(self.rows[Table.VALUES])
            self._values[value] = self.append(Table.VALUES, [self.value_row(value)])
            self.limit(self._values[value] - before, _native.MAX_VALUE_ITEMS, "items in one constant")
        return self._values[value]

    def guard_rows(self, guard: Guard, depth: int = 0) -> list[bytes]:
        self.limit(depth + (guard.kind == GuardKind.TUPLE), _native.MAX_NESTING, "levels of tuples")
        inner = [row for item in guard.items for row in self.guard_rows(item, depth + 1)]
        self.limit(len(inner) + 1, _native.MAX_GUARDS, "arguments and tuple items")
        extra = self.strings.add(guard.layout) if guard.kind == GuardKind.DESCRIPTOR else guard.fields
        shape = (guard.kind, DTYPES.index(guard.dtype), guard.flags, len(inner) + 1, len(guard.items))
        return [records.GUARD.pack(*shape, guard.divisor, self.value(guard.value), extra), *inner]

    def param_row(self, param: Param) -> bytes:
        index = param.dimension
        if encoding := param.tensor_map:
            box = (*encoding.box, 0, 0, 0, 0)[:5]
            row = records.MAP.pack(encoding.swizzle, encoding.element_size, encoding.element_type, encoding.flags, *box)
            index = self.run(Table.MAPS, [row])
        names = (self.strings.add(param.name), self.strings.add(param.type))
        return records.PARAM.pack(param.source, DTYPES.index(param.dtype), param.size, param.guard, index, *names)

    def variant_record(self, variant: Variant) -> VariantRecord:
        contract, config = variant.contract, variant.config
        guards = [row for guard in variant.guards for row in self.guard_rows(guard)]
        self.limit(len(guards), _native.MAX_GUARDS, "arguments and tuple items")
        self.limit(len(contract.params), _native.MAX_PARAMS, "parameters")
        self.limit(sum(bool(param.tensor_map) for param in contract.params), _native.MAX_DESCRIPTORS, "descriptors")
        options = {option.name: option for option in variant.options}
        rows = [options.get(name) for name in self.option_names]
        keys = config.keys if config else None
        flags = {
            VariantFlag.COOPERATIVE: contract.cooperative,
            VariantFlag.DEPENDENT: contract.dependent,
            VariantFlag.ARCH_SPECIFIC: variant.arch_specific,
            VariantFlag.PRE_HOOK: config and config.pre_hook,
            VariantFlag.UNTUNED: config and config.untuned,
        }
        is_cuda = backend_of(variant.target) == "cuda"
        return VariantRecord(
            target=self.strings.add(variant.target),
            triton=self.strings.add(variant.triton),
            symbol=self.strings.add(contract.symbol),
            tier=self.strings.add(variant.tier),
            first_guard=self.run(Table.GUARDS, guards),
            guard_count=len(guards),
            first_param=self.run(Table.PARAMS, [self.param_row(param) for param in contract.params]),
            param_count=len(contract.params),
            options=self.value(_tuple_of([option.value if option else OMITTED for option in rows])),
            config=self.value(_tuple_of(config.values) if config else OMITTED),
            config_keys=self.value(OMITTED if keys is None else _tuple_of([_tuple_of(key) for key in keys])),
            flags=sum(flag for flag, is_set in flags.items() if is_set),
            chosen_options=sum(1 << row for row, option in enumerate(rows) if option and option.chosen),
            backend=0 if is_cuda else 1,
            capability=int(variant.target.removeprefix("sm_")) if is_cuda else 0,
            threads=contract.threads,
            shared=contract.shared,
            static_shared=contract.static_shared,
            cluster_x=contract.cluster[0],
            cluster_y=contract.cluster[1],
            cluster_z=contract.cluster[2],
            scratch_alignment=contract.scratch_alignment,
            scratch_per_program=contract.scratch_per_program,
            binary_driver=variant.binary_driver,
            ptx_driver=variant.ptx_driver,
            registers=variant.registers,
            spill_bytes=variant.spill_bytes,
        )


def encode_kernel(kernel: Kernel, store: Callable[[Variant], tuple[Piece, Piece, Piece]]) -> bytes:
    """`store` puts a variant's binary, PTX and stages in their sections."""
    encoder = _Encoder(kernel)
    encoder.limit(len(kernel.arguments), _native.MAX_ARGUMENTS, "arguments")
    encoder.limit(len(kernel.variants), _native.MAX_VARIANTS, "variants")
    encoder.limit(len(encoder.option_names), _native.MAX_OPTIONS, "options")
    for argument in kernel.arguments:
        row = records.ARGUMENT.pack(encoder.strings.add(argument.name), argument.flags, encoder.value(argument.default))
        encoder.append(Table.ARGUMENTS, [row])
    encoder.append(Table.OPTIONS, [records.OPTION.pack(encoder.strings.add(name)) for name in encoder.option_names])
    for number, variant in enumerate(kernel.variants):
        for win in variant.config.wins if variant.config else ():
            row = records.WIN.pack(number, encoder.strings.add(win.device), encoder.value(_tuple_of(win.key)))
            encoder.append(Table.WINS, [row])
        pieces = [number for piece in store(variant) for number in piece]
        encoder.append(Table.VARIANTS, [records.VARIANT.pack(*encoder.variant_record(variant), *pieces)])
    encoder.append(Table.STRINGS, [bytes(encoder.strings.data)])

    directory, body = records.COUNT.pack(len(Table)), bytearray()
    start = len(directory) + len(Table) * records.TABLE.size
    for table, rows in encoder.rows.items():
        data = b"".join(rows)
        directory += records.TABLE.pack(table, records.REQUIRED, start + len(body), len(data))
        body += data + bytes(-len(data) % 8)
    return directory + body
