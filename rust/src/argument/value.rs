//! Constants as a bundle holds them.

use std::borrow::Cow;
use std::slice;

use crate::sys;

/// A Python constant: a constexpr's value, a default or an option.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// `None`.
    None,
    /// `True` or `False`.
    Bool(bool),
    /// An integer.
    Int(i128),
    /// A float.
    Float(f64),
    /// A string.
    Str(Cow<'a, str>),
    /// A dtype, function or other object, by the name that selects it.
    Symbol(Cow<'a, str>),
    /// A tuple.
    Tuple(Vec<Value<'a>>),
}

impl Value<'_> {
    /// # Safety
    /// `raw` must come from a bundle that outlives the value.
    pub(crate) unsafe fn read(raw: &sys::drydock_arg) -> Option<Self> {
        // SAFETY: the runtime has validated the value, and `kind` says which member is set.
        unsafe {
            let text = || String::from_utf8_lossy(items(raw.r#as.text.cast(), raw.size));
            Some(match raw.kind {
                sys::DRYDOCK_NONE => Self::None,
                sys::DRYDOCK_BOOL => Self::Bool(raw.r#as.u != 0),
                sys::DRYDOCK_INT => Self::Int(raw.r#as.i.into()),
                sys::DRYDOCK_UINT => Self::Int(raw.r#as.u.into()),
                sys::DRYDOCK_FLOAT => Self::Float(raw.r#as.f),
                sys::DRYDOCK_STRING => Self::Str(text()),
                sys::DRYDOCK_SYMBOL => Self::Symbol(text()),
                sys::DRYDOCK_TUPLE => Self::Tuple(
                    items(raw.r#as.items, raw.size).iter().map(|item| Self::read(item).unwrap_or(Self::None)).collect(),
                ),
                _ => return None,
            })
        }
    }
}

/// In C an empty array may be null.
pub(crate) unsafe fn items<'a, T>(first: *const T, count: u64) -> &'a [T] {
    match count {
        0 => &[],
        // SAFETY: the caller vouches for the array.
        _ => unsafe { slice::from_raw_parts(first, count as usize) },
    }
}

/// A conversion that fails gives the value back.
macro_rules! convert {
    ($pattern:pat => $converted:expr, for $($type:ty),*) => {$(
        impl<'a> TryFrom<Value<'a>> for $type {
            type Error = Value<'a>;

            fn try_from(value: Value<'a>) -> Result<Self, Value<'a>> {
                match &value {
                    $pattern => $converted,
                    _ => None,
                }
                .ok_or(value)
            }
        }
    )*};
}

convert!(Value::Int(number) => (*number).try_into().ok(), for i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
convert!(Value::Float(number) => Some(*number), for f64);
convert!(Value::Bool(truth) => Some(*truth), for bool);
convert!(Value::Str(text) | Value::Symbol(text) => Some(text.to_string()), for String);
