"""`cases.py LAYOUTS TINY STATELESS CHECKPOINT` checks results under JAX. It prints each case, and fails if any did."""

import contextlib
import copy
import functools
import gc
import re
import sys
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

import drydock

LAYOUTS, TINY, STATELESS, CHECKPOINT = sys.argv[1:]
ops = drydock.load(LAYOUTS)
CASES = []
case = CASES.append


def ramp(*shape):
    return jnp.asarray(np.arange(np.prod(shape), dtype=np.float32).reshape(shape))


def same(found, expected):
    assert isinstance(found, jax.Array), type(found)
    np.testing.assert_array_equal(np.asarray(found), np.asarray(expected), strict=True)


@contextlib.contextmanager
def raises(words, kind=drydock.DrydockError):
    try:
        yield
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"nothing raised {words!r}")


def looked_up(ids, total):
    columns = np.arange(16, dtype=np.float32)
    return np.float32(2 * ((16 * np.array(ids)[:, None] + columns) * columns + columns / 2 + total))


@case
def jitted_and_eager():
    for size in (0, 1, 1001, 4096):
        x = ramp(size)
        same(jax.jit(ops.add)(x, x + 1), 2 * x + 1)
        same(ops.add(y=x, x=np.ones(size, np.float32)), x + 1)
    same(jax.jit(lambda: ops.add(x, x))(), 2 * x)
    with jax.disable_jit():
        same(ops.add(x, x), 2 * x)
    assert jax.eval_shape(ops.chain, jax.ShapeDtypeStruct((7,), "float32")).shape == (7,)


@case
def between_xlas_own_work_on_changing_buffers():
    """On a GPU this is a command buffer, which XLA must update or record again."""

    @jax.jit
    def program(x):
        for _ in range(4):
            x = ops.add_into(ops.chain(x + 1) / 32, x[::-1] * 0, 0.5)
        return x

    kept = [ramp(100_003) + index for index in range(20)]
    for found, x in zip(list(map(program, kept * 2)), kept * 2, strict=True):
        same(found, x + 4)
    same(jax.jit(lambda x: jax.lax.fori_loop(0, 5, lambda _, y: ops.add(y, x), x))(kept[0]), 6 * kept[0])
    choose = jax.jit(lambda flag, x: jax.lax.cond(flag, ops.chain, jnp.negative, x))
    same(choose(True, kept[1]) + choose(False, kept[1]), 31 * kept[1])


@case
def an_update_is_declared_and_changes_no_array():
    total, x = ramp(1001), ramp(1001) + 1
    update = functools.partial(ops.add_into, factor=2)
    same(jax.jit(update)(total, x), 3 * ramp(1001) + 2)
    same(ops.add_into(total, total, 0.5), 1.5 * ramp(1001))
    same(jax.jit(lambda total: update(total, x) - total)(total), 2 * x)
    same(total, ramp(1001))
    for sharing in (lambda x: ops.both(x, x, x), lambda x: ops.both(abs(x), abs(x), abs(x))):
        same(jnp.stack(jax.jit(sharing)(ramp(5))), jnp.stack([2 * ramp(5), 3 * ramp(5)]))
    donating = jax.jit(update, donate_argnums=0).lower(total, x).compile()
    assert "output_to_operand_aliasing" in donating.as_text() and " copy(" not in donating.as_text()
    address = (total := total + 1).unsafe_buffer_pointer()
    assert donating(total, x).unsafe_buffer_pointer() == address


@case
def a_ref_gets_an_update_that_is_not_returned():
    x, cache = ramp(4, 6), jax.new_ref(jnp.ones((4, 6)))
    assert ops.store(cache, x) is None
    jax.jit(ops.store)(cache, x)
    jax.jit(lambda x: ops.store(cache, x))(x)
    same(cache[...], 3 * x + 1)

    def stored(x):
        ops.store(ref := jax.new_ref(x * 2), x)
        return ref[...]

    same(jax.jit(jax.vmap(stored))(ramp(2, 4, 6)), 3 * ramp(2, 4, 6))
    with raises("cache may be written and is not returned"):
        ops.store(x, x)


