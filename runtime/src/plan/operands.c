/* Makes a planned launch's arguments from a call's memories and registers. */
#include "function.h"

typedef struct {
  const dd_function_call *call;
  const dd_operand *next;
  drydock_arg *spare_items;
  drydock_descriptor *spare_descriptors;
} unpacking;

/* Each pointer states the memories' device, so no launch asks the driver and all launches use one device. */
static inline void point_at(const dd_function_call *call, const dd_operand *operand, drydock_arg *pointer) {
  uint32_t first_tensor = call->function->signature.counts[DD_ARGUMENTS];
  const drydock_arg *memory = operand->memory < first_tensor ? &call->memories[operand->memory]
                                                             : &call->tensors[operand->memory - first_tensor];
  bool is_input = operand->memory < call->function->head->input_count;
  uint64_t size = is_input ? memory->size : (uint64_t)call->registers[operand->size];
  pointer->kind = DRYDOCK_POINTER;
  pointer->memory = call->gpu.device ? (uint8_t)(DRYDOCK_MEMORY_CUDA + call->gpu.backend) : DRYDOCK_MEMORY_UNKNOWN;
  pointer->device = (uint16_t)call->gpu.ordinal;
  pointer->type = operand->dtype;
  pointer->as.u = memory->as.u + (uint64_t)call->registers[operand->value];
  pointer->size = size || is_input ? size : 1;
}

static drydock_arg descriptor_for(unpacking *state, const dd_operand *operand) {
  const dd_function_call *call = state->call;
  drydock_descriptor *descriptor = state->spare_descriptors++;
  point_at(call, state->next++, &descriptor->base);
  descriptor->rank = operand->count / 3u;
  descriptor->flags = operand->flags;
  descriptor->layout = call->function->signature.strings + operand->extra;
  int64_t *parts[] = {descriptor->shape, descriptor->strides, descriptor->block};
  for (int part = 0; part < 3; part++) {
    for (uint32_t axis = 0; axis < descriptor->rank; axis++) parts[part][axis] = call->registers[state->next++->value];
  }
  return drydock_tensor_descriptor(descriptor);
}

static inline void unpack_plain(const dd_function_call *call, const dd_operand *operand, drydock_arg *item) {
  if (operand->kind == DRYDOCK_POINTER) point_at(call, operand, item);
  else if (operand->kind == DRYDOCK_OMITTED) *item = call->function->signature.values[operand->extra];
  else *item = drydock_arg_of_(operand->kind, 0, (uint64_t)call->registers[operand->value], 0);
}

static const drydock_arg *unpack_operands(unpacking *state, uint32_t count) {
  drydock_arg *items = state->spare_items;
  state->spare_items += count;
  for (drydock_arg *item = items; item < items + count; item++) {
    const dd_operand *operand = state->next++;
    if (operand->kind == DRYDOCK_DESCRIPTOR) {
      *item = descriptor_for(state, operand);
    } else if (operand->kind == DRYDOCK_TUPLE) {
      *item = drydock_tuple(unpack_operands(state, operand->count), operand->count);
      item->type = operand->extra;
    } else {
      unpack_plain(state->call, operand, item);
    }
  }
  return items;
}

DD_HOT bool dd_unpack_flat(const dd_function_call *restrict call, const dd_plan_launch *launch,
                           drydock_arg *restrict args) {
  const dd_operand *operand = call->function->operands + launch->operands.first;
  for (const dd_operand *end = operand + launch->argument_count; operand < end; operand++, args++) {
    if (operand->kind == DRYDOCK_TUPLE || operand->kind == DRYDOCK_DESCRIPTOR) return false;
    unpack_plain(call, operand, args);
  }
  return true;
}

drydock_status dd_with_launch(const dd_function_call *call, const dd_plan_launch *launch, dd_launch_action *action,
                              void *user) {
  const drydock_function *function = call->function;
  drydock_arg items[launch->operands.count + 1];
  drydock_descriptor descriptors[DD_MAX_DESCRIPTORS];
  drydock_option options[DD_MAX_OPTIONS];
  unpack_operands(&(unpacking){call, function->operands + launch->operands.first, items, descriptors},
                  launch->argument_count);
  const drydock_arg *named = &function->signature.values[launch->options];
  drydock_settings settings = call->settings;
  settings.options = options;
  settings.option_count = named->size / 2;
  for (size_t index = 0; index < settings.option_count; index++)
    options[index] = (drydock_option){named->as.items[2 * index].as.text, named->as.items[2 * index + 1]};
  dd_call read;
  DD_TRY(dd_read_call(&read, function->callees[launch->callee], items, launch->argument_count, &settings));
  return action(user, &read, dd_grid_of(call, launch));
}
