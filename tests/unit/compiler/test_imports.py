import importlib
import sys
from contextlib import ExitStack
from importlib.machinery import SourceFileLoader

from drydock.compiler.imports import ImportPatches


def test_a_module_is_patched_once_it_is_whole_and_never_after_undo(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    names, patched = [f"patched_{when}" for when in ("before", "during", "later", "never")], []
    for name in names:
        (tmp_path / f"{name}.py").write_text("import sys\nsys.on_import(__name__)\nwhole = __name__\n")

    def on_import(name):
        if name == "patched_during":
            for each in names:
                patches.add(each, lambda module: patched.append(module.whole))

    monkeypatch.setattr(sys, "on_import", on_import, raising=False)
    with ExitStack() as undo:
        patches = ImportPatches(undo)
        modules = [importlib.import_module(name) for name in names[:3]]
    importlib.import_module(names[3])
    assert patched == names[:3] and patches not in sys.meta_path
    assert all(type(module.__loader__) is type(module.__spec__.loader) is SourceFileLoader for module in modules)
