"""What a trace may leave in the script's objects."""

import collections
import functools
import types

import pytest
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, unset_fake_temporarily
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from drydock.plan.export.tensors import ModelTensors
from drydock.schema.errors import DrydockError

pytestmark = pytest.mark.lengthy

TOTAL = torch.zeros(2)


class Twins(TorchFunctionMode):
    """The least that a front end does."""

    def __init__(self, declaration):
        self.declaration, self.roots = declaration, {}

    def twin(self, tensor):
        if isinstance(tensor, FakeTensor):
            return tensor
        with unset_fake_temporarily():
            root, dtype, shape, strides, view = self.declaration.reach(tensor, "model.py:7")
            self.declaration.use(root, False)
        if root not in self.roots:
            self.roots[root] = torch.empty_strided(shape, strides, dtype=dtype)
        return self.roots[root].as_strided(*view) if view else self.roots[root]

    def __torch_function__(self, func, types, args=(), kwargs=None):
        args, kwargs = tree_map_only(torch.Tensor, self.twin, (args, kwargs or {}))
        return func(*args, **kwargs)


def trace(fn, script=None, name="f"):
    """Return the real tensors that the call replaces."""
    declaration = (script or ModelTensors()).declare(name, fn, None)
    with declaration.watching() as watch, FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        x = torch.empty(3, 2)
        with Twins(declaration):
            watch.call(lambda: fn(x), [x])
        return [old for old, _ in watch.replaced()]


def module(forward, **attributes):
    made = type("Model", (nn.Module,), {"forward": forward})()
    for name, value in attributes.items():
        setattr(made, name, value)
    return made


def same(found, *expected):
    return sorted(map(id, found)) == sorted(map(id, expected))


def test_state_is_followed_by_every_route_and_put_back():
    class Slotted:
        __slots__ = ("h",)

    cell, item, entry, slot, field, h, c, buffer = (torch.zeros(2) for _ in range(8))
    items, entries, slotted, fields = [item], {"a": entry}, Slotted(), types.SimpleNamespace(h=field)
    slotted.h = slot

    def forward(self, x):
        global TOTAL
        nonlocal cell
        TOTAL, cell, items[0], entries["a"] = TOTAL + x[0], cell + 1, items[0] * 2, entries["a"] + 1
        slotted.h, fields.h, self.buffer = slotted.h + 1, fields.h + 1, self.buffer + 1
        self.pair = (self.pair[0] + 1, self.pair[1] + 1)
        self.in_place += 1
        return x

    model = module(forward, pair=(h, c), buffer=nn.Buffer(buffer), in_place=torch.zeros(()))
    before = [TOTAL, cell, item, entry, slot, field, h, c, model.buffer]
    assert same(trace(model), *before)
    assert same([TOTAL, cell, items[0], entries["a"], slotted.h, fields.h, *model.pair, model.buffer], *before)
    assert type(model.in_place) is torch.Tensor


def test_a_delay_line_is_state_all_along():
    def forward(self, x):
        result = self.c + 1
        self.a, self.b, self.c = x[0], self.a, self.b
        return result

    model = module(forward, a=torch.zeros(2), b=torch.zeros(2), c=torch.zeros(2))
    assert same(trace(model), model.a, model.b, model.c)


def record(self, x):
    self.last, self.calls = x * torch.tensor([1.0, 2.0]), self.calls + 1
    return self.last[:, [1, 0]]


def memo(self, x):
    if self.last is None:
        self.last = torch.ones(len(x), 2).tril_() * self.h
    return x * self.last


@functools.lru_cache
def mask(rows):
    return torch.ones(rows, 2).tril()


def cached(self, x):
    return x * mask(len(x))


def workspace(self, x):
    if self.last is None:
        self.last = torch.empty_like(x)
    return self.last.copy_(x) * 2


def collected(self, x):
    self.seen.clear()
    self.seen += [x + 1, x + 2]
    self.recent.append(x)
    return torch.cat(self.seen)


