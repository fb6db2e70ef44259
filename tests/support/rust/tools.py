"""Runs Cargo as a user would, with one target folder so that dependencies compile once."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from support import harness

CRATE = harness.ROOT / "rust"
EXAMPLE = harness.ROOT / "examples" / "rust"
MLP = harness.ROOT / "examples" / "mlp"
CHAT = harness.ROOT / "examples" / "chat"
TALLY = harness.TESTS / "gpu" / "programs" / "tally"
BENCHMARK = harness.ROOT / "benchmarks" / "rust"
FIRST_TOKEN = harness.ROOT / "benchmarks" / "first_token"
PROGRAMS = {"add-from-script": (), "add-from-cache": ("--features", "from-cache")}
TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or CRATE / "target").absolute()


def cargo(*arguments, cwd, env=None, status=0):
    assert shutil.which("cargo"), "the Rust tests need cargo: run .ci/system-tools"
    env = harness.with_tests_on_path(env) | {"CARGO_TARGET_DIR": str(TARGET)}
    env["PATH"] = os.pathsep.join((str(Path(sys.executable).parent), env["PATH"]))
    return harness.run(["cargo", *arguments], cwd=cwd, env=env, status=status)


def messages(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def build(package, binary, *flags, env=None):
    """Build a package's one program and copy it to `binary`, before another build of that name can replace it."""
    TARGET.mkdir(parents=True, exist_ok=True)
    with harness.locked(TARGET / "copying"), tempfile.TemporaryDirectory() as scratch:
        # A new path for the command makes Cargo run the build script again, however warm the target folder is.
        command = Path(scratch) / "drydock"
        command.symlink_to(Path(sys.executable).with_name("drydock"))
        env = {**(env or os.environ), "DRYDOCK": str(command)}
        found = messages(cargo("build", "--message-format=json-render-diagnostics", *flags, cwd=package, env=env))
        (built,) = (message["executable"] for message in found if message.get("executable"))
        shutil.copy(built, binary)
    return found


def run_without_python(binary, env, *arguments, status=0):
    env = {name: value for name, value in env.items() if not name.startswith(("PYTHON", "VIRTUAL_ENV"))}
    return harness.run([binary, *arguments], env=env | {"PATH": ""}, cwd="/", status=status)


def fill_cache(drivers, cache):
    """The example's script under the stock JIT, on the recording driver. Arrays stand in for torch's tensors."""
    code = """
        import runpy, sys
        from recording import stock_jit
        from recording.arrays import ExchangeArray
        stock_jit.install()
        import torch
        torch.float32 = "float32"
        torch.empty = lambda size, dtype, device: ExchangeArray(size, dtype)
        runpy.run_path(sys.argv[1], run_name="__main__")
    """
    harness.python(code, EXAMPLE / "add.py", env=drivers.environment("sm_90") | {"TRITON_CACHE_DIR": str(cache)})


def tally_table(folder):
    """The checkpoint that the program `tally` takes."""
    code = """
        import sys, safetensors.torch, torch
        safetensors.torch.save_file({"weight": torch.arange(128).view(16, 8).bfloat16()}, sys.argv[1])
    """
    harness.python(code, folder / "table.safetensors")
    return folder / "table.safetensors"
