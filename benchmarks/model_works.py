"""Declares one of the works that `models.py` times, in bf16 and at fixed sizes: `model_works.py NAME`."""

import sys

import torch

import drydock


def decoder(batch, tokens, position, cache, kind="llama", settings=()):
    """Every kind has the sizes of Llama 3.2 1B."""
    import transformers
    from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "vocab_size": 128256}
    heads = {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 64}
    config = transformers.AutoConfig.for_model(kind, **sizes, **heads, tie_word_embeddings=True, **dict(settings))
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    cache_sizes = {"batch_size": batch, "max_cache_len": cache, "device": "cuda"}
    model.generation_config = transformers.GenerationConfig(
        use_cache=True, cache_implementation="static", cache_config=cache_sizes
    )
    cached = TorchExportableModuleWithStaticCache(model)

    def step(ids, positions):
        return cached(input_ids=ids, cache_position=positions)[:, -1]

    ids = torch.randint(128256, (batch, tokens), device="cuda")
    return step, (ids, torch.arange(position, position + tokens, device="cuda")), model


def bert(batch):
    import transformers

    model = transformers.BertModel(transformers.BertConfig()).to("cuda", torch.bfloat16).eval()
    return model, (torch.randint(30000, (batch, 128), device="cuda"),), model


def vision(name, batch, layout):
    import torchvision

    model = torchvision.models.get_model(name).to("cuda", torch.bfloat16, memory_format=layout).eval()
    if name.startswith("vit"):  # its head starts as zeros
        torch.nn.init.normal_(model.heads.head.weight, std=0.02)
    images = torch.randn(batch, 3, 224, 224, device="cuda", dtype=torch.bfloat16)
    return model, (images.contiguous(memory_format=layout),), model


WORKS = {
    "decode": (decoder, 1, 1, 512, 1024),
    "decode8": (decoder, 8, 1, 512, 1024),
    "decode_long": (decoder, 1, 1, 8000, 8192),
    "prefill": (decoder, 1, 512, 0, 1024),
    "qwen2": (decoder, 1, 1, 512, 1024, "qwen2"),
    "qwen3": (decoder, 1, 1, 512, 1024, "qwen3"),
    "gemma2": (decoder, 1, 1, 512, 1024, "gemma2", {"sliding_window": 256, "attn_implementation": "eager"}),
    "bert": (bert, 1),
    "bert32": (bert, 32),
    "vit8": (vision, "vit_b_16", 8, torch.contiguous_format),
    "resnet": (vision, "resnet50", 1, torch.channels_last),
}

make, *arguments = WORKS[sys.argv[1]]
fn, example, weights = make(*arguments)
drydock.function(fn, example, name="run", weights=weights)
