"""A launch waits for the compiler only where the script may catch what it raises."""

import runpy
import textwrap

import pytest
from support import harness

from drydock.capture.catching import may_catch

HEAD = """
import contextlib, types, unittest
from concurrent.futures import ThreadPoolExecutor
import pytest

class Wrapped(Exception): pass
class Passing:
    def __enter__(self): pass
    def __exit__(self, *error): return False
class Swallowing(Passing):
    def __exit__(self, kind, *rest): return kind is Unfit
errors = types.SimpleNamespace(Unfit=Unfit)
"""
GENERATORS = """
@contextlib.contextmanager
def tidy():
    try: yield
    finally: pass
@contextlib.contextmanager
def tolerant():
    try: yield
    except Unfit: pass
"""


class Unfit(Exception):
    pass


def guarded(handler, body="launch()"):
    return f"try:\n{textwrap.indent(body, ' ')}\n{handler}"


@pytest.mark.parametrize(
    ("code", "waits"),
    [
        ("launch()", False),
        (guarded("finally: pass"), False),
        (guarded("except (KeyError, ImportError): pass"), False),
        (guarded("except Unfit: pass", "def later(): launch()") + "\nlater()", False),
        (guarded("except Unfit: pass\nelse: launch()", "pass"), False),
        (guarded("except KeyError: launch()\nexcept Unfit: pass", "{}[0]"), False),
        (guarded("except Exception:\n print()\n raise"), False),
        (guarded("except Exception as error: raise Wrapped() from error"), False),
        ("with Passing(), open(__file__), contextlib.ExitStack(), contextlib.suppress(KeyError): launch()", False),
        (GENERATORS + "with tidy(): launch()", False),
        ("ThreadPoolExecutor().submit(launch).result()", False),
        (guarded("except Unfit: pass"), True),
        (guarded("except: pass"), True),
        (guarded("except (KeyError, errors.Unfit): pass"), True),
        (guarded("except Unfit:\n print()\n raise"), True),
        (guarded("except [Unfit][0]: pass"), True),
        (guarded("except Exception: pass", "[(lambda: launch())() for _ in 'a']"), True),
        (guarded("except Wrapped: pass", guarded("except Exception: raise Wrapped()")), True),
        ("@(lambda f: f())\ndef f(kind=Unfit):\n try: launch()\n except kind: pass", True),
        ("with contextlib.suppress(Unfit): launch()", True),
        ("with pytest.raises(Unfit): launch(); raise Unfit", True),
        ("with unittest.TestCase().assertRaises(Unfit): launch(); raise Unfit", True),
        ("manager = Swallowing()\nwith manager: launch()", True),
        (GENERATORS + "with tolerant(): launch()", True),
        (GENERATORS + "manager = tolerant()\nwith manager: launch()", True),
        (guarded("except Unfit: pass", "ThreadPoolExecutor().submit(launch).result()"), True),
    ],
)
def test_only_a_script_that_may_catch_an_error_waits_for_it(tmp_path, code, waits):
    answers = []
    names = {"launch": lambda: answers.append(may_catch((Unfit,))), "Unfit": Unfit}
    runpy.run_path(str(harness.write(tmp_path / "script.py", HEAD + code)), names, "__main__")
    assert answers == [waits]
