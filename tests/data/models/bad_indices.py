"""Functions that index with data, each with calls that eager torch refuses. Given a bundle, it makes those calls."""

import json
import sys

import torch
from torch import nn
from torch.export import Dim

import drydock

table = nn.Embedding(10, 4).cuda()
cache = torch.zeros(6, 4, device="cuda")


def embedded(ids):
    return table(ids) * 2  # embedded


def cached(ids):
    return cache.index_copy_(0, ids, table.weight[: ids.shape[0]]).sum(0)  # cached


def gathered(ids):
    return table.weight.T.gather(1, ids.expand(4, -1)).argmax(0)  # gathered


def wrapped(ids):
    return table.weight[ids] + 1  # wrapped


def counted(ids):
    return table(torch.arange(ids.shape[0], device="cuda") * 3)  # counted


def checked(ids):
    torch._check_tensor_all(ids != 5, lambda: "no five")  # checked
    return ids + 0.5


GOOD = [1, 3, 2]
BAD = {
    embedded: [[1, 10, 2], [-1, 0, 0], [2**32 + 1, 0, 0]],
    cached: [[0, 1, 6], [-1, 0, 1]],
    gathered: [[1, 10, 2], [1, -3, 2]],
    wrapped: [[1, -11, 2], [2**62, 0, 0]],
    counted: [[0] * 5],
    checked: [[1, 5, 2]],
}


def interpreted(path):
    from support.oracle.launcher import Interpreter

    from drydock.bundle import read_bundle
    from drydock.serve.models.declared import Declarations

    contents, launcher = read_bundle(path), Interpreter(0)
    numbers = {function.name: number for number, function in enumerate(contents.functions)}

    def call(fn, ids):
        declared = Declarations(path, contents, launcher).join(numbers[fn.__name__], (fn, (ids,), None, None), table)
        run = declared.new_run(declared.planned, [ids])
        for launch in run.launches(launcher):
            launcher.launch(launch, run)
        return next(run.outputs()), declared.memory.fault()

    return call


def on_gpu(path):
    model = drydock.load(path, weights=table)

    def call(fn, ids):
        result = model[fn.__name__](ids)
        try:
            model.synchronize()
        except drydock.DrydockError as error:
            return result, str(error)
        return result, ""

    return call


def outcome(call, fn, ids):
    result, fault = call(fn, torch.tensor(ids, device="cuda"))
    return {"fault": fault, "spoilt": bool((result.isnan() | (result == -1)).all())}


if sys.argv[1:]:
    call = globals()[sys.argv[1]](sys.argv[2])
    print(json.dumps({fn.__name__: [outcome(call, fn, ids) for ids in (*bad, GOOD)] for fn, bad in BAD.items()}))
else:
    for fn in BAD:
        sizes = ({0: Dim("count", min=2, max=6)},)
        drydock.function(fn, (torch.tensor(GOOD, device="cuda"),), dynamic_shapes=sizes, weights=table)
