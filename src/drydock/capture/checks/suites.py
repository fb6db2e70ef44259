"""Lets pytest and unittest run a suite whose kernels compute nothing."""

import functools
from types import ModuleType
from typing import Any, NoReturn

from drydock.capture.checks.handlers import Expectation, expectations, expecting_failure
from drydock.capture.journal import journal
from drydock.compiler.imports import after_import


@functools.cache
def watch_test_runners() -> None:
    after_import("pytest", _watch_pytest)
    after_import("_pytest.assertion", _keep_asserts_plain)
    after_import("_pytest.cacheprovider", _keep_cache_unchanged)
    after_import("_pytest.config", _add_plugin)
    after_import("unittest.case", _watch_unittest)


def _keep_asserts_plain(assertion: ModuleType) -> None:
    """pytest's importer would rewrite each `assert` in its own way. This is how it learns to use --assert=plain."""

    def install_importhook(_config: object) -> NoReturn:
        raise SystemError

    vars(assertion)["install_importhook"] = install_importhook


def _keep_cache_unchanged(provider: ModuleType) -> None:
    """A test that passed with its checks waived must stay among those that --last-failed runs."""
    provider.Cache.set = lambda _cache, key, value: None


def _add_plugin(config: ModuleType) -> None:
    # PYTEST_PLUGINS would reach programs that the tests start, which may not have Drydock.
    vars(config)["default_plugins"] += (f"{__package__}.pytest_plugin",)


def _watch_pytest(pytest: ModuleType) -> None:
    _watch_raises(type(pytest.raises(Exception)), "expected_exceptions", "expected_exception")


def _watch_raises(context: Any, *attributes: str) -> None:
    """The context takes no exception at all if a check in it, of uncomputed data, might have raised one on a GPU."""
    enter, leave = context.__enter__, context.__exit__

    def enter_and_expect(self: Any) -> Any:
        kinds = next(getattr(self, name) for name in attributes if hasattr(self, name)) or BaseException
        self._drydock = Expectation(kinds if isinstance(kinds, tuple) else (kinds,), catches=True)
        expectations.append(self._drydock)
        return enter(self)

    def leave_or_waive(self: Any, kind: object, *rest: object) -> Any:
        if (expectation := vars(self).pop("_drydock", None)) is not None:
            expectations.remove(expectation)
            if kind is None and expectation.is_in_doubt:
                journal.waive()
                return False
        return leave(self, kind, *rest)

    context.__enter__, context.__exit__ = enter_and_expect, leave_or_waive


def _watch_unittest(case: ModuleType) -> None:
    _watch_raises(case._AssertRaisesContext, "expected")
    call_test = case.TestCase._callTestMethod

    def call_expecting(test: Any, method: Any) -> None:
        if not getattr(test._outcome, "expecting_failure", False):
            call_test(test, method)
            return
        with expecting_failure() as expectation:
            call_test(test, method)
        if expectation.is_in_doubt:
            raise test.failureException("its checks were waived")

    case.TestCase._callTestMethod = call_expecting
