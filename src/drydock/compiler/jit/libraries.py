"""Triton's own ways to the vendor's libraries, Proton and cuBLAS, with no GPU. It is for the capture process only."""

import functools
import itertools
import sys
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from drydock.compiler.imports import after_import

_VIEWER = "triton.profiler.viewer"


def _nothing(*_args: object, **_kwargs: object) -> None:
    return None


def fake_libraries(on_launch: Callable[[Iterable[object]], None]) -> None:
    """`on_launch` is given the arguments of each call of cuBLAS, which computes no more than a kernel does."""

    class Blas:
        def __init__(self, workspace: object) -> None:
            pass

    native = sys.modules.get("triton._C.libtriton")
    for vendor, library, name in (("nvidia", "cublas", "CublasLt"), ("amd", "hipblas", "HipblasLt")):
        module = getattr(getattr(native, vendor, None), library, None)
        if stock := getattr(module, name, None):
            methods = {one: lambda _, *a, **k: on_launch((*a, *k.values())) for one in dir(stock) if one[0] != "_"}
            setattr(module, name, type(name, (Blas,), methods))
    after_import("triton.profiler", _fake_proton)


def _fake_proton(package: ModuleType) -> None:
    """Sessions begin and end, and measure nothing. They set no hook, which would make each launch wait for its name."""
    profile = vars(sys.modules["triton.profiler.profile"])
    native, sessions = profile["libproton"], itertools.count()

    def start(*_: object) -> int:
        _hide_reports(package)
        return next(sessions)

    functions = [name for name, member in vars(native).items() if type(member) is type(native.start)]
    vars(native).update(dict.fromkeys(functions, _nothing), start=start)
    vars(native).update(dict.fromkeys(("record_scope", "get_context_depth"), lambda *_: 0))
    profile.update(_check_env=_nothing, register_triton_hook=_nothing)
    if manager := profile.get("HookManager"):
        manager.register = _nothing


@functools.cache
def _hide_reports(package: ModuleType) -> None:
    """No profile is saved, so the viewer has none to show, and needs neither pandas nor Hatchet."""
    viewer: Any = sys.modules.setdefault(_VIEWER, ModuleType(_VIEWER))
    vars(viewer).update(parse=lambda metrics, *_, **__: (None, metrics), print_tree=_nothing)
    vars(package)["viewer"] = viewer
