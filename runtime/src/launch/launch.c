/* Launches a selected variant in the right context, with its grid and scratch. */
#include "launch.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
  const dd_call *call;
  dd_device_context gpu;
  dd_selection selection;
  drydock_grid grid;
  uint64_t scratch_size;
  void *stream;
} pending_launch;

static drydock_status check_grid(pending_launch *launch) {
  const int64_t programs[3] = {launch->grid.x, launch->grid.y, launch->grid.z};
  const dd_variant *record = launch->selection.variant->record;
  const dd_device *device = launch->gpu.device;
  const char *name = launch->call->kernel->name;
  launch->scratch_size = record->scratch_per_program;
  for (int axis = 0; axis < 3; axis++) {
    uint32_t max = dd_max_programs(record, device, axis);
    if (programs[axis] > max)
      return dd_fail(DRYDOCK_ERROR_REFUSED,
                     "%s: grid[%d] is %" PRId64 ", and %s takes at most %u. Use larger blocks or "
                     "another axis.",
                     name, axis, programs[axis], device->name, max);
    if (__builtin_mul_overflow(launch->scratch_size, (uint64_t)programs[axis], &launch->scratch_size) ||
        launch->scratch_size > INT64_MAX)
      return dd_fail(DRYDOCK_ERROR_REFUSED, "%s: the scratch memory for this grid overflows. Use a smaller grid.",
                     name);
  }
  return DRYDOCK_OK;
}

static _Thread_local bool is_queued; /* from the driver's launch until the call has succeeded, or someone has asked */

static drydock_status queue(const pending_launch *launch, const dd_module *module, dd_packed *packed) {
  DD_TRY(dd_queue(module, &launch->grid, launch->stream, packed->params, NULL));
  is_queued = true;
  return DRYDOCK_OK;
}

bool dd_failed_after_queueing(void) {
  bool was_queued = is_queued;
  is_queued = false;
  return was_queued;
}

static drydock_status queue_with_user_scratch(const pending_launch *launch, const dd_module *module,
                                              dd_packed *packed) {
  const drydock_allocator *allocator = launch->call->settings->allocator;
  const char *name = launch->call->kernel->name;
  uint64_t alignment = launch->selection.variant->record->scratch_alignment;
  if (!allocator->allocate) return dd_fail(DRYDOCK_ERROR_USAGE, "%s: the allocator has no allocate function", name);
  packed->scratch = allocator->allocate(allocator->user, launch->scratch_size, alignment, launch->stream);
  if (!packed->scratch)
    return dd_fail(DRYDOCK_ERROR_MEMORY, "%s: the allocator did not give %" PRIu64 " bytes of scratch", name,
                   launch->scratch_size);
  drydock_status status =
      packed->scratch % alignment
          ? dd_fail(DRYDOCK_ERROR_USAGE, "%s: the allocator's scratch is not aligned to %" PRIu64 " bytes", name,
                    alignment)
          : queue(launch, module, packed);
  if (allocator->release) allocator->release(allocator->user, packed->scratch, launch->stream);
  return status;
}

/* Scratch is allocated and freed in stream order, so streams never share it and a graph can hold it. */
static drydock_status queue_with_driver_scratch(const pending_launch *launch, const dd_module *module,
                                                dd_packed *packed) {
  enum { DRIVER_ALIGNMENT = 256 };
  const dd_driver *driver = launch->gpu.driver;
  uint64_t alignment = launch->selection.variant->record->scratch_alignment, allocation;
  drydock_status status =
      driver->malloc_async(launch->gpu.ordinal, launch->scratch_size + (alignment > DRIVER_ALIGNMENT ? alignment : 0),
                           launch->stream, &allocation);
  if (status)
    return dd_fail(status,
                   "%s: the driver did not give %" PRIu64 " bytes of scratch: %s. Free some, or give an allocator.",
                   launch->call->kernel->name, launch->scratch_size, drydock_last_error());
  packed->scratch = (allocation + alignment - 1) & ~(alignment - 1);
  status = queue(launch, module, packed);
  return DD_FINALLY(status, driver->free_async(allocation, launch->stream));
}

