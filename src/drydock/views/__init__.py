"""Bundles as people read them."""
