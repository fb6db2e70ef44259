"""The bundles that the GPU tests launch.

To build them on another machine, run `PYTHONPATH=tests python -m gpu.bundles FOLDER sm_90` there, and name the
folder in DRYDOCK_GPU_BUNDLES here.
"""

import sys
from pathlib import Path

from support import harness

from drydock.compiler.releases import RELEASES

CASES = sorted(path.stem for path in harness.CASES.glob("*.py"))
WORKLOADS = {path.stem: path for path in sorted(harness.WORKLOADS.glob("*/*.py"))}
RECIPES = {
    **{name: (harness.CASES / f"{name}.py",) for name in CASES},
    **{release: (harness.SCRIPTS / "add_and_matmul.py", "--triton", release) for release in RELEASES},
    **{name: (path, "--exact-only") for name, path in WORKLOADS.items()},
    "every_config": (harness.CASES / "reset_to_zero.py", "--configs", "all"),
    "square": (harness.SCRIPTS / "square.py",),
    "handles": (harness.TESTS / "gpu/programs/handles.py", "--exact-only"),
    "compiled": (harness.TESTS / "gpu/programs/compiled.py", "--exact-only"),
    "replay": (harness.TESTS / "gpu/programs/replay.py",),
    "instance": (harness.TESTS / "gpu/programs/instance.py",),
    "tiny_model": (harness.DATA / "functions/tiny_model.py",),
    "tuned_function": (harness.TESTS / "gpu/programs/tuned_function.py", "--configs", "all", "--exact-only"),
    "wrappers": (harness.DATA / "functions/wrappers.py",),
    "libraries": (harness.DATA / "functions/libraries.py",),
    "example": (harness.ROOT / "examples/add/add.py",),
    "mlp": (harness.ROOT / "examples/mlp/mlp.py",),
    "add_for_sm_80": (harness.SCRIPTS / "add_and_matmul.py", "--target", "sm_80"),
    "descriptor_for_sm_80": (harness.CASES / "host_descriptor.py", "--target", "sm_80"),
}


def bundle_in(folder, name, target):
    script, *flags = RECIPES[name]
    path = Path(folder) / f"{name}.dock"
    with harness.locked(path):
        if not path.exists():
            harness.drydock(
                "build", script, "-o", path, "--strip", *flags, *(() if "--target" in flags else ("--target", target))
            )
    return path


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for recipe in RECIPES:
        bundle_in(sys.argv[1], recipe, sys.argv[2])
