//! The one error type.

use std::fmt;

use crate::{ffi, sys};

/// The result of everything here that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a caller may want to act on. The message has the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A malformed name, argument or setting.
    Usage,
    /// A file cannot be read.
    Io,
    /// Not a bundle, or a damaged one.
    Damaged,
    /// The bundle needs a later version of this crate.
    TooNew,
    /// No kernel, function or constant has that name, several kernels have, or the function has no model.
    NotFound,
    /// No variant is right for the call. Nothing was launched.
    Refused,
    /// There is no GPU driver, or no device.
    NoDriver,
    /// Nothing was built that this device and driver can run.
    Target,
    /// A driver call failed.
    Driver,
    /// Host or device memory ran out.
    Memory,
    /// The caller's [`Allocator`](crate::Allocator) panicked.
    Allocator,
    /// In a build script, the `drydock` command is missing or failed.
    Build,
    /// A weight is missing or is not as the model was built, or its file is damaged.
    Weights,
    /// An earlier call of the instance met a bad index on the GPU.
    Fault,
}

/// A failure whose message names the cause and the remedy.
#[derive(Clone)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    /// The runtime's last failure on this thread.
    #[cold]
    pub(crate) fn last(status: i32) -> Self {
        let kind = match status {
            sys::DRYDOCK_ERROR_IO => ErrorKind::Io,
            sys::DRYDOCK_ERROR_DAMAGED => ErrorKind::Damaged,
            sys::DRYDOCK_ERROR_TOO_NEW => ErrorKind::TooNew,
            sys::DRYDOCK_ERROR_NOT_FOUND => ErrorKind::NotFound,
            sys::DRYDOCK_ERROR_REFUSED => ErrorKind::Refused,
            sys::DRYDOCK_ERROR_NO_DRIVER => ErrorKind::NoDriver,
            sys::DRYDOCK_ERROR_TARGET => ErrorKind::Target,
            sys::DRYDOCK_ERROR_DRIVER => ErrorKind::Driver,
            sys::DRYDOCK_ERROR_MEMORY => ErrorKind::Memory,
            sys::DRYDOCK_ERROR_WEIGHTS => ErrorKind::Weights,
            sys::DRYDOCK_ERROR_FAULT => ErrorKind::Fault,
            sys::DRYDOCK_ERROR_USAGE => ErrorKind::Usage,
            _ => ErrorKind::TooNew,
        };
        // SAFETY: the message is terminated, and is copied before this thread can fail again.
        Self::new(kind, unsafe { ffi::text(sys::drydock_last_error()) })
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0 .0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0 .1)
    }
}

// `main` prints its error with Debug, so a message of several lines must not be escaped.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{self} ({:?})", self.kind())
    }
}

impl std::error::Error for Error {}
