/* Measures a function's results, and checks the memory that a caller gives for them. */
#include "function.h"

#include <inttypes.h>
#include <string.h>

drydock_status dd_null_function(void) {
  return dd_fail(DRYDOCK_ERROR_USAGE, "the function is a null pointer; check what drydock_find_function returned");
}

void dd_measure_output(const dd_function_call *call, size_t index, drydock_output *output) {
  const dd_port *port = &call->function->ports[call->region->outputs.first + index];
  const int64_t *registers = call->registers;
  int32_t inputs = (int32_t)call->function->head->input_count;
  *output = (drydock_output){.within_input = -1, .within_output = -1};
  if (port->kind != DRYDOCK_TENSOR) {
    output->tensor.data = drydock_arg_of_(port->kind, 0, (uint64_t)registers[port->offset], 0);
    return;
  }
  output->tensor.data = drydock_pointer(0, port->dtype);
  output->tensor.rank = port->rank;
  for (int axis = 0; axis < port->rank; axis++) {
    output->tensor.shape[axis] = registers[port->shape[axis]];
    output->tensor.strides[axis] = registers[port->strides[axis]];
  }
  output->offset = (uint64_t)registers[port->offset];
  if (port->memory < inputs) output->within_input = port->memory;
  else output->within_output = port->memory - inputs;
  if (output->within_output == (int32_t)index) output->bytes = (uint64_t)registers[port->size];
}

drydock_status drydock_measure_function(const drydock_function *function, const drydock_arg *inputs, size_t input_count,
                                        const drydock_settings *settings, drydock_output *outputs, size_t output_count,
                                        uint64_t *workspace_bytes) {
  if (!function) return dd_null_function();
  if ((output_count && !outputs) || !workspace_bytes)
    return dd_fail(DRYDOCK_ERROR_USAGE, "drydock_measure_function was given a null pointer");
  DD_FUNCTION_CALL(call, function);
  DD_TRY(dd_read_inputs(&call, inputs, input_count, output_count, settings));
  if (!function->has_one_target) DD_TRY(dd_place_memories(&call, input_count));
  DD_TRY(dd_find_region(&call));
  for (size_t index = 0; index < output_count; index++) dd_measure_output(&call, index, &outputs[index]);
  *workspace_bytes = (uint64_t)call.registers[call.region->workspace];
  return DRYDOCK_OK;
}

/* From its first byte to just past its last. A size that no memory has stands for one that overflows. */
static uint64_t bytes_spanned(const drydock_tensor *tensor) {
  uint64_t elements = 1, reach, bytes;
  bool overflows = false;
  for (uint64_t axis = 0; axis < tensor->rank; axis++) {
    if (!tensor->shape[axis]) return 0;
    overflows |= __builtin_mul_overflow((uint64_t)tensor->shape[axis] - 1, (uint64_t)tensor->strides[axis], &reach) ||
                 __builtin_add_overflow(elements, reach, &elements);
  }
  return overflows || __builtin_mul_overflow(elements, dd_dtype_size(tensor->data.type), &bytes) ? UINT64_MAX : bytes;
}

/* `dtype` may be 0, for any. */
static drydock_status check_memory(const dd_function_call *call, size_t index, uint64_t bytes, uint32_t dtype,
                                   uint64_t alignment) {
  const drydock_kernel *face = &call->function->face;
  const drydock_arg *memory = &call->memories[index];
  const char *name = dd_argument_name(face, index);
  if (!bytes) return DRYDOCK_OK;
  if (memory->kind != DRYDOCK_POINTER || !memory->as.u)
    return dd_fail(DRYDOCK_ERROR_REFUSED, "%s: %s needs %" PRIu64 " bytes of GPU memory, and was given none.",
                   face->name, name, bytes);
  if (dtype && memory->type != dtype)
    return dd_fail(DRYDOCK_ERROR_REFUSED, "%s: %s is %s, but was given memory of %s.", face->name, name,
                   dd_dtype_name(dtype), dd_dtype_name(memory->type));
  if (memory->size && memory->size < bytes)
    return dd_fail(DRYDOCK_ERROR_REFUSED,
                   "%s: %s needs %" PRIu64 " bytes at these sizes, and was given %" PRIu64 ". Allocate more.",
                   face->name, name, bytes, memory->size);
  if (memory->as.u & (alignment - 1))
    return dd_fail(DRYDOCK_ERROR_REFUSED,
                   "%s: %s must be aligned to %" PRIu64 " bytes. Give it an allocation of its own.", face->name, name,
                   alignment);
  return DRYDOCK_OK;
}

