"""vLLM's prefill attention and fused MoE. It chooses their block sizes by what NVML says of the GPU."""

import torch
from vllm.model_executor.layers.fused_moe.fused_moe import fused_experts
from vllm.v1.attention.ops.triton_prefill_attention import context_attention_fwd


def normal(*shape):
    return torch.randn(*shape, device="cuda", dtype=torch.bfloat16)


starts, lengths = torch.tensor([[0], [256]], device="cuda", dtype=torch.int32)
queries = normal(256, 4, 64)
context_attention_fwd(queries, queries, queries, torch.empty_like(queries), starts, lengths, 256)

weights, experts = torch.rand(32, 8, device="cuda").topk(2)
fused_experts(normal(32, 128), normal(8, 256, 128), normal(8, 128, 128), weights, experts.int())
