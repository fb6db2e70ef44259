/* Launches a chosen variant in the right context, with its grid and scratch. */
#include "stencil.h"

#include <inttypes.h>

typedef struct {
  const dd_call *call;
  dd_place place;
  dd_choice choice;
  drydock_grid grid;
  uint64_t scratch_size;
  void *stream;
} launch_plan;

static drydock_status check_grid(launch_plan *plan, const int64_t programs[3]) {
  const dd_variant *record = plan->choice.variant->record;
  const dd_device *device = plan->place.device;
  const char *name = plan->call->kernel->name;
  plan->scratch_size = record->scratch_per_program;
  for (int axis = 0; axis < 3; axis++) {
    uint32_t most = dd_most_programs(record, device, axis);
    if (programs[axis] > most)
      return dd_fail(DRYDOCK_ERROR_REFUSED,
                     "%s: grid[%d] is %" PRId64 ", and %s takes at most %u. Use larger blocks or "
                     "another axis.",
                     name, axis, programs[axis], device->name, most);
    if (__builtin_mul_overflow(plan->scratch_size, (uint64_t)programs[axis], &plan->scratch_size) ||
        plan->scratch_size > INT64_MAX)
      return dd_fail(DRYDOCK_ERROR_REFUSED, "%s: the scratch memory for this grid overflows. Use a smaller grid.",
                     name);
  }
  return DRYDOCK_OK;
}

static drydock_status queue(const launch_plan *plan, const dd_module *module, dd_packed *packed) {
  return dd_queue(module, &plan->grid, plan->stream, packed->params, NULL);
}

static drydock_status queue_with_callers_scratch(const launch_plan *plan, const dd_module *module, dd_packed *packed) {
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
          : queue(plan, module, packed);
  if (allocator->release) allocator->release(allocator->user, packed->scratch, plan->stream);
  return status;
}

/* Allocated and freed in stream order, so concurrent streams never share it and a graph can hold it. */
static drydock_status queue_with_drivers_scratch(const launch_plan *plan, const dd_module *module, dd_packed *packed) {
  enum { DRIVER_ALIGNMENT = 256 };
  const dd_driver *driver = plan->place.driver;
  uint64_t alignment = plan->choice.variant->record->scratch_alignment, allocation;
  drydock_status status =
      driver->allocate(plan->scratch_size + (alignment > DRIVER_ALIGNMENT ? alignment : 0), plan->stream, &allocation);
  if (status)
    return dd_fail(status,
                   "%s: the driver did not give %" PRIu64 " bytes of scratch: %s. Free some, or give an allocator.",
                   plan->call->kernel->name, plan->scratch_size, drydock_last_error());
  packed->scratch = (allocation + alignment - 1) & ~(alignment - 1);
  status = queue(plan, module, packed);
  return DD_FINALLY(status, driver->release(allocation, plan->stream));
}

static drydock_status pack_and_load(const launch_plan *plan, const dd_context *context, uintptr_t options_name,
                                    dd_packed *packed, const dd_module **module) {
  const dd_call *call = plan->call;
  DD_TRY(dd_pack(&plan->choice, packed));
  DD_TRY(dd_module_in(plan->choice.variant, plan->choice.ptx, context, plan->place.device, module));
  /* The log of misses tells calls apart more finely than a shortcut does. */
  bool is_logged = call->kernel->bundle->miss_log && plan->choice.variant->is_fallback;
  if (plan->place.current.device == plan->place.ordinal && !is_logged && dd_can_launch_directly(*module, call))
    dd_keep_shortcut(call, options_name, *module);
  return DRYDOCK_OK;
}

static drydock_status launch_in(const launch_plan *plan, const dd_context *context, void *const *joined,
                                size_t joined_count) {
  const dd_module *module;
  dd_packed packed;
  DD_TRY(pack_and_load(plan, context, 0, &packed, &module));
  DD_TRY(dd_join(&plan->place, plan->stream, joined, joined_count));
  drydock_status status = !plan->scratch_size               ? queue(plan, module, &packed)
                          : plan->call->settings->allocator ? queue_with_callers_scratch(plan, module, &packed)
                                                            : queue_with_drivers_scratch(plan, module, &packed);
  return dd_part(&plan->place, plan->stream, joined, joined_count, status);
}

