/* Calls made from a kernel's or function's own tables, so that whatever those say, some calls get past the guards. */
#include "target.h"

enum { MOST_TRIED = 4 };

static drydock_arg in_device_memory(uint64_t slot, drydock_dtype dtype) {
  return drydock_pointer(0x700000000000 + (slot << 24), dtype);
}

typedef struct {
  const drydock_kernel *kernel;
  const dd_guard *guard;
  drydock_arg *spare_items;
  drydock_descriptor *spare_descriptors;
} satisfying;

static drydock_arg descriptor_like(drydock_descriptor *descriptor, const dd_guard *guard, const drydock_arg *block) {
  *descriptor = (drydock_descriptor){.base = in_device_memory(1, guard->dtype), .rank = (uint32_t)block->size};
  for (uint32_t axis = 0; axis < descriptor->rank; axis++) {
    descriptor->shape[axis] = 64;
    descriptor->strides[axis] = axis + 1 < descriptor->rank ? 64 : 1;
    descriptor->block[axis] = block->as.items[axis].as.i;
  }
  return drydock_tensor_descriptor(descriptor);
}

static drydock_arg *satisfy(satisfying *state, uint32_t count) {
  drydock_arg *items = state->spare_items;
  state->spare_items += count;
  for (drydock_arg *item = items; item < items + count; item++) {
    const dd_guard *guard = state->guard++;
    const drydock_arg *value = &state->kernel->values[guard->value];
    switch (guard->kind) {
    case DD_IS_CONSTANT: *item = *value; break;
    case DD_IS_POINTER: *item = in_device_memory(1, guard->dtype); break;
    case DD_IS_INTEGER: *item = drydock_int(32); break;
    case DD_IS_FLOAT: *item = drydock_float(0.5); break;
    case DD_IS_TUPLE: *item = drydock_tuple(satisfy(state, guard->count), guard->count); break;
    default: *item = descriptor_like(state->spare_descriptors++, guard, value);
    }
  }
  return items;
}

static void choose_and_pack(const drydock_kernel *kernel, const drydock_arg *args, size_t count,
                            const drydock_settings *settings) {
  static dd_selection selection;
  static dd_packed packed;
  char text[512];
  dd_call call;
  dd_device_context gpu;
  named(drydock_explain(kernel, args, count, settings, text, sizeof text));
  if (dd_read_call(&call, kernel, args, count, settings) || dd_find_device_context(&call, &gpu) ||
      dd_select(&call, &gpu, &selection))
    return;
  for (uint32_t index = 0; index < selection.variant->record->param_count; index++) {
    if (dd_params_of(selection.variant)[index].source == DRYDOCK_FROM_TENSOR_MAP) return; /* the driver makes those */
  }
  named(dd_pack(&selection, &gpu, &packed));
}

void call_kernel(const drydock_kernel *kernel) {
  static drydock_arg items[DD_MAX_GUARDS];
  static drydock_descriptor descriptors[DD_MAX_GUARDS];
  for (uint32_t index = 0; index < kernel->counts[DD_VARIANTS] && index < MOST_TRIED; index++) {
    const drydock_variant *variant = &kernel->variants[index];
    uint32_t count = kernel->counts[DD_ARGUMENTS];
    satisfy(&(satisfying){kernel, dd_guards_of(variant), items, descriptors}, count);
    drydock_settings settings = {.target = kernel->strings + variant->record->target};
    choose_and_pack(kernel, items, count, &settings);
    choose_and_pack(kernel, items, count - (count > 0), &settings);
    settings.options = &(drydock_option){"num_warps", drydock_int(4)};
    settings.option_count = 1;
    items[0] = drydock_none();
    choose_and_pack(kernel, items, count, &settings);
  }
}

static drydock_status dry_run_launch(void *user, const dd_call *call, drydock_grid grid) {
  const dd_device *device;
  return dd_dry_run(call, grid, user, &device);
}

static void dry_run(const drydock_function *function, const drydock_arg *inputs, const char *target) {
  const dd_head *head = function->head;
  DD_FUNCTION_CALL(call, function);
  for (uint32_t index = 0; index < function->signature.counts[DD_ARGUMENTS]; index++)
    call.memories[index] = in_device_memory(index + 1, DRYDOCK_U8);
  /* It is exactly as long as the model's table, so that the sanitizer sees an operand that points past that. */
  size_t tensor_count = function->model ? function->model->counts[DD_TENSORS] : 0;
  drydock_arg tensors[tensor_count + !tensor_count];
  for (size_t index = 0; index < tensor_count; index++) tensors[index] = in_device_memory(index + 300, DRYDOCK_U8);
  call.tensors = tensors;
  drydock_settings settings = {.target = target};
  if (named(dd_read_inputs(&call, inputs, head->input_count, head->output_count, &settings)) ||
      named(dd_find_region(&call)))
    return;
  drydock_output output;
  const drydock_variant *variant;
  for (uint32_t index = 0; index < head->output_count; index++) dd_measure_output(&call, index, &output);
  for (uint32_t index = 0; index < call.region->launches.count; index++)
    named(dd_with_launch(&call, &function->launches[call.region->launches.first + index], dry_run_launch, &variant));
}

