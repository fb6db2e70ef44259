"""Encodes one kernel as the block of tables that the runtime reads in place."""

from collections.abc import Callable, Sequence

from drydock import _native
from drydock.bundle import limits, records
from drydock.bundle.blocks import BlockWriter, backend_and_capability, tuple_of
from drydock.bundle.records import Piece, Table, VariantFlag, VariantRecord
from drydock.schema.dtypes import DTYPES
from drydock.schema.kernel import Guard, GuardFlag, GuardKind, Kernel, Option, Param, Variant
from drydock.schema.stages import EDITED_TIER
from drydock.schema.values import OMITTED, Value

_COMMON_OPTIONS = ("num_warps", "num_stages", "num_ctas")  # first, since the runtime finds options by a scan


def _item_count(value: Value) -> int:
    return len(value.items) + sum(map(_item_count, value.items))


class _Encoder(BlockWriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(f"kernel {kernel.name}", len(Table))
        names = {option.name for variant in kernel.variants for option in variant.options}
        self._key_items: dict[int, int] = {}  # by value
        self._all_key_items = 0
        self.option_names = [name for name in _COMMON_OPTIONS if name in names] + sorted(names - set(_COMMON_OPTIONS))

    def guard_rows(self, guard: Guard, depth: int = 0) -> list[bytes]:
        self.limit(depth + (guard.kind == GuardKind.TUPLE), _native.MAX_NESTING, "levels of tuples")
        inner = [row for item in guard.items for row in self.guard_rows(item, depth + 1)]
        self.limit(len(inner) + 1, _native.MAX_GUARDS, "arguments and tuple items")
        extra = guard.fields or guard.most
        if guard.most or guard.flags & GuardFlag.NOT_ONE:
            self.markers.add(records.INTEGER_LIMITS)
        if guard.kind == GuardKind.DESCRIPTOR:
            self.limit(len(guard.value.items), records.DESCRIPTOR_RANK, "dimensions in one descriptor")
            extra = self.strings.add(guard.layout)
        shape = (guard.kind, DTYPES.index(guard.dtype), guard.flags, len(inner) + 1, len(guard.items))
        return [records.GUARD.pack(*shape, guard.divisor, self.value(guard.value), extra), *inner]

    def param_row(self, param: Param) -> bytes:
        index = param.dimension
        if tensor_map := param.tensor_map:
            box = (*tensor_map.box, *[0] * records.DESCRIPTOR_RANK)[: records.DESCRIPTOR_RANK]
            head = (tensor_map.swizzle, tensor_map.element_size, tensor_map.element_type, tensor_map.flags)
            index = self.run(Table.MAPS, [records.MAP.pack(*head, *box)])
        names = (self.strings.add(param.name), self.strings.add(param.type))
        return records.PARAM.pack(param.source, DTYPES.index(param.dtype), param.size, param.guard, index, *names)

    def keys_value(self, keys: tuple[tuple[Value, ...], ...]) -> int:
        whole = tuple_of([tuple_of(key) for key in keys])
        index = self.value(whole)
        if index not in self._key_items:
            self._key_items[index] = _item_count(whole)
        self._all_key_items += self._key_items[index]
        self.limit(self._all_key_items, limits.MAX_KEY_ITEMS, "items in the keys of its pruned configs")
        return index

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
        backend, capability = backend_and_capability(variant.target)
        return VariantRecord(
            target=self.strings.add(variant.target),
            triton=self.strings.add(variant.triton),
            symbol=self.strings.add(contract.symbol),
            tier=self.strings.add(variant.tier),
            first_guard=self.run(Table.GUARDS, guards),
            guard_count=len(guards),
            first_param=self.run(Table.PARAMS, [self.param_row(param) for param in contract.params]),
            param_count=len(contract.params),
            options=self.value(tuple_of([option.value if option else OMITTED for option in rows])),
            config=self.value(tuple_of(config.values) if config else OMITTED),
            config_keys=self.value(OMITTED) if keys is None else self.keys_value(keys),
            flags=sum(flag for flag, is_set in flags.items() if is_set),
            chosen_options=sum(1 << row for row, option in enumerate(rows) if option and option.chosen),
            backend=backend,
            capability=capability,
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


def check_guards(name: str, guards: Sequence[Guard], options: Sequence[Option]) -> None:
    """Refuse a call whose arguments and options no variant could hold."""
    encoder = _Encoder(Kernel(name, "", "", (), ()))
    encoder.limit(len(guards), _native.MAX_ARGUMENTS, "arguments")
    encoder.limit(len(options), _native.MAX_OPTIONS, "options")
    rows = sum(len(encoder.guard_rows(guard)) for guard in guards)
    encoder.limit(rows, _native.MAX_GUARDS, "arguments and tuple items")
    encoder.value(tuple_of([option.value for option in options]))


def encode_kernel(kernel: Kernel, store: Callable[[Variant], tuple[Piece, Piece, Piece]]) -> bytes:
    """`store` puts a variant's binary, PTX and stages in their sections."""
    encoder = _Encoder(kernel)
    encoder.limit(len(kernel.arguments), _native.MAX_ARGUMENTS, "arguments")
    encoder.limit(len(kernel.variants), _native.MAX_VARIANTS, "variants")
    encoder.limit(len(encoder.option_names), _native.MAX_OPTIONS, "options")
    for index, argument in enumerate(kernel.arguments):
        # An edited variant has the facts of the one that it was made from.
        is_read_only = all(index in variant.read_only and variant.tier != EDITED_TIER for variant in kernel.variants)
        name, default = encoder.strings.add(argument.name), encoder.value(argument.default)
        row = records.ARGUMENT.pack(name, argument.flags, default, records.READ_ONLY * is_read_only)
        encoder.append(Table.ARGUMENTS, [row])
    encoder.append(Table.OPTIONS, [records.OPTION.pack(encoder.strings.add(name)) for name in encoder.option_names])
    for number, variant in enumerate(kernel.variants):
        for win in variant.config.wins if variant.config else ():
            row = records.WIN.pack(number, encoder.strings.add(win.device), encoder.value(tuple_of(win.key)))
            encoder.append(Table.WINS, [row])
        pieces = [number for piece in store(variant) for number in piece]
        encoder.append(Table.VARIANTS, [records.VARIANT.pack(*encoder.variant_record(variant), *pieces)])
    return encoder.block()
