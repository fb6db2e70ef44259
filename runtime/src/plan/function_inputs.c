/* Matches a call's inputs to a plan, and their sizes to one of its regions. */
#include "../bundle/cards.h"
#include "function.h"

#include <inttypes.h>
#include <string.h>

static const char *input_name(const dd_function_call *call, size_t index) {
  return dd_argument_name(&call->function->signature, index);
}

static drydock_status read_input(dd_function_call *call, size_t index) {
  const drydock_arg *input = &call->inputs[index];
  const char *name = call->function->signature.name;
  uint8_t kind = call->function->io_specs[index].kind;
  call->memories[index] = drydock_none();
  if (kind != DRYDOCK_TENSOR) {
    if (input->kind == kind) return DRYDOCK_OK;
    return dd_fail(DRYDOCK_ERROR_REFUSED, "%s: %s must be %s.", name, input_name(call, index),
                   kind == DRYDOCK_FLOAT ? "a float" : "an integer of 64 bits");
  }
  if (input->kind != DRYDOCK_TENSOR)
    return dd_fail(DRYDOCK_ERROR_REFUSED, "%s: %s must be a tensor.", name, input_name(call, index));
  const drydock_tensor *tensor = input->as.tensor;
  if (!tensor || tensor->data.kind != DRYDOCK_POINTER)
    return dd_fail(DRYDOCK_ERROR_USAGE, "%s: %s is a tensor whose data is no pointer", name, input_name(call, index));
  call->memories[index] = tensor->data;
  return DRYDOCK_OK;
}

drydock_status dd_read_inputs(dd_function_call *call, const drydock_arg *inputs, size_t input_count,
                              size_t output_count, const drydock_settings *settings) {
  const drydock_function *function = call->function;
  const dd_head *head = function->head;
  if (input_count != head->input_count || output_count != head->output_count)
    return dd_fail(DRYDOCK_ERROR_USAGE, "%s has %u inputs and %u outputs, but %zu and %zu were given",
                   function->signature.name, head->input_count, head->output_count, input_count, output_count);
  if (settings && settings->option_count)
    return dd_fail(DRYDOCK_ERROR_USAGE, "%s: a function takes no options; its wrapper chose them",
                   function->signature.name);
  dd_call read;
  DD_TRY(dd_read_call(&read, &function->signature, inputs, input_count, settings));
  call->inputs = inputs;
  call->given = read.settings;
  call->settings = *read.settings;
  call->settings.other_stream_count = 0; /* they are ordered around the whole call */
  call->settings.flags |= DRYDOCK_LITERAL_CALL | DRYDOCK_SKIP_PRE_HOOK;
  for (size_t index = 0; index < input_count; index++) DD_TRY(read_input(call, index));
  return DRYDOCK_OK;
}

drydock_status dd_find_device_of_memories(dd_function_call *call, size_t count) {
  dd_call read;
  DD_TRY(dd_read_call(&read, &call->function->signature, call->memories, count, &call->settings));
  return dd_find_device_context(&read, &call->gpu);
}

/* As with kernels, a plan whose binaries the device runs comes before one whose PTX it may. */
bool dd_plan_serves(const dd_function_call *call, const dd_plan *plan, bool by_ptx) {
  const char *target = call->function->signature.strings + plan->target;
  const drydock_bundle *bundle = call->function->signature.bundle;
  const dd_device *device = call->gpu.device;
  if (!device) return !call->settings.target || dd_is_target_named(bundle, target, call->settings.target);
  return dd_runs_target(&call->gpu, target, plan->backend, plan->capability, plan->flags, by_ptx) &&
         dd_is_card_for(bundle, target, device->name, device->multiprocessors);
}

static DD_COLD drydock_status no_plan_serves(const dd_function_call *call) {
  const drydock_function *function = call->function;
  const char *wanted = call->gpu.device ? call->gpu.device->target : call->settings.target;
  dd_text text = dd_error_text();
  dd_append(&text, "%s was built for ", function->signature.name);
  for (const dd_plan *plan = function->plans; plan < function->plans + function->counts[DD_PLANS]; plan++) {
    if (plan == function->plans || plan[-1].target != plan->target)
      dd_append(&text, "%s, ", function->signature.strings + plan->target);
  }
  dd_append(&text, "and cannot run on %s. Build it with --target %s.",
            call->gpu.device ? call->gpu.device->name : wanted, wanted);
  return DRYDOCK_ERROR_TARGET;
}

uint32_t dd_first_mismatch(const dd_function_call *call, const dd_plan *plan) {
  uint32_t index = 0;
  for (const dd_io_spec *spec = call->function->io_specs + plan->inputs.first; index < plan->inputs.count;
       index++, spec++) {
    if (spec->kind != DRYDOCK_TENSOR) continue;
    const drydock_tensor *tensor = call->inputs[index].as.tensor;
    if (tensor->data.type != spec->dtype || tensor->rank != spec->rank) break;
  }
  return index;
}

