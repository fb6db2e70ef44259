"""The roots, roles, names and values of the tensors that functions reach. A test stands in for the trace."""

import functools
import struct

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from drydock.plan.export.tensors import ModelTensors, live_tensors
from drydock.plan.export.values import contents, models
from drydock.plan.export.values.views import view_of
from drydock.schema.errors import DrydockError
from drydock.schema.model import Role


@pytest.fixture
def script():
    return ModelTensors()


def declare(script, fn, reads=(), writes=(), weights=None, name="f"):
    declaration = script.declare(name, fn, weights)
    for tensors, is_written in (reads, False), (writes, True):
        for tensor in tensors:
            declaration.use(declaration.reach(tensor, "model.py:7").root, is_written)
    return declaration


def listed(script, index=0):
    return {tensor.names: tensor for tensor in script.finish()[index][0].tensors}


def floats(*values):
    return struct.pack(f"{len(values)}f", *values)


def test_roles_and_names(script):
    model = nn.Sequential(nn.Embedding(4, 2), nn.Linear(2, 4), nn.BatchNorm1d(4))
    model[1].weight = model[0].weight
    model[1].register_buffer("table", torch.arange(3.0), persistent=False)
    model[1].cache = torch.zeros(5, 6)
    reads = model[1].weight.t(), model[2].running_var.data, model[1].table
    declare(script, model, reads, [model[1].cache[2], model[2].num_batches_tracked])
    assert {names: (tensor.role, tensor.shape, tensor.pattern) for names, tensor in listed(script).items()} == {
        ("0.weight", "1.weight"): (Role.WEIGHT, (4, 2), b""),
        ("2.running_var",): (Role.WEIGHT, (4,), b""),
        ("1.table",): (Role.CONSTANT, (3,), floats(0, 1, 2)),
        ("1.cache",): (Role.STATE, (5, 6), floats(0)),
        ("2.num_batches_tracked",): (Role.STATE, (), bytes(8)),
    }
    assert [tensor.is_in_state_dict for tensor in listed(script).values()] == [True, True, False, False, True]


@pytest.mark.parametrize(
    "make",
    [
        lambda base: base,
        lambda base: base[1, :, 1:].t(),
        lambda base: base.data[1],
        lambda base: base[0, :1].expand(7, 4),
        lambda base: base.flatten().unfold(0, 3, 1),
        lambda base: base.view(torch.int16)[1],
        lambda base: base.view(torch.float64)[1].data,
        lambda base: torch.view_as_complex(base.view(-1, 2)).clone(),
        lambda base: torch.view_as_complex(base.view(-1, 2))[3:],
        lambda base: base.view(1, 1, 1, 1, 1, 1, 2, 3, 4).clone(),
        lambda base: base.permute(2, 0, 1).clone(),
        lambda base: base[1, 1, 1],
        lambda base: base[:0],
    ],
)
def test_the_stored_root_gives_back_the_tensor(script, make):
    tensor = make(torch.arange(24.0).view(2, 3, 4))
    declaration = declare(script, print, [tensor])
    reached = declaration.reach(tensor, "")
    (stored,) = listed(script).values()
    assert len(stored.shape) <= 8 and (stored.shape, stored.strides) == (reached.shape, reached.strides)
    root = torch.frombuffer(bytearray(stored.pattern * 48), dtype=reached.dtype).as_strided(
        stored.shape, stored.strides
    )
    assert torch.equal(view_of(root, tensor.dtype, reached.view) if reached.view else root, tensor)


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 12)), max_size=3), st.integers(0, 20))
def test_any_view_is_made(axes, offset):
    root, view = torch.arange(96).view(8, 12).t(), (*(tuple(axis[at] for axis in axes) for at in (0, 1)), offset)
    assert torch.equal(view_of(root, root.dtype, view), root.as_strided(*view))


def test_slices_need_no_as_strided(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "as_strided", None)
    root = torch.arange(120).view(2, 3, 4, 5)
    for view in root[1], root[:, 1], root[1, 1:, :, 2:4].mT, root[..., 4], root[1, 2, 3, 4], root.view(-1)[7:20]:
        assert torch.equal(view_of(root, root.dtype, (view.shape, view.stride(), view.storage_offset())), view)


