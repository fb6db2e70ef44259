"""One set of damaged files, on which every language must agree."""

from pathlib import Path
from random import Random

from support.fuzz import seeds
from support.fuzz.mutating import changed_bytes
from support.fuzz.repairing import build_repairer

from drydock import _native
from drydock.bundle import BundleReader
from drydock.schema.errors import DrydockError

SOUND, DAMAGED, TOO_NEW = 0, 3, 4


def damaged_files(folder: Path) -> list[Path]:
    chance, repaired, sound = Random(0), build_repairer(folder), seeds.small_bundle()
    inputs = [sound[:length] for length in (*range(40), *range(40, len(sound), 97))]
    inputs += [changed_bytes(chance, sound) for _ in range(100)]
    inputs += [repaired(changed_bytes(chance, sound)) for _ in range(300)]
    inputs += [repaired(changed_bytes(chance, with_model)) for with_model in [seeds.model_bundle()] * 150]
    inputs += [*map(repaired, seeds.kept_inputs("reader")), repaired(sound[:8] + b"\x07" + sound[9:])]
    return seeds.as_files(inputs, folder / "damaged")


def of_python(path: Path) -> tuple[int, str]:
    """By way of Python's decoders, on all that C reads too: not the notes, the stages or a function's signature."""
    try:
        bundle = BundleReader(_native.Bundle(path), str(path))
        vars(bundle)["_notes"] = {}
        for position in range(len(bundle.native.entries())):
            for variant in bundle.kernel(position).variants:
                variant.binary.read()
        for position in range(len(bundle.native.function_entries())):
            try:
                bundle.function(position)
            except DrydockError as error:
                if "the Python signature" not in str(error):
                    raise
        for position in range(len(bundle.native.model_entries())):
            bundle.model(position)
    except DrydockError as error:
        return TOO_NEW if str(error).endswith("Upgrade it.") else DAMAGED, str(error)
    return SOUND, ""