static drydock_status pack_and_load(const pending_launch *launch, const dd_context *context, uintptr_t options_id,
                                    dd_packed *packed, const dd_module **module) {
  const dd_call *call = launch->call;
  DD_TRY(dd_pack(&launch->selection, &launch->gpu, packed));
  const dd_loaded_variant *loaded;
  DD_TRY(dd_load_variant(launch->selection.variant, launch->selection.ptx, context, launch->gpu.device, &loaded));
  *module = loaded->module;
  /* The log of misses tells calls apart more finely than the dispatch cache does. */
  bool is_logged = call->kernel->bundle->miss_log && launch->selection.variant->is_fallback;
  if (launch->gpu.current.device == launch->gpu.ordinal && !is_logged && dd_can_launch_directly(*module, call))
    dd_cache_module(call, options_id, loaded);
  return DRYDOCK_OK;
}

static drydock_status launch_in(const pending_launch *launch, const dd_context *context) {
  const dd_module *module;
  dd_packed packed;
  DD_TRY(pack_and_load(launch, context, 0, &packed, &module));
  DD_TRY(dd_wait_for_streams(&launch->gpu, launch->stream, launch->call->settings));
  drydock_status status = !launch->scratch_size               ? queue(launch, module, &packed)
                          : launch->call->settings->allocator ? queue_with_user_scratch(launch, module, &packed)
                                                              : queue_with_driver_scratch(launch, module, &packed);
  return dd_signal_streams(&launch->gpu, launch->stream, launch->call->settings, status);
}

static drydock_status select_and_check(pending_launch *launch, const dd_call *call, drydock_grid grid,
                                       bool logs_misses) {

  if ((grid.x | grid.y | grid.z) < 0)
    return dd_fail(DRYDOCK_ERROR_REFUSED, "%s: the grid (%" PRId64 ", %" PRId64 ", %" PRId64 ") is negative",
                   call->kernel->name, grid.x, grid.y, grid.z);
  launch->call = call;
  launch->grid = grid;
  DD_TRY(dd_find_device_context(call, &launch->gpu));
  drydock_status status = dd_select(call, &launch->gpu, &launch->selection);
  if (logs_misses && (status ? status == DRYDOCK_ERROR_REFUSED : launch->selection.variant->is_fallback))
    dd_log_miss(call, &launch->gpu, status ? NULL : launch->selection.variant);
  DD_TRY(status);
  return launch->gpu.device && !dd_grid_is_empty(grid) ? check_grid(launch) : DRYDOCK_OK;
}

drydock_status dd_dry_run(const dd_call *call, drydock_grid grid, const drydock_variant **variant,
                          const dd_device **device) {
  pending_launch launch;
  DD_TRY(select_and_check(&launch, call, grid, false));
  *device = launch.gpu.device;
  *variant = launch.selection.variant;
  return DRYDOCK_OK;
}

drydock_status drydock_check_launch(const drydock_kernel *kernel, drydock_grid grid, const drydock_arg *args,
                                    size_t arg_count, const drydock_settings *settings, drydock_launch_info *info) {
  DD_REQUIRE_POINTERS(info);
  dd_call call;
  pending_launch launch;
  DD_TRY(dd_read_call(&call, kernel, args, arg_count, settings));
  DD_TRY(select_and_check(&launch, &call, grid, false));
  const drydock_variant *variant = launch.selection.variant;
  *info = (drydock_launch_info){.variant = (size_t)(variant - kernel->variants),
                                .device = dd_public_device(&launch.gpu),
                                .tuning_distance = dd_tuning_distance(&call, variant, launch.gpu.device)};
  return DRYDOCK_OK;
}

