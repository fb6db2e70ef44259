"""`drydock.load` of a bundle with a model: its options, its calls, and how long its memory lives."""

import gc
import os
import pickle
import struct
import threading
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
from recording.arrays import DLPackArray, ExchangeArray, InterfaceArray, lend_as_gpu_memory
from recording.control import Driver
from support import harness
from support.checkpoints import NO_WEIGHTS, TINY, addresses, bundle_of, on_device, weight
from support.models import FAULT_MESSAGE, TENSORS, tiny_bundle, tiny_contents

import drydock
from drydock.bundle import read_bundle, write_bundle
from drydock.launch.pytree import unflattener
from drydock.schema.function import TreeSpec
from drydock.schema.model import Role, fault_code


def ids(device=0):
    return ExchangeArray(5, "int64", device=device)


def pointers(launch):
    return [int.from_bytes(parameter, "little") for parameter in launch.parameters]


def device_arrays(kind=ExchangeArray, device=0):
    arrays = {}
    for name, values in TINY.items():
        address = Driver().allocate(values.nbytes, device)
        Driver().memory(address, values.nbytes)[:] = values.tobytes()
        arrays[name] = kind(values.shape, address=address, device=device)
    return arrays


def has_tiny_weights(model):
    return all(np.array_equal(on_device(model, name), values) for name, values in TINY.items())


def test_a_call_runs_with_the_weights_on_its_inputs_stream(tiny, checkpoint, log):
    model = drydock.load(tiny, weights=checkpoint)
    ExchangeArray.streams[0] = 0x5000
    out = model.forward(given := ids())
    first, second = log.launches
    where = addresses(model)
    assert pointers(first)[:4] == [given.address, where["embedding.weight"], where["head.bias"], where["scale"]]
    assert (out.shape, pointers(second)[2], first.stream, second.stream) == ((5, 16), out.address, 0x5000, 0x5000)
    assert has_tiny_weights(model) and list(on_device(model, "scale")) == list(range(16))
    assert model.double(out).shape == (5, 16)


def test_the_devices_fault_word_starts_as_zero_and_goes_with_its_instance(built, tmp_path, checkpoint, log):
    """The host's word takes the place of an earlier tensor, so that the kernel is given the second."""
    model = drydock.load(tiny_bundle(built, tmp_path / "two.dock", offset=TENSORS["fault"]), weights=checkpoint)
    model.forward(ids())
    word = Driver().memory(pointers(log.launches[0])[5], 4)
    assert bytes(word) == bytes(4)
    word[:] = struct.pack("<i", fault_code(FAULT_MESSAGE))
    model.synchronize()
    model.close()
    assert Driver().live("bytes") == Driver().live("pinned bytes") == 0


def test_reset_and_a_fault(tiny, log, refusal):
    model = drydock.load(tiny, weights=TINY)
    model.forward(ids())
    total, fault = pointers(log.launches[0])[4:6]
    Driver().memory(total, 64)[:] = bytes(64)
    model.reset()
    model.synchronize()
    assert bytes(Driver().memory(total, 64)) == struct.pack("<f", 1) * 16
    Driver().memory(fault, 4)[:] = struct.pack("<i", fault_code(FAULT_MESSAGE))
    assert FAULT_MESSAGE in refusal(model.synchronize)
    model.synchronize()


@pytest.mark.parametrize("ending", ["model.close()", "del model", "pass", "raise SystemExit"])
def test_a_fault_that_nothing_reported_is_a_warning_when_the_model_goes(tiny, checkpoint, drivers, ending):
    code = f"""
import sys, drydock
from recording.arrays import ExchangeArray
from recording.control import Driver
model, launches = drydock.load(sys.argv[1], weights=sys.argv[2]), []
with Driver().on_launch(launches.append):
    model.forward(ExchangeArray(5, "int64"))
fault = int.from_bytes(launches[0].parameters[5], "little")
Driver().memory(fault, 4)[:] = {struct.pack("<i", fault_code(FAULT_MESSAGE))}
{ending}
"""
    assert harness.python(code, tiny, checkpoint, env=drivers.environment("sm_90")).stderr.count(FAULT_MESSAGE) == 1


