"""The settings of each architecture in the survey."""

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
OWN = ("dlrm", "deepspeech2")  # survey.py defines these
NAMES = [*DECODERS, *ENCODERS, *TRANSLATORS, *VISION, *SPEECH, *TORCHVISION, *OWN]
