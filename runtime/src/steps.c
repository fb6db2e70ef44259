/* Runs a region's steps: chooses among autotune configs, prepares every launch, and then queues them. */
#include "function.h"
#include "stencil.h"

static DD_COLD drydock_status failed_at(const dd_function_call *call, const dd_plan_launch *launch,
                                        drydock_status status) {
  const drydock_kernel *face = &call->function->face;
  return dd_fail(status, "%s, at %s: %s", face->name, face->strings + launch->place, drydock_last_error());
}

static drydock_status act_on(const dd_function_call *call, const dd_plan_launch *launch, dd_launch_action *action,
                             void *user) {
  drydock_status status = dd_with_launch(call, launch, action, user);
  return status ? failed_at(call, launch, status) : DRYDOCK_OK;
}

static uintptr_t options_name_of(const dd_function_call *call, const dd_plan_launch *launch) {
  return (uintptr_t)&call->function->face.values[launch->options];
}

static const dd_module *shortcut_for(const dd_function_call *call, const dd_context *context,
                                     const dd_plan_launch *launch) {
  drydock_arg args[launch->argument_count + 1];
  if (!dd_unpack_flat(call, launch, args)) return NULL;
  dd_call unread; /* its options go by their name */
  unread.kernel = call->function->callees[launch->callee];
  unread.args = args;
  unread.arg_count = launch->argument_count;
  unread.settings = &call->settings;
  unread.given_options = 0;
  return dd_find_shortcut(&unread, options_name_of(call, launch), context, call->place.backend);
}

typedef struct {
  uintptr_t options_name;
  dd_due *due;
} preparing;

static drydock_status prepare_in_full(void *user, const dd_call *call, drydock_grid grid) {
  const preparing *state = user;
  return dd_prepare(call, state->options_name, grid, &state->due->module, &state->due->is_direct);
}

typedef struct {
  const dd_function_call *call;
  const dd_context *context;
  dd_due *due;
  uint32_t count;
} agenda;

static drydock_status prepare_choice(agenda *work, const dd_plan_launch *launch) {
  const dd_function_call *call = work->call;
  do {
    drydock_grid grid = dd_grid_of(call, launch);
    if (dd_grid_is_empty(grid)) continue; /* no variant is built for a launch of nothing */
    dd_due *due = &work->due[work->count++];
    *due = (dd_due){launch, shortcut_for(call, work->context, launch), true};
    if (!due->module || !dd_grid_fits(due->module, &grid))
      DD_TRY(act_on(call, launch, prepare_in_full, &(preparing){options_name_of(call, launch), due}));
  } while (!(launch++->flags & DD_ENDS_CHOICE));
  return DRYDOCK_OK;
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
    const dd_plan_launch *tuned = last_of(choice, DD_ENDS_CHOICE);
    merit found = {0, NULL};
    status = dd_grid_is_empty(dd_grid_of(call, tuned)) ? DRYDOCK_OK : act_on(call, tuned, weigh, &found);
    if (status == DRYDOCK_ERROR_REFUSED) continue;
    DD_TRY(status);
    if (!*chosen || found.distance < best.distance ||
        (found.distance == best.distance && (uintptr_t)found.variant < (uintptr_t)best.variant))
      best = found, *chosen = choice;
  }
  return *chosen ? DRYDOCK_OK : status;
}

/* All that a step's choice can depend on: the device, the sizes, and what a guard could see of each memory. */
static uint64_t kind_of_step(const dd_function_call *call, const dd_plan_launch *step) {
  const drydock_function *function = call->function;
  const dd_dimension *dimensions = function->dimensions + call->plan->dimensions.first;
  uint64_t divisor = function->callees[last_of(step, DD_ENDS_CHOICE)->callee]->greatest_divisor;
  uint64_t hash = dd_mixed((uint64_t)(step - function->launches), 1);
  hash = dd_mixed(hash, (uint64_t)call->place.ordinal << 1 | (uint64_t)call->place.backend);
  for (uint32_t index = 0; index < call->plan->dimensions.count; index++) {
    if (call->inputs[dimensions[index].input].kind != DRYDOCK_FLOAT)
      hash = dd_mixed(hash, (uint64_t)call->registers[index]);
  }
  for (uint32_t index = 0; index < function->face.counts[DD_ARGUMENTS]; index++) {
    const drydock_arg *memory = &call->memories[index];
    hash = dd_mixed(hash, (memory->as.u & (divisor - 1)) << 1 | (memory->size - 1 < INT32_MAX));
  }
  return hash;
}

/* A slot holds the high bits of a kind, and its choice's place in the step. The choice is checked like any launch, so a
 * collision cannot make one wrong. */
static drydock_status prepare_best_choice(agenda *work, const dd_plan_launch *step, const dd_plan_launch *end) {
  enum { PLACE_BITS = 16, PLACE_MASK = (1 << PLACE_BITS) - 1 };
  _Static_assert(DD_MAX_LAUNCHES < PLACE_MASK, "a slot holds a launch's place in its step");
  uint64_t kind = kind_of_step(work->call, step);
  _Atomic uint64_t *slot = &work->call->function->choices[kind % DD_REMEMBERED_CHOICES];
  uint64_t known = atomic_load_explicit(slot, memory_order_relaxed), place = (known & PLACE_MASK) - 1;
  if (!((known ^ kind) >> PLACE_BITS) && place < (uint64_t)(end - step) &&
      (!place || step[place - 1].flags & DD_ENDS_CHOICE)) {
    uint32_t count = work->count;
    drydock_status status = prepare_choice(work, step + place);
    if (status != DRYDOCK_ERROR_REFUSED) return status;
    work->count = count;
  }
  const dd_plan_launch *chosen;
  DD_TRY(weigh_choices(work->call, step, &chosen));
  atomic_store_explicit(slot, (kind & ~(uint64_t)PLACE_MASK) | (uint64_t)(chosen - step + 1), memory_order_relaxed);
  return prepare_choice(work, chosen);
}

drydock_status dd_prepare_steps(const dd_function_call *call, const dd_context *context, dd_due *due, uint32_t *count) {
  agenda work = {call, context, due, 0};
  const dd_plan_launch *step = call->function->launches + call->region->launches.first;
  for (const dd_plan_launch *end = step + call->region->launches.count, *next; step < end; step = next) {
    next = last_of(step, DD_ENDS_STEP) + 1;
    bool has_rivals = last_of(step, DD_ENDS_CHOICE) + 1 != next;
    DD_TRY(has_rivals ? prepare_best_choice(&work, step, next) : prepare_choice(&work, step));
  }
  *count = work.count;
  return DRYDOCK_OK;
}

static drydock_status queue_in_full(void *stream, const dd_call *call, drydock_grid grid) {
  return dd_launch(call, grid, stream, NULL, 0);
}

static drydock_status queue_due(const dd_function_call *call, const dd_due *due, void *stream) {
  drydock_arg args[due->launch->argument_count + 1];
  if (!due->is_direct || !dd_unpack_flat(call, due->launch, args))
    return act_on(call, due->launch, queue_in_full, stream);
  drydock_grid grid = dd_grid_of(call, due->launch);
  drydock_status status = dd_launch_directly(due->module, args, &grid, stream);
  return status ? failed_at(call, due->launch, status) : DRYDOCK_OK;
}

drydock_status dd_queue_steps(const dd_function_call *call, const dd_due *due, uint32_t count, void *stream) {
  for (const dd_due *end = due + count; due < end; due++) DD_TRY(queue_due(call, due, stream));
  return DRYDOCK_OK;
}
