//! Opening a bundle, and keeping it open while any handle needs it.

use std::borrow::Cow;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use crate::ffi::{filled, terminated};
use crate::{sys, Error, ErrorKind, Function, Kernel, Model, Result};

/// An open `.dock` file. Clones share it, and each handle that comes from it keeps it open.
///
/// Any bytes are safe to open and inspect. Dropping the last handle frees the host's memory but leaves the GPU code
/// loaded until its context ends, since a queued launch or a graph may still need it. See [`Bundle::unload`].
#[derive(Clone)]
pub struct Bundle(Arc<Opened>);

struct Opened {
    raw: *mut sys::drydock_bundle,
    unload: bool,
    /// The runtime borrows these until it closes.
    _bytes: Cow<'static, [u8]>,
}

// SAFETY: the runtime is thread-safe, and the bundle is closed only by its last owner.
unsafe impl Send for Opened {}
// SAFETY: as above.
unsafe impl Sync for Opened {}

impl Drop for Opened {
    fn drop(&mut self) {
        // SAFETY: no handle is left, and whoever set `unload` vouched for the GPU.
        unsafe {
            match self.unload {
                true => sys::drydock_close(self.raw),
                false => sys::drydock_abandon(self.raw),
            }
        }
    }
}

impl Bundle {
    /// Opens a file. Only its index is read now.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref().as_os_str().as_bytes();
        // SAFETY: the path is terminated.
        let raw = terminated(path, |path| unsafe { filled(|raw| sys::drydock_open(path, raw)) })?;
        Ok(Self(Arc::new(Opened { raw, unload: false, _bytes: Cow::Borrowed(&[]) })))
    }

    /// Opens a `Vec<u8>` or a `&'static [u8]`, without copying it.
    pub fn from_bytes(bytes: impl Into<Cow<'static, [u8]>>) -> Result<Self> {
        let bytes = bytes.into();
        // SAFETY: the bytes stay where they are until the bundle is closed.
        let raw = unsafe { filled(|raw| sys::drydock_open_memory(bytes.as_ptr().cast(), bytes.len(), raw)) }?;
        Ok(Self(Arc::new(Opened { raw, unload: false, _bytes: bytes })))
    }

    /// Finds a kernel by its Python name or, where kernels share one, by `name@id` with any prefix of the id.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        // SAFETY: the name is terminated, and the kernel is this bundle's.
        terminated(name.as_bytes(), |name| unsafe {
            Kernel::new(self, filled(|raw| sys::drydock_find_kernel(self.0.raw, name, raw))?)
        })
    }

    /// Every kernel, each read when its turn comes.
    pub fn kernels(&self) -> impl ExactSizeIterator<Item = Result<Kernel>> + '_ {
        // SAFETY: the bundle is open.
        let count = unsafe { sys::drydock_kernel_count(self.0.raw) };
        // SAFETY: the kernel is this bundle's.
        (0..count).map(|at| unsafe { Kernel::new(self, filled(|raw| sys::drydock_kernel_at(self.0.raw, at, raw))?) })
    }

    /// Finds a function by the name that it was declared under.
    pub fn function(&self, name: &str) -> Result<Function> {
        // SAFETY: the name is terminated, and the function is this bundle's.
        terminated(name.as_bytes(), |name| unsafe {
            Function::new(self, filled(|raw| sys::drydock_find_function(self.0.raw, name, raw))?)
        })
    }

    /// Every function, each read when its turn comes.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = Result<Function>> + '_ {
        // SAFETY: the bundle is open.
        let count = unsafe { sys::drydock_function_count(self.0.raw) };
        // SAFETY: the function is this bundle's.
        (0..count)
            .map(|at| unsafe { Function::new(self, filled(|raw| sys::drydock_function_at(self.0.raw, at, raw))?) })
    }

    /// Every model, each read when its turn comes. [`Function::model`] finds that of one function.
    pub fn models(&self) -> impl ExactSizeIterator<Item = Result<Model>> + '_ {
        // SAFETY: the bundle is open.
        let count = unsafe { sys::drydock_model_count(self.0.raw) };
        // SAFETY: the model is this bundle's.
        (0..count).map(|at| unsafe { Model::new(self, filled(|raw| sys::drydock_model_at(self.0.raw, at, raw))?) })
    }

    /// Closes the bundle and unloads its GPU code. Fails, and only drops this handle, if another is alive.
    ///
    /// # Safety
    /// Every launch from this bundle must have finished, and no graph that holds one may run again.
    pub unsafe fn unload(self) -> Result<()> {
        let in_use = || Error::new(ErrorKind::Usage, "the bundle is in use. Drop its clones and all its handles.");
        let mut opened = Arc::into_inner(self.0).ok_or_else(in_use)?;
        opened.unload = true;
        drop(opened);
        Ok(())
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Bundle").field("kernels", &self.kernels().len()).finish()
    }
}
