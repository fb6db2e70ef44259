"""Times the explorer in headless Chromium: opening a page of 200 variants or of a 1B Llama, and a save under --watch.

    python benchmarks/explorer.py [open|model|watch] [--no-passes] [--no-torch] [--page PAGE.html]

Exits with status 1 if a goal is missed.
"""

import argparse
import contextlib
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

OPEN_GOAL = 2.0  # seconds
WATCH_GOAL = 0.25  # of a cold build
ROUNDS = 5
DRYDOCK = [sys.executable, "-m", "drydock"]

MANY_VARIANTS = """\
import itertools

import torch
import triton
import triton.language as tl


@triton.jit
def matmul(a, b, c, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        total = tl.dot(tl.load(a + m * K + k[None, :]), tl.load(b + k[:, None] * N + n), total)
    tl.store(c + m * N + n, total.to(tl.float16))


x = torch.empty(512, 512, device="cuda", dtype=torch.float16)
sizes = (16, 32, 64, 128)
for bm, bn, bk, warps, stages in list(itertools.product(sizes, sizes, sizes[:3], (4, 8), (2, 3, 4)))[:200]:
    matmul[(1, 1)](x, x, x, 512, 512, bm, bn, bk, num_warps=warps, num_stages=stages)
"""

SMALL_KERNEL = """\
import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n) + {number}, i < n)
"""
LAUNCH = """
import torch

x = torch.arange(1024, device="cuda", dtype=torch.int32)
add[(8,)](x, x, torch.empty_like(x), 1024, BLOCK=128)
"""
SIGNATURE = ["--kernel", "add", "--signature", "*i32:16, *i32:16, *i32:16, i32:16, 128"]

# Watches each change of the document, since polling would add its own delay.
UNTIL_PTX_HAS = """text => new Promise(resolve => {
    const check = () => document.querySelector("#pane-ptx")?.textContent.includes(text) && resolve();
    new MutationObserver(check).observe(document, { subtree: true, childList: true });
    check();
})"""


def seconds(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def spread(times):
    return f"{statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})"


def drydock(folder, *arguments):
    subprocess.run([*DRYDOCK, *arguments, "--target", "sm_90"], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def time_opening(browser, folder, flags):
    (folder / "many.py").write_text(MANY_VARIANTS)
    making = seconds(drydock, folder, "explore", "many.py", "--exact-only", *flags)
    page = folder / "many.html"

    def show(tab, fragment):
        tab.goto(page.as_uri() + fragment, wait_until="commit")
        tab.evaluate(UNTIL_PTX_HAS, ".entry")

    print(f"200 variants: a page of {page.stat().st_size / 2**20:.1f} MiB, made in {making:.0f} s")
    medians = []
    for label, fragment in (("the first", ""), ("the last", "#kernel=matmul&variant=199")):
        times = []
        for _ in range(ROUNDS):
            with browser.new_context() as context:
                tab = context.new_page()
                times.append(seconds(show, tab, fragment))
                assert tab.locator(".variant").count() == 200
        print(f"  open at {label} variant: {spread(times)}; the goal is under {OPEN_GOAL:g} s")
        medians.append(statistics.median(times))
    return max(medians) < OPEN_GOAL


def time_model(browser, folder, flags, page):
    if not page:
        script, page = Path(__file__).resolve().with_name("model_works.py"), folder / "model.html"
        build = ("explore", script, "-o", page, "--no-data", "--configs", "all", "--target", "sm_90", *flags)
        subprocess.run([*DRYDOCK, *build, "--", "decode"], check=True, stdout=subprocess.DEVNULL)

    def show(tab):
        tab.goto(page.resolve().as_uri(), wait_until="commit")
        tab.wait_for_selector(".list .link")

    def follow(tab):
        tab.locator(".list .link").nth(1).dispatch_event("click")
        tab.evaluate(UNTIL_PTX_HAS, ".entry")

    opening, following = [], []
    for _ in range(ROUNDS):
        with browser.new_context() as context:
            tab = context.new_page()
            opening.append(seconds(show, tab))
            following.append(seconds(follow, tab))
    print(f"A model: a page of {page.stat().st_size / 2**20:.1f} MiB")
    print(f"  open at its launches: {spread(opening)}; the goal is under {OPEN_GOAL:g} s")
    print(f"  from a launch to its PTX: {spread(following)}")
    return statistics.median(opening) < OPEN_GOAL


def time_watching(browser, folder, has_torch):
    script, flags = folder / "add.py", [] if has_torch else SIGNATURE

    def save(number):
        script.write_text(SMALL_KERNEL.format(number=number) + LAUNCH * has_torch)
        tab.evaluate(UNTIL_PTX_HAS, f", {number};")

    def settle():
        """Until SASS and the passes have followed, so that neither side is timed beside them."""
        tab.wait_for_selector("#pane-passes .pass", timeout=0)

    script.write_text(SMALL_KERNEL.format(number=7000) + LAUNCH * has_torch)
    command = [*DRYDOCK, "explore", "add.py", "--watch", "--target", "sm_90", *flags]
    with contextlib.ExitStack() as stack:
        watch = stack.enter_context(
            subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        )
        stack.callback(watch.terminate)
        tab = browser.new_page(viewport={"width": 1440, "height": 2400})  # tall enough for all of the PTX
        tab.goto(f"{watch.stdout.readline().strip()}#panes=python+ttgir+ptx+passes")
        settle()
        save(7001)  # waits for the imports ahead, which follow the first build
        cold, warm = [], []
        for number in range(7002, 7002 + ROUNDS):
            settle()
            cold.append(seconds(drydock, folder, "build", "add.py", "--no-cache", *flags))
            warm.append(seconds(save, number))
    ratio = statistics.median(warm) / statistics.median(cold)
    print(f"A small kernel, {'launched on torch tensors' if has_torch else 'built from a signature'}")
    print(f"  cold build: {spread(cold)}\n  from a save to new PTX in the page: {spread(warm)}")
    print(f"  ratio: {ratio:.2f}; the goal is under {WATCH_GOAL:g}")
    return ratio < WATCH_GOAL


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("only", nargs="?", choices=("open", "model", "watch"))
    parser.add_argument("--no-passes", action="store_true", help="make the pages without their passes")
    parser.add_argument("--no-torch", action="store_true", help="watch a file that does not import torch")
    parser.add_argument("--page", type=Path, help="open this page of a model, in place of the Llama's")
    options = parser.parse_args()
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or sys.exit("Chromium is not on PATH.")
    met = []
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        if options.only in (None, "watch"):
            met.append(time_watching(browser, Path(folder), not options.no_torch))
        if options.only in (None, "model"):
            met.append(time_model(browser, Path(folder), ["--no-passes"] * options.no_passes, options.page))
        if options.only in (None, "open"):
            met.append(time_opening(browser, Path(folder), ["--no-passes"] * options.no_passes))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
