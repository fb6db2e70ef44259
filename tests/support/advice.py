"""What the tests of advice and of source lines share."""

import re
from collections import Counter

from support.harness import DATA, ROOT

from drydock.views import stages

PAIRS = ROOT / "benchmarks/advice/pairs.py"
CAUSES, PIPELINES = DATA / "views/causes.py", DATA / "views/pipelines.py"
_MATRIX = re.compile(r"\b(?:[HI]G?MMA\.|UTC\w+MMA|wgmma\.mma_async|mma\.sync|tcgen05\.mma|v_mfma)")


def matrix_lines(kernel, variant, stage, tools=lambda release: None):
    """How many of the stage's matrix instructions lie on each line of the source. None stands for no line."""
    (text,) = stages.stage_texts([(kernel, variant)], stage, tools)
    pairs = zip(text.splitlines(), stages.origins_of(variant, stage, text), strict=True)
    return Counter(origin[0][1] if origin else None for line, origin in pairs if _MATRIX.search(line))


def dot_lines(kernel, variant):
    source = stages.stage_bytes(kernel, variant, "python").decode()
    first = int(kernel.origin.rpartition(":")[2])
    body = "\n".join(source.splitlines()[first - 1 :]).partition("@triton.jit")[0]
    return {number for number, line in enumerate(body.splitlines(), first) if "tl.dot(" in line}
