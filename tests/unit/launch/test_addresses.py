"""Whose address and dtype a launch passes, and which arrays a function may write."""

import sys
from types import SimpleNamespace

import pytest
import recording
from recording import stock_jit
from recording.arrays import DLPackArray, ExchangeArray, InterfaceArray, ManagedExchangeArray
from support import harness

import drydock
from drydock.schema.errors import Refusal

KINDS = [ExchangeArray, DLPackArray, InterfaceArray]
STREAM = 0x5000


@pytest.fixture
def wrappers(built):
    return built(harness.DATA / "functions/wrappers.py")


def pointers(launch, count=2):
    return [int.from_bytes(parameter, "little") for parameter in launch.parameters[:count]]


def shifted(base, offset, dtype="fp32"):
    return SimpleNamespace(base=base, dtype=dtype, data_ptr=lambda: base.data_ptr() + offset)


def descriptor(base):
    return SimpleNamespace(base=base, shape=(64, 64), strides=(64, 1), block_shape=[32, 32])


@pytest.mark.parametrize("kind", KINDS)
def test_the_address_is_the_objects_own_data_ptr(kernels, log, kind):
    class Subclass(kind):
        def data_ptr(self):
            return self.address + 4

    pool, sub, patched = kind(4096, "uint8"), Subclass(64), kind(64)
    patched.data_ptr = lambda: patched.address + 8
    for given, address in [
        (shifted(pool, 1024), pool.address + 1024),
        (shifted(shifted(pool, 1024, "i8"), 4), pool.address + 1028),
        (SimpleNamespace(dtype="torch.float32", data_ptr=pool.data_ptr), pool.address),
        (SimpleNamespace(base=kind(8, backend="cpu"), dtype="fp32", data_ptr=pool.data_ptr), pool.address),
        (sub, sub.address + 4),
        (patched, patched.address + 8),
    ]:
        plain = ExchangeArray(64, address=address)
        for one in (given, plain):
            kernels.square_kernel[(1,)](one, one, 16)
        assert log.launches[-2] == log.last
        assert pointers(log.last) == [address] * 2
    kernels.tiles[(1,)](*[descriptor(shifted(pool, 256))] * 2)
    assert recording.TensorMap.decode(log.last.parameters[0]).address == pool.address + 256


def test_a_change_is_seen_in_a_class_that_has_changed_often(kernels, log):
    """From 3.13, Python stops giving such a class a version."""

    class Counting(ExchangeArray):
        count = 0

    for _ in range(2000):
        Counting.count += 1
    x = Counting(64)
    kernels.square_kernel[(1,)](x, x, 16)
    Counting.data_ptr = lambda self: self.address + 16
    kernels.square_kernel[(1,)](x, x, 16)
    assert pointers(log.last) == [x.address + 16] * 2


def test_an_arrays_dtype_counts_before_its_typestr(kernels):
    class Brain(InterfaceArray):
        @property
        def __cuda_array_interface__(self):
            return super().__cuda_array_interface__ | {"typestr": "<f2"}

    with pytest.raises(Refusal, match=r"argument X is \*bf16"):
        kernels.square_kernel[(1,)](Brain(8, "bfloat16"), Brain(8), 8)


@pytest.mark.devices("sm_90,sm_90")
def test_a_wrapper_launches_on_the_stream_of_its_base_or_of_torch(kernels, log):
    sys.modules.pop("torch", None)
    stock_jit.install()
    ExchangeArray.streams.update({0: 0x4000, 1: STREAM})
    x, named = ExchangeArray(64, device=1), InterfaceArray(64, device=1)
    named.stream = 0x6000
    bare = SimpleNamespace(dtype="fp32", data_ptr=x.data_ptr)
    for given in (shifted(x, 4), bare, InterfaceArray(64, device=1), DLPackArray(64, device=1), shifted(named, 4)):
        kernels.square_kernel[(1,)](given, given, 8)
    assert [(launch.device, launch.stream) for launch in log.launches] == [(1, STREAM)] * 4 + [(1, 0x6000)]


