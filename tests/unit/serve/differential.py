"""Plays seeded scenarios through the stock JIT and under `install`, in a process on the recording driver.

A scenario is a few steps. Each is of a kind, which may change a setting or the code, and then gives a call. Whatever
it changed stays for the steps after it. The JIT gives the right launches, hook calls and errors.
"""

import importlib.util
import itertools
import logging
import os
import random
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import triton
import triton.language as tl
from recording import read_launches
from recording.arrays import ExchangeArray as Array
from triton import knobs
from triton.runtime import _allocation

import drydock
from drydock.schema.errors import Refusal

LIBRARY = Path(__file__).with_name("twins.py")
X, HALVES, SCRATCH = Array(1024), Array(1024, "float16"), Array(2**16, "int8")
KINDS = {}
# What decides on a miss must run before it. That of a warmup is raised when its handle is used.
MAY_PRECEDE_A_MISS = {
    "autotuning": {"prune"},
    "restored_winners": {"pre_hook", "heuristic"},
    "grid_functions": {"grid", "pre_run"},
    "warmups": {"pre_run"},
}


class World:
    """One run of a scenario: its copy of the kernels, its choices, and what undoes its settings."""

    def __init__(self, seed, undo):
        spec = importlib.util.spec_from_file_location("twins", LIBRARY)
        self.code = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.code)
        self.events, self.undo, self._random = self.code.events, undo, random.Random(seed)
        self.functions = [value for value in vars(self.code).values() if isinstance(value, triton.JITFunction)]

    def pick(self, *choices):
        return self._random.choice(choices)

    def noting(self, name):
        return lambda *args, **kwargs: self.events.append((name,))

    def forget(self):
        """The JIT would run what it compiled before a change. A new process is the measure."""
        for function in self.functions:
            function.device_caches.clear()
            function.hash, function.used_global_vals = None, {}

    def scale(self, grid=(1,)):
        return lambda: self.code.scale[grid](X, 64)


def kind(function):
    KINDS[function.__name__] = function


@kind
def arguments(world):
    x, n = world.pick((X, 64), (X, 4096), (X, 0), (X, 1), (X, 17), (X, 2**33), (HALVES, 64), (X.offset(1), 64))
    return world.pick(lambda: world.code.scale[(3,)](x, n), lambda: world.code.scale[(3, 2)](n=n, BLOCK=32, x=x))


@kind
def wrong_calls(world):
    scale = world.code.scale[(1,)]
    return world.pick(world.scale(), lambda: scale(X), lambda: scale(X, 64, n=64), lambda: scale(X, 64, warps=2))


@kind
def constants(world):
    n, block = (
        world.pick(tl.constexpr(96), 96, tl.constexpr(64), tl.constexpr(100000)),
        world.pick(32, tl.constexpr(32)),
    )
    return lambda: world.code.scale[(1,)](X, n, block)


@kind
def options(world):
    block, given = world.pick(
        (32, {"num_warps": 4, "enable_fp_fusion": True}),
        (32, {"num_warps": None}),
        (32, {"num_warps": 2}),
        (64, {"num_warps": 2, "enable_fp_fusion": False}),
        (64, {"num_warps": 2}),
        (64, {"enable_fp_fusion": False}),
    )
    return lambda: world.code.scale[(1,)](X, 64, block, **given)


@kind
def options_of_a_config(world):
    given = world.pick({"num_warps": 2}, {})
    return lambda: world.code.fill[(1,)](X, 64, 64, **given)


@kind
def options_that_are_arguments(world):
    world.forget()  # the JIT's cache does not tell the two apart
    return world.pick(lambda: world.code.wide[(1,)](X, 64, num_warps=2), lambda: world.code.wide[(1,)](X, 64, 2))


