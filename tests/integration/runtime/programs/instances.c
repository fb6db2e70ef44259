/* instances SCENARIO BUNDLE: instances of the models in test_instances.py, on whichever driver has devices. Linked with
 * --wrap, so that the runtime's allocations are counted. */
#define _GNU_SOURCE
#include <pthread.h>
#include <unistd.h>

#include "either_driver.h"
#include "instance/instance.h"
#include "seeded.h"

static const char *path;
static drydock_bundle *bundle;

static _Atomic long host_allocations;
#define COUNTED(name, parameters, arguments) \
  void *__real_##name parameters;            \
  void *__wrap_##name parameters {           \
    host_allocations++;                      \
    return __real_##name arguments;          \
  }
COUNTED(malloc, (size_t size), (size))
COUNTED(calloc, (size_t count, size_t size), (count, size))
COUNTED(realloc, (void *old, size_t size), (old, size))

#define RECORDING(result, name, parameters) ((result(*) parameters)dlsym(driver, "recording_" #name))
#define OTHER_STREAM ((void *)0x6000)

static long replays(void) { return calls("cuGraphLaunch"); }
static long graphs_made(void) { return calls("cuGraphInstantiateWithFlags"); }
static long updates(void) { return calls("cuGraphExecKernelNodeSetParams"); }
static long waits(void) { return RECORDING(long, waits, (void))(); }
static long costs(void) { return host_allocations + RECORDING(long, allocations, (void))() + waits(); }

static char launched[1 << 16];
static void keep_line(const char *line) {
  CHECK(strlen(launched) + strlen(line) < sizeof launched);
  strcat(launched, line);
}
static void keep_launches(void) { *launched = 0, RECORDING(void, on_launch, (void (*)(const char *)))(keep_line); }

static bool was_given(uint64_t address) {
  char hex[17];
  snprintf(hex, sizeof hex, "%016llx", (unsigned long long)__builtin_bswap64(address));
  return strstr(launched, hex);
}

/* ---- The tiny model ---- */

enum { TOTAL = 3, OFFSET, CACHE = 6, VALUES }; /* its state, by number */

static float checkpoint_offset[16] = {[3] = 7};

static drydock_status load(int device, bool with_offset, drydock_weights **weights) {
  static float table[32][16], bias[16];
  drydock_named_tensor tensors[] = {
      {"head.weight", drydock_contiguous(drydock_pointer((uintptr_t)table, DRYDOCK_FP32), 2, (int64_t[]){32, 16})},
      {"head.bias", vector(drydock_pointer((uintptr_t)bias, DRYDOCK_FP32), 16)},
      {"offset", vector(drydock_pointer((uintptr_t)checkpoint_offset, DRYDOCK_FP32), 16)}};
  const drydock_model *model = drydock_function_model(function_named(bundle, "forward"));
  return drydock_bind_weights(model, tensors, 2 + with_offset, device, 0, weights);
}

static drydock_instance *instance_on(int device, bool with_offset) {
  drydock_weights *weights;
  drydock_instance *instance;
  CHECK(!load(device, with_offset, &weights) && !drydock_create_instance(weights, &instance));
  drydock_release_weights(weights);
  return instance;
}

static drydock_status forward_at(drydock_instance *instance, int device, int64_t n, uint64_t shift, void *stream) {
  drydock_tensor ids = vector(on_device(device, DRYDOCK_I64), n);
  drydock_arg input = drydock_tensor_arg(&ids), output = moved(on_device(device, DRYDOCK_FP32), (1 << 20) + shift);
  return drydock_call_instance(instance, function_named(bundle, "forward"), &input, 1, &output, 1, stream, NULL);
}

static drydock_status forward(drydock_instance *instance, int64_t n) { return forward_at(instance, 0, n, 0, STREAM); }

static drydock_status scale_on(drydock_instance *instance, const char *name, drydock_arg data, int64_t n, double gain,
                               void *stream) {
  drydock_tensor x = vector(data, n);
  drydock_arg inputs[] = {drydock_tensor_arg(&x), drydock_float(gain)};
  return drydock_call_instance(instance, function_named(bundle, name), inputs, 2, NULL, 0, stream, NULL);
}

static drydock_status scale(drydock_instance *instance, const char *name, int64_t n, double gain) {
  return scale_on(instance, name, on_device(0, DRYDOCK_FP32), n, gain, STREAM);
}

