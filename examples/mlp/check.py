"""Holds the results of the C or the Rust program against torch's: `python check.py PROGRAM`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from mlp import example, reference


def is_right(program: Path, tokens: int, folder: Path) -> bool:
    x, *weights = example(tokens, device="cpu")
    given, result = folder / "given", folder / "result"
    data = bytearray(sum(tensor.nbytes for tensor in (*weights, x)))
    torch.cat([tensor.flatten() for tensor in (*weights, x)], out=torch.frombuffer(data, dtype=torch.float16))
    given.write_bytes(data)
    subprocess.run([program, given, result], check=True)
    found = torch.frombuffer(bytearray(result.read_bytes()), dtype=torch.float16).view(x.shape).float()
    expected = reference(x, *weights)
    right = torch.allclose(found, expected, rtol=4e-3, atol=4e-3)  # each step rounds to fp16
    print(f"{tokens} tokens: {'right' if right else 'wrong'}, to within {(found - expected).abs().max():.4f}")
    return right


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        verdicts = [is_right(Path(sys.argv[1]).absolute(), tokens, Path(scratch)) for tokens in (1, 7, 64, 333)]
    sys.exit(not all(verdicts))
