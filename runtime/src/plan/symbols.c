/* Measures a function's results in a host's symbolic integers. Each comparison costs the host a guard, so this computes
 * only what the results need, and checks sizes only to choose among plans and regions. */
#include "function.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
  int64_t number; /* or the host's handle */
  bool is_symbol;
} term;

typedef struct {
  dd_function_call *call;
  const drydock_algebra *algebra;
  const dd_plan *plan;
  term *terms; /* these two have an item for each register */
  bool *needed;
  drydock_status status; /* the first failure, after which the host is asked nothing */
} symbolic_call;

static term known_term(int64_t number) { return (term){number, false}; }
static term symbol_term(int64_t handle) { return (term){handle, true}; }
static bool is_number(term value, int64_t number) { return !value.is_symbol && value.number == number; }

static int64_t ask_host(symbolic_call *state, const char *operation, int64_t left, int64_t right) {
  int64_t result = 0;
  if (!state->status && state->algebra->apply(state->algebra->user, operation, left, right, &result))
    state->status = dd_fail(DRYDOCK_ERROR_USAGE, "%s: the algebra failed at \"%s\"",
                            state->call->function->signature.name, operation);
  return result;
}

static int64_t handle_for(symbolic_call *state, term value) {
  return value.is_symbol ? value.number : ask_host(state, "constant", value.number, 0);
}

static int64_t number_for(symbolic_call *state, term value) {
  return value.is_symbol ? ask_host(state, "value", value.number, 0) : value.number;
}

static term combined(symbolic_call *state, uint32_t opcode, term left, term right) {
  static const char *const names[DD_ADDRESS] = {
      [DD_ADD] = "+",       [DD_MULTIPLY] = "*", [DD_FLOOR_DIVIDE] = "//", [DD_MODULO] = "%", [DD_MINIMUM] = "min",
      [DD_MAXIMUM] = "max", [DD_LESS] = "<",     [DD_EQUAL] = "==",        [DD_AND] = "&",    [DD_OR] = "|"};
  if (opcode == DD_ADD ? is_number(right, 0) : opcode <= DD_FLOOR_DIVIDE && is_number(right, 1)) return left;
  bool is_on_host = names[opcode] && (left.is_symbol || right.is_symbol);
  int64_t one = is_on_host ? handle_for(state, left) : number_for(state, left);
  int64_t other = is_on_host ? handle_for(state, right) : number_for(state, right), result = 0;
  if (is_on_host) return (term){ask_host(state, names[opcode], one, other), opcode != DD_LESS && opcode != DD_EQUAL};
  if (!state->status && dd_apply(opcode, one, other, &result))
    state->status =
        dd_fail(DRYDOCK_ERROR_REFUSED, "%s: a size overflows 64 bits or is divided by zero. Pass other sizes.",
                state->call->function->signature.name);
  return known_term(result);
}

static bool are_equal(symbolic_call *state, term one, term other) {
  return combined(state, DD_EQUAL, one, other).number;
}

static bool is_within(symbolic_call *state, term value, int64_t min, int64_t max) {
  return (min == INT64_MIN || !combined(state, DD_LESS, value, known_term(min)).number) &&
         (max == INT64_MAX || !combined(state, DD_LESS, known_term(max), value).number);
}

/* Computes the marked registers and their sources. Returns false at a marked requirement that fails. */
static bool compute_marked(symbolic_call *state, dd_run run) {
  const drydock_function *function = state->call->function;
  uint32_t first = state->plan->dimensions.count;
  term *terms = state->terms;
  bool holds = true;
  dd_mark_sources(function, state->plan, run, state->needed);
  for (uint32_t index = first; holds && index < first + run.count; index++) {
    const dd_operation *operation = &function->operations[run.first + index - first];
    if (!state->needed[index]) continue;
    switch (operation->opcode) {
    case DD_CONSTANT: terms[index] = known_term(operation->constant); break;
    case DD_ADDRESS: terms[index] = known_term(0); break;
    case DD_TO_FLOAT: terms[index] = combined(state, DD_TO_FLOAT, terms[operation->left], known_term(0)); break;
    case DD_REQUIRE: holds = !are_equal(state, terms[index] = terms[operation->left], known_term(0)); break;
    default: terms[index] = combined(state, operation->opcode, terms[operation->left], terms[operation->right]);
    }
  }
  memset(state->needed, 0, first + run.count);
  return holds;
}

static term input_term(const drydock_arg *input, uint16_t axis) {
  if (input->kind != DRYDOCK_TENSOR) return (term){input->as.i, input->kind == DRYDOCK_INT};
  const drydock_tensor *tensor = input->as.tensor;
  return symbol_term(axis < DRYDOCK_MAX_DIMS ? tensor->shape[axis] : tensor->strides[axis - DRYDOCK_MAX_DIMS]);
}

