"""Declares a language model's prefill and decode, which share the weights and the KV cache. See README.md."""

import argparse

import torch
from torch.export import Dim
from transformers import AutoModelForCausalLM, GenerationConfig
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

import drydock

CACHE_LENGTH = 1024  # as in main.rs

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder")
parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
options = parser.parse_args()

model = AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype).to("cuda")
model.generation_config = GenerationConfig(use_cache=True, cache_implementation="static")
cached = TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=CACHE_LENGTH, device="cuda")


def next_token(ids: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
    return cached(input_ids=ids, cache_position=positions)[:, -1].argmax(-1)


def example(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.ones(1, count, dtype=torch.int64, device="cuda"), torch.arange(count, device="cuda")


tokens = Dim("tokens", min=1, max=CACHE_LENGTH - 1)
drydock.function(next_token, example(64), dynamic_shapes=({1: tokens}, {0: tokens}), name="prefill", weights=model)
drydock.function(next_token, example(1), name="decode", weights=model)
