"""Builds the example's two programs for an sm_90 machine that has no Cargo.

    PYTHONPATH=tests python -m rust.carry DIR

There, run them as they are, or set DRYDOCK_GPU_RUST to the folder for tests/gpu/test_rust.py.
"""

import os
import sys
import tempfile
from pathlib import Path

import recording

from rust import tools


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch) / "cache"
        tools.fill_cache(recording.build(Path(scratch)), cache)
        env = os.environ | {"TRITON_CACHE_DIR": str(cache), "CARGO_PROFILE_RELEASE_STRIP": "true"}
        for name, flags in tools.PROGRAMS.items():
            tools.build(tools.EXAMPLE, folder / name, "--release", *flags, env=env)
            print(folder / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
