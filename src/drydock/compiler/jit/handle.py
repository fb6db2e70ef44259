"""The CompiledKernel that a script gets during a build."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from drydock.compiler.adapters import Adapter
from drydock.compiler.jit.compiled import CompiledStandIn, Parts


class Handle(CompiledStandIn):
    """Most scripts ignore a launch's result, so this waits for the compiler only when an attribute is read."""

    def __init__(
        self,
        adapter: Adapter,
        function: Any,
        source: Any,
        wait: Callable[[bool], Parts],
        on_launch: Callable[[Iterable[object]], None],
    ) -> None:
        """`wait` raises if the kernel does not compile, and when it is given true, also if the kernel does not fit."""
        super().__init__(adapter, function)
        self._native, self._wait, self._on_launch = source, wait, on_launch
        self.hash = f"{id(self):064x}"  # Inductor reads it at once

    def _read(self) -> Parts:
        return self._wait(False)

    def _source(self) -> Any:
        return self._native

    def _load(self) -> tuple[int, int]:
        self._wait(True)
        return 1, 1

    def _launch(self, grid: tuple[int, int, int], stream: int | None, args: Sequence[Any]) -> None:
        self._on_launch(args)

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        """Unlike Triton's, this does not load the kernel, which would make the script wait."""
        return lambda *args, stream=None: self._launch_with_hooks(grid, (grid[0], grid[1], grid[2]), stream, args)
