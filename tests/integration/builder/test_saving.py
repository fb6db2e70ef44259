"""A build puts back each file that its script may have filled with made-up values, and keeps its other writes."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import textwrap
import time
from contextlib import closing

import pytest
from support import harness
from support.builds import build, script_in

from drydock import DrydockError
from drydock.capture.saving.backups import Backups, restore_files

pytestmark = [pytest.mark.lengthy, pytest.mark.usefixtures("own_cache")]

KERNEL = "@triton.jit\ndef put(x):\n    tl.store(x, 1)\n"
TORCH = """
import json, logging, pathlib, pickle, shutil, subprocess, threading, numpy as np, torch
out = torch.empty(4, dtype=torch.int32, device="cuda")
"""
GOOD = b"good" * 4
# Each saves to the path `p`, which exists.
WAYS = {
    "torch": "torch.save(out, p); assert torch.load(p).shape == (4,)",
    "legacy": "torch.save(out, p, _use_new_zipfile_serialization=False)",
    "script": "torch.jit.script(torch.nn.Identity()).save(p)",
    "mapped": "torch.from_file(p, shared=True, size=4, dtype=torch.int32).copy_(out)",
    "storage": "torch.UntypedStorage.from_file(p, True, 4).fill_(0)",
    "numpy.npy": "np.save(p, out.cpu().numpy()); assert np.load(p).shape == (4,)",
    "tofile": "out.cpu().numpy().tofile(p)",
    "memmap": "np.memmap(p, np.int32)[:] = out.cpu().numpy()",
    "pickle": "pathlib.Path(p).write_bytes(pickle.dumps(out))",
    "json": "with open(p, 'w') as file: json.dump(out.tolist(), file)",
    "append": "with open(p, 'a') as file: print(out[0].item(), file=file)",
    "replace": "torch.save(out, 'draft'); os.replace('draft', p)",
    "move": "torch.save(out, 'draft'); shutil.move('draft', p)",
    "aside": "os.rename(p, 'aside.old'); torch.save(out, 'aside.old'); torch.save(out, p)",
    "touched": "os.rename(p, 't.old'); pathlib.Path('t.old').touch(); torch.save(out, 't.old'); torch.save(out, p)",
    "thread": "threading.Thread(target=torch.save, args=(out, p)).start()",
    "exit": "import atexit; atexit.register(torch.save, out, p)",
    "fork": "if not (child := os.fork()): pathlib.Path(p).write_text('0'); os._exit(0)\nos.waitpid(child, 0)",
    "shell": "torch.save(out, 'draft'); os.system(f'true && mv draft {p}')",
    "redirect": "subprocess.run(f'echo 0 > {p}', shell=True)",
    "copy": "torch.save(out, 'draft'); subprocess.run(['cp', 'draft', p])",
    "into/draft": "torch.save(out, 'draft'); subprocess.run(['env', 'A=1', 'mv', '-t', 'into', 'draft'])",
    "dd": "subprocess.run(['bash', '-ec', f'echo 0 | dd status=none of={p}'])",
    "rewritten.log": "logging.FileHandler(p, 'w').stream.write(str(out))",
    "link": "os.symlink(p, 'alias'); torch.save(out, 'alias')",
    "folder/shard": "shutil.rmtree('folder'); os.mkdir('folder'); torch.save(out, 'folder/whole')",
    "swapped/shard": "os.mkdir('n'); torch.save(out, 'n/shard'); os.rename('swapped', 'o'); os.rename('n', 'swapped')",
}


def build_text(folder, text, **settings):
    return build(script_in(folder, KERNEL + textwrap.dedent(text)), **settings)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    for name in (*WAYS, "file", "deleted", "opened", "early", "run.log"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(GOOD)
    return folder


def changed(folder, names):
    return [name for name in names if not (folder / name).exists() or (folder / name).read_bytes() != GOOD]


def test_no_way_to_save_replaces_a_file(folder):
    os.link(folder / "torch", folder / "same")
    before = """
