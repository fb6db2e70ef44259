"""Makes pytest's test modules waivable, and keeps a build out of pytest's records."""

from types import ModuleType
from typing import NoReturn

from drydock.capture.imports import after_import


def watch_test_runners() -> None:
    after_import("_pytest.assertion", _keep_asserts_plain)
    after_import("_pytest.cacheprovider", _keep_cache_unchanged)


def _keep_asserts_plain(assertion: ModuleType) -> None:
    """pytest's importer would rewrite each `assert` in its own way. This is how it learns to use --assert=plain."""

    def install_importhook(_config: object) -> NoReturn:
        raise SystemError

    vars(assertion)["install_importhook"] = install_importhook


def _keep_cache_unchanged(provider: ModuleType) -> None:
    """A test that passed with its checks waived must stay among those that --last-failed runs."""
    provider.Cache.set = lambda _cache, key, value: None
