"""The manual's Rust."""

import shutil

import numpy as np
import pytest
import recording
from integration.manual.blocks import runs
from integration.manual.shell import type_in
from safetensors.numpy import save_file
from support import harness, models
from support.rust import tools

pytestmark = pytest.mark.rust

PACKAGE = '[package]\nname = "reader"\nversion = "0.1.0"\nedition = "2021"\n'
MAIN = "fn main() -> Result<(), Box<dyn std::error::Error>> {{\n{}\nOk(())\n}}\n"
FRAGMENTS = """
use drydock::{Allocator, LaunchOption, Settings, Stream, Tensor, F16};
struct Scratch;
impl Allocator for Scratch {
    fn allocate(&self, _: u64, _: u64, _: Stream<'_>) -> Option<u64> { None }
}
let (n, scratch) = (3_usize, Scratch);
@first
@opened
@settings
assert!(kernels::add::select(on, &x, &y, &mut out, n).unwrap_err().to_string().contains("num_warps"));

let halves = || stream.alloc_zeros::<F16>(1408 * 512);
let (a, b, mut c, m, n, k) = (halves()?, halves()?, halves()?, 300_usize, 384_usize, 256_usize);
@grid

let (tokens, next_tokens, mut input) = (70, vec![F16(0); 70 * 512], halves()?);
let (norm, gate, up) = (Tensor::new(&a, [512]), Tensor::new(&a, [1408, 512]), Tensor::new(&a, [1408, 512]));
let down = Tensor::new(&a, [512, 1408]);
@function
@graph
"""
BEFORE_A_MODEL = """
use drydock::Tensor;
mod kernels { drydock::include_kernels!("kernels"); }
let stream = drydock::cudarc::driver::CudaContext::new(0)?.default_stream();
let (ids, mut out) = (stream.alloc_zeros::<i64>(3)?, stream.alloc_zeros::<f32>(48)?);
"""


def write_package(folder, bundle, body):
    """With the example's dependencies, which are compiled already."""
    dependencies = (tools.EXAMPLE / "Cargo.toml").read_text().partition("[dependencies]")
    harness.write(folder / "Cargo.toml", PACKAGE + "".join(dependencies[1:]).replace("../../rust", str(tools.CRATE)))
    generate = f'drydock::build::Kernels::bundle("{bundle}").generate("kernels")?;'
    harness.write(folder / "build.rs", MAIN.format(generate))
    harness.write(folder / "src/main.rs", MAIN.format(body))


def launched(package, drivers, log):
    tools.build(package, package / "reader")
    harness.run([package / "reader"], cwd=package, env=drivers.environment(log=log))
    return [one.symbol for one in recording.read_launches(log)]


@runs(
    first=("rust", "include_kernels!"),
    opened=("rust", "Bundle::open"),
    settings=("rust", "LaunchOption"),
    grid=("rust", "matmul::Constants"),
    function=("rust", "::measure"),
    graph=("rust", "graph.replay"),
)
def test_fragments(first, opened, settings, grid, function, graph, request, everything, folder, drivers, log):
    body = FRAGMENTS
    for name, example in request.node.callspec.params.items():
        body = body.replace(f"@{name}\n", example.text)
    write_package(folder, everything.name, body)
    mlp = ["normalise", "project", "project", "swiglu", "project"]
    assert launched(folder, drivers, log) == ["add", "add", "matmul", *mlp, *mlp]


@runs(model=("rust", "Model::weights"))
def test_a_model(model, built, folder, drivers, log):
    models.tiny_bundle(built, folder / "tiny.dock")
    (folder / "checkpoint").mkdir()
    tensors = {"head.weight": np.ones((32, 16), np.float16), "head.bias": np.ones(16, np.float16)}
    save_file(tensors, folder / "checkpoint/model.safetensors")
    write_package(folder, "tiny.dock", BEFORE_A_MODEL + model.text)
    assert launched(folder, drivers, log) == ["look_up", "combine"]


@runs(manifest=("rust", "[build-dependencies]"), build=("rust", "// build.rs"), main=("rust", "include_kernels!"))
def test_a_build_script(manifest, build, main, folder, drivers, log):
    """tests/integration/rust takes the crate from git."""
    (folder.parent / "drydock").symlink_to(harness.ROOT)
    harness.write(folder / "Cargo.toml", PACKAGE + manifest.text)
    harness.write(folder / "build.rs", build.text)
    harness.write(folder / "src/main.rs", MAIN.format(main.text))
    shutil.copy(harness.ROOT / "examples/add/add.py", folder)
    assert launched(folder, drivers, log) == ["add"]


@runs(export=("rust", "--to rust"))
def test_an_exported_crate(export, folder):
    """tests/integration/install compiles and runs such a crate."""
    type_in(export, folder)
    (package,) = tools.messages(tools.cargo("metadata", "--no-deps", "--format-version=1", cwd=folder / "add"))
    features = {one["name"]: one["features"] for one in package["packages"]}
    assert features["add"]["default"] == ["cudarc"]
