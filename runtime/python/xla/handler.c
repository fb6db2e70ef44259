#define _POSIX_C_SOURCE 200809L /* for rwlocks */
#include "handler.h"

#include <pthread.h>
#include <stdbool.h>
#include <string.h>

typedef xla_error *stage(const xla_frame *frame, xla_target *target, const xla_array *attribute);

static pthread_rwlock_t targets_lock = PTHREAD_RWLOCK_INITIALIZER;
static xla_target *targets;

void xla_add_target(xla_target *target) {
  pthread_rwlock_wrlock(&targets_lock);
  target->next = targets;
  targets = target;
  pthread_rwlock_unlock(&targets_lock);
}

void xla_remove_target(xla_target *target) {
  pthread_rwlock_wrlock(&targets_lock);
  xla_target **link = &targets;
  while (*link != target) link = &(*link)->next;
  *link = target->next;
  pthread_rwlock_unlock(&targets_lock);
}

static xla_error *error_of(const xla_frame *frame, int code, const char *message) {
  return frame->api->create_error(&(xla_error_request){{sizeof(xla_error_request), NULL}, message, code});
}

static xla_error *checked(const xla_frame *frame, drydock_status status) {
  if (!status) return NULL;
  return error_of(frame, status == DRYDOCK_ERROR_REFUSED ? XLA_INVALID_ARGUMENT : XLA_FAILED_PRECONDITION,
                  drydock_last_error());
}

static xla_error *malformed(const xla_frame *frame) {
  return error_of(frame, XLA_INVALID_ARGUMENT, "this custom call is not as Drydock makes them. Trace it again.");
}

static uint64_t mixed(uint64_t digest, uint64_t word) {
  digest = (digest ^ word) * UINT64_C(0x9E3779B97F4A7C15);
  return digest ^ digest >> 32;
}

/* It leaves out what XLA cannot see, such as the stride of an axis of one element. */
static uint64_t with_output(uint64_t digest, const drydock_output *output) {
  const drydock_tensor *tensor = &output->tensor;
  const uint64_t words[] = {tensor->data.type,
                            tensor->data.as.u,
                            tensor->rank,
                            output->bytes,
                            (uint64_t)output->within_input,
                            (uint64_t)output->within_output,
                            output->offset};
  for (size_t index = 0; index < sizeof words / sizeof *words; index++) digest = mixed(digest, words[index]);
  for (size_t axis = 0; axis < tensor->rank; axis++)
    digest = mixed(mixed(digest, (uint64_t)tensor->shape[axis]),
                   tensor->shape[axis] > 1 ? (uint64_t)tensor->strides[axis] : 0);
  return digest;
}

drydock_status xla_measure(const xla_target *target, const drydock_tensor *inputs, drydock_arg *args,
                           drydock_output *outputs, uint64_t *workspace_bytes, uint64_t *layouts) {
  for (size_t index = 0; index < target->input_count; index++)
    args[index] = inputs[index].data.kind == DRYDOCK_POINTER ? drydock_tensor_arg(&inputs[index]) : inputs[index].data;
  drydock_status status = drydock_measure_function(target->function, args, target->input_count, NULL, outputs,
                                                   target->output_count, workspace_bytes);
  *layouts = 1;
  for (size_t index = 0; !status && index < target->output_count; index++)
    *layouts = with_output(*layouts, &outputs[index]);
  return status;
}

/* The runtime refuses a buffer that is missing or too small. */
static drydock_arg take_buffer(const xla_buffers *buffers, int64_t *taken, drydock_dtype dtype) {
  const drydock_dtype_info *info = drydock_describe_dtype(dtype);
  const xla_buffer *buffer = info && *taken < buffers->count ? buffers->items[(*taken)++] : NULL;
  uint64_t bytes = buffer ? info->size : 0;
  for (int64_t axis = 0; buffer && axis < buffer->rank; axis++) bytes *= (uint64_t)buffer->shape[axis];
  return drydock_buffer(bytes ? (uintptr_t)buffer->data : 0, dtype, bytes);
}

/* XLA promises less alignment than a workspace needs, so the buffer has room to spare. */
static drydock_arg aligned(drydock_arg workspace) {
  uint64_t skipped = -workspace.as.u % DRYDOCK_WORKSPACE_ALIGNMENT;
  if (workspace.size <= skipped) return drydock_none();
  return drydock_buffer(workspace.as.u + skipped, DRYDOCK_U8, workspace.size - skipped);
}

