"""A Llama of the 3.2-1B shape. Two functions share the weights and the KV cache. An argument sets the layer count."""

import sys

import torch
import transformers
from torch.export import Dim
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

import drydock

config = transformers.LlamaConfig(
    hidden_size=2048,
    intermediate_size=8192,
    num_hidden_layers=int(sys.argv[1]) if sys.argv[1:] else 16,
    num_attention_heads=32,
    num_key_value_heads=8,
    vocab_size=128256,
    tie_word_embeddings=True,
)
with torch.device("cuda"):
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
model.generation_config = transformers.GenerationConfig(
    use_cache=True,
    cache_implementation="static",
    cache_config={"batch_size": 1, "max_cache_len": 1024, "device": "cuda"},
)
cached = TorchExportableModuleWithStaticCache(model)


def step(ids, positions):
    return cached(input_ids=ids, cache_position=positions)[:, -1]


ids, positions, tokens = (
    torch.randint(128256, (1, 513), device="cuda"),
    torch.arange(513, device="cuda"),
    Dim("tokens", min=1, max=1023),
)
drydock.function(
    step,
    (ids[:, :512].clone(), positions[:512].clone()),
    dynamic_shapes=({1: tokens}, {0: tokens}),
    name="prefill",
    weights=model,
)
drydock.function(step, (ids[:, 512:].clone(), positions[512:].clone()), name="decode", weights=model)
