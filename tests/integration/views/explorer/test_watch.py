import contextlib
import http.client
import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from integration.views.explorer.pages import SCALING, in_one_browser, wait_until
from playwright.sync_api import expect
from support import harness
from support.views import page_text

pytestmark = pytest.mark.lengthy

SCRIPT = """
import triton
import triton.language as tl
from recording.arrays import ExchangeArray
from scaling import halved

# A rebuild must not see what an earlier one left behind.
triton.runs = getattr(triton, "runs", 0) + 1
OFFSET = tl.constexpr(1000 * triton.runs)


@triton.jit
def blend(x):
    first = tl.load(x + OFFSET)
    tl.store(x, halved(first))


blend[(1,)](ExchangeArray(4096))
"""


class Watch:
    def __init__(self, folder, *arguments, env=()):
        self.folder = folder
        self.temporary = folder / "temporary"
        self.temporary.mkdir(exist_ok=True)
        self.process = subprocess.Popen(
            [sys.executable, "-m", "drydock", "explore", "--watch", "-o", "page.html", *arguments],
            cwd=folder,
            env=harness.with_tests_on_path()
            | {"TMPDIR": str(self.temporary), "PYTHONDONTWRITEBYTECODE": "", **dict(env)},
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it ignored
        )
        self.url = self.process.stdout.readline().strip()

    def edit(self, name, old, new):
        """As many editors save: a new file, renamed over the old."""
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / "draft").write_text(text.replace(old, new))
        (self.folder / "draft").replace(self.folder / name)

    def processes(self):
        """Everything that it started, known by the temporary folder in its environment."""
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with contextlib.suppress(OSError):
                found += [int(path.parent.name)] * (os.fsencode(f"TMPDIR={self.temporary}") in path.read_bytes())
        return found

    def interrupt(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(120)


@pytest.fixture
def watch(tmp_path):
    started = []

    def start(*arguments, **options):
        started.append(Watch(tmp_path, *arguments, **options))
        return started[-1]

    harness.write(tmp_path / "scaling.py", SCALING)
    harness.write(tmp_path / "blend.py", SCRIPT)
    yield start
    for one in started:
        one.interrupt()


def shows(page, selector, text):
    expect(page.tab.locator(selector)).to_contain_text(text)


@pytest.mark.browser
@in_one_browser
def test_saves_refresh_the_page_and_errors_do_not_end_the_watch(watch, visit, tmp_path):
    running = watch("blend.py", "--exact-only", "--target", "sm_90")
    page = visit(running.url)
    page.click("python", "first = tl.load")

    running.edit("blend.py", "    first =", "    tl.debug_barrier()\n    first =")
    shows(page, "#pane-ptx", "bar.sync")
    assert page.lit("python") == ["first = tl.load(x + OFFSET)"]
    assert any("ld.global" in line for line in page.lit("ptx"))
    assert "constant 1000 " in page.text("#pane-ttgir")

    # The same size and time of change, which a .pyc cannot tell apart.
    module = tmp_path / "scaling.py"
    for factor in ("2.5", "7.5"):
        (tmp_path / "draft").write_text(SCALING.replace("0.5", "FACTOR") + f"FACTOR = tl.constexpr({factor})\n")
        os.utime(tmp_path / "draft", (1e9, 1e9))
        (tmp_path / "draft").replace(module)
        shows(page, "#pane-ttgir", f"{float(factor):e}")

    running.edit("scaling.py", "tl.sqrt_rn(value)", "tl.no_such(value)")
    shows(page, "#error", "root = tl.no_such(value)")
    assert "bar.sync" in page.text("#pane-ptx")
    running.edit("scaling.py", "tl.no_such(value)", "tl.abs(value)\nimport later\n@triton.jit\ndef unused(root):")
    shows(page, "#error", "No module named 'later'")
    harness.write(tmp_path / "later.py", "import os; os.abort()")
    shows(page, "#error", "SIGABRT")
    (tmp_path / "later.py").write_text("import time\nopen('stuck', 'w').close()\ntime.sleep(1000)")
    wait_until((tmp_path / "stuck").exists)
    module.write_text(SCALING.replace("sqrt_rn", "abs"))
    shows(page, "#pane-ttgir", "math.absf")
    expect(page.tab.locator("#error")).to_be_hidden()

    page.press("7", "p")
    shows(page, "#pane-sass", "LDG")
    shows(page, "#pane-passes", "tritongpu-coalesce")
    assert running.interrupt() == 0
    shows(page, "#live", "The watch has stopped")
    saved = visit((tmp_path / "page.html").as_uri())
    assert "math.absf" in saved.text("#pane-ttgir")
    assert len(saved.requests) == 1


@pytest.mark.browser
@in_one_browser
@pytest.mark.parametrize(("cache_flags", "compiles"), [((), (1, 1)), (("--no-cache",), (2, 3))])
def test_a_watch_shares_the_cache_of_builds(watch, visit, tmp_path, own_cache, cache_flags, compiles):
    import triton

    real = Path(triton.__file__).parent / "backends/nvidia/bin/ptxas"
    counting = harness.write(tmp_path / "ptxas", f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\nexec {real} "$@"\n')
    counting.chmod(0o755)
    flags, tools = ("--exact-only", "--target", "sm_90"), {"TRITON_PTXAS_PATH": str(counting)}
    running = watch("blend.py", "--no-passes", *flags, *cache_flags, env=tools)
    page = visit(running.url)
    shows(page, "#pane-ptx", "sqrt")
    running.edit("blend.py", "halved(first))", "halved(first))  # remark")
    shows(page, "#pane-python", "# remark")
    assert (tmp_path / "calls").read_text().count("--gpu-name") == compiles[0]
    harness.run([sys.executable, "-m", "drydock", "build", "blend.py", *flags], cwd=tmp_path, env=os.environ | tools)
    assert (tmp_path / "calls").read_text().count("--gpu-name") == compiles[1]


@pytest.mark.browser
@in_one_browser
def test_a_rebuild_has_torch_imported_yet_behaves_as_a_cold_one(watch, visit, tmp_path):
    script = """
        import os, sys
        WARM = "torch" in sys.modules
        os.environ["TRITON_DEBUG"] = "0"
        import torch, triton, triton.language as tl

        @triton.jit
        def show(x, EDIT: tl.constexpr, WARM: tl.constexpr, DRAWN: tl.constexpr):
            tl.device_assert(tl.load(x) > 0, "positive")

        show[(1,)](torch.ones(4, device="cuda"), 1, WARM, int(torch.randint(10**9, ())))
    """
    harness.write(tmp_path / "show.py", script)
    running = watch("show.py", "--exact-only", "--no-passes", "--target", "sm_90")
    page = visit(running.url)
    shows(page, "#terms", "EDIT=1 WARM=False")
    drawn = page.text("#terms").split()[-1]
    running.edit("show.py", ", 1, WARM", ", 2, WARM")
    shows(page, "#terms", f"EDIT=2 WARM=True {drawn}")
    assert "tt.assert" not in page.text("#pane-ttgir")

    # Triton reads this variable as it is imported.
    running.edit("show.py", '"0"', '"1"')
    shows(page, "#pane-ttgir", "tt.assert")


STEPS = "\n".join(f"    total = total * tl.load(x + {number}) + {number}.5" for number in range(1, 61))
EDITED = f"""
import sys
import triton
import triton.language as tl
from recording.arrays import ExchangeArray

sys.path.append("elsewhere")
x = ExchangeArray(4096)


@triton.jit
def able(x):
    tl.atomic_max(x + tl.program_id(1), 7)


# More kernels
@triton.jit
def long(x):
    total = tl.load(x)
{STEPS}
    tl.store(x, total)


able[(1,)](x)
long[(1,)](x)
"""
ADDED = "@triton.jit\ndef added(x):\n    tl.store(x + 1, 2.0)\n\n\nadded[(1,)](x)\n"


@pytest.mark.browser
def test_edits_keep_the_kernel_the_statement_and_each_panes_place(watch, visit, tmp_path):
    harness.write(tmp_path / "edited.py", EDITED)
    running = watch("edited.py", "--exact-only", "--no-passes", "--target", "sm_90", "-j", "1")
    page = visit(f"{running.url}#kernel=long&panes=python+ttgir+sass")
    expect(page.rows("sass").first).to_be_visible()
    page.press("Home", "PageDown", "PageDown")
    page.click("python", "x + 45)")

    def places():
        expect(page.rows("sass").first).to_be_visible()
        page.settle()
        chosen, view = (page.tab.locator(f"#pane-python {one}").first.bounding_box() for one in (".lit", ".view"))
        text, top = page.top_line("ttgir")
        return chosen["y"] - view["y"], re.sub(r"%\w+", "%", text), top

    def scrolled(pane):
        return page.tab.locator(f"#pane-{pane} .view").evaluate("view => view.scrollTop")

    before, sass = places(), scrolled("sass")
    assert sass > 500 and scrolled("ttgir") > 500
    line = "    total = total * tl.load(x + 45) + 45.5"
    running.edit("edited.py", line, "    total = total + 0.125\n" + line.replace("45.5", "45.75"))
    shows(page, "#pane-python", "45.75")
    assert page.lit("python") == ["total = total * tl.load(x + 45) + 45.75"] and places() == before

    running.edit("edited.py", "# More kernels\n", ADDED)
    shows(page, "#kernels", "added")
    assert page.text("#kernel").startswith("long") and places() == before
    (tmp_path / "draft").write_text((tmp_path / "edited.py").read_text().replace("long", "renamed"))
    (tmp_path / "draft").replace(tmp_path / "edited.py")
    shows(page, "#kernel", "renamed")
    assert page.lit("python") == ["total = total * tl.load(x + 45) + 45.75"] and places() == before
    assert abs(scrolled("sass") - sass) < 100

    running.edit("edited.py", "renamed[(1,)](x)", "import absent")
    shows(page, "#error", "No module named 'absent'")
    harness.write(tmp_path / "elsewhere/absent.py", "")
    shows(page, "#notice", "The new build has no kernel renamed.")
    expect(page.tab.locator("#error")).to_be_hidden()


@pytest.mark.browser
def test_a_tab_says_what_to_open_once_its_watch_has_stopped(watch, visit, bundle, tmp_path):
    stuck = harness.write(tmp_path / "nvdisasm", "#!/bin/sh\nexec sleep 1000\n")
    stuck.chmod(0o755)
    first = watch(bundle, "--no-passes", env={"TRITON_NVDISASM_PATH": str(stuck)})
    page = visit(f"{first.url}#panes=python+sass")
    shows(page, "#pane-sass", "On its way")
    assert first.interrupt() == 0
    shows(page, "#notice", "The watch has stopped")
    shows(page, "#pane-sass", "Not made before the watch stopped")

    second = watch(bundle, "--no-passes", "--port", str(urlsplit(first.url).port))
    shows(page, "#notice", "A new watch has started on this port. Open the address that it printed")
    page.tab.reload()
    shows(page, "body", "Open the one that it printed in its terminal")
    assert urlsplit(second.url).path not in page.tab.content()


def saved_text(folder):
    return page_text(page) if (page := folder / "page.html").exists() else ""


def test_no_save_is_missed_and_the_scripts_own_files_start_no_build(watch, tmp_path):
    script = """
        import os, pathlib, time
        pathlib.Path("generated.py").write_text(f"NOW = {time.time()}")
        def pause(name):
            pathlib.Path(name).touch()
            while os.path.exists(name) and os.path.exists("pausing"):
                time.sleep(0.01)
        pause("before")
        import generated, scaling
        pause("after")
        open("runs.log", "a").write(".")
        exec(open("call.py").read())
        import blend
    """
    harness.write(tmp_path / "main.py", script)
    harness.write(tmp_path / "call.py", "1 / int(open('divisor.txt').read())")
    harness.write(tmp_path / "divisor.txt", "1")
    (tmp_path / "pausing").touch()
    running = watch("main.py", "--exact-only", "--no-passes", "--target", "sm_90", "-j", "1")
    wait_until((tmp_path / "before").exists)
    running.edit("scaling.py", "0.5", "2.5")
    (tmp_path / "before").unlink()
    wait_until((tmp_path / "after").exists)
    running.edit("scaling.py", "2.5", "7.5")
    (tmp_path / "pausing").unlink()
    wait_until(lambda: "7.500000e+00" in saved_text(tmp_path))

    # A failed build leaves the page, which so holds none of the lines that the error quotes.
    runs = (tmp_path / "runs.log").read_text()
    running.edit("divisor.txt", "1", "0")
    wait_until(lambda: b"ZeroDivisionError" in urllib.request.urlopen(running.url).read())
    assert "7.500000e+00" in saved_text(tmp_path) and "divisor" not in saved_text(tmp_path)
    assert (tmp_path / "runs.log").read_text() == f"{runs}."


def test_a_first_build_that_fails_leaves_the_page(watch, page_file, tmp_path):
    shutil.copy(page_file, tmp_path / "page.html")
    running = watch(harness.write(tmp_path / "broken.py", "1 / 0"), "--target", "sm_90")
    wait_until(lambda: b"ZeroDivisionError" in urllib.request.urlopen(running.url).read())
    assert running.interrupt() == 0
    assert (tmp_path / "page.html").read_bytes() == page_file.read_bytes()


def test_ctrl_c_in_a_build_leaves_no_process_and_no_file(watch, tmp_path):
    stuck = "import subprocess\nchild = subprocess.Popen(['sleep', '1000'])\nopen('stuck', 'w').close()\nchild.wait()\n"
    harness.write(tmp_path / "stuck.py", stuck)
    running = watch("stuck.py")
    wait_until((tmp_path / "stuck").exists)
    assert len(running.processes()) >= 5  # the command, a compiler, the warm process, its fork and the script's child
    assert running.interrupt() == 0
    wait_until(lambda: not running.processes())
    assert list(running.temporary.iterdir()) == []


def test_the_server_gives_only_the_page_and_only_on_loopback(watch, bundle):
    address = urlsplit(watch(bundle, "--no-passes").url)

    def status(path, method="GET", **headers):
        with contextlib.closing(http.client.HTTPConnection(address.netloc, timeout=120)) as connection:
            connection.request(method, path, headers=headers)
            return connection.getresponse().status

    assert status(address.path) == status(address.path, Host="localhost:9") == 200
    assert status(address.path, Host="example.test") == status(address.path, Host="localhost.example.test") == 403
    assert {status(path) for path in ("/", "/blend.py", "/page.html", f"{address.path}/../blend.py")} == {404}
    assert status(address.path, "POST") == 501
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    listening = [row[1] for row in sockets if row[3] == "0A" and row[1].endswith(f":{address.port:04X}")]
    assert listening == [f"0100007F:{address.port:04X}"]