@kind
def grid_functions(world):
    x, n = Array(1024, address=X.address), world.pick(64, 64, 17)
    effect = world.pick(
        lambda meta: None,
        lambda meta: setattr(x, "address", X.address + 256),  # as resizing a tensor does
        lambda meta: meta.update(n=meta["n"] + 16),
        lambda meta: 1 / 0,
    )
    grid = world.code.noting("grid", lambda meta: effect(meta) or (meta["BLOCK"],))
    return lambda: world.code.scale[grid](x, n)


@kind
def grids(world):
    return world.scale(world.pick([2, 3], (0,), (1, 2, 3, 4), range(1, 3), (2.0,)))


@kind
def pre_run_hooks(world):
    hook = world.code.noting("pre_run")
    world.code.scale.add_pre_run_hook(lambda *args, **kwargs: hook(kwargs, positional=len(args)))
    n = world.pick(64, 17)
    return lambda: world.code.scale[(1,)](X, n=n)


@kind
def autotuning(world):
    n = world.pick(64, 128, 32, 17 * 32, 72 + 1)
    if n == 17 * 32:  # only the second config divides it, and the JIT may choose either
        world.code.tuned.cache[n, "torch.float32"] = world.code.tuned.configs[1]

    def call():
        world.code.tuned[world.code.noting("grid", lambda meta: (meta["BLOCK"],))](X, n)
        world.events.append(("chose", str(world.code.tuned.best_config), list(world.code.tuned.cache)))

    return call


@kind
def restored_winners(world):
    world.code.tuned.cache[256, "torch.float32"] = world.code.config(world.pick(32, 64, 128))
    return lambda: world.code.tuned[(1,)](X, 256)


@kind
def one_config(world):
    x, given = world.pick((X, {}), (X, {"EVEN": True}), (HALVES, {}), (X, {"BLOCK": 32}))
    return lambda: world.code.single[(1,)](x, 64, **given)


@kind
def allocators(world):
    def allocate(size, alignment, stream):
        world.events.append(("allocate", size, alignment, stream))
        return give()

    give, n = world.pick(lambda: SCRATCH, lambda: SCRATCH.offset(1024), lambda: [][0]), world.pick(64, 64, 17)
    world.undo.callback(triton.set_allocator, _allocation._allocator.get())
    triton.set_allocator(allocate)
    return lambda: world.code.tiles[(3,)](X, n)


@kind
def streams(world):
    world.undo.enter_context(mock.patch.dict(Array.streams, {0: world.pick(0x7770, 0x8880)}))
    n = world.pick(64, 17)
    return lambda: world.code.scale[(1,)](X, n)


@kind
def global_hooks(world):
    name = world.pick("launch_enter", "launch_exit", "kernel_load_end", "jit_cache", "jit_post_compile", None, None)
    if name and name.startswith("jit"):
        world.undo.enter_context(mock.patch.object(knobs.runtime, f"{name}_hook", world.noting(name)))
    elif name:
        chain, hook = getattr(knobs.runtime, f"{name}_hook"), world.noting(name)
        chain.add(hook)
        world.undo.callback(chain.remove, hook)
    world.forget()
    return world.scale()


@kind
def warmups(world):
    n, read = world.pick(64, 64, 17), world.pick(0, 1)
    launch = world.pick(lambda: world.code.scale[(1,)](X, n), lambda: world.code.scale.warmup(X, n, grid=(1,)))

    def call():
        handle = launch()
        if read:
            world.events.append(("warps", handle.metadata.num_warps))
            handle[2, 1, 1](X, n + 16, 32)

    return call


@kind
def sources(world):
    block, given = world.pick((128, {}), (128, {"num_warps": 4}), (128, {"num_warps": 2}), (256, {}))
    n, stream = world.pick(5, 2**33), world.pick(None, 0x9990)
    return lambda: world.code.compiled(block, **given)[(2, 1, 1)](X, n, block, False, stream=stream)


