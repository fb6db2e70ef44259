//! What the code from `drydock export` is built on. A program has no need to call it.

use std::ffi::CStr;
use std::sync::OnceLock;

pub use crate::argument::list::Join;
use crate::ffi::check;
use crate::function::with_call_args;
use crate::kernel::dry_run;
use crate::{
    sys, Arg, Argument, Arguments, Error, ErrorKind, Function, Grid, Instance, Kernel, LaunchOption, Output, Result,
    Settings, Variant, Weights,
};

/// The value in `cell`, made at first use. A failure is not cached, so the next call tries again.
#[inline]
pub fn cached<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

/// [`Kernel::launch`], with a grid closure that takes what `constants` makes of the selected variant.
///
/// # Safety
/// The terms are those of [`Kernel::launch`].
#[inline]
pub unsafe fn launch<C>(
    kernel: &Kernel,
    settings: Settings<'_>,
    grid: impl Grid<C>,
    args: impl Arguments,
    constants: impl FnOnce(Variant) -> Result<C>,
) -> Result<()> {
    // SAFETY: the terms are the same.
    unsafe { kernel.launch_with(settings, grid, args, constants) }
}

/// Refuses unless `given` is the value that the argument was fixed at when the function was built.
#[inline]
pub fn check_fixed<'a>(function: &Function, name: &CStr, built: Arg<'_>, given: impl Into<Arg<'a>>) -> Result<()> {
    // SAFETY: the function keeps its bundle open, and the rest is borrowed for the call.
    check(unsafe { sys::drydock_check_fixed(function.raw, name.as_ptr(), built.0, given.into().0) })
}

#[inline]
fn measured<const N: usize>(
    function: &Function,
    settings: &Settings<'_>,
    inputs: &[Arg<'_>],
) -> Result<([Output; N], usize)> {
    let mut raw = [sys::drydock_output::ZERO; N];
    let workspace = function.measure_into(settings, inputs, &mut raw)?;
    Ok((raw.each_ref().map(Output::read), workspace))
}

/// [`Function::measure`], with no heap: the outputs, and the bytes of workspace.
#[inline]
pub fn measure<const N: usize>(
    function: &Function,
    settings: Settings<'_>,
    inputs: impl Arguments,
) -> Result<([Output; N], usize)> {
    dry_run(settings, inputs, |settings, inputs| measured(function, settings, inputs))
}

/// [`Function::call`], which also gives what [`measure`] does.
///
/// # Safety
/// The terms are those of [`Function::call`].
#[inline]
pub unsafe fn call<const N: usize>(
    function: &Function,
    settings: Settings<'_>,
    inputs: impl Arguments,
    outputs: impl Arguments,
    workspace: impl Argument,
) -> Result<([Output; N], usize)> {
    with_call_args(settings, inputs, outputs, workspace, |args| {
        let results = measured(function, args.settings, args.inputs)?;
        // SAFETY: the terms are the same.
        unsafe { function.queue(&args) }.map(|()| results)
    })
}

/// [`Weights::instance`], if they are those of the function's model.
pub fn instance(function: &Function, weights: &Weights) -> Result<Instance> {
    let (model, given) = (function.model()?, weights.model());
    if model.raw != given.raw {
        let (name, other) = (model.name(), given.name());
        let message = format!("these weights are for another model, {other}. Load them with {name}::Model::weights.");
        return Err(Error::new(ErrorKind::Usage, message));
    }
    weights.instance()
}

/// [`Instance::call`], which also gives what [`measure`] does.
///
/// # Safety
/// The terms are those of [`Instance::call`].
#[inline]
pub unsafe fn call_instance<const N: usize>(
    instance: &mut Instance,
    function: &Function,
    settings: Settings<'_>,
    inputs: impl Arguments,
    outputs: impl Arguments,
) -> Result<([Output; N], usize)> {
    with_call_args(settings, inputs, outputs, Arg::NONE, |args| {
        let results = measured(function, args.settings, args.inputs)?;
        // SAFETY: the terms are the same.
        unsafe { instance.queue(function, &args) }.map(|()| results)
    })
}

/// Calls with `own` added to the caller's options.
#[inline]
pub fn with_options<T>(settings: Settings<'_>, own: &[LaunchOption<'_>], call: impl FnOnce(Settings<'_>) -> T) -> T {
    const ON_STACK: usize = 32;
    let count = own.len() + settings.options.len();
    if settings.options.is_empty() {
        return call(settings.options(own));
    }
    if count > ON_STACK {
        return call(settings.options(&[own, settings.options].concat()));
    }
    let mut all = [settings.options[0]; ON_STACK];
    all.iter_mut().zip(own.iter().chain(settings.options)).for_each(|(slot, option)| *slot = *option);
    call(settings.options(&all[..count]))
}
