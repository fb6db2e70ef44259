//! `scenarios NAME BUNDLE`, on the recording driver. No kernel runs there, so every launch is safe.

mod scenarios {
    pub mod crate_alone;
    pub mod exported;
    pub mod functions;
    pub mod models;
    pub mod with_cudarc;
}

use scenarios::{crate_alone, exported, functions, models, with_cudarc};

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// The recording driver takes this for memory of device 0.
const BASE: u64 = 0x7000_0000_0000;

fn main() -> Outcome {
    let words: Vec<String> = std::env::args().collect();
    let path = words[2].as_str();
    match words[1].as_str() {
        "metadata" => crate_alone::metadata(path),
        "no_gpu" => crate_alone::no_gpu(path),
        "bad_text" => crate_alone::bad_text(path),
        "refusals" => crate_alone::refusals(path),
        "allocator" => crate_alone::allocator(path),
        "lifetimes" => crate_alone::lifetimes(path),
        "preload" => crate_alone::preload(path),
        "three_copies" => exported::three_copies(path),
        "kinds" => exported::kinds(),
        "dtypes" => exported::dtypes(),
        "tuned" => exported::tuned(path),
        "no_heap" => exported::no_heap(),
        "events" => with_cudarc::events(),
        "devices" => with_cudarc::devices(path),
        "failed_wait" => with_cudarc::failed_wait(),
        "typed_functions" => functions::typed(),
        "untyped_functions" => functions::untyped(),
        "short_slices" => functions::short_slices(),
        "function_events" => functions::events(),
        "graphs" => functions::graphs(),
        "held" => functions::held(path),
        "model_description" => models::description(),
        "typed_model" => models::typed(path),
        "model_faults" => models::faults(path),
        "named_tensors" => models::named_tensors(),
        "model_threads" => models::threads(path),
        "untyped_model" => models::untyped(path),
        other => Err(other.into()),
    }
}