def with_plan_kernels(built, path):
    """The tiny model, with its kernels named as Inductor's are."""
    contents = tiny_contents(built)

    def plan_with(plan):
        def renamed(launch):
            return replace(launch, kernel=f"drydock_{launch.kernel}")

        return replace(plan, regions=tuple(region.with_launches(renamed) for region in plan.regions))

    kernels = tuple(replace(one, name=f"drydock_{one.name}") for one in contents.kernels)
    functions = tuple(replace(one, plans=tuple(map(plan_with, one.plans))) for one in contents.functions)
    write_bundle(path, replace(contents, kernels=kernels, functions=functions))
    return path


def test_a_tensor_with_operators_of_its_own_is_refused(built, tmp_path, refusal):
    class Shifted(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *call, **keywords):
            return super().__torch_function__(*call, **keywords)

    lend_as_gpu_memory(torch.Tensor)
    model = drydock.load(with_plan_kernels(built, tmp_path / "lowered.dock"), weights=TINY)
    assert "its own __torch_function__" in refusal(lambda: model.forward(torch.arange(5).as_subclass(Shifted)))


def test_a_misspelt_function_is_not_lost_among_the_plans_kernels(built, tmp_path, refusal):
    message = refusal(lambda: drydock.load(with_plan_kernels(built, tmp_path / "lowered.dock")).forwad)
    assert "Did you mean forward?" in message and "drydock_" not in message.replace(str(tmp_path), "")


@pytest.mark.devices(None)
def test_without_weights_a_bundle_is_inspected_and_a_call_says_what_to_pass(tiny):
    model = drydock.load(tiny)
    assert {"forward", "remember", "double"} <= set(model) and model.forward.name == "forward"
    model.reset()
    model.synchronize()
    with pytest.raises(drydock.DrydockError, match=r"forward has weights, .*tiny.dock', weights=\.\.\.\)"):
        model.forward(ids())


@pytest.mark.devices("sm_90,sm_90")
def test_a_model_with_no_weights_starts_on_the_device_of_its_first_call(built, tmp_path, log):
    path = tiny_bundle(built, tmp_path / "bare.dock", **NO_WEIGHTS)
    model = drydock.load(path)
    assert Driver().calls() == 0
    threads = [threading.Thread(target=model.forward, args=(ids(1),)) for _ in range(4)]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    assert {launch.device for launch in log.launches} == {1} and len(log.launches) == 8
    assert len({pointers(launch)[4] for launch in log.launches[::2]}) == 1
    assert drydock.load(path, device=1)._instances["forward"].weights.device() == (False, 1)


@pytest.mark.devices("sm_90,sm_90")
def test_the_device(tiny, checkpoint, refusal):
    def device_of(weights, **options):
        model = drydock.load(tiny, weights=weights, **options)
        assert has_tiny_weights(model)
        return model._instances["forward"].weights.device()[1]

    assert [device_of(checkpoint, device=one) for one in (None, 1, "cuda:1", torch.device("cuda", 1))] == [0, 1, 1, 1]
    arrays = device_arrays(device=1)
    assert device_of(checkpoint) == device_of(checkpoint, device="cuda") == 1
    Driver().use_device(0)
    assert (device_of(arrays), device_of(arrays, device=0)) == (1, 0)
    for wrong in ("cpu", -1, True, 1.0):
        assert "Pass the number of a GPU" in refusal(lambda wrong=wrong: device_of(TINY, device=wrong))
    assert "device 1" in refusal(lambda: drydock.load(tiny, weights=TINY).forward(ids(1)))
    refusal(lambda: device_of(TINY, device=2))


@pytest.mark.parametrize("kind", [ExchangeArray, DLPackArray, InterfaceArray])
def test_arrays_on_the_device_are_borrowed_and_kept(tiny, kind):
    arrays = device_arrays(kind)
    model = drydock.load(tiny, weights=arrays)
    assert all(addresses(model)[name] == array.address for name, array in arrays.items())
    kept, forward = weakref.ref(arrays["head.bias"]), model.forward
    del arrays, model
    assert kept() and forward(ids())
    del forward
    assert not kept()


def test_the_stream_that_writes_them_is_waited_for_once(tiny):
    arrays = device_arrays()

    def waits(weights):
        before = Driver().waits()
        model = drydock.load(tiny, weights=weights)
        return Driver().waits() - before, model

    count, first = waits(arrays)
    assert count == waits(first)[0] + 1


def test_a_module_on_the_host_is_copied_and_not_kept(tiny):
    module = torch.nn.ModuleDict({"embedding": torch.nn.Embedding(32, 16), "head": torch.nn.Linear(16, 32)})
    module.head.weight, module.head.bias = module.embedding.weight, torch.nn.Parameter(torch.randn(16))
    for weights in (module, dict(module.named_parameters()) | {"extra_state": object(), 3: None}):
        model = drydock.load(tiny, weights=weights)
        assert np.array_equal(on_device(model, "head.weight"), module.head.weight.detach())
        assert model._instances["forward"].weights.borrowed == []


