/* Allocates, copies and locates memory, for a host that has no driver of its own. */
#include "call.h"

#include <inttypes.h>

static bool is_on_device(const drydock_arg *pointer) {
  return pointer->memory == DRYDOCK_MEMORY_CUDA || pointer->memory == DRYDOCK_MEMORY_HIP;
}

static drydock_device device_of_pointer(const drydock_arg *pointer) {
  return (drydock_device){pointer->memory == DRYDOCK_MEMORY_HIP ? DRYDOCK_HIP : DRYDOCK_CUDA, pointer->device};
}

drydock_status drydock_locate(uint32_t backends, drydock_arg *pointer, uint64_t *address) {
  DD_REQUIRE_POINTERS(pointer);
  if (pointer->kind != DRYDOCK_POINTER) return dd_fail(DRYDOCK_ERROR_USAGE, "drydock_locate was given no pointer");
  int backend, device;
  DD_TRY(dd_start_one_of(backends, &backend));
  DD_TRY(dd_driver_of(backend)->pointer_device(pointer->as.u, &device));
  pointer->device = device >= 0 ? (uint16_t)device : 0;
  pointer->memory = device >= 0            ? (uint8_t)(DRYDOCK_MEMORY_CUDA + backend)
                    : device == DD_ON_HOST ? DRYDOCK_MEMORY_HOST
                                           : DRYDOCK_MEMORY_UNKNOWN;
  if (!address) return DRYDOCK_OK;
  *address = pointer->as.u;
  return device == DD_ON_ANY_DEVICE ? dd_driver_of(backend)->device_address(address) : DRYDOCK_OK;
}

/* The capture mode is relaxed, or the allocation would spoil another thread's capture. */
static drydock_status allocate_relaxed(const dd_device_context *gpu, uint64_t bytes, uint64_t *address) {
  int mode;
  DD_TRY(gpu->driver->relax_capture_mode(&mode));
  drydock_status status = gpu->driver->allocate(bytes, address);
  gpu->driver->restore_capture_mode(mode);
  if (!status) return DRYDOCK_OK;
  return dd_fail(status, "%s did not give %" PRIu64 " bytes: %s. Free some GPU memory.", gpu->device->name, bytes,
                 drydock_last_error());
}

drydock_status drydock_allocate(drydock_device device, uint64_t bytes, drydock_arg *buffer) {
  DD_REQUIRE_POINTERS(buffer);
  *buffer = drydock_pointer(0, DRYDOCK_U8);
  dd_device_context gpu;
  dd_context context;
  uint64_t address = 0;
  DD_TRY(dd_enter_device(device, &gpu, &context));
  drydock_status status = bytes ? allocate_relaxed(&gpu, bytes, &address) : DRYDOCK_OK;
  if (status) return dd_pop_context(&gpu, status);
  if ((status = dd_pop_context(&gpu, status))) return dd_free_memory(gpu.driver, &context, address), status;
  *buffer = drydock_buffer(address, DRYDOCK_U8, bytes);
  buffer->memory = (uint8_t)(DRYDOCK_MEMORY_CUDA + gpu.backend);
  buffer->device = (uint16_t)gpu.ordinal;
  return DRYDOCK_OK;
}

drydock_status drydock_free(drydock_arg buffer) {
  if (buffer.kind == DRYDOCK_POINTER && !buffer.as.u) return DRYDOCK_OK;
  if (buffer.kind != DRYDOCK_POINTER || !is_on_device(&buffer))
    return dd_fail(DRYDOCK_ERROR_USAGE, "drydock_free takes a pointer as drydock_allocate gave it");
  dd_device_context gpu;
  dd_context context;
  DD_TRY(dd_enter_device(device_of_pointer(&buffer), &gpu, &context));
  dd_free_memory(gpu.driver, &context, buffer.as.u);
  return dd_pop_context(&gpu, DRYDOCK_OK);
}

/* `other` is the copy's other end, which may show the backend. */
static drydock_status check_end(drydock_arg *end, const drydock_arg *other, const char *name, uint64_t bytes) {
  if (end->kind != DRYDOCK_POINTER || !end->as.u || end->memory > DRYDOCK_MEMORY_HIP)
    return dd_fail(DRYDOCK_ERROR_USAGE, "the %s of a copy is null, or is no pointer", name);
  if (end->size && end->size < bytes)
    return dd_fail(DRYDOCK_ERROR_REFUSED, "a copy of %" PRIu64 " bytes has a %s of %" PRIu64 ". Give it enough.", bytes,
                   name, end->size);
  if (end->memory != DRYDOCK_MEMORY_UNKNOWN) return DRYDOCK_OK;
  return drydock_locate(is_on_device(other) ? device_of_pointer(other).backend : DRYDOCK_CUDA | DRYDOCK_HIP, end, NULL);
}

static drydock_status copy_in(const dd_device_context *gpu, const drydock_arg *to, const drydock_arg *from,
                              uint64_t bytes, void *stream) {
  const dd_driver *driver = gpu->driver;
  if (is_on_device(to) && is_on_device(from)) return driver->copy_on_device(to->as.u, from->as.u, bytes, stream);
  int is_capturing;
  DD_TRY(drydock_is_capturing(dd_public_device(gpu), stream, &is_capturing));
  if (is_capturing)
    return dd_fail(DRYDOCK_ERROR_REFUSED, "a copy with the host waits, which a capture cannot. Make it outside.");
  DD_TRY(is_on_device(to) ? driver->copy_to_device(to->as.u, (const void *)(uintptr_t)from->as.u, bytes, stream)
                          : driver->copy_to_host((void *)(uintptr_t)to->as.u, from->as.u, bytes, stream));
  return driver->synchronize(stream);
}

drydock_status drydock_copy(drydock_arg to, drydock_arg from, uint64_t bytes, void *stream) {
  if (!bytes) return DRYDOCK_OK;
  DD_TRY(check_end(&to, &from, "destination", bytes));
  DD_TRY(check_end(&from, &to, "source", bytes));
  if (is_on_device(&to) ? is_on_device(&from) && (from.memory != to.memory || from.device != to.device)
                        : !is_on_device(&from))
    return dd_fail(DRYDOCK_ERROR_REFUSED,
                   "a copy must be to, from or within one device. Go between two through the host.");
  dd_device_context gpu;
  dd_context context;
  DD_TRY(dd_enter_device(device_of_pointer(is_on_device(&to) ? &to : &from), &gpu, &context));
  return dd_pop_context(&gpu, copy_in(&gpu, &to, &from, bytes, stream));
}
