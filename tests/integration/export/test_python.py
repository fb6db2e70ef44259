"""`--to python`, with the package that the export compiles. The manual's tests build and install its wheel."""

import ast
import sys
import textwrap
from dataclasses import replace

import pytest
import recording
from support import function_calls, harness, models, wheels
from support.forked import drydock

from drydock.bundle import read_bundle, write_bundle
from drydock.export.names import package_name
from drydock.export.python.api import package_files

pytestmark = pytest.mark.lengthy

ADD = harness.SCRIPTS / "vector_add.py"
START = """
import copy, inspect, pickle, sys
from recording.arrays import ExchangeArray as Array
x = Array(1024)
def refusal(kind, call):
    try:
        call()
    except kind as error:
        return str(error)
    raise AssertionError("nothing was raised")
"""


def odd_contents(built):
    """Every kind of function, the tiny model, and names that Python or the package has a use for."""
    wrappers, tiny = function_calls.contents(built), models.tiny_contents(built)
    (add,) = read_bundle(built(ADD)).kernels
    names = ("lambda", "load", "größe", "int", "_kernel", "_Array", "__init__", "ﬁt")
    rivals = tuple(replace(add, name=name, doc=f'"""\\N{function_calls.HOSTILE}"') for name in names)
    double, forward, remember = tiny.functions
    functions = (replace(double, name="class"), forward, replace(remember, name="reset"))
    kernels = (*wrappers.kernels, *tiny.kernels, *rivals)
    return replace(wrappers, kernels=kernels, functions=(*wrappers.functions, *functions))


@pytest.fixture(scope="session")
def packages(built, shared_folder):
    """A folder with `import_`, which is odd, and `vector_add`."""
    with harness.locked(folder := shared_folder / "packages"):
        if not (folder / "vector_add").exists():
            folder.mkdir(exist_ok=True)
            write_bundle(folder / "odd.dock", odd_contents(built))
            wheels.package(folder / "odd.dock", folder, "import")
            wheels.package(built(ADD), folder, "vector_add")
    return folder


@pytest.fixture
def run(packages, drivers, log):
    """`run(code)` gives the symbols that it launches. With the flag -S it has only the standard library."""

    def run(code, *arguments, flags=()):
        env = wheels.importing_from(packages, drivers.environment(log=log)) | {"CC": "/bin/false"}
        harness.run([sys.executable, *flags, "-c", START + textwrap.dedent(code), *arguments], env=env)
        return [launch.symbol for launch in recording.read_launches(log)]

    return run


def test_kernels_and_functions_need_only_the_standard_library(run):
    code = """
        import import_ as odd, pydoc
        for name in ("lambda_", "load_", "größe", "int_", "_kernel", "x_Array", "x__init__", "ufb01t"):
            getattr(odd, name)[(8,)](x, x, x, 1024, BLOCK=128)
            getattr(odd.load(), name)[lambda meta: [meta["n"] // 128]](x, x, out=x, n=1024, BLOCK=128)
        assert odd.add(x, y=x).shape == odd.add.bind(x, x).replay().shape == (1024,)
        assert odd.class_(Array((3, 16))).shape == (3, 16)
        assert odd.total.name == odd.total_function.name == "total"
        assert "*fp16" in refusal(odd.DrydockError, lambda: odd.größe[(1,)](Array(8, "float16"), x, x, 8, BLOCK=128))
        assert "Did you mean add?" in refusal(AttributeError, lambda: odd.ad)
        assert "needs Triton" in refusal(odd.DrydockError, odd.install)

        assert str(inspect.signature(odd.add)) == "(x, y, factor=1.0, *, stream=None)"
        assert "x * factor + y." in pydoc.render_doc(odd.add) and '\"""\\\\N*/' in odd.lambda_.__doc__
        assert pickle.loads(pickle.dumps(odd.lambda_)) is copy.deepcopy(odd.lambda_) is odd.lambda_
        assert pickle.loads(pickle.dumps(odd.class_)) is odd.class_ and len(pickle.dumps(odd.class_)) < 100
        assert set(odd.__all__) <= set(dir(odd)) and all(getattr(odd, name) for name in odd.__all__)
        assert "drydock" not in sys.modules
    """
    symbols = run(code, flags=["-S"])
    assert len(symbols) == 19 and symbols[-3:] == ["axpy", "axpy", "combine"]


def test_a_model_is_loaded_copied_and_shared(run, tmp_path):
    code = """
        import import_ as odd
        ids = Array(5, "int64")
        assert "import_.load(weights=...).forward" in refusal(AttributeError, lambda: odd.forward)
        assert "Write import_.load(weights=...)" in refusal(odd.DrydockError, lambda: odd.load().forward(ids))
        with odd.load(weights=sys.argv[1]) as model:
            assert len(model) == len(list(model)) and "forward" in model
            for one in (model, odd.load(weights=model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
                assert one.forward(ids).shape == (5, 16) and one.reset_function(Array(16)).shape == (16,)
                one.reset()
                one.synchronize()
        assert "closed" in refusal(odd.DrydockError, lambda: model.forward(ids))
    """
    assert run(code, models.checkpoint(tmp_path), flags=["-S"]) == ["look_up", *["combine"] * 3] * 4


