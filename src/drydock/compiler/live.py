"""Access to the Triton that this process imports, and patches of it that can be undone."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from drydock.compiler.releases import Release
from drydock.schema.errors import DrydockError


def launch_classes() -> tuple[Any, Any]:
    """Return the classes JITFunction and Autotuner."""
    try:
        from triton.runtime import autotuner, jit
    except ImportError as error:
        raise DrydockError(
            f"existing @triton.jit code needs Triton, which cannot be imported ({error}). Without it, use drydock.load."
        ) from None
    return jit.JITFunction, autotuner.Autotuner


def running_release() -> str:
    import triton

    return str(triton.__version__)


def name_of_caches() -> str:
    """The attribute in which a JITFunction keeps its compiled kernels, by device."""
    return "device_caches" if Release(running_release()).number >= (3, 3) else "cache"


def current_device() -> int:
    """Triton too asks torch."""
    return int(torch.cuda.current_device()) if (torch := sys.modules.get("torch")) else 0


def current_architecture() -> int | str:
    """As a target has it."""
    torch, device = sys.modules["torch"], current_device()
    if torch.version.hip:
        return str(torch.cuda.get_device_properties(device).gcnArchName.partition(":")[0])
    major, minor = torch.cuda.get_device_capability(device)
    return int(10 * major + minor)


def patch(undo: ExitStack, owner: object, name: str, value: object) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name, None))
    setattr(owner, name, value)


@contextmanager
def patched(owner: object, name: str, value: object) -> Iterator[None]:
    with ExitStack() as undo:
        patch(undo, owner, name, value)
        yield


class _DeferredUtils:
    """Delays compiling Triton's driver utilities, which are C. Libraries ask them only for device properties."""

    def __init__(self, stock_class: Any, properties: Any) -> None:
        self._stock_class = stock_class
        self._properties = properties
        self._stock: Any = None

    def compiled(self) -> Any:
        self._stock = self._stock or self._stock_class()
        return self._stock

    def get_device_properties(self, device: int) -> Any:
        return self._properties(device) or self.compiled().get_device_properties(device)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.compiled(), name)


def defer_c_compiler(undo: ExitStack, properties: Any) -> None:
    """Let a CUDA driver that Triton makes from now on need no C compiler until the JIT does.

    `properties(device)` answers as Triton's `get_device_properties` would, or gives None.
    """
    try:
        kind = importlib.import_module("triton.backends").backends["nvidia"].driver
    except (ImportError, KeyError):  # 2.x, or a Triton for other vendors
        return
    stock_init, names = kind.__init__, kind.get_current_target.__globals__  # up to 3.3 its module cannot be imported

    def init(driver: Any) -> None:
        utils = _DeferredUtils(stock_utils := names["CudaUtils"], properties)
        names["CudaUtils"] = lambda: utils
        try:
            stock_init(driver)
        finally:
            names["CudaUtils"] = stock_utils
        stock_launcher = driver.launcher_cls

        def launcher(*arguments: Any) -> Any:
            utils.compiled()  # this defines types that a launcher needs
            return stock_launcher(*arguments)

        driver.launcher_cls = launcher

    patch(undo, kind, "__init__", init)
