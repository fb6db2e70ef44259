"""Where the script asks how many multiprocessors (SMs) the GPU has."""

from drydock.capture.files import is_drydock, is_user_code, stack
from drydock.capture.journal import journal

count_reads: list[str] = []  # "file.py:LINE", once for each time


def note_count_read() -> None:
    """torch's compiler asks for its own ends, which no declared function depends on."""
    reader = next(frame for frame in stack() if not is_drydock(frame.f_code.co_filename))
    if is_user_code(reader.f_code.co_filename):
        count_reads.append(journal.place(reader.f_code.co_filename, reader.f_lineno))
