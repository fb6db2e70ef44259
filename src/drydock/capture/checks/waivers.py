"""Decides whether a failed call of a checking function is waived."""

import ast
import builtins
import functools
import numbers
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from drydock.capture.checks.audit_hooks import mark_audit_hooks
from drydock.capture.checks.bindings import Path
from drydock.capture.checks.frame_records import current_records, latest_records
from drydock.capture.checks.handlers import expectations, meets_expectation
from drydock.capture.checks.origin import SIZE, Origins
from drydock.capture.checks.reads import checking
from drydock.capture.checks.rewriting import HOOK
from drydock.capture.checks.sizes import differ_in_size, watch_array_equal
from drydock.capture.checks.statements import Statements, is_call_waived, note_check
from drydock.capture.checks.syntax import called_name
from drydock.capture.journal import journal
from drydock.capture.storage import holds_uncomputed, is_tensor
from drydock.compiler.imports import after_import

Check = Callable[..., Any]

# These compare two values, and their shapes or dtypes too.
_COMPARISONS = {
    "torch.testing": "assert_close assert_allclose",
    "torch.testing._comparison": "assert_close assert_allclose",
    "triton.testing": "assert_close",
    "numpy.testing": """
        assert_allclose assert_almost_equal assert_approx_equal assert_array_almost_equal assert_array_almost_equal_nulp
        assert_array_equal assert_array_less assert_array_max_ulp assert_equal
    """,
}
_EQUALITIES = "assertEqual assertListEqual assertTupleEqual assertSequenceEqual assertDictEqual assertCountEqual"
_TEST_CASE_METHODS = f"""
    assertTrue assertFalse assertNotEqual assertAlmostEqual assertNotAlmostEqual assertLess assertLessEqual
    assertGreater assertGreaterEqual assertIn assertNotIn assertIs assertSetEqual {_EQUALITIES}
"""
# Each of these that is not itself wrapped calls `_check_with`.
_TORCH_ASSERTS = """
    _assert _check _check_with _check_index _check_value _check_type _check_not_implemented _check_is_size
    _check_tensor_all _check_tensor_all_with
"""
_UNARY = ("assertTrue", "assertFalse", "assert_")  # their second argument is the message
_OPERAND_NAMES = ("actual", "x", "a", "first", "expr", "val", "expected", "desired", "y", "b", "second")


@functools.cache
def install_waivers() -> None:
    setattr(builtins, HOOK, Statements())
    mark_audit_hooks()
    for module_name, names in _COMPARISONS.items():
        after_import(module_name, functools.partial(_wrap, names=names, is_waivable=_differs_only_in_values))
    after_import("numpy.testing", lambda module: _wrap(module, "assert_", _depends_on_uncomputed))
    after_import("unittest", lambda module: _wrap(module.TestCase, _TEST_CASE_METHODS, _is_test_waivable))
    after_import(
        "torch.testing._internal.common_utils",
        lambda module: _wrap(module.TestCase, "assertEqual", _is_torch_test_waivable),
    )
    after_import("numpy", watch_array_equal)
    after_import("torch", _wrap_gradient_checks)
    after_import("torch", _wrap_torch_asserts)


def _are_operands_derived(path: Path = ()) -> bool:
    """Did an operand of the checking function that the user's code is calling come from uncomputed data?"""
    frames = current_records()
    if not (record := next(iter(frames), None)):
        return False
    calls = [site for site in record.sites if isinstance(site, ast.Call)]
    calls = [call for call in calls if called_name(call).startswith("assert")] or calls
    operands = [operand for call in calls for operand in call.args[: 1 if called_name(call) in _UNARY else 2]]
    operands += [keyword.value for call in calls for keyword in call.keywords if keyword.arg in _OPERAND_NAMES]
    origins = Origins(frames)
    return any(origins.is_derived(record, operand, path) for operand in operands)


def _wrap(
    owner: object,
    names: str,
    is_waivable: Callable[[Check, tuple[Any, ...], dict[str, Any]], bool],
    failure: type[Exception] = AssertionError,
    waived_result: object = None,
) -> None:
    def waiving(check: Check) -> Check:
        @functools.wraps(check)
        def check_or_waive(*args: Any, **kwargs: Any) -> Any:
            if checking.is_active:
                return check(*args, **kwargs)
            note_check()
            with checking.active():
                try:
                    result = check(*args, **kwargs)
                except failure:
                    if not is_waivable(check, args, kwargs) or meets_expectation([failure]):
                        raise
                    journal.waive()
                    return waived_result
                if expectations and _depends_on_uncomputed():
                    meets_expectation([failure])
                return result

        return check_or_waive

    for name in names.split():
        if hasattr(owner, name):
            setattr(owner, name, waiving(getattr(owner, name)))


