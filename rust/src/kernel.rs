//! A kernel: what it declares, which variant a call gets, and the launch.

use std::borrow::Cow;
use std::fmt;
use std::mem::ManuallyDrop;

use crate::argument::lend::HeldList;
use crate::ffi::{check, device_number, filled, text};
use crate::{sys, Arg, Arguments, Bundle, Grid, Result, Settings, Value, Variant};

/// One `@triton.jit` function, with every variant that was built of it.
#[derive(Clone)]
pub struct Kernel {
    bundle: Bundle,
    raw: *const sys::drydock_kernel,
    name: *const std::ffi::c_char,
    id: *const std::ffi::c_char,
    argument_count: usize,
    variant_count: usize,
}

// SAFETY: the runtime is thread-safe, and the pointers belong to `bundle`.
unsafe impl Send for Kernel {}
// SAFETY: as above.
unsafe impl Sync for Kernel {}

/// An argument as the Python function declares it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ArgumentInfo<'a> {
    /// Its name in Python.
    pub name: Cow<'a, str>,
    /// Its declared default.
    pub default: Option<Value<'a>>,
    /// Whether it is a `tl.constexpr`.
    pub constexpr: bool,
    /// Whether a heuristic set it. A caller must always pass such an argument.
    pub computed: bool,
    /// Whether Python takes it by keyword only. In Rust it is passed by position like any other.
    pub keyword_only: bool,
    /// Whether it is `*args`, which is passed as one tuple.
    pub variadic: bool,
}

impl Kernel {
    /// # Safety
    /// `raw` must be a kernel of `bundle`.
    pub(crate) unsafe fn new(bundle: &Bundle, raw: *const sys::drydock_kernel) -> Result<Self> {
        // SAFETY: by the caller's promise.
        let sys::drydock_kernel_info { name, id, argument_count, variant_count, .. } =
            unsafe { filled(|info| sys::drydock_describe_kernel(raw, info)) }?;
        Ok(Self { bundle: bundle.clone(), raw, name, id, argument_count, variant_count })
    }

