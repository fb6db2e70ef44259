//! Single arguments: numbers, strings, `None` and pointers.

use std::fmt;
use std::marker::PhantomData;

use crate::argument::element::Code;
use crate::argument::lend::{plain_argument, Hold};
use crate::{sys, Dtype, Element, Result, Settings};

/// What a kernel can take: a number, `bool`, `&str`, [`Buffer`], [`Descriptor`](crate::Descriptor) or [`Arg`], or an
/// `Option`, tuple or array of these.
///
/// Numbers are passed by value, as Python passes them. The runtime narrows each to the width that the binary takes,
/// and refuses an integer that does not fit.
pub trait Argument: Hold {}

/// GPU memory of dtype `D`: a [`Ptr`], or a reference to one of cudarc's slices or views.
///
/// `&slice` tells cudarc that the kernel reads it, and `&mut slice` that the kernel may write it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not GPU memory of `{D}`",
    note = "pass a `drydock::Ptr` or, with drydock's feature `cudarc`, `&slice` or `&mut slice`"
)]
pub trait Buffer<D: Dtype>: Argument {}

/// A [`Buffer`] that may be written: a [`Ptr`], or a `&mut` reference to one of cudarc's slices or views.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not GPU memory of `{D}` that may be written",
    note = "pass a `drydock::Ptr` or, with drydock's feature `cudarc`, `&mut slice`"
)]
pub trait BufferMut<D: Dtype>: Buffer<D> {}

/// Any of Rust's integer types up to 64 bits.
pub trait Integer: Argument {}

/// `f32` or `f64`.
pub trait Float: Argument {}

/// An argument whose kind is known only at run time.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Arg<'a>(pub(crate) sys::drydock_arg, PhantomData<&'a ()>);

// SAFETY: it holds only numbers, and shared borrows of text and of other arguments.
unsafe impl Send for Arg<'_> {}
// SAFETY: as above.
unsafe impl Sync for Arg<'_> {}

impl<'a> Arg<'a> {
    /// Takes the declared default or the autotune config's value.
    pub const OMITTED: Self = Self::new(sys::DRYDOCK_OMITTED, sys::payload { u: 0 }, 0);
    /// Python's `None`.
    pub const NONE: Self = Self::new(sys::DRYDOCK_NONE, sys::payload { u: 0 }, 0);

    /// A tuple of any length.
    #[inline]
    pub const fn tuple(items: &'a [Arg<'a>]) -> Self {
        Self::new(sys::DRYDOCK_TUPLE, sys::payload { items: items.as_ptr().cast() }, items.len() as u64)
    }

    #[inline]
    pub(crate) const fn new(kind: u8, payload: sys::payload, size: u64) -> Self {
        let memory = sys::DRYDOCK_MEMORY_UNKNOWN;
        Self(sys::drydock_arg { kind, memory, device: 0, r#type: 0, r#as: payload, size }, PhantomData)
    }
}

impl fmt::Debug for Arg<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Arg").field("kind", &self.0.kind).finish_non_exhaustive()
    }
}

macro_rules! numbers {
    ($($type:ty),* => $family:ident, $wide:ty, |$value:ident| $kind:expr, $member:ident) => {$(
        impl From<$type> for Arg<'_> {
            #[inline]
            fn from(value: $type) -> Self {
                let $value = value as $wide;
                Self::new($kind, sys::payload { $member: $value }, 0)
            }
        }
        impl $family for $type {}
        plain_argument!([] $type);
    )*};
}

numbers!(i8, i16, i32, i64, isize, u8, u16, u32 => Integer, i64, |value| sys::DRYDOCK_INT, i);
numbers!(u64, usize => Integer, u64, |value| if value >> 63 == 0 { sys::DRYDOCK_INT } else { sys::DRYDOCK_UINT }, u);
numbers!(f32, f64 => Float, f64, |value| sys::DRYDOCK_FLOAT, f);

impl From<bool> for Arg<'_> {
    #[inline]
    fn from(truth: bool) -> Self {
        Self::new(sys::DRYDOCK_BOOL, sys::payload { u: truth.into() }, 0)
    }
}

/// A string also names a dtype (`"fp16"`) or a function (`"relu"`) that was a constexpr.
impl<'a> From<&'a str> for Arg<'a> {
    #[inline]
    fn from(text: &'a str) -> Self {
        // An empty `str` may dangle, and C may look at its first byte.
        let start = if text.is_empty() { c"".as_ptr() } else { text.as_ptr().cast() };
        Self::new(sys::DRYDOCK_STRING, sys::payload { text: start }, text.len() as u64)
    }
}

plain_argument!([] bool, ['a] &'a str, ['a] Arg<'a>, [T: Element] Ptr<T>);

impl<A: Argument> Argument for Option<A> {}
impl<A: Argument> Hold for Option<A> {
    type Held<'s>
        = Option<A::Held<'s>>
    where
        Self: 's;

    #[inline]
    fn hold<'s>(self, settings: &Settings<'s>) -> Result<Self::Held<'s>>
    where
        Self: 's,
    {
        self.map(|argument| argument.hold(settings)).transpose()
    }
}

/// The address of GPU memory that the caller manages. The runtime asks the driver which device it is on.
pub struct Ptr<T> {
    address: u64,
    allocation: u64,
    element: PhantomData<fn() -> T>,
}

impl<T> Ptr<T> {
    /// Python's `None`, for an argument that takes a buffer or none.
    pub const NONE: Option<Self> = None;

    /// No memory: for measuring a function, or for a buffer of no elements.
    pub const NULL: Self = Self::new(0);

    /// From a `CUdeviceptr` or `hipDeviceptr_t`.
    pub const fn new(address: u64) -> Self {
        Self { address, allocation: 0, element: PhantomData }
    }

    /// Gives the size of the whole allocation that it points into. AMD targets have faster variants for under 2 GiB,
    /// and a function refuses one that is too small.
    pub const fn in_allocation(self, bytes: u64) -> Self {
        Self { allocation: bytes, ..self }
    }

    /// A slice. An empty one is null, since the runtime would take a size of 0 for an unknown one.
    #[inline]
    pub(crate) const fn sized(address: u64, bytes: usize) -> Self {
        Self::new(if bytes == 0 { 0 } else { address }).in_allocation(bytes as u64)
    }
}

impl<T: Element> Buffer<T::Dtype> for Ptr<T> {}
impl<T: Element> BufferMut<T::Dtype> for Ptr<T> {}

impl<T: Element> From<Ptr<T>> for Arg<'_> {
    #[inline]
    fn from(pointer: Ptr<T>) -> Self {
        let mut arg = Self::new(sys::DRYDOCK_POINTER, sys::payload { u: pointer.address }, pointer.allocation);
        arg.0.r#type = T::Dtype::CODE;
        arg
    }
}

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

impl<T> fmt::Debug for Ptr<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Ptr<{}>({:#x})", std::any::type_name::<T>(), self.address)
    }
}
