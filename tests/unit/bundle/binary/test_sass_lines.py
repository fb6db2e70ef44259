import pytest

from drydock.bundle.binary import sass_lines

FIRST, SECOND, OTHER = ((("k.py", line),) for line in (1, 2, 9))
PTX = [
    ("wgmma.mma_async.sync.aligned.m64n64k16.f32", FIRST),
    ("wgmma.wait_group.sync.aligned 0;", FIRST),
    ("add.s32 %r1, %r1, 1;", OTHER),
    ("wgmma.mma_async.sync.aligned.m64n64k16.f32", SECOND),
    ("wgmma.wait_group.sync.aligned 0;", SECOND),
]
ADD, MATRIX, WAIT = "IADD3 R1, R1, 0x1, RZ ;", "HGMMA.64x64x16.F32 R24, gdesc[UR4], R24 ;", "WARPGROUP.DEPBAR.LE gsb0 ;"


def block(wait_line):
    return [(ADD, 3), (MATRIX, None), (WAIT, wait_line)]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (block(2) + block(5), [FIRST, SECOND]),
        (block(2) + block(5) + block(2) + block(5), [FIRST, SECOND] * 2),
        (block(None) + block(None), [FIRST, SECOND]),
        (block(5) + block(2), [SECOND, FIRST]),
        (block(None) * 3, [()] * 3),
    ],
    ids=["in order", "unrolled", "serialised", "blocks swapped", "no count fits"],
)
def test_a_matrix_instruction_is_found_by_the_waits_around_it(code, expected, monkeypatch):
    rows = {address: (("ptx", line),) for address, (_, line) in enumerate(code) if line}
    monkeypatch.setattr(sass_lines, "line_table", lambda table: rows if table else {})
    origins = sass_lines.sass_origins({address: text for address, (text, _) in enumerate(code)}, b"", b"rows", PTX)
    assert [origins[address] for address, (text, _) in enumerate(code) if text == MATRIX] == expected
