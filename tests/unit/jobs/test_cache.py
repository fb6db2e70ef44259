"""The cache saves compiling, and never changes a bundle."""

import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import grimp
import pytest
from support import harness
from support.builds import build, ptxas_in, script_in

from drydock.compiler.job import Compiled, Job
from drydock.compiler.releases import Release
from drydock.jobs.cache import tool_identity
from drydock.jobs.cache.job_cache import JobCache, results_store
from drydock.jobs.cache.store import Store
from drydock.jobs.cache.tool_identity import Identifier
from drydock.jobs.pool import workers
from drydock.jobs.toolchain.fetch import Toolchain

pytestmark = pytest.mark.usefixtures("own_cache")

TWO_KERNELS = """
    @triton.jit
    def first(x):
        tl.store(x, 111)

    @triton.jit
    def second(x):
        tl.store(x, 222)

    first[(1,)](x).asm
    if sys.argv[1:]:
        os.kill(os.getppid(), int(sys.argv[1]))
        import time; time.sleep(600)
    second[(1,)](x)
"""
JOB, RESULT = Job("sm_90", "text", {"num_warps": 4}), Compiled({"name": "k", "dims": [1, 1]}, {"ptx": "é"}, b"\0\xff")


def test_a_rebuild_compiles_only_what_changed_and_gives_the_bytes_of_a_cold_one(tmp_path, own_cache, monkeypatch):
    script = script_in(tmp_path, TWO_KERNELS)
    cold = build(script)
    with monkeypatch.context() as patch:
        patch.delattr(workers, "Interpreter")  # so no worker can start
        warm = build(script_in(tmp_path / "moved", TWO_KERNELS))
    assert (cold.counts, warm.counts) == ((2, 0), (0, 2)) and warm.data == cold.data

    script_in(tmp_path, TWO_KERNELS.replace("222)", "333)\n        tl.store(x + 1, 4)"))
    edited = build(script)
    kept = sorted(own_cache.rglob("*"))
    uncached = build(script, cache=False)
    assert (edited.counts, uncached.counts) == ((1, 1), (2, 0)) and edited.data == uncached.data != cold.data
    assert sorted(own_cache.rglob("*")) == kept


def test_a_kernel_whose_lines_move_gets_its_new_line_table(tmp_path):
    before = build(script_in(tmp_path, TWO_KERNELS))
    after = build(script_in(tmp_path, TWO_KERNELS.replace("111)", "111)\n")))
    assert after.counts == (1, 1)
    old, new = (built.kernels[1].variants[0].stages["ptx"] for built in (before, after))
    assert b".loc\t1 14 " in old and b".loc\t1 15 " in new and b".loc\t1 15 " not in old


@pytest.mark.lengthy
def test_a_killed_build_resumes_and_builds_can_share_the_cache(tmp_path):
    script = script_in(tmp_path, TWO_KERNELS)
    harness.drydock("build", script, "--exact-only", "--target", "90", "--", 9, cwd=tmp_path, status=-signal.SIGKILL)
    with ThreadPoolExecutor() as threads:
        one, other = threads.map(build, [script] * 2)
    assert one.data == other.data and not one.notes + other.notes
    assert (1, 1) in (one.counts, other.counts) and {one.counts, other.counts} <= {(1, 1), (0, 2)}


def test_configs_that_do_not_fit_are_remembered_and_crashes_are_not(tmp_path, monkeypatch):
    text = """
        @triton.autotune([triton.Config({"N": number}) for number in (7001, 7002, 7003, 7004, 7005)], key=[])
        @triton.jit
        def put(x, N: tl.constexpr):
            if N == 7001:
                tl.store(x, tl.inline_asm_elementwise("bad $0;", "=r", [], tl.int32, True, 1))
            tl.store(x + 1, N)

        put[(1,)](x)
    """
    faults = "has ' 7002;' && kill -KILL $$; has ' 7003;' && kill -SEGV $PPID;"
    faults += "has ' 7004;' && echo 'ptxas error : Memory allocation failure' >&2 && exit 255"
    monkeypatch.setenv("TRITON_PTXAS_PATH", ptxas_in(tmp_path, f'[ -n "$UNWELL" ] && {{ {faults}; }}'))
    monkeypatch.setenv("UNWELL", "1")
    unwell = build(script := script_in(tmp_path, text))
    assert unwell.counts == (5, 0) and unwell.kernels[0].variants[0].guards[1].value.plain == 7005
    assert "crashed with SIGSEGV" in unwell.notes and unwell.notes.count("Check memory and disk space") == 2
    monkeypatch.delenv("UNWELL")
    well = build(script, configs="all")
    assert well.counts == (3, 2) and len(well.kernels[0].variants) == 4 and not well.notes