static drydock_status make_plan(launch_plan *plan, const dd_call *call, drydock_grid grid, bool logs_misses) {
  const int64_t programs[3] = {grid.x, grid.y, grid.z};
  if ((grid.x | grid.y | grid.z) < 0)
    return dd_fail(DRYDOCK_ERROR_REFUSED, "%s: the grid (%" PRId64 ", %" PRId64 ", %" PRId64 ") is negative",
                   call->kernel->name, grid.x, grid.y, grid.z);
  plan->call = call;
  plan->grid = grid;
  DD_TRY(dd_place_call(call, &plan->place));
  drydock_status status = dd_choose(call, &plan->place, &plan->choice);
  if (logs_misses && (status ? status == DRYDOCK_ERROR_REFUSED : plan->choice.variant->is_fallback))
    dd_log_miss(call, &plan->place, status ? NULL : plan->choice.variant);
  DD_TRY(status);
  return plan->place.device && !dd_grid_is_empty(grid) ? check_grid(plan, programs) : DRYDOCK_OK;
}

drydock_status dd_rehearse(const dd_call *call, drydock_grid grid, const drydock_variant **variant,
                           const dd_device **device) {
  launch_plan plan;
  DD_TRY(make_plan(&plan, call, grid, false));
  *device = plan.place.device;
  *variant = plan.choice.variant;
  return DRYDOCK_OK;
}

drydock_status dd_prepare(const dd_call *call, uintptr_t options_name, drydock_grid grid, const dd_module **module,
                          bool *is_direct) {
  launch_plan plan;
  dd_packed packed;
  DD_TRY(make_plan(&plan, call, grid, call->kernel->bundle->miss_log));
  DD_TRY(pack_and_load(&plan, &plan.place.current, options_name, &packed, module));
  *is_direct = dd_can_launch_directly(*module, call);
  return DRYDOCK_OK;
}

/* Apart, since its frame spans several pages. */
static __attribute__((noinline)) drydock_status launch_in_full(const dd_call *call, const drydock_grid *grid,
                                                               void *stream, void *const *joined, size_t joined_count) {
  if (call->settings->target)
    return dd_fail(DRYDOCK_ERROR_USAGE, "%s: a launch takes its target from the device; leave it unset",
                   call->kernel->name);
  launch_plan plan;
  plan.stream = stream;
  DD_TRY(make_plan(&plan, call, *grid, call->kernel->bundle->miss_log));
  if (dd_grid_is_empty(*grid)) return DRYDOCK_OK;
  dd_context context;
  DD_TRY(dd_enter(&plan.place, &context));
  return dd_leave(&plan.place, launch_in(&plan, &context, joined, joined_count));
}

DD_INLINE drydock_status launch_by_any_way(const dd_call *call, const drydock_grid *grid, void *stream,
                                           void *const *joined, size_t joined_count) {
  const dd_module *module = joined_count || call->settings->target ? NULL : dd_find_shortcut(call, 0, NULL, 0);
  if (__builtin_expect(module && dd_grid_fits(module, grid), 1))
    return dd_launch_directly(module, call->args, grid, stream);
  return launch_in_full(call, grid, stream, joined, joined_count);
}

DD_HOT drydock_status dd_launch(const dd_call *call, drydock_grid grid, void *stream, void *const *joined,
                                size_t joined_count) {
  return launch_by_any_way(call, &grid, stream, joined, joined_count);
}

DD_HOT drydock_status drydock_launch(const drydock_kernel *kernel, drydock_grid grid, const drydock_arg *args,
                                     size_t arg_count, void *stream, const drydock_settings *settings) {
  dd_call call;
  DD_TRY(dd_read_call(&call, kernel, args, arg_count, settings));
  return launch_by_any_way(&call, &grid, stream, NULL, 0);
}

static drydock_status preload_in(const drydock_kernel *kernel, const dd_place *place, const dd_context *context) {
  bool ptx = dd_needs_ptx(kernel, place), served = false;
  for (const dd_group *group = kernel->groups; group < kernel->groups + kernel->group_count; group++) {
    if (!dd_group_serves(group, place, NULL, ptx)) continue;
    served = true;
    for (const drydock_variant *variant = group->variants; variant < group->variants + group->count; variant++) {
      bool fits = (uint64_t)variant->record->shared + variant->record->static_shared <= place->device->max_shared;
      const dd_module *module;
      if (fits && dd_driver_loads(variant, place, ptx))
        DD_TRY(dd_module_in(variant, ptx, context, place->device, &module));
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
  dd_context context;
  DD_TRY(dd_enter(&place, &context));
  return dd_leave(&place, preload_in(kernel, &place, &context));
}
