//! Statuses, out-parameters and strings across the C boundary.

use std::borrow::Cow;
use std::ffi::{c_char, c_int, CStr};
use std::mem::MaybeUninit;

use crate::{sys, Error, ErrorKind, Result};

#[inline]
pub fn check(status: i32) -> Result<()> {
    match status {
        sys::DRYDOCK_OK => Ok(()),
        _ => Err(Error::last(status)),
    }
}

/// # Safety
/// `call` must fill in its argument whenever it succeeds.
#[inline]
pub unsafe fn filled<T>(call: impl FnOnce(*mut T) -> i32) -> Result<T> {
    let mut value = MaybeUninit::uninit();
    check(call(value.as_mut_ptr()))?;
    // SAFETY: the call succeeded.
    Ok(unsafe { value.assume_init() })
}

/// `None` stands for the current context's device, or else for device 0.
pub fn device_number(device: Option<usize>) -> Result<c_int> {
    device.map_or(Ok(-1), |device| {
        c_int::try_from(device).map_err(|_| Error::new(ErrorKind::Usage, format!("there is no device {device}")))
    })
}

/// A damaged bundle can hold any bytes, so invalid UTF-8 is replaced.
///
/// # Safety
/// `pointer` must be a terminated string that lasts for `'a`.
pub unsafe fn text<'a>(pointer: *const c_char) -> Cow<'a, str> {
    // SAFETY: by the caller's promise.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy()
}

#[cold]
pub fn holds_nul(bytes: &[u8]) -> Error {
    Error::new(ErrorKind::Usage, format!("{:?} holds a NUL, which no name or path can", String::from_utf8_lossy(bytes)))
}

/// Lends a terminated copy of `bytes`, which is on the stack for any ordinary name.
pub fn terminated<T>(bytes: &[u8], use_it: impl FnOnce(*const c_char) -> Result<T>) -> Result<T> {
    if bytes.contains(&0) {
        return Err(holds_nul(bytes));
    }
    let mut buffer = [0; 128];
    if bytes.len() >= buffer.len() {
        return use_it([bytes, &[0]].concat().as_ptr().cast());
    }
    buffer[..bytes.len()].copy_from_slice(bytes);
    use_it(buffer.as_ptr().cast())
}
