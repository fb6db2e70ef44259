"""Declares one architecture of torchvision or transformers, unmodified and small: `survey.py NAME [DTYPE]`."""

import sys

import torch
from architectures import DECODERS, ENCODERS, OWN, SPEECH, TORCHVISION, TRANSLATORS, VISION
from torch.export import Dim

import drydock

BATCH, TOKENS = Dim("batch", min=2, max=8), Dim("tokens", min=2, max=96)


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


def model_of(name):
    if name in OWN:
        return Recommender() if name == "dlrm" else Transcriber()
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
