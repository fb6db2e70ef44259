"""Makes a plain `@triton.jit` function of each kernel that Inductor writes, so that it is built like any other."""

import ast
import hashlib
import importlib.util
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

from torch._inductor.runtime import hints, triton_heuristics

from drydock.schema.errors import DrydockError
from drydock.schema.function import PLAN_KERNEL_PREFIX

_PACKAGE = "drydock_inductor"
_IMPORTS = """\
import triton
import triton.language as tl
from torch._inductor.runtime import triton_helpers
from torch._inductor.runtime.triton_helpers import libdevice, math as tl_math

from drydock.plan.kernels.dependent import wait
from drydock.plan.kernels.faults import report_unless
"""
_TYPES = {"i32": "tl.int32", "i64": "tl.int64", "i1": "tl.int1", "fp32": "tl.float32", "fp64": "tl.float64"}
_LONGEST_NAME = 64
_WAIT = "    wait(DEPENDENT)"
# Inductor's own autotuner and launcher would act on these. The settings rule them out.
_NEEDS = ("launch_cooperative_grid", "launch_pdl", "host_tma_descriptor_args", "min_xblock", "min_rblock")


@dataclass(frozen=True)
class Generated:
    function: Any
    arguments: list[str]  # that Inductor's call gives, in order
    configs: list[Any]
    meta: dict[str, Any]  # Inductor's, with the kind of grid
    checks: list[str]  # the text of each assert. The function takes `fault`, and a code for each

    def only_reads(self, argument: str) -> bool:
        return argument.startswith(("in_ptr", "arg_")) and argument not in self.meta.get("mutated_arg_names", ())

    @property
    def tuner(self) -> Any:
        """As much of an autotuner as a config's record needs."""
        return SimpleNamespace(configs=self.configs, early_config_prune=None, fn=self.function)


def _evaluate(decorator: ast.expr) -> tuple[list[Any], dict[str, Any], dict[str, Any]]:
    """Inductor's heuristics give the configs. They would go on to make an autotuner."""

    def stop(_sizes: Any, configs: list[Any], triton_meta: Any, *_: Any, inductor_meta: Any, **__: Any) -> Any:
        return triton_heuristics.unique_configs(configs), triton_meta, inductor_meta

    names = {**vars(hints), "triton_heuristics": triton_heuristics, "__file__": ""}
    with mock.patch.object(triton_heuristics, "cached_autotune", stop):
        found: Any = eval(compile(ast.Expression(decorator), "<inductor>", "eval"), names)
    return found  # type: ignore[no-any-return]


def _with_reports(lines: list[str], kernel: ast.FunctionDef) -> list[str]:
    """Turn each assert into a report, and give their texts."""
    calls = [
        node for node in ast.walk(kernel) if isinstance(node, ast.Call) and ast.unparse(node.func) == "tl.device_assert"
    ]
    calls.sort(key=lambda call: call.lineno)
    for number, call in enumerate(calls):
        report = f"report_unless({ast.unparse(call.args[0])}, fault, code{number})"
        lines[call.lineno - 1] = " " * call.col_offset + report
    return [ast.literal_eval(call.args[1]) for call in calls]


class Kernels:
    """Those of all regions and functions, so that each is compiled once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / _PACKAGE
        self._functions: dict[str, Any] = {}  # by source, less the name

    def generated(self, name: str, source: str) -> Generated:
        lines, tree = source.splitlines(), ast.parse(source)
        *helpers, kernel = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
        configs, triton_meta, meta = _evaluate(kernel.decorator_list[0])
        if need := next(filter((triton_meta | meta).get, _NEEDS), None):
            raise DrydockError(
                f"Inductor wrote a kernel with {need}, which Drydock does not follow. Please report this."
            )
        checks, template = _with_reports(lines, kernel), meta.get("config_args", {})
        (attributes,) = triton_meta["configs"]
        parameters, plain = [], []
        for position, parameter in enumerate(kernel.args.args):
            kind = triton_meta["signature"].get(parameter.arg, "constexpr")
            kind = "i64" if kind == "i32" and template and not template["is_narrow"] else kind
            annotation = (
                "" if kind.startswith("*") else ": tl.constexpr" if kind == "constexpr" else f": {_TYPES[kind]}"
            )
            parameters.append(parameter.arg + annotation)
            # The one variant has the hints that Inductor could prove, and no size needs another.
            plain += [parameter.arg] if kind in _TYPES and (position,) not in attributes else []
        codes = [f"code{number}" for number in range(len(checks))]
        parameters += ["fault"] * bool(codes) + [f"{code}: tl.int32" for code in codes]
        parameters += template.get("parameters", [])
        parameters.append("DEPENDENT: tl.constexpr = False")
        body = lines[kernel.lineno : kernel.end_lineno]
        body = body if _WAIT in body else [_WAIT, *body]
        arguments = [one.arg for one in kernel.args.args if one.annotation is None]
        for config in configs:
            if "XBLOCK" not in (one.arg for one in kernel.args.args):
                config.kwargs.pop("XBLOCK", None)
        called = ["\n".join(lines[one.decorator_list[0].lineno - 1 : one.end_lineno]) + "\n" for one in helpers]
        after = "\n".join([f"({', '.join(parameters)}):", *body, ""])
        return Generated(self.function(called, [*plain, *codes], name, after), arguments, configs, meta, checks)

    def function(self, called: list[str], plain: list[str], name: str, after: str) -> Any:
        """`called` has the source of the functions that it calls, and `after` all that follows its name."""
        before = "\n\n".join([_IMPORTS, *called, f"@triton.jit(do_not_specialize={plain})\ndef "])
        if before + after not in self._functions:
            name = PLAN_KERNEL_PREFIX + re.sub(r"^triton_|_*\d+$", "", name)[:_LONGEST_NAME].rstrip("_")
            source = before + name + after
            path = self._folder / f"{name}_{hashlib.sha256(source.encode()).hexdigest()[:8]}.py"
            self._folder.mkdir(exist_ok=True)
            (self._folder / "__init__.py").touch()  # the bundle names a file by its path within its package
            path.write_text(source)
            spec: Any = importlib.util.spec_from_file_location(f"{_PACKAGE}_{path.stem}", path)
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            exec(compile(source, path, "exec"), vars(module))
            self._functions[before + after] = getattr(module, name)
        return self._functions[before + after]
