/* Launches a chosen variant in the right context, with its grid and scratch. */
#include "call.h"

#include <inttypes.h>

typedef struct {
  const dd_call *call;
  dd_place place;
  dd_choice choice;
  uint32_t blocks[3];
  uint64_t scratch_size;
  void *stream;
} launch_plan;

static drydock_status check_grid(launch_plan *plan, const int64_t programs[3]) {
  const dd_variant *record = plan->choice.variant->record;
  const dd_device *device = plan->place.device;
  const char *name = plan->call->kernel->name;
  plan->scratch_size = record->scratch_per_program;
  for (int axis = 0; axis < 3; axis++) {
    uint32_t most = device->max_grid[axis];
    if (!axis && device->max_threads_per_axis && device->max_threads_per_axis / record->threads < most)
      most = device->max_threads_per_axis / record->threads;
    if (programs[axis] > most || (uint64_t)programs[axis] * record->cluster[axis] > most)
      return dd_fail(DRYDOCK_ERROR_REFUSED,
                     "%s: grid[%d] is %" PRId64 ", and %s takes at most %u. Use larger blocks or "
                     "another axis.",
                     name, axis, programs[axis], device->name, most / record->cluster[axis]);
    plan->blocks[axis] = (uint32_t)programs[axis] * record->cluster[axis];
    if (__builtin_mul_overflow(plan->scratch_size, (uint64_t)programs[axis], &plan->scratch_size) ||
        plan->scratch_size > INT64_MAX)
      return dd_fail(DRYDOCK_ERROR_REFUSED, "%s: the scratch memory for this grid overflows. Use a smaller grid.",
                     name);
  }
  return DRYDOCK_OK;
}

static drydock_status queue(const launch_plan *plan, void *function, dd_packed *packed) {
  drydock_status status =
      plan->place.driver->launch(plan->choice.variant->record, function, plan->blocks, plan->stream, packed->params);
  return status ? dd_fail(status, "%s: %s", plan->call->kernel->name, drydock_last_error()) : DRYDOCK_OK;
}

static drydock_status queue_with_callers_scratch(const launch_plan *plan, void *function, dd_packed *packed) {
  const drydock_allocator *allocator = plan->call->settings->allocator;
  const char *name = plan->call->kernel->name;
  uint64_t alignment = plan->choice.variant->record->scratch_alignment;
  if (!allocator->allocate) return dd_fail(DRYDOCK_ERROR_USAGE, "%s: the allocator has no allocate function", name);
  packed->scratch = allocator->allocate(allocator->user, plan->scratch_size, alignment, plan->stream);
  if (!packed->scratch)
    return dd_fail(DRYDOCK_ERROR_MEMORY, "%s: the allocator did not give %" PRIu64 " bytes of scratch", name,
                   plan->scratch_size);
  drydock_status status =
      packed->scratch % alignment
          ? dd_fail(DRYDOCK_ERROR_USAGE, "%s: the allocator's scratch is not aligned to %" PRIu64 " bytes", name,
                    alignment)
          : queue(plan, function, packed);
  if (allocator->release) allocator->release(allocator->user, packed->scratch, plan->stream);
  return status;
}

/* Allocated and freed in stream order, so concurrent streams never share it and a graph can hold it. */
static drydock_status queue_with_drivers_scratch(const launch_plan *plan, void *function, dd_packed *packed) {
  enum { DRIVER_ALIGNMENT = 256 };
  const dd_driver *driver = plan->place.driver;
  uint64_t alignment = plan->choice.variant->record->scratch_alignment, allocation;
  DD_TRY(
      driver->allocate(plan->scratch_size + (alignment > DRIVER_ALIGNMENT ? alignment : 0), plan->stream, &allocation));
  packed->scratch = (allocation + alignment - 1) & ~(alignment - 1);
  drydock_status status = queue(plan, function, packed), released = driver->release(allocation, plan->stream);
  return status ? status : released;
}

static drydock_status launch_in(const launch_plan *plan, const dd_context *context, void *const *joined,
                                size_t joined_count) {
  const dd_driver *driver = plan->place.driver;
  void *function;
  dd_packed packed;
  DD_TRY(dd_pack(&plan->choice, &packed));
  DD_TRY(dd_function_in(plan->choice.variant, plan->choice.ptx, context, plan->place.device, &function));
  for (size_t index = 0; index < joined_count; index++) DD_TRY(driver->order(joined[index], plan->stream));
  if (!plan->scratch_size) DD_TRY(queue(plan, function, &packed));
  else if (plan->call->settings->allocator) DD_TRY(queue_with_callers_scratch(plan, function, &packed));
  else DD_TRY(queue_with_drivers_scratch(plan, function, &packed));
  for (size_t index = 0; index < joined_count; index++) DD_TRY(driver->order(plan->stream, joined[index]));
  return DRYDOCK_OK;
}