def example(forward):
    return module(forward, last=None, calls=0, h=torch.zeros(2), seen=[], recent=collections.deque(maxlen=2))


@pytest.mark.parametrize("forward", [record, memo, cached, workspace, collected])
def test_what_changes_no_later_call_builds_and_is_put_back(forward):
    model = example(forward)
    assert trace(model) == []
    assert (model.last, model.calls, model.seen, len(model.recent), mask.cache_info().currsize) == (None, 0, [], 0, 0)


def grows(self, x):
    self.h = torch.cat([self.h, x[0]])
    return self.h.sum()


def grows_from_nothing(self, x):
    self.last = x + 1 if self.last is None else torch.cat([self.last, x])
    return self.last.sum()


def lazy(self, x):
    if self.last is None:
        self.last = torch.zeros(2)
    self.last += 1
    return x * self.last


def first_input(self, x):
    if self.last is None:
        self.last = x * 2
    return self.last


def memo_of_state(self, x):
    if self.last is None:
        self.last = self.h * 2
    self.h = self.h + 1
    return self.last


def counts(self, x):
    self.calls += 1
    return x * torch.tensor(self.calls)


def counts_far(self, x):
    self.calls += 1
    return x * 2 if self.calls > 100 else x


def gathers(self, x):
    self.seen.append(x)
    return sum(self.seen) if len(self.seen) == 100 else x


@functools.cache
def total():
    return torch.zeros(2)


def cached_state(self, x):
    return total().add_(x[0])


@pytest.mark.parametrize(
    ("forward", "words"),
    [
        (grows, "h is replaced by a tensor of another shape.*static cache"),
        (grows_from_nothing, "last is replaced by a tensor of another shape"),
        (lazy, "last is made during a call.*calling the model once first"),
        (first_input, "last is made during a call"),
        (memo_of_state, "last is made during a call"),
        (counts, "calls is a Python value.*Keep it in a tensor"),
        (counts_far, "calls is a Python value"),
        (gathers, r"seen\[6\] changes at every call"),
        (cached_state, r"the cache of total\(\) keeps a tensor"),
    ],
)
def test_what_a_plan_cannot_follow_is_refused(forward, words):
    model = example(forward)
    with pytest.raises(DrydockError, match=f"^{words}"):
        trace(model)
    assert (model.last, model.calls, model.seen, type(model.h)) == (None, 0, [], torch.Tensor)


def test_state_must_start_in_its_own_memory():
    def forward(self, x):
        self.h, self.c = self.h + 1, self.c + 2

    zeros = torch.zeros(2)
    with pytest.raises(DrydockError, match=r"h gets a new value at each call.*shares memory with c"):
        trace(module(forward, h=zeros, c=zeros))


def test_a_tensor_that_one_function_leaves_for_another():
    model = example(None)

    def encode(x):
        model.h = x[0] * 2

    def decode(x):
        return x + model.h

    script = ModelTensors()
    trace(decode, script, "decode")
    assert same(trace(encode, script, "encode"), model.h)
    script = ModelTensors()
    trace(encode, script, "encode")
    trace(decode, script, "decode")
    with pytest.raises(DrydockError, match=r"model\.h is read by decode, but encode binds.*copy_"):
        script.finish()


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_training_mode_is_refused_only_where_it_matters():
    def branches(self, x):
        return x + 1 if self.training else x

    def reads_data(self, x):
        return x + 1 if self.training and torch.rand([]) < 0.1 else x

    for fine in nn.Linear(2, 2), nn.Dropout(0), nn.Sequential(nn.Dropout().eval()), nn.GRU(2, 2):
        assert trace(fine) == []
    assert trace(nn.utils.weight_norm(nn.Linear(2, 2))) == []
    for wrong in nn.Dropout(), nn.BatchNorm1d(2), module(branches), module(reads_data):
        with pytest.raises(DrydockError, match=r"^1 \(\w+\) is in training mode.*model\.eval\(\)"):
            trace(nn.Sequential(nn.Identity(), wrong))
        assert wrong.training
    assert "training" not in vars(nn.Module)
