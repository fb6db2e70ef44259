"""The plugin that pytest loads during a build. A test that must fail on a GPU may pass without one."""

import traceback
from collections.abc import Generator
from typing import Any

import pytest

from drydock.capture.checks.handlers import expecting_failure
from drydock.capture.files import is_drydock
from drydock.capture.journal import journal

_IN_DOUBT = pytest.StashKey[bool]()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    if not item.get_closest_marker("xfail"):
        yield
        return
    with expecting_failure() as expectation:
        yield
    item.stash[_IN_DOUBT] = expectation.is_in_doubt


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    for frame, _ in traceback.walk_tb(call.excinfo and call.excinfo.tb):
        if is_drydock(frame.f_code.co_filename):  # a run on a GPU would show no such frame
            frame.f_globals["__tracebackhide__"] = True
    report = (yield).get_result()
    if report.failed and call.when == "call" and call.excinfo is None and item.stash.get(_IN_DOUBT, False):
        report.outcome, report.longrepr, report.wasxfail = "skipped", None, "its checks were waived"
        journal.waived_checks[journal.location(str(item.path), (item.location[1] or 0) + 1)] = None