def test_a_borrowed_parameter_keeps_its_memory_when_the_module_moves(tmp_path):
    lend_as_gpu_memory(torch.Tensor)
    module = torch.nn.Linear(4, 4, bias=False)
    model = drydock.load(
        bundle_of(tmp_path / "one.dock", weight("weight", (4, 4))), weights=dict(module.named_parameters())
    )
    storage = torch.multiprocessing.reductions.StorageWeakRef(module.weight.untyped_storage())
    assert addresses(model)["weight"] == module.weight.data_ptr()
    module.half()
    assert not storage.expired()
    model.close()
    assert storage.expired()


def test_arrays_whose_memory_is_not_their_values(tiny, refusal):
    def with_bias(bias):
        return drydock.load(tiny, weights=TINY | {"head.bias": bias})

    bias = TINY["head.bias"]
    packed = np.zeros(16, "u1,f4")
    packed["f1"] = bias
    for same in (
        bias.astype(">f4"),
        packed["f1"],
        torch.from_numpy(-bias)._neg_view(),
        np.frombuffer(bias.tobytes(), "f4"),
    ):
        assert has_tiny_weights(with_bias(same))
    for wrong, fault in [
        (torch.empty(16, device="meta"), "no memory"),
        (torch.ones(16).to_sparse(), "cannot be read"),
        (np.ones(16, complex), "has a dtype"),
        ([0.0] * 16, "is no tensor"),
    ]:
        message = refusal(lambda wrong=wrong: with_bias(wrong))
        assert "weights['head.bias']" in message and fault in message


def test_a_second_model_shares_the_weights_and_outlives_the_first(tiny, log, refusal):
    first = drydock.load(tiny, weights=TINY | {"offset": np.full(16, 7, "f4")})
    second = drydock.load(tiny, weights=first)
    first.forward(ids())
    first.close()
    second.forward(ids())
    second.remember(ExchangeArray(16))
    one, other = (pointers(log.launches[at]) for at in (0, 2))
    assert one[1:3] == other[1:3] and one[4] != other[4] and has_tiny_weights(second)
    assert bytes(Driver().memory(pointers(log.last)[1], 64)) == struct.pack("<f", 7) * 16
    for call in (lambda: first.forward(ids()), lambda: first.reset(), lambda: first.synchronize()):
        assert "was closed" in refusal(call)
    for empty in (first, drydock.load(tiny)):
        assert "has loaded none for forward" in refusal(lambda empty=empty: drydock.load(tiny, weights=empty))
    second.close()
    assert [Driver().live(kind) for kind in ("bytes", "pinned bytes", "modules", "streams", "events")] == [0] * 5


def test_the_memory_goes_with_the_last_reference_even_in_a_fork(tiny):
    gc.disable()
    model = drydock.load(tiny, weights=TINY)
    model.forward(ids())
    model.reset()
    if not (child := os.fork()):
        calls = Driver().calls()
        del model
        os._exit(Driver().calls() != calls)
    assert os.waitpid(child, 0)[1] == 0 and Driver().live("bytes")
    del model
    assert Driver().live("bytes") == Driver().live("pinned bytes") == 0


def test_a_program_needs_no_framework_and_may_exit_with_a_model(tiny, checkpoint, drivers):
    code = """
import sys, drydock
from recording.arrays import ExchangeArray
model = drydock.load(sys.argv[1], weights=sys.argv[2])
again = drydock.load(sys.argv[1], weights=model)
again.forward(ExchangeArray(5, "int64"))
assert not {"torch", "numpy", "safetensors"} & set(sys.modules)
"""
    assert harness.python(code, tiny, checkpoint, env=drivers.environment("sm_90")).stderr == ""


def two_models(built, path, prefix):
    contents = tiny_contents(built)

    def apart(function):
        tensors = [replace(one, names=tuple(prefix + name for name in one.names)) for one in function.model.tensors]
        return replace(function, model=replace(function.model, name="remember", tensors=tuple(tensors)))

    functions = tuple(apart(one) if one.name == "remember" else one for one in contents.functions)
    write_bundle(path, replace(contents, functions=functions))
    return path


