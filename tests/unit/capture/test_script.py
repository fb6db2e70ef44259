"""A script runs as `python script.py` would."""

import json
import subprocess
import sys
import textwrap

import pytest


def test_script_sees_itself_as_main(run, tmp_path):
    folder = tmp_path / "my kernels"
    folder.mkdir()
    (folder / "sibling.py").write_text("VALUE = 7\n")
    source = """
        import json, pickle, sys, sibling
        class Point: pass
        is_registered = vars(sys.modules["__main__"]) is globals() and bool(pickle.dumps(Point()))
        result = [__name__, __file__, sys.argv, sys.path[0], sibling.VALUE, is_registered, "torch" in sys.modules]
        print(json.dumps(result))
    """
    outcome = run(source, "--size", "a b", name="my kernels/größe.py").succeeded()
    command = [sys.executable, "my kernels/größe.py", "--size", "a b"]
    assert outcome.result == json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert outcome.imported == [str(folder / "größe.py"), str(folder / "sibling.py")]


def test_another_run_name_skips_the_main_guard(run):
    assert run("result = __name__", run_name="explored").succeeded().result == "explored"


@pytest.mark.parametrize(
    ("head", "newline", "encoding"),
    [("# plain", "\r\n", "utf-8"), ("# marked", "\n", "utf-8-sig"), ("# coding: latin-1", "\n", "latin-1")],
)
def test_source_is_decoded_and_found_as_python_would(run, head, newline, encoding):
    lines = [head, "import inspect", "def größe(n):", "\tassert n > 0, 'é'", "result = inspect.getsourcelines(größe)"]
    outcome = run(newline.join(lines).encode(encoding)).succeeded()
    assert outcome.result == [["def größe(n):\n", "\tassert n > 0, 'é'\n"], 3]


def test_no_rewritten_bytecode_is_cached(run, tmp_path):
    (tmp_path / "checked.py").write_text("def check(n):\n    assert n\n")
    source = "import checked; checked.check(1)"
    run(source).succeeded()
    assert not list(tmp_path.rglob("*.pyc"))
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)


def test_threads_and_executors_are_joined_but_daemons_are_not(run):
    source = """
        import threading, time
        from concurrent.futures import ThreadPoolExecutor
        result = []
        def later(word):
            time.sleep(0.05)
            result.append(word)
        def outer():
            later("outer")
            threading.Thread(target=later, args=["inner"]).start()
        threading.Thread(target=outer).start()
        threading.Thread(target=threading.Event().wait, daemon=True).start()
        pool = ThreadPoolExecutor()
        pool.submit(later, "pool")
    """
    assert sorted(run(source).succeeded().result) == ["inner", "outer", "pool"]


def test_exception_in_a_thread_fails(run):
    assert "ZeroDivisionError" in run("import threading; threading.Thread(target=lambda: 1 / 0).start()").error


def test_traceback_is_the_one_python_prints(run, tmp_path):
    (tmp_path / "broken.py").write_text("def parse():\n    int('x')\nparse()\n")
    source = """
        try:
            import broken
        except ValueError as error:
            raise KeyError("wrapped") from error
    """
    error = run(source).error
    stock = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert error == stock.stderr.rstrip()


@pytest.mark.parametrize(
    ("source", "start"),
    [
        ("x = 1\ny = (2 +)\n", "script.py:2:9: error: "),
        ("import sibling", "sibling.py:2:1: error: "),
        ("def f():\n    pass\nreturn 1\n", "script.py:3:1: error: 'return' outside function"),
        (b"x = 1\0", "script.py:1:1: error: source code string cannot contain null bytes. Save the file as UTF-8"),
        (b"# coding: nonsense\n", "Python cannot decode script.py: unknown encoding: nonsense. Name a script that is"),
        ("pass".encode("utf-16"), "Python cannot decode script.py: invalid or missing encoding declaration. Name a"),
        (b"\n\nx = '\xe9'", "Python cannot decode script.py: 'utf-8' codec can't decode byte 0xe9 in position 7"),
        (None, "cannot read script.py: No such file"),
        ("import sys; sys.exit(3)", "script.py exited with status 3"),
    ],
)
def test_failure_names_its_cause(run, tmp_path, source, start):
    (tmp_path / "sibling.py").write_text("assert True\n)\n")
    assert run(source).error.startswith(start)


def test_tritons_interpreter_is_named_once(run):
    source = "import os, triton\nos.environ['TRITON_INTERPRET'] = '1'\n" + "@triton.jit\ndef put(x): pass\n" * 2
    (warning,) = run(source).succeeded().warnings
    assert warning.startswith("script.py:3: warning: TRITON_INTERPRET is set")


def test_exit_message_is_kept(run):
    assert run("raise SystemExit('no ' + 'luck')").error.endswith("no luck")


@pytest.mark.parametrize("status", ["", "0", "False"])
def test_clean_exit_is_success(run, status):
    assert run(f"import sys; result = 1; sys.exit({status})").succeeded().result == 1


def test_our_errors_and_interrupts_pass_through(run):
    assert run("from drydock.schema.errors import DrydockError; raise DrydockError('ours')").error == "ours"
    assert run("raise KeyboardInterrupt").escaped == "KeyboardInterrupt()"


def test_after_import_waits_for_the_end_of_the_import(run, tmp_path):
    package = tmp_path / "package"
    package.mkdir()
    (package / "part.py").write_text("LAST = 'part'")
    initialiser = """
        from drydock.capture import after_import
        import __main__
        after_import("package", lambda module: __main__.result.append(module.LAST))
        from . import part
        LAST = 'package'
    """
    (package / "__init__.py").write_text(textwrap.dedent(initialiser))
    source = """
        from drydock.capture import after_import
        result = []
        after_import("package.part", lambda module: result.append(module.LAST))
        import package.part
        after_import("package", lambda module: result.append("at once"))
    """
    assert run(source).succeeded().result == ["part", "package", "at once"]


@pytest.mark.lengthy
def test_torch_imported_by_a_thread_is_patched_for_all_without_dynamo(run):
    source = """
        import sys, threading
        thread = threading.Thread(target=lambda: __import__("torch"))
        thread.start()
        thread.join()
        import torch
        x = torch.ones(2, 2, device="cuda", requires_grad=True)
        with torch.autocast("cuda"):
            (x @ x).sum().backward()
        result = [str(x.grad.device), "torch._dynamo" in sys.modules, "triton" in sys.modules]
    """
    assert run(source).succeeded().result == ["cuda:0", False, False]


@pytest.mark.parametrize(("package", "is_awaited"), [("capture", True), ("plan.tracer", True), ("jobs", False)])
def test_a_thread_started_below_a_torch_mode_is_the_scripts(run, package, is_awaited):
    """The modes of capture and of the tracer only pass the script's call on. Drydock's other threads are its own."""
    source = f"""
        import importlib.util, threading
        filename = importlib.util.find_spec("drydock.{package}").origin
        exec(compile("def start(thread): thread.start()", filename, "exec"))
        result, joined = False, threading.Event()
        class Noting(threading.Thread):
            def join(self):
                global result
                result = True
                joined.set()
        start(Noting(target=joined.wait))
    """
    assert run(source).succeeded().result is is_awaited
