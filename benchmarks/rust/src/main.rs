//! Host time for one launch from Rust, beside bare `cuLaunchKernelEx` with the same binary. In this folder:
//!
//!     cargo run --release
//!
//! The paths take turns, a burst at a time, and the queue drains between bursts so that it never fills.

use std::error::Error;
use std::ffi::{c_char, c_void, CString};
use std::hint::black_box;
use std::time::Instant;
use std::{array, mem, ptr};

use cudarc::driver::{result, sys, CudaContext, CudaSlice, CudaStream, DevicePtr, DevicePtrMut};
use drydock::{Ptr, Stream, Variant};

mod kernels {
    drydock::include_kernels!("kernels");
}

/// A variant is quickest for calls like its first, so each way of passing memory has a bundle of its own.
mod for_slices {
    drydock::include_kernels!("kernels");
}

const BURST: usize = 500;
const ROUNDS: usize = 301;
const PATHS: [&str; 4] = ["cuLaunchKernelEx", "drydock, Ptr", "bare, with cudarc's guards", "drydock, cudarc"];

type Outcome<T = ()> = Result<T, Box<dyn Error>>;
type Launch = unsafe extern "C" fn(&sys::CUlaunchConfig, sys::CUfunction, *mut *mut c_void, *mut c_void) -> u32;

extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// The floor. It calls the driver directly, since cudarc's own binding looks its function up each time.
struct Bare {
    launch: Launch,
    function: sys::CUfunction,
    config: sys::CUlaunchConfig,
}

impl Bare {
    fn of(variant: &Variant) -> Outcome<Self> {
        const RTLD_NOW: i32 = 2;
        let contract = variant.contract()?;
        // SAFETY: the binary is a cubin, the symbol has this type, and zero is a value of each field of the config.
        unsafe {
            let module = result::module::load_data(variant.binary()?.as_ptr().cast())?;
            let function = result::module::get_function(module, CString::new(&*contract.symbol)?)?;
            let symbol = dlsym(dlopen(c"libcuda.so.1".as_ptr(), RTLD_NOW), c"cuLaunchKernelEx".as_ptr());
            let launch = mem::transmute::<*mut c_void, Option<Launch>>(symbol).ok_or("the driver is too old")?;
            let mut config: sys::CUlaunchConfig = mem::zeroed();
            (config.gridDimX, config.gridDimY, config.gridDimZ) = (1, 1, 1);
            (config.blockDimX, config.blockDimY, config.blockDimZ) = (contract.threads, 1, 1);
            config.sharedMemBytes = contract.shared;
            Ok(Self { launch, function, config })
        }
    }

    /// `values` are the arguments, then nulls for the hidden parameters. An `i32` is the low half of its value.
    unsafe fn launch<const N: usize>(&self, mut values: [u64; N]) -> Outcome {
        let mut params = values.each_mut().map(|value| ptr::from_mut(value).cast());
        match (self.launch)(&self.config, self.function, params.as_mut_ptr(), ptr::null_mut()) {
            0 => Ok(()),
            status => Err(format!("cuLaunchKernelEx returned {status}").into()),
        }
    }
}

/// Nanoseconds for each launch of one burst.
fn burst<E: Into<Box<dyn Error>>>(stream: &CudaStream, mut launch: impl FnMut() -> Result<(), E>) -> Outcome<f64> {
    stream.synchronize()?;
    let start = Instant::now();
    for _ in 0..BURST {
        launch().map_err(Into::into)?;
    }
    Ok(start.elapsed().as_nanos() as f64 / BURST as f64)
}

fn median(of_round: impl Fn(usize) -> f64) -> f64 {
    *array::from_fn::<_, ROUNDS, _>(of_round).select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1
}

/// Each round starts with another path. A machine drifts, so a path is compared with the first of its own round.
fn compare(title: &str, paths: [&mut dyn FnMut() -> Outcome<f64>; PATHS.len()]) -> Outcome {
    let mut times = [const { Vec::new() }; PATHS.len()];
    for round in 0..ROUNDS {
        for turn in (0..PATHS.len()).map(|turn| (round + turn) % PATHS.len()) {
            times[turn].push(paths[turn]()?);
        }
    }
    println!("{title}");
    for (name, own) in PATHS.iter().zip(&times) {
        let (more, ratio) = (median(|at| own[at] - times[0][at]), median(|at| own[at] / times[0][at]));
        println!("  {name:32}{:7.0} ns{more:+7.0} ns{ratio:8.3} x", median(|at| own[at]));
    }
    Ok(())
}

/// What cudarc asks of any launch that reads `N` slices and writes one.
fn guarded<const N: usize>(
    stream: &CudaStream,
    x: &CudaSlice<f32>,
    out: &mut CudaSlice<f32>,
    launch: impl FnOnce() -> Outcome,
) -> Outcome {
    let _guards = (out.device_ptr_mut(stream), array::from_fn::<_, N, _>(|_| x.device_ptr(stream)));
    stream.context().bind_to_thread()?;
    launch()
}

macro_rules! wide {
    ($function:path, ($($leading:expr),*), $out:expr, $p:expr, $n:expr) => {{
        let (p, n) = (black_box($p), black_box($n));
        $function(
            $($leading,)* $out, p, p, p, p, p, p, p, p, p, n, n, n, n, n, n, n, n, n, n,
            n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n, n,
        )
    }};
}

fn main() -> Outcome {
    let stream = CudaContext::new(0)?.default_stream();
    let (x, mut out) = (stream.alloc_zeros::<f32>(1024)?, stream.alloc_zeros::<f32>(1024)?);
    let mut other = stream.alloc_zeros::<f32>(1024)?;
    let (source, target) = (x.device_ptr(&stream).0, out.device_ptr(&stream).0);
    let (on, p, q) = (Stream::DEFAULT, Ptr::<f32>::new(source), Ptr::<f32>::new(target));
    let add = Bare::of(&kernels::add::select(on, p, p, q, 1024)?.variant)?;
    let wide = Bare::of(&wide!(kernels::wide::select, (on), q, p, 48)?.variant)?;
    let values: [u64; 42] = array::from_fn(|at| match at {
        0 => target,
        1..10 => source,
        10..40 => 48,
        _ => 0,
    });

    println!("{}: medians of {ROUNDS} bursts of {BURST}", stream.context().name()?);
    // SAFETY: both kernels stay within 1024 elements, and write only `out`.
    unsafe {
        let bare = &mut || burst(&stream, || add.launch([source, source, target, 1024, 0, 0]));
        let pointers = &mut || burst(&stream, || kernels::add(on, 1, black_box(p), p, q, black_box(1024)));
        let slices = &mut || burst(&stream, || for_slices::add(&stream, 1, &x, &x, &mut out, black_box(1024)));
        let launch = || add.launch([source, source, target, 1024, 0, 0]);
        let guards = &mut || burst(&stream, || guarded::<2>(&stream, &x, &mut other, launch));
        compare("4 arguments", [bare, pointers, guards, slices])?;

        let bare = &mut || burst(&stream, || wide.launch(values));
        let pointers = &mut || burst(&stream, || wide!(kernels::wide, (on, 1), q, p, 48));
        let slices = &mut || burst(&stream, || wide!(for_slices::wide, (&stream, 1), &mut out, &x, 48));
        let guards = &mut || burst(&stream, || guarded::<9>(&stream, &x, &mut other, || wide.launch(values)));
        compare("40 arguments", [bare, pointers, guards, slices])
    }
}
