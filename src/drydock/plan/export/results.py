"""What a model returns, as a tree of outputs."""

import json
from typing import Any

import torch
from torch.utils import _pytree

from drydock.plan.tracer.pytree import fields_of, spec_like
from drydock.plan.tracer.run import SCALAR_KINDS
from drydock.schema.errors import DrydockError
from drydock.schema.function import MAX_RANK, TreeSpec
from drydock.schema.tensors import dtype_name


def flatten_result(name: str, value: Any, outputs: dict[str, Any]) -> TreeSpec:
    """Adds each tensor and number to `outputs`."""
    children = fields_of(value)
    if children is None and type(value) in _pytree.SUPPORTED_NODES:
        value = list(_pytree.SUPPORTED_NODES[type(value)].flatten_fn(value)[0])
        children = fields_of(value)
    if children is not None:
        items = [flatten_result(f"{name}[{key!r}]", item, outputs) for key, item in children.items()]
        return spec_like(value, items, with_records=True)
    if value is None or isinstance(value, str):
        return TreeSpec("fixed", json.dumps(value))
    if isinstance(value, torch.Tensor) and not (dtype_name(value.dtype) and value.dim() <= MAX_RANK):
        raise DrydockError(
            f"its {name} is a {value.dtype} tensor of {value.dim()} dimensions. Return at most {MAX_RANK}, and a "
            "dtype that Triton has; torch.view_as_real turns a complex tensor into one."
        )
    if not isinstance(value, torch.Tensor) and type(value) not in SCALAR_KINDS:
        raise DrydockError(
            f"its {name} is a {type(value).__name__}. Return tensors, numbers, None and text, in tuples, lists, dicts "
            "or dataclasses. A cache that outlives the call must be state, as a static cache is, or be turned off, "
            "as by use_cache=False."
        )
    outputs[name] = value
    return TreeSpec("port")