    /// Its name in Python.
    pub fn name(&self) -> Cow<'_, str> {
        // SAFETY: the string belongs to the bundle.
        unsafe { text(self.name) }
    }

    /// The hash of its source and of all that the source reaches.
    pub fn id(&self) -> Cow<'_, str> {
        // SAFETY: the string belongs to the bundle.
        unsafe { text(self.id) }
    }

    /// Its arguments in declared order, constexprs included.
    pub fn arguments(&self) -> Result<Vec<ArgumentInfo<'_>>> {
        // SAFETY: the name and the default belong to the bundle.
        let describe = |index| unsafe {
            let info = filled(|info| sys::drydock_describe_argument(self.raw, index, info))?;
            Ok(ArgumentInfo {
                name: text(info.name),
                default: Value::read(&info.default_value),
                constexpr: info.flags & sys::DRYDOCK_CONSTEXPR != 0,
                computed: info.flags & sys::DRYDOCK_COMPUTED != 0,
                keyword_only: info.flags & sys::DRYDOCK_KEYWORD_ONLY != 0,
                variadic: info.flags & sys::DRYDOCK_VARIADIC != 0,
            })
        };
        (0..self.argument_count).map(describe).collect()
    }

    /// Its variants, in the order in which they are tried.
    pub fn variants(&self) -> Result<Vec<Variant>> {
        // SAFETY: the variant belongs to the bundle.
        let variant = |index| unsafe {
            Ok(Variant::new(&self.bundle, filled(|raw| sys::drydock_variant_at(self.raw, index, raw))?))
        };
        (0..self.variant_count).map(variant).collect()
    }

    /// Loads now every variant that a device can run, where a first launch would otherwise do it.
    /// `None` is the current context's device, or device 0 if there is no context.
    ///
    /// The driver parses the binaries, so preload only a bundle that you would launch.
    pub fn preload(&self, device: Option<usize>) -> Result<()> {
        let device = device_number(device)?;
        // SAFETY: the kernel is alive.
        check(unsafe { sys::drydock_preload(self.raw, device) })
    }

    /// Queues the most specific variant whose guards all hold, or refuses the call and says why.
    ///
    /// `on` is a stream or [`Settings`]. `grid` counts programs, as in Python's `kernel[grid]`. `args` are in declared
    /// order, constexprs included; any left off the end are [omitted](Arg::OMITTED). A warm launch allocates nothing.
    ///
    /// # Safety
    /// The runtime checks dtypes, alignment, constants and devices. It cannot check the rest:
    ///
    /// - The bundle's GPU code is trusted.
    /// - With this grid and these arguments, the kernel touches only the memory that it was given, and leaves only
    ///   valid values there.
    /// - Each cudarc slice that the kernel writes is passed as `&mut`.
    /// - Memory behind a [`Ptr`](crate::Ptr) or from an [`Allocator`](crate::Allocator) stays allocated until the
    ///   kernel has run, and nothing races with the kernel for it. cudarc's event tracking sees to that for slices,
    ///   unless it was turned off.
    #[inline]
    pub unsafe fn launch<'a>(
        &self,
        on: impl Into<Settings<'a>>,
        grid: impl Grid<Variant>,
        args: impl Arguments,
    ) -> Result<()> {
        // SAFETY: the terms are the same.
        unsafe { self.launch_with(on.into(), grid, args, Ok) }
    }

    /// `constants` makes what a grid closure takes.
    #[inline]
    pub(crate) unsafe fn launch_with<C>(
        &self,
        settings: Settings<'_>,
        grid: impl Grid<C>,
        args: impl Arguments,
        constants: impl FnOnce(Variant) -> Result<C>,
    ) -> Result<()> {
        // Dropped after the launch is queued, which is when cudarc must record its events.
        let mut held = Default::default();
        args.hold_in(&mut held, &settings)?;
        held.with_args(|args| {
            let [x, y, z] = grid.resolve(|| constants(self.select_for(&settings, args)?))?;
            settings.stream.make_current()?;
            settings.with_raw(|raw| {
                let (grid, stream) = (sys::drydock_grid { x, y, z }, settings.stream.as_raw());
                // SAFETY: `Arg` is a valid `drydock_arg`, and the caller vouches for the kernel.
                check(unsafe { sys::drydock_launch(self.raw, grid, args.as_ptr().cast(), args.len(), stream, raw) })
            })
        })
    }

    /// The variant that [`launch`](Self::launch) would run. With [`Settings::for_target`] it needs no driver.
    pub fn select<'a>(&self, on: impl Into<Settings<'a>>, args: impl Arguments) -> Result<Variant> {
        dry_run(on.into(), args, |settings, args| self.select_for(settings, args))
    }

    /// Says which variant [`launch`](Self::launch) would run, and why no more specific one does.
    pub fn explain<'a>(&self, on: impl Into<Settings<'a>>, args: impl Arguments) -> Result<String> {
        let mut buffer = vec![0; 64 * 1024];
        dry_run(on.into(), args, |settings, args| {
            settings.stream.make_current()?;
            // SAFETY: the runtime terminates what it writes, within the capacity.
            settings.with_raw(|raw| unsafe {
                let (items, out) = (args.as_ptr().cast(), buffer.as_mut_ptr());
                check(sys::drydock_explain(self.raw, items, args.len(), raw, out, buffer.len()))?;
                Ok(text(out).into_owned())
            })
        })
    }

    fn select_for(&self, settings: &Settings<'_>, args: &[Arg<'_>]) -> Result<Variant> {
        settings.stream.make_current()?;
        // SAFETY: `Arg` is a valid `drydock_arg`, and the variant belongs to the bundle.
        settings.with_raw(|raw| unsafe {
            let variant = filled(|out| sys::drydock_select(self.raw, args.as_ptr().cast(), args.len(), raw, out))?;
            Ok(Variant::new(&self.bundle, variant))
        })
    }
}

/// The guards are never dropped: nothing was queued, and recording an event would replace that of a real use.
pub(crate) fn dry_run<T>(
    settings: Settings<'_>,
    args: impl Arguments,
    ask: impl FnOnce(&Settings<'_>, &[Arg<'_>]) -> Result<T>,
) -> Result<T> {
    ManuallyDrop::new(args.hold_all(&settings)?).with_args(|args| ask(&settings, args))
}

impl fmt::Debug for Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Kernel").field("name", &self.name()).field("id", &self.id()).finish()
    }
}
