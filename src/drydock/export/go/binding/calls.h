/* The calls that Go makes. A goroutine may change threads between any two, so each one makes its device current and
 * returns its own message. */
#include <stdlib.h>
#include <string.h>

#include "drydock.h"

#define TRY(call)                        \
  do {                                   \
    drydock_status failure = (call);     \
    if (failure) return finish(failure); \
  } while (0)

typedef struct {
  drydock_status status;
  char *message; /* Go frees it */
} outcome;

typedef struct {
  uintptr_t handle;
  int32_t device;
} go_stream;

/* The arguments of a function are its inputs, a memory for each output, the workspace, and then a name, the built value
 * and the given value of each fixed argument. */
typedef struct {
  const drydock_function *function;
  size_t inputs, outputs, total;
} go_call;

enum { ANY_BACKEND = DRYDOCK_CUDA | DRYDOCK_HIP };
enum { OTHER_DTYPE = -1 }; /* a status that Go explains */

static inline outcome finish(drydock_status status) {
  return (outcome){status, status > 0 ? strdup(drydock_last_error()) : NULL};
}

static inline drydock_device device_of(int32_t ordinal) { return (drydock_device){ANY_BACKEND, ordinal}; }

/* One more than the device that an export last made current on this thread. All files and exports share it. */
__attribute__((weak)) _Thread_local int32_t drydock_go_device;

static inline drydock_status use_device(go_stream on) {
  drydock_status status = drydock_use_device(device_of(on.device));
  drydock_go_device = status ? 0 : on.device + 1;
  return status;
}

/* Go may not store its pointers where C reads them, so it writes offsets into `words` in their place. */
static inline drydock_arg *relocate(uint64_t *words, drydock_arg *args, size_t count) {
  for (drydock_arg *arg = args; arg < args + count; arg++) {
    if (arg->kind <= DRYDOCK_FLOAT || arg->kind == DRYDOCK_POINTER) continue;
    void *place = words + arg->as.u;
    arg->as.u = (uintptr_t)place;
    if (arg->kind == DRYDOCK_TUPLE) relocate(words, place, arg->size);
    drydock_descriptor *descriptor = arg->kind == DRYDOCK_DESCRIPTOR ? place : NULL;
    if (descriptor && descriptor->layout) descriptor->layout = (const char *)(words + (uintptr_t)descriptor->layout);
  }
  return args;
}

static inline drydock_arg *arguments(uint64_t *words, size_t count) {
  return relocate(words, (drydock_arg *)words, count);
}

/* ---- Memory and streams ---- */

static inline outcome go_allocate(int32_t device, uint64_t bytes, drydock_arg *buffer) {
  return finish(drydock_allocate(device_of(device), bytes, buffer));
}
static inline outcome go_free(drydock_arg buffer) { return finish(drydock_free(buffer)); }
static inline outcome go_locate(drydock_arg *pointer) { return finish(drydock_locate(ANY_BACKEND, pointer, NULL)); }

/* A side that is None is `host`. */
static inline outcome go_copy(go_stream on, drydock_arg to, drydock_arg from, void *host, uint64_t bytes) {
  drydock_arg in_host = drydock_pointer((uintptr_t)host, DRYDOCK_U8);
  in_host.memory = DRYDOCK_MEMORY_HOST;
  TRY(use_device(on));
  return finish(drydock_copy(to.kind == DRYDOCK_NONE ? in_host : to, from.kind == DRYDOCK_NONE ? in_host : from, bytes,
                             (void *)on.handle));
}

static inline outcome go_create_stream(go_stream *on) {
  void *stream;
  TRY(drydock_create_stream(device_of(on->device), &stream));
  on->handle = (uintptr_t)stream;
  return finish(DRYDOCK_OK);
}
static inline outcome go_destroy_stream(go_stream on) {
  return finish(drydock_destroy_stream(device_of(on.device), (void *)on.handle));
}
static inline outcome go_synchronize_stream(go_stream on) {
  return finish(drydock_synchronize_stream(device_of(on.device), (void *)on.handle));
}
static inline outcome go_order_streams(go_stream before, go_stream after) {
  return finish(drydock_order_streams(device_of(after.device), (void *)before.handle, (void *)after.handle));
}

/* ---- Kernels ---- */

static inline outcome go_open(_GoString_ data, drydock_bundle **bundle) {
  return finish(drydock_open_memory(_GoStringPtr(data), _GoStringLen(data), bundle));
}
static inline outcome go_find_kernel(drydock_bundle *bundle, const char *name, const drydock_kernel **kernel) {
  return finish(drydock_find_kernel(bundle, name, kernel));
}
static inline outcome go_preload_kernel(const drydock_kernel *kernel, int32_t device) {
  return finish(drydock_preload(kernel, device));
}

/* Each option is a name and a value. */
static inline drydock_settings with_options(drydock_option *options, const drydock_arg *pairs, size_t count) {
  for (size_t index = 0; index < count; index++)
    options[index] = (drydock_option){pairs[2 * index].as.text, pairs[2 * index + 1]};
  return (drydock_settings){.options = options, .option_count = count};
}

static inline outcome go_launch(const drydock_kernel *kernel, go_stream on, drydock_grid grid, uint64_t *words,
                                size_t count, size_t option_count) {
  drydock_arg *args = arguments(words, count + 2 * option_count);
  drydock_option options[option_count + 1];
  drydock_settings settings = with_options(options, args + count, option_count);
  TRY(use_device(on));
  return finish(drydock_launch(kernel, grid, args, count, (void *)on.handle, option_count ? &settings : NULL));
}

/* For numbers and pointers of the stream's device, with no options. A launch follows its pointers, so it is right in
 * any context, and the device need only be made current for speed. The kernel is a number, which spares cgo a check. */
