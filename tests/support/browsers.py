"""Starts the system's own browsers through Playwright."""

import shutil


def launch_browser(playwright, name, **options):
    """Firefox is driven by WebDriver BiDi."""
    program = next(filter(None, map(shutil.which, (name, f"{name}-browser", f"{name}-esr"))), None)
    assert program, f"This test needs {name} on PATH. Run .ci/system-tools."
    own = {"channel": "moz-firefox"} if name == "firefox" else {"args": ["--disable-gpu", "--disable-quic"]}
    return playwright[name].launch(executable_path=program, **own, **options)