@pytest.mark.parametrize("order", ["odd mine own", "own mine odd"])
def test_two_packages_and_drydock_install_in_one_process(order, run, built):
    code = """
        import recording.stock_jit, runpy
        recording.stock_jit.install()
        import vector_add as mine, import_ as odd, drydock, triton
        stock, path = triton.JITFunction.run, sys.argv[2]
        assert odd.DrydockError is mine.DrydockError is drydock.DrydockError
        starts = {"odd": odd.install, "mine": mine.install, "own": lambda **options: drydock.install(path, **options)}
        installed = {name: starts[name](strict=True) for name in sys.argv[3].split()}
        add = runpy.run_path(sys.argv[1])["add"]
        for kernel in (add, mine.add, odd.lambda_):
            kernel[(8,)](x, x, x, 1024, BLOCK=128)
        installed.pop("mine").undo()
        assert "not in" in refusal(mine.DrydockError, lambda: add[(8,)](x, x, x, 1024, BLOCK=128))
        for installation in installed.values():
            installation.undo()
        assert triton.JITFunction.run is stock
    """
    assert len(run(code, ADD, built(harness.SCRIPTS / "omitted.py", "--exact-only"), order)) == 4


def test_the_stable_abi_sees_changes_to_classes_instances_and_cells(run, log):
    code = """
        import vector_add
        from vector_add._drydock._native import Snapshot
        class Moved(Array): ...
        launch = lambda first: vector_add.add[(8,)](first, x, x, 1024, BLOCK=128)
        launch(moved := Moved(1024, address=x.address))
        Moved.data_ptr = lambda self: x.address + 16
        launch(moved)
        (own := Array(1024)).data_ptr = lambda: x.address + 32
        launch(own)

        from vector_add._drydock.launch import tensor_types
        examined, examine = [], tensor_types.examine
        tensor_types.examine = lambda kind: examined.append(kind) or examine(kind)
        vector_add.add[(0,)](x, x, x, 1024, BLOCK=128)
        assert not examined  # the probe found this Python's versions of types

        cell = (lambda value: lambda: value)(x).__closure__[0]
        snapshot = Snapshot(None, ((cell, "value", x),), (), False)
        assert snapshot.holds()
        cell.cell_contents = own
        assert not snapshot.holds()

        before = sys.getrefcount(x), sys.getrefcount(type(vector_add.add[(8,)]))
        for _ in range(5):
            vector_add.add[(0,)].__call__(x, x, out=x, n=1024, BLOCK=128)
        assert (sys.getrefcount(x), sys.getrefcount(type(vector_add.add[(8,)]))) == before
    """
    run(code, flags=["-S"])
    first, *others = (int.from_bytes(one.parameters[0], "little") for one in recording.read_launches(log))
    assert others == [first + 16, first + 32]


def test_no_carried_module_needs_drydock(run):
    code = """
        sys.modules["drydock"] = None
        import importlib, pkgutil, vector_add
        names = [one.name for one in pkgutil.walk_packages(vector_add.__path__, "vector_add.")]
        assert "vector_add._drydock.launch.custom_op" in names
        for name in names:
            try:
                importlib.import_module(name)
            except ImportError as error:  # an adapter needs its own release, and JAX may be absent
                assert error.name.startswith(("triton", "jax")), error
    """
    run(code)


def test_the_stub_types_each_call(built, zoo, tmp_path):
    for name, contents in {"odd": odd_contents(built), "zoo": read_bundle(zoo)}.items():
        stub = package_files(contents, name, b"", "1.0")["__init__.pyi"]
        assert "\u202e" not in stub.decode() and ast.get_docstring(ast.parse(stub))
        harness.write(tmp_path / f"{name}.pyi", stub.decode())
    code = """
        import odd, zoo

        class Tensor:
            def data_ptr(self) -> int: return 0

        x = Tensor()
        zoo.affine[lambda meta: (1,)](x, None, None, (4, 1), 0.5, HAS_BIAS=False, BLOCK=64, num_warps=4)
        zoo.tuned[(1,)](x, 8)
        odd.lambda_[(8,)](x, x, x, 8, BLOCK=128)
        count: int = odd.halves.bind([x, x]).replay().count + odd.halves((x, x), stream=0).high.numel()
        on: bool = odd.echo(x, True, 0.5)["class"]
        odd.load(weights="folder").forward(x).shape
        odd.install(strict=True).undo()
        zoo.tuned[(1,)](x, 0.5)  # arg-type
        zoo.tuned[(1,)](x)  # call-arg
        odd.add(x, 3)  # arg-type
        odd.load().forward(x, x)  # call-arg
        text: str = odd.echo(x, True, 0.5)["class"]  # assignment
        odd.forward(x)  # attr-defined
    """
    lines = harness.write(tmp_path / "use.py", code).read_text().splitlines()
    found = harness.run([sys.executable, "-m", "mypy", "--strict", "use.py"], cwd=tmp_path, status=1).stdout
    errors = {(line.split(": ")[0], line.split("[")[-1][:-1]) for line in found.splitlines() if ": error: " in line}
    assert errors == {(f"use.py:{at}", line.split("# ")[1]) for at, line in enumerate(lines, 1) if "# " in line}, found


def test_names_and_versions_that_pip_or_python_could_not_use(built, tmp_path, monkeypatch):
    assert [package_name(None, stem) for stem in ("my-ops", "class", "torchy")] == ["my_ops", "class_", "torchy"]
    for stem in ("3d", "select", "test", "chunk", "tomllib", "torch", "Triton", "torch_", "triton__drydock", "jax"):
        assert package_name(None, stem) == f"x{stem}"
    export = ("export", built(ADD), "-o", tmp_path / "out", "--to")
    assert "would clash" in drydock(*export, "python", "--name", "json", status=2).stderr
    assert "no version" in drydock(*export, "python", "--package-version", '1"', status=2).stderr
    assert "only for --to python" in drydock(*export, "c", "--package-version", "1.0", status=2).stderr
    monkeypatch.setenv("CC", str(tmp_path / "absent"))
    assert "needs a C compiler" in drydock(*export, "python", status=1).stderr
    assert not (tmp_path / "out").exists()
