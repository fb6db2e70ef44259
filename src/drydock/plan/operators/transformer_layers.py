"""The fused forms of `nn.MultiheadAttention` and `nn.TransformerEncoderLayer`, as ordinary operators."""

# mypy: allow-untyped-calls
from torch import Tensor
from torch.nn import functional

from drydock.plan.operators.attention import attention_weights, scaled_dot_product_attention
from drydock.plan.operators.table import replaces
from drydock.plan.operators.tensors import aten


@replaces(aten._native_multi_head_attention.default)
def _multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim: int,
    num_head: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:
    """This mask hides each key for which it is not zero. One of type 1 has a row for each sequence."""
    if query is key and key is value:
        projected = list(functional.linear(query, qkv_weight, qkv_bias).chunk(3, -1))
    else:
        projected = list(map(functional.linear, (query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3)))
    query, key, value = (one.unflatten(-1, (num_head, embed_dim // num_head)).transpose(1, 2) for one in projected)
    if mask is not None:
        mask = (mask[:, None, None] if mask_type == 1 and mask.dim() == 2 else mask) == 0
    out = scaled_dot_product_attention(query, key, value, mask)
    out = functional.linear(out.transpose(1, 2).flatten(2), proj_weight, proj_bias)
    if not need_weights:
        return out, out.new_empty(0)
    weights = attention_weights(query, key, mask)
    return out, (weights.mean(1) if average_attn_weights else weights).to(out.dtype)


@replaces(aten._transformer_encoder_layer_fwd.default)
def _encoder_layer(
    src: Tensor,
    embed_dim: int,
    num_heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    proj_weight: Tensor,
    proj_bias: Tensor,
    use_gelu: bool,
    norm_first: bool,
    eps: float,
    norm_weight_1: Tensor,
    norm_bias_1: Tensor,
    norm_weight_2: Tensor,
    norm_bias_2: Tensor,
    ffn_weight_1: Tensor,
    ffn_bias_1: Tensor,
    ffn_weight_2: Tensor,
    ffn_bias_2: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    def attend(x: Tensor) -> Tensor:
        projections = qkv_weight, qkv_bias, proj_weight, proj_bias
        return _multi_head_attention(x, x, x, embed_dim, num_heads, *projections, mask, False, False, mask_type)[0]

    def feed(x: Tensor) -> Tensor:
        hidden = functional.linear(x, ffn_weight_1, ffn_bias_1)
        return functional.linear(functional.gelu(hidden) if use_gelu else hidden.relu(), ffn_weight_2, ffn_bias_2)

    for block, weight, bias in (attend, norm_weight_1, norm_bias_1), (feed, norm_weight_2, norm_bias_2):
        if norm_first:
            src = src + block(functional.layer_norm(src, (embed_dim,), weight, bias, eps))
        else:
            src = functional.layer_norm(src + block(src), (embed_dim,), weight, bias, eps)
    return src