static inline outcome go_launch_plainly(uintptr_t kernel, go_stream on, drydock_grid grid, const drydock_arg *args,
                                        size_t count) {
  if (drydock_go_device - 1 != on.device) TRY(use_device(on));
  return finish(drydock_launch((const drydock_kernel *)kernel, grid, args, count, (void *)on.handle, NULL));
}

/* The names of the constants follow the options. */
static inline outcome go_select(const drydock_kernel *kernel, go_stream on, uint64_t *words, size_t count,
                                size_t option_count, uint64_t *constants, size_t constant_count) {
  drydock_arg *args = arguments(words, count + 2 * option_count + constant_count), value;
  drydock_option options[option_count + 1];
  drydock_settings settings = with_options(options, args + count, option_count);
  const drydock_variant *variant;
  TRY(use_device(on));
  TRY(drydock_select(kernel, args, count, &settings, &variant));
  for (size_t index = 0; index < constant_count; index++) {
    TRY(drydock_variant_constant(variant, args[count + 2 * option_count + index].as.text, &value));
    constants[index] = value.as.u;
  }
  return finish(DRYDOCK_OK);
}

/* ---- Functions and models ---- */

static inline outcome go_find_function(drydock_bundle *bundle, const char *name, const drydock_function **function) {
  return finish(drydock_find_function(bundle, name, function));
}
static inline outcome go_preload_function(const drydock_function *function, int32_t device) {
  return finish(drydock_preload_function(function, device));
}

static inline outcome measure(go_call call, uint64_t *words, drydock_output *results, uint64_t *workspace_bytes) {
  drydock_arg *args = arguments(words, call.total), *memories = args + call.inputs;
  for (drydock_arg *fixed = memories + call.outputs + 1; fixed < args + call.total; fixed += 3)
    TRY(drydock_check_fixed(call.function, fixed[0].as.text, fixed[1], fixed[2]));
  TRY(drydock_measure_function(call.function, args, call.inputs, NULL, results, call.outputs, workspace_bytes));
  for (size_t index = 0; index < call.outputs; index++) {
    drydock_arg *data = &results[index].tensor.data;
    if (data->kind == DRYDOCK_POINTER && data->type != memories[index].type) return finish(OTHER_DTYPE);
  }
  return finish(DRYDOCK_OK);
}

/* It needs no GPU, but the device chooses among targets if there is one. */
static inline outcome go_measure(go_call call, go_stream on, uint64_t *words, drydock_output *results,
                                 uint64_t *workspace_bytes) {
  (void)use_device(on);
  return measure(call, words, results, workspace_bytes);
}

/* Points each result at the input or the memory that it lies in. */
static inline void place(const drydock_arg *args, size_t inputs, drydock_output *result) {
  drydock_arg *data = &result->tensor.data;
  if (data->kind != DRYDOCK_POINTER) return;
  drydock_dtype dtype = data->type;
  *data = result->within_input >= 0 ? args[result->within_input].as.tensor->data : args[inputs + result->within_output];
  data->type = dtype;
  data->as.u += result->offset;
  data->size = drydock_tensor_bytes(&result->tensor);
}

/* It records the call if `graph` is given, and else makes it, in `instance` if that is given. */
static inline outcome go_run(go_call call, go_stream on, uint64_t *words, drydock_output *results,
                             uint64_t *workspace_bytes, drydock_instance *instance, drydock_graph **graph) {
  TRY(use_device(on));
  outcome measured = measure(call, words, results, workspace_bytes);
  if (measured.status) return measured;
  const drydock_arg *args = (drydock_arg *)words, *memories = args + call.inputs;
  const drydock_function *function = call.function;
  drydock_arg workspace = memories[call.outputs];
  void *stream = (void *)on.handle;
  TRY(graph      ? drydock_bind_function(function, args, call.inputs, memories, call.outputs, workspace, NULL, graph)
      : instance ? drydock_call_instance(instance, function, args, call.inputs, memories, call.outputs, stream, NULL)
                 : drydock_call_function(function, args, call.inputs, memories, call.outputs, workspace, stream, NULL));
  for (size_t index = 0; index < call.outputs; index++) place(args, call.inputs, &results[index]);
  return finish(DRYDOCK_OK);
}

static inline outcome go_replay(const drydock_graph *graph, go_stream on) {
  TRY(use_device(on));
  return finish(drydock_replay(graph, (void *)on.handle));
}

static inline outcome go_load_weights(const drydock_function *function, const char *path, int32_t device,
                                      uint64_t flags, drydock_weights **weights) {
  return finish(drydock_load_weights(drydock_function_model(function), *path ? path : NULL, device, flags, weights));
}

/* Each weight is a name and a tensor. */
static inline outcome go_bind_weights(const drydock_function *function, uint64_t *words, drydock_named_tensor *named,
                                      size_t count, int32_t device, uint64_t flags, drydock_weights **weights) {
  const drydock_arg *pairs = arguments(words, 2 * count);
  for (size_t index = 0; index < count; index++)
    named[index] = (drydock_named_tensor){pairs[2 * index].as.text, *pairs[2 * index + 1].as.tensor};
  return finish(drydock_bind_weights(drydock_function_model(function), named, count, device, flags, weights));
}

static inline outcome go_create_instance(drydock_weights *weights, drydock_instance **instance) {
  return finish(drydock_create_instance(weights, instance));
}
static inline outcome go_reset_instance(drydock_instance *instance, go_stream on) {
  return finish(drydock_reset_instance(instance, (void *)on.handle));
}
static inline outcome go_synchronize_instance(drydock_instance *instance) {
  return finish(drydock_synchronize_instance(instance));
}
