"""`drydock merge`."""
