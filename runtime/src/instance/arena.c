/* An instance's workspace and scratch, which grow on demand. */
#include "instance.h"

#include <inttypes.h>
#include <stdlib.h>

/* A capture must not wait, and a caller's graph may run at any time. Then the memory stays until the instance goes. */
static drydock_status give_up_memory(drydock_instance *instance, dd_arena *arena, bool is_capturing) {
  if (!arena->address) return DRYDOCK_OK;
  if (!is_capturing) {
    DD_TRY(dd_wait_for_calls(instance));
    dd_drop_graphs(instance);
  }
  if (is_capturing || arena->is_captured) {
    dd_retired_memory *retired = malloc(sizeof *retired);
    if (!retired) return dd_out_of_memory();
    *retired = (dd_retired_memory){arena->retired, arena->address};
    arena->retired = retired;
  } else {
    dd_free_memory(instance->driver, &instance->context, arena->address);
  }
  *arena = (dd_arena){.retired = arena->retired};
  return DRYDOCK_OK;
}

static drydock_status allocate_arena(const drydock_instance *instance, dd_arena *arena, uint64_t size) {
  int mode;
  uint64_t address;
  DD_TRY(instance->driver->relax_capture_mode(&mode));
  drydock_status status = instance->driver->allocate(size, &address);
  instance->driver->restore_capture_mode(mode);
  if (!status) arena->address = address, arena->size = size;
  return status;
}

/* It grows by half at least. So rising sizes seldom allocate, and all that is retired is at most twice what is not. */
drydock_status dd_grow_arena(drydock_instance *instance, dd_arena *arena, uint64_t size, bool is_capturing) {
  uint64_t ample = arena->size + arena->size / 2;
  DD_TRY(give_up_memory(instance, arena, is_capturing));
  drydock_status status = ample > size ? allocate_arena(instance, arena, ample) : DRYDOCK_ERROR_MEMORY;
  if (status == DRYDOCK_ERROR_MEMORY) status = allocate_arena(instance, arena, size);
  if (!status) return DRYDOCK_OK;
  return dd_fail(
      status, "%s: the driver did not give %" PRIu64 " bytes of %s: %s. Free some GPU memory, or pass smaller inputs.",
      instance->model->block.name, size, arena == &instance->workspace ? "workspace" : "scratch", drydock_last_error());
}

void dd_free_arena(const drydock_instance *instance, dd_arena *arena) {
  dd_free_memory(instance->driver, &instance->context, arena->address);
  for (dd_retired_memory *retired = arena->retired, *next; retired; retired = next) {
    next = retired->next;
    dd_free_memory(instance->driver, &instance->context, retired->address);
    free(retired);
  }
}