@case
def views_and_structures():
    x = ramp(4, 6)
    with jax.numpy_rank_promotion("raise"):
        y, found = np.asarray(2 * x), jax.jit(ops.views)(x)
    same(found.turned, y.T)
    same(found.inner, y[1:, 1::2])
    same(found.repeated, np.broadcast_to(y[0], (3, 6)))
    same(found.windows, np.lib.stride_tricks.sliding_window_view(y[1], 3))
    same(found.bits, y[2:].view(np.int16))
    same(found.corner, y[3, 5])
    same(found.empty, y[:0])
    same(found.given, x[1:3].T)

    @jax.jit
    def split(x):
        halves = ops.halves([x, x])
        assert (type(halves.count), halves.count, halves.label) == (int, 3, None)
        return halves.high

    same(split(ramp(7)), 2 * ramp(7)[3:])


@case
def inputs_are_laid_out_as_declared():
    x = ramp(5, 3, 2)
    same(jax.jit(ops.turned)(x, x), 2 * x.transpose(2, 1, 0).ravel() + x.ravel())


@case
def names_that_python_or_jax_has_taken():
    x = ramp(5)
    found = jax.jit(ops["lambda"], static_argnames="scale")(call=x, function={"lambda": x}, scale=2.0)
    same(found["class"], 3 * x)
    assert found["None"] == 2.5
    with raises("scale is traced, but was fixed at 2.0"):
        jax.jit(ops["lambda"])(x, function={"lambda": x}, scale=2.0)


@case
def scratch_stays_out_of_command_buffers():
    program = jax.jit(lambda x: ops.add(ops.with_scratch(x + 1).ravel(), x.ravel()))
    for _ in range(3):
        same(program(ramp(16, 64)), 3 * ramp(1024) + 2)
    targets = re.findall(r"custom_call @(\S+)\(", program.lower(ramp(16, 64)).as_text())
    assert sorted(targets) == ["drydock.call", "drydock.call_directly"]


@case
def transformations():
    x = ramp(3, 2, 5)
    same(jax.vmap(ops.add, (1, None))(x[0].T, x[1, 0]), x[0] + x[1, 0])
    same(jax.jit(jax.vmap(jax.vmap(ops.chain)))(x), 32 * x)
    same(jax.vmap(lambda x: ops.add_into(jnp.ones(5), x, 2.0))(x[0]), 2 * x[0] + 1)
    same(jax.vmap(ops.chain)(x[0, :0]), x[0, :0])
    same(jax.grad(lambda x: (x * ops.chain(jax.lax.stop_gradient(x))).sum())(ramp(5)), 32 * ramp(5))
    for differentiate in (jax.grad, jax.jacfwd):
        with raises("chain has no gradient"):
            jax.jit(differentiate(lambda x: ops.chain(x).sum()))(ramp(5))


@case
def shards():
    mesh, split = jax.make_mesh((jax.device_count(),), ("a",)), PartitionSpec("a")
    x = jax.device_put(ramp(64 * mesh.size), jax.NamedSharding(mesh, split))
    each = jax.shard_map(lambda x: jax.lax.psum(ops.add(jnp.ones(64), x), "a"), mesh=mesh, out_specs=PartitionSpec())
    same(jax.jit(each)(x), (ramp(mesh.size, 64) + 1).sum(0))
    same(jax.jit(ops.chain)(x), 32 * ramp(64 * mesh.size))


@case
def refusals_come_while_tracing():
    x = ramp(5)
    for words, call in {
        "x is fp16 of rank 1": lambda x: ops.chain(x.astype("float16")),
        "x is fp32 of rank 9": lambda x: ops.chain(x.reshape((5,) + (1,) * 8)),
        "y.shape[0] is 4": lambda x: ops.add(x, x[1:]),
        "x is complex64": lambda x: ops.chain(x * 1j),
        "factor is traced": lambda x: ops.add_into(x, x, x[0]),
        "factor must be a float": lambda x: ops.add_into(x, x, "2"),
        "y is a list": lambda x: ops.add(x, [1.0] * 5),
        "size0 from 2 to 8": lambda x: ops.turned(jnp.ones((9, 2, 2)), jnp.ones((9, 2, 2))),
        "Declare the kernel's wrapper": lambda x: ops.axpy[(1,)](x, x, x, 5, 1.0, BLOCK=256),
        "jax_enable_x64": lambda x: ops.wide(x.astype("int32")),
    }.items():
        with raises(words):
            jax.eval_shape(call, x)
    with jax.enable_x64(True):
        same(ops.wide(jnp.arange(5) << 40), np.arange(1, 5) << 40)
    with raises("runs on a GPU, and JAX is compiling for tpu"):
        jax.jit(ops.chain).trace(x).lower(lowering_platforms=("tpu",))


