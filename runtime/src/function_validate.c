/* Checks every reference in a function's tables once, so that no other code has to. */
#include "function.h"
#include "validate.h"

#include <string.h>

typedef struct {
  drydock_function *function;
  uint32_t used[DD_FUNCTION_TABLE_COUNT];
  uint32_t registers;   /* that the records being checked may read */
  uint32_t descriptors; /* in the launch being checked */
} audit;

/* Each run follows the one before it, so no record is checked twice, whatever the file says. */
static bool claim(audit *seen, int table, dd_run run) {
  if (run.first != seen->used[table] || !is_run(run.first, run.count, seen->function->counts[table])) return false;
  seen->used[table] += run.count;
  return true;
}

static const char *check_operations(audit *seen, dd_run run, uint32_t dimensions) {
  REQUIRE(claim(seen, DD_OPERATIONS, run), "operations are out of place");
  REQUIRE(run.count <= DD_MAX_REGISTERS - dimensions, "there are too many operations");
  for (seen->registers = dimensions; seen->registers < dimensions + run.count; seen->registers++) {
    const dd_operation *operation = &seen->function->operations[run.first + seen->registers - dimensions];
    REQUIRE(operation->code >= DD_CONSTANT && operation->code <= DD_REQUIRE, "an operation is of no known kind");
    REQUIRE(operation->code == DD_CONSTANT || (operation->left < seen->registers && operation->right < seen->registers),
            "an operation reads a later register");
  }
  if (seen->registers > seen->function->most_registers) seen->function->most_registers = seen->registers;
  return NULL;
}

static const char *check_port(const audit *seen, const dd_port *port) {
  REQUIRE(port->flags < 2 * DD_ALIGNED, "an input or output has an unknown flag");
  if (port->kind != DRYDOCK_TENSOR) {
    REQUIRE((port->kind == DRYDOCK_BOOL || port->kind == DRYDOCK_INT || port->kind == DRYDOCK_FLOAT) && !port->rank,
            "an input or output is of no known kind");
    return port->offset < seen->registers ? NULL : "a number's value is unknown";
  }
  REQUIRE(dd_dtype_size(port->dtype) && port->rank <= DRYDOCK_MAX_DIMS, "a tensor's dtype or rank is out of range");
  for (int axis = 0; axis < port->rank; axis++)
    REQUIRE(port->shape[axis] < seen->registers && port->strides[axis] < seen->registers, "a tensor's size is unknown");
  return NULL;
}

static const char *check_outputs(audit *seen, const dd_plan *plan, dd_run run) {
  const drydock_function *function = seen->function;
  uint32_t inputs = function->head->input_count;
  REQUIRE(claim(seen, DD_PORTS, run) && run.count == function->head->output_count, "outputs are out of place");
  for (uint32_t index = 0; index < run.count; index++) {
    const dd_port *port = &function->ports[run.first + index];
    REQUIRE_SOUND(check_port(seen, port));
    REQUIRE(port->offset < seen->registers && port->size < seen->registers, "an output's place is unknown");
    if (port->kind != DRYDOCK_TENSOR) continue;
    REQUIRE(port->memory <= inputs + index, "an output lies in a later one");
    const dd_port *host =
        &function->ports[port->memory < inputs ? plan->inputs.first + port->memory : run.first + port->memory - inputs];
    REQUIRE(host->kind == DRYDOCK_TENSOR && (port->memory < inputs || host->memory == port->memory),
            "an output lies in something that has no memory");
  }
  return NULL;
}

static const char *check_operands(audit *seen, const dd_operand **next, const dd_operand *end, uint32_t count,
                                  int depth);

static const char *check_descriptor_operand(audit *seen, const dd_operand *operand, const dd_operand *end) {
  uint32_t rank = operand->count / 3u;
  REQUIRE(++seen->descriptors <= DD_MAX_DESCRIPTORS, "a launch has too many descriptors");
  REQUIRE(is_string(&seen->function->face, operand->extra), "a descriptor's layout does not exist");
  REQUIRE(rank >= 1 && rank <= DRYDOCK_MAX_RANK && operand->count == 3 * rank + 1 && operand->count < end - operand,
          "a descriptor's rank is out of range");
  for (uint32_t item = 1; item <= operand->count; item++)
    REQUIRE(operand[item].kind == (item == 1 ? DRYDOCK_POINTER : DRYDOCK_INT), "a descriptor is malformed");
  return NULL;
}