static void start_plan(symbolic_call *state, const dd_plan *plan) {
  const dd_dimension *dimension = state->call->function->dimensions + plan->dimensions.first;
  state->plan = plan;
  for (uint32_t index = 0; index < plan->dimensions.count; index++, dimension++) {
    term size = input_term(&state->call->inputs[dimension->input], dimension->axis);
    term shifted =
        combined(state, DD_ADD, size, combined(state, DD_MULTIPLY, known_term(dimension->shift), known_term(-1)));
    state->terms[index] = combined(state, DD_FLOOR_DIVIDE, shifted, known_term(dimension->scale));
  }
}

/* A stride may be anything if its axis has one element or the tensor is empty, but that is asked only if it differs. */
static bool has_layout(symbolic_call *state, const drydock_arg *input, const dd_io_spec *spec) {
  if (spec->kind != DRYDOCK_TENSOR) return are_equal(state, input_term(input, 0), state->terms[spec->offset]);
  bool strides_agree = true;
  for (uint16_t axis = 0; axis < spec->rank; axis++) {
    if (!are_equal(state, input_term(input, axis), state->terms[spec->shape[axis]])) return false;
  }
  for (uint16_t axis = 0; strides_agree && axis < spec->rank; axis++)
    strides_agree = are_equal(state, input_term(input, axis + DRYDOCK_MAX_DIMS), state->terms[spec->strides[axis]]) ||
                    are_equal(state, input_term(input, axis), known_term(1));
  for (uint16_t axis = 0; !strides_agree && axis < spec->rank; axis++)
    strides_agree = are_equal(state, input_term(input, axis), known_term(0));
  return strides_agree;
}

static bool plan_accepts(symbolic_call *state) {
  const drydock_function *function = state->call->function;
  const dd_plan *plan = state->plan;
  const dd_dimension *dimensions = function->dimensions + plan->dimensions.first;
  for (uint32_t index = 0; index < plan->dimensions.count; index++) {
    if (!is_within(state, state->terms[index], dimensions[index].min, dimensions[index].max)) return false;
  }
  const dd_io_spec *specs = function->io_specs + plan->inputs.first;
  dd_mark_layouts(specs, plan->inputs.count, state->needed);
  bool accepts = compute_marked(state, plan->operations);
  for (uint32_t index = 0; accepts && index < plan->inputs.count; index++)
    accepts = has_layout(state, &state->call->inputs[index], &specs[index]);
  return accepts;
}

static bool region_accepts(symbolic_call *state, const dd_region *region) {
  const drydock_function *function = state->call->function;
  const dd_bound *bounds = function->bounds + region->bounds.first;
  uint32_t first = region->bounds.count;
  for (uint32_t index = 0; index < first; index++) {
    if (!is_within(state, state->terms[index], bounds[index].min, bounds[index].max)) return false;
  }
  for (uint32_t index = 0; index < region->operations.count; index++)
    state->needed[first + index] = function->operations[region->operations.first + index].opcode == DD_REQUIRE;
  return compute_marked(state, region->operations);
}

/* With `may_guess`, a rule that all regions share is taken without a look at the sizes. */
static const dd_region *region_for(symbolic_call *state, bool may_guess) {
  const drydock_function *function = state->call->function;
  const dd_region *region = NULL, *first = function->regions + state->plan->regions.first;
  if (may_guess && !state->status) state->status = dd_find_common_rule(function, state->plan, &region);
  if (region) return region;
  for (region = first; !state->status && region < first + state->plan->regions.count; region++) {
    if (region_accepts(state, region)) return dd_is_rejected(function, region) ? NULL : region;
  }
  return NULL;
}

static void write_outputs(symbolic_call *state, const dd_region *region, drydock_tensor *outputs) {
  const dd_io_spec *spec = state->call->function->io_specs + region->outputs.first;
  const term *terms = state->terms;
  dd_mark_layouts(spec, region->outputs.count, state->needed);
  compute_marked(state, region->operations);
  for (drydock_tensor *output = outputs; output < outputs + region->outputs.count; output++, spec++) {
    *output = (drydock_tensor){.data = drydock_pointer(0, spec->dtype), .rank = spec->rank};
    if (spec->kind != DRYDOCK_TENSOR) {
      int64_t bits = (spec->kind == DRYDOCK_INT ? handle_for : number_for)(state, terms[spec->offset]);
      output->data = drydock_arg_of_(spec->kind, 0, (uint64_t)bits, 0);
    }
    for (int axis = 0; axis < spec->rank; axis++) {
      output->shape[axis] = handle_for(state, terms[spec->shape[axis]]);
      output->strides[axis] = handle_for(state, terms[spec->strides[axis]]);
    }
  }
}

static bool serves_by(const dd_function_call *call, bool by_ptx) {
  bool serves = false;
  for (uint32_t index = 0; index < call->function->counts[DD_PLANS]; index++)
    serves |= dd_plan_serves(call, &call->function->plans[index], by_ptx);
  return serves;
}

