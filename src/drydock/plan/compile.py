"""Compiles one declaration: a front end, the passes and the check, in order. Imported only when a script makes one."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from drydock import _native
from drydock.bundle import write_bundle
from drydock.bundle.encode_function import check_signature
from drydock.compiler.jit.intercept import Interceptor
from drydock.jobs.recorder import Recorder
from drydock.jobs.request import CaptureRequest
from drydock.plan import ir
from drydock.plan.passes.lowering import lower
from drydock.plan.passes.memory import plan_memory
from drydock.plan.passes.switches import is_on
from drydock.plan.passes.variants import CallAt, VariantBuilder
from drydock.plan.passes.writes import mark_written, written_memories
from drydock.plan.solver import Solver
from drydock.plan.tracer.coverage import cover
from drydock.plan.tracer.example import Example
from drydock.plan.tracer.probes import probed_checks
from drydock.plan.tracer.symbols import calling_location
from drydock.plan.tracer.tracer import Tracer
from drydock.plan.verify.compare import Comparison, Difference
from drydock.plan.verify.samples import sample_points, trace_at
from drydock.schema.errors import DrydockError
from drydock.schema.function import Function
from drydock.schema.input_checks import InputCheck
from drydock.schema.kernel import Contents, Kernel
from drydock.schema.model import Model, Role

_BUDGET = 256  # regions, and exact variants, of one declared function, unless --budget is given
_MODEL_SAMPLES = 2  # seeded ones, beside each region's edges


@dataclass
class Traced:
    """What a front end gives the passes."""

    traces: list[ir.Trace]
    call_at: CallAt
    count_reads: Mapping[tuple[str, ...], bool]  # as `Tracer.count_reads`
    checks: frozenset[InputCheck] = frozenset()
    wrapper: Tracer | None = None  # runs a wrapper again, with plain sizes. A model is too slow for that


FrontEnd = Callable[[Example, Solver, int | None, Interceptor, Recorder], Traced]


def trace_wrapper(
    example: Example, solver: Solver, budget: int | None, interceptor: Interceptor, recorder: Recorder
) -> Traced:
    tracer = Tracer(example, interceptor, recorder)
    traces = cover(example.signature, tracer, solver, budget or _BUDGET, solver.find)
    checks = probed_checks(tracer, [trace for trace in traces if isinstance(trace.outcome, ir.Returned)])
    return Traced(traces, tracer.side_table.call_at, tracer.count_reads, frozenset(checks), tracer)


def _with_indices(trace: ir.Trace, indices: Mapping[int, int]) -> ir.Trace:
    buffers = (one if one.tensor is None else replace(one, tensor=indices.get(one.tensor)) for one in trace.buffers)
    return replace(trace, buffers=tuple(buffers))


class Compilation:
    """All that runs the script's code happens at the declaration, while its globals are as it left them."""

    def __init__(
        self,
        name: str,
        example: Example,
        front_end: FrontEnd,
        request: CaptureRequest,
        interceptor: Interceptor,
        recorder: Recorder,
    ) -> None:
        self._signature = signature = example.signature
        self._request = request
        options, solver = request.options, Solver(signature.dimensions, signature.conditions)
        check_signature(name, len(signature.inputs), len(signature.dimensions), signature.parameters.items)
        traced = front_end(example, solver, options.budget, interceptor, recorder)
        returning = [trace for trace in traced.traces if isinstance(trace.outcome, ir.Returned)]
        result = next(trace.outcome for trace in returning if isinstance(trace.outcome, ir.Returned))
        check_signature(name, len(signature.inputs) + len(result.names), len(signature.dimensions), [result.spec])

        self.name, self.is_model, self.count_reads = name, traced.wrapper is None, traced.count_reads
        self._variants = VariantBuilder(
            signature,
            traced.traces,
            traced.call_at,
            recorder,
            request.target,
            options.budget or _BUDGET,
            options.all_configs,
            self.is_model,
        )
        self._traces = self._variants.run(solver)
        self.warnings = self._variants.warnings
        if wrapper := traced.wrapper:
            points = sample_points(signature, self._traces, solver, self._variants.points, wrapper.words)
            self._samples = [wrapper.trace(point, is_symbolic=False) for point in points]
        else:
            points = sample_points(signature, self._traces, solver, self._variants.points, (), _MODEL_SAMPLES)
            self._samples = [trace_at(signature, traced.traces, point) for point in points]
        self._function = Function(
            name,
            calling_location(),
            tuple(given.name for given in signature.inputs),
            result.names,
            signature.parameters,
            signature.positional,
            result.spec,
            (),
            inspect.cleandoc(example.fn.__doc__ or "") if inspect.isroutine(example.fn) else "",
            example.required,
            tuple(sorted(traced.checks.union(*(trace.checks for trace in returning)))),
        )

    def finish(
        self, kernels: Mapping[str, Kernel], multiprocessors: int, model: Model | None, indices: Mapping[int, int]
    ) -> Function:
        """The rest needs the compiled kernels, which are by qualified name, and each root's index in the model."""
        traces = [_with_indices(trace, indices) for trace in self._traces]
        may_share = not self.is_model or is_on("shared_memory")
        inputs = len(self._signature.inputs)
        memories = [plan_memory(trace, inputs, may_share=may_share, may_pack=self.is_model) for trace in traces]
        plan = lower(self._signature, traces, memories, self._request.target)
        for launch in plan.launches:
            if launch.kernel not in kernels:
                raise DrydockError(
                    f"it changes a value that {launch.kernel.partition('@')[0]} reads after it has launched that "
                    f"kernel, at {launch.location}. Pass the value as an argument."
                )
        used = [kernels[name] for name in dict.fromkeys(launch.kernel for launch in plan.launches)]
        is_specific = any(variant.arch_specific for kernel in used for variant in kernel.variants)
        written = written_memories(plan, kernels)
        plan = replace(mark_written(plan, written), multiprocessors=multiprocessors, arch_specific=is_specific)
        function = replace(self._function, plans=(plan,), model=model)
        for memory, tensor in enumerate(model.tensors if model else (), len(plan.inputs) + len(function.outputs) + 1):
            if memory in written and tensor.role in (Role.WEIGHT, Role.CONSTANT):
                raise DrydockError(
                    f"a kernel writes {tensor.names[0]} at some sizes or configs, and not at the example's. "
                    "Declare it with an example at which it does."
                )
        self._check(function, used, [_with_indices(sample, indices) for sample in self._samples])
        return function

    def _check(self, function: Function, kernels: Sequence[Kernel], samples: Sequence[ir.Trace]) -> None:
        path = self._request.folder / "plan.dock"
        write_bundle(path, Contents(tuple(kernels), functions=(function,)), strip=True)
        bundle = _native.Bundle(path)
        for sample in samples:
            try:
                Comparison(sample, self._variants.cannot_build).run(bundle, function, self._signature)
            except Difference as difference:
                cause = (
                    "It may keep state between calls, or tell a symbolic size from an int; a plan can follow neither."
                )
                raise DrydockError(
                    f"its plan differs from it at {self._signature.sizes_text(sample.point)}: {difference}. "
                    + ("Please report this." if self.is_model else cause)
                ) from None