static xla_error *run(const xla_frame *frame, xla_target *target, const xla_array *attribute) {
  size_t input_count = target->input_count, output_count = target->output_count;
  drydock_tensor inputs[input_count + 1];
  drydock_output outputs[output_count + 1];
  drydock_arg args[input_count + output_count + 1], *memories = args + input_count;
  xla_call call;
  if (attribute->count != sizeof call + input_count * sizeof *inputs) return malformed(frame);
  memcpy(&call, attribute->data, sizeof call);
  memcpy(inputs, (const char *)attribute->data + sizeof call, input_count * sizeof *inputs);
  int64_t operands = 0, results = 0;
  for (drydock_tensor *input = inputs; input < inputs + input_count; input++) {
    if (input->data.kind == DRYDOCK_POINTER) input->data = take_buffer(&frame->operands, &operands, input->data.type);
    else if (input->data.kind > DRYDOCK_FLOAT) return malformed(frame);
  }
  uint64_t workspace_bytes, layouts;
  drydock_status status = xla_measure(target, inputs, args, outputs, &workspace_bytes, &layouts);
  if (status) return checked(frame, status);
  if (layouts != call.layouts)
    return error_of(frame, XLA_FAILED_PRECONDITION,
                    "a Drydock function's results on this GPU, or at these addresses, are not those that it was traced "
                    "with. Trace it on the GPU that runs it, and let no result depend on an address.");
  for (size_t index = 0; index < output_count; index++)
    memories[index] =
        outputs[index].bytes ? take_buffer(&frame->results, &results, outputs[index].tensor.data.type) : drydock_none();
  xla_stream_request on = {{sizeof on, NULL}, frame->context, NULL};
  xla_error *error = frame->api->get_stream(&on);
  if (error) return error;
  if (target->instance)
    return checked(frame, drydock_call_instance(target->instance, target->function, args, input_count, memories,
                                                output_count, on.stream, NULL));
  drydock_arg workspace =
      workspace_bytes ? aligned(take_buffer(&frame->results, &results, DRYDOCK_U8)) : drydock_none();
  return checked(frame, drydock_call_function(target->function, args, input_count, memories, output_count, workspace,
                                              on.stream, NULL));
}

/* Loading a module may wait for the device, which would deadlock once a collective of the program is queued. */
static xla_error *load(const xla_frame *frame, xla_target *target, const xla_array *attribute) {
  (void)attribute;
  drydock_device device;
  drydock_status status = drydock_current_device(target->backends, &device);
  if (status || device.ordinal < 0) return checked(frame, status);
  uint64_t bit = device.ordinal < 64 ? UINT64_C(1) << device.ordinal : 0;
  if (atomic_load(&target->loaded_devices) & bit) return NULL;
  status = drydock_preload_function(target->function, device.ordinal);
  if (!status) atomic_fetch_or(&target->loaded_devices, bit);
  return checked(frame, status);
}

static xla_error *handle(const xla_frame *frame, stage *work, uint32_t traits) {
  const xla_extension *extension = frame->head.extension;
  if (extension && extension->type == XLA_METADATA) {
    extension->metadata->version = (xla_version){{sizeof(xla_version), NULL}, XLA_MAJOR, XLA_MINOR};
    extension->metadata->traits = traits;
    return NULL;
  }
  const xla_attributes *given = &frame->attributes;
  const xla_array *attribute = given->count == 1 && given->types[0] == XLA_ARRAY ? given->values[0] : NULL;
  if (!attribute || attribute->dtype != XLA_U8 || attribute->count < sizeof(xla_call)) return malformed(frame);
  uint64_t key;
  memcpy(&key, attribute->data, sizeof key);
  pthread_rwlock_rdlock(&targets_lock);
  xla_target *target = targets;
  while (target && target->key != key) target = target->next;
  xla_error *error = target ? work(frame, target, attribute)
                            : error_of(frame, XLA_FAILED_PRECONDITION,
                                       "this program calls a Drydock function whose model is closed, or that this "
                                       "process has not traced. Load its bundle, and trace the program again.");
  pthread_rwlock_unlock(&targets_lock);
  return error;
}

xla_error *xla_initialize_capturable(xla_frame *frame) { return handle(frame, load, XLA_COMMAND_BUFFERS); }
xla_error *xla_execute_capturable(xla_frame *frame) { return handle(frame, run, XLA_COMMAND_BUFFERS); }
xla_error *xla_initialize(xla_frame *frame) { return handle(frame, load, 0); }
xla_error *xla_execute(xla_frame *frame) { return handle(frame, run, 0); }
