import drydock, torch, triton, triton.language as tl
from safetensors.torch import save_model


@triton.jit
def square(x, n, BLOCK: tl.constexpr = 1024):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i, i < n)
    tl.store(x + i, value * value, i < n)


square[(1,)](torch.ones(1024, device="cuda"), 1024)  # an ordinary launch

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(3, 64), torch.nn.ReLU(), torch.nn.Linear(64, 2))
save_model(model, "hello.safetensors")
drydock.function(model.cuda(), (torch.ones(3, device="cuda"),))