static float *state_of(const drydock_instance *instance, int number) {
  float *bytes = RECORDING(void *, bytes, (uint64_t, size_t))(instance->tensors[number].as.u, 16 * sizeof(float));
  CHECK(bytes);
  return bytes;
}

static bool is_initial(const drydock_instance *instance, bool with_offset) {
  bool is_right = true;
  for (int index = 0; index < 16; index++) {
    is_right &= state_of(instance, TOTAL)[index] == 1;
    is_right &= state_of(instance, OFFSET)[index] == (with_offset ? checkpoint_offset[index] : index % 2 * 5);
    is_right &=
        ((int32_t *)state_of(instance, CACHE))[index] == -1 && ((int32_t *)state_of(instance, VALUES))[index] == -1;
  }
  return is_right;
}

static void spoil_state(const drydock_instance *instance) {
  static const int numbers[] = {TOTAL, OFFSET, CACHE, VALUES};
  for (size_t index = 0; index < COUNT(numbers); index++) memset(state_of(instance, numbers[index]), 9, 64);
}

static void saved_state(void) {
  drydock_instance *one = instance_on(0, true), *other = instance_on(0, false);
  drydock_model_info info;
  drydock_arg on_gpu;
  CHECK(!drydock_describe_model(one->model, &info));
  CHECK(!drydock_allocate(drydock_weights_device(one->weights), info.state_bytes, &on_gpu));
  char bytes[info.state_bytes];
  drydock_arg places[] = {drydock_buffer((uintptr_t)bytes, DRYDOCK_U8, sizeof bytes), on_gpu};
  for (drydock_arg *place = places; place < places + COUNT(places); place++) {
    spoil_state(other);
    CHECK(!drydock_save_state(one, *place, STREAM) && !drydock_restore_state(other, *place, STREAM));
    CHECK(is_initial(other, true) && is_initial(one, true));
    place->size--;
    FAILS(drydock_save_state(one, *place, STREAM), DRYDOCK_ERROR_REFUSED, "Give it enough");
  }
  FAILS(drydock_restore_state(NULL, on_gpu, STREAM), DRYDOCK_ERROR_USAGE, "null pointer");
  drydock_free_instance(one);
  drydock_free_instance(other);
  CHECK(!drydock_free(on_gpu));
}

static void state(void) {
  for (int with_offset = 0; with_offset < 2; with_offset++) {
    drydock_instance *one = instance_on(0, with_offset), *other;
    CHECK(!drydock_create_instance(one->weights, &other) && is_initial(one, with_offset));
    spoil_state(one);
    CHECK(is_initial(other, with_offset) && one->tensors[0].as.u == other->tensors[0].as.u);
    long before = costs(), memsets = calls(is_hip ? "hipMemsetD8Async" : "cuMemsetD8Async");
    CHECK(!drydock_reset_instance(one, STREAM) && costs() == before && is_initial(one, with_offset));
    CHECK(calls(is_hip ? "hipMemsetD8Async" : "cuMemsetD8Async") == memsets + 1);
    drydock_free_instance(one);
    keep_launches();
    CHECK(!forward(other, 5) && was_given(other->tensors[0].as.u) && was_given(other->tensors[TOTAL].as.u));
    CHECK(was_given((uintptr_t)other->fault) && was_given(other->workspace.address));
    drydock_free_instance(other);
  }
}

static void misuse(void) {
  drydock_instance *instance = STREAM;
  FAILS(drydock_create_instance(NULL, &instance), DRYDOCK_ERROR_USAGE, "check what drydock_load_weights returned");
  FAILS(forward(instance, 1), DRYDOCK_ERROR_USAGE, "check what drydock_create_instance returned");
  FAILS(drydock_reset_instance(NULL, NULL), DRYDOCK_ERROR_USAGE, "null pointer");
  FAILS(drydock_synchronize_instance(NULL), DRYDOCK_ERROR_USAGE, "null pointer");
  drydock_free_instance(NULL);
  instance = instance_on(1, false);
  FAILS(drydock_call_instance(instance, NULL, NULL, 0, NULL, 0, NULL, NULL), DRYDOCK_ERROR_USAGE, "null pointer");
  FAILS(forward(instance, 5), DRYDOCK_ERROR_REFUSED, "device 0, but the instance is on");
  FAILS(forward_at(instance, 1, 65, 0, NULL), DRYDOCK_ERROR_REFUSED, "ids.shape[0] is 65");
  FAILS(scale(instance, "of_another_model", 5, 1), DRYDOCK_ERROR_USAGE, "but this is an instance of forward");
  drydock_bundle *ours = bundle;
  CHECK(!drydock_open(path, &bundle));
  FAILS(scale(instance, "then_scale", 5, 1), DRYDOCK_ERROR_USAGE, "not from the bundle");
  drydock_close(bundle);
  bundle = ours;
  CHECK(current_device() == 0);
  drydock_free_instance(instance);
}

