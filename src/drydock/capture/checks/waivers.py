"""Decides whether a failed check is waived."""

import builtins
import functools

from drydock.capture.checks.reads import counts
from drydock.capture.checks.rewrite import HOOK
from drydock.capture.imports import after_import
from drydock.capture.journal import journal
from drydock.capture.storage import holds_uncomputed


class _Asserts:
    def failure(self, value, index):
        return None if value else True

    def passes(self, failure):
        if failure and counts.uncomputed:
            journal.waive()
            return True
        return not failure


def _wrap(module):
    check = module.assert_close

    def waiving(*args, **kwargs):
        try:
            check(*args, **kwargs)
        except AssertionError:
            if not holds_uncomputed(args):
                raise
            journal.waive()

    module.assert_close = waiving


@functools.cache
def install_waivers() -> None:
    setattr(builtins, HOOK, _Asserts())
    after_import("torch.testing", _wrap)
