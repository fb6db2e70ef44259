"""Holds the tiny model's instance against torch, on a GPU: `python instance_torch.py BUNDLE`."""

import sys

import pytest
import torch

import drydock

table, bias = torch.arange(512.0, device="cuda").reshape(32, 16), torch.full((16,), 3.0, device="cuda")
model = drydock.load(sys.argv[1], weights={"head.weight": table, "head.bias": bias})
x, offset = torch.ones(16, device="cuda"), torch.tensor([0.0, 5.0] * 8, device="cuda")


def expected(ids, total):
    return 2 * (table[ids] * torch.arange(16, device="cuda") + bias + total)


def state_follows_the_calls_across_streams():
    streams, results = [torch.cuda.Stream() for _ in range(3)], []
    torch.cuda.synchronize()
    for step in range(30):
        with torch.cuda.stream(streams[step % 3]):
            if step == 4:
                torch.cuda._sleep(200_000_000)  # later calls on the other streams would overtake this one
            results.append(model.remember(x))
    model.synchronize()
    assert all(torch.equal(result, offset + step + 2) for step, result in enumerate(results))
    model.reset()
    assert torch.equal(model.remember(x), offset + 2)
    model.reset()


def a_fault_is_reported_once():
    good, bad = torch.tensor([1, 2, 3], device="cuda"), torch.tensor([1, 32, 3], device="cuda")
    for _ in range(3):  # directly, and then by replays
        assert model.forward(bad).isnan().any()
        with pytest.raises(drydock.DrydockError, match="an index is outside 0 to 31"):
            model.forward(good)
        assert torch.equal(model.forward(good), expected(good, 1))
        model.forward(bad)
        with pytest.raises(drydock.DrydockError, match="an index is outside 0 to 31"):
            model.synchronize()
        model.synchronize()


def an_input_that_moves_is_copied_in_turn():
    batches = [torch.randint(32, (6,), device="cuda")[step % 2 :][:5] for step in range(40)]
    streams, results = [torch.cuda.Stream() for _ in range(3)], []
    torch.cuda.synchronize()
    for step, ids in enumerate(batches):
        with torch.cuda.stream(streams[step % 3]):
            if step == 10:
                torch.cuda._sleep(200_000_000)  # a later copy would overtake this call
            results.append(model.layered(ids))
    model.synchronize()
    assert all(torch.equal(result, expected(ids, 1)) for ids, result in zip(batches, results, strict=True))


def a_capture_keeps_its_workspace():
    """The workspace grows within the capture, and again after it."""
    ids, graph = torch.arange(20, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        model.reset()
        model.remember(x)
        result = model.forward(ids)
    many = torch.arange(64, device="cuda") % 32
    assert torch.equal(model.forward(many), expected(many, 1))
    for _ in range(2):
        ids += 1
        graph.replay()
        assert torch.equal(result, expected(ids, 2))


def calls_keep_their_order_on_the_streams_of_a_capture():
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.cuda.graph(graph):
        model.reset()
        side.wait_stream(torch.cuda.current_stream())
        torch.cuda._sleep(200_000_000)  # the call on the side stream would overtake this one
        first = model.remember(x)
        with torch.cuda.stream(side):
            second = model.remember(x)
        torch.cuda.current_stream().wait_stream(side)
    graph.replay()
    assert torch.equal(first, offset + 2) and torch.equal(second, offset + 3)


state_follows_the_calls_across_streams()
a_fault_is_reported_once()
an_input_that_moves_is_copied_in_turn()
a_capture_keeps_its_workspace()
calls_keep_their_order_on_the_streams_of_a_capture()