static DD_COLD drydock_status refuse_mismatch(const dd_function_call *call, const dd_plan *plan) {
  uint32_t index = dd_first_mismatch(call, plan);
  const dd_io_spec *spec = &call->function->io_specs[plan->inputs.first + index];
  const drydock_tensor *tensor = call->inputs[index].as.tensor;
  return dd_fail(DRYDOCK_ERROR_REFUSED,
                 "%s: %s is %s of rank %" PRIu64 ", but was declared as %s of rank %u. Convert it, or declare the "
                 "function again with such an example.",
                 call->function->signature.name, input_name(call, index), dd_dtype_name(tensor->data.type),
                 tensor->rank, dd_dtype_name(spec->dtype), spec->rank);
}

static DD_COLD drydock_status refuse_size(const dd_function_call *call, const dd_dimension *dimension, int64_t size) {
  const drydock_kernel *signature = &call->function->signature;
  const char *name = signature->strings + dimension->name;
  dd_text text = dd_error_text();
  dd_append(&text, "%s: %s", signature->name, input_name(call, dimension->input));
  if (call->inputs[dimension->input].kind == DRYDOCK_TENSOR)
    dd_append(&text, dimension->axis < DRYDOCK_MAX_DIMS ? ".shape[%d]" : ".stride(%d)",
              dimension->axis % DRYDOCK_MAX_DIMS);
  dd_append(&text, " is %" PRId64 ", but was declared as ", size);
  if (dimension->scale != 1) dd_append(&text, "%" PRId64 "*", dimension->scale);
  dd_append(&text, "%s", name);
  if (dimension->shift) dd_append(&text, "%+" PRId64, dimension->shift);
  dd_append(&text, ", with %s from %" PRId64 " to %" PRId64 ". Widen its Dim, and build again.", name, dimension->min,
            dimension->max);
  return DRYDOCK_ERROR_REFUSED;
}

static inline int64_t size_of(const drydock_arg *input, uint16_t axis) {
  if (input->kind != DRYDOCK_TENSOR) return input->as.i;
  return axis < DRYDOCK_MAX_DIMS ? input->as.tensor->shape[axis] : input->as.tensor->strides[axis - DRYDOCK_MAX_DIMS];
}

static drydock_status read_dimensions_of(dd_function_call *call, const dd_plan *plan) {
  const dd_dimension *dimension = call->function->dimensions + plan->dimensions.first;
  for (uint32_t index = 0; index < plan->dimensions.count; index++, dimension++) {
    const drydock_arg *input = &call->inputs[dimension->input];
    int64_t size = size_of(input, dimension->axis), value;
    if (__builtin_sub_overflow(size, dimension->shift, &value)) return refuse_size(call, dimension, size);
    if (dimension->scale != 1) {
      if (value % dimension->scale) return refuse_size(call, dimension, size);
      value /= dimension->scale;
    }
    if (value < dimension->min || value > dimension->max) return refuse_size(call, dimension, size);
    call->registers[index] = value;
  }
  return DRYDOCK_OK;
}

static dd_text error_at_sizes(const dd_function_call *call, const dd_plan *plan) {
  dd_text text = dd_error_text();
  dd_append(&text, "%s", call->function->signature.name);
  const dd_dimension *dimensions = call->function->dimensions + plan->dimensions.first;
  for (uint32_t index = 0, shown = 0; index < plan->dimensions.count; index++) {
    if (call->inputs[dimensions[index].input].kind == DRYDOCK_FLOAT) continue;
    dd_append(&text, "%s%s=%" PRId64, shown++ ? ", " : " at ",
              call->function->signature.strings + dimensions[index].name, call->registers[index]);
  }
  return text;
}

static DD_COLD drydock_status refuse_at(const dd_function_call *call, const dd_plan *plan, const char *fault,
                                        const char *detail) {
  dd_text text = error_at_sizes(call, plan);
  dd_append(&text, ": %s%s", fault, detail);
  return DRYDOCK_ERROR_REFUSED;
}

static DD_COLD drydock_status refuse_arithmetic(const dd_function_call *call, const dd_plan *plan, dd_outcome outcome) {
  return refuse_at(call, plan,
                   outcome == DD_DIVIDES_BY_ZERO ? "its wrapper divides by zero." : "a size overflows 64 bits.",
                   " Pass other sizes.");
}

