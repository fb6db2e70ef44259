fn main() -> drydock::Result<()> {
    drydock::build::Kernels::script("kernels.py").generate("kernels")
}
