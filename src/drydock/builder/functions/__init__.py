"""From a function that a script declares to its plan: traces, their variants, and the check of the result."""