def test_a_cache_that_cannot_be_written_costs_a_warning(tmp_path, own_cache):
    shutil.rmtree(own_cache)
    own_cache.write_text("a file")
    built = build(script_in(tmp_path, TWO_KERNELS))
    assert len(built.kernels) == 2
    assert f"warning: the cache in {own_cache} cannot be written (Not a directory)" in built.notes


def test_a_full_disk_leaves_no_part_of_an_entry(own_cache):
    code = """
        import os, pathlib, resource, sys
        from drydock.jobs.cache.store import Store
        store = Store(pathlib.Path(sys.argv[1]))
        store.put("key", b"old")
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        store.put("key", os.urandom(8192))
        print(store.write_error, store.get("key"), len(list(store.items())))
    """
    assert harness.python(code, own_cache).stdout == "File too large b'old' 1\n"


def test_any_damage_to_an_entry_is_a_miss_that_the_next_result_mends(own_cache):
    cache, store = JobCache(own_cache), results_store(own_cache)
    cache.put(JOB, {}, RESULT)
    (path,) = [item.path for item in store.items()]
    whole = path.read_bytes()
    cache.put(replace(JOB, text="other"), {}, RESULT)
    (misplaced,) = [item.path.read_bytes() for item in store.items() if item.path != path]
    cut = [whole[:length] for length in range(len(whole))]
    changed = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in (*cut, *changed, whole + b"\0", misplaced):
        path.write_bytes(damaged)
        assert cache.get(JOB, {}) is None
    cache.put(JOB, {}, RESULT)
    assert cache.get(JOB, {}) == RESULT


@pytest.mark.parametrize(
    "change",
    [
        {"target": "sm_80"},
        {"text": "other"},
        {"options": {"num_warps": 8}},
        {"is_gluon": True},
        {"after_stage": "ttir"},
        {"environment": {"DISABLE_LLVM_OPT": "1"}},
        {"files": {"0/library.bc": b"code"}},
        {"as_first": True},
    ],
    ids=str,
)
def test_every_part_of_a_job_is_in_its_key(own_cache, change):
    cache = JobCache(own_cache)
    cache.put(JOB, {"Triton": "one"}, RESULT)
    assert cache.get(replace(JOB), {"Triton": "one"}) == RESULT
    assert cache.get(replace(JOB, **change), {"Triton": "one"}) is None
    assert cache.get(JOB, {"Triton": "another"}) is None


@pytest.mark.parametrize(("value", "expected"), [("1", None), ("0", RESULT)])
def test_a_compile_that_is_wanted_for_its_dumps_always_runs(own_cache, value, expected):
    cache, job = JobCache(own_cache), replace(JOB, environment={"NVPTX_ENABLE_DUMP": value})
    cache.put(job, {}, RESULT)
    assert cache.get(job, {}) == expected