def test_what_cannot_be_read_is_a_refusal(kernels):
    class Closed(DLPackArray):
        def __dlpack__(self, **_):
            raise BufferError("not today")

    x = ExchangeArray(8)
    for given, message in [
        (Closed(8), "not today"),
        (shifted(ExchangeArray(8, backend="cpu"), 4), "is in host memory"),
        (shifted(x, 0, "complex64"), "has a dtype that Triton has no pointer to"),
        (shifted(x, 0.5), r"has a data_ptr\(\) of"),
        (shifted(None, 0), "whose memory cannot be read"),
        (InterfaceArray(8, address=0), "no memory"),
    ]:
        with pytest.raises(Refusal, match=f"argument Y .*{message}"):
            kernels.square_kernel[(1,)](x, given, 8)


def registered(size, backend):
    """An array in pinned memory whose address on the device is another one."""
    host = ExchangeArray(size, backend="cpu")
    mapped = recording.Driver(backend).register(host.address, host.storage)
    assert mapped != host.address
    return host, mapped


def test_registered_memory_is_passed_by_its_address_on_the_device(kernels, wrappers, log):
    (host, mapped), x = registered(64 * 64, "cuda"), ExchangeArray(64 * 64)
    for given in (host.offset(4), host.offset(4), shifted(host, 16)):
        kernels.square_kernel[(1,)](x, given, 8)
        assert pointers(log.last) == [x.address, mapped + 16]
    kernels.tiles[(1,)](descriptor(host), descriptor(x))
    assert recording.TensorMap.decode(log.last.parameters[0]).address == mapped
    add_into = drydock.load(wrappers).add_into
    for call in (lambda: add_into(x, host, 1.0), add_into.bind(x, host, 1.0).replay):
        call()
        assert pointers(log.last) == [mapped, x.address]


@pytest.mark.devices("gfx942")
def test_hip_gets_device_addresses_and_its_own_name_for_the_default_stream(built, log):
    square = drydock.load(built(harness.SCRIPTS / "square.py", "--target", "gfx942")).square_kernel
    (host, mapped), x, other = registered(64, "hip"), InterfaceArray(64, backend="hip"), DLPackArray(64, backend="hip")
    x.stream = 1
    square[(1,)](x, host, 8)
    assert (pointers(log.last), log.last.stream) == ([x.address, mapped], 0)
    square[(1,)](x, other, 8)
    assert other.streams_asked == [0]
    ExchangeArray.streams[0] = STREAM
    square[(1,)](x, ExchangeArray(64, backend="hip"), 8)
    assert log.records(recording.Wait) == [recording.Wait(STREAM, 0), recording.Wait(0, STREAM)]


class FrozenInterfaceArray(InterfaceArray):
    @property
    def __cuda_array_interface__(self):
        return super().__cuda_array_interface__ | {"data": (self.address, True)}


@pytest.mark.parametrize("kind", [ExchangeArray, ManagedExchangeArray, DLPackArray, FrozenInterfaceArray])
def test_a_function_reads_a_read_only_array_and_does_not_write_it(wrappers, log, refusal, kind):
    add_into, frozen, x = drydock.load(wrappers).add_into, kind(64), ExchangeArray(64)
    frozen.exported_as = (1, 1)
    add_into(x, frozen, 1.0)
    assert pointers(log.last) == [frozen.address, x.address]
    for call in (add_into, add_into.bind):
        assert "argument total is read-only" in refusal(lambda call=call: call(frozen, x, 1.0))


@pytest.mark.lengthy
def test_real_torch_tensors(built, drivers, log):
    bundle = built(harness.DATA / "functions/arrays.py")
    program = harness.TESTS / "support/torch_launches.py"
    done = harness.run([sys.executable, program, bundle], env=drivers.environment("sm_90,sm_90", log=log.path))
    assert "launched on torch" in done.stdout
