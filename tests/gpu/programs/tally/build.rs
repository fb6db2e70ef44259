fn main() -> drydock::Result<()> {
    drydock::build::Kernels::script("tally.py").generate("kernels")
}
