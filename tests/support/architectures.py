"""The whole models that tests build."""

import runpy

from support import harness

MODELS = harness.DATA / "models"
SAMPLES = ("bert", "llama", "mixed_block", "mlp", "resnet50", "top_p", "unet", "vit", "whisper")
NAMES = runpy.run_path(str(MODELS / "architectures.py"))["NAMES"]  # for survey.py
