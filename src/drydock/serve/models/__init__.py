"""`verify` and `tune` for whole models. Both run a stored plan one launch at a time, on the script's live weights."""