@case
def a_program_outlives_its_bundle_and_serves_threads():
    x = ramp(1001)
    with drydock.load(LAYOUTS) as bundle:
        program = jax.jit(bundle.chain).lower(x).compile()
        with ThreadPoolExecutor(4) as pool:
            for index, found in enumerate(pool.map(bundle.chain, [x + index for index in range(16)])):
                same(found, 32 * (x + index))
    with raises("closed"):
        bundle.chain(x)
    del bundle
    jax.clear_caches()
    gc.collect()
    same(program(x), 32 * x)


@case
def a_models_calls_keep_their_order():
    ids, ones = jnp.array([3, 31]), jnp.ones(16)
    with drydock.load(TINY, weights=CHECKPOINT) as model:

        @jax.jit
        def program(x):
            before = model.forward(ids)
            model.remember(x)  # nothing uses its result, and the next call has the same inputs as the last
            after = model.forward(ids)
            jax.lax.fori_loop(0, 2, lambda _, unused: model.remember(x), x)
            return before, after

        results = [program(ones) for _ in range(5)]
        twin = copy.deepcopy(model)
        for index, (before, after) in enumerate(results):
            same(before, looked_up([3, 31], 1 + 3 * index))
            same(after, looked_up([3, 31], 2 + 3 * index))
        program(ones)
        model.reset()
        same(model.forward(ids), looked_up([3, 31], 1))
        same(twin.forward(ids), looked_up([3, 31], 16))
        with raises("its model has one state"):
            jax.vmap(model.forward)(ids[:, None])
    with raises("model is closed", (jax.errors.JaxRuntimeError, ValueError)):
        jax.block_until_ready(program(ones))


@case
def a_gradient_drops_no_call_of_a_model():
    model, ones = drydock.load(TINY, weights=CHECKPOINT), jnp.ones(16)

    def loss(weight, call):
        return jax.lax.scan(lambda carry, row: (carry * call(row)[0], None), weight, jnp.ones((3, 16)))[0]

    same(jax.grad(loss)(1.0, lambda row: ops.add(ones, ones)), np.float32(8))
    jax.grad(loss)(1.0, model.remember)
    jax.grad(jax.jit(lambda weight: weight * model.remember(ones)[0]))(1.0)
    same(model.forward(jnp.array([3])), looked_up([3], 5))
    try:
        jax.grad(loss)(1.0, lambda row: model.remember(ones))
    except drydock.DrydockError as error:
        assert "once for a whole loop" in str(error)
    else:  # this release leaves the call in the loop
        same(model.forward(jnp.array([3])), looked_up([3], 8))


@case
def a_fault_is_reported_and_then_gone():
    model = drydock.load(TINY, weights=CHECKPOINT)
    forward = jax.jit(model.forward)
    assert np.isnan(forward(jnp.array([32]))).all()
    with raises("outside 0 to 31"):
        model.synchronize()
    forward(jnp.array([32])).block_until_ready()
    with raises("outside 0 to 31", jax.errors.JaxRuntimeError):
        forward(jnp.array([1])).block_until_ready()
    model.reset()
    same(forward(jnp.array([1])), looked_up([1], 1))
    model.synchronize()


@case
def a_model_with_no_state_is_pure_and_is_collected():
    table, bias = ramp(32, 16), ramp(16) / 2
    model = drydock.load(STATELESS, weights={"head.weight": table, "head.bias": bias})
    ids = jnp.array([[1, 2], [30, 31]])
    program = jax.jit(jax.vmap(model.forward))
    for _ in range(3):
        same(program(ids).logits, looked_up([1, 2, 30, 31], 1).reshape(2, 2, 16))
    same(model.forward(ids[0])["logits"], looked_up([1, 2], 1))
    assert not program.trace(ids).jaxpr.effects
    instance = weakref.ref(model.forward._instance)
    del model, program
    gc.collect()
    gc.collect()
    assert instance() is None
    with raises("was loaded without them"):
        jax.jit(drydock.load(STATELESS).forward)(ids[0])


failures = 0
for one in CASES:
    try:
        one()
        print("passed", one.__name__, flush=True)
    except Exception:
        failures += 1
        print("FAILED", one.__name__, traceback.format_exc(limit=-8), flush=True)
sys.exit(failures)
