/* Runs a region's steps: makes each launch's arguments, and chooses among autotune configs. */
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

drydock_status dd_with_launch(const dd_function_call *call, const dd_plan_launch *launch, dd_launch_action *action,
                              void *user) {
  const drydock_function *function = call->function;
  drydock_arg items[launch->operands.count + 1];
  drydock_descriptor descriptors[DD_MAX_DESCRIPTORS];
  drydock_option options[DD_MAX_OPTIONS];
  unpacking state = {call, function->operands + launch->operands.first, items, descriptors};
  const drydock_arg *args = unpack_operands(&state, launch->argument_count);
  const drydock_arg *named = &function->face.values[launch->options];
  drydock_settings settings = call->settings;
  settings.options = options;
  settings.option_count = named->size / 2;
  for (size_t index = 0; index < settings.option_count; index++)
    options[index] = (drydock_option){named->as.items[2 * index].as.text, named->as.items[2 * index + 1]};
  const int64_t *registers = call->registers;
  drydock_grid grid = {registers[launch->grid[0]], registers[launch->grid[1]], registers[launch->grid[2]]};
  dd_call read;
  DD_TRY(dd_read_call(&read, function->callees[launch->callee], args, launch->argument_count, &settings));
  return action(user, &read, grid);
}

/* No variant is built for a launch of nothing. */
static bool launches_nothing(const dd_function_call *call, const dd_plan_launch *launch) {
  return !call->registers[launch->grid[0]] || !call->registers[launch->grid[1]] || !call->registers[launch->grid[2]];
}

static drydock_status act_on(const dd_function_call *call, const dd_plan_launch *launch, dd_launch_action *action,
                             void *user) {
  drydock_status status = launches_nothing(call, launch) ? DRYDOCK_OK : dd_with_launch(call, launch, action, user);
  if (!status) return DRYDOCK_OK;
  const drydock_kernel *face = &call->function->face;
  return dd_fail(status, "%s, at %s: %s", face->name, face->strings + launch->place, drydock_last_error());
}

typedef struct {
  double distance;
  const drydock_variant *variant;
} merit;

static drydock_status weigh(void *user, const dd_call *call, drydock_grid grid) {
  merit *found = user;
  const dd_device *device;
  DD_TRY(dd_rehearse(call, grid, &found->variant, &device));
  found->distance = dd_tuning_distance(call, found->variant, device);
  return DRYDOCK_OK;
}

static drydock_status try_out(void *user, const dd_call *call, drydock_grid grid) {
  const drydock_variant *variant;
  const dd_device *device;
  (void)user;
  return dd_rehearse(call, grid, &variant, &device);
}

typedef struct {
  const dd_place *place;
  uint64_t kind;
} classing;

static drydock_status classify_call(void *user, const dd_call *call, drydock_grid grid) {
  classing *found = user;
  (void)grid;
  found->kind = dd_kind_of_call(call, found->place);
  return DRYDOCK_OK;
}

static const dd_plan_launch *last_of(const dd_plan_launch *launch, uint32_t ending) {
  while (!(launch->flags & ending)) launch++;
  return launch;
}

/* As for a kernel's own call: the best tuned config, and among equals the one whose variant comes first. */
static drydock_status weigh_choices(const dd_function_call *call, const dd_plan_launch *step,
                                    const dd_plan_launch **chosen) {
  merit best = {0, NULL};
  drydock_status status = DRYDOCK_OK;
  *chosen = NULL;
  for (const dd_plan_launch *choice = step, *end = last_of(step, DD_ENDS_STEP); choice <= end;
       choice = last_of(choice, DD_ENDS_CHOICE) + 1) {
    merit found = {0, NULL};
    status = act_on(call, last_of(choice, DD_ENDS_CHOICE), weigh, &found);
    if (status == DRYDOCK_ERROR_REFUSED) continue;
    DD_TRY(status);
    if (!*chosen || found.distance < best.distance ||
        (found.distance == best.distance && (uintptr_t)found.variant < (uintptr_t)best.variant))
      best = found, *chosen = choice;
  }
  return *chosen ? DRYDOCK_OK : status;
}

/* A slot holds the high bits of a kind of call, and its choice's place in the step. The choice is tried out before it
 * is used, so a collision cannot make a launch wrong. */
static drydock_status choose_config(const dd_function_call *call, const dd_plan_launch *step,
                                    const dd_plan_launch **chosen) {
  enum { PLACE_BITS = 16, PLACE_MASK = (1 << PLACE_BITS) - 1 };
  _Static_assert(DD_MAX_LAUNCHES < PLACE_MASK, "a slot holds a launch's place in its step");
  const drydock_function *function = call->function;
  classing found = {&call->place, 0};
  DD_TRY(dd_with_launch(call, last_of(step, DD_ENDS_CHOICE), classify_call, &found));
  uint64_t kind = (found.kind + (uint64_t)(step - function->launches)) * UINT64_C(0x9E3779B97F4A7C15);
  _Atomic uint64_t *slot = &function->choices[(kind >> 32) % DD_REMEMBERED_CHOICES];
  uint64_t known = atomic_load_explicit(slot, memory_order_relaxed), place = (known & PLACE_MASK) - 1;
  if (!((known ^ kind) >> PLACE_BITS) && place <= (uint64_t)(last_of(step, DD_ENDS_STEP) - step) &&
      (!place || step[place - 1].flags & DD_ENDS_CHOICE)) {
    *chosen = step + place;
    if (!act_on(call, last_of(*chosen, DD_ENDS_CHOICE), try_out, NULL)) return DRYDOCK_OK;
  }
  DD_TRY(weigh_choices(call, step, chosen));
  atomic_store_explicit(slot, (kind & ~(uint64_t)PLACE_MASK) | (uint64_t)(*chosen - step + 1), memory_order_relaxed);
  return DRYDOCK_OK;
}

typedef struct {
  void *stream;
  void *const *joined;
  size_t joined_count;
} queueing;

static drydock_status send_off(void *user, const dd_call *call, drydock_grid grid) {
  const queueing *onto = user;
  return dd_launch(call, grid, onto->stream, onto->joined, onto->joined_count);
}

drydock_status dd_run_steps(const dd_function_call *call, void *stream, void *const *joined, size_t joined_count) {
  const dd_plan_launch *first = call->function->launches + call->region->launches.first;
  const dd_plan_launch *end = first + call->region->launches.count;
  uint16_t due[call->region->launches.count + 1];
  uint32_t due_count = 0;
  /* All are tried out before any is queued, so that a refused call has changed nothing. */
  for (const dd_plan_launch *step = first; step < end; step = last_of(step, DD_ENDS_STEP) + 1) {
    const dd_plan_launch *launch = step;
    bool has_rivals = !(last_of(step, DD_ENDS_CHOICE)->flags & DD_ENDS_STEP);
    if (has_rivals) DD_TRY(choose_config(call, step, &launch));
    for (const dd_plan_launch *last = last_of(launch, DD_ENDS_CHOICE); launch <= last; launch++) {
      if (due_count && !(has_rivals && launch == last)) DD_TRY(act_on(call, launch, try_out, NULL));
      due[due_count++] = (uint16_t)(launch - first);
    }
  }
  queueing onto = {stream, joined, joined_count};
  for (uint32_t index = 0; index < due_count; index++) DD_TRY(act_on(call, first + due[index], send_off, &onto));
  return DRYDOCK_OK;
}
