"""A name for each variant."""

import re
from collections.abc import Sequence

from drydock.model.listing import Listing

_LONGEST_NAME, _LONGEST_TRAITS = 120, 60  # in bytes, since a file's name has at most 255


def _cut(text: str, size: int) -> str:
    return text.encode()[:size].decode(errors="ignore")


def labels_of(listings: Sequence[Listing]) -> list[str]:
    """`add` where it is the only one, and else `add #2 (BLOCK=128)`, with what its siblings do not all share."""
    names = [_cut(listing.name, _LONGEST_NAME) for listing in listings]
    labels = []
    for index, (name, listing) in enumerate(zip(names, listings, strict=True)):
        siblings = [other.traits for other, its_name in zip(listings, names, strict=True) if its_name == name]
        if len(siblings) == 1:
            labels.append(name)
            continue
        own = [
            f"{key}={value}"
            for key, value in listing.traits.items()
            if any(other.get(key, value) != value for other in siblings)
        ]
        traits = _cut(re.sub(r"[^\w=,.:*+ -]", "", ", ".join(own)), _LONGEST_TRAITS).strip(", ")
        number = str(names[: index + 1].count(name)).zfill(len(str(len(siblings))))
        labels.append(f"{name} #{number} ({traits})" if traits else f"{name} #{number}")
    return labels
