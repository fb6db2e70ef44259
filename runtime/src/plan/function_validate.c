/* Checks every reference in a function's tables once, so that no other code has to. */
#include "../bundle/validate.h"
#include "function.h"

#include <string.h>

typedef struct {
  drydock_function *function;
  uint32_t used[DD_FUNCTION_TABLE_COUNT];
  uint32_t registers;   /* how many the records being checked may read */
  uint32_t descriptors; /* in the launch being checked */
} validation;

/* Each run of records must follow the one before it, so no record is checked twice, whatever the file says. */
static bool claim(validation *state, int table, dd_run run) {
  if (run.first != state->used[table] || !is_run(run.first, run.count, state->function->counts[table])) return false;
  state->used[table] += run.count;
  return true;
}

static const char *check_operations(validation *state, dd_run run, uint32_t dimensions) {
  REQUIRE(claim(state, DD_OPERATIONS, run), "operations are out of order or out of range");
  uint32_t limit = state->function->counts[DD_MODEL] ? DD_MAX_MODEL_REGISTERS : DD_MAX_REGISTERS;
  REQUIRE(run.count <= limit - dimensions, "there are too many operations");
  for (state->registers = dimensions; state->registers < dimensions + run.count; state->registers++) {
    const dd_operation *operation = &state->function->operations[run.first + state->registers - dimensions];
    REQUIRE(operation->opcode >= DD_CONSTANT && operation->opcode <= DD_ADDRESS, "an operation is of an unknown kind");
    REQUIRE(operation->opcode == DD_CONSTANT ||
                (operation->left < state->registers && operation->right < state->registers),
            "an operation reads a later register");
  }
  if (state->registers > state->function->max_registers) state->function->max_registers = state->registers;
  return NULL;
}

static const char *check_io_spec(const validation *state, const dd_io_spec *spec) {
  REQUIRE(spec->flags < 2 * DD_ALIGNED, "an input or output has an unknown flag");
  if (spec->kind != DRYDOCK_TENSOR) {
    REQUIRE((spec->kind == DRYDOCK_BOOL || spec->kind == DRYDOCK_INT || spec->kind == DRYDOCK_FLOAT) && !spec->rank,
            "an input or output is of an unknown kind");
    return spec->offset < state->registers ? NULL : "a number's value is unknown";
  }
  REQUIRE(dd_dtype_size(spec->dtype) && spec->rank <= DRYDOCK_MAX_DIMS, "a tensor's dtype or rank is out of range");
  for (int axis = 0; axis < spec->rank; axis++)
    REQUIRE(spec->shape[axis] < state->registers && spec->strides[axis] < state->registers,
            "a tensor's size is unknown");
  return NULL;
}

static const char *check_outputs(validation *state, const dd_plan *plan, dd_run run) {
  const drydock_function *function = state->function;
  uint32_t inputs = function->head->input_count;
  REQUIRE(claim(state, DD_IO_SPECS, run) && run.count == function->head->output_count,
          "outputs are out of order or out of range");
  for (uint32_t index = 0; index < run.count; index++) {
    const dd_io_spec *spec = &function->io_specs[run.first + index];
    REQUIRE_VALID(check_io_spec(state, spec));
    REQUIRE(spec->offset < state->registers && spec->size < state->registers, "an output's offset or size is unknown");
    if (spec->kind != DRYDOCK_TENSOR) continue;
    REQUIRE(spec->memory <= inputs + index, "an output lies in a later one");
    const dd_io_spec *owner =
        &function
             ->io_specs[spec->memory < inputs ? plan->inputs.first + spec->memory : run.first + spec->memory - inputs];
    REQUIRE(owner->kind == DRYDOCK_TENSOR && (spec->memory < inputs || owner->memory == spec->memory),
            "an output lies in something that has no memory");
  }
  return NULL;
}

static const char *check_descriptor_operand(validation *state, const dd_operand *operand, const dd_operand *end) {
  uint32_t rank = operand->count / 3u;
  REQUIRE(++state->descriptors <= DD_MAX_DESCRIPTORS, "a launch has too many descriptors");
  REQUIRE(is_string(&state->function->signature, operand->extra), "a descriptor's layout does not exist");
  REQUIRE(rank >= 1 && rank <= DRYDOCK_MAX_RANK && operand->count == 3 * rank + 1 && operand->count < end - operand,
          "a descriptor's rank is out of range");
  for (uint32_t item = 1; item <= operand->count; item++)
    REQUIRE(operand[item].kind == (item == 1 ? DRYDOCK_POINTER : DRYDOCK_INT), "a descriptor is malformed");
  return NULL;
}

