//! All that a launch takes besides its grid and arguments.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::{fmt, ptr};

use crate::ffi::terminated;
use crate::{allocator, sys, Allocator, Arg, Result, Stream};

/// One of Triton's options, such as `num_warps=8`. It selects among the variants that were built.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct LaunchOption<'a>(sys::drydock_option, PhantomData<&'a ()>);

// SAFETY: it holds only a shared borrow of the name, and an `Arg`.
unsafe impl Send for LaunchOption<'_> {}
// SAFETY: as above.
unsafe impl Sync for LaunchOption<'_> {}

impl<'a> LaunchOption<'a> {
    /// For example `LaunchOption::new(c"num_warps", 8)`.
    #[inline]
    pub fn new(name: &'a CStr, value: impl Into<Arg<'a>>) -> Self {
        Self(sys::drydock_option { name: name.as_ptr(), value: value.into().0 }, PhantomData)
    }
}

impl fmt::Debug for LaunchOption<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: the name is borrowed from a `CStr`.
        formatter.debug_tuple("LaunchOption").field(&unsafe { CStr::from_ptr(self.0.name) }).finish()
    }
}

/// A stream, with options and a scratch allocator. Where neither is needed, pass the stream itself.
#[derive(Clone, Copy)]
#[must_use]
pub struct Settings<'a> {
    pub(crate) stream: Stream<'a>,
    pub(crate) flags: u64,
    pub(crate) options: &'a [LaunchOption<'a>],
    /// Whether slices give their lengths, which only a function can check.
    pub(crate) has_lengths: bool,
    allocator: Option<&'a dyn Allocator>,
    target: Option<&'a str>,
}

impl<'a> Settings<'a> {
    /// For a launch on this stream.
    #[inline]
    pub fn on(stream: impl Into<Stream<'a>>) -> Self {
        Self { stream: stream.into(), flags: 0, options: &[], has_lengths: false, allocator: None, target: None }
    }

    /// For selecting, explaining and measuring on one target, with no driver. A launch refuses it.
    pub fn for_target(target: &'a str) -> Self {
        Self { target: Some(target), ..Self::on(Stream::DEFAULT) }
    }

    /// Sets the options. One that is left out means the config's value or its default. If it only tunes the kernel, as
    /// `num_warps` does, it may also mean the only one built.
    #[inline]
    pub fn options(self, options: &'a [LaunchOption<'a>]) -> Self {
        Self { options, ..self }
    }

    /// Takes scratch memory from `allocator`, in place of the driver's stream-ordered one.
    #[inline]
    pub fn allocator(self, allocator: &'a dyn Allocator) -> Self {
        Self { allocator: Some(allocator), ..self }
    }

    /// Lets pointers lie on other devices. The current context launches.
    #[inline]
    pub fn allow_peers(self) -> Self {
        Self { flags: self.flags | sys::DRYDOCK_ALLOW_PEERS, ..self }
    }

    /// Says that the caller has done what the autotune config's `pre_hook` does.
    #[inline]
    pub fn skip_pre_hook(self) -> Self {
        Self { flags: self.flags | sys::DRYDOCK_SKIP_PRE_HOOK, ..self }
    }

    #[inline]
    pub(crate) fn with_lengths(mut self) -> Self {
        self.has_lengths = true;
        self
    }

    #[inline]
    pub(crate) fn with_raw<T>(&self, call: impl FnOnce(&sys::drydock_settings) -> Result<T>) -> Result<T> {
        let raw = sys::drydock_settings {
            options: self.options.as_ptr().cast(),
            option_count: self.options.len(),
            allocator: ptr::null(),
            target: ptr::null(),
            flags: self.flags,
            other_streams: ptr::null(),
            other_stream_count: 0,
            reserved: [0; 1],
        };
        match (self.target, self.allocator) {
            (None, None) => call(&raw),
            (Some(target), _) => terminated(target.as_bytes(), |target| call(&sys::drydock_settings { target, ..raw })),
            (None, Some(callers)) => {
                allocator::lend(callers, self.stream, |allocator| call(&sys::drydock_settings { allocator, ..raw }))
            }
        }
    }
}

impl<'a, S: Into<Stream<'a>>> From<S> for Settings<'a> {
    #[inline]
    fn from(stream: S) -> Self {
        Self::on(stream)
    }
}

impl fmt::Debug for Settings<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Settings");
        fields.field("stream", &self.stream).field("options", &self.options).field("target", &self.target);
        fields.finish_non_exhaustive()
    }
}