static drydock_status check_memories(dd_function_call *call) {
  const drydock_function *function = call->function;
  uint32_t inputs = function->head->input_count, outputs = function->head->output_count;
  for (uint32_t index = 0; index < inputs; index++) {
    const dd_port *port = &function->ports[call->plan->inputs.first + index];
    if (port->kind != DRYDOCK_TENSOR) continue;
    uint64_t alignment = port->flags & DD_ALIGNED ? 16 : dd_dtype_size(port->dtype);
    DD_TRY(check_memory(call, index, bytes_spanned(call->inputs[index].as.tensor), 0, alignment));
  }
  for (uint32_t index = 0; index < outputs; index++) {
    const dd_port *port = &function->ports[call->region->outputs.first + index];
    if (port->kind == DRYDOCK_TENSOR && port->memory == inputs + index)
      DD_TRY(check_memory(call, port->memory, (uint64_t)call->registers[port->size], port->dtype,
                          DRYDOCK_OUTPUT_ALIGNMENT));
  }
  return check_memory(call, inputs + outputs, (uint64_t)call->registers[call->region->workspace], 0,
                      DRYDOCK_WORKSPACE_ALIGNMENT);
}

static drydock_status check_multiprocessors(const dd_function_call *call) {
  const dd_device *device = call->place.device;
  if (!call->plan->multiprocessors || call->plan->multiprocessors == device->multiprocessors) return DRYDOCK_OK;
  return dd_fail(DRYDOCK_ERROR_TARGET,
                 "%s was planned for a GPU with %u multiprocessors (SMs), and %s has %u. Build it on that GPU, with "
                 "--on-gpu.",
                 call->function->face.name, call->plan->multiprocessors, device->name, device->multiprocessors);
}

static drydock_arg pointer_or_none(drydock_arg given) { return given.kind == DRYDOCK_POINTER ? given : drydock_none(); }

/* Memory that the call does not need may be anything, but only the region says which that is. */
static DD_COLD drydock_status place_needed_memories(dd_function_call *call) {
  uint32_t inputs = call->function->head->input_count, outputs = call->function->head->output_count;
  DD_TRY(dd_place_memories(call, inputs));
  DD_TRY(dd_find_region(call));
  for (uint32_t index = 0; index < outputs; index++) {
    drydock_output output;
    dd_measure_output(call, index, &output);
    if (!output.bytes) call->memories[inputs + index] = drydock_none();
  }
  if (!call->registers[call->region->workspace]) call->memories[inputs + outputs] = drydock_none();
  return dd_place_memories(call, inputs + outputs + 1);
}

drydock_status dd_check_call(dd_function_call *call, const drydock_arg *inputs, size_t input_count,
                             const drydock_arg *outputs, size_t output_count, drydock_arg workspace,
                             const drydock_settings *settings) {
  const char *name = call->function->face.name;
  if (output_count && !outputs) return dd_fail(DRYDOCK_ERROR_USAGE, "%s: the outputs are a null pointer", name);
  if (settings && settings->target)
    return dd_fail(DRYDOCK_ERROR_USAGE, "%s: a call takes its target from the device; leave it unset", name);
  DD_TRY(dd_read_inputs(call, inputs, input_count, output_count, settings));
  for (size_t index = 0; index < output_count; index++)
    call->memories[input_count + index] = pointer_or_none(outputs[index]);
  call->memories[input_count + output_count] = pointer_or_none(workspace);
  drydock_status placed = dd_place_memories(call, input_count + output_count + 1);
  DD_TRY(placed == DRYDOCK_ERROR_REFUSED || placed == DRYDOCK_ERROR_USAGE ? place_needed_memories(call) : placed);
  DD_TRY(dd_find_region(call));
  DD_TRY(check_multiprocessors(call));
  return check_memories(call);
}

static drydock_status call_in(const dd_function_call *call, const dd_context *context, void *stream,
                              void *const *joined, size_t joined_count) {
  dd_due due[call->region->launches.count + 1];
  uint32_t count;
  DD_TRY(dd_prepare_steps(call, context, due, &count));
  if (!count) return DRYDOCK_OK;
  DD_TRY(dd_join(&call->place, stream, joined, joined_count));
  return dd_part(&call->place, stream, joined, joined_count, dd_queue_steps(call, due, count, stream));
}

drydock_status dd_call_function(const drydock_function *function, const drydock_arg *inputs, size_t input_count,
                                const drydock_arg *outputs, size_t output_count, drydock_arg workspace, void *stream,
                                const drydock_settings *settings, void *const *joined, size_t joined_count) {
  if (!function) return dd_null_function();
  DD_FUNCTION_CALL(call, function);
  DD_TRY(dd_check_call(&call, inputs, input_count, outputs, output_count, workspace, settings));
  dd_context context;
  DD_TRY(dd_enter(&call.place, &context));
  return dd_leave(&call.place, call_in(&call, &context, stream, joined, joined_count));
}

drydock_status drydock_call_function(const drydock_function *function, const drydock_arg *inputs, size_t input_count,
                                     const drydock_arg *outputs, size_t output_count, drydock_arg workspace,
                                     void *stream, const drydock_settings *settings) {
  return dd_call_function(function, inputs, input_count, outputs, output_count, workspace, stream, settings, NULL, 0);
}