def test_several_models(built, tmp_path, refusal):
    path = two_models(built, tmp_path / "alike.dock", "")
    assert "model='forward' or model='remember'" in refusal(lambda: drydock.load(path, weights=TINY))
    assert "Did you mean remember?" in refusal(lambda: drydock.load(path, weights=TINY, model="remembr"))
    one = drydock.load(path, weights=TINY, model="remember")
    for model in (one, drydock.load(path, weights=one)):
        assert model.remember(ExchangeArray(16))
        assert "model='forward')" in refusal(lambda model=model: model.forward(ids()))
    path = two_models(built, tmp_path / "apart.dock", "b.")
    both = drydock.load(path, weights=TINY | {f"b.{name}": values for name, values in TINY.items()})
    assert both.forward(ids()) and both.remember(ExchangeArray(16))
    before = Driver().live("bytes")
    message = refusal(lambda: drydock.load(path, weights=TINY))
    assert "Missing: b.embedding.weight" in message and "model='forward'" in message
    assert Driver().live("bytes") == before


def test_weights_that_would_have_no_effect(sampler, tiny, checkpoint, refusal):
    for weights in (TINY, checkpoint):
        assert "takes no weights" in refusal(lambda weights=weights: drydock.load(sampler, weights=weights))
    for weights in ({}, torch.nn.GELU(), drydock.load(sampler)):
        assert len(drydock.load(sampler, weights=weights))
    for weights in ([], b"model.safetensors", "a\0b", torch.ones(1)):
        assert "names no tensors" in refusal(lambda weights=weights: drydock.load(tiny, weights=weights))


def test_a_function_named_reset_keeps_its_name(built, tmp_path, log):
    contents = tiny_contents(built)
    functions = tuple(replace(one, name="reset") if one.name == "remember" else one for one in contents.functions)
    write_bundle(path := tmp_path / "named.dock", replace(contents, functions=functions))
    model = drydock.load(path, weights=TINY)
    assert model.reset is model["reset"] and model.reset(ExchangeArray(16))
    total = Driver().memory(pointers(log.last)[0], 4)
    total[:] = bytes(4)
    type(model).reset(model)
    assert bytes(total) == struct.pack("<f", 1)


def test_a_kernel_named_synchronize_keeps_its_name(sampler, tmp_path):
    contents = read_bundle(sampler)
    write_bundle(
        path := tmp_path / "named.dock",
        replace(contents, kernels=(replace(contents.kernels[0], name="synchronize"),), functions=()),
    )
    assert drydock.load(path).synchronize.name == "synchronize"


@pytest.mark.lengthy
def test_bind_and_custom_ops(built, tiny, tmp_path, log, refusal):
    model = drydock.load(tiny, weights=TINY)
    assert "replays repeated calls" in refusal(lambda: model.forward.bind(ids()))
    assert "model with state" in refusal(lambda: model.forward.register_op("tiny::forward"))
    assert model.double.bind(ExchangeArray((5, 16))).replay()
    constants = {
        name: weight(name, (16,), role=Role.CONSTANT, pattern=bytes(4), is_in_state_dict=False)
        for name in ("total", "offset")
    }
    contents = tiny_contents(built, **constants)
    write_bundle(
        path := tmp_path / "pure.dock",
        replace(contents, functions=tuple(one for one in contents.functions if one.name == "forward")),
    )
    op = drydock.load(path, weights=TINY).forward.register_op("tiny::forward")
    with torch._subclasses.FakeTensorMode():
        assert op(torch.empty(7, dtype=torch.int64, device="cuda")).shape == (7, 16)


def test_a_record_works_as_a_model_output_and_as_a_dataclass():
    port, nothing = TreeSpec("port"), TreeSpec("fixed", "null")
    spec = TreeSpec(
        "record", items=(nothing, port, TreeSpec("tuple", items=(port,))), keys=("loss", "logits", "values")
    )
    record = unflattener(spec)([1, 2])
    for same in (record, pickle.loads(pickle.dumps(record)), torch.utils._pytree.tree_map(int, record)):
        assert (same.loss, same.logits, same.values) == (None, 1, (2,))
        assert (same["logits"], same[0], same[-1], same[:1], same.to_tuple()) == (1, 1, (2,), (1,), (1, (2,)))
        assert {**same} == {"logits": 1, "values": (2,)} and not hasattr(same, "other")
    assert torch.utils._pytree.tree_leaves(record) == [1, 2]
    record.logits, record["loss"] = 5, 6
    assert (record["logits"], record.loss) == (5, 6)
