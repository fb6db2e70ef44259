"""Whisper-tiny: 1-D convolutions, cross-attention, and one module as two functions."""

import torch
import transformers
from torch.export import Dim

import drydock

config = transformers.WhisperConfig(
    d_model=384, encoder_layers=4, decoder_layers=4, encoder_attention_heads=6, decoder_attention_heads=6
)
model = transformers.WhisperForConditionalGeneration(config).to("cuda", torch.float16).eval()


def listen(mel):
    return model.model.encoder(mel).last_hidden_state


def next_token(heard, ids):
    return model(encoder_outputs=(heard,), decoder_input_ids=ids, use_cache=False).logits[:, -1]


half = {"device": "cuda", "dtype": torch.float16}
drydock.function(listen, (torch.randn(1, 80, 3000, **half),), weights=model)
drydock.function(
    next_token,
    (torch.randn(1, 1500, 384, **half), torch.randint(50000, (1, 5), device="cuda")),
    dynamic_shapes=(None, {1: Dim("tokens", min=1, max=448)}),
    weights=model,
)
