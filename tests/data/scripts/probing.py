"""Uses what Triton offers beside a plain launch. It prints the same in a build, under `install` and under the JIT."""

import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor

import triton
import triton.language as tl
from recording.arrays import ExchangeArray as Array
from triton.compiler import CompiledKernel
from triton.compiler.errors import CompilationError
from triton.runtime.autotuner import OutOfResources

RELEASE = tuple(map(int, triton.__version__.split(".")[:2]))
HOOKS = triton.knobs.runtime if RELEASE >= (3, 4) else CompiledKernel
x = Array(4096, "float16")


def describe(grid, metadata, args):
    return {"work": (tuple(grid), metadata.num_warps, args["n"], args["BLOCK"])}


@triton.jit(**{"launch_metadata": describe} if RELEASE >= (3, 0) else {})
def fill(x, n, value, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(x + i, value, i < n)


@triton.jit
def product(x, K, BK: tl.constexpr):
    m, k = tl.arange(0, 16), tl.arange(0, BK)
    total = tl.zeros((16, 16), tl.float32)
    for at in range(0, K, BK):
        total += tl.dot(tl.load(x + m[:, None] * K + at + k[None, :]), tl.load(x + (at + k[:, None]) * 16 + m[None, :]))
    tl.store(x + m[:, None] * 16 + m[None, :], total)


@triton.jit
def never(x, N: tl.constexpr):
    tl.static_assert(N > 1, "too small")
    tl.load(N)


def cached(function):
    return list((function.device_caches[0][0] if RELEASE >= (3, 3) else function.cache[0]).values())


def field(kernel, name):
    return getattr(kernel.metadata if RELEASE >= (3, 0) else kernel, name)


def handles():
    kernel = fill[(1,)](x, 64, 1.0, BLOCK=64)
    fill[(1,)](x, 64, 1.0, BLOCK=128, num_warps=2)
    print(isinstance(kernel, CompiledKernel), kernel == fill[(1,)](x, 128, 2.0, 64), kernel.n_regs > 0, kernel.n_spills)
    print(
        field(kernel, "shared"),
        sorted(set(kernel.asm) - {"ast", "sass"}),
        sorted(field(k, "num_warps") for k in cached(fill)),
    )
    constant = (None,) if RELEASE >= (3, 3) else ()  # the launcher takes it, and ignores it
    kernel[2, 1, 1](x, 32, 3, *constant)
    kernel[3, 1, 1](x.data_ptr(), 32, 3.0, *constant, stream=0)
    kernel[4, 1, 1](Array(64, "int8", address=x.address), 32, 3.0, *constant)
    if RELEASE >= (3, 0):
        print(kernel.name, kernel.metadata.target, kernel.packed_metadata[:3], kernel.src.signature, len(kernel.hash))
        kernel.run(5, 1, 1, 0, kernel.function, kernel.packed_metadata, None, None, None, x, 16, 4.0, *constant)
    if RELEASE >= (3, 3):
        hints = {path: found for path, found in kernel.src.attrs.items() if found}
        print(kernel.src.fn is fill, kernel.src.constants, hints, sorted(kernel.metadata._fields))


def grids():
    class Axes:
        def __len__(self):
            return 2

        def __getitem__(self, at):
            return (6, 2)[at]

    for grid in ([2, 3], range(1, 4), (1, 2, 3, 4), Axes(), lambda meta: Axes(), (True,)):
        fill[grid](x, 64, 1.0, BLOCK=64)


def hooks():
    def enter(*given):
        print("enter", {**given[0].get(), "function": None} if RELEASE >= (3, 0) else given[:4])

    unset = HOOKS.launch_enter_hook, HOOKS.launch_exit_hook
    HOOKS.launch_enter_hook, HOOKS.launch_exit_hook = enter, lambda *given: print("exit")
    if RELEASE >= (3, 5):
        HOOKS.kernel_load_end_hook.add(lambda module, function, name, files, key: print("loaded", name, bool(module)))
    fill.warmup(triton.runtime.jit.MockTensor(x.dtype), 64, 1.0, BLOCK=32, grid=(1,))
    for block in (64, 32, 32):
        kernel = fill[lambda meta: print("grid") or (7,)](x, 64, 1.0, BLOCK=block)
    kernel[8, 1, 1](x, 48, 1.0, *(32,) * (RELEASE >= (3, 3)))
    HOOKS.launch_enter_hook, HOOKS.launch_exit_hook = unset
    if RELEASE >= (3, 5):
        HOOKS.kernel_load_end_hook.calls.clear()


def errors():
    for stages in (32, 2):
        try:
            product[(1,)](x, 1024, BK=128, num_stages=stages)
        except OutOfResources as error:
            print(error, error.required > error.limit)
    too_large = product.warmup(x, 1024, BK=128, num_stages=32, grid=(1,))
    print(field(too_large, "shared"))
    with contextlib.suppress(OutOfResources):
        too_large._init_handles()
        print("it fits")
    tuned = triton.autotune([triton.Config({"N": 3}), triton.Config({"N": 5})], key=[])(never)
    tuned._bench = lambda *args, config, **kwargs: [1.0] * 3
    for launch in (lambda: never[(1,)](x, 1), lambda: never.warmup(x, 3, grid=(1,)), lambda: tuned[(1,)](x)):
        try:
            launch()
        except CompilationError as error:
            print(type(error), error, error.node.lineno, type(error.__cause__))
    if RELEASE >= (3, 3):
        with contextlib.suppress(CompilationError):
            triton.compile(triton.compiler.ASTSource(never, {"x": "*fp16", "N": "constexpr"}, {"N": 7}))
            print("it compiles")


def futures():
    if RELEASE >= (3, 5):
        with ThreadPoolExecutor(2) as pool, triton.AsyncCompileMode(pool):
            pending = [fill.warmup(x, 64, 1.0, BLOCK=block, grid=(1,)) for block in (16, 8)]
            print([future.result().name for future in pending])
        fill[(1,)](x, 64, 1.0, BLOCK=16)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("handles", "grids", "hooks", "errors", "futures"):
        globals()[part]()
