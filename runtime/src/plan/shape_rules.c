/* Finds one rule for a plan's result layouts that holds in all its regions, so that a tracing host needs no guard.
 *
 * Regions mostly differ in their launches, or have a size pinned and folded into their constants. Two expressions are
 * taken to be equal within a region's bounds if their sketches there have the same sample. */
#include "function.h"

#include <stdlib.h>
#include <string.h>

/* The sample is the value, modulo 2^64, where each free dimension is a scrambled number. So polynomials that are equal
 * have one sample, however they are written. Any other operation that the range does not decide hashes its operands. */
typedef struct {
  uint64_t sample;
  int64_t min, max;
} sketch;

static uint64_t scrambled(uint64_t one, uint64_t other) {
  return dd_hash_combine(dd_hash_combine(dd_hash_combine(UINT64_C(0x243F6A8885A308D3), one), other), 0);
}

static sketch ranged(uint64_t sample, int64_t min, int64_t max) {
  return (sketch){min == max ? (uint64_t)min : sample, min, max};
}

/* For an operation whose extremes are at the corners of its operands' ranges. */
static sketch by_corners(uint32_t opcode, uint64_t sample, sketch left, sketch right) {
  int64_t min = INT64_MAX, max = INT64_MIN, value;
  for (int corner = 0; corner < 4; corner++) {
    if (dd_apply(opcode, corner & 1 ? left.max : left.min, corner & 2 ? right.max : right.min, &value))
      return (sketch){sample, INT64_MIN, INT64_MAX};
    if (value < min) min = value;
    if (value > max) max = value;
  }
  return ranged(sample, min, max);
}

static sketch sketch_of(uint32_t opcode, sketch left, sketch right) {
  uint64_t hash = scrambled(scrambled(opcode, left.sample), right.sample);
  switch (opcode) {
  case DD_ADD: return by_corners(opcode, left.sample + right.sample, left, right);
  case DD_MULTIPLY: return by_corners(opcode, left.sample * right.sample, left, right);
  case DD_MINIMUM:
  case DD_MAXIMUM:
    if (left.sample == right.sample || left.max <= right.min) return opcode == DD_MINIMUM ? left : right;
    if (right.max <= left.min) return opcode == DD_MINIMUM ? right : left;
    return by_corners(opcode, scrambled(opcode, left.sample) + scrambled(opcode, right.sample), left, right);
  case DD_LESS: return by_corners(opcode, hash, left, right);
  case DD_FLOOR_DIVIDE:
    if (right.min > 0) return right.max == 1 ? left : by_corners(opcode, hash, left, right);
  }
  bool is_constant = left.min == left.max && right.min == right.max;
  return is_constant ? by_corners(opcode, hash, left, right) : (sketch){hash, INT64_MIN, INT64_MAX};
}

void dd_mark_layouts(const dd_io_spec *specs, uint32_t count, bool *needed) {
  for (const dd_io_spec *spec = specs; spec < specs + count; spec++) {
    if (spec->kind != DRYDOCK_TENSOR) needed[spec->offset] = true;
    for (int axis = 0; axis < spec->rank; axis++) needed[spec->shape[axis]] = needed[spec->strides[axis]] = true;
  }
}

void dd_mark_sources(const drydock_function *function, const dd_plan *plan, dd_run operations, bool *needed) {
  for (uint32_t index = operations.count; index--;) {
    const dd_operation *operation = &function->operations[operations.first + index];
    if (!needed[plan->dimensions.count + index] || operation->opcode == DD_CONSTANT) continue;
    needed[operation->left] = true;
    if (operation->opcode != DD_TO_FLOAT && operation->opcode < DD_REQUIRE) needed[operation->right] = true;
  }
}

typedef struct {
  const drydock_function *function;
  const dd_plan *plan;
  sketch *ours, *theirs; /* these three have an item for each register */
  bool *needed;
} comparison;

