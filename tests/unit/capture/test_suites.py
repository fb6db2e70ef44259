"""pytest and unittest on the fake GPU."""

import pytest
from support import harness

pytestmark = pytest.mark.lengthy

HELPERS = """
    import torch
    from drydock.capture import hand_to_kernel

    def computed():
        hand_to_kernel([out := torch.zeros(4, device="cuda")])
        return out
"""
CONFTEST = """
    import pytest
    from .helpers import computed
    pytest.register_assert_rewrite("suite.helpers")

    @pytest.fixture
    def out():
        yield (tensor := computed())
        assert tensor.all()
"""
TESTS = """
    import pytest, torch, unittest
    from .helpers import computed

    @pytest.mark.parametrize("n", [1, 2])
    def test_values(out, n):
        assert out[0].item() == pytest.approx(n)
        if not out.any():
            pytest.fail("zeros")

    def test_skip(out):
        if not out.any():
            pytest.skip()
        1 / 0

    @pytest.mark.xfail(strict=True)
    def test_known_to_differ(out):
        torch.testing.assert_close(out, out + 1)

    @pytest.mark.xfail(strict=True)
    def test_known_not_to_be_zero(out):
        assert not out.any()

    class Cases(unittest.TestCase):
        @unittest.expectedFailure
        def test_known_to_differ(self):
            self.assertTrue(computed().all())

        def test_in_parts(self):
            for n in (1, 2):
                with self.subTest(n):
                    self.assertEqual(computed()[0].item(), n)
"""
FAILING = """
    import pytest, unittest

    def test_shape(out):
        assert out.sum() == 4
        assert out.shape == (5,)

    @pytest.mark.xfail(strict=True)
    def test_passes_on_any_gpu(out):
        assert out.shape == (4,)

    @unittest.expectedFailure
    class Cases(unittest.TestCase):
        def test_passes_on_any_gpu(self):
            pass
"""


@pytest.fixture
def suite(tmp_path):
    files = {"__init__": "", "helpers": HELPERS, "conftest": CONFTEST, "test_good": TESTS, "test_bad": FAILING}
    for name, text in files.items():
        harness.write(tmp_path / "suite" / f"{name}.py", text)
    return tmp_path


def pytest_main(*words):
    return f"""
        import os, pytest
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        result = {{}}
        class Outcomes:
            def pytest_runtest_logreport(self, report):
                if report.failed:
                    result[report.head_line] = report.when
        result["status"] = int(pytest.main(["-q", "-Werror", *{words!r}], [Outcomes()]))
    """


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_pytest_passes_a_suite_that_passes_on_a_gpu(run_with_torch, suite, mode):
    outcome = run_with_torch(pytest_main(f"--import-mode={mode}", "suite/test_good.py")).succeeded()
    assert outcome.result == {"status": 0}
    lines = (6, 7, 15, 17, 19, 26, 31)
    assert sorted(outcome.waived) == sorted(["suite/conftest.py:8", *(f"suite/test_good.py:{line}" for line in lines)])
    assert [warning.partition(": ")[0] for warning in outcome.warnings] == ["suite/test_good.py:11"]
    assert not [*suite.rglob(".pytest_cache/v"), *suite.rglob("test_good*.pyc")]


def test_pytest_fails_what_fails_on_any_gpu(run_with_torch, suite):
    failed = ["test_shape", "test_passes_on_any_gpu", "Cases.test_passes_on_any_gpu"]
    assert run_with_torch(pytest_main("suite/test_bad.py")).result == {"status": 1, **dict.fromkeys(failed, "call")}


@pytest.mark.parametrize(("name", "passes"), [("test_good", True), ("test_bad", False)])
def test_unittest_tells_them_apart_too(run_with_torch, suite, name, passes):
    source = f"import unittest; result = unittest.main('suite.{name}', exit=False).result.wasSuccessful()"
    assert run_with_torch(source).succeeded().result is passes