static void faults(void) {
  drydock_instance *instance = instance_on(0, false);
  uint32_t code = instance->model->faults->code;
  CHECK(!forward(instance, 5) && !drydock_synchronize_instance(instance));
  *instance->fault = code;
  FAILS(drydock_synchronize_instance(instance), DRYDOCK_ERROR_FAULT, "tiny_model.py:20: an index is outside 0 to 31");
  CHECK(!drydock_synchronize_instance(instance) && !forward(instance, 5));
  *instance->fault = code;
  keep_launches();
  long before = waits();
  FAILS(forward(instance, 5), DRYDOCK_ERROR_FAULT, "tiny_model.py:20");
  CHECK(!*launched && waits() == before + 1 && !forward(instance, 5) && *launched);
  *instance->fault = 1;
  FAILS(forward(instance, 5), DRYDOCK_ERROR_FAULT, "its place is unknown");
  drydock_free_instance(instance);
}

static void streams(void) {
  drydock_instance *instance = instance_on(0, false);
  void *brief;
  CHECK(!EITHER(cuStreamCreate, hipStreamCreateWithFlags, (void **, unsigned))(&brief, 0));
  CHECK(!forward(instance, 5) && !forward_at(instance, 0, 5, 0, brief));
  CHECK(!EITHER(cuStreamDestroy_v2, hipStreamDestroy, (void *))(brief));
  CHECK(!drydock_reset_instance(instance, OTHER_STREAM) && !forward(instance, 5));
  drydock_tensor x = vector(on_device(0, DRYDOCK_FP32), 3);
  drydock_arg inputs[] = {drydock_tensor_arg(&x), drydock_float(1)};
  drydock_settings ordered = {.other_streams = (void *[]){OTHER_STREAM}, .other_stream_count = 1};
  CHECK(!drydock_call_instance(instance, function_named(bundle, "then_scale"), inputs, 2, NULL, 0, STREAM, &ordered));
  long before = waits();
  drydock_free_instance(instance);
  CHECK(waits() > before && calls(is_hip ? "hipEventSynchronize" : "cuEventSynchronize") == 1);
}

/* ---- Graphs ---- */

static uint64_t scratch_of(void *instance, uint64_t size, uint64_t alignment, void *stream) {
  const dd_arena *scratch = &((drydock_instance *)instance)->scratch;
  (void)stream;
  CHECK(size <= scratch->size && scratch->address % alignment == 0);
  return scratch->address;
}

static void vary(seeded_call *call) {
  static const uint64_t shifts[] = {0, 0, 0, 0, 0, 0, 256, 4096, 1 << 20, 16};
  static const uint64_t allocations[] = {0, 0, 0, 1 << 30};
  static const double floats[] = {0.5, 0.5, 0.5, -0.0, 0, 3, 1e6};
  for (size_t index = 0; index < call->input_count; index++) {
    if (call->inputs[index].kind == DRYDOCK_FLOAT) call->inputs[index].as.f = ANY_OF(floats);
    if (call->inputs[index].kind != DRYDOCK_TENSOR) continue;
    call->inputs[index].as.tensor = &call->tensors[index];
    call->tensors[index].data.as.u += ANY_OF(shifts);
    call->tensors[index].data.size = ANY_OF(allocations);
  }
  for (size_t index = 0; index < call->output_count; index++) call->outputs[index].as.u += ANY_OF(shifts);
}

