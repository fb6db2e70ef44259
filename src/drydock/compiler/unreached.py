"""Triton's cache manager in a Python that a strict command cannot reach, as one that a shell script starts with -I.

Such a Python ignores PYTHONPATH, but its Triton still reads TRITON_CACHE_MANAGER. In a process that is reached,
`sitecustomize` puts another module under this one's name.
"""

import shlex
import sys
from typing import NoReturn

from triton.runtime.cache import FileCacheManager

from drydock.schema.errors import DrydockError


class CacheManager(FileCacheManager):  # type: ignore[misc]
    def get_group(self, filename: str) -> NoReturn:
        """Only a kernel's compile asks for a group, and it does so first."""
        raise DrydockError(
            f"{filename.removesuffix('.json')}: `drydock run --strict`, `tune` or `verify` cannot reach "
            f"{shlex.quote(' '.join(sys.orig_argv)[:200])}, which ignores or replaces PYTHONPATH, so it may not "
            "compile. Start it without -I, -E or -S, and only add to PYTHONPATH."
        )
