"""The message for a script that failed."""

import itertools
import traceback

from drydock.capture.files import is_capture, is_drydock
from drydock.capture.journal import journal


def describe_failure(error: BaseException, script: str) -> str:
    if isinstance(error, SyntaxError) and error.filename and not error.filename.startswith("<"):
        return _describe_syntax_error(error, error.filename)
    message = _describe_exit(error, script) if isinstance(error, SystemExit) else _format_traceback(error)
    if journal.last_read:
        message += (
            f"\n{journal.last_read}: note: the script had read data here that no kernel computed, since kernels do not"
            " run during a build. If this is a check of results, write it with `assert` or"
            " `torch.testing.assert_close`, whose failures are waived; otherwise compute the value without the kernel."
        )
    return message


def _describe_syntax_error(error: SyntaxError, filename: str) -> str:
    column = max(error.offset or 1, 1)
    message = f"{journal.place(filename, error.lineno or 1)}:{column}: error: {error.msg}"
    if error.text and (line := error.text.splitlines()[0]).strip():
        margin = "".join(character if character == "\t" else " " for character in line[: column - 1])
        message += f"\n{line}\n{margin}^"
    return message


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
    follows_ours = index > 0 and is_capture(frames[index - 1].filename)
    if follows_ours and frame.filename.endswith("/torch/_ops.py"):
        return True
    # A torch function written in Python hands itself to our mode, which calls it a second time.
    pairs = itertools.pairwise(frames[index : index + 3])
    return any(outer.name == "handle_torch_function" and is_capture(inner.filename) for outer, inner in pairs)
