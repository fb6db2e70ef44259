"""Build Triton kernels with no GPU, and launch them with no Triton."""

from typing import TYPE_CHECKING

from drydock.launch.loaded import load
from drydock.schema.declaration import function
from drydock.schema.errors import DrydockError, needing_dependencies

__all__ = ["DrydockError", "build", "function", "install", "load"]
__version__ = "0.1.0"

if TYPE_CHECKING:
    from drydock.builder.api import build
    from drydock.serve.install import install
else:

    def _build_or_refusal() -> object:
        """The name can be had with no dependencies, as by `from drydock import *`. Only a call fails."""
        try:
            from drydock.builder.api import build
        except ModuleNotFoundError as error:
            missing = error

            def build(*args: object, **kwargs: object) -> None:
                raise missing

        return needing_dependencies()(build)

    def __getattr__(name: str) -> object:
        # Launching needs neither of these, so they are imported late.
        if name == "build":
            return globals().setdefault(name, _build_or_refusal())
        if name == "install":
            from drydock.serve.install import install

            return install
        raise AttributeError(f"module 'drydock' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list({*globals(), *__all__})
