"""What a build learns that no binary holds: the errors that Triton raised, and the choices that Inductor made.

Each is plain data under a digest of the question. Serving asks the same question, and so needs no compile to answer it.
"""

import hashlib
from typing import Any

recorded: dict[str, dict[str, Any]] = {}  # in a capture process


def digest_of(*question: object) -> str:
    return hashlib.sha256(ascii(question).encode()).hexdigest()[:32]
