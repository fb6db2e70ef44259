/* Makes a planned launch's arguments from a call's memories and registers. */
#include "function.h"

typedef struct {
  const dd_function_call *call;
  const dd_operand *next;
  drydock_arg *spare_items;
  drydock_descriptor *spare_descriptors;
} unpacking;

/* The memories have been placed, so every pointer is vouched for, and all launches go to one device. */
static inline drydock_arg pointer_for(const dd_function_call *call, const dd_operand *operand) {
  const drydock_arg *memory = &call->memories[operand->memory];
  bool is_input = operand->memory < call->function->head->input_count;
  uint64_t size = is_input ? memory->size : (uint64_t)call->registers[operand->size];
  drydock_arg pointer = drydock_buffer(memory->as.u + (uint64_t)call->registers[operand->value], operand->dtype,
                                       size || is_input ? size : 1);
  if (call->place.device) {
    pointer.memory = (uint8_t)(DRYDOCK_MEMORY_CUDA + call->place.backend);
    pointer.device = (uint16_t)call->place.ordinal;
  }
  return pointer;
}

static drydock_arg descriptor_for(unpacking *state, const dd_operand *operand) {
  const dd_function_call *call = state->call;
  drydock_descriptor *descriptor = state->spare_descriptors++;
  descriptor->base = pointer_for(call, state->next++);
  descriptor->rank = operand->count / 3u;
  descriptor->flags = operand->flags;
  descriptor->layout = call->function->face.strings + operand->extra;
  int64_t *parts[] = {descriptor->shape, descriptor->strides, descriptor->block};
  for (int part = 0; part < 3; part++) {
    for (uint32_t axis = 0; axis < descriptor->rank; axis++) parts[part][axis] = call->registers[state->next++->value];
  }
  return drydock_tensor_descriptor(descriptor);
}

static const drydock_arg *unpack_operands(unpacking *state, uint32_t count) {
  const dd_function_call *call = state->call;
  drydock_arg *items = state->spare_items;
  state->spare_items += count;
  for (drydock_arg *item = items; item < items + count; item++) {
    const dd_operand *operand = state->next++;
    switch (operand->kind) {
    case DRYDOCK_OMITTED: *item = call->function->face.values[operand->extra]; break;
    case DRYDOCK_POINTER: *item = pointer_for(call, operand); break;
    case DRYDOCK_DESCRIPTOR: *item = descriptor_for(state, operand); break;
    case DRYDOCK_TUPLE:
      *item = drydock_tuple(unpack_operands(state, operand->count), operand->count);
      item->type = operand->extra;
      break;
    default: *item = drydock_arg_of_(operand->kind, 0, (uint64_t)call->registers[operand->value], 0);
    }
  }
  return items;
}

void dd_unpack_launch(const dd_function_call *call, const dd_plan_launch *launch, drydock_arg *items,
                      drydock_descriptor *descriptors) {
  unpacking state = {call, call->function->operands + launch->operands.first, items, descriptors};
  unpack_operands(&state, launch->argument_count);
}

drydock_status dd_with_launch(const dd_function_call *call, const dd_plan_launch *launch, dd_launch_action *action,
                              void *user) {
  const drydock_function *function = call->function;
  drydock_arg items[launch->operands.count + 1];
  drydock_descriptor descriptors[DD_MAX_DESCRIPTORS];
  drydock_option options[DD_MAX_OPTIONS];
  dd_unpack_launch(call, launch, items, descriptors);
  const drydock_arg *named = &function->face.values[launch->options];
  drydock_settings settings = call->settings;
  settings.options = options;
  settings.option_count = named->size / 2;
  for (size_t index = 0; index < settings.option_count; index++)
    options[index] = (drydock_option){named->as.items[2 * index].as.text, named->as.items[2 * index + 1]};
  dd_call read;
  DD_TRY(dd_read_call(&read, function->callees[launch->callee], items, launch->argument_count, &settings));
  return action(user, &read, dd_grid_of(call, launch));
}
