"""Building and launching on each torch, beside the Triton that it installs. CI runs the oldest and the newest."""

import sys
from types import SimpleNamespace

import pytest
from support import harness
from support.releases.torches import ENDS, INSTALLED, TORCHES, case, number, python_with, run_tests

import drydock
from drydock.bundle import read_bundle
from drydock.compiler.releases import RELEASES
from drydock.schema.torch_releases import NEWEST, OLDEST, OLDEST_FOR_COMPILE, dotted

FUNCTIONS = harness.DATA / "functions"
COMPILING, NO_DATA = "unit/capture/test_compile.py", "unit/capture/test_no_data.py"

# The project's own tests, which run again on the other releases.
ON_EACH = [
    "unit/capture/test_patches.py",
    "unit/capture/test_gpu.py",
    "unit/capture/test_autocast_rules.py",
    "unit/plan/test_translate.py",
]
ON_EACH_THAT_COMPILES = [
    f"{COMPILING}::test_forward_backward_resumed_and_template_kernels_are_built",
    f"{COMPILING}::test_own_kernel_has_each_config_with_inductors_options",
    f"{COMPILING}::test_values_are_computed_and_only_guesses_and_failures_warn",
]
ON_THE_ENDS_THAT_COMPILE = [
    f"{COMPILING}::test_watched_launches_equal_those_from_the_bundle",
    f"{COMPILING}::test_install_gives_inductor_the_bundles_kernels",
]
ON_THE_ENDS = [
    f"{NO_DATA}::test_a_hundred_gigabytes_take_no_memory_and_no_dynamo",
    f"{NO_DATA}::test_small_arguments_with_a_large_result",
    f"{NO_DATA}::test_layouts_are_those_with_data",
    "integration/plan/test_declaring.py::test_what_a_plan_cannot_hold_is_refused_at_its_line",
    "integration/plan/test_choices.py::test_every_size_gives_the_eager_result",
]

TRAINING = """
    import torch, triton, triton.language as tl
    import drydock

    @triton.jit
    def fill(x, n):
        tl.store(x, n)

    def tail(x):
        out = torch.empty_like(x[1:])
        fill[(1,)](out, x.shape[0])
        return out

    model, x = torch.nn.Linear(5, 2).cuda(), torch.ones(5, device="cuda")
    compiled, sine = torch.compile(model), torch.compile(lambda x: x.sin(), fullgraph=True)
    compiled(x).sum().backward()
    torch.optim.AdamW(model.parameters()).step()
    assert torch.equal(sine(x), x.sin())
    drydock.function(tail, (x,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    drydock.function(tail, (x,), dynamic_shapes=({0: torch.export.Dim.STATIC},), name="fixed")
"""


def test_the_stated_range_is_the_tested_one():
    assert list(map(number, TORCHES)) == [(2, minor) for minor in range(OLDEST[1], NEWEST[1] + 1)]
    assert f'"torch=={INSTALLED}"' in (harness.ROOT / "pyproject.toml").read_text()
    assert f"torch {dotted(OLDEST)} to {dotted(NEWEST)}" in (harness.ROOT / "docs/reference/support.md").read_text()


def test_opening_a_bundle_names_a_torch_outside_the_range(sampler, monkeypatch, recwarn):
    for version in ("2.6.0+cu124", "2.16.1", "2.5.1"):
        monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(__version__=version))
        drydock.load(sampler)
    ((message, filename),) = [(str(each.message), each.filename) for each in recwarn]
    assert message.startswith("torch 2.5 is outside the range") and filename == __file__


OTHERS = [case(torch) for torch in TORCHES if torch != INSTALLED]


@pytest.mark.parametrize("torch", OTHERS)
def test_scripts_build(torch, tmp_path):
    tests = [
        *ON_EACH,
        *ON_EACH_THAT_COMPILES * (number(torch) >= OLDEST_FOR_COMPILE),
        *ON_THE_ENDS_THAT_COMPILE * (number(torch) in (OLDEST_FOR_COMPILE, NEWEST)),
        *ON_THE_ENDS * (torch in ENDS),
    ]
    run_tests(torch, tests, tmp_path / "run")


@pytest.mark.parametrize("torch", OTHERS)
def test_bundles_launch(torch, built, drivers, tmp_path):
    command = [python_with(torch), harness.TESTS / "support/torch_launches.py", built(FUNCTIONS / "arrays.py")]
    done = harness.run(command, env=drivers.environment("sm_90,sm_90", log=tmp_path / "log"))
    assert f"launched on torch {torch}" in done.stdout


@pytest.mark.matrix
@pytest.mark.parametrize("torch", [case(torch) for torch in ENDS])
def test_functions_are_custom_ops(torch, tmp_path):
    test = "unit/launch/test_torch.py::test_ops_pass_opcheck_and_compile_once_for_all_sizes"
    run_tests(torch, [test], tmp_path / "run")


def build_training(torch, folder, *flags):
    """The names of the kernels and of the functions, and the warnings."""
    harness.write(folder / "training.py", TRAINING)
    command = ["build", "training.py", "--target", "sm_90", "--exact-only", "-j", "1", *flags]
    done = harness.run([python_with(torch), "-m", "drydock", *command], cwd=folder)
    bundle = read_bundle(folder / "training.dock")
    warnings = [line for line in done.stderr.splitlines() if "warning: " in line]
    return sorted(each.name for each in (*bundle.kernels, *bundle.functions)), warnings


@pytest.mark.parametrize("torch", [case(torch) for torch in TORCHES if number(torch) < OLDEST_FOR_COMPILE])
def test_an_older_torch_names_each_compiled_call_that_it_leaves_out(torch, tmp_path):
    names, warnings = build_training(torch, tmp_path)
    assert names == ["fill", "fixed", "tail"]
    assert [warning.partition(": warning: ")[0] for warning in warnings] == ["training.py:15", "training.py:17"]
    assert all(f"from torch 2.10, and this is torch 2.{number(torch)[1]}, so" in warning for warning in warnings)


@pytest.mark.parametrize("torch", [case(TORCHES[0])])
def test_the_oldest_torch_builds_with_a_triton_that_its_inductor_cannot_import(torch, tmp_path):
    names, warnings = build_training(torch, tmp_path, "--triton", RELEASES[-1])
    assert names == ["fill", "fixed", "tail"]
    assert warnings and all("from torch 2.10, and this is torch 2.6, so" in warning for warning in warnings)
