"""One call of a declared function on fake tensors, with symbolic sizes or plain ones."""

import json
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch._subclasses import fake_tensor

from drydock.capture.fake_gpu.modes import lifted
from drydock.capture.fake_gpu.patching import GPU, do_nothing
from drydock.capture.files import is_user_code
from drydock.capture.storage import launch_watchers
from drydock.plan import ir
from drydock.plan.tracer.arithmetic.bits import guarding_on_highest_bit
from drydock.plan.tracer.arithmetic.floats import computing_floats_as_python
from drydock.plan.tracer.disguise import Disguise
from drydock.plan.tracer.example import Example
from drydock.plan.tracer.memory import Memory, NeedsInductor, Untraceable
from drydock.plan.tracer.operators import HostReads, Operators
from drydock.plan.tracer.pytree import children_of, spec_like
from drydock.plan.tracer.rewrite import Rewriter
from drydock.plan.tracer.symbols import SYMBOLIC_KINDS, Symbols, specialised
from drydock.plan.tracer.uses.device_index import INDEX
from drydock.schema.errors import DrydockError
from drydock.schema.expressions import evaluate
from drydock.schema.function import MAX_RANK, TreeSpec, ValueKind
from drydock.schema.input_checks import Question

SCALAR_KINDS = {bool: ValueKind.BOOL, int: ValueKind.INT, float: ValueKind.FLOAT} | SYMBOLIC_KINDS
_PROBED_OFFSET = 2**20 + 1


def _divmod(left: Any, right: Any) -> tuple[Any, Any]:
    return left // right, left % right


def _version(given: Any) -> int:
    return given._version if isinstance(given, torch.Tensor) and not given.is_inference() else 0


@contextmanager
def faking(symbols: Symbols) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(lifted())
        stack.enter_context(mock.patch.object(fake_tensor, "init_gpu_context", do_nothing))
        stack.enter_context(mock.patch.object(fake_tensor.log, "disabled", True))
        if "torch._dynamo" in sys.modules:  # so that compiled code shows what it does
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.enter_context(torch.no_grad())
        stack.enter_context(guarding_on_highest_bit())
        stack.enter_context(mock.patch.object(torch.SymInt, "__divmod__", _divmod, create=True))
        stack.enter_context(mock.patch.object(fake_tensor.FakeTensorMode, "avoid_device_init", True))
        stack.enter_context(fake_tensor.FakeTensorMode(shape_env=symbols.environment))
        yield


def raised_from(error: Exception, symbols: Symbols) -> ir.Raised:
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((frame for frame in reversed(frames) if is_user_code(frame.filename)), frames[-1])
    text = str(error).strip().partition("\n")[0][:300] or (frame.line or "")
    text = re.sub(r"\w+", lambda word: symbols.names.get(word[0], word[0]), text)
    return ir.Raised(frame.filename, frame.lineno or 0, f"{type(error).__name__}: {text}")


class Probe(NamedTuple):
    """Inputs that are to differ from the example's in one respect."""

    question: Question | None = None
    inputs: frozenset[int] = frozenset()


class Run:
    def __init__(
        self, example: Example, point: ir.Point, is_symbolic: bool, probe: Probe, truncates_symbolically: bool
    ) -> None:
        self._example = example
        self._probe = probe
        self.symbols = Symbols(
            example.signature, point, is_symbolic, lambda what, remedy: self.memory.refuse(what, remedy)
        )
        self.memory: Memory = Memory(self.symbols)
        self.disguise = Disguise(example, self.memory, truncates_symbolically)

    def _input(self, index: int, given: ir.Input) -> Any:
        shape, strides = (
            [evaluate(size, self.symbols.values) for size in sizes] for sizes in (given.shape, given.strides)
        )
        if given.kind != ValueKind.TENSOR:
            return shape[0]
        example, probed = self._example.tensors[index], index in self._probe.inputs and self._probe.question
        tensor = torch.empty_strided(shape, strides, dtype=example.dtype, device=GPU)
        if probed == "storage_offset":
            length = _PROBED_OFFSET + tensor.untyped_storage().nbytes() // tensor.element_size()
            tensor = tensor.new_empty((length,)).as_strided(shape, strides, _PROBED_OFFSET).detach()
        return self.memory.add(tensor.requires_grad_(example.requires_grad != (probed == "requires_grad")), index)

    def _refuse_unseen_launch(self) -> None:
        self.memory.refuse(
            "it launches a kernel that was compiled beforehand, which a plan cannot follow",
            "Launch it as kernel[grid](...).",
        )

    @contextmanager
    def _faking(self) -> Iterator[None]:
        with faking(self.symbols), computing_floats_as_python():
            launch_watchers.append(self._refuse_unseen_launch)
            try:
                yield
            finally:
                launch_watchers.pop()

    def _result(self, name: str, value: Any, outputs: dict[str, ir.View | ir.Scalar]) -> TreeSpec:
        if (children := children_of(value)) is not None:
            return spec_like(value, [self._result(f"{name}[{key!r}]", item, outputs) for key, item in children.items()])
        if value is INDEX:
            self.disguise.check_device()
            value = 0
        if value is None or isinstance(value, str):
            return TreeSpec("fixed", json.dumps(value))
        if isinstance(value, torch.Tensor) and value.dim() <= MAX_RANK:
            outputs[name] = self.memory.view(value)
        elif type(value) in SCALAR_KINDS:
            outputs[name] = ir.Scalar(SCALAR_KINDS[type(value)], self.symbols.expression(value))
        else:
            self.memory.refuse(
                f"its {name} is a {type(value).__name__}",
                f"Return numbers, None, text and tensors of at most {MAX_RANK} dimensions, in tuples, lists or dicts.",
            )
        return TreeSpec("port")

    def _call(self, rewriter: Rewriter) -> ir.Returned | ir.Raised:
        inputs = [self._input(index, given) for index, given in enumerate(self._example.signature.inputs)]
        tensors = [tensor for tensor in inputs if isinstance(tensor, torch.Tensor)]
        originals = [tensor.detach() for tensor in tensors]
        versions = list(map(_version, inputs))
        rewritten = rewriter.applied(self.disguise.callee, specialised, watch=bool(self.symbols.environment))
        try:
            with Operators(self.memory), HostReads(self.memory), self.disguise.worn(), rewritten:
                result = self._example.call(inputs)
        except DrydockError:
            raise
        except Exception as error:
            return raised_from(error, self.symbols)
        if list(map(self.memory.view, tensors)) != list(map(self.memory.view, originals)):
            self.memory.refuse("it changes the shape or strides of an argument in place", "Take a view instead.")
        changed = (index for index, given in enumerate(inputs) if _version(given) != versions[index])
        self.disguise.checks |= {self._example.check(index, "version") for index in changed}
        outputs: dict[str, ir.View | ir.Scalar] = {}
        spec = self._result("result", result, outputs)
        return ir.Returned(spec, tuple(outputs), tuple(outputs.values()))

    def outcome(self, rewriter: Rewriter) -> ir.Returned | ir.Raised:
        """Raises DrydockError if the function does what a plan cannot."""
        try:
            with self._faking():
                outcome = self._call(rewriter)
        except Untraceable:
            outcome = None
        if self.memory.refusal or not outcome:
            raise (NeedsInductor if self.memory.needs_inductor else DrydockError)(self.memory.refusal)
        return outcome
