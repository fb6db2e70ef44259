/* Gives launches their global scratch from the instance's own, so that a warm call asks the driver for none. */
#include "instance.h"

/* Returns where the launch's scratch starts, and moves `end` past it. Launches share scratch, except that a dependent
 * launch may start while the ones before it still run. The end is UINT64_MAX if it overflows. */
static uint64_t place_scratch(const dd_function_call *call, const dd_prepared_launch *prepared, uint64_t *end) {
  const dd_variant *record = prepared->module->variant->record;
  if (!(record->flags & DRYDOCK_DEPENDENT_LAUNCH)) *end = 0;
  if (!record->scratch_per_program) return 0;
  drydock_grid grid = dd_grid_of(call, prepared->launch);
  /* Preparing the launch showed that this fits in 63 bits. The padding lets any start be aligned. */
  uint64_t start = *end, size = record->scratch_per_program * (uint64_t)grid.x * (uint64_t)grid.y * (uint64_t)grid.z;
  if (__builtin_add_overflow(start, size + record->scratch_alignment, end)) *end = UINT64_MAX;
  return start;
}

uint64_t dd_scratch_needed(const drydock_instance *instance, const dd_function_call *call, uint32_t count) {
  uint64_t end = 0, needed = 0;
  for (uint32_t index = 0; index < count; index++) {
    place_scratch(call, &instance->prepared[index], &end);
    if (end > needed) needed = end;
  }
  return needed;
}

uint64_t dd_next_scratch(const drydock_instance *instance, const dd_function_call *call,
                         const dd_prepared_launch *prepared, uint64_t *end) {
  const dd_variant *record = prepared->module->variant->record;
  uint64_t start = instance->scratch.address + place_scratch(call, prepared, end),
           alignment = record->scratch_alignment;
  return record->scratch_per_program ? (start + alignment - 1) & ~(alignment - 1) : 0;
}

static uint64_t give_scratch(void *address, uint64_t size, uint64_t alignment, void *stream) {
  (void)size, (void)alignment, (void)stream;
  return *(const uint64_t *)address;
}

drydock_status dd_queue_with_scratch(const drydock_instance *instance, dd_function_call *call, uint32_t count,
                                     void *stream) {
  uint64_t end = 0, scratch;
  drydock_allocator allocator = {&scratch, give_scratch, NULL};
  drydock_status status = DRYDOCK_OK;
  call->settings.allocator = &allocator;
  for (uint32_t index = 0; index < count && !status; index++) {
    scratch = dd_next_scratch(instance, call, &instance->prepared[index], &end);
    status = dd_queue_steps(call, &instance->prepared[index], 1, stream);
  }
  call->settings.allocator = NULL;
  return status;
}
