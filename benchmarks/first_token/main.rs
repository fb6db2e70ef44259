//! A process that gives a language model's first token, or only starts the driver and copies the weights.
//!
//! `first_token.py` times it. It prints one line: its result, and the milliseconds of each phase.

use std::error::Error;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::Arc;
use std::time::Instant;
use std::{env, mem, slice, thread};

use cudarc::driver::{result, CudaContext, CudaStream};
use drydock::{Bundle, Tensor};
use half::bf16;

const PROMPT: usize = 512; // as in model_works.py
const CHUNK: usize = 2 << 20;

type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

struct Phases(Instant, String);

impl Phases {
    fn end(&mut self, name: &str) {
        let start = mem::replace(&mut self.0, Instant::now());
        self.1 += &format!(" {name}={:.2}", (self.0 - start).as_secs_f64() * 1e3);
    }

    fn print(&self, result: usize) {
        println!("{result}{}", self.1);
    }
}

fn first_token(stream: &Arc<CudaStream>, path: &str, bundle: &str, phases: &mut Phases) -> Outcome {
    let prefill = Bundle::open(bundle)?.function("run")?;
    phases.end("bundle");
    let weights = prefill.model()?.weights(stream).load(path)?;
    phases.end("weights");
    let mut model = weights.instance()?;
    phases.end("instance");
    let counting = stream.clone_htod(&Vec::from_iter(0..PROMPT as i64))?;
    let inputs = || (Tensor::new(&counting, [1, PROMPT]), Tensor::new(&counting, [PROMPT]));
    let output = prefill.measure(stream, inputs())?.outputs.remove(0);
    let mut memory = stream.alloc_zeros::<bf16>(output.elements())?;
    phases.end("buffers");
    // SAFETY: model_works.py built the bundle, and its kernels check each token and position.
    unsafe { model.call(&prefill, stream, inputs(), (&mut memory,)) }?;
    phases.end("queue");
    model.synchronize()?;
    let start = output.byte_offset() / 2;
    let logits = stream.clone_dtoh(&memory.slice(start..start + output.shape()[1]))?;
    let token = (0..logits.len()).max_by(|&one, &other| logits[one].total_cmp(&logits[other]));
    phases.end("wait");
    phases.print(token.ok_or("there are no logits")?);
    Ok(())
}

fn copy_mapped(stream: &Arc<CudaStream>, path: &str, phases: &mut Phases) -> Outcome {
    // SAFETY: nothing changes the file, and the copy fills the allocation.
    let mapped = unsafe { memmap2::Mmap::map(&File::open(path)?) }?;
    unsafe { result::memcpy_htod_sync(result::malloc_sync(mapped.len())?, &mapped) }?;
    stream.context().synchronize()?;
    phases.end("weights");
    phases.print(mapped.len());
    Ok(())
}

/// Each thread reads into one pinned buffer while its stream copies from the other.
fn copy_on_threads(context: &Arc<CudaContext>, path: &str, count: usize, phases: &mut Phases) -> Outcome {
    let file = File::open(path)?;
    let (size, next) = (file.metadata()?.len(), AtomicU64::new(0));
    // SAFETY: both allocations last as long as the process.
    let device = unsafe { result::malloc_sync(size as usize) }?;
    let pinned = unsafe { result::malloc_host(2 * count * CHUNK, 0) }?;
    let pinned = unsafe { slice::from_raw_parts_mut(pinned.cast::<u8>(), 2 * count * CHUNK) };
    phases.end("allocate");
    let work = |buffers: &mut [u8]| -> Outcome {
        let stream = context.new_stream()?;
        let (mut free, mut busy) = buffers.split_at_mut(CHUNK);
        while let Some(at) = Some(next.fetch_add(CHUNK as u64, Ordering::Relaxed)).filter(|&at| at < size) {
            let chunk = &mut free[..CHUNK.min((size - at) as usize)];
            file.read_exact_at(chunk, at)?;
            stream.synchronize()?;
            // SAFETY: the chunk is not written again until the stream has been synchronized.
            unsafe { result::memcpy_htod_async(device + at, chunk, stream.cu_stream()) }?;
            mem::swap(&mut free, &mut busy);
        }
        Ok(stream.synchronize()?)
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter(pinned.chunks_mut(2 * CHUNK).map(|buffers| scope.spawn(|| work(buffers))));
        threads.into_iter().try_for_each(|thread| thread.join().expect("a thread panicked"))
    })?;
    phases.end("weights");
    phases.print(size as usize);
    Ok(())
}

fn main() -> Outcome {
    let mut phases = Phases(Instant::now(), String::new());
    let words = Vec::from_iter(env::args().skip(1));
    let context = CudaContext::new(0)?;
    phases.end("driver");
    match Vec::from_iter(words.iter().map(String::as_str))[..] {
        [path, "drydock", bundle] => first_token(&context.default_stream(), path, bundle, &mut phases),
        [path, "mmap"] => copy_mapped(&context.default_stream(), path, &mut phases),
        [path, "threads", count] => copy_on_threads(&context, path, count.parse()?, &mut phases),
        _ => Err("usage: first_token SAFETENSORS (drydock BUNDLE | mmap | threads COUNT)".into()),
    }
}
