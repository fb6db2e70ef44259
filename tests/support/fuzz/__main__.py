"""Fuzzes Drydock's parsers: `make fuzz`, or `PYTHONPATH=tests python -m support.fuzz --help`."""

import argparse
import itertools
import signal
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import NoReturn

import recording
from support import harness
from support.fuzz import importer, native, seeds, views
from support.fuzz.mutating import changed_bytes
from support.fuzz.repairing import build_repairer

from drydock.bundle import read_bundle

TARGETS = ("reader", "plan", "checkpoint", "importer", "views")
_PATIENCE = 5  # seconds of the processor for one input

Trial = Callable[[int], bool]


def _importer_trial(folder: Path, cache: Path | None) -> Trial:
    if not cache:
        cache = folder / "sound-cache"
        environment = recording.build(folder / "drivers").environment("sm_90") | {"TRITON_CACHE_DIR": str(cache)}
        harness.run([sys.executable, harness.TESTS / "unit/builder/importer/rivals.py"], env=environment)
    entries = importer.entries_in(cache)
    return lambda seed: importer.try_cache(folder, *importer.case(seed, entries))


def _views_trial(folder: Path) -> Trial:
    repaired, inputs = build_repairer(folder), [*seeds.seeds_of("reader") * 100, *seeds.kept_inputs("reader")]
    small, real = seeds.whole_contents(), read_bundle(seeds.STORED / "add.dock")

    def trial(seed: int) -> bool:
        chance = Random(seed)
        if seed % 8 == 0:
            return views.try_bundle(folder, views.with_a_changed_stage(chance, real), real)
        return views.try_bundle(folder, repaired(changed_bytes(chance, chance.choice(inputs))), small)

    return trial


def _too_slow(*arguments: object) -> NoReturn:
    raise RuntimeError(f"it took over {_PATIENCE} s")


def _run(trial: Trial, first: int, seconds: int) -> bool:
    """Prints each distinct failure, with the seed that repeats it."""
    end, accepted, places = time.monotonic() + seconds, 0, set()
    signal.signal(signal.SIGVTALRM, _too_slow)
    for seed in itertools.count(first):
        signal.setitimer(signal.ITIMER_VIRTUAL, _PATIENCE)
        try:
            accepted += trial(seed)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            if (place := tuple((frame.filename, frame.lineno) for frame in frames[-2:])) not in places:
                places.add(place)
                print(f"--seed {seed}:", *traceback.format_list(frames[-5:]), repr(error)[:300], sep="\n", flush=True)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if time.monotonic() > end:
            break
    print(f"{seed + 1 - first} inputs, {accepted} accepted, {len(places)} distinct failures", flush=True)
    return not places


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m support.fuzz", description=__doc__)
    parser.add_argument("--target", action="append", choices=TARGETS, help="by default, each in turn")
    parser.add_argument("--seconds", type=int, default=300, help="for each target")
    parser.add_argument("--seed", type=int, default=0, help="of the first input, for importer and views")
    parser.add_argument("--cache", type=Path, help="a Triton cache whose entries the importer starts from")
    parser.add_argument("--folder", type=Path, default=harness.ROOT / "build/fuzz", help="for findings and corpora")
    parser.add_argument("--keep", action="store_true", help="minimise the corpus into tests/support/fuzz/corpus")
    options = parser.parse_args()
    folder, is_clean = options.folder.absolute(), True
    folder.mkdir(parents=True, exist_ok=True)
    for target in options.target or TARGETS:
        print(f"Fuzzing {target} for {options.seconds} s", flush=True)
        if target in ("reader", "plan", "checkpoint"):
            native.fuzz(target, options.seconds, folder, keep=options.keep)
        else:
            trial = _views_trial(folder) if target == "views" else _importer_trial(folder, options.cache)
            is_clean &= _run(trial, options.seed, options.seconds)
    return 0 if is_clean else 1


if __name__ == "__main__":
    sys.exit(main())
