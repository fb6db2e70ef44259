/* replay BUNDLE: graphs of replay.py's function give right results. It prints a line for each check. */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

#include "drydock.h"

enum { ROWS = 100, COLUMNS = 64, COUNT = ROWS * COLUMNS, GUARD = 64 };

static const drydock_function *function;
static CUdeviceptr x, out, workspace;
static CUstream stream;
static int failures;

#define MUST(call) must((int)(call), #call)
static void must(int code, const char *call) {
  if (!code) return;
  printf("%s gave %d; the runtime's last error: %s\n", call, code, drydock_last_error());
  exit(2);
}

static float input(int index, int round) { return (float)(index % 97 + round); }

static void set_inputs(int round) {
  static float values[COUNT + GUARD];
  for (int index = 0; index < COUNT; index++) values[index] = input(index, round);
  MUST(cuMemcpyHtoD(x, values, COUNT * sizeof(float)));
  for (int index = 0; index < COUNT + GUARD; index++) values[index] = -1;
  MUST(cuMemcpyHtoD(out, values, sizeof values));
  MUST(cuCtxSynchronize());
}

/* `rows` of the output hold ((x * 2 + 1) * 2) + 1, and the rest is untouched. */
static void expect(const char *what, int rows, int round) {
  static float values[COUNT + GUARD];
  MUST(cuCtxSynchronize());
  MUST(cuMemcpyDtoH(values, out, sizeof values));
  int wrong = 0;
  for (int index = 0; index < COUNT + GUARD; index++)
    wrong += values[index] != (index < rows * COLUMNS ? 4 * input(index, round) + 3 : -1);
  printf("%s: %d wrong\n", what, wrong);
  failures += wrong != 0;
}

static drydock_graph *bind_rows(int64_t rows) {
  drydock_tensor tensor = drydock_contiguous(drydock_pointer(x, DRYDOCK_FP32), 2, (int64_t[]){rows, COLUMNS});
  drydock_arg given = drydock_tensor_arg(&tensor), output = drydock_buffer(out, DRYDOCK_FP32, COUNT * sizeof(float));
  drydock_arg memory = drydock_buffer(workspace, DRYDOCK_U8, 4 * COUNT * sizeof(float));
  drydock_graph *graph;
  MUST(drydock_bind_function(function, &given, 1, &output, 1, memory, NULL, &graph));
  return graph;
}

static void replays(CUcontext context) {
  set_inputs(0);
  drydock_graph *graph = bind_rows(ROWS), *shorter = bind_rows(17);
  expect("binding runs nothing", 0, 0);
  for (int round = 1; round <= 3; round++) {
    set_inputs(round);
    MUST(drydock_replay(graph, round % 2 ? stream : NULL));
    expect("a replay reads new data", ROWS, round);
  }
  set_inputs(4);
  MUST(drydock_replay(shorter, stream));
  expect("a second graph has its own sizes", 17, 4);
  set_inputs(5);
  MUST(cuCtxSetCurrent(NULL));
  MUST(drydock_replay(graph, stream));
  drydock_free_graph(shorter);
  MUST(cuCtxSetCurrent(context));
  expect("with no current context", ROWS, 5);
  set_inputs(6);
  for (int count = 0; count < 100; count++) MUST(drydock_replay(graph, stream));
  drydock_free_graph(graph);
  expect("freed while its replays are queued", ROWS, 6);
}

/* With `graph` NULL, it binds and frees within the capture too. */
static void within_a_capture(const char *what, drydock_graph *graph) {
  CUgraph captured;
  CUgraphExec executable;
  set_inputs(7);
  MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  drydock_graph *own = graph ? NULL : bind_rows(ROWS);
  MUST(drydock_replay(graph ? graph : own, stream));
  drydock_free_graph(own);
  MUST(cuStreamEndCapture(stream, &captured));
  drydock_free_graph(graph);
  expect("capturing runs nothing", 0, 7);
  MUST(cuGraphInstantiateWithFlags(&executable, captured, 0));
  MUST(cuGraphLaunch(executable, stream));
  expect(what, ROWS, 7);
  MUST(cuGraphExecDestroy(executable));
  MUST(cuGraphDestroy(captured));
}

static drydock_bundle *open_function(const char *path) {
  drydock_bundle *bundle;
  MUST(drydock_open(path, &bundle));
  MUST(drydock_find_function(bundle, "four_steps", &function));
  return bundle;
}

int main(int argc, char **argv) {
  CUcontext context;
  MUST(argc != 2 || setvbuf(stdout, NULL, _IOLBF, 0));
  MUST(cuInit(0));
  MUST(cuDevicePrimaryCtxRetain(&context, 0));
  MUST(cuCtxSetCurrent(context));
  MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  MUST(cuMemAlloc(&x, COUNT * sizeof(float)));
  MUST(cuMemAlloc(&out, (COUNT + GUARD) * sizeof(float)));
  MUST(cuMemAlloc(&workspace, 4 * COUNT * sizeof(float)));
  drydock_bundle *bundle = open_function(argv[1]);
  replays(context);
  within_a_capture("replayed into the caller's graph", bind_rows(ROWS));
  drydock_close(bundle);
  bundle = open_function(argv[1]);
  within_a_capture("loaded, bound, replayed and freed within the caller's capture", NULL);
  drydock_close(bundle);
  return failures != 0;
}
