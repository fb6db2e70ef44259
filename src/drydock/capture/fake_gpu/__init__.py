"""Makes torch behave as if it had one GPU of the target's kind. Imported only once the script has imported torch."""

import functools

from drydock.capture.fake_gpu import (
    autocast,
    generators,
    graphs,
    libraries,
    mode_bypasses,
    modes,
    no_data,
    processes,
    queries,
    streams,
)
from drydock.capture.vendor import hide_real_gpus
from drydock.schema.target import Target


def install(target: Target, data: bool) -> None:
    hide_real_gpus()  # again, in case the script has chosen one
    queries.install(target)
    _install_for_any_target()
    generators.seed()
    if not data:
        no_data.install()


@functools.cache
def _install_for_any_target() -> None:
    streams.install()
    graphs.install()
    generators.install()
    mode_bypasses.install()
    libraries.install()
    processes.install()
    autocast.install()
    modes.install()
