"""Exports bundles as Python packages."""

import os
from unittest import mock

from support import examples, harness

OPS = examples.EXAMPLES / "wheel/ops.py"
USE = examples.EXAMPLES / "wheel/use.py"


def package(bundle, folder, name):
    """Put the package that the export compiled into `folder`, from which it can then be imported."""
    with mock.patch.dict(os.environ, CC=examples.UNOPTIMISED_CC):
        project = examples.export(bundle, "python", folder / "projects" / name, name)
    (exported,) = (path.name for path in (project / "src").iterdir())
    (folder / exported).symlink_to(project / "build/torch-universal")
    return folder


def importing_from(folder, env=None):
    return dict(env or os.environ) | {"PYTHONPATH": os.pathsep.join(map(str, (folder, harness.TESTS)))}
