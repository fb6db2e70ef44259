//! A function's tensor input.

use crate::argument::lend::{widened, Held, Hold};
use crate::{sys, Arg, Argument, Result, Settings};

/// A [`Buffer`](crate::Buffer) with a shape, as a [`Function`](crate::Function) takes it. The rank is at most 8.
///
/// Dimensions run outermost first, and strides count elements. A slice that is too short for them is refused.
#[derive(Clone, Copy, Debug)]
pub struct Tensor<B, const RANK: usize> {
    pub(crate) buffer: B,
    shape: [usize; RANK],
    strides: [usize; RANK],
}

impl<B, const RANK: usize> Tensor<B, RANK> {
    /// A contiguous tensor.
    #[inline]
    pub fn new(buffer: B, shape: [usize; RANK]) -> Self {
        let (mut strides, mut stride) = ([0; RANK], 1_usize);
        for (slot, size) in strides.iter_mut().zip(shape).rev() {
            (*slot, stride) = (stride, stride.saturating_mul(size));
        }
        Self { buffer, shape, strides }
    }

    /// The strides must be as the function was declared.
    #[inline]
    pub fn strided(buffer: B, shape: [usize; RANK], strides: [usize; RANK]) -> Self {
        Self { buffer, shape, strides }
    }

    #[inline]
    pub(crate) fn raw(&self, data: Arg<'_>) -> sys::drydock_tensor {
        let (shape, strides) = (widened(self.shape), widened(self.strides));
        sys::drydock_tensor { data: data.0, rank: RANK as u64, shape, strides }
    }
}

pub struct HeldTensor<H>(H, sys::drydock_tensor);

impl<H: Held> Held for HeldTensor<H> {
    #[inline]
    fn arg(&mut self) -> Arg<'_> {
        self.1.data = self.0.arg().0;
        Arg::new(sys::DRYDOCK_TENSOR, sys::payload { tensor: &self.1 }, 0)
    }
}

impl<B: Argument, const RANK: usize> Argument for Tensor<B, RANK> {}
impl<B: Argument, const RANK: usize> Hold for Tensor<B, RANK> {
    type Held<'s>
        = HeldTensor<B::Held<'s>>
    where
        Self: 's;

    #[inline]
    fn hold<'s>(self, settings: &Settings<'s>) -> Result<Self::Held<'s>>
    where
        Self: 's,
    {
        let raw = self.raw(Arg::OMITTED);
        Ok(HeldTensor(self.buffer.hold(settings)?, raw))
    }
}
