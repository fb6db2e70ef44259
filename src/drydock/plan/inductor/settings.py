"""Inductor's settings for a model. What the script or the environment has set for `torch.compile` does not count."""

import functools
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from torch._inductor import config

from drydock.schema.torch_releases import is_at_least

# All else is Inductor's default. A name that a release does not have is an error.
_SETTINGS = {
    "compile_threads": 1,
    # A plan shares memory by a pass of its own.
    "allow_buffer_reuse": False,
    "inplace_buffers": False,
    "comprehensive_padding": False,
    "inplace_padding": False,
    "graph_partition": False,
    "size_asserts": False,
    "alignment_asserts": False,
    "prologue_fusion": False,
    "layout_optimization": False,
    "fallback_random": True,
    "triton.mix_order_reduction": False,
    "triton.autotune_at_compile_time": False,
    "eager_numerics.division_rounding" if is_at_least((2, 11)) else "emulate_divison_rounding": True,
    # Such a kernel is right only with blocks that Inductor's autotuner enlarges.
    **({"triton.nested_reduction": False} if is_at_least((2, 13)) else {}),
}


@functools.cache
def _defaults() -> Any:
    """Many are read from the environment on import, so this imports the module again."""
    spec: Any = importlib.util.spec_from_file_location(f"{__name__}_defaults", config.__file__)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("TORCHINDUCTOR_")}
    try:
        spec.loader.exec_module(module)
    finally:
        os.environ.update(hidden)
    return module._config


@contextmanager
def own_settings() -> Iterator[None]:
    with mock.patch.dict(config._config, _defaults()), config.patch(_SETTINGS):  # type: ignore[attr-defined]
        yield
