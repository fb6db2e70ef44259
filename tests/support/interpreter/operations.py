"""What the interpreter's operations lack: bf16, TF32, libdevice, and any check of an address."""

from types import SimpleNamespace

import numpy as np
import torch
import triton.language as tl
from triton._C.libtriton import ir
from triton.runtime import interpreter
from triton.runtime.interpreter import TensorHandle

# A kernel sees addresses whose high bits say which argument they came from.
_LOAN_BITS = 44
# Triton 3.9 makes one argument of the cache modifier and the eviction policy.
_NO_POLICY = (None,) if hasattr(interpreter.InterpreterBuilder, "get_cache_policy") else (None, None)
_FP8 = {tl.float8e4nv: torch.float8_e4m3fn, tl.float8e5: torch.float8_e5m2}


class OutOfBounds(Exception):
    pass


def as_floats(data, dtype):
    """The values of a type that NumPy lacks, as float32. Those of any other type are returned as they are."""
    if dtype.is_bf16():
        return (data.astype(np.uint32) << 16).view(np.float32)
    return torch.from_numpy(data.copy()).view(_FP8[dtype]).float().numpy() if dtype.is_fp8() else data


def from_floats(values, dtype):
    if dtype.is_bf16():
        bits = values.astype(np.float32).view(np.uint32)
        values = np.where(np.isnan(values), 0x7FFF, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    elif dtype.is_fp8():
        most = torch.finfo(_FP8[dtype]).max
        values = torch.from_numpy(values.astype(np.float32).clip(-most, most)).to(_FP8[dtype]).view(torch.uint8).numpy()
    return TensorHandle(values.astype(_numpy_dtype(dtype), copy=False), dtype)


def _numpy_dtype(dtype, known={}):  # noqa: B006
    if dtype.name not in known:
        known[dtype.name] = interpreter._get_np_dtype(dtype)
    return known[dtype.name]


def _values(handle):
    return as_floats(handle.data, handle.dtype)


def _by_torch(function):
    return lambda *arrays: function(*(torch.from_numpy(np.array(array)) for array in arrays)).numpy()


_LIBDEVICE = {
    **{name: getattr(np, f"arc{name[1:]}") for name in ("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh")},
    **{name: _by_torch(getattr(torch.special, name)) for name in ("erf", "erfc", "erfcx", "erfinv")},
    **{name: _by_torch(getattr(torch.special, f"bessel_{name}")) for name in ("j0", "j1", "y0", "y1")},
    **dict.fromkeys(("nearbyint", "rint", "llrint", "float2int_rn"), np.rint),
    **dict.fromkeys(("pow", "powi"), np.power),
    **dict.fromkeys(("finite", "isfinite"), np.isfinite),
    **dict.fromkeys(("fmul_rn", "dmul_rn"), np.multiply),
    **dict.fromkeys(("fadd_rn", "dadd_rn"), np.add),
    **dict.fromkeys(("fdiv_rn", "ddiv_rn", "fdivide"), np.divide),
    "cyl_bessel_i0": _by_torch(torch.special.i0),
    "cyl_bessel_i1": _by_torch(torch.special.i1),
    "lgamma": _by_torch(torch.lgamma),
    "exp10": lambda x: 10**x,
    "fma": lambda x, y, z: x * y + z,
    "ilogb": lambda x: np.frexp(x)[1] - 1,
    "round": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
# These mean in NumPy what they mean in C.
_LIBDEVICE |= {
    name: getattr(np, name)
    for name in (
        *("cbrt", "ceil", "copysign", "cos", "cosh", "exp", "exp2", "expm1", "fabs", "floor", "fmax", "fmin", "fmod"),
        *("hypot", "isinf", "isnan", "ldexp", "log", "log10", "log1p", "log2", "nextafter", "signbit", "sin", "sinh"),
        *("sqrt", "tan", "tanh", "trunc"),
    )
}


def _dense(*handles):
    """Triton's atomics ignore an array's strides, and those of a splat are 0."""
    return [TensorHandle(np.ascontiguousarray(one.data), one.dtype) for one in handles]


class Builder(interpreter.InterpreterBuilder):
    def __init__(self):
        super().__init__()
        self.options = interpreter.InterpreterOptions(sanitize_overflow=False)
        self._loans = []

    def lend(self, name, address, start, end):
        """Return what the kernel is to see for this address."""
        self._loans.append((name, start, end))
        return (len(self._loans) << _LOAN_BITS) + start % 256 + address - start

    def _real(self, verb, pointers, mask):
        seen, size = pointers.data.view(np.int64), max(pointers.get_element_ty().primitive_bitwidth // 8, 1)
        used = seen[np.broadcast_to(mask, seen.shape)]
        loans = (used + (1 << _LOAN_BITS - 1)) >> _LOAN_BITS
        real = seen
        for loan in set(loans.tolist()) if used.size and loans.min() != loans.max() else loans[:1].tolist():
            if not 0 < loan <= len(self._loans):
                raise OutOfBounds(f"it {verb} an address that is near none of its arguments")
            name, start, end = self._loans[loan - 1]
            base, own = (loan << _LOAN_BITS) + start % 256, used[loans == loan]
            for offset in (int(own.min()) - base, int(own.max()) - base):
                if not 0 <= offset <= end - start - size:
                    raise OutOfBounds(f"it {verb} byte {offset} of {name}, which has {end - start}")
            real = np.where((seen + (1 << _LOAN_BITS - 1)) >> _LOAN_BITS == loan, seen - base + start, real)
        return TensorHandle(real.view(np.uint64), pointers.dtype)

    @staticmethod
    def _mask(mask):
        """A block pointer's is a bare array."""
        return mask if isinstance(mask, TensorHandle) else TensorHandle(mask, tl.int1)

    def create_masked_load(self, ptrs, mask, other, *hints, **named):
        mask = self._mask(mask)
        return super().create_masked_load(self._real("reads", ptrs, mask.data), mask, other, *hints, **named)

    def create_masked_store(self, ptrs, value, mask, *hints):
        mask = self._mask(mask)
        return super().create_masked_store(self._real("writes", ptrs, mask.data), value, mask, *hints)

    def create_atomic_cas(self, ptr, cmp, val, sem, scope):
        return super().create_atomic_cas(*_dense(self._real("writes", ptr, True), cmp, val), sem, scope)

    def create_atomic_rmw(self, op, ptr, val, mask, sem, scope):
        if not val.dtype.is_bf16():
            return super().create_atomic_rmw(op, *_dense(self._real("writes", ptr, mask.data), val, mask), sem, scope)
        old = np.zeros_like(val.data)
        for lane in zip(*np.nonzero(mask.data), strict=True):
            address, term = (TensorHandle(np.array([one.data[lane]]), one.dtype) for one in (ptr, val))
            old[lane] = (found := self.create_load(address, *_NO_POLICY, False)).data[0]
            self.create_store(address, self.create_fadd(found, term), *_NO_POLICY)
        return TensorHandle(old, val.dtype)

    def get_bf16(self, value):
        return from_floats(np.array([value]), tl.bfloat16)

    def cast_impl(self, src, dst_type):
        return from_floats(_values(src), dst_type.scalar)

    def create_fp_to_fp(self, src, dst_type, rounding_mode):
        if rounding_mode == ir.ROUNDING_MODE.RTZ:
            return super().create_fp_to_fp(src, dst_type, rounding_mode)
        return self.cast_impl(src, dst_type)

    def create_splat(self, ret_ty, arg):
        return TensorHandle(np.broadcast_to(arg.data.reshape(()), ret_ty.shape), arg.dtype)

    def create_unsplat(self, arg):
        return TensorHandle(arg.data.reshape(1), arg.dtype)

    def binary_op(self, lhs, rhs, op):
        if lhs.dtype.is_ptr():
            return TensorHandle(op(lhs.data, rhs.data), tl.int1)
        result = op(_values(lhs), _values(rhs))
        return TensorHandle(result, tl.int1) if result.dtype == bool else from_floats(result, lhs.dtype)

    def create_add(self, lhs, rhs):
        return self.binary_op(lhs, rhs, np.bitwise_xor if lhs.dtype.is_bool() else np.add)

    def create_minnumf(self, lhs, rhs):
        return self.binary_op(lhs, rhs, np.fmin)

    def create_maxnumf(self, lhs, rhs):
        return self.binary_op(lhs, rhs, np.fmax)

    def create_clampf(self, arg, lo, hi, propagate_nans):
        if propagate_nans == ir.PROPAGATE_NAN.NONE:
            return self.create_minnumf(self.create_maxnumf(arg, lo), hi)
        return self.create_minimumf(self.create_maximumf(arg, lo), hi)

    def unary_op(self, arg, op):
        return from_floats(op(_values(arg)), arg.dtype)

    def create_erf(self, arg):
        return self.unary_op(arg, _LIBDEVICE["erf"])

    def create_fma(self, x, y, z):
        return from_floats(_values(x).astype(np.float64) * _values(y) + _values(z), z.dtype)

    def create_dot(self, a, b, d, input_precision, max_num_imprecise_acc):
        wide = np.int32 if d.dtype.is_int() else np.float64 if d.dtype.is_fp64() else np.float32
        factors = [_values(one).astype(wide) for one in (a, b)]
        if a.dtype.is_fp32() and input_precision == ir.INPUT_PRECISION.TF32:  # tensor cores ignore the low 13 bits
            factors = [(factor.view(np.int32) & -(2**13)).view(np.float32) for factor in factors]
        return from_floats(np.matmul(*factors) + _values(d), d.dtype)

    def create_extern_elementwise(self, library, path, symbol, arguments, result_type, is_pure):
        name = symbol.removeprefix("__nv_").removeprefix("fast_")
        found = next(filter(None, map(_LIBDEVICE.get, (name, name[:-1]))), None)  # "tanhf", "isnand"
        if found is None:
            raise NotImplementedError(f"the interpreter has no {symbol}")
        return from_floats(found(*map(_values, arguments)), result_type.scalar)

    def create_inline_asm(self, text, constraints, values, types, is_pure, pack):
        if not text.startswith(("griddepcontrol.", "prefetch.")):  # launches run in turn here, with no cache
            raise NotImplementedError(f"the interpreter has no assembly: {text}")
        return SimpleNamespace(get_result=lambda index: self.get_int32(0))

    def create_grid_dependency_wait(self):
        """In Triton 3.9 this and the next are operations, and no longer assembly."""
        self.create_inline_asm("griddepcontrol.wait;", "", [], [], False, 1)

    def create_grid_dependency_launch_dependents(self):
        pass

    def create_histogram(self, data, bins, mask):
        is_counted = (data.data >= 0) & (data.data < bins) & (True if mask is None else mask.data)
        return from_floats(np.bincount(data.data[is_counted].astype(np.int64), minlength=bins), tl.int32)