static DD_COLD drydock_status refuse_layout(const dd_function_call *call, const dd_plan *plan, uint32_t index, int axis,
                                            bool is_stride) {
  const dd_io_spec *spec = &call->function->io_specs[plan->inputs.first + index];
  const drydock_tensor *tensor = call->inputs[index].as.tensor;
  uint16_t wanted = (is_stride ? spec->strides : spec->shape)[axis];
  dd_text text = error_at_sizes(call, plan);
  dd_append(&text, is_stride ? ": %s.stride(%d)" : ": %s.shape[%d]", input_name(call, index), axis);
  dd_append(&text, " is %" PRId64 ", but was declared as ", (is_stride ? tensor->strides : tensor->shape)[axis]);
  if (wanted < plan->dimensions.count)
    dd_append(&text, "%s, which is ",
              call->function->signature.strings + call->function->dimensions[plan->dimensions.first + wanted].name);
  dd_append(&text, "%" PRId64 ". %s", call->registers[wanted],
            is_stride ? "Lay it out as the example was, or declare the function again with this layout."
                      : "To let it vary by itself, give it a Dim of its own.");
  return DRYDOCK_ERROR_REFUSED;
}

/* A stride is never used, and may be anything, if its axis has one element or the tensor is empty. */
static drydock_status check_layout(const dd_function_call *call, const dd_plan *plan, uint32_t index) {
  const dd_io_spec *spec = &call->function->io_specs[plan->inputs.first + index];
  if (spec->kind != DRYDOCK_TENSOR)
    return call->inputs[index].as.i == call->registers[spec->offset]
               ? DRYDOCK_OK
               : refuse_at(call, plan, input_name(call, index), " differs from the size that shares its Dim.");
  const drydock_tensor *tensor = call->inputs[index].as.tensor;
  bool is_empty = false;
  for (int axis = 0; axis < spec->rank; axis++) {
    if (tensor->shape[axis] != call->registers[spec->shape[axis]]) return refuse_layout(call, plan, index, axis, false);
    is_empty |= !tensor->shape[axis];
  }
  for (int axis = 0; axis < spec->rank && !is_empty; axis++) {
    if (tensor->shape[axis] != 1 && tensor->strides[axis] != call->registers[spec->strides[axis]])
      return refuse_layout(call, plan, index, axis, true);
  }
  return DRYDOCK_OK;
}

static bool lies_in(const int64_t *dimensions, const dd_bound *bounds, uint32_t count) {
  for (uint32_t index = 0; index < count; index++) {
    if (dimensions[index] < bounds[index].min || dimensions[index] > bounds[index].max) return false;
  }
  return true;
}

static drydock_status try_plan(dd_function_call *call, const dd_plan *plan) {
  const drydock_function *function = call->function;
  uint32_t dimensions = plan->dimensions.count;
  DD_TRY(read_dimensions_of(call, plan));
  dd_outcome outcome = dd_evaluate(function->operations + plan->operations.first, plan->operations.count,
                                   call->registers, dimensions, NULL, 0);
  if (outcome) return refuse_arithmetic(call, plan, outcome);
  for (uint32_t index = 0; index < plan->inputs.count; index++) DD_TRY(check_layout(call, plan, index));
  const dd_region *region = function->regions + plan->regions.first;
  for (const dd_region *end = region + plan->regions.count; region < end; region++) {
    if (!lies_in(call->registers, function->bounds + region->bounds.first, dimensions)) continue;
    outcome = dd_evaluate(function->operations + region->operations.first, region->operations.count, call->registers,
                          dimensions, call->memories, plan->inputs.count);
    if (outcome == DD_GUARD_FAILS) continue;
    if (outcome) return refuse_arithmetic(call, plan, outcome);
    const char *rejection = function->signature.strings + region->rejection;
    if (*rejection) return refuse_at(call, plan, "its wrapper rejects this call at ", rejection);
    call->plan = plan;
    call->region = region;
    return DRYDOCK_OK;
  }
  return refuse_at(call, plan, "no plan was built for these sizes.", " A build leaves out inputs of over 1 TiB.");
}

drydock_status dd_find_region(dd_function_call *call) {
  const drydock_function *function = call->function;
  const dd_plan *nearest = NULL;
  drydock_status refused = DRYDOCK_OK;
  for (int by_ptx = 0; by_ptx < 2 && !nearest; by_ptx++) {
    for (const dd_plan *plan = function->plans; plan < function->plans + function->counts[DD_PLANS]; plan++) {
      if (!dd_plan_serves(call, plan, by_ptx)) continue;
      uint32_t matched = dd_first_mismatch(call, plan);
      if (!nearest || matched > dd_first_mismatch(call, nearest)) nearest = plan;
      if (matched == plan->inputs.count && !(refused = try_plan(call, plan))) return DRYDOCK_OK;
    }
  }
  return refused ? refused : nearest ? refuse_mismatch(call, nearest) : no_plan_serves(call);
}