static void hold_against_a_plain_call(drydock_instance *instance, const drydock_function *function,
                                      const seeded_call *call) {
  static char by_instance[sizeof launched];
  keep_launches();
  drydock_status status = drydock_call_instance(instance, function, call->inputs, call->input_count, call->outputs,
                                                call->output_count, STREAM, NULL);
  strcpy(by_instance, launched);
  keep_launches();
  drydock_arg workspace = status ? call->workspace : drydock_pointer(instance->workspace.address, DRYDOCK_U8);
  drydock_settings settings = {.allocator = &(drydock_allocator){instance, scratch_of, NULL}};
  CHECK(status == drydock_call_function(function, call->inputs, call->input_count, call->outputs, call->output_count,
                                        workspace, STREAM, &settings));
  CHECK(!strcmp(by_instance, launched));
}

static void seeded(void) {
  drydock_weights *weights;
  CHECK(
      !drydock_load_weights(drydock_function_model(function_named(bundle, "of_another_model")), NULL, 0, 0, &weights));
  for (size_t index = 0; index < drydock_function_count(bundle); index++) {
    const drydock_function *function;
    drydock_instance *instance;
    seeded_call usual[5];
    CHECK(!drydock_function_at(bundle, index, &function));
    if (function->model || !strcmp(function->signature.name, "overlapping")) continue;
    CHECK(!drydock_create_instance(weights, &instance));
    for (size_t number = 0; number < COUNT(usual); number++) seed_call(function, &usual[number]);
    for (int round = 0; round < 100; round++) {
      seeded_call call = ANY_OF(usual);
      vary(&call);
      hold_against_a_plain_call(instance, function, &call);
    }
    drydock_free_instance(instance);
  }
  drydock_release_weights(weights);
  CHECK(is_hip || (replays() > 300 && updates() > 300));
}

static void warm(void) {
  drydock_instance *instance = instance_on(0, false);
  for (int round = 0; round < 2; round++) CHECK(!forward(instance, 5) && !scale(instance, "then_scratch", 9, 1));
  CHECK(!forward(instance, 5)); /* the scratch grew only from nothing, so this graph is still there */
  long before = costs(), replayed = replays(), launches = calls("cuLaunchKernelEx");
  for (uint64_t round = 1; round <= 10; round++)
    CHECK(!forward_at(instance, 0, 5, 256 * round, round % 2 ? STREAM : NULL) &&
          !scale(instance, "then_scratch", 9, 1));
  CHECK(costs() == before && calls("cuLaunchKernelEx") == launches);
  /* Only the one launch that writes the output is updated. */
  CHECK(is_hip || (replays() == replayed + 20 && updates() == 10));
  CHECK(!calls("cuStreamBeginCapture")); /* or another thread's wait for the device could fail */
  CHECK(!forward(instance, 4) && !scale(instance, "then_scratch", 8, 1) && costs() == before);
  drydock_free_instance(instance);
}

static int64_t ids_seen[5];
static void read_ids(const char *line) {
  keep_line(line);
  static const char key[] = "\"parameters\":[\"";
  uint64_t address = __builtin_bswap64(strtoull(strstr(line, key) + strlen(key), NULL, 16));
  if (!*ids_seen) memcpy(ids_seen, (void *)address, sizeof ids_seen);
}

/* Returns how many nodes were updated. The first launch must see the values that this call was given. */
static long call_with_ids_at(drydock_instance *instance, const char *name, uint64_t address) {
  static int64_t next = 1;
  int64_t *values = (int64_t *)address;
  for (size_t index = 0; index < COUNT(ids_seen); index++) values[index] = next++;
  drydock_tensor ids = vector(drydock_pointer(address, DRYDOCK_I64), 5);
  drydock_arg input = drydock_tensor_arg(&ids), output = on_device(0, DRYDOCK_FP32);
  long before = updates();
  *ids_seen = *launched = 0;
  RECORDING(void, on_launch, (void (*)(const char *)))(read_ids);
  CHECK(!drydock_call_instance(instance, function_named(bundle, name), &input, 1, &output, 1, STREAM, NULL));
  CHECK(!memcmp(ids_seen, values, sizeof ids_seen));
  return updates() - before;
}

