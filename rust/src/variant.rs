//! One binary of a kernel, and how to launch it by other means.

use std::borrow::Cow;
use std::{fmt, ptr, slice};

use crate::ffi::{check, filled, terminated, text};
use crate::{sys, Bundle, Error, ErrorKind, Result, Value};

/// One binary of a kernel for one target. Two are equal if they are the same variant of the same open bundle.
#[derive(Clone)]
pub struct Variant {
    _bundle: Bundle,
    raw: *const sys::drydock_variant,
}

// SAFETY: the runtime is thread-safe, and the pointer belongs to the bundle.
unsafe impl Send for Variant {}
// SAFETY: as above.
unsafe impl Sync for Variant {}

/// All that a launch of a binary needs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Contract<'a> {
    /// The function's name in the binary.
    pub symbol: Cow<'a, str>,
    /// `sm_90`, `gfx942` and so on.
    pub target: Cow<'a, str>,
    /// The Triton release that compiled it.
    pub triton: Cow<'a, str>,
    /// The block is `(threads, 1, 1)`.
    pub threads: u32,
    /// Bytes of dynamic shared memory. Above 48 KiB, raise the function's limit first.
    pub shared: u32,
    /// Multiplies the grid. Unless all are 1 it is also a launch attribute, with the policy "spread".
    pub cluster: [u32; 3],
    /// Whether the launch is cooperative.
    pub cooperative: bool,
    /// Whether it is a programmatic dependent launch.
    pub dependent: bool,
    /// Bytes of scratch memory for each program of the grid.
    pub scratch_per_program: u64,
    /// The alignment of that memory.
    pub scratch_alignment: u32,
    /// Registers for each thread.
    pub registers: u32,
    /// Bytes spilled by each thread.
    pub spill_bytes: u32,
    /// The binary's parameters in order, hidden ones included.
    pub params: Vec<Param<'a>>,
}

/// One parameter of a binary.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Param<'a> {
    /// `x`, `strides[0]`, `global_scratch`.
    pub name: Cow<'a, str>,
    /// `*fp32`, `i32`, `tensormap`.
    pub type_name: Cow<'a, str>,
    /// Its size in bytes.
    pub size: u32,
    /// Where its bytes come from.
    pub source: Source,
    /// The index of the declared argument that it comes from, if any.
    pub argument: Option<usize>,
}

/// Where a parameter's bytes come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// An argument, or an item of a tuple.
    Argument,
    /// A null pointer, such as the profiler's scratch.
    Null,
    /// The scratch memory, or null if the variant needs none.
    Scratch,
    /// A descriptor, encoded by the driver.
    TensorMap,
    /// A descriptor's base address.
    Base,
    /// A descriptor's extent along this dimension.
    Shape(u32),
    /// A descriptor's stride along this dimension.
    Stride(u32),
    /// Whether a descriptor pads with NaN.
    NanPadding,
    /// Whether a descriptor rounds to tf32.
    Tf32Rounding,
}

impl Variant {
    /// # Safety
    /// `raw` must be a variant in `bundle`.
    pub(crate) unsafe fn new(bundle: &Bundle, raw: *const sys::drydock_variant) -> Self {
        Self { _bundle: bundle.clone(), raw }
    }

    /// Its symbol, target, threads, shared memory and parameters.
    pub fn contract(&self) -> Result<Contract<'_>> {
        // SAFETY: the strings belong to the bundle.
        unsafe {
            let raw = filled(|contract| sys::drydock_variant_contract(self.raw, contract))?;
            Ok(Contract {
                symbol: text(raw.symbol),
                target: text(raw.target),
                triton: text(raw.triton),
                threads: raw.threads,
                shared: raw.shared,
                cluster: raw.cluster,
                cooperative: raw.flags & sys::DRYDOCK_COOPERATIVE != 0,
                dependent: raw.flags & sys::DRYDOCK_DEPENDENT_LAUNCH != 0,
                scratch_per_program: raw.scratch_per_program,
                scratch_alignment: raw.scratch_alignment,
                registers: raw.registers,
                spill_bytes: raw.spill_bytes,
                params: (0..raw.param_count as usize).map(|index| self.param(index)).collect::<Result<_>>()?,
            })
        }
    }

    fn param(&self, index: usize) -> Result<Param<'_>> {
        // SAFETY: the variant is alive.
        let raw = unsafe { filled(|param| sys::drydock_variant_param(self.raw, index, param)) }?;
        let source = match raw.source {
            sys::DRYDOCK_FROM_ARGUMENT => Source::Argument,
            sys::DRYDOCK_FROM_NULL => Source::Null,
            sys::DRYDOCK_FROM_SCRATCH => Source::Scratch,
            sys::DRYDOCK_FROM_TENSOR_MAP => Source::TensorMap,
            sys::DRYDOCK_FROM_BASE => Source::Base,
            sys::DRYDOCK_FROM_SHAPE => Source::Shape(raw.dimension),
            sys::DRYDOCK_FROM_STRIDE => Source::Stride(raw.dimension),
            sys::DRYDOCK_FROM_NAN_PADDING => Source::NanPadding,
            sys::DRYDOCK_FROM_TF32_ROUNDING => Source::Tf32Rounding,
            other => return Err(Error::new(ErrorKind::TooNew, format!("parameter {index} has source {other}"))),
        };
        // SAFETY: the strings belong to the bundle.
        let (name, type_name) = unsafe { (text(raw.name), text(raw.r#type)) };
        Ok(Param { name, type_name, size: raw.size, source, argument: raw.argument.try_into().ok() })
    }

    /// The cubin or hsaco, once its checksum has been checked.
    pub fn binary(&self) -> Result<&[u8]> {
        let (mut data, mut size) = (ptr::null(), 0);
        // SAFETY: on success the bytes are allocated, and belong to the bundle.
        unsafe {
            check(sys::drydock_variant_binary(self.raw, &mut data, &mut size))?;
            Ok(slice::from_raw_parts(data.cast(), size))
        }
    }

    /// The value that this variant fixes for an argument or option: a tuned block size, or `num_warps`.
    ///
    /// `T` is an integer type, `f64`, `bool`, `String`, or [`Value`] for a constant of any kind.
    pub fn constant<'a, T: TryFrom<Value<'a>>>(&'a self, name: &str) -> Result<T> {
        // SAFETY: the name is terminated.
        let raw = terminated(name.as_bytes(), |name| unsafe {
            filled(|value| sys::drydock_variant_constant(self.raw, name, value))
        })?;
        // SAFETY: the value belongs to the bundle.
        let read = || unsafe { Value::read(&raw) }.unwrap_or(Value::None);
        T::try_from(read()).map_err(|_| {
            let message = format!("{name} is {:?}, which is no {}", read(), std::any::type_name::<T>());
            Error::new(ErrorKind::Usage, message)
        })
    }
}

impl PartialEq for Variant {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.raw, other.raw)
    }
}

impl Eq for Variant {}

impl fmt::Debug for Variant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Variant");
        if let Ok(contract) = self.contract() {
            fields.field("symbol", &contract.symbol).field("target", &contract.target);
        }
        fields.finish_non_exhaustive()
    }
}