def test_views_of_state_share_a_root_and_a_slice_of_a_table_does_not_bring_the_rest(script):
    cache, table = torch.zeros(8, 2**16), torch.arange(2.0**19)
    declare(script, print, [cache[0].data, table[5:8]], [cache[7].data, cache])
    assert [(tensor.role, len(tensor.pattern)) for tensor in listed(script).values()] == [
        (Role.STATE, 4),
        (Role.CONSTANT, 12),
    ]


def test_parts_of_a_cache_are_apart_unless_the_function_has_a_view_across_them():
    cache = torch.zeros(3, 4)
    for held, roots in (cache.unbind(), 2), ([*cache, cache[:, 0]], 1):
        script = ModelTensors()
        declare(script, functools.partial(print, held), [], held[:2])
        assert len(listed(script)) == roots


def test_repeats_and_equal_constants_are_stored_once(script):
    rows = torch.arange(3.0).repeat(100, 1)
    declare(script, print, [rows, rows.clone(), torch.cat([rows, torch.ones(1, 3)])])
    ((model, indices),) = script.finish()
    assert [len(tensor.pattern) for tensor in model.tensors] == [12, 1212]
    assert list(indices.values()) == [0, 0, 1]


def test_each_function_keeps_the_constant_that_it_saw_and_state_starts_as_first_seen(script):
    model, scale, cache = nn.Linear(1, 1), torch.ones(1), torch.zeros(1)
    declare(script, lambda: scale, [scale, cache], weights=model, name="first")
    scale += 1
    cache += 1
    declare(script, lambda: scale, [scale], [cache], weights=model)
    (model, first), (same, second) = script.finish()
    assert model is same and model.name == "first"
    assert [model.tensors[index].pattern for index in first.values()] == [floats(1), floats(0)]
    assert [model.tensors[index].pattern for index in second.values()] == [floats(2), floats(0)]
    assert [model.tensors[indices[1]].names for indices in (first, second)] == [("scale",), ("scale#2",)]


def test_only_written_memory_joins_groups(script):
    table, cache = torch.ones(1), torch.zeros(1)
    declare(script, print, [table, cache], name="reader")
    declare(script, print, [table], name="apart")
    declare(script, print, name="plain")
    declare(script, print, [], [cache], name="writer")
    assert [model and model.name for model, _ in script.finish()] == ["reader", "apart", None, "reader"]


def test_state_that_the_script_rebinds_between_declarations_is_one(script):
    model = nn.Module()
    for _ in range(2):
        model.cache = torch.zeros(3)
        declare(script, model, [], [model.cache])
    assert list(listed(script)) == [("cache",)]


def test_faults(script):
    shared = nn.Module()
    first, second = (declare(script, print, weights=shared) for _ in range(2))
    root = first.report("a")
    second.report("b")
    second.report("a")
    (model, indices), _ = script.finish()
    assert (model.faults, model.tensors[indices[root]].role) == (("a", "b"), Role.FAULT)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model.forward,
        lambda model: functools.partial(model, 1),
        lambda model: lambda x: model(x),
        lambda model: torch.no_grad()(lambda x, held={"a": [model]}: held),
    ],
)
def test_the_module_names_the_weights_by_default(script, wrap):
    model = nn.Sequential(nn.BatchNorm1d(2))
    declare(script, wrap(model), [model[0].running_mean, model[0].weight])
    assert list(listed(script)) == [("0.running_mean",), ("0.weight",)]


def test_names_are_those_of_the_state_dict(script):
    model, wrapper = nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Linear(2, 2))), nn.Module()
    wrapper._orig_mod = nn.Linear(2, 2, bias=False)  # as torch.compile leaves it
    model.append(wrapper)
    model.register_state_dict_post_hook(lambda _, entries, *rest: entries.update(b=entries.pop("0.bias")))
    declare(script, model, model.parameters())
    assert set(listed(script)) == {
        ("b",),
        ("0.parametrizations.weight.original0",),
        ("0.parametrizations.weight.original1",),
        ("1.weight", "1._orig_mod.weight"),
    }


def test_a_weight_with_gaps_is_packed(script):
    model = nn.Module()
    model.left = nn.Parameter(torch.ones(3, 8)[:, :2])
    declare(script, model, [model.left])
    assert listed(script)["left",].strides == (2, 1)