static void moving_inputs(void) {
  CHECK(!RECORDING(int, expose_memory, (void))());
  drydock_instance *instance = instance_on(0, false);
  CUdeviceptr ids;
  CHECK(!cuMemAlloc(&ids, 4096));
  for (uint64_t at = ids; at < ids + 16; at += 8) { /* aligned, and then not */
    for (int round = 0; round < 3; round++) CHECK(!call_with_ids_at(instance, "reading", at) && was_given(at));
    CHECK(call_with_ids_at(instance, "reading", at + 256) == 16);
    long before = costs(), replayed = replays();
    for (uint64_t round = 0; round < 4; round++) CHECK(!call_with_ids_at(instance, "reading", at + 256 * round));
    CHECK(costs() == before && replays() == replayed + 4);
  }
  for (uint64_t at = ids; at < ids + 1024; at += 256) CHECK((call_with_ids_at(instance, "writing", at), was_given(at)));
  /* An update that fails leaves a direct call, which reads the input itself. */
  for (int round = 0; round < 2; round++) CHECK(!forward(instance, 64)); /* growing drops the graphs */
  for (int round = 0; round < 2; round++) call_with_ids_at(instance, "reading", ids);
  CHECK(!FAIL_CALL("cuGraphExecKernelNodeSetParams", 9, CUDA_ERROR_UNKNOWN));
  CHECK((call_with_ids_at(instance, "reading", ids + 256), was_given(ids + 256) && !was_given(instance->staging)));
  CHECK(call_with_ids_at(instance, "reading", ids) >= 16 && !was_given(instance->staging));
  drydock_free_instance(instance);
  CHECK(!cuMemFree(ids));
}

static void switched_off(void) {
  CHECK(!setenv("DRYDOCK_GRAPHS", "0", 1));
  drydock_instance *instance = instance_on(0, false);
  CHECK(!forward(instance, 5) && !scale(instance, "then_scratch", 9, 1));
  long before = costs();
  for (int round = 0; round < 4; round++) CHECK(!forward(instance, 5) && !scale(instance, "then_scratch", 9, 1));
  CHECK(!graphs_made() && costs() == before);
  drydock_free_instance(instance);
}

/* The first node takes the float, and the second refuses it. The next call has the values of the last good one. */
static void half_updated(void) {
  drydock_instance *instance = instance_on(0, false);
  static char first[sizeof launched];
  keep_launches();
  CHECK(!scale(instance, "then_scale_by_half", 5, 2));
  strcpy(first, launched);
  CHECK(!scale(instance, "then_scale_by_half", 5, 2));
  FAILS(scale(instance, "then_scale_by_half", 5, 1e6), DRYDOCK_ERROR_REFUSED, "65504");
  keep_launches();
  CHECK(!scale(instance, "then_scale_by_half", 5, 2) && !strcmp(first, launched) && replays() == 2);
  drydock_free_instance(instance);
}

static void pinned_inputs(void) {
  static _Alignas(256) float host[2][64];
  drydock_instance *instance = instance_on(0, false);
  CHECK(!EITHER(cuMemHostRegister_v2, hipHostRegister, (void *, size_t, unsigned))(host, sizeof host, 0));
  for (int round = 0; round < 4; round++) {
    uint64_t mapped;
    CHECK(!EITHER(cuMemHostGetDevicePointer_v2, hipHostGetDevicePointer,
                  (uint64_t *, void *, unsigned))(&mapped, host[round / 3], 0));
    keep_launches();
    CHECK(!scale_on(instance, "then_scale", drydock_pointer((uintptr_t)host[round / 3], DRYDOCK_FP32), 5, 1, STREAM));
    CHECK(was_given(mapped));
  }
  drydock_free_instance(instance);
  exit(0); /* the registration counts as an allocation */
}

static void attributes(void) {
  static const char *const names[] = {"then_cooperative", "then_clustered", "then_dependent"};
  drydock_instance *instance = instance_on(0, false);
  for (size_t index = 0; index < 2 * COUNT(names); index++) CHECK(!scale(instance, names[index / 2], 5, 1));
  CHECK(replays() == COUNT(names));
  drydock_free_instance(instance);
}

static void dependent_scratch(void) {
  drydock_instance *instance = instance_on(0, false);
  for (int round = 0; round < 3; round++) CHECK(!scale(instance, "overlapping", 5, round));
  drydock_free_instance(instance);
}