/* Sketches the registers of `region`'s outputs, within the bounds of `where`. */
static void sketch_outputs(const comparison *state, const dd_region *region, const dd_region *where, sketch *sketches) {
  const drydock_function *function = state->function;
  uint32_t first = state->plan->dimensions.count;
  memset(state->needed, 0, first + region->operations.count);
  dd_mark_layouts(function->io_specs + region->outputs.first, region->outputs.count, state->needed);
  dd_mark_sources(function, state->plan, region->operations, state->needed);
  const dd_bound *bounds = function->bounds + where->bounds.first;
  for (uint32_t index = 0; index < first; index++)
    sketches[index] = ranged(scrambled(0, index), bounds[index].min, bounds[index].max);
  for (uint32_t index = first; index < first + region->operations.count; index++) {
    const dd_operation *operation = &function->operations[region->operations.first + index - first];
    if (!state->needed[index]) continue;
    if (operation->opcode == DD_CONSTANT) sketches[index] = ranged(0, operation->constant, operation->constant);
    else if (operation->opcode == DD_ADDRESS) sketches[index] = ranged(0, 0, 0);
    else
      sketches[index] = sketch_of(operation->opcode, sketches[operation->left],
                                  state->needed[operation->right] ? sketches[operation->right] : ranged(0, 0, 0));
  }
}

/* A stride that addresses nothing may be anything. */
static bool is_same_layout(const comparison *state, const dd_io_spec *ours, const dd_io_spec *theirs) {
  if (ours->kind != theirs->kind || ours->rank != theirs->rank) return false;
  if (ours->kind != DRYDOCK_TENSOR) return state->ours[ours->offset].sample == state->theirs[theirs->offset].sample;
  bool is_empty = false, strides_agree = true;
  for (int axis = 0; axis < ours->rank; axis++) {
    uint64_t size = state->theirs[theirs->shape[axis]].sample;
    if (state->ours[ours->shape[axis]].sample != size) return false;
    is_empty |= !size;
    strides_agree &=
        size == 1 || state->ours[ours->strides[axis]].sample == state->theirs[theirs->strides[axis]].sample;
  }
  return ours->dtype == theirs->dtype && (is_empty || strides_agree);
}

static bool holds_everywhere(const comparison *state, const dd_region *rule) {
  const drydock_function *function = state->function;
  const dd_region *region = function->regions + state->plan->regions.first;
  for (const dd_region *end = region + state->plan->regions.count; region < end; region++) {
    if (region == rule || dd_is_rejected(function, region)) continue;
    sketch_outputs(state, rule, region, state->ours);
    sketch_outputs(state, region, region, state->theirs);
    for (uint32_t index = 0; index < region->outputs.count; index++) {
      if (!is_same_layout(state, &function->io_specs[rule->outputs.first + index],
                          &function->io_specs[region->outputs.first + index]))
        return false;
    }
  }
  return true;
}

static uint32_t pinned_count(const drydock_function *function, const dd_region *region) {
  uint32_t count = 0;
  const dd_bound *bound = function->bounds + region->bounds.first;
  for (const dd_bound *end = bound + region->bounds.count; bound < end; bound++) count += bound->min == bound->max;
  return count;
}

/* A pinned size has become a constant, so the regions that pin the fewest are the likeliest to have the rule. */
static const dd_region *first_common_rule(const comparison *state) {
  enum { TRIES = 8 };
  const dd_region *first = state->function->regions + state->plan->regions.first;
  for (uint32_t pinned = 0, tried = 0; pinned <= state->plan->dimensions.count; pinned++) {
    for (const dd_region *rule = first; rule < first + state->plan->regions.count && tried < TRIES; rule++) {
      if (dd_is_rejected(state->function, rule) || pinned_count(state->function, rule) != pinned) continue;
      if (holds_everywhere(state, rule)) return rule;
      tried++;
    }
  }
  return NULL;
}

drydock_status dd_find_common_rule(const drydock_function *function, const dd_plan *plan, const dd_region **common) {
  size_t count = function->max_registers;
  sketch *sketches = calloc(count, 2 * sizeof *sketches + sizeof(bool));
  if (!sketches) return dd_out_of_memory();
  *common =
      first_common_rule(&(comparison){function, plan, sketches, sketches + count, (bool *)(sketches + 2 * count)});
  free(sketches);
  return DRYDOCK_OK;
}
