"""Declares one architecture of torchvision or transformers, unmodified and small: `survey.py NAME [DTYPE]`."""

import sys

import torch
from torch.export import Dim

import drydock

BATCH, TOKENS = Dim("batch", min=2, max=8), Dim("tokens", min=2, max=96)
TEXT = {
    "vocab_size": 200,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
DECODER = {**TEXT, "num_key_value_heads": 2, "head_dim": 16, "pad_token_id": 0, "use_cache": False}
EXPERTS = {**DECODER, "num_experts_per_tok": 2}
SEQ2SEQ = {"vocab_size": 200, "d_model": 64, "use_cache": False} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in {"layers": 1, "attention_heads": 4, "ffn_dim": 128}.items()
}
T5 = {"vocab_size": 200, "d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 2, "num_heads": 4, "use_cache": False}
PATCHES = {**TEXT, "image_size": 32, "patch_size": 8}
WAVES = {**TEXT, "conv_dim": (32, 32, 32), "conv_stride": (5, 2, 2), "conv_kernel": (10, 3, 3)}
WAVES |= {"num_conv_pos_embeddings": 16, "num_conv_pos_embedding_groups": 4}

DECODERS = {
    "bloom": {"vocab_size": 200, "hidden_size": 64, "n_layer": 2, "n_head": 4, "use_cache": False},
    "cohere": DECODER,
    "falcon": {**TEXT, "use_cache": False},
    "gemma2": {**DECODER, "sliding_window": 16},
    "gemma3_text": {**DECODER, "sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]},
    "gpt2": {"vocab_size": 200, "n_embd": 64, "n_layer": 2, "n_head": 4, "use_cache": False},
    "gpt_neox": {**TEXT, "use_cache": False},
    "gptj": {"vocab_size": 200, "n_embd": 64, "n_layer": 2, "n_head": 4, "rotary_dim": 8, "use_cache": False},
    "llama": DECODER,
    "mistral": {**DECODER, "sliding_window": 16},
    "mixtral": {**EXPERTS, "num_local_experts": 4},
    "olmo2": DECODER,
    "opt": {**TEXT, "ffn_dim": 128, "word_embed_proj_dim": 64, "use_cache": False},
    "phi3": DECODER,
    "qwen2": DECODER,
    "qwen3": DECODER,
    "qwen3_moe": {**EXPERTS, "num_experts": 4, "moe_intermediate_size": 32},
}
ENCODERS = {
    "albert": {**TEXT, "embedding_size": 32},
    "bert": TEXT,
    "convbert": {**TEXT, "embedding_size": 32},
    "deberta-v2": {**TEXT, "relative_attention": True, "position_buckets": 16, "pos_att_type": ["p2c", "c2p"]},
    "distilbert": {"vocab_size": 200, "dim": 64, "hidden_dim": 128, "n_layers": 2, "n_heads": 4},
    "modernbert": {**TEXT, "local_attention": 16, "pad_token_id": 0},
    "mpnet": TEXT,
    "roberta": TEXT,
}
TRANSLATORS = {"bart": SEQ2SEQ, "m2m_100": SEQ2SEQ, "t5": T5}
VISION = {
    "beit": {**PATCHES, "use_relative_position_bias": True},
    "clip_vision_model": PATCHES,
    "dinov2": PATCHES,
    "segformer": {"depths": [1] * 4, "hidden_sizes": [16, 32, 40, 64], "sr_ratios": [4, 2, 1, 1]},
    "siglip_vision_model": PATCHES,
    "swin": {
        "image_size": 32,
        "patch_size": 2,
        "embed_dim": 16,
        "depths": [2, 1],
        "num_heads": [2, 4],
        "window_size": 4,
    },
}
SPEECH = {"hubert": WAVES, "wav2vec2": WAVES, "wav2vec2-conformer": WAVES, "wavlm": WAVES}
# The side of the image, which a video has 4 frames of.
TORCHVISION = {
    **dict.fromkeys(
        ("alexnet", "convnext_tiny", "efficientnet_b0", "googlenet", "mnasnet0_5", "mobilenet_v3_small"), 64
    ),
    **dict.fromkeys(("regnet_y_400mf", "resnet18", "shufflenet_v2_x0_5", "squeezenet1_1", "vgg11_bn"), 64),
    "lraspp_mobilenet_v3_large": 64,
    "r2plus1d_18": 32,
}


class Recommender(torch.nn.Module):
    """As DLRM: bags of ids and dense features, and the products of each pair of them."""

    def __init__(self):
        super().__init__()
        self.bags = torch.nn.ModuleList(torch.nn.EmbeddingBag(200, 16, mode=mode) for mode in ("sum", "mean", "max"))
        self.bottom, self.top = torch.nn.Linear(13, 16), torch.nn.Linear(22, 1)

    def forward(self, dense, ids):
        features = torch.stack([self.bottom(dense).relu(), *(bag(ids) for bag in self.bags)], 1)
        rows, columns = torch.tril_indices(4, 4, -1, device=dense.device)
        return self.top(torch.cat([features[:, 0], (features @ features.mT)[:, rows, columns]], 1)).sigmoid()


class Transcriber(torch.nn.Module):
    """As DeepSpeech 2, from the waveform."""

    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(64), persistent=False)
        self.convolve, self.letters = torch.nn.Conv1d(33, 32, 5, stride=2), torch.nn.Linear(64, 29)
        self.recur = torch.nn.LSTM(32, 32, num_layers=2, bidirectional=True, batch_first=True)

    def forward(self, wave):
        power = torch.stft(wave.float(), 64, 32, window=self.window.float(), return_complex=True).abs().log1p()
        return self.letters(self.recur(self.convolve(power.to(wave.dtype)).mT)[0]).log_softmax(-1)


OWN = {"dlrm": Recommender, "deepspeech2": Transcriber}
NAMES = [*DECODERS, *ENCODERS, *TRANSLATORS, *VISION, *SPEECH, *TORCHVISION, *OWN]


def model_of(name):
    if name in OWN:
        return OWN[name]()
    if name in TORCHVISION:
        import torchvision

        return torchvision.models.get_model(name, **({"weights_backbone": None} if name.startswith("lraspp") else {}))
    import transformers

    settings = (DECODERS | ENCODERS | TRANSLATORS | VISION | SPEECH)[name]
    kind = transformers.AutoModelForCausalLM if name in DECODERS else transformers.AutoModel
    return kind.from_config(transformers.AutoConfig.for_model(name, **settings))


def inputs_of(name, dtype):
    """Each argument's example, and its dynamic axes."""
    ids = torch.randint(3, 200, (3, 24), device="cuda"), {0: BATCH, 1: TOKENS}
    mask = (torch.arange(24, device="cuda") < torch.tensor([[24], [17], [5]], device="cuda")).long(), ids[1]
    wave = torch.randn(3, 1600, device="cuda", dtype=dtype), {0: BATCH, 1: Dim("samples", min=800, max=4000)}

    def noise(*shape):
        return torch.randn(3, *shape, device="cuda", dtype=dtype), {0: BATCH}

    if name in TORCHVISION:
        image = noise(3, *[4] * name.startswith("r2"), TORCHVISION[name], TORCHVISION[name])
        return {"input" if name.startswith("lraspp") else "x": image}
    if name in OWN:
        return {"dense": noise(13), "ids": ids} if name == "dlrm" else {"wave": wave}
    if name in VISION | SPEECH:
        return {"pixel_values": noise(3, 32, 32)} if name in VISION else {"input_values": wave}
    written = ids[0][:, :7].clone(), {0: BATCH, 1: Dim("written", min=2, max=32)}
    return {"input_ids": ids, "attention_mask": mask} | ({"decoder_input_ids": written} if name in TRANSLATORS else {})


if __name__ == "__main__":
    name, dtype = sys.argv[1], getattr(torch, sys.argv[2] if sys.argv[2:] else "float32")
    torch.manual_seed(0)
    model, inputs = model_of(name).to("cuda", dtype).eval(), inputs_of(name, dtype)
    examples, axes = ({key: pair[at] for key, pair in inputs.items()} for at in (0, 1))
    drydock.function(model, (), examples, dynamic_shapes=axes)
