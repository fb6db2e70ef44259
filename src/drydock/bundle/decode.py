"""Decodes a kernel's tables into the schema. The runtime has already checked every reference in them."""

from collections.abc import Callable, Mapping, Sequence

from drydock.bundle import records
from drydock.bundle.blocks import BlockReader, dtype_numbered
from drydock.bundle.limits import Budget
from drydock.bundle.records import Piece, Table, VariantFlag, VariantRecord
from drydock.schema.kernel import (
    Argument,
    ArgumentFlag,
    Blob,
    Config,
    Contract,
    Guard,
    GuardFlag,
    GuardKind,
    MapFlag,
    Option,
    Param,
    Source,
    TensorMap,
    Variant,
    Win,
)
from drydock.schema.values import Kind


class KernelDecoder(BlockReader):
    def __init__(
        self,
        tables: Sequence[bytes],
        budget: Budget,
        blob: Callable[[Piece], Blob],
        stages: Callable[[Piece], Mapping[str, bytes]],
    ) -> None:
        super().__init__(tables, budget)
        self._blob = blob
        self._stages = stages
        self._guard = budget.cached(self._read_guard)
        self._guards = budget.cached(self._read_guards)
        self._param = budget.cached(self._read_param)
        self._params = budget.cached(lambda first, count: tuple(map(self._param, range(first, first + count))))
        self._option_names = [self._string(name) for (name,) in records.OPTION.iter_unpack(tables[Table.OPTIONS])]
        facts = (row[3] for row in records.ARGUMENT.iter_unpack(tables[Table.ARGUMENTS]))
        self._read_only = frozenset(index for index, known in enumerate(facts) if known & records.READ_ONLY)

    def arguments(self) -> tuple[Argument, ...]:
        rows = records.ARGUMENT.iter_unpack(self._tables[Table.ARGUMENTS])
        return tuple(Argument(self._string(name), ArgumentFlag(flags), self._value(at)) for name, flags, at, _ in rows)

    def variants(self, name: str) -> tuple[Variant, ...]:
        names = sum(map(len, (name, *self._option_names, *(argument.name for argument in self.arguments()))))
        users = len(self._tables[Table.VARIANTS]) // records.VARIANT.size
        users += len(self._tables[Table.WINS]) // records.WIN.size
        self._budget.spend(names * users)  # a view repeats the names for each variant and win
        wins: dict[int, list[Win]] = {}
        for number, device, key in records.WIN.iter_unpack(self._tables[Table.WINS]):
            wins.setdefault(number, []).append(Win(self._string(device), self._value(key).items))
        rows = enumerate(records.VARIANT.iter_unpack(self._tables[Table.VARIANTS]))
        return tuple(self._variant(row, wins.get(number, ())) for number, row in rows)

    def _read_guards(self, first: int, count: int) -> tuple[Guard, ...]:
        guards, at = [], first
        while at < first + count:
            guard, span = self._guard(at)
            guards.append(guard)
            at += span
        return tuple(guards)

    def _read_guard(self, index: int) -> tuple[Guard, int]:
        row = records.GUARD.unpack_from(self._tables[Table.GUARDS], index * records.GUARD.size)
        kind, dtype, flags, span, _, divisor, value, extra = row
        guard = Guard(
            GuardKind(kind),
            dtype_numbered(dtype),
            GuardFlag(flags),
            divisor,
            self._value(value),
            items=self._read_guards(index + 1, span - 1),
            fields=extra if kind == GuardKind.TUPLE else 0,
            layout=self._string(extra) if kind == GuardKind.DESCRIPTOR else "",
            most=extra if kind == GuardKind.INTEGER else 0,
        )
        return guard, span

    def _read_param(self, row: int) -> Param:
        fields = records.PARAM.unpack_from(self._tables[Table.PARAMS], row * records.PARAM.size)
        source, dtype, size, guard, index, name, type_name = fields
        tensor_map = None
        if source == Source.TENSOR_MAP:
            swizzle, element_size, element_type, flags, *box = records.MAP.unpack_from(
                self._tables[Table.MAPS], index * records.MAP.size
            )
            tensor_map = TensorMap(swizzle, element_size, element_type, MapFlag(flags), tuple(filter(None, box)))
            index = 0
        names = self._string(name), self._string(type_name)
        return Param(*names, size, Source(source), dtype_numbered(dtype), guard, index, tensor_map)

    def _config(self, record: VariantRecord, wins: Sequence[Win]) -> Config | None:
        values, keys = self._value(record.config), self._value(record.config_keys)
        if values.kind == Kind.OMITTED:
            return None
        return Config(
            values.items,
            None if keys.kind == Kind.OMITTED else tuple(key.items for key in keys.items),
            pre_hook=bool(record.flags & VariantFlag.PRE_HOOK),
            untuned=bool(record.flags & VariantFlag.UNTUNED),
            wins=tuple(wins),
        )

    def _variant(self, row: tuple[int, ...], wins: Sequence[Win]) -> Variant:
        record = VariantRecord(*row[:-9])
        binary, ptx, stages = Piece(*row[-9:-6]), Piece(*row[-6:-3]), Piece(*row[-3:])
        options = enumerate(zip(self._option_names, self._value(record.options).items, strict=True))
        contract = Contract(
            symbol=self._string(record.symbol),
            threads=record.threads,
            shared=record.shared,
            params=self._params(record.first_param, record.param_count),
            static_shared=record.static_shared,
            cluster=(record.cluster_x, record.cluster_y, record.cluster_z),
            cooperative=bool(record.flags & VariantFlag.COOPERATIVE),
            dependent=bool(record.flags & VariantFlag.DEPENDENT),
            scratch_per_program=record.scratch_per_program,
            scratch_alignment=record.scratch_alignment,
        )
        return Variant(
            target=self._string(record.target),
            triton=self._string(record.triton),
            tier=self._string(record.tier),
            guards=self._guards(record.first_guard, record.guard_count),
            options=tuple(
                Option(name, value, bool(record.chosen_options >> bit & 1))
                for bit, (name, value) in options
                if value.kind != Kind.OMITTED
            ),
            config=self._config(record, wins),
            contract=contract,
            binary=self._blob(binary),
            arch_specific=bool(record.flags & VariantFlag.ARCH_SPECIFIC),
            binary_driver=record.binary_driver,
            ptx=self._blob(ptx) if ptx.size else None,
            ptx_driver=record.ptx_driver,
            registers=record.registers,
            spill_bytes=record.spill_bytes,
            stages=self._stages(stages) if stages.size else {},
            read_only=self._read_only,
        )
