"""Runs a script that says "cuda" on the build's fake GPU. That must come before torch, so imports here are late."""

import importlib

from drydock.capture import after_import, run_script
from drydock.compiler.adapters import adapter_for
from drydock.compiler.jit.fakes import driver_parts
from drydock.schema.target import any_target


def interpreter(programs):
    return importlib.import_module("support.oracle.launcher").Interpreter(programs)


def _interpret(*args, **kwargs):
    return importlib.import_module("support.interpreter").run(*args, **kwargs)


def interpret_own_kernels(target):
    def patch(triton):
        adapter_for(target).install_fake_driver(driver_parts(target, lambda name, arguments: None))
        triton.runtime.jit.JITFunction.run = _interpret

    after_import("triton", patch)


def run_on_cpu(script, arguments, target_name):
    """Nothing is undone, so this is for a child process."""
    interpret_own_kernels(target := any_target(target_name))
    run_script(script, arguments, target)
