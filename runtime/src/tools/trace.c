/* Lists what a call of a function would launch, with no driver. A build compares that with the wrapper. */
#include "../plan/function.h"
#include "drydock_tools.h"

#include <stdlib.h>

typedef struct {
  drydock_tracer *tracer;
  void *user;
} tracing;

static drydock_status trace_launch(void *user, const dd_call *call, drydock_grid grid) {
  const tracing *state = user;
  const drydock_variant *variant;
  const dd_device *device;
  int64_t number = dd_dry_run(call, grid, &variant, &device) ? -1 : variant - call->kernel->variants;
  state->tracer(state->user, call->kernel, grid, call->args, call->arg_count, number);
  return DRYDOCK_OK;
}

drydock_status drydock_trace_function(const drydock_function *function, const drydock_arg *inputs, size_t input_count,
                                      const uint64_t *addresses, size_t address_count, const drydock_settings *settings,
                                      drydock_tracer *tracer, void *user) {
  if (!function) return dd_null_function();
  DD_REQUIRE_POINTERS(addresses && settings && settings->target && tracer);
  size_t own = function->head->output_count + 1, count = function->model ? function->model->counts[DD_TENSORS] : 0;
  if (address_count != own + count)
    return dd_fail(DRYDOCK_ERROR_USAGE, "%s needs %zu addresses, but %zu were given", function->signature.name,
                   own + count, address_count);
  DD_FUNCTION_CALL(call, function);
  DD_TRY(dd_read_inputs(&call, inputs, input_count, function->head->output_count, settings));
  DD_TRY(dd_find_region(&call));
  drydock_arg *tensors = calloc(count + 1, sizeof *tensors);
  if (!tensors) return dd_out_of_memory();
  call.tensors = tensors;
  for (size_t index = 0; index < address_count; index++)
    *(index < own ? &call.memories[input_count + index] : &tensors[index - own]) =
        drydock_pointer(addresses[index], DRYDOCK_U8);
  drydock_status status = DRYDOCK_OK;
  const dd_plan_launch *launch = function->launches + call.region->launches.first;
  for (const dd_plan_launch *end = launch + call.region->launches.count; !status && launch < end; launch++)
    status = dd_with_launch(&call, launch, trace_launch, &(tracing){tracer, user});
  free(tensors);
  return status;
}
