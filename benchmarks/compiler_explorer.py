"""Times Drydock's wrapper beside Compiler Explorer's own, in turns, as the site calls them.

    python benchmarks/compiler_explorer.py PATH/TO/triton_wrapper.py

Exits with status 1 if Drydock is not faster by a case's goal on the clock.
"""

import argparse
import importlib.util
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cpu_time import adopt_orphans, cpu_seconds, reap_orphans

KERNEL = """\
import torch
import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    tl.store(out + at, tl.load(x + at, mask=inside) + tl.load(y + at, mask=inside), mask=inside)


x, y, out = torch.rand(1024), torch.rand(1024), torch.empty(1024)
"""
ONE_VARIANT = KERNEL + "add[(1,)](x, y, out, 1024, BLOCK=1024)\n"
MANY_VARIANTS = f"""{KERNEL}\
for block in (16, 32, 64, 128, 256, 512, 1024, 2048):
    for warps in (1, 2, 4, 8):
        for n in (1024, 1001):
            add[(triton.cdiv(n, block),)](x, y, out, n, BLOCK=block, num_warps=warps)
"""


def measure(wrapper, source):
    """Seconds on the clock, seconds of CPU, kernels in the main pane, and SASS files."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "example.py").write_text(source)
        flags = ["--output_file", folder / "output.s", "--backend", "cuda", "--arch", "90", "--warp_size", "32"]
        start, cpu = time.perf_counter(), cpu_seconds()
        done = subprocess.run([sys.executable, "-I", wrapper, *flags, folder / "example.py"], cwd=folder, check=False)
        clock = time.perf_counter() - start
        reap_orphans()
        spent = clock, cpu_seconds() - cpu
        if done.returncode:
            sys.exit(f"{wrapper} exited with status {done.returncode}")
        return *spent, (folder / "output.s").read_text().count(".visible .entry"), len(list(folder.glob("*.sass")))


def compare(title, source, goal, wrappers, rounds):
    runs = [[measure(wrapper, source) for wrapper in wrappers] for _ in range(rounds)]
    theirs, ours = ([statistics.median(column) for column in zip(*own, strict=True)] for own in zip(*runs, strict=True))
    if not theirs[2] == ours[2] == ours[3]:
        sys.exit(f"{title}: their wrapper gave {theirs[2]} kernels, and Drydock {ours[2]}, with SASS for {ours[3]}")
    print(f"{title}, median of {rounds}")
    for name, (clock, cpu, kernels, sass) in (("triton_wrapper.py", theirs), ("drydock", ours)):
        print(f"  {name:<18} {clock:6.2f} s  {cpu:6.2f} s of CPU  {kernels:.0f} kernels, {sass:.0f} SASS files")
    ratio = theirs[0] / ours[0]
    print(f"  {'ratio':<18} {ratio:6.2f} x  {theirs[1] / ours[1]:6.2f} x of CPU  goal {goal} x", flush=True)
    return ratio >= goal


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("wrapper", type=Path, help="etc/scripts/triton_wrapper.py of Compiler Explorer")
    parser.add_argument("--example", type=Path, help="its examples/triton/default.py; by default a script like it")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    adopt_orphans()
    wrappers = [given.wrapper.resolve(), importlib.util.find_spec("drydock.compiler_explorer").origin]
    example = given.example.read_text() if given.example else ONE_VARIANT
    for wrapper in wrappers:  # fills the page cache and `__pycache__`
        measure(wrapper, example)
    cases = (("Default example", example, 1.5), ("64 variants", MANY_VARIANTS, 3))
    met = [compare(*case, wrappers, given.rounds) for case in cases]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
