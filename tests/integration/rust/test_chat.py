"""The chat example on the recording driver, with a token for each byte and a model that recites its one weight."""

import json
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import recording
import tokenizers
from safetensors.numpy import save_file
from support import harness, models
from support.rust import tools

from drydock.bundle import read_bundle, write_bundle
from drydock.schema.model import Model, ModelTensor, Role

pytestmark = pytest.mark.rust

HERE = Path(__file__).parent / "chat"
TEMPLATE = "{% for one in messages %}\n{{ one['role'] + ':' + one.content + eos_token }}{% endfor %}"
TEMPLATE += "\n  {% if add_generation_prompt %}>{% endif %}"


def byte_tokenizer():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({byte: at for at, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<end>"])
    return tokenizer


def ids_of(text):
    return byte_tokenizer().encode(text).ids


def turn(prompt):
    return ids_of(f"user:{prompt}<end>>")


def save_tokenizer(folder):
    byte_tokenizer().save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE, "eos_token": "<end>"}))


@pytest.fixture(scope="session")
def program(shared_folder, built, drivers):
    """A folder with `chat`, its bundle, and the library that stands in for the kernel."""
    folder = shared_folder / "chat"
    with harness.locked(folder):
        if not (folder / "chat").exists():
            folder.mkdir(exist_ok=True)
            found = read_bundle(built(HERE / "recite.py"))
            model = Model("prefill", (ModelTensor(("lines",), Role.WEIGHT, "fp32", (1024,), (1,), b"", True),))
            functions = tuple(models.with_model(function, model, {"lines": 0}) for function in found.functions)
            write_bundle(folder / "chat.dock", replace(found, functions=functions))
            flags = [*harness.C_FLAGS, *drivers.include_flags, "-shared", "-fPIC", "-o", folder / "recite.so"]
            harness.run(["cc", *flags, HERE / "recite.c", drivers.folder / "libcuda.so.1"])
            tools.build(tools.CHAT, folder / "chat")
    return folder


@pytest.fixture
def chat(program, drivers, tmp_path):
    save_tokenizer(tmp_path)

    def run(prompt, answer, *flags, status=0):
        lines = np.resize([0] * (len(turn(prompt)) - 1) + ids_of(answer), 1024)
        save_file({"lines": lines.astype(np.float16)}, tmp_path / "model.safetensors")
        heard = harness.write(tmp_path / "heard", "")
        env = drivers.environment() | {"LD_PRELOAD": str(program / "recite.so"), "HEARD": str(heard)}
        words = (program / "chat.dock", tmp_path, prompt, *flags)
        done = tools.run_without_python(program / "chat", env, *words, status=status)
        pairs = [tuple(map(int, line.split())) for line in heard.read_text().splitlines()]
        return SimpleNamespace(out=done.stdout, err=done.stderr, heard=pairs)

    return run


def test_it_links_only_the_c_library(program):
    libraries = re.findall(r"(\S+) =>", harness.run(["ldd", program / "chat"]).stdout)
    assert libraries and not [name for name in libraries if not re.match(r"lib(c|m|dl|pthread|gcc_s)\.so", name)]


def test_whole_characters_stream_until_the_end_of_the_turn(chat):
    prompt, answer = "{{ größe }}?", "Naïve: 你好 🚀"
    done = chat(prompt, f"{answer}<end>unsaid")
    assert (done.out, done.err) == (f"{answer}\n", "")
    assert done.heard == list(enumerate(turn(prompt) + ids_of(answer)))
    assert list(map(int, chat(prompt, f"{answer}<end>", "--ids").out.split())) == ids_of(f"{answer}<end>")


def test_the_template_may_have_a_file_of_its_own(chat, tmp_path):
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": "<end>"}')
    assert "chat_template.jinja" in chat("Hi", "<end>", status=1).err
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE)
    assert chat("Hi", "<end>").heard == list(enumerate(turn("Hi")))


def test_the_cache_bounds_the_answer_and_the_prompt(chat):
    room = 1024 - len(turn(""))
    for count in (5, 1):
        done = chat("x" * (room - count), "abcdefg")
        assert (done.out, done.heard[-1][0]) == ("abcdefg"[:count] + "\n", 1022)
        assert "the cache of 1024 tokens is full" in done.err
    done = chat("x" * room, "", status=1)
    assert (done.err, done.heard) == ("the prompt comes to 1024 tokens, and at most 1023 fit. Shorten it.\n", [])


@pytest.mark.matrix
def test_the_script_builds_a_small_llama_that_the_program_runs(program, drivers, tmp_path):
    code = """
        import sys, transformers
        sizes = dict(hidden_size=64, intermediate_size=96, num_attention_heads=4, num_key_value_heads=2, vocab_size=257)
        config = transformers.LlamaConfig(**sizes, num_hidden_layers=1, tie_word_embeddings=True)
        transformers.AutoModelForCausalLM.from_config(config, dtype="bfloat16").save_pretrained(sys.argv[1])
    """
    harness.python(code, tmp_path)
    save_tokenizer(tmp_path)
    bundle, log = tmp_path / "chat.dock", tmp_path / "log"
    harness.drydock("build", tools.CHAT / "chat.py", "--target", "sm_90", "-o", bundle, "--", tmp_path)
    words = (bundle, tmp_path, "x" * (1021 - len(turn(""))), "--ids")
    # No kernel runs, so each token stays the 0 that its buffer began with.
    assert tools.run_without_python(program / "chat", drivers.environment(log=log), *words).stdout == "0 0 0 \n"
    launches = {function["name"]: function["launches"] for function in harness.inspect(bundle)["functions"]}
    assert 2 * launches["decode"] < len(recording.read_launches(log)) <= 2 * launches["decode"] + launches["prefill"]