static const char *check_operands(audit *seen, const dd_operand **next, const dd_operand *end, uint32_t count,
                                  int depth) {
  const drydock_kernel *face = &seen->function->face;
  REQUIRE(depth <= DD_MAX_NESTING + 1, "operands are nested too deeply");
  for (; count; count--) {
    REQUIRE(*next < end, "operands do not match the arguments");
    const dd_operand *operand = (*next)++;
    REQUIRE(operand->value < seen->registers && operand->size < seen->registers, "an operand reads no register");
    switch (operand->kind) {
    case DRYDOCK_OMITTED: REQUIRE(is_value(face, operand->extra), "an operand's constant does not exist"); break;
    case DRYDOCK_BOOL:
    case DRYDOCK_INT:
    case DRYDOCK_FLOAT: break;
    case DRYDOCK_POINTER:
      REQUIRE(dd_dtype_size(operand->dtype) && operand->memory < face->counts[DD_ARGUMENTS],
              "a pointer's dtype or memory is unknown");
      break;
    case DRYDOCK_DESCRIPTOR: REQUIRE_SOUND(check_descriptor_operand(seen, operand, end)); /* fall through */
    case DRYDOCK_TUPLE: REQUIRE_SOUND(check_operands(seen, next, end, operand->count, depth + 1)); break;
    default: return "an operand is of no known kind";
    }
  }
  return NULL;
}

static const char *check_launch(audit *seen, const dd_plan_launch *launch) {
  const drydock_function *function = seen->function;
  REQUIRE(launch->callee < function->counts[DD_CALLEES] && is_string(&function->face, launch->place),
          "a launch's kernel or place does not exist");
  REQUIRE(launch->flags <= (DD_ENDS_CHOICE | DD_ENDS_STEP) && launch->flags != DD_ENDS_STEP,
          "a launch has an unknown flag");
  for (int axis = 0; axis < 3; axis++) REQUIRE(launch->grid[axis] < seen->registers, "a grid reads no register");
  REQUIRE(is_value(&function->face, launch->options), "a launch's options do not exist");
  const drydock_arg *options = &function->face.values[launch->options];
  REQUIRE(options->kind == DRYDOCK_TUPLE && options->size % 2 == 0 && options->size / 2 <= DD_MAX_OPTIONS,
          "a launch's options are malformed");
  for (uint64_t item = 0; item < options->size; item += 2)
    REQUIRE(options->as.items[item].kind == DRYDOCK_STRING, "an option has no name");
  REQUIRE(claim(seen, DD_OPERANDS, launch->operands), "operands are out of place");
  REQUIRE(launch->operands.count <= DD_MAX_GUARDS, "a launch has too many operands");
  const dd_operand *next = function->operands + launch->operands.first, *end = next + launch->operands.count;
  seen->descriptors = 0;
  REQUIRE_SOUND(check_operands(seen, &next, end, launch->argument_count, 0));
  return next == end ? NULL : "operands do not match the arguments";
}

static const char *check_region(audit *seen, const dd_plan *plan, const dd_region *region) {
  const drydock_function *function = seen->function;
  REQUIRE(claim(seen, DD_BOUNDS, region->bounds) && region->bounds.count == plan->dimensions.count,
          "bounds are out of place");
  REQUIRE_SOUND(check_operations(seen, region->operations, plan->dimensions.count));
  REQUIRE(is_string(&function->face, region->rejection), "a rejection does not exist");
  if (function->face.strings[region->rejection])
    return region->launches.count || region->outputs.count ? "a rejected region has work" : NULL;
  REQUIRE(region->workspace < seen->registers, "the workspace's size is unknown");
  REQUIRE_SOUND(check_outputs(seen, plan, region->outputs));
  REQUIRE(claim(seen, DD_LAUNCHES, region->launches), "launches are out of place");
  REQUIRE(region->launches.count <= DD_MAX_LAUNCHES, "there are too many launches");
  const dd_plan_launch *launch = function->launches + region->launches.first, *end = launch + region->launches.count;
  REQUIRE(launch == end || end[-1].flags & DD_ENDS_STEP, "the last step has no end");
  for (; launch < end; launch++) REQUIRE_SOUND(check_launch(seen, launch));
  return NULL;
}

