//! `tally FILE` runs tally.py's model through its typed export. The file holds the table 0, 1, 2... in bf16.

use std::sync::Arc;
use std::{env, thread};

use cudarc::driver::{CudaContext, CudaStream};
use drydock::{NamedTensor, Result, Tensor, Weights};
use kernels::add::Model;

mod kernels {
    drydock::include_kernels!("kernels");
}

fn add(model: &mut Model, stream: &Arc<CudaStream>, ids: &[i64]) -> Result<Vec<f32>> {
    let (on_device, mut out) = (stream.clone_htod(ids)?, stream.alloc_zeros::<f32>(8)?);
    // SAFETY: the model's kernels check their indices.
    unsafe { model.add(stream, Tensor::new(&on_device, [ids.len()]), &mut out) }?;
    Ok(stream.clone_dtoh(&out)?)
}

fn scaled(model: &mut Model, stream: &Arc<CudaStream>, ids: &[i64]) -> Result<Vec<f32>> {
    let on_device = stream.clone_htod(ids)?;
    let ids = Tensor::new(&on_device, [ids.len()]);
    let mut out = stream.alloc_zeros::<f32>(kernels::scaled::measure(stream, ids)?.result.elements())?;
    // SAFETY: as above.
    unsafe { model.scaled(stream, ids, &mut out) }?;
    Ok(stream.clone_dtoh(&out)?)
}

/// Adds often enough to be replayed as a graph, and takes turns on two streams.
fn totals(context: &Arc<CudaContext>, weights: &Weights, ids: &[i64]) -> Result<String> {
    let (streams, mut model) = ([context.new_stream()?, context.new_stream()?], Model::new(weights)?);
    let mut total = Vec::new();
    for stream in streams.iter().cycle().take(20) {
        total = add(&mut model, stream, ids)?;
    }
    model.reset(&streams[0])?;
    Ok(format!("{total:?} {:?}", scaled(&mut model, &streams[1], ids)?))
}

fn main() -> Result<()> {
    let context = &CudaContext::new(0)?;
    let stream = &context.default_stream();
    let table: Vec<f32> = (0..128_u8).map(f32::from).collect();
    let on_host = NamedTensor::on_host("weight", Tensor::new(&table[..], [16, 8]))?;
    let on_device = NamedTensor::on_device("weight", Tensor::new(Arc::new(stream.clone_htod(&table)?), [16, 8]))?;
    let all = [
        Model::weights(stream)?.convert().load(env::args().nth(1).unwrap_or_default())?,
        Model::weights(stream)?.bind(&[on_host])?,
        Model::weights(stream)?.bind(&[on_device])?,
    ];
    for weights in &all {
        let lines = thread::scope(|scope| {
            let threads = [&[1, 2][..], &[15, 0, 7]].map(|ids| scope.spawn(|| totals(context, weights, ids)));
            threads.map(|thread| thread.join().unwrap())
        });
        for line in lines {
            println!("{}", line?);
        }
    }

    let mut model = Model::new(&all[0])?;
    let is_spoilt = scaled(&mut model, stream, &[3, 16])?.iter().all(|number| number.is_nan());
    let [first, second] = [(); 2].map(|()| model.synchronize().map_err(|error| error.kind()));
    println!("{is_spoilt} {first:?} {second:?}");
    Ok(())
}
