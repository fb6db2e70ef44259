/* faults SCENARIO PLANS SAMPLER: the runtime in a server, whose driver fails and which forks, has threads and runs for
 * long. Linked with --wrap=dlsym, so that a thread can be held inside a driver call. */
#define _GNU_SOURCE
#include <cuda.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/base.h"
#include "either_driver.h"

static const char *plans_path, *sampler_path;

typedef struct {
  drydock_bundle *plans, *sampler;
  drydock_graph *graphs[2];
} server;

static server opened(void) {
  server made = {0};
  CHECK(!drydock_open(plans_path, &made.plans) && !drydock_open(sampler_path, &made.sampler));
  return made;
}

static void shut(server *held) {
  for (size_t index = 0; index < COUNT(held->graphs); index++) drydock_free_graph(held->graphs[index]);
  drydock_close(held->plans);
  drydock_close(held->sampler);
}

static drydock_status launch(const server *held, const char *name, int device, int64_t n, size_t other_streams) {
  drydock_arg args[] = {on_device(device, DRYDOCK_FP32), drydock_int(n), drydock_float(0.5)};
  drydock_settings settings = {.other_streams = (void *[]){(void *)0x6000, (void *)0x7000},
                               .other_stream_count = other_streams};
  return drydock_launch(kernel_named(held->plans, name), ONE, args, 3, STREAM, &settings);
}

/* With a `graph`, it binds the function. */
static drydock_status call(const server *held, const char *name, int device, size_t other_streams,
                           drydock_graph **graph) {
  drydock_tensor x = vector(on_device(device, DRYDOCK_FP32), 16);
  drydock_arg inputs[] = {drydock_tensor_arg(&x), drydock_float(0.5)};
  const drydock_function *function = function_named(held->plans, name);
  if (graph) return drydock_bind_function(function, inputs, 2, NULL, 0, drydock_none(), NULL, graph);
  drydock_settings settings = {.other_streams = (void *[]){(void *)0x6000}, .other_stream_count = other_streams};
  return drydock_call_function(function, inputs, 2, NULL, 0, drydock_none(), STREAM, &settings);
}

static drydock_status use_what_only_cuda_has(const server *held, int device) {
  drydock_descriptor tile = {
      .base = on_device(device, DRYDOCK_FP32), .rank = 2, .shape = {64, 64}, .strides = {64, 1}, .block = {32, 32}};
  drydock_arg tiles[] = {drydock_tensor_descriptor(&tile), drydock_tensor_descriptor(&tile)};
  DD_TRY(launch(held, "clustered", device, 7, 0));
  return drydock_launch(kernel_named(held->sampler, "tiles"), ONE, tiles, 2, STREAM, NULL);
}

static drydock_status use_everything(server *held, int device) {
  drydock_graph **graph = &held->graphs[device];
  for (int round = 0; round < 2; round++) DD_TRY(launch(held, "scale", device, 7, 0));
  DD_TRY(launch(held, "scratch", device, 7, 2));
  DD_TRY(launch(held, "cooperative", device, 7, 0));
  DD_TRY(drydock_preload(kernel_named(held->plans, "either"), device));
  DD_TRY(call(held, "then_scale_by_half", device, 1, NULL));
  if (!*graph) DD_TRY(call(held, "then_scratch", device, 0, graph));
  DD_TRY(drydock_replay(*graph, STREAM));
  return is_hip ? DRYDOCK_OK : use_what_only_cuda_has(held, device);
}

/* ---- A failing driver ---- */

static bool error_names(const char *function) {
  char words[128];
  snprintf(words, sizeof words, "%s failed with %s (2)", function,
           is_hip ? "hipErrorOutOfMemory" : "CUDA_ERROR_OUT_OF_MEMORY");
  return strstr(drydock_last_error(), words);
}

static bool hip_has_an_error(void) { return is_hip && EITHER(none, hipPeekAtLastError, (void))(); }

