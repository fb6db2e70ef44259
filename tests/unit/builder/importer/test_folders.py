"""Caches as they are found: moved, partial, damaged, and from a Triton that cannot be had."""

import json
import os
import random
import shutil

import pytest
from support import harness
from support.builds import ptxas_on_a_full_disk

from drydock.bundle import read_bundle
from drydock.bundle.binary import read_binary
from drydock.jobs.toolchain import fetch
from drydock.schema.errors import DrydockError

EXACT = ("-o", "out.dock", "--exact-only")


def edit_json(entry, **changes):
    path = entry / "gather.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def tiers(tmp_path):
    return [variant.tier for variant in read_bundle(tmp_path / "out.dock").kernels[0].variants]


def test_the_default_cache_is_read_and_never_written(entry, tmp_path):
    def state():
        return {path: path.stat().st_mtime_ns for path in (entry.parent, *entry.parent.rglob("*"))}

    before = state()
    done = harness.drydock(
        "import", "-o", tmp_path / "out.dock", env=os.environ | {"TRITON_CACHE_DIR": str(entry.parent)}
    )
    assert (done.stderr, state()) == ("", before)
    exact, general = read_bundle(tmp_path / "out.dock").kernels[0].variants
    for stage in ("source", "ttir", "ttgir", "llir", "ptx"):
        assert exact.stages[stage] == (entry / f"gather.{stage}").read_bytes()
    assert b"tt.divisibility" not in general.stages["ttir"]


def test_home_has_the_cache_otherwise(command, entry, monkeypatch, tmp_path):
    for name in ("TRITON_CACHE_DIR", "TRITON_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert "there is no folder" in command("--list", status=2).stderr
    shutil.copytree(entry.parent, tmp_path / ".triton" / "cache")
    assert "gather" in command("--list").stdout


def test_copies_give_the_same_bundle(command, entry, tmp_path):
    command(entry, *EXACT)
    first = (tmp_path / "out.dock").read_bytes()
    for place in ("0/renamed", "1/renamed"):
        shutil.copytree(entry, tmp_path / "else where" / place, copy_function=shutil.copy)
    shutil.rmtree(entry)
    command("else where", *EXACT)
    assert (tmp_path / "out.dock").read_bytes() == first


def test_other_files_are_passed_over_in_silence(command, entry):
    for name in (
        "A/__triton_launcher.so",
        "B/gather.autotune.json",
        f"{entry.name}/tmp.pid_1_2/gather.ttir",
        "C/x.best",
    ):
        harness.write(entry.parent / name, "{}")
    os.mkfifo(entry / "pipe.ttir")
    assert command("cache", *EXACT).stderr == ""
    shutil.rmtree(entry)
    assert "holds no kernel" in command("cache", *EXACT, status=1).stderr


def test_a_caches_text_does_not_reach_the_terminal_as_control_characters(command, entry):
    replace_in(entry / "gather.source", "rivals.py", r"\1B[2Jrivals.py")
    harness.write(entry.with_name("\x1b[2J") / "partial.ttir", "")
    for flags in (["--list"], EXACT):
        done = command("cache", *flags)
        assert r"\x1b[2Jrivals.py" in done.stdout and r"cache/\x1b[2J: it is partial" in done.stderr


def test_a_cache_of_binaries_alone_names_the_variable(command, entry):
    for suffix in ("source", "ttir", "ttgir", "llir", "ptx"):
        (entry / f"gather.{suffix}").unlink()
    assert "TRITON_STORE_BINARY_ONLY" in command("cache", *EXACT, status=1).stderr


def test_the_output_is_checked_first(command, entry):
    assert "-o OUT.dock" in command("cache", status=2).stderr
    assert "a file of the cache" in command("cache", "-o", entry / "gather.cubin", status=2).stderr


@pytest.mark.parametrize("suffix", ["json", "cubin", "source", "ttir", "ttgir"])
def test_a_partial_entry_is_skipped_with_a_warning(command, entry, tmp_path, suffix):
    (shutil.copytree(entry, entry.with_name("partial")) / f"gather.{suffix}").unlink()
    assert f"partial: it is partial, with no gather.{suffix}" in command("cache", *EXACT).stderr
    assert tiers(tmp_path) == ["exact"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"num_warps": 8}, "on its threads"),
        ({"num_ctas": 2}, "disagree on num_ctas"),
        ({"triton_version": "3.4.0"}, "on its parameter sizes"),
        ({"triton_version": "../3.6.0"}, "triton_version is missing or out of range"),
        ({"target": {"arch": 80}}, "the binary is for sm_90"),
        ({"target": None}, "before Triton 2.2"),
        ({"name": "other"}, "disagree on its signature"),
        ({"shared": -1}, "shared is missing or out of range"),
        ({"global_scratch_size": None}, "global_scratch_size is missing"),
        ({"profile_scratch_size": 128}, "instrumented"),
    ],
)
def test_metadata_that_cannot_be_launched_by(command, entry, changes, words):
    edit_json(entry, **changes)
    assert words in command("cache", "--kernel", "gather", *EXACT, status=1).stderr


