//! Exactly the marked lines must fail to compile.

use float8::{F8E4M3, F8E5M2};
use half::{bf16, f16};
use kernels::drydock::cudarc::driver::{CudaSlice, CudaStream};
use kernels::drydock::{Descriptor, Ptr, Tensor, F16};
use kernels::{add, add_function, add_into, affine, chain, convert, forward, tiles};

fn slice<T>() -> &'static CudaSlice<T> {
    unimplemented!()
}

unsafe fn calls(on: &CudaStream, out: &mut CudaSlice<f32>) {
    let x = slice::<f32>();
    let _ = add(on, 1, x, &x.slice(1..), &mut out.slice_mut(1..), 3);
    let _ = add(on, 1, slice::<f64>(), x, &mut *out, 3); // wrong
    let _ = add(on, 1, x, slice::<u32>(), &mut *out, 3); // wrong
    let _ = add(on, 1, x, x, Ptr::<i32>::new(0), 3); // wrong
    let _ = add(on, 1, &[1.0_f32][..], x, &mut *out, 3); // wrong
    let _ = add(on, 1, x, x, &mut *out, 3.0); // wrong
    let _ = add(on, [1, 1, 1, 1], x, x, &mut *out, 3); // wrong

    let _ = convert(on, 1, slice::<f16>(), x);
    let _ = convert(on, 1, slice::<bf16>(), x);
    let _ = convert(on, 1, slice::<F16>(), x);
    let _ = convert(on, 1, slice::<F8E4M3>(), slice::<f16>());
    let _ = convert(on, 1, slice::<u16>(), x); // wrong
    let _ = convert(on, 1, slice::<F8E5M2>(), slice::<f16>()); // wrong
    let _ = convert(on, 1, slice::<F8E4M3>(), slice::<bf16>()); // wrong
    let _ = convert(on, 1, slice::<F8E4M3>(), x); // wrong

    let _ = affine(on, 1, (x, x), Some(x), (3, 5), "keep");
    let _ = affine(on, 1, (x, slice::<f16>()), Some(x), (3, 5), "keep"); // wrong
    let _ = affine(on, 1, (x, x), Some(slice::<f16>()), (3, 5), "keep"); // wrong

    let tile = Descriptor::new(x, [64, 32], [32, 1], [32, 32]);
    let _ = tiles(on, 1, tile, tile);
    let _ = tiles(on, 1, tile, Descriptor::new(slice::<f16>(), [64, 32], [32, 1], [32, 32])); // wrong
    let _ = tiles(on, 1, tile, Descriptor::new(x, [64], [1], [32])); // wrong
}

unsafe fn function_calls(on: &CudaStream, out: &mut CudaSlice<f32>, workspace: &mut CudaSlice<u8>) {
    let (x, half) = (Tensor::new(slice::<f32>(), [3]), Tensor::new(slice::<f16>(), [3]));
    let _ = chain(on, x, &mut *out, &mut *workspace);
    let _ = chain(on, half, &mut *out, &mut *workspace); // wrong
    let _ = chain(on, Tensor::new(slice::<f32>(), [3, 1]), &mut *out, &mut *workspace); // wrong
    let _ = chain(on, x, slice::<f32>(), &mut *workspace); // wrong
    let _ = chain(on, x, &mut *out, slice::<u8>()); // wrong

    let _ = add_into::measure(on, x, x, 0.5);
    let _ = add_into(on, Tensor::new(&mut *out, [3]), x, 0.5);
    let _ = add_into(on, x, x, 0.5); // wrong

    let _ = add_function(on, half, half, Ptr::<f16>::NULL);
    let _ = add_function(on, half, half, &mut *out); // wrong
    let double = Tensor::new(slice::<f64>(), [3]);
    let _ = add_function(on, double, double, Ptr::<f64>::NULL); // wrong
}

unsafe fn model_calls(on: &CudaStream, model: &mut forward::Model, out: &mut CudaSlice<f32>) {
    let (ids, x) = (Tensor::new(slice::<i64>(), [3]), Tensor::new(slice::<f32>(), [16]));
    let _ = model.forward(on, ids, &mut *out);
    let _ = model.forward(on, x, &mut *out); // wrong
    let _ = model.remember(on, x, &mut *out);
    let _ = model.remember(on, x, slice::<f32>()); // wrong
    let _ = model.new_(on, x, &mut *out); // wrong
}

fn main() {}
