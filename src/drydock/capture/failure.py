"""The message for a script that failed."""

import itertools
import linecache
import traceback

from drydock.capture.files import is_drydock, is_installed, is_pass_through, is_user_code
from drydock.capture.journal import journal
from drydock.schema.errors import marked_line
from drydock.schema.torch_releases import outside_range


def describe_failure(error: BaseException, script: str, with_traceback: bool) -> str:
    if isinstance(error, SyntaxError) and error.filename and not error.filename.startswith("<"):
        return _describe_syntax_error(error, error.filename)
    if isinstance(error, SystemExit) and isinstance(error.code, int) and _is_runners_exit(error):
        return f"{script} exited with status {int(error.code)}. Its report is above."
    if not with_traceback:
        message = _as_diagnostics(error, script)
    else:
        message = _describe_exit(error, script) if isinstance(error, SystemExit) else _format_traceback(error)
    if journal.last_left_out:
        message += f"\n{journal.last_left_out}: note: the script had read a large tensor's made-up values here."
    if journal.last_read:
        message += (
            f"\n{journal.last_read}: note: the script had read data here that no kernel computed, since kernels do not"
            " run during a build. If this is a check of results, write it with `assert` or"
            " `if ...: raise`, whose failures are waived; otherwise compute the value without the kernel."
        )
    if journal.interpreted:
        message += f"\n{journal.interpreted}"
    if unsupported := outside_range():
        message += f"\nnote: {unsupported}"
    return message


def _is_runners_exit(error: BaseException) -> bool:
    """pytest or unittest has ended the run, and no line of the user's has."""
    return not any(is_user_code(frame.filename) for frame in traceback.extract_tb(error.__traceback__))


def _as_diagnostics(error: BaseException, script: str) -> str:
    """Format the error as a compiler would: the innermost line of the user's code, then its callers."""
    summary = f"{type(error).__name__}: {error}".removesuffix(": ")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_user_code(frame.filename)]
    # An error inside an installed library is marked at the script's call of it.
    frames = [frame for frame in frames if not is_installed(frame.filename)] or frames
    if not frames:
        return f"{script}:1:1: error: {summary}"
    callers = [_at_frame(frame, "note: called from here") for frame in reversed(frames[:-1])]
    return "\n".join([_at_frame(frames[-1], f"error: {summary}"), *dict.fromkeys(callers)])


def _at_frame(frame: traceback.FrameSummary, message: str) -> str:
    line = linecache.getline(frame.filename, frame.lineno or 0).rstrip()
    offset = getattr(frame, "colno", None)  # in bytes; Python 3.10 has none
    column = len(line) - len(line.lstrip()) if offset is None else len(line.encode()[:offset].decode(errors="ignore"))
    return f"{journal.location(frame.filename, frame.lineno)}:{column + 1}: {message}{marked_line(line, column)}"


def _describe_syntax_error(error: SyntaxError, filename: str) -> str:
    column = max(error.offset or 1, 1)
    message = f"{journal.location(filename, error.lineno or 1)}:{column}: error: {error.msg}"
    return message + marked_line(error.text.splitlines()[0] if error.text else "", column - 1)


def _describe_exit(error: SystemExit, script: str) -> str:
    reason = f"with status {int(error.code)}" if isinstance(error.code, int) else "with an error"
    return f"{script} exited {reason}\n{_format_traceback(error)}"


def _format_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    _hide_our_frames(report)
    return "".join(report.format()).rstrip()


def _hide_our_frames(report: traceback.TracebackException) -> None:
    frames = list(report.stack)
    report.stack[:] = [frame for index, frame in enumerate(frames) if not _is_due_to_us(frames, index)]
    for linked in (report.__cause__, report.__context__, *(getattr(report, "exceptions", None) or ())):
        if linked:
            _hide_our_frames(linked)


def _is_due_to_us(frames: list[traceback.FrameSummary], index: int) -> bool:
    frame = frames[index]
    # Python hides the import machinery too, but only where no frame of ours interrupts it.
    if is_drydock(frame.filename) or frame.filename.startswith("<frozen importlib"):
        return True
    follows_ours = index > 0 and is_pass_through(frames[index - 1].filename)
    if follows_ours and frame.filename.endswith("/torch/_ops.py"):
        return True
    # A torch function written in Python hands itself to our mode, which calls it a second time.
    pairs = itertools.pairwise(frames[index : index + 3])
    return any(outer.name == "handle_torch_function" and is_pass_through(inner.filename) for outer, inner in pairs)
