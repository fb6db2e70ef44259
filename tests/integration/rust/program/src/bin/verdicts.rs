//! Prints, for each file named, how reading all of it ends.

use drydock::{Bundle, Result};

fn look_through(path: &str) -> Result<()> {
    let bundle = Bundle::open(path)?;
    for kernel in bundle.kernels() {
        let kernel = kernel?;
        std::hint::black_box(format!("{} {} {:?}", kernel.name(), kernel.id(), kernel.arguments()?));
        for variant in kernel.variants()? {
            std::hint::black_box(format!("{:?}", variant.contract()?));
            variant.binary()?;
        }
    }
    for function in bundle.functions() {
        std::hint::black_box(function?.name());
    }
    for model in bundle.models() {
        std::hint::black_box(model?.name());
    }
    Ok(())
}

fn main() {
    for path in std::env::args().skip(1) {
        match look_through(&path) {
            Ok(()) => print!("Sound \0"),
            Err(error) => print!("{:?} {error}\0", error.kind()),
        }
    }
}