static void many_sizes(void) {
  drydock_instance *instance = instance_on(0, false);
  for (int64_t n = 1; n <= 1000; n++) CHECK(!scale(instance, "then_scale", n, 1));
  CHECK(!graphs_made());
  for (int64_t round = 0; round < 4000; round++) CHECK(!scale(instance, "then_scale", 2000 + round % 100, 1));
  CHECK(graphs_made() == DD_MAX_GRAPHS && replays() == 39 * DD_MAX_GRAPHS);
  for (int64_t round = 0; round < 2000; round++) CHECK(!scale(instance, "then_scale", 3000 + round / 2, 1));
  CHECK(graphs_made() == DD_MAX_GRAPHS);
  /* Sizes that stay take the places of those that have gone. */
  for (int64_t round = 0; round < 200; round++) CHECK(!scale(instance, "then_scale", 5000 + round % 10, 1));
  CHECK(graphs_made() == DD_MAX_GRAPHS + 10 && live("graphs") == 2 * DD_MAX_GRAPHS);
  drydock_free_instance(instance);
}

static void long_graphs(void) {
  drydock_instance *instance = instance_on(0, false);
  for (int64_t round = 0; round < 12; round++) CHECK(!scale(instance, "long", 1 + round / 2, 1));
  CHECK(graphs_made() == DD_MAX_GRAPH_LAUNCHES / 8000);
  drydock_free_instance(instance);
}

/* ---- Memory ---- */

static void growing(void) {
  drydock_instance *instance = instance_on(0, false);
  long bytes = live("bytes"), allocations = RECORDING(long, allocations, (void))();
  for (int64_t round = 0; round < 3 * 64; round++) {
    keep_launches();
    CHECK(!forward(instance, 1 + round / 3) && was_given(instance->workspace.address));
  }
  CHECK(live("bytes") - bytes <= 64 * 64 * 3 / 2 && RECORDING(long, allocations, (void))() - allocations < 13);
  CHECK(!scale(instance, "then_scratch", 100, 1) && !FAIL_CALL(is_hip ? "hipMalloc" : "cuMemAlloc", 1, 2));
  CHECK(!scale(instance, "then_scratch", 101, 1) && instance->scratch.size == 102 * 128); /* no more than it needs */
  CHECK(!FAIL_CALL(is_hip ? "hipMalloc" : "cuMemAlloc", 1, 2));
  FAILS(scale(instance, "then_scratch", 1000, 1), DRYDOCK_ERROR_MEMORY, "did not give 128128 bytes of scratch");
  CHECK(!scale(instance, "then_scratch", 1000, 1));
  drydock_free_instance(instance);
}

