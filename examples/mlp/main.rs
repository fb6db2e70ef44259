//! Runs the MLP block of mlp.py from Rust, for any number of tokens. In this folder:
//!
//!     cargo build && python check.py target/debug/mlp
//!
//! `mlp INPUT OUTPUT` reads fp16 numbers: the weights norm, gate, up and down, then a row for each token.

use std::error::Error;
use std::{env, fs};

use cudarc::driver::CudaContext;
use drydock::{Tensor, F16};

mod llama {
    drydock::include_kernels!("llama");
}

const HIDDEN: usize = 512;
const INNER: usize = 1408;
const WEIGHT_ROWS: usize = 1 + 3 * INNER;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, input, output] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: mlp INPUT OUTPUT".into());
    };
    let bytes = fs::read(input)?;
    let rows = bytes.len() / (2 * HIDDEN);
    if bytes.len() != rows * 2 * HIDDEN || rows <= WEIGHT_ROWS {
        return Err(format!("{input} does not hold the weights and at least one token").into());
    }
    let numbers = bytes
        .chunks(2)
        .map(|pair| F16(u16::from_le_bytes([pair[0], pair[1]])));
    let stream = CudaContext::new(0)?.default_stream();
    let all = stream.clone_htod(&numbers.collect::<Vec<_>>())?;
    let (norm, rest) = all.split_at(HIDDEN);
    let (gate, rest) = rest.split_at(INNER * HIDDEN);
    let (up, rest) = rest.split_at(INNER * HIDDEN);
    let (down, x) = rest.split_at(HIDDEN * INNER);

    let x = Tensor::new(&x, [rows - WEIGHT_ROWS, HIDDEN]);
    let norm = Tensor::new(&norm, [HIDDEN]);
    let gate = Tensor::new(&gate, [INNER, HIDDEN]);
    let up = Tensor::new(&up, [INNER, HIDDEN]);
    let down = Tensor::new(&down, [HIDDEN, INNER]);
    let sizes = llama::mlp::measure(&stream, x, norm, gate, up, down)?;
    let mut result = stream.alloc_zeros::<F16>(sizes.result.elements())?;
    let mut workspace = stream.alloc_zeros::<u8>(sizes.workspace)?;
    // SAFETY: the block's kernels stay within tensors of these shapes, whatever those hold.
    unsafe {
        llama::mlp(
            &stream,
            x,
            norm,
            gate,
            up,
            down,
            &mut result,
            &mut workspace,
        )
    }?;

    let numbers = stream.clone_dtoh(&result)?;
    stream.synchronize()?;
    let bytes = numbers.iter().flat_map(|number| number.0.to_le_bytes());
    Ok(fs::write(output, bytes.collect::<Vec<_>>())?)
}