/* No launch follows a refusal, so this logs it. The launch logs any other miss. */
static __attribute__((noinline)) drydock_status select_in_full(const dd_call *call, const drydock_variant **variant) {
  dd_device_context gpu;
  dd_selection selection;
  DD_TRY(dd_find_device_context(call, &gpu));
  drydock_status status = dd_select(call, &gpu, &selection);
  if (status == DRYDOCK_ERROR_REFUSED && call->kernel->bundle->miss_log && gpu.device) dd_log_miss(call, &gpu, NULL);
  if (!status) *variant = selection.variant;
  return status;
}

DD_HOT drydock_status drydock_complete_args(const drydock_kernel *kernel, const drydock_arg *args, size_t arg_count,
                                            const drydock_settings *settings, drydock_arg *complete) {
  dd_call call;
  DD_TRY(dd_read_call(&call, kernel, args, arg_count, settings));
  DD_REQUIRE_POINTERS(complete || !kernel->counts[DD_ARGUMENTS]);
  const dd_module *module = call.settings->target ? NULL : dd_find_cached_module(&call, 0, NULL, 0);
  const drydock_variant *variant = module ? module->variant : NULL;
  if (!module) DD_TRY(select_in_full(&call, &variant));
  if (arg_count) memmove(complete, args, arg_count * sizeof *args);
  for (size_t index = 0, count = kernel->counts[DD_ARGUMENTS]; index < count; index++) {
    if (index >= arg_count || !args[index].kind) complete[index] = *dd_argument_for(&call, variant, index);
  }
  return DRYDOCK_OK;
}

drydock_status dd_prepare_launch(const dd_call *call, uintptr_t options_id, drydock_grid grid, const dd_module **module,
                                 bool *is_direct) {
  pending_launch launch;
  dd_packed packed;
  DD_TRY(select_and_check(&launch, call, grid, call->kernel->bundle->miss_log));
  DD_TRY(pack_and_load(&launch, &launch.gpu.current, options_id, &packed, module));
  *is_direct = dd_can_launch_directly(*module, call);
  return DRYDOCK_OK;
}

/* This is not inlined, since its stack frame spans several pages. */
static __attribute__((noinline)) drydock_status launch_in_full(const dd_call *call, const drydock_grid *grid,
                                                               void *stream) {
  if (call->settings->target)
    return dd_fail(DRYDOCK_ERROR_USAGE, "%s: a launch takes its target from the device; leave it unset",
                   call->kernel->name);
  pending_launch launch;
  launch.stream = stream;
  DD_TRY(select_and_check(&launch, call, *grid, call->kernel->bundle->miss_log));
  if (dd_grid_is_empty(*grid)) return DRYDOCK_OK;
  dd_context context;
  DD_TRY(dd_push_context(&launch.gpu, &context));
  DD_TRY(dd_pop_context(&launch.gpu, launch_in(&launch, &context)));
  is_queued = false;
  return DRYDOCK_OK;
}

DD_INLINE drydock_status dispatch(const dd_call *call, const drydock_grid *grid, void *stream) {
  const dd_module *module =
      call->settings->other_stream_count || call->settings->target ? NULL : dd_find_cached_module(call, 0, NULL, 0);
  if (__builtin_expect(module && dd_grid_fits(module, grid), 1))
    return dd_launch_directly(module, call->args, grid, stream);
  return launch_in_full(call, grid, stream);
}

DD_HOT drydock_status dd_launch(const dd_call *call, drydock_grid grid, void *stream) {
  return dispatch(call, &grid, stream);
}

DD_HOT drydock_status drydock_launch(const drydock_kernel *kernel, drydock_grid grid, const drydock_arg *args,
                                     size_t arg_count, void *stream, const drydock_settings *settings) {
  dd_call call;
  DD_TRY(dd_read_call(&call, kernel, args, arg_count, settings));
  return dispatch(&call, &grid, stream);
}
