use drydock::build::Kernels;

fn main() -> drydock::Result<()> {
    let kernels = match cfg!(feature = "from-cache") {
        true => Kernels::cached("add"),
        false => Kernels::script("add.py"),
    };
    kernels.generate("kernels")
}
