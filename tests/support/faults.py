"""What bad_indices.py must print, whether a GPU or the interpreter ran its kernels."""

import json

from support import harness

SCRIPT = harness.DATA / "models/bad_indices.py"


def marked_lines(script):
    """The numbers of the lines that end in a comment, by its text."""
    return {text.rpartition("  # ")[2]: number for number, text in enumerate(script.read_text().splitlines(), 1)}


def check_outcomes(printed):
    outcomes, lines = json.loads(printed), marked_lines(SCRIPT)
    texts = {"cached": "an axis of 6 elements", "checked": "no five"}
    assert len(outcomes) == 6
    for name, (*bad, good) in outcomes.items():
        assert good == {"fault": "", "spoilt": False}, name
        for outcome in bad:
            assert outcome["spoilt"] and f"bad_indices.py:{lines[name]}: " in outcome["fault"], (name, outcome)
            assert texts.get(name, "an axis of 10 elements") in outcome["fault"]
