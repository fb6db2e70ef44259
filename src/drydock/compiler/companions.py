"""Some releases import torch or NumPy to answer a question that needs neither."""

import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType, SimpleNamespace

_ANSWERS: dict[str, dict[str, object]] = {
    "torch": {"version": SimpleNamespace(hip=None), "Tensor": type("Tensor", (), {})},
    "numpy": {},
}


class _Placeholder(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        # Class bodies in Triton's interpreter name NumPy's types and functions, and never use them here.
        if self.__name__ == "numpy":
            return object
        raise ModuleNotFoundError(f"No module named {self.__name__!r}", name=self.__name__)


@contextmanager
def placeholders(*, even_if_installed: bool = False) -> Iterator[None]:
    """Within this, `import torch` and `import numpy` succeed."""
    absent = [name for name in _ANSWERS if name not in sys.modules]
    names = absent if even_if_installed else [name for name in absent if importlib.util.find_spec(name) is None]
    for name in names:
        module = sys.modules[name] = _Placeholder(name)
        vars(module).update(_ANSWERS[name], __spec__=ModuleSpec(name, None))
    try:
        yield
    finally:
        for name in names:
            del sys.modules[name]


def import_legacy_triton(after_import: Callable[[str, Callable[[ModuleType], None]], None]) -> None:
    """If the Triton on the path is a 2.x, import it now, and keep torch from taking it for one that it can use."""
    spec = importlib.util.find_spec("triton")
    if not spec or not spec.origin or Path(spec.origin).with_name("backends").is_dir():
        return

    def hide_from_torch(module: ModuleType) -> None:
        vars(module).update(has_triton_package=lambda: False, has_triton=lambda: False)

    after_import("torch.utils._triton", hide_from_torch)
    with placeholders():
        importlib.import_module("triton")
