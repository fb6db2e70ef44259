"""BERT-base with a padding mask, called by keyword, returning a ModelOutput."""

import torch
import transformers
from torch.export import Dim

import drydock

model = transformers.BertModel(transformers.BertConfig()).to("cuda", torch.bfloat16).eval()
ids = torch.randint(30000, (4, 128), device="cuda")
mask = (torch.arange(128, device="cuda") < torch.tensor([[128], [90], [17], [3]], device="cuda")).long()
sizes = {0: Dim("batch", min=1, max=64), 1: Dim("tokens", min=1, max=512)}
drydock.function(
    model,
    (),
    {"input_ids": ids, "attention_mask": mask},
    dynamic_shapes={"input_ids": sizes, "attention_mask": sizes},
    name="encode",
)
