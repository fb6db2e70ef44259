//! Models, typed and not. `path` is the tiny model's checkpoint, whose table is 0, 1, 2... in fp16.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;
use std::{env, fs, mem, slice, thread};

use kernels::drydock::cudarc::driver::{CudaContext, DevicePtr};
use kernels::drydock::{Bundle, ErrorKind, NamedTensor, Ptr, Result, Role, Stream, Tensor, Weights};
use kernels::forward::Model;

use super::exported::allocations_by;
use crate::{Outcome, BASE};

const ON: Stream = Stream::DEFAULT;
const IDS: Ptr<i64> = Ptr::new(BASE);
const X: Ptr<f32> = Ptr::new(BASE + 4096);
const OUT: Ptr<f32> = Ptr::new(BASE + 8192);
// The places of some parameters of the kernel `look_up`.
const TABLE: usize = 1;
const TOTAL: usize = 4;
const FAULT: usize = 5;

extern "C" {
    fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// The address that `look_up` was last given for a parameter.
fn address_of(parameter: usize) -> u64 {
    let log = fs::read_to_string(env::var("RECORDING_LOG").unwrap()).unwrap();
    let line = log.lines().rfind(|line| line.contains("look_up") && line.contains("parameters")).unwrap();
    let digits = line.rsplit_once('[').unwrap().1.split('"').nth(2 * parameter + 1).unwrap();
    u64::from_str_radix(digits, 16).unwrap().swap_bytes()
}

/// The memory behind that address.
fn memory_of<T>(parameter: usize, count: usize) -> &'static mut [T] {
    unsafe {
        let symbol = dlsym(dlopen(c"libcuda.so.1".as_ptr(), 1), c"recording_bytes".as_ptr());
        let bytes = mem::transmute::<*mut c_void, extern "C" fn(u64, usize) -> *mut T>(symbol);
        let first = bytes(address_of(parameter), count * size_of::<T>());
        assert!(!first.is_null());
        slice::from_raw_parts_mut(first, count)
    }
}

fn fails<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

fn forward(model: &mut Model) -> Result<()> {
    unsafe { model.forward(ON, Tensor::new(IDS, [3]), OUT) }.map(drop)
}

fn counting() -> Vec<f32> {
    (0..512_u16).map(f32::from).collect()
}

fn with_bias(table: NamedTensor) -> Result<Weights> {
    Model::weights(ON)?.bind(&[table, NamedTensor::on_host("head.bias", Tensor::new(&[0.0_f32; 16][..], [16]))?])
}

pub fn description() -> Outcome {
    let bundle = kernels::bundle()?;
    let names = bundle.models().map(|model| Ok(model?.name().into_owned())).collect::<Result<Vec<_>>>()?;
    assert_eq!(names, ["forward", "new"]);
    fails(bundle.function("double")?.model(), ErrorKind::NotFound, "double has no weights");
    let model = bundle.function("remember")?.model()?;
    assert!(model.weight_bytes() >= 4 * (512 + 16 + 16) && (4 * 32..2048).contains(&model.state_bytes()));
    let tensors = model.tensors()?;
    let roles = tensors.iter().map(|one| (one.role, one.is_in_state_dict));
    let (weight, state) = ((Role::Weight, true), |is_saved| (Role::State, is_saved));
    assert!(roles.eq([weight, weight, (Role::Constant, false), state(false), state(true), (Role::Fault, false)]));
    let table = &tensors[0];
    assert_eq!(table.names, ["embedding.weight", "head.weight"]);
    assert!(table.shape == [32, 16] && table.strides == [16, 1] && table.holds::<f32>() && !table.holds::<i32>());
    Ok(())
}

pub fn typed(path: &str) -> Outcome {
    fails(Model::weights(ON)?.load(path), ErrorKind::Weights, "fp16");
    let weights = Model::weights(ON)?.convert().load(path)?;
    fails(kernels::new::Model::new(&weights), ErrorKind::Usage, "another model, forward");
    let mut model: kernels::remember::Model = Model::new(&weights)?;
    drop(weights);
    assert_eq!(unsafe { model.forward(ON, Tensor::new(IDS, [3]), OUT) }?.result.shape(), [3, 16]);
    assert_eq!(memory_of::<f32>(TABLE, 512), counting());
    unsafe { model.remember(ON, Tensor::new(X, [16]), OUT) }?;
    fails(unsafe { model.forward(ON, Tensor::new(IDS, [65]), OUT) }, ErrorKind::Refused, "n from 1 to 64");

    memory_of(TOTAL, 16).fill(7.0_f32);
    model.reset(ON)?;
    assert_eq!(memory_of::<f32>(TOTAL, 16), [1.0; 16]);
    assert_eq!(allocations_by(|| forward(&mut model))?, 0);
    let mut other = kernels::new::Model::new(&kernels::new::Model::weights(ON)?.bind(&[])?)?;
    Ok(unsafe { other.new_(ON, Tensor::new(X, [16]), OUT) }.map(drop)?)
}

