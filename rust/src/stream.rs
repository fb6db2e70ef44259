//! The stream that a launch is queued on.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;

use crate::Result;

/// A CUDA or HIP stream. With the feature `cudarc`, a `&CudaStream` or `&Arc<CudaStream>` converts to one.
#[derive(Clone, Copy, Debug)]
pub struct Stream<'a> {
    raw: *mut c_void,
    #[cfg(feature = "cudarc")]
    pub(crate) owner: Option<&'a cudarc::driver::CudaStream>,
    lifetime: PhantomData<&'a ()>,
}

// SAFETY: the drivers' handles may be used from any thread.
unsafe impl Send for Stream<'_> {}
// SAFETY: as above.
unsafe impl Sync for Stream<'_> {}

impl Stream<'_> {
    /// The default stream of the device that the arguments are on.
    // SAFETY: null is always a stream.
    pub const DEFAULT: Self = unsafe { Self::from_raw(ptr::null_mut()) };

    /// From a `CUstream` or `hipStream_t`.
    ///
    /// # Safety
    /// The stream must exist whenever the result is used. It must belong to the current context if that is on the
    /// arguments' device, and otherwise to that device's primary context.
    #[inline]
    pub const unsafe fn from_raw(raw: *mut c_void) -> Self {
        Self {
            raw,
            #[cfg(feature = "cudarc")]
            owner: None,
            lifetime: PhantomData,
        }
    }

    /// The `CUstream` or `hipStream_t`.
    #[inline]
    pub const fn as_raw(&self) -> *mut c_void {
        self.raw
    }

    /// What keeps a cudarc stream's context alive.
    pub(crate) fn context(&self) -> Option<Arc<dyn Send + Sync>> {
        #[cfg(feature = "cudarc")]
        if let Some(stream) = self.owner {
            return Some(stream.context().clone());
        }
        None
    }

    /// Binds a cudarc stream's context, as cudarc does before each call. That also reports a wait that failed.
    #[inline]
    pub(crate) fn make_current(&self) -> Result<()> {
        #[cfg(feature = "cudarc")]
        if let Some(stream) = self.owner {
            stream.context().bind_to_thread()?;
        }
        Ok(())
    }
}