@kind
def edits(world):
    code = world.code
    world.pick(
        lambda: setattr(code, "GAIN", tl.constexpr(2)),
        lambda: setattr(code, "GAIN", tl.constexpr(3)),
        lambda: setattr(code.limits, "SHIFT", tl.constexpr(8)),
        lambda: code.amplify._unsafe_update_src(code.amplify.src.replace("*", "+")),
        lambda: code.wide._unsafe_update_src(code.wide.src + "\n"),
    )()
    world.forget()
    return world.scale()


@kind
def settings(world):
    set_variable = lambda **variables: mock.patch.dict(os.environ, variables)  # noqa: E731
    setting = world.pick(
        set_variable(TRITON_F32_DEFAULT="ieee"),  # no kernel here has a dot
        set_variable(UNRELATED="1"),
        set_variable(TRITON_DEFAULT_FP_FUSION="0"),
        set_variable(DISABLE_PTXAS_OPT="1"),
        mock.patch.object(knobs.runtime, "debug", True),
    )
    world.undo.enter_context(setting)
    world.forget()
    return world.scale()


@kind
def pointers(world):
    def wrapper(base, offset, dtype):
        return SimpleNamespace(base=base, dtype=dtype, data_ptr=lambda: base.data_ptr() + offset)

    x = world.pick(
        wrapper(X, 256, X.dtype),
        wrapper(HALVES, 16, tl.float32),
        wrapper(X, 4, X.dtype),
        wrapper(X, 0, tl.float16),
    )
    return lambda: world.code.scale[(1,)](x, 64)


def play(seed, names, serving):
    """Yield each call's kind, launches, hook calls and error. Each is made twice, since the second takes a shortcut."""
    log = Path(os.environ["RECORDING_LOG"])
    with ExitStack() as undo:
        undo.enter_context(serving())
        world = World(seed, undo)
        for name in names:
            call = KINDS[name](world)
            for _ in range(2):
                log.unlink(missing_ok=True)
                error = None
                try:
                    call()
                except Exception as raised:
                    error = type(raised)
                events, world.events[:] = list(world.events), []
                if any(event[0] == "prune" for event in events):  # as often as the configs are tried
                    events = [event for event in events if event[0] != "heuristic"]
                yield name, read_launches(log), events, error
        caches = (cache for function in world.functions for cache, *_ in function.device_caches.values())
        yield any(type(kernel) is triton.compiler.CompiledKernel for cache in caches for kernel in cache.values())


def served_strictly(seed, names, bundle):
    """The calls up to the first miss, and that miss's kind. Nothing may have happened for it."""
    *calls, has_compiled = play(seed, names, lambda: drydock.install(bundle, strict=True))
    assert not has_compiled, (seed, names)
    hits = list(itertools.takewhile(lambda call: call[-1] is not Refusal, calls))
    if len(hits) == len(calls):
        return hits, None
    name, launches, events, _ = calls[len(hits)]
    assert {event[0] for event in events} <= MAY_PRECEDE_A_MISS.get(name, set()), (seed, names, events)
    assert not launches, (seed, names)
    return hits, name


def compare(bundle, seeds, length, with_misses):
    """Without `with_misses` the JIT compiles only what the bundle has, which is quick."""
    logging.getLogger("drydock").setLevel(logging.ERROR)
    reached = Counter()
    for seed in seeds:
        choices = random.Random(seed)
        names = [*choices.choices(list(KINDS), k=choices.randrange(length)), list(KINDS)[seed % len(KINDS)]]
        hits, missed = served_strictly(seed, names, bundle)
        reached.update([*((name, "hit") for name, launches, *_ in hits if launches), (missed, "miss")])
        names = names if with_misses else names[: len(hits) // 2]
        *right, _ = play(seed, names, ExitStack)
        lenient = list(play(seed, names, lambda: drydock.install(bundle))) if with_misses else []
        for run in (hits, lenient):
            for served, jitted in zip(run, right, strict=False):
                assert served == jitted, f"seed {seed}, {names}:\nserved {served}\nthe JIT {jitted}"
    lacking = set(itertools.product(KINDS, ("hit", "miss"))) - set(reached)
    assert not lacking, lacking