static const char *check_operands(validation *state, const dd_operand **next, const dd_operand *end, uint32_t count,
                                  int depth) {
  drydock_function *function = state->function;
  const drydock_kernel *signature = &function->signature;
  REQUIRE(depth <= DD_MAX_NESTING + 1, "operands are nested too deeply");
  for (; count; count--) {
    REQUIRE(*next < end, "operands do not match the arguments");
    const dd_operand *operand = (*next)++;
    REQUIRE(operand->value < state->registers && operand->size < state->registers, "an operand reads no register");
    switch (operand->kind) {
    case DRYDOCK_OMITTED: REQUIRE(is_value(signature, operand->extra), "an operand's constant does not exist"); break;
    case DRYDOCK_BOOL:
    case DRYDOCK_INT:
    case DRYDOCK_FLOAT: break;
    case DRYDOCK_POINTER:
      REQUIRE(dd_dtype_size(operand->dtype) &&
                  (operand->memory < signature->counts[DD_ARGUMENTS] || function->counts[DD_MODEL]),
              "a pointer's dtype or memory is unknown");
      /* The model has not been read yet. When it is, this is held against its count of tensors. */
      if (operand->memory >= function->memory_count) function->memory_count = operand->memory + 1u;
      break;
    case DRYDOCK_DESCRIPTOR: REQUIRE_VALID(check_descriptor_operand(state, operand, end)); /* fall through */
    case DRYDOCK_TUPLE: REQUIRE_VALID(check_operands(state, next, end, operand->count, depth + 1)); break;
    default: return "an operand is of an unknown kind";
    }
  }
  return NULL;
}

static const char *check_launch(validation *state, const dd_plan_launch *launch) {
  const drydock_function *function = state->function;
  REQUIRE(launch->callee < function->counts[DD_CALLEES] && is_string(&function->signature, launch->location),
          "a launch's kernel or location does not exist");
  REQUIRE(launch->flags <= (DD_ENDS_CHOICE | DD_ENDS_STEP) && launch->flags != DD_ENDS_STEP,
          "a launch has an unknown flag");
  for (int axis = 0; axis < 3; axis++) REQUIRE(launch->grid[axis] < state->registers, "a grid reads no register");
  REQUIRE(is_value(&function->signature, launch->options), "a launch's options do not exist");
  const drydock_arg *options = &function->signature.values[launch->options];
  REQUIRE(options->kind == DRYDOCK_TUPLE && options->size % 2 == 0 && options->size / 2 <= DD_MAX_OPTIONS,
          "a launch's options are malformed");
  for (uint64_t item = 0; item < options->size; item += 2)
    REQUIRE(options->as.items[item].kind == DRYDOCK_STRING, "an option has no name");
  REQUIRE(claim(state, DD_OPERANDS, launch->operands), "operands are out of order or out of range");
  REQUIRE(launch->operands.count <= DD_MAX_GUARDS, "a launch has too many operands");
  const dd_operand *next = function->operands + launch->operands.first, *end = next + launch->operands.count;
  state->descriptors = 0;
  REQUIRE_VALID(check_operands(state, &next, end, launch->argument_count, 0));
  return next == end ? NULL : "operands do not match the arguments";
}

static const char *check_region(validation *state, const dd_plan *plan, const dd_region *region) {
  drydock_function *function = state->function;
  REQUIRE(claim(state, DD_BOUNDS, region->bounds) && region->bounds.count == plan->dimensions.count,
          "bounds are out of order or out of range");
  REQUIRE_VALID(check_operations(state, region->operations, plan->dimensions.count));
  REQUIRE(is_string(&function->signature, region->rejection), "a rejection does not exist");
  if (function->signature.strings[region->rejection])
    return region->launches.count || region->outputs.count ? "a rejected region has launches or outputs" : NULL;
  REQUIRE(region->workspace < state->registers, "the workspace's size is unknown");
  REQUIRE_VALID(check_outputs(state, plan, region->outputs));
  REQUIRE(claim(state, DD_LAUNCHES, region->launches), "launches are out of order or out of range");
  REQUIRE(region->launches.count <= (function->counts[DD_MODEL] ? DD_MAX_MODEL_LAUNCHES : DD_MAX_LAUNCHES),
          "there are too many launches");
  if (region->launches.count > function->max_launches) function->max_launches = region->launches.count;
  const dd_plan_launch *launch = function->launches + region->launches.first, *end = launch + region->launches.count;
  REQUIRE(launch == end || end[-1].flags & DD_ENDS_STEP, "the last step has no end");
  for (; launch < end; launch++) REQUIRE_VALID(check_launch(state, launch));
  return NULL;
}

