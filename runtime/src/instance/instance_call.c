/* One call of an instance: checked, given memory, and then replayed or launched directly. */
#include "instance.h"

#include <stdlib.h>

typedef struct {
  drydock_instance *instance;
  dd_function_call *call;
  void *stream;
  bool is_capturing;             /* the caller is, on `stream` */
  const dd_recording *recording; /* does the whole call; or is NULL, and the instance has `count` prepared launches */
  uint32_t count;
} pending_call;

static drydock_status check_owner(const drydock_instance *instance, const drydock_function *function) {
  const drydock_kernel *model = &instance->model->block, *signature = &function->signature;
  if (signature->bundle != model->bundle)
    return dd_fail(DRYDOCK_ERROR_USAGE,
                   "%s is not from the bundle that the instance was made from. Find it in that one.", signature->name);
  if (!function->model || function->model == instance->model) return DRYDOCK_OK;
  return dd_fail(DRYDOCK_ERROR_USAGE,
                 "%s has the model %s, but this is an instance of %s. Make an instance of its own.", signature->name,
                 function->model->block.name, model->name);
}

static drydock_status check_device(const drydock_instance *instance, const dd_function_call *call) {
  if (call->gpu.driver == instance->driver && call->gpu.ordinal == instance->context.device) return DRYDOCK_OK;
  return dd_fail(DRYDOCK_ERROR_REFUSED,
                 "%s: its tensors are on %s device %d, but the instance is on %s device %d. Move them there.",
                 call->function->signature.name, call->gpu.driver->name, call->gpu.ordinal, instance->driver->name,
                 instance->context.device);
}

static drydock_status reserve_arena(const pending_call *pending, dd_arena *arena, uint64_t size) {
  if (size > arena->size) DD_TRY(dd_grow_arena(pending->instance, arena, size, pending->is_capturing));
  arena->is_captured |= pending->is_capturing && size;
  return DRYDOCK_OK;
}

static drydock_status prepare_directly(pending_call *pending) {
  drydock_instance *instance = pending->instance;
  uint32_t capacity = pending->call->function->max_launches + 1;
  if (capacity > instance->prepared_capacity) {
    dd_prepared_launch *larger = realloc(instance->prepared, capacity * sizeof *larger);
    if (!larger) return dd_out_of_memory();
    instance->prepared = larger;
    instance->prepared_capacity = capacity;
  }
  DD_TRY(dd_prepare_steps(pending->call, &instance->context, instance->prepared, &pending->count));
  return reserve_arena(pending, &instance->scratch, dd_scratch_needed(instance, pending->call, pending->count));
}

static drydock_status prepare_call(pending_call *pending) {
  drydock_instance *instance = pending->instance;
  dd_function_call *call = pending->call;
  /* Launching a graph cannot be captured. */
  if (!instance->uses_graphs || pending->is_capturing) return prepare_directly(pending);
  dd_call_key key;
  dd_key_of_call(call, &key);
  dd_recording *recording = dd_find_recording(instance, &key);
  if (recording && dd_update_with_staging(recording, call)) {
    pending->recording = recording;
    return DRYDOCK_OK;
  }
  bool is_known = recording; /* growing the scratch may drop it */
  DD_TRY(prepare_directly(pending));
  if (is_known || !(recording = dd_admit_recording(instance, &key, pending->count))) return DRYDOCK_OK;
  dd_record(instance, call, pending->count, recording);
  if (recording->executable) pending->recording = recording;
  return DRYDOCK_OK;
}

static drydock_status queue_call(const pending_call *pending) {
  drydock_instance *instance = pending->instance;
  dd_function_call *call = pending->call;
  void *stream = pending->stream;
  DD_TRY(dd_wait_for_streams(&call->gpu, stream, call->given));
  DD_TRY(dd_begin_turn(instance, stream, pending->is_capturing));
  drydock_status status = pending->recording
                              ? dd_in_instance(instance, dd_replay_recording(instance, pending->recording, stream))
                              : dd_queue_with_scratch(instance, call, pending->count, stream);
  status = dd_end_turn(instance, stream, pending->is_capturing, status);
  return dd_signal_streams(&call->gpu, stream, call->given, status);
}

static drydock_status run_call(drydock_instance *instance, dd_function_call *call, void *stream) {
  pending_call pending = {.instance = instance, .call = call, .stream = stream};
  DD_TRY(check_device(instance, call));
  DD_TRY(dd_in_instance(instance, instance->driver->is_capturing(stream, &pending.is_capturing)));
  if (!pending.is_capturing) DD_TRY(dd_report_fault(instance)); /* a report waits, and a capture runs nothing */
  DD_TRY(dd_use_device_addresses(call));
  call->gpu.has_pinned_memory = false; /* so that no address is translated twice */
  DD_TRY(reserve_arena(&pending, &instance->workspace, (uint64_t)call->registers[call->region->workspace]));
  call->memories[call->function->signature.counts[DD_ARGUMENTS] - 1] =
      drydock_pointer(instance->workspace.address, DRYDOCK_U8);
  DD_TRY(prepare_call(&pending));
  return queue_call(&pending);
}

drydock_status drydock_call_instance(drydock_instance *instance, const drydock_function *function,
                                     const drydock_arg *inputs, size_t input_count, const drydock_arg *outputs,
                                     size_t output_count, void *stream, const drydock_settings *settings) {
  if (!function) return dd_null_function();
  DD_FUNCTION_CALL(call, function);
  dd_device_context gpu;
  DD_TRY(dd_enter_instance(instance, &gpu));
  call.tensors = instance->tensors;
  drydock_status status = check_owner(instance, function);
  if (!status) status = dd_check_call(&call, inputs, input_count, outputs, output_count, drydock_none(), settings);
  if (!status) status = run_call(instance, &call, stream);
  return dd_leave_instance(instance, &gpu, status);
}
