/* Describes a function, and what holds of each input and output at all sizes. */
#include "function.h"

_Static_assert((int)DRYDOCK_WRITTEN == DD_MAY_BE_WRITTEN && (int)DRYDOCK_ALIGNED == DD_ALIGNED, "they are copied");

drydock_status drydock_describe_function(const drydock_function *function, drydock_function_info *info) {
  DD_REQUIRE_POINTERS(function && info);
  *info = (drydock_function_info){.name = function->signature.name,
                                  .input_count = function->head->input_count,
                                  .output_count = function->head->output_count,
                                  .plan_count = function->counts[DD_PLANS],
                                  .backends = function->signature.backends,
                                  .replaces_operators = function->replaces_operators};
  return DRYDOCK_OK;
}

const char *drydock_plan_target(const drydock_function *function, int32_t plan) {
  if (!function || (uint32_t)plan >= function->counts[DD_PLANS]) return NULL;
  return function->signature.strings + function->plans[plan].target;
}

/* Gives -1 unless the register holds a constant. */
static int64_t fixed_size(const drydock_function *function, const dd_plan *plan, dd_run operations, uint32_t number) {
  if (number < plan->dimensions.count) return -1;
  const dd_operation *operation = &function->operations[operations.first + number - plan->dimensions.count];
  return operation->opcode == DD_CONSTANT ? operation->constant : -1;
}

static drydock_io_info info_of(const drydock_function *function, const dd_plan *plan, dd_run operations,
                               const dd_io_spec *spec) {
  drydock_io_info info = {.kind = spec->kind, .rank = spec->rank, .within_input = -1, .within_output = -1};
  if (spec->kind == DRYDOCK_TENSOR) info.dtypes = 1u << spec->dtype;
  for (int axis = 0; axis < spec->rank; axis++) {
    info.shape[axis] = fixed_size(function, plan, operations, spec->shape[axis]);
    info.strides[axis] = fixed_size(function, plan, operations, spec->strides[axis]);
  }
  return info;
}

static void merge_info(drydock_io_info *all, const drydock_io_info *one) {
  if (!all->kind) *all = *one;
  all->flags |= one->flags;
  all->dtypes |= one->dtypes;
  if (all->rank != one->rank) all->rank = -1;
  for (int axis = 0; axis < DRYDOCK_MAX_DIMS; axis++) {
    if (all->rank < 0 || all->shape[axis] != one->shape[axis]) all->shape[axis] = -1;
    if (all->rank < 0 || all->strides[axis] != one->strides[axis]) all->strides[axis] = -1;
  }
  if (all->within_input != one->within_input) all->within_input = -1;
  if (all->within_output != one->within_output) all->within_output = -1;
}

static void merge_input(const drydock_function *function, const dd_plan *plan, uint32_t index, drydock_io_info *all) {
  const dd_io_spec *spec = &function->io_specs[plan->inputs.first + index];
  drydock_io_info one = info_of(function, plan, plan->operations, spec);
  one.flags = spec->flags;
  merge_info(all, &one);
}

static void merge_output(const drydock_function *function, const dd_plan *plan, uint32_t index, drydock_io_info *all) {
  int32_t inputs = (int32_t)function->head->input_count;
  const dd_region *region = function->regions + plan->regions.first;
  for (const dd_region *end = region + plan->regions.count; region < end; region++) {
    if (dd_is_rejected(function, region)) continue;
    const dd_io_spec *spec = &function->io_specs[region->outputs.first + index];
    drydock_io_info one = info_of(function, plan, region->operations, spec);
    if (spec->kind == DRYDOCK_TENSOR) {
      if (spec->memory < inputs) one.within_input = spec->memory;
      else one.within_output = spec->memory - inputs;
      one.flags = one.within_output == (int32_t)index ? DRYDOCK_OWNS_MEMORY : DRYDOCK_IS_VIEW;
    }
    merge_info(all, &one);
  }
}

static drydock_status describe_io(const drydock_function *function, int32_t plan, bool is_output, size_t index,
                                  drydock_io_info *info) {
  const dd_head *head = function->head;
  const char *name = function->signature.name;
  uint32_t first = plan == -1 ? 0 : (uint32_t)plan, end = plan == -1 ? function->counts[DD_PLANS] : first + 1;
  DD_TRY(dd_check_index(name, "plan", first, function->counts[DD_PLANS]));
  DD_TRY(is_output ? dd_check_index(name, "output", index, head->output_count)
                   : dd_check_index(name, "input", index, head->input_count));
  *info = (drydock_io_info){.within_input = -1, .within_output = -1};
  for (const dd_plan *each = function->plans + first; each < function->plans + end; each++)
    (is_output ? merge_output : merge_input)(function, each, (uint32_t)index, info);
  info->name = dd_argument_name(&function->signature, index + (is_output ? head->input_count : 0));
  return DRYDOCK_OK;
}

drydock_status drydock_describe_input(const drydock_function *function, int32_t plan, size_t index,
                                      drydock_io_info *info) {
  DD_REQUIRE_POINTERS(function && info);
  return describe_io(function, plan, false, index, info);
}

drydock_status drydock_describe_output(const drydock_function *function, int32_t plan, size_t index,
                                       drydock_io_info *info) {
  DD_REQUIRE_POINTERS(function && info);
  return describe_io(function, plan, true, index, info);
}
