//! A model that is ready to run.

use std::fmt;

use crate::ffi::{check, filled};
use crate::function::{with_call_args, CallArgs};
use crate::{sys, Arg, Arguments, Function, Result, Settings, Stream, Weights};

/// [`Weights`], with state, a workspace and graphs of its own. Dropping it waits for its calls to finish.
///
/// Its calls run in the order in which they were made, whatever their streams. For calls that run side by side, make
/// several instances.
pub struct Instance {
    raw: *mut sys::drydock_instance,
    weights: Weights,
}

// SAFETY: the runtime is thread-safe.
unsafe impl Send for Instance {}
// SAFETY: as above.
unsafe impl Sync for Instance {}

impl Weights {
    /// Makes an instance whose state has its initial value.
    pub fn instance(&self) -> Result<Instance> {
        // SAFETY: the weights are alive, and keep their bundle open.
        let raw = unsafe { filled(|raw| sys::drydock_create_instance(self.0.raw, raw)) }?;
        Ok(Instance { raw, weights: self.clone() })
    }
}

impl Instance {
    /// As [`Function::call`], for any function of this model or of none. The instance supplies the workspace.
    ///
    /// [`Function::measure`] gives the sizes of the outputs. Sizes that repeat are replayed as a graph. A warm call
    /// allocates nothing and never waits.
    ///
    /// # Safety
    /// The terms are those of [`Function::call`]. The model's own kernels check their indices, but a Triton kernel
    /// that it launches may not.
    #[inline]
    pub unsafe fn call<'a>(
        &mut self,
        function: &Function,
        on: impl Into<Settings<'a>>,
        inputs: impl Arguments,
        outputs: impl Arguments,
    ) -> Result<()> {
        // SAFETY: the terms are the same.
        with_call_args(on.into(), inputs, outputs, Arg::NONE, |args| unsafe { self.queue(function, &args) })
    }

    /// # Safety
    /// The terms are those of [`call`](Self::call).
    #[inline]
    pub(crate) unsafe fn queue(&mut self, function: &Function, args: &CallArgs<'_>) -> Result<()> {
        let CallArgs { settings, inputs, outputs, .. } = args;
        settings.stream.make_current()?;
        let (ins, outs, stream) = (inputs.as_ptr().cast(), outputs.as_ptr().cast(), settings.stream.as_raw());
        let (instance, function) = (self.raw, function.raw);
        // SAFETY: `Arg` is a valid `drydock_arg`, and the caller vouches for the kernels.
        settings.with_raw(|raw| unsafe {
            check(sys::drydock_call_instance(instance, function, ins, inputs.len(), outs, outputs.len(), stream, raw))
        })
    }

    /// Queues the return of all state to its initial value.
    pub fn reset<'a>(&mut self, on: impl Into<Stream<'a>>) -> Result<()> {
        let stream = on.into();
        stream.make_current()?;
        // SAFETY: the instance is alive, and only its own memory is written.
        check(unsafe { sys::drydock_reset_instance(self.raw, stream.as_raw()) })
    }

    /// Waits for the calls to finish.
    ///
    /// A call that met a bad index has filled its results with NaN or -1. That is reported once, as
    /// [`ErrorKind::Fault`](crate::ErrorKind::Fault): from here or, in place of running, from a later call.
    pub fn synchronize(&mut self) -> Result<()> {
        // SAFETY: the instance is alive.
        check(unsafe { sys::drydock_synchronize_instance(self.raw) })
    }

    /// The weights that it shares.
    pub fn weights(&self) -> &Weights {
        &self.weights
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: this is its only owner, and the weights go only once the calls have finished.
        unsafe { sys::drydock_free_instance(self.raw) }
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Instance").field("model", &self.weights.model().name()).finish_non_exhaustive()
    }
}
