"""ptxas's warnings about speed, which Triton writes to a log and deletes."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from drydock.compiler.live import patched
from drydock.schema.stages import PTXAS_WARNINGS

Stage = Callable[[Any, dict[str, Any]], Any]


def noting_warnings(make_cubin: Stage) -> Stage:
    """The stage then adds the warnings to the metadata, if there are any."""

    def stage(ptx: Any, metadata: dict[str, Any]) -> Any:
        stock_remove = os.remove

        def remove(path: str) -> None:
            log = Path(path).read_text(errors="replace") if str(path).endswith(".log") else ""
            if warnings := re.findall(r"Potential Performance Loss: (.*)", log):
                metadata[PTXAS_WARNINGS] = list(dict.fromkeys(warnings))
            stock_remove(path)

        with patched(os, "remove", remove):
            return make_cubin(ptx, metadata)

    return stage
