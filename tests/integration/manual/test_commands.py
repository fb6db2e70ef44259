"""The manual's shell commands."""

import json
import re
import shlex
import shutil

import pytest
import recording
from integration.manual.blocks import runs
from integration.manual.shell import shown, type_in
from support import harness

from drydock.bundle import read_bundle

pytestmark = pytest.mark.lengthy


def only_kernel(bundle):
    (kernel,) = read_bundle(bundle).kernels
    return kernel


def is_within(part, whole):
    if isinstance(part, dict):
        return all(key in whole and is_within(value, whole[key]) for key, value in part.items())
    if isinstance(part, list):
        return len(part) <= len(whole) and all(map(is_within, part, whole))
    return part == whole


@runs(build=("build", "$ drydock inspect"), tally=("cache", "from the cache"), facts=("build", '"format"'))
def test_the_first_build(build, tally, facts, folder, no_gpu):
    (folder / "examples").symlink_to(harness.ROOT / "examples")
    (folder / "add.dock").unlink()
    done, listing = type_in(build, folder, no_gpu)
    assert shown(build) and shown(build) in listing.stdout
    assert re.search(re.sub(r"\d+", r"\\d+", tally.text), done.stdout)
    assert is_within(json.loads(facts.text), harness.inspect(folder / "add.dock"))


@runs(kernel=("build", "@triton.autotune"), calls=("build", "# refused"))
def test_what_a_bundle_fills_in(kernel, calls, tmp_path, drivers, log):
    harness.write(tmp_path / "clear.py", f"import torch, triton, triton.language as tl\n{kernel.text}")
    said = harness.drydock("build", "clear.py", "--target", "sm_90", "--exact-only", cwd=tmp_path).stdout
    assert "clear (untuned)" in said
    lines = ["import drydock, pytest", "from recording.arrays import ExchangeArray"]
    lines.append("kernels, x = drydock.load('clear.dock'), ExchangeArray(4096)")
    lines.append("grid = lambda meta: (meta['n'] // meta['BLOCK'],)")
    reasons = iter(("EVEN is missing", "Build with such a call"))
    for line in calls.text.splitlines():
        is_refused = "# refused" in line
        lines.append(
            f"with pytest.raises(drydock.DrydockError, match={next(reasons)!r}): " + line if is_refused else line
        )
    harness.python("\n".join(lines), cwd=tmp_path, env=drivers.environment(log=log))
    assert [launch.grid for launch in recording.read_launches(log)] == [(16, 1, 1), (8, 1, 1)]


@runs(wrapper=("functions", "multi_processor_count"), note=("functions", "the SM count is read"))
def test_the_sm_count(wrapper, note, tmp_path):
    kernel = "@triton.jit\ndef clear_kernel(x, n):\n    tl.store(x + tl.program_id(0), 0, tl.program_id(0) < n)\n"
    start = f"import drydock, torch, triton\nimport triton.language as tl\n\n{kernel}"
    harness.write(tmp_path / "clear.py", f"{start}{wrapper.text}drydock.function(clear, (torch.ones(8).cuda(),))")
    assert note.text in harness.drydock("build", "clear.py", "--target", "sm_90", cwd=tmp_path).stderr


@runs(build=("build", "--signature"))
def test_a_signature(build, folder, script, no_gpu):
    script("vector_add.py", "kernels.py")
    type_in(build, folder, no_gpu)
    assert only_kernel(folder / "kernels.dock").name == "add"


@runs(session=("stages", "drydock resume"))
def test_stages(session, folder):
    sass, passes, _, _, diff = type_in(session, folder)
    assert "STG" in sass.stdout and "coalesce" in passes.stdout and "add" in diff.stdout
    assert [variant.tier for variant in only_kernel(folder / "edited.dock").variants] == ["edited"]


@runs(session=("explorer", "drydock explore"))
def test_the_explorer(session, folder, script, no_gpu):
    script("example.py", "matmul.py")
    harness.drydock("build", "matmul.py", "-o", "model.dock", "--exact-only", cwd=folder, env=no_gpu)
    type_in(session, folder, no_gpu)
    assert all("add_kernel" in (folder / page).read_text() for page in ("matmul.html", "model.html"))


@runs(session=("compiler-explorer", "--output_file"))
def test_compiler_explorer(session, folder, script):
    (folder / "add.dock").unlink()
    # -I hides the tests' folder, which holds the script's arrays.
    text = script("example.py").read_text()
    harness.write(folder / "example.py", f"import sys; sys.path.append({str(harness.TESTS)!r})\n{text}")
    _, listing = type_in(session, folder)
    assert sorted(listing.stdout.splitlines()) == sorted(shlex.split(shown(session)))


@runs(setting=("compiler-explorer", "compilerWrapper"))
def test_the_wrapper_is_where_the_site_is_told(setting):
    assert (harness.ROOT / "src" / setting.text.strip().partition("site-packages/")[2]).is_file()


@runs(session=("import", "--constant BLOCK"), call=("import", "drydock.load"), clash=("import", "--kernel scale"))
def test_importing(session, call, clash, folder, script, drivers, log):
    script("vector_add.py")
    (folder / "add.dock").unlink()
    env = drivers.environment(log=log)
    type_in(session, folder, env)
    prelude = "import drydock\nfrom recording.arrays import ExchangeArray\nx = y = out = ExchangeArray(n := 2001)\n"
    harness.python(prelude + call.text, cwd=folder, env=env)
    last = recording.read_launches(log)[-1]
    assert (last.symbol, last.grid) == ("add", (2, 1, 1))

    def listed(text):
        """Without ids, dates and lines, which differ from run to run."""
        lines = re.sub(r"(?m)^[0-9a-f]{8} |\d{4}-\d\d-\d\d \S+|\w+\.py:\d+", "", text).splitlines()
        return [line.split() for line in lines if re.match("id | +scale ", line)]

    (done,) = type_in(clash, folder, env, status=1)
    assert shown(clash).partition("...")[0] in done.stderr
    assert listed(done.stderr) == listed(shown(clash)) != []


@runs(session=("serving", "drydock tune"), install=("serving", "drydock.install"), again=("serving", "--misses"))
def test_serving(session, install, again, folder, script, drivers, log):
    shutil.copy(script("warm_up.py"), folder / "server.py")
    env = drivers.environment(log=log) | {"CC": "/bin/false", "TRITON_CACHE_DIR": str(folder / "triton")}
    *_, served = type_in(session, folder, env)
    assert served.stdout == "--port 8000\n" and recording.read_launches(log)[-1].grid == (4, 1, 1)

    start, undo = install.text.splitlines()
    code = f"import drydock\n{start}\nimport server\n{undo}"
    harness.python(code, cwd=folder, env=env)
    refused = harness.python(code, cwd=folder, env=env | {"DTYPE": "int8", "DRYDOCK_MISSES": "file"}, status=None)
    assert "*i8" in refused.stderr
    type_in(again, folder, env)
    assert "*i8" in harness.drydock("inspect", folder / "model.dock").stdout
