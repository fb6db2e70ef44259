"""This folder is put on PYTHONPATH, so any other module in it would hide a script's module of the same name."""
