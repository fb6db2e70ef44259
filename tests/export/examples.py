"""Builds the examples as their comments say, for the recording driver and for a GPU alike."""

import os
import sys
from pathlib import Path

from harness import C_FLAGS, CASES, ROOT, drydock, run

EXAMPLES = ROOT / "examples"
C_EXAMPLES = {"matmul": ["matmul_tuned"], "descriptors": ["host_descriptor", "device_descriptor"]}


def export(bundle, host, folder, name):
    drydock("export", bundle, "--to", host, "-o", folder, "--name", name)
    return folder


def c_program(name, folder, build):
    """`build(script)` gives a bundle."""
    exports = [export(build(CASES / f"{case}.py"), "c", folder / case, case) for case in C_EXAMPLES[name]]
    includes = [f"-I{one}" for one in exports]
    sources = [EXAMPLES / "c" / f"{name}.c", *(source for one in exports for source in one.glob("*.c"))]
    run(["cc", *C_FLAGS, "-O0", *includes, *sources, "-pthread", "-ldl", "-o", folder / name])
    return folder / name


def configure(source, folder, *flags, env=None):
    env = dict(env or os.environ)
    env["PATH"] = os.pathsep.join((str(Path(sys.executable).parent), env["PATH"]))
    run(["cmake", "-S", source, "-B", folder, f"-Ddrydock_DIR={drydock('cmake-dir').stdout.strip()}", *flags], env=env)


def cmake_program(folder, target):
    configure(EXAMPLES / "cmake", folder, f"-DGPUS={target}")
    run(["cmake", "--build", folder])
    return folder / "axpy"


def square_library(folder, build):
    return export(build(EXAMPLES / "tvm_ffi/square.py"), "tvm-ffi", folder, "square") / "square.so"


def without_python(env):
    return {name: value for name, value in env.items() if not name.startswith("PYTHON")} | {"PATH": ""}