/* False once `nth` is past the last call. */
static bool fail_one_call(long nth, int device, bool is_started) {
  server held = opened();
  long before = live_objects();
  CHECK(!FAIL_CALL("*", nth, CUDA_ERROR_OUT_OF_MEMORY));
  drydock_status status = use_everything(&held, device);
  bool has_failed = !CLEAR_FAILURES();
  const char *failed = has_failed ? last_failed() : "";
  CHECK(!hip_has_an_error());
  /* No error comes of tidying up after work that was done, nor of a question that only a faster way needs. */
  if (status) CHECK((status == DRYDOCK_ERROR_DRIVER || status == DRYDOCK_ERROR_NO_DRIVER) && error_names(failed));
  else CHECK(!has_failed || NAMES_ONE_OF(failed, "Destroy", "CaptureMode", "cuCtxGetId", "hipGetDevice", "ParamInfo"));
  if (is_started) {
    CHECK(current_device() == 0 || NAMES_ONE_OF(failed, "cuCtxPopCurrent", "hipSetDevice"));
    CHECK(exchange_mode(CU_STREAM_CAPTURE_MODE_GLOBAL) == CU_STREAM_CAPTURE_MODE_GLOBAL ||
          strstr(failed, "CaptureMode"));
    if (strstr(failed, "cuCtxPopCurrent")) CHECK(!cuCtxPopCurrent(NULL));
    make_device_0_current();
  }
  CHECK(!use_everything(&held, device));
  shut(&held);
  /* Only the very thing that the driver refused to free is left. */
  CHECK(live_objects() - before == NAMES_ONE_OF(failed, "Destroy", "FreeAsync"));
  if (!is_hip && is_started) CHECK(live("retains") == 1 + device);
  return has_failed;
}

static void failing_to_start(void) {
  for (long nth = 1; nth <= (is_hip ? 7 : 20); nth++) {
    pid_t child = fork();
    if (!child) _exit(!fail_one_call(nth, 1, false));
    wait_for_success(child);
  }
}

static void failing_at_work(void) {
  make_device_0_current();
  for (int device = 0; device < 2; device++) {
    long nth = 1;
    CHECK(!fail_one_call(1000, device, true));
    while (fail_one_call(nth, device, true)) nth++;
    CHECK(nth > 60);
  }
}

/* A sticky error fails the calls that tidy up, too. */
static void failing_twice(void) {
  server held = opened();
  make_device_0_current();
  CHECK(!use_everything(&held, 1));
  const char *launcher = is_hip ? "hipModuleLaunchKernel" : "cuLaunchKernelEx";
  const char *const later[][2] = {{"cuMemFreeAsync", "hipFreeAsync"},
                                  {"cuEventCreate", "hipEventCreateWithFlags"},
                                  {"cuCtxPopCurrent", "hipSetDevice"}};
  const long nth[] = {1, 3, is_hip ? 2 : 1};
  for (size_t index = 0; index < COUNT(later); index++) {
    CHECK(!FAIL_CALL(launcher, 1, CUDA_ERROR_OUT_OF_MEMORY));
    CHECK(!FAIL_CALL(later[index][is_hip], nth[index], CUDA_ERROR_INVALID_VALUE));
    CHECK(launch(&held, "scratch", 1, 7, 2) == DRYDOCK_ERROR_DRIVER && error_names(launcher) && !CLEAR_FAILURES());
  }
  FAILS(launch(&held, "multiples", 0, 7, 0), DRYDOCK_ERROR_REFUSED, "multiples: argument n");
  shut(&held);
}

/* One object at most is left to its context, and another bundle works. */
static void failing_to_close(void) {
  bool has_failed = true;
  long nth = 0;
  while (has_failed) {
    make_device_0_current();
    server held = opened();
    long before = live_objects();
    CHECK(!launch(&held, "scale", 0, 7, 0) && !call(&held, "then_scale", 1, 0, &held.graphs[1]));
    CHECK(!FAIL_CALL("*", ++nth, CUDA_ERROR_OUT_OF_MEMORY));
    shut(&held);
    has_failed = !CLEAR_FAILURES();
    CHECK(live_objects() - before <= has_failed && !hip_has_an_error());
  }
  CHECK(nth > 12);
}

/* ---- Contexts that go away ---- */

