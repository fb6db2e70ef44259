/* Reads a function's tables, and finds the kernels that it launches. */
#include "function.h"

#include <stdlib.h>

_Static_assert(offsetof(drydock_function, signature) == 0, "a pointer to the signature is one to its function");

drydock_status dd_null_function(void) {
  return dd_fail(DRYDOCK_ERROR_USAGE, "the function is a null pointer; check what drydock_find_function returned");
}

static drydock_status link_function(drydock_function *function) {
  function->has_one_target = true;
  for (const dd_plan *plan = function->plans; plan < function->plans + function->counts[DD_PLANS]; plan++) {
    function->signature.backends |= 1u << plan->backend;
    function->has_one_target &= plan->target == function->plans->target;
  }
  function->callees = calloc((size_t)function->counts[DD_CALLEES] + 1, sizeof *function->callees);
  if (!function->callees) return dd_out_of_memory();
  for (uint32_t index = 0; index < function->counts[DD_CALLEES]; index++) {
    const char *name = function->signature.strings + function->callee_names[index];
    uint32_t position; /* a linear search for every callee could take hours */
    if (!dd_bisect_kernels(function->signature.bundle, name, &position))
      return dd_damaged_block(&function->signature, "a kernel that it launches is missing");
    DD_TRY(drydock_kernel_at(function->signature.bundle, position, &function->callees[index]));
    function->replaces_operators |= dd_is_plan_kernel(name);
    uint32_t divisor = dd_cache_of(function->callees[index])->max_divisor;
    if (divisor > function->max_divisor) function->max_divisor = divisor;
  }
  /* Each step that has several configs takes a slot for each set of sizes, and a model has hundreds of those. */
  return dd_init_choices(&function->choices, function->max_launches < 128 ? 1024 : 8 * function->max_launches);
}

static drydock_status find_model(drydock_function *function) {
  drydock_bundle *bundle = function->signature.bundle;
  if (function->counts[DD_MODEL] > 1 || *function->model_position >= bundle->model_index.count)
    return dd_damaged_block(&function->signature, "its model is missing");
  DD_TRY(drydock_model_at(bundle, *function->model_position, &function->model));
  if (function->memory_count > function->signature.counts[DD_ARGUMENTS] + function->model->counts[DD_TENSORS])
    return dd_damaged_block(&function->signature, "a pointer's memory is unknown");
  return DRYDOCK_OK;
}

static drydock_status read_function(drydock_kernel *signature, dd_piece piece) {
#define FUNCTION_TABLE(field) DD_TABLE_FIELD(drydock_function, field)
  static const dd_table_field fields[DD_FUNCTION_TABLE_COUNT] = {FUNCTION_TABLE(signature.strings),
                                                                 FUNCTION_TABLE(signature.values),
                                                                 FUNCTION_TABLE(signature.arguments),
                                                                 FUNCTION_TABLE(head),
                                                                 FUNCTION_TABLE(callee_names),
                                                                 FUNCTION_TABLE(plans),
                                                                 FUNCTION_TABLE(dimensions),
                                                                 FUNCTION_TABLE(io_specs),
                                                                 FUNCTION_TABLE(regions),
                                                                 FUNCTION_TABLE(bounds),
                                                                 FUNCTION_TABLE(operations),
                                                                 FUNCTION_TABLE(launches),
                                                                 FUNCTION_TABLE(operands),
                                                                 FUNCTION_TABLE(checks),
                                                                 FUNCTION_TABLE(model_position)};
  drydock_function *function = (drydock_function *)signature;
  DD_TRY(dd_read_block(signature, DD_FUNCTIONS, piece, DD_FUNCTION_TABLE_COUNT, fields, function->tables,
                       function->counts, dd_validate_function));
  if (function->counts[DD_MODEL]) DD_TRY(find_model(function));
  return link_function(function);
}

void dd_free_function(drydock_kernel *signature) {
  drydock_function *function = (drydock_function *)signature;
  if (!function) return;
  free(function->choices.slots);
  free(function->callees);
  free(signature->block);
  free(function);
}

drydock_status drydock_function_at(drydock_bundle *bundle, size_t index, const drydock_function **function) {
  static const dd_block_type type = {sizeof(drydock_function), read_function, dd_free_function};
  if (function) *function = NULL;
  DD_REQUIRE_POINTERS(bundle && function);
  const drydock_kernel *signature;
  DD_TRY(dd_block_at(bundle, &bundle->function_index, index, &type, &signature));
  *function = (const drydock_function *)signature;
  return DRYDOCK_OK;
}

drydock_status drydock_find_function(drydock_bundle *bundle, const char *name, const drydock_function **function) {
  if (function) *function = NULL;
  DD_REQUIRE_POINTERS(bundle && name && function);
  uint32_t index;
  DD_TRY(dd_find_function_entry(bundle, name, &index));
  return drydock_function_at(bundle, index, function);
}

/* A function may have plans for other targets, so it is enough if the device can run some of its kernels. */
drydock_status drydock_preload_function(const drydock_function *function, int device) {
  if (!function) return dd_null_function();
  bool is_served = !function->counts[DD_CALLEES];
  for (uint32_t index = 0; index < function->counts[DD_CALLEES]; index++) {
    drydock_status status = drydock_preload(function->callees[index], device);
    if (status && status != DRYDOCK_ERROR_TARGET) return status;
    is_served |= !status;
  }
  return is_served ? DRYDOCK_OK : DRYDOCK_ERROR_TARGET;
}

const drydock_model *drydock_function_model(const drydock_function *function) {
  return function ? function->model : NULL;
}
