//! Launches Triton kernels with no Python, from a bundle that `drydock build` made.
//!
//! ```no_run
//! use drydock::{Bundle, Ptr, Stream};
//!
//! # fn main() -> drydock::Result<()> {
//! # let (x, y, out) = (Ptr::<f32>::new(0), Ptr::<f32>::new(0), Ptr::<f32>::new(0));
//! let add = Bundle::open("add.dock")?.kernel("add")?;
//! let n: usize = 1001;
//! // SAFETY: each buffer holds n floats, and outlives the kernel.
//! unsafe { add.launch(Stream::DEFAULT, n.div_ceil(1024), (x, y, out, n, 1024)) }?;
//! # Ok(())
//! # }
//! ```
//!
//! A [`Function`] is a whole Python wrapper, which chooses its own kernels and grids. One that has a [`Model`] runs on
//! an [`Instance`] of that model's [`Weights`].
//!
//! For a typed function per kernel and wrapper, use [`build`] or `drydock export --to rust`.
//!
//! | Feature | Adds |
//! |---|---|
//! | `cudarc` | cudarc's streams, slices and views, with its event tracking |
//! | `half` | `half::f16` and `half::bf16` as [`Element`]s |
//! | `float8` | `float8::F8E4M3` and `float8::F8E5M2` as [`Element`]s |
//!
//! Building needs a C compiler and no CUDA. The driver is loaded at the first launch.
//!
//! All handles are `Send + Sync`, and each keeps its bundle open.
//!
//! # cudarc
//!
//! The crate takes cudarc 0.19.10 or a later 0.19, with the CUDA version and linking that your program chooses. If it
//! chooses none, cudarc asks `nvcc` or else assumes its newest version, and loads the driver at run time. To allocate
//! slices of the `half` or `float8` types, also turn on cudarc's feature `f16` or `f8`. An exported crate has the
//! feature `cudarc` on by default.
//!
//! Event tracking works as for cudarc's own launches. `&slice` waits for the last write and records a read, and
//! `&mut slice` waits for both and records a write. `select`, `explain`, `measure` and `bind` wait but record nothing.
//! A slice needs a cudarc stream on its own device. To use one slice as both input and output, pass `&mut slice` for
//! the output and a [`Ptr`] to it for the input.

#![warn(missing_docs, unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]
#![warn(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod allocator;
mod argument;
pub mod build;
mod bundle;
mod error;
pub mod export;
mod ffi;
mod function;
mod graph;
mod grid;
mod kernel;
mod model;
mod output;
mod settings;
mod stream;
mod sys;
mod variant;

pub use allocator::Allocator;
pub use argument::arg::{Arg, Argument, Buffer, BufferMut, Float, Integer, Ptr};
pub use argument::descriptor::Descriptor;
pub use argument::element::{Bf16, Dtype, Element, F8E4M3Fnuz, F8E5M2Fnuz, F16, F8E4B15, F8E4M3, F8E5M2};
pub use argument::list::Arguments;
pub use argument::tensor::Tensor;
pub use argument::value::Value;
pub use bundle::Bundle;
#[cfg(feature = "cudarc")]
pub use cudarc;
pub use error::{Error, ErrorKind, Result};
pub use function::{Function, Measurement};
pub use graph::Graph;
pub use grid::Grid;
pub use kernel::{ArgumentInfo, Kernel};
pub use model::description::{Model, ModelTensor, Role};
pub use model::instance::Instance;
pub use model::named_tensor::NamedTensor;
pub use model::weights::{Loader, Weights};
pub use output::{Output, Within};
pub use settings::{LaunchOption, Settings};
pub use stream::Stream;
pub use variant::{Contract, Param, Source, Variant};
