"""The source line of each SASS instruction.

ptxas's tables have no row for a warpgroup's matrix instruction, nor for the code that it puts out of line. By DWARF's
rule, those would lie on the line of whatever ptxas scheduled before them.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence

from drydock.bundle.binary.line_table import line_table
from drydock.schema.stages import Origin

PtxLines = Sequence[tuple[str, Origin]]  # each line of the PTX, and where it came from

_MATRIX = re.compile(r"\s*(?:@\S+\s+)?[BHIQ]GMMA\.(?:SP\.)?(\d+)x(\d+)x(\d+)")
_PTX_MATRIX = re.compile(r"\s*(?:@\S+\s+)?wgmma\.mma_async\.\S*?\bm(\d+)n(\d+)k(\d+)")
_NO_FALL_THROUGH = re.compile(r"\s*(?:(?:EXIT|BRA 0x\w+)\s*;|RET\b|BRX\b)")


def _runs(texts: Mapping[int, str], waits: Mapping[int, int], end: int) -> Iterator[tuple[list[int], int, int]]:
    """The matrix instructions between each two waits, and the indices of those waits in the PTX."""
    run: list[int] = []
    before = -1
    for address, text in texts.items():
        if address in waits:
            yield run, before, waits[address]
            run, before = [], waits[address]
        elif _MATRIX.match(text):
            run.append(address)
    yield run, before, end


def _matrix_origins(texts: Mapping[int, str], rows: Mapping[int, int], ptx: PtxLines) -> dict[int, Origin]:
    """ptxas may move and copy blocks, but it keeps the order of the matrix instructions between two waits."""
    shapes = {index: found.groups() for index, (line, _) in enumerate(ptx) if (found := _PTX_MATRIX.match(line))}
    products = list(shapes)
    bounds = [-1, *(index for index, (line, _) in enumerate(ptx) if "wgmma.wait_group" in line), len(ptx)]
    is_bound = set(bounds).__contains__
    waits = {address: row for address, row in rows.items() if is_bound(row) and "DEPBAR" in texts.get(address, "")}

    def between(low: int, high: int) -> list[int]:
        return products[bisect_left(products, low) : bisect_left(products, high)]

    origins: dict[int, Origin] = {}
    everywhere = {ptx[index][1] for index in products}
    sole = everywhere.pop() if len(everywhere) == 1 else ()
    for run, before, after in _runs(texts, waits, len(ptx)):
        wanted = [found.groups() for address in run if (found := _MATRIX.match(texts[address]))]
        choices = (
            between(before, after),
            between(bounds[bisect_left(bounds, after) - 1], after),
            between(before, bounds[bisect_left(bounds, before) + 1]),
        )
        fitting = next((choice for choice in choices if [shapes[index] for index in choice] == wanted), None)
        origins |= zip(run, (ptx[index][1] for index in fitting), strict=True) if fitting else dict.fromkeys(run, sole)
    return origins


def sass_origins(texts: Mapping[int, str], source_table: bytes, ptx_table: bytes, ptx: PtxLines) -> dict[int, Origin]:
    """By address, as `texts` is. An origin is empty where it is unknown."""
    table = line_table(source_table)
    ptx_rows = line_table(ptx_table) if any(origin for _, origin in ptx) else {}
    rows = {address: row[0][1] - 1 for address, row in ptx_rows.items() if row and row[0][1] <= len(ptx)}
    if rows:
        table = {address: ptx[index][1] for address, index in rows.items()} | {0: table.get(0, ())}
    recovered = _matrix_origins(texts, rows, ptx)
    origins: dict[int, Origin] = {}
    origin: Origin = ()
    arrivals: list[int] = []  # ptxas moves the fence before a matrix instruction, and gives it a neighbour's line
    for address, text in texts.items():
        origin = table.get(address, origin)
        origins[address] = recovered.get(address, origin)
        if address in recovered:
            origins |= dict.fromkeys(arrivals, recovered[address])
            arrivals = []
        elif "WARPGROUP.ARRIVE" in text:
            arrivals.append(address)
        elif _NO_FALL_THROUGH.match(text):
            origin = ()
    return origins
