use drydock::build::Kernels;

/// Builds mlp.py, unless `MLP_BUNDLE` names a bundle of it.
fn main() -> drydock::Result<()> {
    println!("cargo:rerun-if-env-changed=MLP_BUNDLE");
    let kernels = match std::env::var_os("MLP_BUNDLE") {
        Some(bundle) => Kernels::bundle(bundle),
        None => Kernels::script("mlp.py"),
    };
    kernels.generate("llama")
}
