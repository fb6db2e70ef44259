/* Runs a region's steps: chooses among autotune configs, prepares every launch, and then queues them. */
#include "function.h"

static DD_COLD drydock_status failed_at(const dd_function_call *call, const dd_plan_launch *launch,
                                        drydock_status status) {
  const drydock_kernel *signature = &call->function->signature;
  return dd_fail(status, "%s, at %s: %s", signature->name, signature->strings + launch->location, drydock_last_error());
}

static drydock_status run_action(const dd_function_call *call, const dd_plan_launch *launch, dd_launch_action *action,
                                 void *user) {
  drydock_status status = dd_with_launch(call, launch, action, user);
  return status ? failed_at(call, launch, status) : DRYDOCK_OK;
}

static uintptr_t options_id_of(const dd_function_call *call, const dd_plan_launch *launch) {
  return (uintptr_t)&call->function->signature.values[launch->options];
}

static const dd_module *cached_module_for(const dd_function_call *call, const dd_context *context,
                                          const dd_plan_launch *launch) {
  drydock_arg args[launch->argument_count + 1];
  if (!dd_unpack_flat(call, launch, args)) return NULL;
  dd_call unread; /* the cache knows its options by their id */
  unread.kernel = call->function->callees[launch->callee];
  unread.args = args;
  unread.arg_count = launch->argument_count;
  unread.settings = &call->settings;
  unread.given_options = 0;
  return dd_find_cached_module(&unread, options_id_of(call, launch), context, call->gpu.backend);
}

typedef struct {
  uintptr_t options_id;
  dd_prepared_launch *prepared;
} prepare_state;

static drydock_status prepare_in_full(void *user, const dd_call *call, drydock_grid grid) {
  const prepare_state *state = user;
  return dd_prepare_launch(call, state->options_id, grid, &state->prepared->module, &state->prepared->is_direct);
}

typedef struct {
  const dd_function_call *call;
  const dd_context *context;
  dd_prepared_launch *prepared;
  uint32_t count;
  uint64_t call_hash; /* 0 until a step needs it */
} launch_list;

static drydock_status prepare_choice(launch_list *list, const dd_plan_launch *launch) {
  const dd_function_call *call = list->call;
  do {
    drydock_grid grid = dd_grid_of(call, launch);
    if (dd_grid_is_empty(grid)) continue; /* no variant is built for a launch with an empty grid */
    dd_prepared_launch *prepared = &list->prepared[list->count++];
    *prepared = (dd_prepared_launch){launch, cached_module_for(call, list->context, launch), true};
    if (!prepared->module || !dd_grid_fits(prepared->module, &grid))
      DD_TRY(run_action(call, launch, prepare_in_full, &(prepare_state){options_id_of(call, launch), prepared}));
  } while (!(launch++->flags & DD_ENDS_CHOICE));
  return DRYDOCK_OK;
}

typedef struct {
  double distance;
  const drydock_variant *variant;
} config_score;

static drydock_status score_config(void *user, const dd_call *call, drydock_grid grid) {
  config_score *found = user;
  const dd_device *device;
  DD_TRY(dd_dry_run(call, grid, &found->variant, &device));
  found->distance = dd_tuning_distance(call, found->variant, device);
  return DRYDOCK_OK;
}

static const dd_plan_launch *last_of(const dd_plan_launch *launch, uint32_t ending) {
  while (!(launch->flags & ending)) launch++;
  return launch;
}

/* As in a kernel's own call, the best tuned config wins, and among equals the one whose variant comes first. */
static drydock_status choose_config(const dd_function_call *call, const dd_plan_launch *step,
                                    const dd_plan_launch **chosen) {
  config_score best = {0, NULL};
  drydock_status status = DRYDOCK_OK;
  *chosen = NULL;
  for (const dd_plan_launch *choice = step, *end = last_of(step, DD_ENDS_STEP); choice <= end;
       choice = last_of(choice, DD_ENDS_CHOICE) + 1) {
    const dd_plan_launch *tuned = last_of(choice, DD_ENDS_CHOICE);
    config_score found = {0, NULL};
    status = dd_grid_is_empty(dd_grid_of(call, tuned)) ? DRYDOCK_OK : run_action(call, tuned, score_config, &found);
    if (status == DRYDOCK_ERROR_REFUSED) continue;
    DD_TRY(status);
    if (!*chosen || found.distance < best.distance ||
        (found.distance == best.distance && (uintptr_t)found.variant < (uintptr_t)best.variant))
      best = found, *chosen = choice;
  }
  return *chosen ? DRYDOCK_OK : status;
}