static const char *check_dimension(const drydock_function *function, const dd_plan *plan,
                                   const dd_dimension *dimension) {
  REQUIRE(is_string(&function->signature, dimension->name) && dimension->input < plan->inputs.count,
          "a dimension's name or input does not exist");
  const dd_io_spec *spec = &function->io_specs[plan->inputs.first + dimension->input];
  REQUIRE(spec->kind != DRYDOCK_TENSOR ||
              (dimension->axis < 2 * DRYDOCK_MAX_DIMS && dimension->axis % DRYDOCK_MAX_DIMS < spec->rank),
          "a dimension's axis does not exist");
  return dimension->scale > 0 ? NULL : "a dimension's scale is not positive";
}

static const char *check_plan(validation *state, const dd_plan *plan) {
  const drydock_function *function = state->function;
  REQUIRE(is_string(&function->signature, plan->target) && plan->backend < DD_BACKEND_COUNT,
          "a plan's target is unknown");
  REQUIRE(dd_names_target(function->signature.strings + plan->target, plan->backend, plan->capability),
          "a plan's target does not match its architecture");
  REQUIRE(!(plan->flags & ~(uint32_t)DD_ARCH_SPECIFIC), "a plan has an unknown flag");
  REQUIRE(claim(state, DD_DIMENSIONS, plan->dimensions), "dimensions are out of order or out of range");
  REQUIRE(plan->dimensions.count <= DD_MAX_DIMENSIONS, "there are too many dimensions");
  REQUIRE_VALID(check_operations(state, plan->operations, plan->dimensions.count));
  REQUIRE(claim(state, DD_IO_SPECS, plan->inputs) && plan->inputs.count == function->head->input_count,
          "inputs are out of order or out of range");
  for (uint32_t index = 0; index < plan->inputs.count; index++) {
    const dd_io_spec *spec = &function->io_specs[plan->inputs.first + index];
    REQUIRE_VALID(check_io_spec(state, spec));
    REQUIRE(spec->kind == function->io_specs[index].kind, "plans differ in the kinds of their inputs");
  }
  for (uint32_t index = 0; index < plan->dimensions.count; index++)
    REQUIRE_VALID(check_dimension(function, plan, &function->dimensions[plan->dimensions.first + index]));
  REQUIRE(claim(state, DD_REGIONS, plan->regions), "regions are out of order or out of range");
  for (uint32_t index = 0; index < plan->regions.count; index++)
    REQUIRE_VALID(check_region(state, plan, &function->regions[plan->regions.first + index]));
  return NULL;
}

static const char *check_callees(const drydock_function *function) {
  uint64_t names_size = 0;
  for (uint32_t index = 0; index < function->counts[DD_CALLEES]; index++) {
    REQUIRE(is_string(&function->signature, function->callee_names[index]), "a kernel's name does not exist");
    names_size += strlen(function->signature.strings + function->callee_names[index]);
    REQUIRE(names_size < function->counts[DD_STRINGS], "the names of its kernels overlap");
  }
  return NULL;
}

const char *dd_validate_function(drydock_kernel *signature, const uint32_t *item_counts) {
  (void)item_counts;
  drydock_function *function = (drydock_function *)signature;
  const uint32_t *counts = function->counts;

  REQUIRE(counts[DD_HEAD] == 1 && is_string(&function->signature, function->head->python), "its head is malformed");
  REQUIRE(!counts[DD_CHECKS] || (counts[DD_CHECKS] == 1 && is_string(signature, *function->checks)),
          "its checks are malformed");
  uint64_t io_count = (uint64_t)function->head->input_count + function->head->output_count;
  REQUIRE(io_count <= DD_MAX_IO_SPECS, "there are too many inputs and outputs");
  REQUIRE(counts[DD_ARGUMENTS] == io_count + 1, "its names do not match its inputs and outputs");
  REQUIRE(counts[DD_CALLEES] <= function->signature.bundle->index.count, "it launches more kernels than there are");
  REQUIRE_VALID(check_callees(function));
  REQUIRE(counts[DD_PLANS], "there is no plan");
  REQUIRE(counts[DD_REGIONS] <= DD_MAX_REGIONS, "there are too many regions");
  validation state = {.function = function};
  function->max_registers = 1;
  for (uint32_t index = 0; index < counts[DD_PLANS]; index++)
    REQUIRE_VALID(check_plan(&state, &function->plans[index]));
  return NULL;
}
