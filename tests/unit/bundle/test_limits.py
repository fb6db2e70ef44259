"""Each limit at its value and just past it, in a process with a cap on memory and on time.

The largest tables are put together from raw records, since the writer would take a minute over them.
"""

import os
import random
import re
import struct
import zlib
from dataclasses import replace

import pytest
from support import harness
from support.fuzz.capping import capped
from support.fuzz.seeds import small_function, whole_contents
from support.samples import PLAIN, constant, small_kernel

from drydock import _native
from drydock.bundle import blocks, limits, read_bundle, records, write_bundle
from drydock.bundle.encode import encode_kernel
from drydock.bundle.encode_function import encode_function
from drydock.bundle.records import FunctionTable, Piece, Table, VariantRecord
from drydock.bundle.writer import file_parts
from drydock.schema.constants import to_value
from drydock.schema.errors import DrydockError
from drydock.schema.function import (
    MAX_RANK,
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
from drydock.schema.kernel import Argument, Blob, Contents, Contract, Guard, GuardKind, Option
from drydock.schema.model import Model, ModelTensor, Role
from drydock.schema.values import Kind

BOUNDS = {
    name: int(value)
    for name, value in re.findall(r"#define DD_(MAX_\w+) (\d+)", (harness.RUNTIME / "src/base/bounds.h").read_text())
}
LIMITS = {name: value for name, value in vars(limits).items() if name.startswith("MAX_")} | BOUNDS


def check_in_c(path):
    """The last kernel and function."""
    bundle = _native.Bundle(path)
    for entries, tables in ((bundle.entries(), bundle.tables), (bundle.function_entries(), bundle.function_tables)):
        assert not entries or tables(len(entries) - 1)


def decode(path):
    read_bundle(path)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "limit.dock"


def lift_the_writers_limits(monkeypatch):
    monkeypatch.setattr(blocks.BlockWriter, "limit", lambda *arguments: None)
    monkeypatch.setattr("drydock.bundle.encode_function.within_limit", lambda *arguments: None)
    monkeypatch.setattr("drydock.bundle.models.within_limit", lambda *arguments: None)


def test_the_manual_and_the_writer_have_the_runtimes_limits():
    rows = re.findall(
        r"^\|[^|]+\| ([\d,]+)( [KMGT]iB)? .*`(MAX_\w+)`", (harness.ROOT / "docs/reference/limits.md").read_text(), re.M
    )
    scales = {"": 1, " MiB": 2**20, " GiB": 2**30, " TiB": 2**40}
    assert {name: int(number.replace(",", "")) * scales[unit] for number, unit, name in rows} == LIMITS
    copies = {name: getattr(limits, name) for name in BOUNDS.keys() & vars(limits).keys()}
    assert copies == {name: BOUNDS[name] for name in ("MAX_KEY_ITEMS", "MAX_NAME_BYTES")}


def test_the_tvm_ffi_export_has_them_too():
    source = (harness.ROOT / "src/drydock/export/tvm_ffi/templates/tvm_call.c").read_text()
    copies = {name: int(value) for name, value in re.findall(r"(MAX_\w+) = (\d+)", source)}
    assert (
        f"TVM-FFI call, constants included | {copies['MAX_VALUES']:,} |"
        in (harness.ROOT / "docs/reference/limits.md").read_text()
    )
    assert copies.pop("MAX_VALUES") >= BOUNDS["MAX_GUARDS"] + BOUNDS["MAX_OPTIONS"]
    assert copies == {name: BOUNDS[name] for name in ("MAX_DESCRIPTORS", "MAX_OPTIONS", "MAX_NESTING")}


# Through the writer


def kernel_with(guards=(), params=(), options=()):
    kernel = small_kernel()
    contract = Contract("sample", 32, 0, tuple(params))
    variant = replace(kernel.variants[0], guards=tuple(guards), contract=contract, options=tuple(options))
    arguments = tuple(Argument(f"a{index}", PLAIN) for index in range(len(guards)))
    return Contents((replace(kernel, arguments=arguments, variants=(variant,)),))


def function_with(inputs=0, dimensions=0, operations=1, launches=0, operands=(), options=0):
    kernel = kernel_with().kernels[0]
    launch = Launch(kernel.qualified_name, tuple(operands), (("o", to_value(1)),) * options, (0, 0, 0), "")
    zero, names = Operation(Opcode.CONSTANT), tuple(f"x{index}" for index in range(inputs))
    region = Region(((0, 1),) * dimensions, (zero,) * operations, (((launch,),),) * launches)
    plan = Plan("sm_90", (Dimension("n", 0, 1, 0),) * dimensions, (zero,), (IOSpec(ValueKind.INT),) * inputs, (region,))
    parameters = TreeSpec("dict", items=(TreeSpec("port"),) * inputs, keys=names)
    return Contents((kernel,), functions=(Function("f", "", names, (), parameters, 0, TreeSpec("tuple"), (plan,)),))


def with_model(contents, count=1, size=1):
    weight = ModelTensor(("w",), Role.WEIGHT, "u8", (size,), (1,), is_in_state_dict=True)
    return replace(contents, functions=(replace(contents.functions[0], model=Model("f", (weight,) * count)),))


def nested(depth, innermost, wrap):
    return wrap(nested(depth - 1, innermost, wrap)) if depth else innermost


def tensor_maps(count):
    sample = small_kernel().variants[0]
    return kernel_with([sample.guards[2]], [replace(sample.contract.params[0], guard=0)] * count)


def launching(*operands):
    return function_with(launches=1, operands=operands)


def returning(nest):
    contents = function_with()
    return replace(contents, functions=(replace(contents.functions[0], result=nest),))


DESCRIPTOR = Operand(
    ValueKind.DESCRIPTOR, items=(Operand(ValueKind.POINTER, dtype="fp32"), *[Operand(ValueKind.INT)] * 3)
)
SCRATCH = small_kernel().variants[1].contract.params[-1]
WRITTEN = [
    ("MAX_ARGUMENTS", "many arguments", lambda count: kernel_with([constant(0)] * count)),
    (
        "MAX_GUARDS",
        "many guards",
        lambda count: kernel_with([Guard(GuardKind.TUPLE, items=(constant(0),) * (count - 1))]),
    ),
    ("MAX_PARAMS", "many parameters", lambda count: kernel_with(params=[SCRATCH] * count)),
    ("MAX_DESCRIPTORS", "many tensor maps", tensor_maps),
    (
        "MAX_OPTIONS",
        "many options",
        lambda count: kernel_with(options=[Option(f"o{at}", to_value(1)) for at in range(count)]),
    ),
    ("MAX_NESTING", "constant is nested", lambda depth: kernel_with([constant(nested(depth, 0, lambda one: (one,)))])),
    (
        "MAX_NESTING",
        "guards are nested",
        lambda depth: kernel_with([nested(depth, constant(0), lambda one: Guard(GuardKind.TUPLE, items=(one,)))]),
    ),
    ("MAX_IO_SPECS", "many inputs", lambda count: function_with(inputs=count)),
    ("MAX_DIMENSIONS", "many dimensions", lambda count: function_with(inputs=1, dimensions=count)),
    ("MAX_REGISTERS", "many operations", lambda count: function_with(operations=count)),
    ("MAX_LAUNCHES", "many launches", lambda count: function_with(launches=count)),
    ("MAX_MODEL_REGISTERS", "many operations", lambda count: with_model(function_with(operations=count))),
    pytest.param(
        "MAX_MODEL_LAUNCHES",
        "many launches",
        lambda count: with_model(function_with(launches=count)),
        marks=pytest.mark.lengthy,
    ),
    pytest.param(
        "MAX_TENSORS", "many tensors", lambda count: with_model(function_with(), count), marks=pytest.mark.lengthy
    ),
    ("MAX_TENSOR_BYTES", "over the size limit", lambda size: with_model(function_with(), size=size)),
    ("MAX_OPTIONS", "options are malformed", lambda count: function_with(launches=1, options=count)),
    ("MAX_GUARDS", "many operands", lambda count: launching(*[Operand(ValueKind.INT)] * count)),
    ("MAX_DESCRIPTORS", "many descriptors", lambda count: launching(*[DESCRIPTOR] * count)),
    (
        "MAX_NESTING",
        "operands are nested",
        lambda depth: launching(nested(depth, DESCRIPTOR, lambda one: Operand(ValueKind.TUPLE, items=(one,)))),
    ),
]


@pytest.mark.parametrize(
    ("name", "fault", "contents"), WRITTEN, ids=lambda value: value if isinstance(value, str) else ""
)
def test_the_writer_and_the_reader_stop_at_the_same_count(path, monkeypatch, name, fault, contents):
    write_bundle(path, contents(LIMITS[name]))
    capped(decode, path)
    with pytest.raises(DrydockError, match=f"a bundle holds at most {LIMITS[name]}"):
        write_bundle(path, contents(LIMITS[name] + 1))
    lift_the_writers_limits(monkeypatch)
    write_bundle(path, contents(LIMITS[name] + 1))
    with pytest.raises(DrydockError, match=fault):
        capped(decode, path)


def test_a_result_opens_one_level_deeper_than_it_is_written(path, monkeypatch):
    def contents(depth):
        return returning(nested(depth, TreeSpec("fixed", "null"), lambda one: TreeSpec("list", items=(one,))))

    most = LIMITS["MAX_NESTING"]
    write_bundle(path, contents(most))
    with pytest.raises(DrydockError, match=f"a bundle holds at most {most}"):
        write_bundle(path, contents(most + 1))
    lift_the_writers_limits(monkeypatch)
    write_bundle(path, contents(most + 1))
    capped(decode, path)
    write_bundle(path, contents(most + 2))
    with pytest.raises(DrydockError, match="signature of f is malformed"):
        capped(decode, path)


def descriptor_of(rank):
    return replace(DESCRIPTOR, items=(DESCRIPTOR.items[0], *[Operand(ValueKind.INT)] * 3 * rank))


def taking_rank(rank):
    contents = function_with(inputs=1)
    (function,) = contents.functions
    plan = replace(function.plans[0], inputs=(IOSpec(ValueKind.TENSOR, "fp32", (0,) * rank, (0,) * rank),))
    return replace(contents, functions=(replace(function, plans=(plan,)),))


@pytest.mark.parametrize(
    ("most", "contents"),
    [
        (MAX_RANK, taking_rank),
        (records.DESCRIPTOR_RANK, lambda rank: launching(descriptor_of(rank))),
        (
            records.DESCRIPTOR_RANK,
            lambda rank: kernel_with([Guard(GuardKind.DESCRIPTOR, "fp32", value=to_value((16,) * rank))]),
        ),
    ],
    ids=["tensor", "descriptor of a launch", "descriptor of a variant"],
)
def test_the_writer_stops_at_the_highest_rank(path, most, contents):
    write_bundle(path, contents(most))
    capped(decode, path)
    with pytest.raises(DrydockError, match=f"has {most + 1} dimensions in one .* at most {most}"):
        write_bundle(path, contents(most + 1))


def write_variant(path, **parts):
    kernel = kernel_with().kernels[0]
    write_bundle(path, Contents((replace(kernel, variants=(replace(kernel.variants[0], **parts),)),)))


def write_binary_of(path, size):
    write_variant(path, binary=Blob.of(bytes(size)))


@pytest.mark.lengthy
def test_the_writer_stops_at_the_size_of_a_binary(path):
    most = LIMITS["MAX_PIECE_BYTES"]
    capped(write_binary_of, path, most)
    with pytest.raises(DrydockError, match=f"has {most + 1} bytes, and a bundle holds at most {most}"):
        capped(write_binary_of, path, most + 1)
    assert capped(sizes_read, path) == [most]
    path.unlink()


def test_the_writer_counts_a_stage_both_packed_and_unpacked(path, monkeypatch):
    monkeypatch.setattr(_native, "MAX_PIECE_BYTES", 4096)
    write_variant(path, stages={"ptx": bytes(4096)})
    for stage in (bytes(4097), random.Random(0).randbytes(4096)):
        with pytest.raises(DrydockError, match="at most 4096"):
            write_variant(path, stages={"ptx": stage})


@pytest.mark.parametrize("text", ["", "[1]", "3", '"open', "[" * 100_000], ids=len)
def test_a_fixed_result_is_text_or_none(path, text):
    write_bundle(path, returning(TreeSpec("list", items=(TreeSpec("fixed", text),))))
    with pytest.raises(DrydockError, match="signature of f is malformed"):
        decode(path)


@pytest.mark.parametrize(
    ("module", "name", "count"),
    [
        *((_native, name, 1) for name in ("MAX_KERNELS", "MAX_FUNCTIONS")),
        *((_native, name, 2) for name in ("MAX_VARIANTS", "MAX_REGIONS")),
        (_native, "MAX_VALUE_ITEMS", 10),
        (limits, "MAX_KEY_ITEMS", 10),
        (limits, "MAX_NAME_BYTES", len("sample" + "0123456789abcdef" + "sample.py:3")),
    ],
)
def test_the_writer_counts_for_the_large_limits(path, monkeypatch, module, name, count):
    monkeypatch.setattr(module, name, count)
    write_bundle(path, whole_contents())
    monkeypatch.setattr(module, name, count - 1)
    with pytest.raises(DrydockError, match=f"has {count} .* at most {count - 1}"):
        write_bundle(path, whole_contents())


# From raw records


def tables_of(block):
    rows = records.TABLE.iter_unpack(block[8:][: records.COUNT.unpack_from(block)[0] * records.TABLE.size])
    return {table: block[offset : offset + size] for table, _, offset, size in rows}


def block_of(tables):
    directory, body = records.COUNT.pack(len(tables)), []
    offset = len(directory) + len(tables) * records.TABLE.size
    for table, data in tables.items():
        directory += records.TABLE.pack(table, 0, offset, len(data))
        body += [data, bytes(-len(data) % 8)]
        offset += len(data) + len(body[-1])
    return b"".join([directory, *body])


KERNEL = tables_of(encode_kernel(kernel_with().kernels[0], lambda variant: (Piece(),) * 3))
FUNCTION = tables_of(encode_function(function_with().functions[0]))
NEXT_VALUE = len(KERNEL[Table.VALUES]) // records.VALUE.size


def variant_row(binary=(0, 0, 0), stages=(0, 0, 0), **fields):
    record = VariantRecord(*records.VARIANT.unpack(KERNEL[Table.VARIANTS])[:-9])
    return records.VARIANT.pack(*record._replace(**fields), *binary, *Piece(), *stages)


def piece_of(content, offset=0):
    return Piece(offset, len(content), zlib.crc32(content))


def indexed(names, tables, count=1, name=b"k"):
    """The last entry has the tables. The others have none, and are only listed."""
    block = block_of(tables)
    entries = [records.INDEX_ENTRY.pack(1, 0, 0, 0, *piece) for piece in (Piece(), piece_of(block))]
    index = records.COUNT.pack(count) + entries[0] * (count - 1) + entries[1] + b"\0" + name + b"\0"
    return [(names[0], index, 0, zlib.crc32(index)), (names[1], block, 0, 0)]


def kernels(changes=(), **options):
    return indexed((b"index", b"kernels"), KERNEL | dict(changes), **options)


def functions(changes=(), **options):
    return [*kernels(), *indexed((b"function index", b"functions"), FUNCTION | dict(changes), **options)]


def with_tuple(items):
    """It is value NEXT_VALUE + items."""
    rows = records.VALUE.pack(Kind.NONE, 0, 0, 0) * items + records.VALUE.pack(Kind.TUPLE, 0, NEXT_VALUE, items)
    return {Table.VALUES: KERNEL[Table.VALUES] + rows}


def key_items(count):
    items = 2**14
    one = records.VALUE.pack(Kind.NONE, 0, 0, 0) + records.VALUE.pack(Kind.TUPLE, 0, NEXT_VALUE + items + 1, 1)
    rows = variant_row(config_keys=NEXT_VALUE + items) * (count // items)
    rows += variant_row(config_keys=NEXT_VALUE + items + 2) * (count % items)
    return kernels({Table.VALUES: with_tuple(items)[Table.VALUES] + one, Table.VARIANTS: rows})


def regions(count):
    """Each is rejected, for the reason at offset 1."""
    plan = records.PLAN.pack(*records.PLAN.unpack(FUNCTION[FunctionTable.PLANS])[:9], 0, 0, 0, count)
    return functions({FunctionTable.PLANS: plan, FunctionTable.REGIONS: records.REGION.pack(*[0] * 9, 1) * count})


def names(size):
    """Kernels share one long name, and one has it for an id too, or the end of it."""
    (_, index, _, _), block = kernels(count=size // 2**12, name=b"k" * 2**12)
    index = index[:12] + struct.pack("<I", 1 + 2**12 - size % 2**12) + index[16:]
    return [(b"index", index, 0, zlib.crc32(index)), block]


RAW = [
    ("MAX_SECTIONS", "many sections", lambda count: [*kernels(), *[(b"more", b"", 0, 0)] * (count - 2)]),
    ("MAX_TABLES", "many tables", lambda count: kernels(dict.fromkeys(range(len(KERNEL), count), b""))),
    ("MAX_KERNELS", "many kernels", lambda count: kernels(count=count)),
    ("MAX_FUNCTIONS", "many functions", lambda count: functions(count=count)),
    ("MAX_VARIANTS", "many variants", lambda count: kernels({Table.VARIANTS: variant_row() * count})),
    ("MAX_VALUE_ITEMS", "many items", lambda count: kernels(with_tuple(count))),
    ("MAX_KEY_ITEMS", "many pruning keys", key_items),
    ("MAX_REGIONS", "many regions", regions),
    ("MAX_NAME_BYTES", "names are over", names),
]


def write_sections(path, sections):
    path.write_bytes(b"".join(file_parts(sections)))
    return path


@pytest.mark.parametrize(("name", "fault", "sections"), RAW, ids=[row[1] for row in RAW])
def test_the_reader_stops_at_a_large_limit(path, name, fault, sections):
    capped(check_in_c, write_sections(path, sections(LIMITS[name])))
    with pytest.raises(DrydockError, match=fault):
        capped(check_in_c, write_sections(path, sections(LIMITS[name] + 1)))


def ending_in_zeros(path, sections, size):
    """A sparse file of `size` bytes, whose last section takes the rest."""
    header, _, table, *body = file_parts(sections)
    name, offset, _, *rest = records.SECTION.unpack(table[-records.SECTION.size :])
    table = table[: -records.SECTION.size] + records.SECTION.pack(name, offset, size - offset, *rest)
    header = records.HEADER.pack(records.MAGIC, 1, len(sections), size, zlib.crc32(table))
    path.write_bytes(b"".join([header, records.CHECKSUM.pack(zlib.crc32(header)), table, *body]))
    os.truncate(path, size)
    return path


def test_the_size_of_a_file(path):
    sections = [*kernels(), (b"binaries", b"", 0, 0)]
    capped(decode, ending_in_zeros(path, sections, LIMITS["MAX_FILE_BYTES"]))
    with pytest.raises(DrydockError, match="it is over the size limit"):
        capped(decode, ending_in_zeros(path, sections, LIMITS["MAX_FILE_BYTES"] + 1))
    path.unlink()


def sizes_read(path, stage=None):
    """Of each variant's binary or stage, up to the first error, which comes last."""
    sizes = []
    try:
        for variant in read_bundle(path).kernels[0].variants:
            sizes.append(len(variant.stages[stage] if stage else variant.binary.read()))
    except DrydockError as error:
        sizes.append(str(error))
    return sizes


def test_the_size_of_a_binary(path):
    most = LIMITS["MAX_PIECE_BYTES"]
    checksum = zlib.crc32(bytes(most))
    rows = variant_row((0, most, checksum)) + variant_row((0, most + 1, zlib.crc32(b"\0", checksum)))
    ending_in_zeros(path, [*kernels({Table.VARIANTS: rows}), (b"binaries", b"", 0, 0)], 2 * most)
    size, error = capped(sizes_read, path)
    assert size == most and "a binary is over the size limit" in error
    path.unlink()


def packed_spaces(size, end=b""):
    """A mebibyte is packed once, and repeated."""
    packer, spaces = zlib.compressobj(wbits=-15), b" " * 2**20
    block = packer.compress(spaces) + packer.flush(zlib.Z_FULL_FLUSH)
    rest, checksum = spaces[: size % 2**20] + end, 1
    for _ in range(size // 2**20):
        checksum = zlib.adler32(spaces, checksum)
    ending = packer.compress(rest) + packer.flush() + struct.pack(">I", zlib.adler32(rest, checksum))
    return b"\x78\x9c" + block * (size // 2**20) + ending


@pytest.mark.lengthy
def test_the_size_of_a_stage_once_unpacked(path):
    most, stages, rows = LIMITS["MAX_PIECE_BYTES"], b"", b""
    for packed in map(packed_spaces, (most, most + 1)):
        listing = zlib.compress(b'{"ptx": [%d, %d, %d]}' % piece_of(packed, len(stages)))
        rows += variant_row(stages=piece_of(listing, len(stages + packed)))
        stages += packed + listing
    write_sections(path, [*kernels({Table.VARIANTS: rows}), (b"stages", stages, 0, 0)])
    size, error = capped(sizes_read, path, "ptx")
    assert size == most and f"unpacks to over the limit of {most} bytes" in error


def test_the_size_of_the_notes(path):
    def with_notes(size):
        packed = packed_spaces(size - 2, b"{}")
        return write_sections(path, [*kernels(), (b"notes", packed, 0, zlib.crc32(packed))])

    capped(decode, with_notes(LIMITS["MAX_JSON_BYTES"]))
    with pytest.raises(DrydockError, match="unpacks to over the limit"):
        capped(decode, with_notes(LIMITS["MAX_JSON_BYTES"] + 1))


@pytest.mark.lengthy
def test_one_binary_read_for_too_many_variants(path):
    binary = bytes(2**19)
    write_sections(
        path, [*kernels({Table.VARIANTS: variant_row(piece_of(binary)) * 5000}), (b"binaries", binary, 0, 0)]
    )
    most = LIMITS["MAX_READ_BYTES"] + LIMITS["MAX_READ_RATIO"] * path.stat().st_size
    *sizes, error = capped(sizes_read, path)
    assert len(sizes) == most // len(binary) and "too large to inspect" in error


def test_one_long_string_that_many_records_share(path):
    def naming(size, count):
        strings = KERNEL[Table.STRINGS]
        rows = b"".join(variant_row(symbol=len(strings) + at) for at in range(count))  # each its own, as Python's
        return write_sections(path, kernels({Table.STRINGS: strings + b"s" * size + b"\0", Table.VARIANTS: rows}))

    count = LIMITS["MAX_UNFOLDED_BYTES"] // 2**20
    capped(decode, naming(2**20, count))
    for more in (count + 1, 10**4):
        with pytest.raises(DrydockError, match="too large to inspect"):
            capped(decode, naming(2**20, more))


def test_a_long_name_that_a_view_would_repeat(path):
    function = small_function()
    plan = replace(function.plans[0], regions=function.plans[0].regions * 20)
    kernel = replace(small_kernel(), variants=small_kernel().variants * 200, name="k" * 2**20)
    for contents in (
        replace(whole_contents(), functions=(replace(function, inputs=("x" * 2**20, "gain"), plans=(plan,)),)),
        Contents((kernel,)),
    ):
        write_bundle(path, contents)
        with pytest.raises(DrydockError, match="too large to inspect"):
            capped(decode, path)


def test_the_size_of_a_signature(path, monkeypatch):
    contents = function_with()
    (function,) = contents.functions
    most, bare = LIMITS["MAX_JSON_BYTES"], len('[["dict","",[],[]],["tuple","",[],[]],0,""]')
    at, past = (replace(contents, functions=(replace(function, doc="d" * (size - bare)),)) for size in (most, most + 1))
    write_bundle(path, at)
    capped(decode, path)
    with pytest.raises(DrydockError, match=f"at most {most}"):
        write_bundle(path, past)
    lift_the_writers_limits(monkeypatch)
    write_bundle(path, past)
    with pytest.raises(DrydockError, match="signature of f is malformed"):
        capped(decode, path)


def test_callees_cannot_share_one_long_name(path):
    strings = FUNCTION[FunctionTable.STRINGS]
    changes = {
        FunctionTable.STRINGS: strings + b"k" * 1000 + b"\0",
        FunctionTable.CALLEES: records.CALLEE.pack(len(strings)) * 2,
    }
    write_sections(path, [*kernels(count=2), *functions(changes)[2:]])
    with pytest.raises(DrydockError, match="the names of its kernels overlap"):
        _native.Bundle(path).function_tables(0)
