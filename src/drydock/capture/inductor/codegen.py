"""Has Inductor generate each graph's kernels with no GPU, no timing and no C++ compiler."""

import contextlib
import importlib.util
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch._functorch import config as autograd_config
from torch._inductor import async_compile, compile_fx, config, constant_folding, cpu_vec_isa, select_algorithm
from torch._inductor.fx_passes import joint_graph, pad_mm
from torch._inductor.runtime import hints, triton_helpers, triton_heuristics
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from drydock.capture.fake_gpu import modes
from drydock.capture.fake_gpu.patching import do_nothing, names_gpu, replace, returning
from drydock.capture.inductor.eager import EagerGraph
from drydock.capture.inductor.reports import compiling_at, is_on_trial, may_differ, not_captured, on_trial
from drydock.capture.journal import journal
from drydock.compiler.outcomes.choices import note_padding, note_selection
from drydock.schema.errors import DrydockError
from drydock.schema.torch_releases import is_at_least

# None of these changes a Triton kernel, except where a GPU's timing would have decided.
_SETTINGS = {
    "compile_threads": 1,
    "fx_graph_cache": False,
    "fx_graph_remote_cache": False,
    "autotune_remote_cache": False,
    "bundled_autotune_remote_cache": False,
    "use_static_cuda_launcher": False,
    "benchmark_template_fusion" if is_at_least((2, 15)) else "benchmark_epilogue_fusion": False,
    "benchmark_fusion": False,
}
# A script's own kernel may have hundreds of configs; Inductor's heuristics offer a few.
_MOST_CONFIGS = 12


def install() -> None:
    replace(config, **_SETTINGS)
    replace(autograd_config, enable_autograd_cache=False, enable_remote_autograd_cache=False)
    replace(async_compile.AsyncCompile, cpp=returning(do_nothing), cpp_pybinding=returning(do_nothing))
    replace(cpu_vec_isa, valid_vec_isa_list=returning([]))
    replace(compile_fx, _compile_fx_inner=_with_eager_values(compile_fx._compile_fx_inner))
    # Backward is compiled when it is first run, outside Dynamo.
    replace(compile_fx, compile_fx_backward=compiling_at(None)(modes.lifted()(compile_fx.compile_fx_backward)))
    replace(triton_heuristics.CachingAutotuner, precompile=_precompile, _make_launchers=do_nothing)
    replace(triton_helpers, set_driver_to_gpu=do_nothing)  # before Triton 3.4 this would put the real driver back
    replace(pad_mm, get_cached_should_pad=_without_padding)
    replace(constant_folding.ConstantFolder, run=_on_cpu(constant_folding.ConstantFolder.run))
    uniform = joint_graph.UniformValueConstantFolder
    replace(uniform, _add_peephole_patterns=_on_cpu(uniform._add_peephole_patterns))
    _choose_without_timing()
    replace(compile_fx, compile_fx_aot=_refuse_aot_inductor)
    if not _triton_is_beside_torch():  # torch's ptxas may be too new for another release, which brings its own
        replace(async_compile, _set_triton_ptxas_path=do_nothing)


def _refuse_aot_inductor(*_args: Any, **_kwargs: Any) -> NoReturn:
    raise DrydockError(
        f"{journal.current_location()}: error: AOTInductor cannot run in a build, since it launches its kernels and "
        "links against CUDA. Declare the model with drydock.function, which needs no GPU."
    )


def _triton_is_beside_torch() -> bool:
    spec = importlib.util.find_spec("triton")
    return bool(spec and spec.origin and Path(spec.origin).parents[1] == Path(torch.__file__).parents[1])


def _with_eager_values(generate: Callable[..., Any]) -> Callable[..., Any]:
    def compile_graph(module: Any, inputs: Any, **options: Any) -> Any:
        eager = EagerGraph(module)
        values = tree_leaves([node.meta.get("val") for node in module.graph.nodes])
        if not any(isinstance(value, torch.Tensor) and value.is_cuda for value in values):
            return eager
        if config.benchmark_fusion or config.triton.multi_kernel or config.benchmark_combo_kernel:
            may_differ("Inductor was told to decide fusions by timing them")
        try:
            with config.patch(_SETTINGS):
                generate(module, inputs, **options)
        except Exception as error:
            not_captured(error)
        return eager

    return compile_graph


def _precompile(tuner: Any, *_args: Any, **_kwargs: Any) -> None:
    """Hand each config to `triton.compile`. A GPU would time them and keep one."""
    if tuner.compile_results:
        return
    if is_on_trial():
        kernel = tuner._precompile_config(tuner.configs[0]).kernel
        kernel._init_handles()
        tuner.launchers = [kernel]  # Inductor reads `n_regs` from a launcher
        return
    if len(tuner.configs) > _MOST_CONFIGS:
        may_differ(f"{tuner.fn.__name__} has {len(tuner.configs)} configs, of which {_MOST_CONFIGS} are built")
    kinds = hints.HeuristicType
    is_fixed = tuner.heuristic_type in (kinds.TEMPLATE, kinds.USER_AUTOTUNE, kinds.FIXED)
    if tuner.inductor_meta.get("coordinate_descent_tuning") and not is_fixed:
        may_differ("coordinate descent tunes block sizes by timing them")
    tuner.compile_results = [tuner._precompile_config(each) for each in tuner.configs[:_MOST_CONFIGS]]
    with contextlib.suppress(DrydockError):  # the builder reports it
        tuner._dynamic_scale_rblock()
    *others, last = (result.kernel for result in tuner.compile_results)
    if not any(_fits(kernel._init_handles) for kernel in others):
        last[1, 1, 1]()  # a launch, so that the build fails if this one does not fit either


def _fits(compile_kernel: Callable[[], object]) -> bool:
    try:
        compile_kernel()
    except DrydockError:
        return False
    return True


def _without_padding(key: str) -> bool:
    may_differ("Inductor decides by timing whether to pad a matrix product, and this build does not pad")
    note_padding(key, False)
    return False


class _OnCpu(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        args = [torch.device("cpu") if isinstance(each, torch.device) else each for each in args]
        return func(*args, **kwargs | ({"device": "cpu"} if names_gpu(kwargs.get("device")) else {}))


def _on_cpu(fold: Callable[..., Any]) -> Callable[..., Any]:
    """Constant folding computes with real tensors."""

    def fold_on_cpu(folder: Any) -> Any:
        with _OnCpu():
            return fold(folder)

    return fold_on_cpu


def _choose_without_timing() -> None:
    select: Callable[..., Any] = select_algorithm.AlgorithmSelectorCache.__call__

    def first_that_fits(
        selector: Any, name: str, choices: list[Any], input_nodes: Any, *args: Any, **kwargs: Any
    ) -> Any:
        for narrow in selector.preprocessing_fns:
            choices = narrow(choices)
        if len(choices) > 1:
            templates = (each for each in choices if isinstance(each, select_algorithm.TritonTemplateCaller))
            with on_trial():
                choices = [next((each for each in templates if _fits(each.precompile)), choices[0])]
            may_differ(f"Inductor times several ways to run {name}, and this build takes the first template that fits")
            note_selection(select_algorithm, name, input_nodes, choices[0])
        return select(selector, name, choices, input_nodes, *args, **kwargs)

    replace(select_algorithm.AlgorithmSelectorCache, __call__=first_that_fits)
