"""The releases of torch that Drydock supports."""

import re
import sys

from drydock.schema.errors import DrydockError

OLDEST, NEWEST = (2, 6), (2, 16)
OLDEST_FOR_COMPILE = (2, 10)
# The Triton that each of those installs, by torch's minor number.
OWN_TRITON = {10: "3.6", 11: "3.6", 12: "3.7", 13: "3.7", 14: "3.8", 15: "3.9", 16: "3.9"}


def imported_release() -> tuple[int, int] | None:
    """The major and minor number of the torch in this process, if there is one."""
    found = re.match(r"(\d+)\.(\d+)", getattr(sys.modules.get("torch"), "__dict__", {}).get("__version__", ""))
    return (int(found[1]), int(found[2])) if found else None


def is_at_least(release: tuple[int, int]) -> bool:
    return (imported_release() or NEWEST) >= release


def dotted(release: tuple[int, int] | None) -> str:
    return ".".join(map(str, release or ()))


def outside_range() -> str | None:
    """What to tell a user whose torch is not supported. It is still tried, since much works on it."""
    release = imported_release()
    if release is None or OLDEST <= release <= NEWEST:
        return None
    remedy = f"'torch>={dotted(OLDEST)}'" if release < OLDEST else f"a newer Drydock, or 'torch=={dotted(NEWEST)}.*'"
    return (
        f"torch {dotted(release)} is outside the range that this Drydock supports, {dotted(OLDEST)} to "
        f"{dotted(NEWEST)}. Install {remedy}."
    )


def check_builds_models(triton: str) -> None:
    """Inductor writes kernels, and their helpers, for one release of Triton."""
    release = imported_release() or NEWEST
    if release < OLDEST_FOR_COMPILE:
        raise DrydockError(
            f"a model needs torch {dotted(OLDEST_FOR_COMPILE)} or later, and this is torch {dotted(release)}. "
            f"Install 'torch>={dotted(OLDEST_FOR_COMPILE)}'."
        )
    if release <= NEWEST and not triton.startswith(f"{(own := OWN_TRITON[release[1]])}."):
        raise DrydockError(
            f"a model is lowered by Inductor, which in torch {dotted(release)} needs its own Triton, {own}, and this "
            f"is Triton {triton}. Pass --triton {own}, or install a torch that comes with this Triton."
        )
