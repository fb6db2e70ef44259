"""A loaded model: its weights, its instance, and the records that it returns."""