/* Hashes all that a step's choice can depend on: the device, the sizes, and what a guard could see of each memory. A
 * model's tensors are left out, since every instance aligns them alike. */
static uint64_t hash_function_call(const dd_function_call *call) {
  const drydock_function *function = call->function;
  const dd_dimension *dimensions = function->dimensions + call->plan->dimensions.first;
  uint64_t hash = dd_hash_combine(1, (uint64_t)call->gpu.ordinal << 2 | (uint64_t)call->gpu.backend << 1);
  for (uint32_t index = 0; index < call->plan->dimensions.count; index++) {
    if (call->inputs[dimensions[index].input].kind != DRYDOCK_FLOAT)
      hash = dd_hash_combine(hash, (uint64_t)call->registers[index]);
  }
  for (uint32_t index = 0; index < function->signature.counts[DD_ARGUMENTS]; index++)
    hash = dd_hash_memory(hash, function->max_divisor, &call->memories[index]);
  return hash;
}

/* The cache holds the index in the step of the choice's first launch. That choice is checked like any launch, so a
 * collision of hashes cannot make a launch wrong. */
static drydock_status prepare_best_choice(launch_list *list, const dd_plan_launch *step, const dd_plan_launch *end) {
  const dd_choice_cache *cache = &list->call->function->choices;
  if (!list->call_hash) list->call_hash = hash_function_call(list->call);
  uint64_t hash = dd_hash_combine(list->call_hash, (uint64_t)(step - list->call->function->launches));
  uint32_t index;
  if (dd_find_choice(cache, hash, &index) && index < end - step && (!index || step[index - 1].flags & DD_ENDS_CHOICE)) {
    uint32_t count = list->count;
    drydock_status status = prepare_choice(list, step + index);
    if (status != DRYDOCK_ERROR_REFUSED) return status;
    list->count = count;
  }
  const dd_plan_launch *chosen;
  DD_TRY(choose_config(list->call, step, &chosen));
  dd_cache_choice(cache, hash, (uint32_t)(chosen - step));
  return prepare_choice(list, chosen);
}

drydock_status dd_use_device_addresses(const dd_function_call *call) {
  for (uint32_t index = 0; call->gpu.has_pinned_memory && index < call->function->signature.counts[DD_ARGUMENTS];
       index++)
    DD_TRY(dd_device_address(&call->gpu, &call->memories[index], &call->memories[index].as.u));
  return DRYDOCK_OK;
}

drydock_status dd_prepare_steps(const dd_function_call *call, const dd_context *context, dd_prepared_launch *prepared,
                                uint32_t *count) {
  DD_TRY(dd_use_device_addresses(call));
  launch_list list = {call, context, prepared, 0, 0};
  const dd_plan_launch *step = call->function->launches + call->region->launches.first;
  for (const dd_plan_launch *end = step + call->region->launches.count, *next; step < end; step = next) {
    next = last_of(step, DD_ENDS_STEP) + 1;
    bool has_several_configs = last_of(step, DD_ENDS_CHOICE) + 1 != next;
    DD_TRY(has_several_configs ? prepare_best_choice(&list, step, next) : prepare_choice(&list, step));
  }
  *count = list.count;
  return DRYDOCK_OK;
}

static drydock_status queue_in_full(void *stream, const dd_call *call, drydock_grid grid) {
  return dd_launch(call, grid, stream);
}

static drydock_status queue_prepared(const dd_function_call *call, const dd_prepared_launch *prepared, void *stream) {
  drydock_arg args[prepared->launch->argument_count + 1];
  if (!prepared->is_direct || !dd_unpack_flat(call, prepared->launch, args))
    return run_action(call, prepared->launch, queue_in_full, stream);
  drydock_grid grid = dd_grid_of(call, prepared->launch);
  drydock_status status = dd_launch_directly(prepared->module, args, &grid, stream);
  return status ? failed_at(call, prepared->launch, status) : DRYDOCK_OK;
}

drydock_status dd_queue_steps(const dd_function_call *call, const dd_prepared_launch *prepared, uint32_t count,
                              void *stream) {
  for (const dd_prepared_launch *end = prepared + count; prepared < end; prepared++)
    DD_TRY(queue_prepared(call, prepared, stream));
  return DRYDOCK_OK;
}
