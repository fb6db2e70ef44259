/* instance BUNDLE: an instance's replays of instance.py's functions give right results. It prints a line for each
 * check. It reads the instance's cache, since launching directly would give the same results. */
#include "../../../runtime/src/instance/instance.h"

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#pragma weak cuLaunchHostFunc /* the program is linked against the recording driver, which lacks it */

enum { COLUMNS = 64, MAX_ROWS = 1024, SLOT = MAX_ROWS * COLUMNS, CALLS = 24, THREADS = 4 };

static const drydock_function *function;
static drydock_weights *weights;
static CUcontext context;

#define MUST(call) must((int)(call), #call)
static void must(int code, const char *call) {
  if (!code) return;
  printf("%s gave %d; the runtime's last error: %s\n", call, code, drydock_last_error());
  exit(2);
}

/* Each call has its own input, output and gain. */
typedef struct {
  CUdeviceptr x, out;
  CUstream streams[2];
  float *host;
} batch;

static float input(int index) { return (float)(index % 97 + index / SLOT); }
static float gain(int call) { return (float)(call % 5 + 1); }
static int rows_of(int call, bool grows) { return grows ? 20 + call / 3 * 130 : 100; }

static batch new_batch(void) {
  size_t bytes = (size_t)CALLS * SLOT * sizeof(float);
  batch made = {.host = malloc(bytes)};
  for (int index = 0; index < CALLS * SLOT; index++) made.host[index] = input(index);
  for (int index = 0; index < 2; index++) MUST(cuStreamCreate(&made.streams[index], CU_STREAM_NON_BLOCKING));
  MUST(cuMemAlloc(&made.x, bytes) || cuMemAlloc(&made.out, bytes));
  MUST(cuMemcpyHtoD(made.x, made.host, bytes) || cuMemsetD8(made.out, 0, bytes) || cuCtxSynchronize());
  return made;
}

static void call_with(drydock_instance *instance, const batch *work, int call, bool grows) {
  uint64_t offset = (uint64_t)call * SLOT * sizeof(float);
  drydock_tensor x = drydock_contiguous(drydock_pointer(work->x + offset, DRYDOCK_FP32), 2,
                                        (int64_t[]){rows_of(call, grows), COLUMNS});
  drydock_arg inputs[] = {drydock_tensor_arg(&x), drydock_float(gain(call))};
  drydock_arg out = drydock_pointer(work->out + offset, DRYDOCK_FP32);
  MUST(drydock_call_instance(instance, function, inputs, 2, &out, 1, work->streams[call % 2], NULL));
}

/* Only the instance is waited for, and not the streams. */
static void expect(const char *what, drydock_instance *instance, batch *work, bool grows) {
  MUST(drydock_synchronize_instance(instance));
  MUST(cuMemcpyDtoH(work->host, work->out, (size_t)CALLS * SLOT * sizeof(float)));
  int wrong = 0;
  for (int index = 0; index < CALLS * SLOT; index++) {
    int call = index / SLOT;
    bool is_written = index % SLOT < rows_of(call, grows) * COLUMNS;
    wrong += work->host[index] != (is_written ? (input(index) * gain(call) + 2) * gain(call) : 0);
  }
  printf("%s, %s: %d wrong\n", function->signature.name, what, wrong);
  MUST(cuMemFree(work->x) || cuMemFree(work->out));
  free(work->host);
}

static void pause_stream(void *unused) { (void)unused, nanosleep(&(struct timespec){0, 200000000}, NULL); }

/* The first stream is held up, so every update is made while earlier replays are queued. */
static void update_in_flight(void) {
  drydock_instance *instance;
  batch work = new_batch();
  MUST(drydock_create_instance(weights, &instance));
  for (int call = 0; call < CALLS; call++) {
    if (call == 2) MUST(cuLaunchHostFunc(work.streams[0], pause_stream, NULL));
    call_with(instance, &work, call, false);
  }
  const dd_recording *recording = &instance->cache.graphs->recording;
  bool was_replayed = instance->cache.count == 1 && recording->executable && !recording->is_stale &&
                      recording->addresses[0] == work.x + (CALLS - 1) * SLOT * sizeof(float);
  printf("%s, the last call was a replay: %d wrong\n", function->signature.name, !was_replayed);
  expect("updates in flight", instance, &work, false);
  drydock_free_instance(instance);
}

static void *call_from_a_thread(void *shared) {
  drydock_instance *own;
  MUST(cuCtxSetCurrent(context) || drydock_create_instance(weights, &own));
  batch alone = new_batch(), together = new_batch();
  for (int call = 0; call < CALLS; call++) call_with(own, &alone, call, true), call_with(shared, &together, call, true);
  expect("a thread's own instance", own, &alone, true);
  expect("a shared instance", shared, &together, true);
  drydock_free_instance(own);
  return NULL;
}

/* Workspaces grow and graphs are made while this thread waits for the device. */
static void call_from_threads(void) {
  drydock_instance *shared;
  pthread_t threads[THREADS];
  MUST(drydock_create_instance(weights, &shared));
  for (int index = 0; index < THREADS; index++) MUST(pthread_create(&threads[index], NULL, call_from_a_thread, shared));
  for (int round = 0; round < 2000; round++) MUST(cuCtxSynchronize() || nanosleep(&(struct timespec){0, 50000}, NULL));
  for (int index = 0; index < THREADS; index++) MUST(pthread_join(threads[index], NULL));
  drydock_free_instance(shared);
}

int main(int argc, char **argv) {
  drydock_bundle *bundle;
  const drydock_model *model;
  MUST(argc != 2 || cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context));
  MUST(drydock_open(argv[1], &bundle) || drydock_model_at(bundle, 0, &model));
  MUST(drydock_load_weights(model, NULL, -1, 0, &weights));
  for (size_t index = 0; index < drydock_function_count(bundle); index++) {
    MUST(drydock_function_at(bundle, index, &function));
    update_in_flight();
    call_from_threads();
  }
  drydock_release_weights(weights);
  drydock_close(bundle);
}
