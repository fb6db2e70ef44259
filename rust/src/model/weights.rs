//! A model's weights on one device, and how they get there.

use std::ffi::c_int;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use crate::ffi::{device_number, filled, terminated};
use crate::model::named_tensor::Owner;
use crate::{sys, Model, NamedTensor, Result, Stream};

/// A model's weights and constants on one device. Clones and instances share them, and the last one frees them.
#[derive(Clone)]
pub struct Weights(pub(crate) Arc<Loaded>);

pub(crate) struct Loaded {
    pub raw: *mut sys::drydock_weights,
    model: Model,
    /// The caller's slices and context. Fields are dropped after `drop` has released the weights.
    _owners: Vec<Owner>,
}

// SAFETY: the runtime is thread-safe, and the weights are released only by their last owner.
unsafe impl Send for Loaded {}
// SAFETY: as above.
unsafe impl Sync for Loaded {}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: no handle is left, and the model keeps its bundle open.
        unsafe { sys::drydock_release_weights(self.raw) }
    }
}

/// Where a model's [`Weights`] go, and how. [`load`](Self::load) or [`bind`](Self::bind) then gives their source.
///
/// Both check every weight before they copy any, and return when the weights are ready for any stream.
#[derive(Clone, Debug)]
#[must_use = "nothing happens until `load` or `bind` is called"]
pub struct Loader<'a> {
    model: Model,
    stream: Stream<'a>,
    device: Option<usize>,
    flags: u64,
}

impl Model {
    /// Starts on weights for the context of a cudarc stream. Any other stream stands for the current context, or else
    /// for device 0.
    pub fn weights<'a>(&self, on: impl Into<Stream<'a>>) -> Loader<'a> {
        Loader { model: self.clone(), stream: on.into(), device: None, flags: 0 }
    }
}

impl Loader<'_> {
    /// Puts them on this device, whatever the stream.
    pub fn device(self, device: usize) -> Self {
        Self { device: Some(device), ..self }
    }

    /// Lets a weight be of another floating-point dtype than at the build, and converts it.
    pub fn convert(self) -> Self {
        Self { flags: self.flags | sys::DRYDOCK_CONVERT_WEIGHTS, ..self }
    }

    /// Reads a `.safetensors` file, the index of a sharded one, or a folder with either.
    pub fn load(self, path: impl AsRef<Path>) -> Result<Weights> {
        let (model, flags) = (self.model.raw, self.flags);
        self.finish(Vec::new(), |device| {
            // SAFETY: the path is terminated, and the model keeps its bundle open.
            terminated(path.as_ref().as_os_str().as_bytes(), |path| unsafe {
                filled(|raw| sys::drydock_load_weights(model, path, device, flags, raw))
            })
        })
    }

    /// Takes tensors by name, and ignores those that the model lacks. A model with only state takes `&[]`.
    pub fn bind(self, tensors: &[NamedTensor<'_>]) -> Result<Weights> {
        let (model, flags) = (self.model.raw, self.flags);
        let named = |one: &NamedTensor<'_>| sys::drydock_named_tensor { name: one.name.as_ptr(), tensor: one.raw };
        let list: Vec<_> = tensors.iter().map(named).collect();
        let owners = tensors.iter().filter_map(|one| one.owner.clone()).collect();
        // SAFETY: the runtime checks the lengths of slices, copies host memory now, and uses in place only device
        // memory, which has an owner or was vouched for.
        self.finish(owners, |device| unsafe {
            filled(|raw| sys::drydock_bind_weights(model, list.as_ptr(), list.len(), device, flags, raw))
        })
    }

    fn finish(
        self,
        mut owners: Vec<Owner>,
        make: impl FnOnce(c_int) -> Result<*mut sys::drydock_weights>,
    ) -> Result<Weights> {
        owners.extend(self.stream.context());
        self.stream.make_current()?;
        let raw = make(device_number(self.device)?)?;
        Ok(Weights(Arc::new(Loaded { raw, model: self.model, _owners: owners })))
    }
}

impl Weights {
    /// The model that they are for.
    pub fn model(&self) -> &Model {
        &self.0.model
    }
}

impl fmt::Debug for Weights {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Weights").field("model", &self.model().name()).finish_non_exhaustive()
    }
}
