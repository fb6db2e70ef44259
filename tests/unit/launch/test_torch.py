"""Functions on real torch tensors, and as custom ops. test_functions.py has the other frameworks."""

import pytest
import torch
from support import harness, host_tensors

import drydock

ones = torch.ones


@pytest.fixture
def wrappers(built):
    return built(harness.DATA / "functions/wrappers.py")


def load(bundle):
    """A fixture would run before the test's fork, and so change torch for every later test."""
    host_tensors.install()
    return drydock.load(bundle)


def last_pointers(log):
    return [int.from_bytes(parameter, "little") for parameter in log.last.parameters[:3]]


def test_new_tensors_own_their_storage(wrappers, log):
    functions = load(wrappers)
    x = ones(100, dtype=torch.float16)
    out = functions.add(x, x)
    assert (out.shape, out.dtype, out._base, out.requires_grad) == ((100,), torch.float16, None, False)
    assert last_pointers(log) == [x.data_ptr(), x.data_ptr(), out.data_ptr()]
    assert functions.add(ones(0), ones(0)).shape == (0,)
    assert functions.padded_transpose(ones(32, 48), extra=5).stride() == (37, 1)


def test_outputs_share_their_buffer(wrappers, log):
    functions = load(wrappers)
    for size in (0, 1, 7):
        result = functions.halves((ones(size), ones(size)))
        assert (result.low.shape, result.high.shape) == ((size // 2,), (size - size // 2,))
        assert result[2:] == (size // 2, None)
    assert result.high.data_ptr() - 12 == result.low.data_ptr() == last_pointers(log)[2]
    assert result.high.untyped_storage().data_ptr() == result.low.data_ptr()


def test_a_kernel_reads_each_tensor_anew(wrappers, log):
    """After the first launch, a plain tensor's pointer no longer comes through the exchange table."""
    functions = load(wrappers)
    x, half = ones(64), ones(64, dtype=torch.float16)
    for tensor in (x, x[4:], half, torch.nn.Parameter(x[8:]), half[8:], x):
        functions.axpy[(1,)](tensor, tensor, tensor, 32, 1.0, BLOCK=256)
        assert last_pointers(log) == [tensor.data_ptr()] * 3
    x.data = ones(64)
    functions.axpy[(1,)](x, x, x, 32, 1.0, BLOCK=256)
    assert last_pointers(log) == [x.data_ptr()] * 3
    with pytest.raises(drydock.DrydockError, match=r"\*fp16"):
        functions.axpy[(1,)](x, half, x, 32, 1.0, BLOCK=256)
    with pytest.raises(drydock.DrydockError, match="no memory"):
        functions.axpy[(1,)](x, x.to("meta"), x, 32, 1.0, BLOCK=256)


def test_a_gradient_is_an_error_and_not_zero(wrappers):
    functions = load(wrappers)
    weight = ones(8, requires_grad=True)
    for out in (functions.add(ones(8), weight), functions.halves([weight, weight]).high):
        with pytest.raises(drydock.DrydockError, match="has no backward"):
            (out.sum() + weight.sum()).backward()
    with torch.no_grad():
        assert not functions.add(weight, weight).requires_grad


OPS = {
    "add": ("(Tensor x, Tensor y) -> Tensor", lambda n: (ones(n), ones(n))),
    "add_into": ("(Tensor(a0!) total, Tensor x, float factor) -> ()", lambda n: (ones(n), ones(n), 0.5)),
    "halves": ("(Tensor pair_0, Tensor pair_1) -> (Tensor, Tensor, SymInt)", lambda n: (ones(n), ones(n))),
    "padded_transpose": ("(Tensor x, SymInt extra) -> Tensor", lambda n: (ones(16 * n, 48), n)),
    "row_sums": ("(Tensor x) -> Tensor", lambda n: (ones(n + 20, n),)),
}


@pytest.mark.lengthy
def test_ops_pass_opcheck_and_compile_once_for_all_sizes(wrappers):
    functions = load(wrappers)
    for name, (schema, arguments) in OPS.items():
        op = functions[name].register_op(f"wrappers::{name}")
        assert str(getattr(torch.ops.wrappers, name).default._schema) == f"wrappers::{name}{schema}"
        for size in (1, 5):
            torch.library.opcheck(op, arguments(size))
        torch.compiler.reset()
        compiled = torch.compile(lambda *given, op=op: op(*given), backend="aot_eager", fullgraph=True, dynamic=True)
        for size in (4, 5, 7):
            with torch.compiler.set_stance("default" if size == 4 else "fail_on_recompile"):
                torch.testing.assert_close(compiled(*arguments(size)), op(*arguments(size)))
    with pytest.raises(drydock.DrydockError, match="mylib::add"):
        functions.add.register_op("add")
    with pytest.raises(drydock.DrydockError, match="x is i32 of rank 1, but was declared as"):
        torch.ops.wrappers.add(*[ones(4, dtype=torch.int32, device="meta")] * 2)