static const char *check_dimension(const drydock_function *function, const dd_plan *plan,
                                   const dd_dimension *dimension) {
  REQUIRE(is_string(&function->face, dimension->name) && dimension->input < plan->inputs.count,
          "a dimension's name or input does not exist");
  const dd_port *port = &function->ports[plan->inputs.first + dimension->input];
  REQUIRE(port->kind != DRYDOCK_TENSOR ||
              (dimension->axis < 2 * DRYDOCK_MAX_DIMS && dimension->axis % DRYDOCK_MAX_DIMS < port->rank),
          "a dimension's axis does not exist");
  return dimension->scale > 0 ? NULL : "a dimension's scale is not positive";
}

static const char *check_plan(audit *seen, const dd_plan *plan) {
  const drydock_function *function = seen->function;
  REQUIRE(is_string(&function->face, plan->target) && plan->backend < DD_BACKEND_COUNT, "a plan's target is unknown");
  REQUIRE(dd_names_target(function->face.strings + plan->target, plan->backend, plan->capability),
          "a plan's target is not its architecture");
  REQUIRE(!(plan->flags & ~(uint32_t)DD_ARCH_SPECIFIC), "a plan has an unknown flag");
  REQUIRE(claim(seen, DD_DIMENSIONS, plan->dimensions), "dimensions are out of place");
  REQUIRE(plan->dimensions.count <= DD_MAX_DIMENSIONS, "there are too many dimensions");
  REQUIRE_SOUND(check_operations(seen, plan->operations, plan->dimensions.count));
  REQUIRE(claim(seen, DD_PORTS, plan->inputs) && plan->inputs.count == function->head->input_count,
          "inputs are out of place");
  for (uint32_t index = 0; index < plan->inputs.count; index++) {
    const dd_port *port = &function->ports[plan->inputs.first + index];
    REQUIRE_SOUND(check_port(seen, port));
    REQUIRE(port->kind == function->ports[index].kind, "plans differ in the kinds of their inputs");
  }
  for (uint32_t index = 0; index < plan->dimensions.count; index++)
    REQUIRE_SOUND(check_dimension(function, plan, &function->dimensions[plan->dimensions.first + index]));
  REQUIRE(claim(seen, DD_REGIONS, plan->regions), "regions are out of place");
  for (uint32_t index = 0; index < plan->regions.count; index++)
    REQUIRE_SOUND(check_region(seen, plan, &function->regions[plan->regions.first + index]));
  return NULL;
}

static const char *check_callees(const drydock_function *function) {
  uint64_t names_size = 0;
  for (uint32_t index = 0; index < function->counts[DD_CALLEES]; index++) {
    REQUIRE(is_string(&function->face, function->callee_names[index]), "a kernel's name does not exist");
    names_size += strlen(function->face.strings + function->callee_names[index]);
    REQUIRE(names_size < function->counts[DD_STRINGS], "the names of its kernels overlap");
  }
  return NULL;
}

const char *dd_validate_function(drydock_function *function, uint32_t *item_counts) {
  const uint32_t *counts = function->counts;
  REQUIRE_SOUND(dd_validate_names(&function->face, item_counts));
  REQUIRE(counts[DD_HEAD] == 1 && is_string(&function->face, function->head->python), "its head is malformed");
  uint64_t ports = (uint64_t)function->head->input_count + function->head->output_count;
  REQUIRE(ports <= DD_MAX_PORTS, "there are too many inputs and outputs");
  REQUIRE(counts[DD_ARGUMENTS] == ports + 1, "its names do not match its inputs and outputs");
  REQUIRE(counts[DD_CALLEES] <= function->face.bundle->index.count, "it launches more kernels than there are");
  REQUIRE_SOUND(check_callees(function));
  REQUIRE(counts[DD_PLANS], "there is no plan");
  REQUIRE(counts[DD_REGIONS] <= DD_MAX_REGIONS, "there are too many regions");
  audit seen = {.function = function};
  function->most_registers = 1;
  for (uint32_t index = 0; index < counts[DD_PLANS]; index++) REQUIRE_SOUND(check_plan(&seen, &function->plans[index]));
  return NULL;
}