logging.basicConfig(filename="run.log")
os.remove("deleted")
opened = open("opened", "w")
put[(1,)](out)
print(out, out.sum().item())
torch.testing.assert_close(out.cpu(), torch.ones_like(out).cpu())
assert out.tolist() == [1] * 4
pathlib.Path("early").write_text("computed")
torch.save(out, "deleted"); opened.write(str(out)); opened.close(); logging.error("went on")
"""
    notes = build_text(folder, TORCH + before + "".join(f"p = {name!r}\n{way}\n" for name, way in WAYS.items())).notes
    assert changed(folder, [*WAYS, "same", "deleted", "opened"]) == []
    kept, shard = sorted(os.listdir(folder / "folder"))
    assert kept.startswith(".whole.undone-") and shard == "shard"
    assert (folder / "early").read_text() == "computed" and "went on" in (folder / "run.log").read_text()
    assert f"Its changes to deleted, opened, torch and {len(WAYS)} more were undone." in notes


EDIT = """
import subprocess
triton.testing.do_bench(lambda: put[(1,)](x))
os.remove("deleted")
for name in ("file", "fresh"):
    open(name, "w").close()
    subprocess.run([sys.executable, "-c", f"open('{name}', 'w').write('edited')"])
"""


def undone(folder, name):
    return [path.read_text() for path in folder.glob(f".{name}.undone-*")]


@pytest.mark.parametrize("ending", ["", "1 / 0", "os.abort()"])
def test_what_another_program_wrote_is_kept_and_named(folder, capfd, ending):
    try:
        said = build_text(folder, EDIT + ending).notes
    except DrydockError as error:
        said = str(error) + capfd.readouterr().err
    assert changed(folder, ["file", "deleted"]) == [] and not (folder / "fresh").exists()
    assert undone(folder, "file") == undone(folder, "fresh") == ["edited"]
    assert ".file.undone-" in said and ".fresh.undone-" in said


def test_builds_that_repeat_themselves_keep_one_copy(folder):
    for _ in range(2):
        build_text(folder, EDIT)
    assert undone(folder, "file") == ["edited"]


def test_a_move_into_a_folder_leaves_its_other_files_alone(folder):
    text = """
        import subprocess
        triton.testing.do_bench(lambda: put[(1,)](x))
        os.system("echo 0 > folder/new; mv folder/new .; rm -f ''")
        subprocess.run(["sed", "-i", "s/.*/edited/", "file"])
    """
    build_text(folder, text)
    assert (folder / "file").read_text() == "edited"


def test_a_write_that_cannot_be_backed_up_is_refused(folder):
    (folder / "large").write_bytes(GOOD * 2**16)
    text = """
        import resource, signal
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**19, 2**19))
        open("large", "w")
    """
    with pytest.raises(DrydockError, match=r"must back up a file .* set TMPDIR"):
        build_text(folder, text)
    assert (folder / "large").read_bytes() == GOOD * 2**16


def test_an_interrupt_leaves_no_file_half_restored(folder, tmp_path, monkeypatch):
    (backups := Backups(tmp_path / "run")).folder.mkdir()
    backups.keep(str(folder / "file"), is_first=True, is_dropped=False)
    (folder / "file").write_bytes(b"")

    def interrupted(_source, destination):
        monkeypatch.undo()
        os.truncate(destination, 2)
        raise KeyboardInterrupt

    monkeypatch.setattr(shutil, "copyfile", interrupted)
    with pytest.raises(KeyboardInterrupt):
        restore_files(tmp_path / "run")
    assert changed(folder, ["file"]) == []


def test_a_database_gets_no_row(folder):
    with closing(sqlite3.connect("results")) as database:
        database.executescript("pragma journal_mode=wal; create table times(ms)")
    text = """
        import sqlite3
        time = triton.testing.do_bench(lambda: put[(1,)](x))
        (database := sqlite3.connect("results")).executescript(f"insert into times values ({time})")
    """
    build_text(folder, text)
    with closing(sqlite3.connect("results")) as database:
        assert database.execute("select * from times").fetchall() == []


def test_each_source_of_made_up_values_counts(tmp_path):
    """Only the first counts in a process, so each has a fork."""
    sources = [
        "torch.save(out, io.BytesIO())",
        "text = f'{out}'",
        "torch.from_numpy(np.ones(4)).copy_(out)",
        "print(out[0].item(), file=io.StringIO())",
        "first = int(out[0])",
        "large = torch.rand(2**22)",
        "triton.testing.do_bench(lambda: None)",
        "a, b = (torch.cuda.Event(enable_timing=True) for _ in 'ab'); a.record(); b.record(); a.elapsed_time(b)",
        "m = torch.nn.Identity(); m.register_buffer('b', out); torch.jit.script(m).save_to_buffer()",
    ]
    text = f"""
