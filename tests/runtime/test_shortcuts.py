"""What the runtime remembers never changes a verdict."""

import pytest

from drydock.bundle import write_bundle
from runtime import handmade

WRAPPED = ["-Wl,--wrap=dlsym,--wrap=dd_module_by_signature"]


@pytest.fixture(scope="module")
def random_guards(plain_kernels, tmp_path_factory):
    path = tmp_path_factory.mktemp("guards") / "guards.dock"
    write_bundle(path, handmade.random_kernels(plain_kernels, 24))
    return path


@pytest.mark.parametrize(
    ("scenario", "bundle", "sanitize"),
    [
        ("kernels", "sampler", "address,undefined"),
        ("kernels", "random_guards", "address,undefined"),
        ("functions", "wrappers", "address,undefined"),
        ("threads", "random_guards", "thread"),
    ],
)
def test_seeded_calls_fare_alike_with_and_without_shortcuts(request, run_c, scenario, bundle, sanitize):
    path = request.getfixturevalue(bundle)
    run_c("shortcuts", scenario, path, sanitize=sanitize, linking=WRAPPED, logs=False)


def test_a_driver_that_does_not_say_where_parameters_lie_gets_a_pointer_to_each(run_c, sampler):
    run_c("shortcuts", "kernels", sampler, linking=WRAPPED, logs=False, driver_version=12030)
