"""Rust programs give right results: a kernel from a script and from a cache, a model's typed export, and the chat."""

import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from support import harness
from support.rust import tools

pytestmark = pytest.mark.gpu

CARRIED = os.environ.get("DRYDOCK_GPU_RUST")  # the programs, built elsewhere by support/rust/carry.py
PROMPTS = [
    "Hi",
    "What is the capital of France?",
    "Write a Python function that reverses a string.",
    "Repeat this exactly: 你好, naïve café 🚀",
    "Sum this up in one sentence. " + "A ship enters the dock, the gates close, and pumps drain the water. " * 30,
]
GENERATE = """
    import json, sys, torch, transformers
    folder, *prompts = sys.argv[1:]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).cuda()
    for prompt in prompts:
        turn = [{"role": "user", "content": prompt}]
        given = tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_tensors="pt", return_dict=True)
        ids = model.generate(**given.to("cuda"), do_sample=False, max_length=1024)[0, given["input_ids"].shape[1] :]
        print(json.dumps([ids.tolist(), tokenizer.decode(ids, skip_special_tokens=True)]))
"""


def program(name, package, folder, *flags, env=None):
    if not CARRIED:
        tools.build(package, folder / name, *flags, env=env)
    return Path(CARRIED or folder).absolute() / name


@pytest.mark.parametrize("name", tools.PROGRAMS)
def test_example_adds(gpu, tmp_path, name):
    env = os.environ | {"TRITON_CACHE_DIR": str(tmp_path / "cache")}
    if not CARRIED:
        harness.run([sys.executable, tools.EXAMPLE / "add.py"], env=env)
    binary = program(name, tools.EXAMPLE, tmp_path, *tools.PROGRAMS[name], env=env)
    assert tools.run_without_python(binary, os.environ).stdout.splitlines() == [
        "n=3: [5.0, 7.0, 9.0] right",
        "n=1001: [0.5, 1.5, 2.5] right",
    ]


def test_a_typed_model_shares_weights_from_each_source_and_reports_a_bad_index(gpu, tmp_path):
    table = np.arange(128.0).reshape(16, 8)
    lines = [f"{(1 + 20 * table[ids].sum(0)).tolist()} {table[ids].ravel().tolist()}" for ids in ([1, 2], [15, 0, 7])]
    done = tools.run_without_python(program("tally", tools.TALLY, tmp_path), os.environ, tools.tally_table(tmp_path))
    assert done.stdout.splitlines() == [*lines * 3, "true Err(Fault) Ok(())"]


@pytest.fixture(scope="session")
def smollm(gpu):
    if folder := os.environ.get("DRYDOCK_GPU_SMOLLM"):
        return Path(folder).absolute()
    from huggingface_hub import snapshot_download

    return snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"])


@pytest.fixture
def chat(gpu, smollm, tmp_path):
    """`chat(*flags)` builds the bundle, and gives a function that runs the program on it."""
    binary, bundle = program("chat", tools.CHAT, tmp_path), tmp_path / "chat.dock"
    assert not re.search("cuda|python|torch", harness.run(["ldd", binary]).stdout)

    def build(*flags):
        harness.drydock("build", tools.CHAT / "chat.py", "--target", gpu, "--strip", "-o", bundle, "--", smollm, *flags)
        return lambda *words: tools.run_without_python(binary, os.environ, bundle, smollm, *words).stdout

    return build


def test_chat_gives_the_greedy_tokens_of_transformers(chat, smollm):
    answer = chat()
    expected = [json.loads(line) for line in harness.python(GENERATE, smollm, *PROMPTS).stdout.splitlines()]
    for prompt, (ids, text) in zip(PROMPTS, expected, strict=True):
        assert list(map(int, answer(prompt, "--ids").split())) == ids, prompt
        assert answer(prompt) == f"{text}\n"


def test_chat_answers_in_bf16(chat):
    assert "Paris" in chat("--dtype", "bfloat16")("What is the capital of France?")