import io
from drydock.capture.saving import made_up
put[(1,)](out)
for source in {["pass", *sources]!r}:
    if not (child := os.fork()):
        made_up.listeners[:] = [lambda: os._exit(7)]
        try:
            exec(source)
        except Exception:
            __import__('traceback').print_exc()
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7 * (source != "pass"), source
"""
    assert build_text(tmp_path, TORCH + text, data=False).kernels


@pytest.mark.parametrize(
    "timing",
    [
        "import time; began = time.perf_counter(); put[(1,)](x); best = time.perf_counter() - began",
        "tuned = triton.autotune([triton.Config({}, num_warps=w) for w in (1, 2)], [])(put); tuned[(1,)](x)\n"
        "best = tuned.best_config",
    ],
)
def test_timings_and_their_winners_replace_no_file(folder, timing):
    notes = build_text(folder, f"{timing}\nfor name in ('file', 'fresh'): print(best, file=open(name, 'w'))").notes
    assert changed(folder, ["file"]) == [] and "It then created fresh, which may hold them." in notes


@pytest.mark.parametrize("ending", ["1 / 0", "os.abort()"])
def test_a_script_that_stops_midway_changes_nothing(folder, ending):
    with pytest.raises(DrydockError):
        build_text(folder, f"os.remove('deleted')\nopen('file', 'w')\n{ending}")
    assert changed(folder, ["file", "deleted"]) == []


def test_a_failed_build_puts_back_nothing_of_a_folder_that_it_made_and_removed(folder, capfd):
    with pytest.raises(DrydockError) as caught:
        build_text(folder, "import shutil\nos.mkdir('own')\nos.link('file', 'own/link')\nshutil.rmtree('own')\n1 / 0")
    assert not (folder / "own").exists() and "put back" not in capfd.readouterr().err + str(caught.value)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("command", [("build",), ("explore", "--watch")])
def test_a_killed_build_changes_nothing(folder, tmp_path, command):
    text = "import signal\nopen('file', 'w').close()\nopen('stuck', 'w').close()\nsignal.pause()"
    words = [sys.executable, "-m", "drydock", *command, harness.write(folder / "stuck.py", text), "--target", "sm_90"]
    (temporary := tmp_path / "temporary").mkdir()
    with subprocess.Popen(words, env=os.environ | {"TMPDIR": str(temporary)}) as process:
        wait_until((folder / "stuck").exists)
        process.send_signal(signal.SIGKILL)
    wait_until(lambda: not list(temporary.glob("drydock-*-backups")))
    assert changed(folder, ["file"]) == []


def test_two_builds_at_once_do_not_back_up_each_others_values(folder):
    text = f"""{KERNEL}
import time
put[(1,)](x)
open(sys.argv[1], "w").close()
open("file", "w").close()
while not os.path.exists("second"):
    time.sleep(0.01)
time.sleep(float(sys.argv[2]))
"""
    words = [
        sys.executable,
        "-m",
        "drydock",
        "build",
        script_in(folder, text),
        "--exact-only",
        "--target",
        "sm_90",
        "--",
    ]
    with subprocess.Popen([*words, "first", "0.2"]) as first:
        wait_until(lambda: changed(folder, ["file"]))
        harness.run([*words, "second", "2"])
    assert first.returncode == 0 and changed(folder, ["file"]) == []


def test_a_build_waits_until_a_killed_one_has_put_its_files_back(folder):
    text = f"""{KERNEL}
import signal
triton.testing.do_bench(lambda: put[(1,)](x))
open(sys.argv[1], "w").close()
open("file", "w").close()
if sys.argv[1] == "first":
    signal.pause()
"""
    words = [sys.executable, "-m", "drydock", "build", script_in(folder, text), "--exact-only", "--"]
    with subprocess.Popen([*words, "first"]) as first:
        wait_until(lambda: changed(folder, ["file"]))
        with subprocess.Popen([*words, "second"]) as second:
            wait_until((folder / "second").exists)
            first.kill()
    assert second.returncode == 0 and changed(folder, ["file"]) == []
