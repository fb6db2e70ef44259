"""Builds the examples, the GPU tests' programs and the benchmarks for an sm_90 machine that has no Cargo.

    PYTHONPATH=tests python -m support.rust.carry DIR [PROGRAM...]

There, run them as they are, or set DRYDOCK_GPU_RUST to the folder for tests/gpu.
"""

import os
import sys
import tempfile
from pathlib import Path

import recording
from support.rust import tools


def main(folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch) / "cache"
        tools.fill_cache(recording.build(Path(scratch)), cache)
        env = os.environ | {"TRITON_CACHE_DIR": str(cache), "CARGO_PROFILE_RELEASE_STRIP": "true"}
        programs = {name: (tools.EXAMPLE, *flags) for name, flags in tools.PROGRAMS.items()}
        programs |= {"mlp": (tools.MLP,), "chat": (tools.CHAT,), "tally": (tools.TALLY,), "launch": (tools.BENCHMARK,)}
        programs["first_token"] = (tools.FIRST_TOKEN,)
        for name in names or programs:
            package, *flags = programs[name]
            tools.build(package, folder / name, "--release", *flags, env=env)
            print(folder / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
