"""Starts JAX's scripts, on the recording driver or on a GPU."""

import sys
from dataclasses import replace
from pathlib import Path

from support import models
from support.harness import DATA, run

from drydock.bundle import write_bundle
from drydock.schema.function import TreeSpec
from drydock.schema.model import Role

CASES = Path(__file__).with_name("cases.py")


def arguments_of_cases(built, folder):
    stateless = {name: replace(models.TENSORS[name], role=Role.CONSTANT) for name in ("total", "offset")}
    stateless["offset"] = replace(stateless["offset"], is_in_state_dict=False)
    contents = models.tiny_contents(built, **stateless)
    forward = contents.functions[1]
    functions = (replace(forward, result=TreeSpec("record", items=(forward.result,), keys=("logits",))),)
    write_bundle(folder / "stateless.dock", replace(contents, functions=functions))
    tiny = models.tiny_bundle(built, folder / "tiny.dock")
    return [CASES, built(DATA / "functions/layouts.py"), tiny, folder / "stateless.dock", models.checkpoint(folder)]


def on_cpu(drivers, *arguments, env=None, **options):
    flags = "\n".join([*drivers.include_flags, f"-L{drivers.folder}"])
    env = (env or drivers.environment()) | {"SHIM_FLAGS": flags}
    return run([sys.executable, "-m", "support.xla.on_cpu", *arguments], env=env, **options)