/* The first failure is the one reported. */
static drydock_status leave_after(const dd_place *place, drydock_status status) {
  drydock_status left = place->driver->leave(&place->current);
  return status ? status : left;
}

static bool is_empty_grid(drydock_grid grid) { return !grid.x || !grid.y || !grid.z; }

static drydock_status make_plan(launch_plan *plan, const dd_call *call, drydock_grid grid, bool logs_misses) {
  const int64_t programs[3] = {grid.x, grid.y, grid.z};
  if ((grid.x | grid.y | grid.z) < 0)
    return dd_fail(DRYDOCK_ERROR_REFUSED, "%s: the grid (%" PRId64 ", %" PRId64 ", %" PRId64 ") is negative",
                   call->kernel->name, grid.x, grid.y, grid.z);
  plan->call = call;
  DD_TRY(dd_place_call(call, &plan->place));
  drydock_status status = dd_choose(call, &plan->place, &plan->choice);
  if (logs_misses && (status ? status == DRYDOCK_ERROR_REFUSED : plan->choice.variant->is_fallback))
    dd_log_miss(call, &plan->place, status ? NULL : plan->choice.variant);
  DD_TRY(status);
  return plan->place.device && !is_empty_grid(grid) ? check_grid(plan, programs) : DRYDOCK_OK;
}

drydock_status dd_rehearse(const dd_call *call, drydock_grid grid, const drydock_variant **variant,
                           const dd_device **device) {
  launch_plan plan;
  DD_TRY(make_plan(&plan, call, grid, false));
  *device = plan.place.device;
  *variant = plan.choice.variant;
  return DRYDOCK_OK;
}

drydock_status dd_launch(const dd_call *call, drydock_grid grid, void *stream, void *const *joined,
                         size_t joined_count) {
  if (call->settings->target)
    return dd_fail(DRYDOCK_ERROR_USAGE, "%s: a launch takes its target from the device; leave it unset",
                   call->kernel->name);
  launch_plan plan;
  plan.stream = stream;
  DD_TRY(make_plan(&plan, call, grid, call->kernel->bundle->miss_log));
  if (is_empty_grid(grid)) return DRYDOCK_OK;
  if (plan.place.current.device == plan.place.ordinal)
    return launch_in(&plan, &plan.place.current, joined, joined_count);
  dd_context primary;
  DD_TRY(plan.place.driver->enter(plan.place.ordinal, &primary));
  return leave_after(&plan.place, launch_in(&plan, &primary, joined, joined_count));
}

drydock_status drydock_launch(const drydock_kernel *kernel, drydock_grid grid, const drydock_arg *args,
                              size_t arg_count, void *stream, const drydock_settings *settings) {
  dd_call call;
  DD_TRY(dd_read_call(&call, kernel, args, arg_count, settings));
  return dd_launch(&call, grid, stream, NULL, 0);
}

static drydock_status preload_in(const drydock_kernel *kernel, const dd_place *place, const dd_context *context) {
  bool ptx = dd_needs_ptx(kernel, place), served = false;
  for (const dd_group *group = kernel->groups; group < kernel->groups + kernel->group_count; group++) {
    if (!dd_group_serves(group, place, NULL, ptx)) continue;
    served = true;
    for (const drydock_variant *variant = group->variants; variant < group->variants + group->count; variant++) {
      bool fits = (uint64_t)variant->record->shared + variant->record->static_shared <= place->device->max_shared;
      void *function;
      if (fits && dd_driver_loads(variant, place, ptx))
        DD_TRY(dd_function_in(variant, ptx, context, place->device, &function));
    }
  }
  return served ? DRYDOCK_OK : dd_refuse_target(kernel, place, NULL);
}

drydock_status drydock_preload(const drydock_kernel *kernel, int device) {
  if (!kernel) return dd_fail(DRYDOCK_ERROR_USAGE, "drydock_preload was given a null pointer");
  dd_place place;
  DD_TRY(dd_start_backend(kernel, &place.backend));
  place.driver = dd_driver_of(place.backend);
  DD_TRY(place.driver->current(&place.current));
  place.ordinal = device != -1 ? device : place.current.device >= 0 ? place.current.device : 0;
  DD_TRY(dd_device_at(place.backend, place.ordinal, &place.device));
  if (place.current.device == place.ordinal) return preload_in(kernel, &place, &place.current);
  dd_context primary;
  DD_TRY(place.driver->enter(place.ordinal, &primary));
  return leave_after(&place, preload_in(kernel, &place, &primary));
}
