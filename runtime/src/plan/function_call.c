/* Checks the memory that a caller gives for a function's results, and queues the call. */
#include "function.h"

#include <inttypes.h>

/* `dtype` may be 0, for any. */
static drydock_status check_memory(const dd_function_call *call, size_t index, uint64_t bytes, uint32_t dtype,
                                   uint64_t alignment) {
  const drydock_kernel *signature = &call->function->signature;
  const drydock_arg *memory = &call->memories[index];
  const char *name = dd_argument_name(signature, index);
  if (!bytes) return DRYDOCK_OK;
  if (memory->kind != DRYDOCK_POINTER || !memory->as.u)
    return dd_fail(DRYDOCK_ERROR_REFUSED, "%s: %s needs %" PRIu64 " bytes of GPU memory, and was given none.",
                   signature->name, name, bytes);
  if (dtype && memory->type != dtype)
    return dd_fail(DRYDOCK_ERROR_REFUSED, "%s: %s is %s, but was given memory of %s.", signature->name, name,
                   dd_dtype_name(dtype), dd_dtype_name(memory->type));
  if (memory->size && memory->size < bytes)
    return dd_fail(DRYDOCK_ERROR_REFUSED,
                   "%s: %s needs %" PRIu64 " bytes at these sizes, and was given %" PRIu64 ". Allocate more.",
                   signature->name, name, bytes, memory->size);
  if (memory->as.u & (alignment - 1))
    return dd_fail(DRYDOCK_ERROR_REFUSED,
                   "%s: %s must be aligned to %" PRIu64 " bytes. Give it an allocation of its own.", signature->name,
                   name, alignment);
  return DRYDOCK_OK;
}

static drydock_status check_memories(dd_function_call *call) {
  const drydock_function *function = call->function;
  uint32_t inputs = function->head->input_count, outputs = function->head->output_count;
  for (uint32_t index = 0; index < inputs; index++) {
    const dd_io_spec *spec = &function->io_specs[call->plan->inputs.first + index];
    if (spec->kind != DRYDOCK_TENSOR) continue;
    uint64_t alignment = spec->flags & DD_ALIGNED ? 16 : dd_dtype_size(spec->dtype);
    DD_TRY(check_memory(call, index, dd_bytes_spanned(call->inputs[index].as.tensor), 0, alignment));
  }
  for (uint32_t index = 0; index < outputs; index++) {
    const dd_io_spec *spec = &function->io_specs[call->region->outputs.first + index];
    if (spec->kind == DRYDOCK_TENSOR && spec->memory == inputs + index)
      DD_TRY(check_memory(call, spec->memory, (uint64_t)call->registers[spec->size], spec->dtype,
                          DRYDOCK_OUTPUT_ALIGNMENT));
  }
  if (call->tensors) return DRYDOCK_OK;
  return check_memory(call, inputs + outputs, (uint64_t)call->registers[call->region->workspace], 0,
                      DRYDOCK_WORKSPACE_ALIGNMENT);
}

static drydock_status check_multiprocessors(const dd_function_call *call) {
  const dd_device *device = call->gpu.device;
  if (!call->plan->multiprocessors || call->plan->multiprocessors == device->multiprocessors) return DRYDOCK_OK;
  return dd_fail(DRYDOCK_ERROR_TARGET,
                 "%s was planned for a GPU with %u multiprocessors (SMs), and %s has %u. Build it with "
                 "--target '%s,name=%s,sms=%u'.",
                 call->function->signature.name, call->plan->multiprocessors, device->name, device->multiprocessors,
                 device->target, device->name, device->multiprocessors);
}

static drydock_arg pointer_or_none(drydock_arg given) { return given.kind == DRYDOCK_POINTER ? given : drydock_none(); }

/* Memory that the call does not need may be anything, but only the region says which that is. */
static DD_COLD drydock_status find_device_of_needed_memories(dd_function_call *call) {
  uint32_t inputs = call->function->head->input_count, outputs = call->function->head->output_count;
  DD_TRY(dd_find_device_of_memories(call, inputs));
  DD_TRY(dd_find_region(call));
  for (uint32_t index = 0; index < outputs; index++) {
    drydock_output output;
    dd_measure_output(call, index, &output);
    if (!output.bytes) call->memories[inputs + index] = drydock_none();
  }
  if (!call->registers[call->region->workspace]) call->memories[inputs + outputs] = drydock_none();
  return dd_find_device_of_memories(call, inputs + outputs + 1);
}

drydock_status dd_check_call(dd_function_call *call, const drydock_arg *inputs, size_t input_count,
                             const drydock_arg *outputs, size_t output_count, drydock_arg workspace,
                             const drydock_settings *settings) {
  const char *name = call->function->signature.name;
  if (call->function->model && !call->tensors)
    return dd_fail(DRYDOCK_ERROR_USAGE,
                   "%s has weights or state, and so runs only in an instance. Make one with drydock_load_weights and "
                   "drydock_create_instance, and call it with drydock_call_instance, which replays graphs by itself.",
                   name);
  if (output_count && !outputs) return dd_fail(DRYDOCK_ERROR_USAGE, "%s: the outputs are a null pointer", name);
  if (settings && settings->target)
    return dd_fail(DRYDOCK_ERROR_USAGE, "%s: a call takes its target from the device; leave it unset", name);
  DD_TRY(dd_read_inputs(call, inputs, input_count, output_count, settings));
  for (size_t index = 0; index < output_count; index++)
    call->memories[input_count + index] = pointer_or_none(outputs[index]);
  call->memories[input_count + output_count] = pointer_or_none(workspace);
  drydock_status status = dd_find_device_of_memories(call, input_count + output_count + 1);
  DD_TRY(status == DRYDOCK_ERROR_REFUSED || status == DRYDOCK_ERROR_USAGE ? find_device_of_needed_memories(call)
                                                                          : status);
  DD_TRY(dd_find_region(call));
  DD_TRY(check_multiprocessors(call));
  return check_memories(call);
}

static drydock_status call_in(const dd_function_call *call, const dd_context *context, void *stream) {
  dd_prepared_launch prepared[call->region->launches.count + 1];
  uint32_t count;
  DD_TRY(dd_prepare_steps(call, context, prepared, &count));
  if (!count) return DRYDOCK_OK;
  DD_TRY(dd_wait_for_streams(&call->gpu, stream, call->given));
  return dd_signal_streams(&call->gpu, stream, call->given, dd_queue_steps(call, prepared, count, stream));
}

drydock_status drydock_call_function(const drydock_function *function, const drydock_arg *inputs, size_t input_count,
                                     const drydock_arg *outputs, size_t output_count, drydock_arg workspace,
                                     void *stream, const drydock_settings *settings) {
  if (!function) return dd_null_function();
  DD_FUNCTION_CALL(call, function);
  DD_TRY(dd_check_call(&call, inputs, input_count, outputs, output_count, workspace, settings));
  dd_context context;
  DD_TRY(dd_push_context(&call.gpu, &context));
  return dd_pop_context(&call.gpu, call_in(&call, &context, stream));
}
