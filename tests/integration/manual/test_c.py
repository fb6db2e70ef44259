"""The manual's C and CMake."""

import pytest
import recording
from integration.manual.blocks import runs
from integration.manual.shell import type_in
from support import harness
from support.examples import configure

from drydock.export.api import export

pytestmark = pytest.mark.lengthy

FRAGMENTS = """
#include "gpu.h"
#include "blas.h"
#include "llama.h"

static int fail(const char *why) { die("failed", why); return 1; }
static void use(const void *data, const int64_t *shape) { if (!data || shape[1] != 512) fail("the result"); }
static void *const stream = NULL;
static drydock_bundle *bundle;
static void *memory;

static int kernel(uint64_t x, uint64_t y, uint64_t out, int n) {
@kernel
  return 0;
}

static int function(uint64_t x, int64_t rows, int64_t width) {
#define gpu_alloc(bytes) ((uint64_t)gpu_alloc(bytes))
@function
#undef gpu_alloc
  return 0;
}

static int host(const drydock_function *function, const void *values, uint64_t count) {
@host
  return buffer.size != 20 ? fail("the input") : 0;
}

static void replay(const drydock_function *function, drydock_arg *inputs, drydock_arg *outputs, int steps) {
  drydock_arg workspace = drydock_buffer(0, DRYDOCK_U8, 0);
@replay
}

static void typed_kernel(drydock_fp16 *a, drydock_fp16 *b, drydock_fp16 *c, int M, int N, int K) {
@typed_kernel
}

static void typed_function(int tokens) {
  const drydock_fp16 *x = memory, *norm = x, *gate = x, *up = x, *down = x;
@typed_function
}

int main(void) {
  gpu_start();
  uint64_t x = (uint64_t)(memory = gpu_alloc(1 << 22));
  const drydock_function *sum;
  check(drydock_open("all.dock", &bundle) || drydock_find_function(bundle, "sum_of_two", &sum));
  drydock_tensor vector = drydock_contiguous(drydock_pointer(x, DRYDOCK_FP32), 1, (int64_t[]){5});
  drydock_arg inputs[] = {drydock_tensor_arg(&vector), drydock_tensor_arg(&vector)};
  drydock_arg output = drydock_buffer(x + 1024, DRYDOCK_FP32, 1024);
  kernel(x, x, x, 2001);
  function(x, 3, 8);
  host(sum, (float[5]){0}, 5);
  replay(sum, inputs, &output, 2);
  typed_kernel(memory, memory, memory, 300, 384, 256);
  typed_function(70);
}
"""
MAIN = f"""
    #include "add.h"
    int main(void) {{
      float *x = (float *){recording.made_up_address(0)};
      return add_add((drydock_grid){{2, 1, 1}}, x, x, x, 2001, NULL, NULL);
    }}
"""


def launched(program, drivers, log):
    harness.run([program], cwd=program.parent, env=drivers.environment(log=log))
    return [(one.symbol, one.grid[0]) for one in recording.read_launches(log)]


@runs(
    kernel=("c", "drydock_find_kernel"),
    function=("c", "drydock_measure_function"),
    host=("c", "drydock_allocate"),
    replay=("replay", "drydock_bind_function"),
    typed_kernel=("export", "blas_matmul_select"),
    typed_function=("export", "llama_mlp_measure"),
)
def test_fragments(
    kernel, function, host, replay, typed_kernel, typed_function, request, everything, folder, drivers, log
):
    source = FRAGMENTS
    for name, example in request.node.callspec.params.items():
        source = source.replace(f"@{name}\n", example.text)
    for name in ("blas", "llama"):
        export(everything, "c", folder / name, name=name)
    (folder / "main.c").write_text(source)
    flags = [*harness.C_FLAGS, "-O0", "-Iblas", "-Illama", f"-I{harness.ROOT}/examples/c"]
    sources = ["main.c", "blas/blas.c", "llama/llama.c", "blas/drydock_runtime.c"]
    harness.run(["cc", *flags, *sources, "-pthread", "-ldl"], cwd=folder)
    mlp = [("normalise", 70), ("project", 2), ("project", 2), ("swiglu", 97), ("project", 2)]
    expected = [("add", 2), ("add_up", 3), ("axpy", 1), ("axpy", 1), ("matmul", 3), *mlp]
    assert launched(folder / "a.out", drivers, log) == expected


@runs(session=("export", "cc -I kernels"), declared=("export", "add_add("), subproject=("export", "add_subdirectory"))
@pytest.mark.cmake
def test_an_exported_folder(session, declared, subproject, folder, drivers, log):
    harness.write(folder / "main.c", MAIN)
    type_in(session, folder)
    assert declared.text in (folder / "kernels/add.h").read_text()
    assert launched(folder / "a.out", drivers, log) == [("add", 2)]
    assert launched(build_project(subproject, folder), drivers, log) == [("add", 2)] * 2


@runs(project=("export", "drydock_add_kernels"))
@pytest.mark.cmake
def test_cmake_builds_the_script(project, folder, drivers, log):
    harness.write(folder / "main.c", MAIN)
    harness.write(folder / "add.py", (harness.ROOT / "examples/add/add.py").read_text())
    assert launched(build_project(project, folder), drivers, log) == [("add", 2)]


def build_project(example, folder):
    start = "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nadd_executable(app main.c)\n"
    (folder / "CMakeLists.txt").write_text(start + example.text)
    configure(folder, folder / "build")
    harness.run(["cmake", "--build", folder / "build"])
    return folder / "build/app"
