//! A weight that the program already has in memory.

use std::ffi::CString;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crate::ffi::holds_nul;
use crate::{sys, Arg, Element, Ptr, Result, Tensor};

/// Whatever must stay alive for as long as some weights do.
pub(crate) type Owner = Arc<dyn Send + Sync>;

/// A tensor under its `state_dict` name, for [`Loader::bind`](crate::Loader::bind).
///
/// [`Weights`](crate::Weights) borrow nothing: they copy host memory, and share the ownership of device memory.
#[derive(Clone)]
pub struct NamedTensor<'a> {
    pub(crate) name: CString,
    pub(crate) raw: sys::drydock_tensor,
    pub(crate) owner: Option<Owner>,
    host: PhantomData<&'a [u8]>,
}

// SAFETY: it holds only numbers, an owner, and a shared borrow of elements that are plain bits.
unsafe impl Send for NamedTensor<'_> {}
// SAFETY: as above.
unsafe impl Sync for NamedTensor<'_> {}

impl<'a> NamedTensor<'a> {
    /// Host memory, which is copied.
    pub fn on_host<T: Element, const RANK: usize>(name: &str, tensor: Tensor<&'a [T], RANK>) -> Result<Self> {
        let slice = tensor.buffer;
        let mut data = Arg::from(Ptr::<T>::sized(slice.as_ptr().expose_provenance() as u64, size_of_val(slice)));
        data.0.memory = sys::DRYDOCK_MEMORY_HOST;
        Self::new(name, tensor.raw(data), None)
    }

    /// A slice, which the weights keep, and use where it lies if it is as at the build. This waits for its last write.
    #[cfg(feature = "cudarc")]
    pub fn on_device<T: Element + 'static, const RANK: usize>(
        name: &str,
        tensor: Tensor<Arc<cudarc::driver::CudaSlice<T>>, RANK>,
    ) -> Result<Self> {
        let (slice, stream) = (&*tensor.buffer, tensor.buffer.stream());
        // Nothing safe can write a slice that is shared, so no later call has to wait for it.
        let (address, _guard) = cudarc::driver::DevicePtr::device_ptr(slice, stream);
        stream.synchronize()?;
        let data = Ptr::<T>::sized(address, slice.num_bytes());
        Self::new(name, tensor.raw(data.into()), Some(tensor.buffer.clone()))
    }

    /// Memory that the caller manages, which is used where it lies if it is on the device and as at the build.
    ///
    /// # Safety
    /// The memory must be large enough, and the work that writes it must have finished. It must stay allocated and
    /// unchanged until the weights that are bound to it, their clones and their instances have all been dropped.
    pub unsafe fn from_ptr<T: Element, const RANK: usize>(name: &str, tensor: Tensor<Ptr<T>, RANK>) -> Result<Self> {
        Self::new(name, tensor.raw(tensor.buffer.into()), None)
    }

    fn new(name: &str, raw: sys::drydock_tensor, owner: Option<Owner>) -> Result<Self> {
        let name = CString::new(name).map_err(|_| holds_nul(name.as_bytes()))?;
        Ok(Self { name, raw, owner, host: PhantomData })
    }
}

impl fmt::Debug for NamedTensor<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("NamedTensor").field(&self.name).finish()
    }
}
