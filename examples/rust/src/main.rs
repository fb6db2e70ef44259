//! Adds vectors with a Triton kernel, and checks the sums. It runs with no Python.

use std::error::Error;
use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream};

mod kernels {
    drydock::include_kernels!("kernels");
}

/// Whether the sums are right, and what follows them is untouched.
fn add(stream: &Arc<CudaStream>, x: &[f32], y: &[f32]) -> Result<bool, Box<dyn Error>> {
    let n = x.len();
    let mut expected = vec![-1.0; n + 16];
    let mut out = stream.clone_htod(&expected)?;
    let (gpu_x, gpu_y) = (stream.clone_htod(x)?, stream.clone_htod(y)?);

    // SAFETY: each slice holds at least n elements, and the kernel writes only `out`.
    unsafe { kernels::add(stream, n.div_ceil(1024), &gpu_x, &gpu_y, &mut out, n) }?;

    let sums = stream.clone_dtoh(&out)?;
    stream.synchronize()?;
    (0..n).for_each(|at| expected[at] = x[at] + y[at]);
    let verdict = if sums == expected { "right" } else { "wrong" };
    println!("n={n}: {:?} {verdict}", &sums[..3]);
    Ok(sums == expected)
}

fn main() -> Result<(), Box<dyn Error>> {
    let stream = CudaContext::new(0)?.default_stream();
    let ramp: Vec<f32> = (0..1001).map(|at| at as f32).collect();
    let right =
        add(&stream, &[1.0, 2.0, 3.0], &[4.0, 5.0, 6.0])? & add(&stream, &ramp, &[0.5; 1001])?;
    right.then_some(()).ok_or("the sums are wrong".into())
}