pub fn faults(path: &str) -> Outcome {
    let mut model = Model::new(&Model::weights(ON)?.convert().load(path)?)?;
    let code = env::var("FAULT_CODE")?.parse::<i32>()?;
    forward(&mut model)?;
    memory_of(FAULT, 1)[0] = code;
    fails(model.synchronize(), ErrorKind::Fault, "an index is outside 0 to 31");
    model.synchronize()?;
    memory_of(FAULT, 1)[0] = code;
    fails(forward(&mut model), ErrorKind::Fault, "tiny_model.py:20");
    Ok(forward(&mut model)?)
}

pub fn named_tensors() -> Outcome {
    let columns: Vec<f32> = (0..512_u16).map(|at| f32::from(at % 32 * 16 + at / 32)).collect();
    let on_host = |count| NamedTensor::on_host("head.weight", Tensor::strided(&columns[..count], [32, 16], [1, 32]));
    for count in [0, 511] {
        fails(with_bias(on_host(count)?), ErrorKind::Weights, ".weight");
    }
    fails(Model::weights(ON)?.bind(&[on_host(512)?]), ErrorKind::Weights, "head.bias");
    fails(NamedTensor::on_host("a\0b", Tensor::new(&columns[..], [512])), ErrorKind::Usage, "NUL");
    let mut model = Model::new(&with_bias(on_host(512)?)?)?;
    drop(columns);
    forward(&mut model)?;
    assert_eq!(memory_of::<f32>(TABLE, 512), counting());

    let stream = CudaContext::new(0)?.new_stream()?;
    let on_device = |slice| NamedTensor::on_device("embedding.weight", Tensor::new(slice, [32, 16]));
    fails(with_bias(on_device(Arc::new(stream.alloc_zeros::<f32>(511)?))?), ErrorKind::Weights, ".weight");
    let table = Arc::new(stream.clone_htod(&counting())?);
    let mut model = Model::new(&with_bias(on_device(table.clone())?)?)?;
    forward(&mut model)?;
    assert_eq!((address_of(TABLE), Arc::strong_count(&table)), (table.device_ptr(&stream).0, 2));
    drop(model);
    assert_eq!(Arc::strong_count(&table), 1);

    let lent = unsafe { NamedTensor::from_ptr("head.weight", Tensor::new(X, [32, 16])) }?;
    forward(&mut Model::new(&with_bias(lent)?)?)?;
    assert_eq!(address_of(TABLE), BASE + 4096);
    Ok(())
}

pub fn threads(path: &str) -> Outcome {
    let weights = Model::weights(&CudaContext::new(1)?.new_stream()?)?.convert().load(path)?;
    let run = |mut model: Model| -> Result<Model> {
        let stream = CudaContext::new(1)?.new_stream()?;
        let (ids, mut out) = (stream.alloc_zeros::<i64>(3)?, stream.alloc_zeros::<f32>(48)?);
        let short = unsafe { model.forward(&stream, Tensor::new(&ids, [3]), &mut out.slice_mut(1..)) };
        fails(short, ErrorKind::Refused, "result needs 192 bytes");
        for _ in 0..5 {
            unsafe { model.forward(&stream, Tensor::new(&ids, [3]), &mut out) }?;
        }
        Ok(model)
    };
    let moved = Model::new(&weights)?;
    let made = thread::scope(|scope| {
        [scope.spawn(|| run(moved)), scope.spawn(|| run(Model::new(&weights)?))].map(|thread| thread.join().unwrap())
    });
    Ok(made.into_iter().try_for_each(|model| model?.synchronize())?)
}

pub fn untyped(path: &str) -> Outcome {
    let bundle = Bundle::open(env::var("BUNDLE")?)?;
    let (forward, double) = (bundle.function("forward")?, bundle.function("double")?);
    fails(forward.model()?.weights(ON).device(2).convert().load(path), ErrorKind::Driver, "invalid device");
    let mut instance = forward.model()?.weights(ON).convert().load(path)?.instance()?;
    let ids = (Tensor::new(IDS, [3]),);
    unsafe {
        assert!(forward.call(ON, ids, (OUT,), Ptr::<u8>::new(BASE + 65536)).is_err());
        instance.call(&forward, ON, ids, (OUT,))?;
        instance.call(&double, ON, (Tensor::new(X, [2, 16]),), (OUT,))?;
        // The instance keeps only its own bundle open, so it must not hold on to another's function.
        assert!(instance.call(kernels::double::function()?, ON, (Tensor::new(X, [2, 16]),), (OUT,)).is_err());
        drop((forward, double));
        assert_eq!(bundle.unload().unwrap_err().kind(), ErrorKind::Usage);
    }
    Ok(instance.reset(ON)?)
}