static void destroyed_contexts(void) {
  server held = opened();
  CUcontext context, earlier = NULL;
  CHECK(!cuInit(0));
  for (int round = 0; round < 3; round++, earlier = context) {
    CHECK(!cuCtxCreate(&context, 0, 0) && (!earlier || context == earlier));
    if (round) FAILS(drydock_replay(held.graphs[0], STREAM), DRYDOCK_ERROR_REFUSED, "bind the function again");
    drydock_free_graph(held.graphs[0]);
    held.graphs[0] = NULL;
    CHECK(!use_everything(&held, 0) && !use_everything(&held, 0) && !cuCtxDestroy(context));
  }
  /* A reset leaves the thread with a current context that is dead. */
  make_device_0_current();
  CHECK(!call(&held, "then_scale", 0, 0, &held.graphs[1]) && !launch(&held, "scale", 0, 7, 0));
  CHECK(!cuDevicePrimaryCtxReset(0));
  FAILS(launch(&held, "scale", 0, 7, 0), DRYDOCK_ERROR_DRIVER, "CUDA_ERROR_CONTEXT_IS_DESTROYED");
  FAILS(call(&held, "then_scale", 0, 0, NULL), DRYDOCK_ERROR_DRIVER, "CUDA_ERROR_CONTEXT_IS_DESTROYED");
  FAILS(drydock_replay(held.graphs[1], STREAM), DRYDOCK_ERROR_DRIVER, "CUDA_ERROR_CONTEXT_IS_DESTROYED");
  CHECK(!cuDevicePrimaryCtxRetain(&context, 0) && !launch(&held, "scale", 0, 7, 0) &&
        !call(&held, "then_scale", 0, 0, NULL));
  FAILS(drydock_replay(held.graphs[1], STREAM), DRYDOCK_ERROR_REFUSED, "bind the function again");
  shut(&held);
  CHECK(!live_objects() && calls("cuModuleUnload") == 1 && !calls("cuGraphExecDestroy"));
}

/* ---- Forks ---- */

static const char *holding_call;
static int (*held_function)(void *, void *);
static sem_t arrived, released;

/* Those that it stands in for take one or two words, in registers. */
static int wait_then_call(void *first, void *second) {
  static atomic_flag has_waited = ATOMIC_FLAG_INIT;
  if (!atomic_flag_test_and_set(&has_waited)) CHECK(!sem_post(&arrived) && !sem_wait(&released));
  return held_function(first, second);
}

void *__real_dlsym(void *library, const char *name);
void *__wrap_dlsym(void *library, const char *name) {
  void *found = __real_dlsym(library, name);
  if (!holding_call || strcmp(name, holding_call)) return found;
  held_function = (int (*)(void *, void *))found;
  return (void *)wait_then_call;
}

static void *work_on_device_0(void *held) {
  CHECK(!use_everything(held, 0));
  return NULL;
}

static void refuse_everything_and_exit(server *held) {
  static const char words[] = "Fork before the first use of the GPU";
  long before = calls("*") - calls("cuCtxGetId");
  drydock_graph *graph;
  alarm(120); /* so that a deadlock ends */
  FAILS(launch(held, "scale", 0, 7, 0), DRYDOCK_ERROR_NO_DRIVER, words);
  FAILS(drydock_preload(kernel_named(held->plans, "multiples"), 0), DRYDOCK_ERROR_NO_DRIVER, words);
  FAILS(call(held, "then_scale", 0, 0, NULL), DRYDOCK_ERROR_NO_DRIVER, words);
  FAILS(call(held, "then_scale", 0, 0, &graph), DRYDOCK_ERROR_NO_DRIVER, words);
  if (held->graphs[0]) FAILS(drydock_replay(held->graphs[0], STREAM), DRYDOCK_ERROR_NO_DRIVER, words);
  shut(held);
  CHECK(calls("*") - calls("cuCtxGetId") == before);
  _exit(0);
}

/* Each of these calls is made under another of the runtime's locks. */
static void forking_in_a_call(void) {
  const char *const locked[][2] = {
      {"cuInit", "hipInit"}, {"cuModuleLoadData", "hipModuleLoadData"}, {"cuGraphLaunch", "hipGraphLaunch"}};
  for (size_t index = 0; index < COUNT(locked); index++) {
    pid_t parent = fork();
    if (parent) {
      wait_for_success(parent);
      continue;
    }
    server held = opened();
    pthread_t worker;
    holding_call = locked[index][is_hip];
    CHECK(!sem_init(&arrived, 0, 0) && !sem_init(&released, 0, 0));
    CHECK(!pthread_create(&worker, NULL, work_on_device_0, &held) && !sem_wait(&arrived));
    pid_t child = fork();
    if (!child) refuse_everything_and_exit(&held);
    wait_for_success(child);
    CHECK(!sem_post(&released) && !pthread_join(worker, NULL) && !use_everything(&held, 0));
    _exit(0);
  }
}