/* The third call is a replay. The tables may ask for more workspace than the device has. */
static void call_in_instance(const drydock_function *function, const drydock_arg *inputs, const drydock_arg *outputs) {
  drydock_weights *weights;
  drydock_instance *instance;
  EXPECT(!drydock_load_weights(function->model, NULL, 0, 0, &weights) && !drydock_create_instance(weights, &instance));
  drydock_release_weights(weights);
  for (int call = 0; call < 3; call++) {
    drydock_status status = drydock_call_instance(instance, function, inputs, function->head->input_count, outputs,
                                                  function->head->output_count, NULL, NULL);
    if (status != DRYDOCK_ERROR_MEMORY) named(status);
  }
  drydock_free_instance(instance);
}

static void launch(const drydock_function *function, const drydock_arg *inputs, bool by_graph) {
  static drydock_output measured[DD_MAX_IO_SPECS];
  static drydock_arg outputs[DD_MAX_IO_SPECS];
  size_t input_count = function->head->input_count, output_count = function->head->output_count;
  uint64_t bytes;
  if (named(drydock_measure_function(function, inputs, input_count, NULL, measured, output_count, &bytes))) return;
  for (size_t index = 0; index < output_count; index++)
    outputs[index] = in_device_memory(input_count + index + 1, measured[index].tensor.data.type);
  if (function->model) call_in_instance(function, inputs, outputs);
  drydock_arg workspace = in_device_memory(0, DRYDOCK_U8);
  named(drydock_call_function(function, inputs, input_count, outputs, output_count, workspace, NULL, NULL));
  drydock_graph *graph;
  if (!by_graph ||
      named(drydock_bind_function(function, inputs, input_count, outputs, output_count, workspace, NULL, &graph)))
    return;
  named(drydock_replay(graph, NULL));
  drydock_free_graph(graph);
}

/* The inputs whose dimensions are `step` above the least that the region takes. */
static const drydock_arg *inputs_for(const drydock_function *function, const dd_plan *plan, const dd_region *region,
                                     uint64_t step) {
  static int64_t registers[DD_MAX_MODEL_REGISTERS];
  static drydock_tensor tensors[DD_MAX_IO_SPECS];
  static drydock_arg inputs[DD_MAX_IO_SPECS];
  memset(registers, 0, function->max_registers * sizeof *registers);
  for (uint32_t index = 0; index < plan->dimensions.count; index++) {
    const dd_bound *bound = &function->bounds[region->bounds.first + index];
    uint64_t room = (uint64_t)bound->max - (uint64_t)bound->min;
    registers[index] = (int64_t)((uint64_t)bound->min + (step < room ? step : room));
  }
  dd_evaluate(function->operations + plan->operations.first, plan->operations.count, registers, plan->dimensions.count,
              NULL, 0);
  for (uint32_t index = 0; index < plan->inputs.count; index++) {
    const dd_io_spec *spec = &function->io_specs[plan->inputs.first + index];
    drydock_tensor *tensor = &tensors[index];
    *tensor = (drydock_tensor){.data = in_device_memory(index + 1, spec->dtype), .rank = spec->rank};
    for (int axis = 0; axis < spec->rank; axis++)
      tensor->shape[axis] = registers[spec->shape[axis]], tensor->strides[axis] = registers[spec->strides[axis]];
    inputs[index] = spec->kind == DRYDOCK_TENSOR ? drydock_tensor_arg(tensor)
                                                 : drydock_arg_of_(spec->kind, 0, (uint64_t)registers[spec->offset], 0);
  }
  return inputs;
}

void call_function(const drydock_function *function, bool with_driver) {
  static const uint64_t steps[] = {0, 15, UINT64_MAX};
  for (uint32_t number = 0; number < function->counts[DD_PLANS] && number < MOST_TRIED; number++) {
    const dd_plan *plan = &function->plans[number];
    for (uint32_t index = 0; index < plan->regions.count && index < 2 * MOST_TRIED; index++) {
      for (size_t step = 0; step < sizeof steps / sizeof *steps; step++) {
        const drydock_arg *inputs =
            inputs_for(function, plan, &function->regions[plan->regions.first + index], steps[step]);
        if (with_driver) launch(function, inputs, step == 1);
        else dry_run(function, inputs, function->signature.strings + plan->target);
      }
    }
  }
}
