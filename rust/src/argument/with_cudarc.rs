//! cudarc's streams and slices. Its guards wait for a slice's earlier uses when made, and record this one when dropped.

use std::sync::Arc;

use cudarc::driver::{
    CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, DeviceSlice, DriverError, SyncOnDrop,
    UnifiedSlice, UnifiedView, UnifiedViewMut,
};

use crate::argument::lend::{Held, Hold};
use crate::{sys, Arg, Argument, Buffer, BufferMut, Element, Error, ErrorKind, Ptr, Result, Settings, Stream};

impl<'a> From<&'a CudaStream> for Stream<'a> {
    #[inline]
    fn from(owner: &'a CudaStream) -> Self {
        // SAFETY: the borrow keeps the stream alive, and its context is made current before each use.
        let mut stream = unsafe { Self::from_raw(owner.cu_stream().cast()) };
        stream.owner = Some(owner);
        stream
    }
}

impl<'a> From<&'a Arc<CudaStream>> for Stream<'a> {
    #[inline]
    fn from(owner: &'a Arc<CudaStream>) -> Self {
        Self::from(&**owner)
    }
}

impl From<DriverError> for Error {
    #[cold]
    fn from(error: DriverError) -> Self {
        Self::new(ErrorKind::Driver, format!("a call by cudarc failed with {:?} ({})", error.0, error.0 as u32))
    }
}

pub struct Guarded<'s> {
    arg: Arg<'s>,
    _guard: SyncOnDrop<'s>,
}

impl Held for Guarded<'_> {
    #[inline]
    fn arg(&mut self) -> Arg<'_> {
        self.arg
    }
}

impl<'s> Guarded<'s> {
    /// Naming the device spares the runtime a question to the driver.
    #[inline]
    fn new<T: Element>((address, guard): (u64, SyncOnDrop<'s>), bytes: Option<usize>, device: Option<usize>) -> Self {
        let mut arg = Arg::from(bytes.map_or(Ptr::<T>::new(address), |bytes| Ptr::sized(address, bytes)));
        if let Some(device) = device.and_then(|device| device.try_into().ok()) {
            (arg.0.memory, arg.0.device) = (sys::DRYDOCK_MEMORY_CUDA, device);
        }
        Self { arg, _guard: guard }
    }
}

/// The runtime would follow a slice to its device, and there the stream and its events would order nothing.
#[inline]
fn stream_for<'s>(device: Option<usize>, settings: &Settings<'s>) -> Result<&'s CudaStream> {
    let stream = settings.stream.owner.ok_or_else(|| {
        Error::new(ErrorKind::Usage, "a cudarc slice needs a cudarc stream to track its use. Pass one, or a Ptr.")
    })?;
    match device {
        Some(device) if device != stream.context().ordinal() && settings.flags & sys::DRYDOCK_ALLOW_PEERS == 0 => {
            Err(elsewhere(device, stream.context().ordinal()))
        }
        _ => Ok(stream),
    }
}

#[cold]
fn elsewhere(slice: usize, stream: usize) -> Error {
    let message =
        format!("a slice is on device {slice}, but the stream is on device {stream}. Move it, or allow peers.");
    Error::new(ErrorKind::Refused, message)
}

macro_rules! buffers {
    ($address:path, on_one_device: $on_one_device:literal, $($type:ty),*) => {$(
        impl<T: Element> Buffer<T::Dtype> for $type {}
        impl<T: Element> Argument for $type {}
        impl<T: Element> Hold for $type {
            type Held<'s> = Guarded<'s> where Self: 's;

            #[inline]
            fn hold<'s>(self, settings: &Settings<'s>) -> Result<Guarded<'s>> where Self: 's {
                let device = $on_one_device.then(|| DeviceSlice::stream(&*self).context().ordinal());
                let bytes = settings.has_lengths.then(|| DeviceSlice::num_bytes(&*self));
                Ok(Guarded::new::<T>($address(self, stream_for(device, settings)?), bytes, device))
            }
        }
    )*};
}

buffers!(DevicePtr::device_ptr, on_one_device: true, &CudaSlice<T>, &CudaView<'_, T>, &CudaViewMut<'_, T>);
buffers!(DevicePtrMut::device_ptr_mut, on_one_device: true, &mut CudaSlice<T>, &mut CudaViewMut<'_, T>);
buffers!(DevicePtr::device_ptr, on_one_device: false, &UnifiedSlice<T>, &UnifiedView<'_, T>, &UnifiedViewMut<'_, T>);
buffers!(DevicePtrMut::device_ptr_mut, on_one_device: false, &mut UnifiedSlice<T>, &mut UnifiedViewMut<'_, T>);

impl<T: Element> BufferMut<T::Dtype> for &mut CudaSlice<T> {}
impl<T: Element> BufferMut<T::Dtype> for &mut CudaViewMut<'_, T> {}
impl<T: Element> BufferMut<T::Dtype> for &mut UnifiedSlice<T> {}
impl<T: Element> BufferMut<T::Dtype> for &mut UnifiedViewMut<'_, T> {}
