"""From the start of a Rust process to the 1B Llama's first token, beside programs that only copy its weights.

The prompt has 512 tokens, and the checkpoint is in the page cache. Build the program with
`cargo build --release` in the folder first_token.
"""

import argparse
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from models import WORKS, bundle_for

MOST_RATIO = 1.2


def save_checkpoint(path):
    """In a child, so that no other process holds the GPU later. It prints the tokens that are about as good as any."""
    import torch
    from safetensors.torch import save_model

    sys.argv = [WORKS, "prefill"]
    work = runpy.run_path(WORKS)
    save_model(work["weights"], path)
    counting = work["example"][1]
    with torch.no_grad():
        (logits,) = work["fn"](counting[None], counting)
    print(*(logits >= 0.95 * logits.max()).nonzero().flatten().tolist())


def timed(command):
    """Gives the result, and the milliseconds until it came and of each phase."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        line = process.stdout.readline()
        total = (time.perf_counter() - start) * 1e3
    if process.returncode:
        sys.exit(f"{command} ended with status {process.returncode}.")
    result, *phases = line.split()
    return result, {"total": total} | {name: float(taken) for name, taken in (one.split("=") for one in phases)}


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--bundles", type=Path, help="where bundles are kept between runs, as for models.py")
    parser.add_argument("--rounds", type=int, default=7)
    options, checkpoint = parser.parse_args(), folder / "model.safetensors"
    saving = subprocess.Popen([sys.executable, __file__, "--child", checkpoint], stdout=subprocess.PIPE, text=True)
    bundle = bundle_for(options.bundles or folder, "work:prefill", [WORKS, "prefill"])
    good_tokens = saving.communicate()[0].split()
    ways = {"drydock": ("drydock", bundle), "mmap and copy": ("mmap",)}
    ways |= {f"bare, {count} threads": ("threads", count) for count in ("4", "8", "16")}
    samples = {name: [] for name in ways}
    for _ in range(options.rounds):
        for name, arguments in ways.items():
            result, times = timed([options.program.absolute(), checkpoint, *arguments])
            if name == "drydock" and result not in good_tokens:
                sys.exit(f"The token is {result}, where eager torch gives one of {good_tokens}.")
            samples[name].append(times)
    totals = {}
    for name, rounds in samples.items():
        phases = {phase: statistics.median(times[phase] for times in rounds) for phase in rounds[0]}
        totals[name] = phases.pop("total")
        print(f"{name:18}{totals[name]:8.0f} ms ", ", ".join(f"{phase} {ms:.1f}" for phase, ms in phases.items()))
    ratio = totals.pop("drydock") / min(totals.values())
    print(f"drydock / the quickest bare program: {ratio:.3f}, which {'meets' if ratio <= MOST_RATIO else 'MISSES'} 1.2")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        save_checkpoint(sys.argv[2]) if sys.argv[1:2] == ["--child"] else main(Path(scratch))
