"""Listings as the files that Compiler Explorer reads."""

from drydock.views.compiler_explorer.messages import linkable
from drydock.views.compiler_explorer.pipeline import pipeline_text
from drydock.views.compiler_explorer.stage_files import assembly_text, stage_files

__all__ = ["assembly_text", "linkable", "pipeline_text", "stage_files"]
