"""The warnings and waived checks of a script's run."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from drydock.capture.files import user_frames


@dataclass
class Journal:
    """Dictionaries serve as ordered sets: a line in a loop is reported once."""

    folder: str = field(default_factory=os.getcwd)
    waived_checks: dict[str, None] = field(default_factory=dict)
    warnings: dict[str, None] = field(default_factory=dict)
    # The last location where data that no kernel computed was read for more than printing or a check.
    last_read: str | None = None
    last_left_out: str | None = None  # the last location where the script read data that --no-data left out
    interpreted: str | None = None  # a note of where Triton's interpreter was first given a kernel

    def restart(self) -> None:
        vars(self).update(vars(Journal()))

    def shown(self, filename: str) -> str:
        """The path relative to the folder that the run began in, if the file is below it."""
        path = Path(filename)
        return str(path.relative_to(self.folder) if path.is_relative_to(self.folder) else path)

    def location(self, filename: str, line: int | None) -> str:
        return f"{self.shown(filename)}:{line}"

    def current_location(self, line: int | None = None) -> str:
        frame = next(user_frames(), None)
        return self.location(frame.f_code.co_filename, line or frame.f_lineno) if frame else "<unknown>:0"

    def waive(self, line: int | None = None) -> None:
        self.waived_checks[self.current_location(line)] = None

    def warn(self, message: str, location: str | None = None) -> None:
        self.warnings[f"{location or self.current_location()}: warning: {message}"] = None


journal = Journal()
