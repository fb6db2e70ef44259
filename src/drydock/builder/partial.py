"""--keep-partial: a run that fails gives what it had recorded, and the build fails once that is written."""

from dataclasses import dataclass, field

from drydock.jobs.keeping import read_kept
from drydock.jobs.request import Captured, CaptureRequest
from drydock.schema.errors import DrydockError, UsageError


@dataclass
class Failures:
    errors: list[BaseException] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)  # for the bundle, so they name no path

    @property
    def is_interrupted(self) -> bool:
        return not all(isinstance(error, DrydockError) for error in self.errors)

    def salvage(self, error: BaseException, request: CaptureRequest, target: str) -> Captured:
        """Call this once the run's processes have ended. It raises the error unless the options ask otherwise."""
        options = request.options
        if not options.keep_partial or isinstance(error, UsageError):
            raise error
        self.errors.append(error)
        how = "failed" if isinstance(error, DrydockError) else "was interrupted"
        self.reasons.append(f"the build of {options.module or options.script.name} for {target} {how}")
        return read_kept(request.folder)

    def raise_if_any(self, note: str) -> None:
        if self.is_interrupted:
            raise self.errors[-1]
        if self.errors:
            raise DrydockError("\n".join([*dict.fromkeys(map(str, self.errors)), f"note: {note}"]))
