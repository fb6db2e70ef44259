/* Gives the sizes of a function's results and workspace, before any memory exists for them. */
#include "function.h"

#include <string.h>

void dd_measure_output(const dd_function_call *call, size_t index, drydock_output *output) {
  const dd_io_spec *spec = &call->function->io_specs[call->region->outputs.first + index];
  const int64_t *registers = call->registers;
  int32_t inputs = (int32_t)call->function->head->input_count;
  *output = (drydock_output){.within_input = -1, .within_output = -1};
  if (spec->kind != DRYDOCK_TENSOR) {
    output->tensor.data = drydock_arg_of_(spec->kind, 0, (uint64_t)registers[spec->offset], 0);
    return;
  }
  output->tensor.data = drydock_pointer(0, spec->dtype);
  output->tensor.rank = spec->rank;
  for (int axis = 0; axis < spec->rank; axis++) {
    output->tensor.shape[axis] = registers[spec->shape[axis]];
    output->tensor.strides[axis] = registers[spec->strides[axis]];
  }
  output->offset = (uint64_t)registers[spec->offset];
  if (spec->memory < inputs) output->within_input = spec->memory;
  else output->within_output = spec->memory - inputs;
  if (output->within_output == (int32_t)index) output->bytes = (uint64_t)registers[spec->size];
}

static drydock_status measure_outputs(dd_function_call *call, drydock_output *outputs, uint64_t *workspace_bytes) {
  DD_TRY(dd_find_region(call));
  for (size_t index = 0; index < call->function->head->output_count; index++)
    dd_measure_output(call, index, &outputs[index]);
  *workspace_bytes = (uint64_t)call->registers[call->region->workspace];
  return DRYDOCK_OK;
}

static DD_COLD drydock_status measure_every_target(dd_function_call *call, drydock_output *outputs,
                                                   uint64_t *workspace_bytes) {
  const drydock_function *function = call->function;
  const char *strings = function->signature.strings, *first = strings + function->plans->target;
  call->gpu.device = NULL;
  call->settings.target = first;
  DD_TRY(measure_outputs(call, outputs, workspace_bytes));
  for (const dd_plan *plan = function->plans + 1; plan < function->plans + function->counts[DD_PLANS]; plan++) {
    if (plan->target == plan[-1].target) continue;
    call->settings.target = strings + plan->target;
    DD_TRY(dd_find_region(call));
    for (size_t index = 0; index < function->head->output_count; index++) {
      drydock_output other;
      dd_measure_output(call, index, &other);
      if (memcmp(&other, &outputs[index], sizeof other))
        return dd_fail(DRYDOCK_ERROR_NO_DRIVER,
                       "%s: its results differ between %s and %s, and there is no GPU to decide. Name a target.",
                       function->signature.name, first, call->settings.target);
    }
    uint64_t bytes = (uint64_t)call->registers[call->region->workspace];
    if (bytes > *workspace_bytes) *workspace_bytes = bytes;
  }
  return DRYDOCK_OK;
}

drydock_status drydock_measure_function(const drydock_function *function, const drydock_arg *inputs, size_t input_count,
                                        const drydock_settings *settings, drydock_output *outputs, size_t output_count,
                                        uint64_t *workspace_bytes) {
  if (!function) return dd_null_function();
  DD_REQUIRE_POINTERS((outputs || !output_count) && workspace_bytes);
  DD_FUNCTION_CALL(call, function);
  DD_TRY(dd_read_inputs(&call, inputs, input_count, output_count, settings));
  drydock_status status = function->has_one_target ? DRYDOCK_OK : dd_find_device_of_memories(&call, input_count);
  if (status == DRYDOCK_ERROR_NO_DRIVER) return measure_every_target(&call, outputs, workspace_bytes);
  return status ? status : measure_outputs(&call, outputs, workspace_bytes);
}

drydock_status drydock_check_call(const drydock_function *function, const drydock_arg *inputs, size_t input_count,
                                  const drydock_settings *settings, drydock_output *outputs, size_t output_count,
                                  drydock_call_info *info) {
  if (!function) return dd_null_function();
  DD_REQUIRE_POINTERS((outputs || !output_count) && info);
  DD_FUNCTION_CALL(call, function);
  uint64_t workspace_bytes;
  DD_TRY(dd_read_inputs(&call, inputs, input_count, output_count, settings));
  DD_TRY(dd_find_device_of_memories(&call, input_count));
  DD_TRY(measure_outputs(&call, outputs, &workspace_bytes));
  *info = (drydock_call_info){.device = dd_public_device(&call.gpu),
                              .plan = (int32_t)(call.plan - function->plans),
                              .region = (int32_t)(call.region - function->regions - call.plan->regions.first),
                              .workspace_bytes = workspace_bytes};
  return DRYDOCK_OK;
}