static void forking_before_the_first_use(void) {
  server held = opened();
  CHECK(!FAIL_CALL(is_hip ? "hipInit" : "cuInit", 1, CUDA_ERROR_NO_DEVICE));
  CHECK(launch(&held, "scale", 0, 7, 0) == DRYDOCK_ERROR_NO_DRIVER);
  pid_t child = fork();
  if (!child) _exit(use_everything(&held, 0));
  wait_for_success(child);
  make_device_0_current(); /* the host starts the driver, and the runtime knows nothing of it */
  if (!(child = fork())) {
    FAILS(launch(&held, "scale", 0, 7, 0), DRYDOCK_ERROR_NO_DRIVER, is_hip ? "hipErrorNotInitialized" : "forked");
    _exit(0);
  }
  wait_for_success(child);
  shut(&held);
}

/* ---- Threads, and a long life ---- */

static pthread_barrier_t together;
static server shared;
static _Atomic(drydock_graph *) shared_graph;

static void *serve(void *number) {
  int device = (int)((uintptr_t)number % 2);
  pthread_barrier_wait(&together);
  for (int round = 0; round < 4; round++) {
    server sharing = {shared.plans, shared.sampler, {0}}, own = opened();
    drydock_graph *winner = NULL;
    if (round == 2) make_device_0_current();
    CHECK(!use_everything(&sharing, device) && !use_everything(&own, device));
    if (!atomic_compare_exchange_strong(&shared_graph, &winner, sharing.graphs[device]))
      drydock_free_graph(sharing.graphs[device]);
    CHECK(!drydock_replay(shared_graph, STREAM));
    shut(&own);
  }
  return NULL;
}

static void threads(void) {
  pthread_t started[16];
  shared = opened();
  CHECK(!pthread_barrier_init(&together, NULL, COUNT(started)));
  for (uintptr_t index = 0; index < COUNT(started); index++)
    CHECK(!pthread_create(&started[index], NULL, serve, (void *)index));
  for (size_t index = 0; index < COUNT(started); index++) pthread_join(started[index], NULL);
  shared.graphs[0] = shared_graph;
  shut(&shared);
  CHECK(!live_objects() && calls(is_hip ? "hipGraphLaunch" : "cuGraphLaunch") == 16 * 4 * 3);
}

static void launch_ten_thousand(server *held) {
  for (int64_t n = 0; n < 10000; n++) CHECK(!launch(held, "scale", n % 16 == 0, n, 0));
  FAILS(launch(held, "multiples", 0, 7, 0), DRYDOCK_ERROR_REFUSED, "multiples");
  server fresh = opened();
  CHECK(!use_everything(held, 0) && !use_everything(held, 1) && !use_everything(&fresh, 0));
  shut(&fresh);
}

static size_t heap_bytes(void) {
  struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

static void a_million_launches(void) {
  enum { ROUNDED_UP_BY_MALLOC = 1024 };
  server held = opened();
  make_device_0_current();
  for (int round = 0; round < 10; round++) launch_ten_thousand(&held);
  size_t bytes = heap_bytes();
  long objects = live_objects();
  for (int round = 0; round < 100; round++) launch_ten_thousand(&held);
  CHECK(bytes && heap_bytes() <= bytes + ROUNDED_UP_BY_MALLOC && live_objects() == objects);
  shut(&held);
}

int main(int argc, char **argv) {
  static const scenario scenarios[] = {SCENARIO(failing_to_start),
                                       SCENARIO(failing_at_work),
                                       SCENARIO(failing_twice),
                                       SCENARIO(failing_to_close),
                                       SCENARIO(destroyed_contexts),
                                       SCENARIO(forking_in_a_call),
                                       SCENARIO(forking_before_the_first_use),
                                       SCENARIO(threads),
                                       SCENARIO(a_million_launches)};
  CHECK(argc == 4);
  plans_path = argv[2], sampler_path = argv[3];
  open_driver();
  run_scenario(scenarios, COUNT(scenarios), argv[1]);
  return 0;
}
