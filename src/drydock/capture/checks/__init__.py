"""Waives the checks that fail only because no kernel ran."""