/* The capture is of the strictest mode. The workspace grows both within it and after it. */
static void within_a_capture(void) {
  drydock_instance *instance = instance_on(0, false), *other;
  void *stream, *graph, *executable;
  for (int round = 0; round < 3; round++) CHECK(!forward(instance, 4));
  uint64_t first = instance->workspace.address;
  CHECK(!EITHER(cuStreamCreate, hipStreamCreateWithFlags, (void **, unsigned))(&stream, 1));
  CHECK(!EITHER(cuStreamBeginCapture_v2, hipStreamBeginCapture, (void *, int))(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  keep_launches();
  *instance->fault = 1;
  long before = waits();
  CHECK(!drydock_reset_instance(instance, stream) && !forward_at(instance, 0, 4, 0, stream));
  CHECK(!forward_at(instance, 0, 20, 0, stream) && !*launched && waits() == before);
  uint64_t second = instance->workspace.address;
  CHECK(drydock_synchronize_instance(instance) == DRYDOCK_ERROR_FAULT &&
        !drydock_create_instance(instance->weights, &other));
  CHECK(!forward(other, 4) && !forward(other, 4) && !forward(other, 20));
  drydock_free_instance(other);
  CHECK(!EITHER(cuStreamEndCapture, hipStreamEndCapture, (void *, void **))(stream, &graph));
  keep_launches();
  CHECK(!forward(instance, 4) && was_given(second) && !was_given(first) && !forward(instance, 64));
  CHECK(!EITHER(cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags, (void **, void *, long))(&executable, graph,
                                                                                                    0));
  keep_launches();
  spoil_state(instance);
  CHECK(!EITHER(cuGraphLaunch, hipGraphLaunch, (void *, void *))(executable, stream) && is_initial(instance, false));
  CHECK(was_given(first) && was_given(second) && instance->workspace.address > second);
  CHECK(RECORDING(void *, bytes, (uint64_t, size_t))(first, 4 * 64) &&
        RECORDING(void *, bytes, (uint64_t, size_t))(second, 20 * 64));
  CHECK(!EITHER(cuGraphExecDestroy, hipGraphExecDestroy, (void *))(executable));
  CHECK(!EITHER(cuGraphDestroy, hipGraphDestroy, (void *))(graph));
  CHECK(!EITHER(cuStreamDestroy_v2, hipStreamDestroy, (void *))(stream));
  drydock_free_instance(instance);
}

static void order_in_captures(void) {
  drydock_instance *instance = instance_on(0, false);
  void *stream, *graph;
  CHECK(!EITHER(cuStreamCreate, hipStreamCreateWithFlags, (void **, unsigned))(&stream, 1));
  for (long round = 1; round <= 2; round++) {
    CHECK(
        !EITHER(cuStreamBeginCapture_v2, hipStreamBeginCapture, (void *, int))(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CHECK(!forward_at(instance, 0, 4, 0, stream) && !drydock_reset_instance(instance, stream));
    CHECK(!forward_at(instance, 0, 4, 0, stream));
    CHECK(calls(is_hip ? "hipStreamWaitEvent" : "cuStreamWaitEvent") == 2 * round);
    CHECK(!EITHER(cuStreamEndCapture, hipStreamEndCapture, (void *, void **))(stream, &graph));
    CHECK(!EITHER(cuGraphDestroy, hipGraphDestroy, (void *))(graph));
  }
  CHECK(!EITHER(cuStreamDestroy_v2, hipStreamDestroy, (void *))(stream));
  drydock_free_instance(instance);
}

/* ---- A failing driver, contexts, forks and threads ---- */

static drydock_status use_instance(drydock_weights *weights, int device, drydock_instance **instance) {
  if (!*instance) DD_TRY(drydock_create_instance(weights, instance));
  for (uint64_t round = 0; round < 4; round++) {
    keep_launches();
    DD_TRY(forward_at(*instance, device, round < 3 ? 5 : 40, 256 * round, STREAM));
    CHECK(was_given(on_device(device, DRYDOCK_FP32).as.u + (1 << 20) + 256 * round));
    DD_TRY(scale_on(*instance, "then_scratch", on_device(device, DRYDOCK_FP32), 5, 1, STREAM));
  }
  DD_TRY(drydock_reset_instance(*instance, STREAM));
  return drydock_synchronize_instance(*instance);
}

/* False once `nth` is past the last call. */
static bool fail_one_call(drydock_weights *weights, int device, long nth) {
  drydock_instance *instance = NULL;
  long before = live_objects();
  CHECK(!FAIL_CALL("*", nth, CUDA_ERROR_UNKNOWN));
  drydock_status status = use_instance(weights, device, &instance);
  bool has_failed = !CLEAR_FAILURES();
  const char *failed = has_failed ? last_failed() : "";
  /* A graph that cannot be made or updated is no error, since the launches are then made directly. */
  if (status) CHECK(status == DRYDOCK_ERROR_DRIVER && strstr(drydock_last_error(), "(999)"));
  CHECK(current_device() == 0 || NAMES_ONE_OF(failed, "cuCtxPopCurrent", "hipSetDevice"));
  CHECK(exchange_mode(CU_STREAM_CAPTURE_MODE_GLOBAL) == CU_STREAM_CAPTURE_MODE_GLOBAL || strstr(failed, "CaptureMode"));
  if (strstr(failed, "cuCtxPopCurrent")) CHECK(!cuCtxPopCurrent(NULL));
  make_device_0_current();
  CHECK(!use_instance(weights, device, &instance) && is_initial(instance, false));
  drydock_free_instance(instance);
  /* Only a thing that the driver refused to free is left. */
  long left = live_objects() - before;
  CHECK(!left || (left == 1 && !status &&
                  NAMES_ONE_OF(failed, "Destroy", "Free", "CaptureMode", "Ctx", "cuDevice", "etDevice")));
  return has_failed;
}

static void failing(void) {
  for (int device = 0; device < 2; device++) {
    drydock_weights *weights;
    drydock_instance *instance = NULL;
    CHECK(!load(device, false, &weights) && !use_instance(weights, device, &instance)); /* this loads the modules */
    drydock_free_instance(instance);
    long nth = 1;
    while (fail_one_call(weights, device, nth)) nth++;
    CHECK(nth > 100);
    drydock_release_weights(weights);
  }
  exit(0);
}

static void contexts(void) {
  CUcontext own, other;
  CHECK(!cuCtxCreate(&own, 0, 0));
  drydock_instance *instance = instance_on(-1, false);
  CHECK(!forward(instance, 5) && !forward(instance, 5) && !cuCtxCreate(&other, 0, 0));
  FAILS(forward(instance, 5), DRYDOCK_ERROR_REFUSED, "in another context");
  CHECK(!cuCtxDestroy(other) && !forward(instance, 5) && !cuCtxDestroy(own));
  FAILS(drydock_synchronize_instance(instance), DRYDOCK_ERROR_REFUSED, "load the weights again");
  drydock_free_instance(instance);
  CHECK(!calls("cuEventSynchronize") && !calls("cuMemFree"));
}

static void forking(void) {
  drydock_instance *instance = instance_on(0, false), *held = instance_on(0, false), *another;
  CHECK(!forward(instance, 5) && !forward(instance, 5) && !pthread_mutex_lock(&held->lock));
  pid_t child = fork();
  if (!child) {
    long before = calls("*");
    FAILS(forward(held, 5), DRYDOCK_ERROR_NO_DRIVER, "forked");
    FAILS(drydock_synchronize_instance(held), DRYDOCK_ERROR_NO_DRIVER, "forked");
    FAILS(drydock_create_instance(held->weights, &another), DRYDOCK_ERROR_NO_DRIVER, "forked");
    drydock_free_instance(held);
    drydock_free_instance(instance);
    _exit(calls("*") != before);
  }
  wait_for_success(child);
  CHECK(!pthread_mutex_unlock(&held->lock) && !forward(instance, 5));
  drydock_free_instance(held);
  drydock_free_instance(instance);
}

static void *call_from_a_thread(void *shared) {
  drydock_instance *own;
  void *stream = &own;
  CHECK(!drydock_create_instance(((drydock_instance *)shared)->weights, &own));
  for (uint64_t round = 0; round < 60; round++) {
    int64_t n = 1 + (int64_t)round / 4 * 4;
    CHECK(!forward_at(own, 0, n, 256 * round, stream) && !forward_at(shared, 0, n, 256 * round, stream));
    if (round % 16 == 0) CHECK(!drydock_reset_instance(shared, stream) && !drydock_synchronize_instance(shared));
  }
  drydock_free_instance(own);
  return NULL;
}

static void threads(void) {
  drydock_instance *shared = instance_on(0, false);
  pthread_t started[6];
  for (size_t index = 0; index < COUNT(started); index++)
    CHECK(!pthread_create(&started[index], NULL, call_from_a_thread, shared));
  for (size_t index = 0; index < COUNT(started); index++) CHECK(!pthread_join(started[index], NULL));
  CHECK(is_hip || replays() > 60);
  drydock_free_instance(shared);
}

int main(int argc, char **argv) {
  static const scenario scenarios[] = {SCENARIO(state),
                                       SCENARIO(saved_state),
                                       SCENARIO(misuse),
                                       SCENARIO(faults),
                                       SCENARIO(streams),
                                       SCENARIO(seeded),
                                       SCENARIO(warm),
                                       SCENARIO(moving_inputs),
                                       SCENARIO(switched_off),
                                       SCENARIO(half_updated),
                                       SCENARIO(pinned_inputs),
                                       SCENARIO(attributes),
                                       SCENARIO(dependent_scratch),
                                       SCENARIO(many_sizes),
                                       SCENARIO(long_graphs),
                                       SCENARIO(growing),
                                       SCENARIO(within_a_capture),
                                       SCENARIO(order_in_captures),
                                       SCENARIO(failing),
                                       SCENARIO(contexts),
                                       SCENARIO(forking),
                                       SCENARIO(threads)};
  CHECK(argc == 3 && !drydock_open(path = argv[2], &bundle));
  open_driver();
  make_device_0_current();
  run_scenario(scenarios, COUNT(scenarios), argv[1]);
  drydock_close(bundle);
  CHECK(!live_objects());
}