@pytest.mark.parametrize(
    ("stages", "old", "new", "words"),
    [
        (["ttir"], " {tt.divisibility = 16 : i32}", "", "disagree on its signature"),
        (["ttir"], "%x: !tt.ptr<f32>", "%x: !tt.ptr<f16>", "disagree on its parameters"),
        (["ttir"], "16 : i32}", "16 : i32, tt.novel = 1 : i32}", "cannot check"),
        (["ttir"], "16 : i32}", "16 : i32, tt.nv_tma_desc = 1 : i32}", "raw nvTmaDesc"),
        (["source", "ttir"], "%x: !tt.ptr<f32>", "%x: !tt.tensordesc<tensor<8xf32, #shared>>", "Gluon layout"),
    ],
)
def test_signatures_that_cannot_be_guarded(command, entry, stages, old, new, words):
    for stage in stages:
        replace_in(entry / f"gather.{stage}", old, new)
    assert words in command("cache", *EXACT, status=1).stderr


@pytest.mark.lengthy
def test_any_damage_gives_a_bundle_or_an_error(command, entry, tmp_path):
    chance, statuses = random.Random(0), set()
    odd_values = [None, -1, 2**70, 1.5, "", "\x00\ud800", [], [[1]], [{}], {"0": []}, True]
    fields = json.loads((entry / "gather.json").read_text())
    damages = [("json", json.dumps(fields | {name: chance.choice(odd_values)}).encode()) for name in [*fields] * 2]
    damages += [("json", content) for content in (b"[" * 10**5, b"[]", b"\xff", b"")]
    for suffix in ("json", "source", "ttir", "ttgir", "ptx", "cubin"):
        whole = (entry / f"gather.{suffix}").read_bytes()
        for at in chance.sample(range(min(len(whole), 700)), 8):
            damages += [
                (suffix, whole[:at]),
                (suffix, whole[:at] + bytes([chance.choice(b'(<{",9\xff')]) + whole[at + 1 :]),
            ]
    for suffix, content in damages:
        path = entry / f"gather.{suffix}"
        whole = path.read_bytes()
        path.write_bytes(content)
        done = command("cache", *EXACT, status=None)
        path.write_bytes(whole)
        statuses.add(done.status)
        assert done.stderr.startswith("warning: skipped gather") if done.status else tiers(tmp_path) == ["exact"]
    assert statuses == {0, 1}


def test_no_fallback_is_built_from_ir_that_is_not_the_binarys(command, entry, tmp_path):
    replace_in(entry / "gather.ttir", "tt.store %x,", "tt.store %1,")
    assert "does not reproduce its binary" in command("cache", "-o", "out.dock").stderr
    assert tiers(tmp_path) == ["exact"]


@pytest.mark.parametrize("whole", [0, 1], ids=["at the check", "at the fallback"])
def test_a_full_disk_fails_the_import_and_leaves_the_old_bundle(command, entry, monkeypatch, tmp_path, whole):
    monkeypatch.setenv("TRITON_PTXAS_PATH", ptxas_on_a_full_disk(tmp_path, whole))
    monkeypatch.setenv("FULL", "1")
    (tmp_path / "out.dock").write_text("old")
    assert command("cache", "-o", "out.dock", status=1).stderr.startswith("error: the compiler ran out of disk space")
    assert (tmp_path / "out.dock").read_text() == "old"


def test_an_import_that_is_interrupted_says_so(command, entry, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("drydock.jobs.pool.workers.Workers.submit", interrupt)
    assert "was interrupted, so out.dock was not written" in command("cache", "-o", "out.dock", status=130).stderr


def test_the_same_ptx_is_proof_enough_but_draws_a_warning(command, entry, tmp_path):
    binary = (entry / "gather.cubin").read_bytes()
    text = read_binary(binary).text
    (entry / "gather.cubin").write_bytes(binary.replace(text, text[:-1] + b"\x55"))
    assert "the cached PTX but to other machine code" in command("cache", "-o", "out.dock").stderr
    assert tiers(tmp_path) == ["exact", "general"]


def test_one_code_compiled_twice_is_a_rival_only_if_the_machine_code_differs(command, entry, tmp_path):
    twin = shutil.copytree(entry, entry.with_name("twin"))
    replace_in(twin / "gather.source", "rivals.py", "moved.py")
    command("cache", *EXACT)
    assert tiers(tmp_path) == ["exact"]
    binary = (twin / "gather.cubin").read_bytes()
    text = read_binary(binary).text
    (twin / "gather.cubin").write_bytes(binary.replace(text, text[:-1] + b"\x55"))
    assert "compiled in different ways" in command("cache", *EXACT, status=1).stderr


def test_a_release_that_cannot_be_fetched_costs_only_the_fallbacks(command, entry, monkeypatch, tmp_path):
    def fail(version, folder):
        raise DrydockError(f"cannot fetch Triton {version}.")

    monkeypatch.setattr(fetch, "_fetch", fail)
    monkeypatch.setenv("DRYDOCK_CACHE_DIR", str(tmp_path / "releases"))
    edit_json(entry, triton_version="3.99.0")
    warnings = command("cache", "-o", "out.dock").stderr
    assert "is newer than this Drydock" in warnings
    assert "for want of fallback variants: cannot fetch Triton 3.99.0" in warnings
    assert tiers(tmp_path) == ["exact"]


def test_scratch_of_an_unknown_release_needs_trust(command, entry):
    edit_json(entry, triton_version="3.99.0", global_scratch_size=128)
    assert "--trust-release" in command("cache", *EXACT, status=1).stderr
    command("cache", *EXACT, "--trust-release")