def _wrap_gradient_checks(torch: ModuleType) -> None:
    # `torch.autograd.gradcheck` names both a function and the module that defines it.
    module = sys.modules["torch.autograd.gradcheck"]
    for owner in (torch.autograd, module):
        _wrap(owner, "gradcheck gradgradcheck", _depends_on_uncomputed, module.GradcheckError, waived_result=True)


def _wrap_torch_asserts(torch: Any) -> None:
    """They are wrapped, and their calls are not rewritten, so that a symbolic condition reaches them as it is."""
    stock_assert = torch._assert

    def run(check: Callable[[], Any], kind: type[Exception], condition: object, is_valid: bool) -> Any:
        is_waived = functools.partial(is_call_waived, _TORCH_ASSERTS.split(), kind, condition)
        try:
            result = check()
        except kind:
            if not (is_valid and latest_records and is_waived()):
                raise
            return journal.waive()
        if expectations and latest_records:
            is_waived()  # it might have failed on a GPU
        return result

    @functools.wraps(stock_assert)
    def assert_or_waive(condition: object, message: object) -> Any:
        return run(functools.partial(stock_assert, condition, message), AssertionError, condition, True)

    def waiving(stock: Check, is_valid: Callable[[Any], bool]) -> Check:
        @functools.wraps(stock)
        def check_or_waive(error_type: type[Exception], cond: object, message: object = None) -> None:
            run(functools.partial(stock, error_type, cond, message), error_type, cond, is_valid(cond))

        return check_or_waive

    torch.jit._builtins._register_builtin(assert_or_waive, "aten::_assert")  # TorchScript knows it by identity
    torch._assert = assert_or_waive
    torch._check_with = waiving(torch._check_with, lambda cond: isinstance(cond, bool))
    torch._check_tensor_all_with = waiving(
        torch._check_tensor_all_with, lambda cond: is_tensor(cond) and cond.dtype == torch.bool
    )


def _depends_on_uncomputed(*_: object) -> bool:
    return checking.reads > 0 or _are_operands_derived()


def _is_test_waivable(check: Check, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    operands = [*args[1:3], *(kwargs[name] for name in _OPERAND_NAMES if name in kwargs)]
    if check.__name__ in _EQUALITIES.split() and len(operands) == 2 and differ_in_size(*operands):
        return _are_operands_derived((SIZE,))
    return _depends_on_uncomputed()


def _is_torch_test_waivable(check: Check, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """torch's own `TestCase` compares as `assert_close` does."""
    return _differs_only_in_values(check.__get__(args[0]), args[1:], kwargs)


def _differs_only_in_values(check: Check, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Run the check again with the uncomputed values made equal, so that only shapes and dtypes can fail it."""
    names = [name for name in _OPERAND_NAMES if name in kwargs]
    operands = [*args[:2], *(kwargs[name] for name in names)]
    if _are_operands_derived((SIZE,)):
        if len(operands) != 2 or not all(map(is_tensor, operands)):
            return True
        operands = [operand.new_zeros(1) for operand in operands]  # their dtypes and devices can still differ
    if len(operands) != 2:
        return False
    fills = (0, 1) if check.__name__.endswith("_less") else (0, 0)
    agreeing = _agreeing(operands[0], operands[1], fills, everywhere=_are_operands_derived())
    positional = len(operands) - len(names)
    try:
        check(*agreeing[:positional], *args[2:], **kwargs | dict(zip(names, agreeing[positional:], strict=True)))
    except AssertionError:
        return False
    return True


def _agreeing(first: Any, second: Any, fills: tuple[int, int], *, everywhere: bool) -> tuple[Any, Any]:
    """Copy two operands, filling in those pairs of their items where either side is uncomputed."""
    if isinstance(first, Mapping) and isinstance(second, Mapping) and first.keys() == second.keys():
        values = _agreeing([*first.values()], [second[key] for key in first], fills, everywhere=everywhere)
        return dict(zip(first, values[0], strict=True)), dict(zip(first, values[1], strict=True))
    if isinstance(first, (tuple, list)) and isinstance(second, (tuple, list)) and len(first) == len(second):
        pairs = [_agreeing(a, b, fills, everywhere=everywhere) for a, b in zip(first, second, strict=True)]
        return [a for a, _ in pairs], [b for _, b in pairs]
    if everywhere or holds_uncomputed((first, second)):
        return _filled(first, fills[0]), _filled(second, fills[1])
    return first, second


def _filled(value: Any, fill: int) -> Any:
    numpy = sys.modules.get("numpy")
    if is_tensor(value):
        return sys.modules["torch"].full_like(value, fill)
    if numpy and isinstance(value, numpy.ndarray):
        return numpy.full_like(value, fill)
    if isinstance(value, (tuple, list, range)):
        return [_filled(item, fill) for item in value]
    if isinstance(value, numbers.Number) or (numpy and isinstance(value, numpy.generic)):
        kind: Any = type(value)
        return kind(fill)
    return value
