"""The `bases` note, which says what each variant was compiled from. It maps `name@id` to a row for each variant.

A row is `[settings, hides_code, source_digest, needs_proof]`:

- the settings that gave this binary, as a list of objects from names to text;
- whether a constant was an object with behaviour, or null if none was examined;
- in a stripped bundle, a digest of the variant's `source` stage;
- whether Triton's front end must confirm the kernel before it is served (see docs/reference/identity.md).
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from drydock.schema.basis import Basis, source_digest
from drydock.schema.kernel import Kernel, Variant


def _row(basis: Basis, digest: str) -> list[object]:
    return [[dict(settings) for settings in basis.settings], basis.hides_code, digest, basis.needs_proof]


def bases_note(kernels: Iterable[Kernel], strip: bool) -> dict[str, Any]:
    """The notes to add, which are none if every basis is the usual one."""
    note = {}
    for kernel in kernels:
        rows = [
            _row(one.basis, source_digest(one.basis, one.stages) if strip else one.basis.source_digest)
            for one in kernel.variants
        ]
        if any(row != _row(Basis(), "") for row in rows):
            note[kernel.qualified_name] = rows
    return {"bases": note} if note else {}


def _basis(row: object) -> Basis:
    match row:
        case [list(settings), bool() | None as hides_code, str(digest), bool(needs_proof)] if settings and all(
            isinstance(one, dict) and all(isinstance(text, str) for text in one.values()) for one in settings
        ):
            return Basis(tuple(tuple(sorted(one.items())) for one in settings), hides_code, digest, needs_proof)
    raise ValueError(row)


def with_bases(variants: tuple[Variant, ...], rows: Sequence[object] | None) -> tuple[Variant, ...]:
    """Raises ValueError if the rows are malformed."""
    if rows is None:
        return variants
    return tuple(replace(variant, basis=_basis(row)) for variant, row in zip(variants, rows, strict=True))