static bool is_candidate(const dd_function_call *call, const dd_plan *plan, bool by_ptx) {
  return dd_plan_serves(call, plan, by_ptx) && dd_first_mismatch(call, plan) == plan->inputs.count;
}

static drydock_status measure_for_target(symbolic_call *state, drydock_tensor *outputs) {
  dd_function_call *call = state->call;
  const dd_plan *plans = call->function->plans, *end = plans + call->function->counts[DD_PLANS];
  bool by_ptx = !serves_by(call, false);
  uint32_t left = 0;
  for (const dd_plan *plan = plans; plan < end; plan++) left += is_candidate(call, plan, by_ptx);
  if (!left) return dd_find_region(call); /* it reads no size then, and words the refusal */
  for (const dd_plan *plan = plans; plan < end && !state->status; plan++) {
    if (!is_candidate(call, plan, by_ptx)) continue;
    start_plan(state, plan);
    /* A call that this plan's wrapper rejects goes on to the next plan, so only the last one's regions can be skipped.
     */
    bool is_last = !--left;
    bool may_reject = false;
    for (uint32_t index = 0; index < plan->regions.count; index++)
      may_reject |= dd_is_rejected(call->function, &call->function->regions[plan->regions.first + index]);
    const dd_region *region = is_last || plan_accepts(state) ? region_for(state, is_last || !may_reject) : NULL;
    if (!region) continue;
    write_outputs(state, region, outputs);
    return state->status;
  }
  DD_TRY(state->status);
  return dd_fail(DRYDOCK_ERROR_REFUSED, "%s was not declared for these sizes, or rejects them. See `drydock inspect`.",
                 call->function->signature.name);
}

static bool is_same_result(symbolic_call *state, const drydock_tensor *one, const drydock_tensor *other) {
  bool is_same = one->data.kind == other->data.kind && one->data.type == other->data.type && one->rank == other->rank;
  if (is_same && one->data.kind != DRYDOCK_POINTER)
    return are_equal(state, input_term(&one->data, 0), input_term(&other->data, 0));
  for (uint64_t axis = 0; is_same && axis < one->rank; axis++)
    is_same = are_equal(state, symbol_term(one->shape[axis]), symbol_term(other->shape[axis])) &&
              are_equal(state, symbol_term(one->strides[axis]), symbol_term(other->strides[axis]));
  return is_same;
}

static drydock_status measure_for_all_targets(symbolic_call *state, drydock_tensor *outputs) {
  dd_function_call *call = state->call;
  const drydock_function *function = call->function;
  const char *strings = function->signature.strings, *first = strings + function->plans->target;
  drydock_tensor others[function->head->output_count + 1];
  call->gpu.device = NULL;
  call->settings.target = first;
  DD_TRY(measure_for_target(state, outputs));
  for (const dd_plan *plan = function->plans + 1; plan < function->plans + function->counts[DD_PLANS]; plan++) {
    if (plan->target == plan[-1].target) continue;
    call->settings.target = strings + plan->target;
    DD_TRY(measure_for_target(state, others));
    for (uint32_t index = 0; index < function->head->output_count; index++) {
      if (is_same_result(state, &outputs[index], &others[index])) continue;
      DD_TRY(state->status);
      return dd_fail(DRYDOCK_ERROR_TARGET,
                     "%s: its results differ between %s and %s, and this machine has neither. Build it for its GPU.",
                     function->signature.name, first, call->settings.target);
    }
  }
  return state->status;
}

drydock_status drydock_measure_symbols(const drydock_function *function, const drydock_arg *inputs, size_t input_count,
                                       const drydock_settings *settings, const drydock_algebra *algebra,
                                       drydock_tensor *outputs, size_t output_count) {
  if (!function) return dd_null_function();
  DD_REQUIRE_POINTERS((outputs || !output_count) && algebra && algebra->apply);
  drydock_arg memories[function->signature.counts[DD_ARGUMENTS]];
  dd_function_call call = {.function = function, .memories = memories};
  DD_TRY(dd_read_inputs(&call, inputs, input_count, output_count, settings));
  bool is_decided = function->has_one_target || call.settings.target;
  if (!is_decided) {
    drydock_status status = dd_find_device_of_memories(&call, input_count);
    if (status && status != DRYDOCK_ERROR_NO_DRIVER) return status;
    is_decided = !status && serves_by(&call, true);
  }
  term *terms = calloc(function->max_registers, sizeof *terms + sizeof(bool));
  if (!terms) return dd_out_of_memory();
  symbolic_call state = {&call, algebra, NULL, terms, (bool *)(terms + function->max_registers), DRYDOCK_OK};
  drydock_status status = is_decided ? measure_for_target(&state, outputs) : measure_for_all_targets(&state, outputs);
  free(terms);
  return status;
}