def test_tools_are_known_by_content_and_read_once(tmp_path, own_cache, monkeypatch):
    monkeypatch.setattr(tool_identity, "_SETTLED_SECONDS", 0)

    def install(name):
        for file in ("__init__.py", "_C/libtriton.so", "bin/ptxas"):
            harness.write(tmp_path / name / "triton" / file, "one")
        return tmp_path / name

    def identity(folder):
        identifier = Identifier(Toolchain(Release("3.6.0")), {"PYTHONPATH": str(folder)}, Store(own_cache))
        return identifier.of(replace(JOB, environment={"TRITON_HIP_LLD_PATH": str(linker), "TRITON_DEBUG": "1"}))

    version = harness.write(tmp_path / "version", "LLD 18")
    linker = harness.write(tmp_path / "ld.lld", f"#!/bin/sh\n/bin/cat {version}\n")
    linker.chmod(0o755)
    first = identity(here := install("here"))
    assert first.keys() == {"Triton", "TRITON_HIP_LLD_PATH"} and identity(install("there")) == first
    with monkeypatch.context() as patch:
        patch.delattr(tool_identity, "_hash_chunk")
        assert identity(here) == first

    library = here / "triton/_C/libtriton.so"
    stat = library.stat()
    library.write_text("two")
    os.utime(library, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    version.write_text("LLD 19")
    assert not identity(here).items() & first.items()


def test_a_wrapper_script_is_known_by_the_program_that_it_runs(tmp_path):
    inner = harness.write(tmp_path / "inner", "#!/bin/sh\n")
    wrapper = harness.write(tmp_path / "ptxas", '#!/bin/sh\nexec "$(dirname "$0")/inner" "$@"\n')
    for program in (inner, wrapper):
        program.chmod(0o755)

    def described():
        return Identifier(Toolchain(Release("3.6.0")), os.environ, None)._describe_setting(str(wrapper), True)

    first = described()
    assert described() == first
    inner.write_text("#!/bin/sh\n# other flags\n")
    assert described() != first


def test_drydocks_identity_covers_all_that_a_worker_or_a_cached_result_imports():
    imports = grimp.build_graph("drydock", cache_dir=None)
    for importer in imports.find_modules_that_directly_import("drydock"):  # each takes only the extension from it
        imports.remove_import(importer=importer, imported="drydock")
    entries = ("pool.fork_server", "cluster.worker", "cache.job_cache")
    reached = set().union(*(imports.find_upstream_modules(f"drydock.jobs.{entry}") for entry in entries))
    hashed = tuple(f"drydock.{package.replace('/', '.')}" for package in tool_identity.HASHED_PACKAGES)
    assert "drydock.compiler.stages.back_end" in reached
    assert [module for module in reached if not module.startswith(hashed)] == []


def test_a_pool_that_outlives_its_triton_starts_a_new_server(monkeypatch):
    started = []
    monkeypatch.setattr(
        "drydock.jobs.pool.children.python_command", lambda *words: started.append(1) or ["sleep", "600"]
    )
    with workers.temporary_workers(1, os.environ) as pool:
        pool.warm_up()
        for identity, servers in (("old", 1), ("old", 1), ("new", 2)):
            pool.restart_if_changed(identity)
            pool.warm_up()
            assert len(started) == servers


def test_the_command_shows_and_prunes_only_what_is_its_own(own_cache, command):
    (own_cache / "notes").unlink()
    command = partial(command, "cache")
    store, ages = results_store(own_cache), (0, 5, 40)
    for age in ages:
        known = {item.path for item in store.items()}
        store.put(age, os.urandom(1000))
        (path,) = {item.path for item in store.items()} - known
        os.utime(path, (time.time() - age * 86400,) * 2)
    foreign = [harness.write(own_cache / name, "mine") for name in ("jobs/ab/notes.txt", "triton/mine/file")]
    for version in ("3.2.0", "3.20.0"):
        harness.write(own_cache / f"triton/{version}-cpython-311-x86_64-linux-gnu/triton/file", "x" * 2048)

    total, *lines = [" ".join(line.split()) for line in command().stdout.splitlines()]
    assert total == f"{own_cache}: 7.1 KiB" and lines[0] == "3.1 KiB 3 compiled jobs"
    assert lines[1:] == [
        f"2.0 KiB Triton {version} for cpython-311-x86_64-linux-gnu" for version in ("3.2.0", "3.20.0")
    ]
    assert command("prune").stdout == "Removed 1 compiled job, 1.0 KiB.\n"
    assert "It holds 3.2.0, 3.20.0." in command("prune", "--triton", "3.4", "--older-than", 0, status=2).stderr
    assert len(list(store.items())) == 2
    assert "Removed Triton 3.2.0 " in command("prune", "--max-size", "1.5K", "--triton", "3.2").stdout
    assert [age for age in ages if store.get(age)] == [0]
    assert [path.parts[-3][:6] for path in own_cache.glob("triton/*/triton/file")] == ["3.20.0"]
    assert all(path.exists() for path in foreign)