def test_parameters_with_no_clear_names_are_refused(script):
    encoder, decoder, loose = nn.Linear(1, 1), nn.Linear(1, 1), nn.Parameter(torch.ones(1))
    with pytest.raises(DrydockError, match=r"model.py:7: error: decoder.weight is a parameter.*Pass weights="):
        declare(script, lambda: (encoder, decoder), [encoder.weight, decoder.weight])
    with pytest.raises(DrydockError, match="loose is a parameter"):
        declare(script, lambda: loose, [loose.data])
    script = ModelTensors()
    declare(script, lambda: (encoder, decoder), [decoder.weight], weights=encoder)
    with pytest.raises(DrydockError, match=r"decoder\.weight is a parameter"):
        script.finish()


def test_a_mapping_names_plain_tensors(script):
    table = torch.ones(2)
    declare(script, print, [table[1:]], weights={"table": table})
    assert listed(script)["table",].role == Role.WEIGHT


class Scaled(torch.Tensor):
    @classmethod
    def __torch_function__(cls, *args, **kwargs):
        return super().__torch_function__(*args, **kwargs)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: torch.eye(2).to_sparse(), "Make it a dense tensor"),
        (lambda: torch.ones(1).as_subclass(Scaled), "a Scaled, which has operators of its own"),
        (lambda: torch.ones(1, dtype=torch.complex64).conj(), "resolve_conj"),
        (lambda: torch.empty(1, dtype=torch.bits8), "which Triton lacks"),
        (lambda: nn.LazyLinear(1).weight, "Call the model once"),
    ],
)
def test_what_is_not_plain_memory_is_refused(script, make, words):
    odd = make()
    with pytest.raises(DrydockError, match=f"model.py:7: error: odd .*{words}"):
        declare(script, lambda: odd, [odd])


def test_what_would_not_follow_a_checkpoint_is_refused(script):
    model, fused = nn.Module(), torch.ones(4)
    model.q, model.k = nn.Parameter(fused[:2]), nn.Parameter(fused[2:])
    model.doubled = model.q * 2
    with pytest.raises(DrydockError, match="shares memory with the weight q"):
        declare(script, model, [fused])
    declare(script, model, [model.doubled])
    with pytest.raises(DrydockError, match="doubled was computed from parameters"):
        script.finish()


def test_written_memory_under_two_names_is_refused(script):
    model = nn.Module()
    model.register_buffer("whole", torch.zeros(4))
    model.register_buffer("part", model.whole[:2])
    declare(script, model, [model.whole], [model.part])
    with pytest.raises(DrydockError, match="part is written, and shares memory with whole"):
        script.finish()


def test_a_weight_that_was_converted_between_declarations_is_refused(script):
    model = nn.Linear(1, 1)
    declare(script, model, [model.weight])
    declare(script, model, [model.half().weight])
    with pytest.raises(DrydockError, match="weight names two tensors"):
        script.finish()


def test_the_host_may_read_only_constants(script):
    model, sizes = nn.Linear(1, 1), torch.tensor([3, 4])
    declaration = declare(script, lambda: sizes, weights=model)
    assert declaration.value_on_host(sizes[1], "model.py:9").item() == 4
    with pytest.raises(DrydockError, match="bias is read on the host, but it is a weight"):
        declaration.value_on_host(model.bias, "")
    assert script.finish() == [(None, {})]
    declare(script, print, [], [sizes])
    with pytest.raises(DrydockError, match=r"model\.py:9: error: sizes is read on the host, but it is state"):
        script.finish()


def test_the_limit_on_stored_bytes(script, monkeypatch):
    for module in contents, models:
        monkeypatch.setattr(module, "MAX_STORED_BYTES", 64)
    small, large, zeros = torch.arange(15.0), torch.arange(17.0), torch.zeros(1000)
    declare(script, lambda: small, [small, zeros])
    assert len(listed(script)) == 2
    declare(script, lambda: small, [small, torch.arange(2.0)])
    declare(script, lambda: large, [large])
    with pytest.raises(DrydockError, match=r"small is the largest.*\n.*large is a constant, and its value takes over"):
        script.finish()


def test_names_lead_back_to_the_scripts_tensors(script):
    model, halves = nn.Linear(1, 1), torch.zeros(2, 3).unbind()
    step = functools.partial(print, model, halves)
    declare(script, step, [model.bias], [halves[1]])
    live = live_tensors(step, None)
    assert [live[names[0]].data_ptr() for names in listed(script)] == [model.bias.data_ptr(), halves[1].data_ptr()]
    assert [live[names[0]].shape for names in listed(script)] == [(1,), (3,)]
