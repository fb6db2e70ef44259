"""The time of a jitted call of a function, beside a jitted `x + y`. It needs a GPU and JAX."""

import time
from pathlib import Path

from side_by_side import bundle_for, medians, report

import drydock

BURST = 100


def main():
    path = bundle_for(__doc__, "ops", Path(__file__).parents[1] / "examples/jax/ops.py")
    import jax

    blend, x, y = drydock.load(path).blend, jax.numpy.ones(4096), jax.numpy.ones(4096)
    programs = {"x + y": jax.jit(lambda x, y: x + y), "Drydock": jax.jit(lambda x, y: blend(x, y, 1.0))}
    assert jax.numpy.array_equal(*(program(x, y) for program in programs.values()))

    def queued(program):
        for _ in range(BURST):
            result = program(x, y)
        result.block_until_ready()

    def waited_for(program):
        for _ in range(BURST):
            program(x, y).block_until_ready()

    def microseconds(path):
        way, program = path
        start = time.perf_counter()
        way(program)
        return (time.perf_counter() - start) / BURST * 1e6

    ways = {"queued": queued, "waited for": waited_for}
    paths = {f"{name}, {how}": (way, program) for how, way in ways.items() for name, program in programs.items()}
    print(f"JAX {jax.__version__}")
    report(medians(paths, microseconds), [(f"Drydock, {how}", f"x + y, {how}", 1.1) for how in ways])


if __name__ == "__main__":
    main()
