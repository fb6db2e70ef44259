"""The plugin of vLLM and SGLang, which load it in each of their processes whether or not it is wanted."""

import functools
import os

_YES, _NO = ("1", "true", "yes", "on"), ("", "0", "false", "no", "off")


@functools.cache  # an engine may load its plugins again
def install_for_process(path: str, strict: bool) -> None:
    """With `strict`, a miss raises even in a bundle that a library installs without it."""
    from drydock.serve.install import install

    install(path, strict=strict)._server.bundle.is_strict_for_all |= strict


def register() -> None:
    """Install the bundles that DRYDOCK_BUNDLE lists, if any. CUDA is not started, so the engine can still fork."""
    paths = [path for path in os.environ.get("DRYDOCK_BUNDLE", "").split(os.pathsep) if path]
    strict = os.environ.get("DRYDOCK_STRICT", "").strip().lower()
    # SGLang only logs an Exception, and would go on with the JIT.
    if paths and strict not in (*_YES, *_NO):
        raise SystemExit(f"error: DRYDOCK_STRICT is {strict!r}. Set it to 1 or 0.")
    for path in paths:
        try:
            install_for_process(path, strict in _YES)
        except Exception as error:
            raise SystemExit(f"error: DRYDOCK_BUNDLE names a bundle that cannot be installed: {error}") from error
