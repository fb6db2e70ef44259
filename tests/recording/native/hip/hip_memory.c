/* Allocation, copies and pointer queries. */
#include <string.h>

#include "hip_driver.h"

static int allocate(enum memory_kind kind, size_t size, hipStream_t stream, void **out) {
  uint64_t address = 0;
  if (!out) return hipErrorInvalidValue;
  if (kind == STREAM_ORDERED) {
    TRY(memory_allocate_async(device_context(), size, stream, &address));
  } else if (size) {
    TRY(capture_refuse_unsafe());
    TRY(memory_allocate(device_context(), kind, size, &address));
  }
  *out = (void *)(uintptr_t)address;
  return hipSuccess;
}

hipError_t hipMalloc(void **address, size_t size) {
  ENTER(WRITES);
  return finish(allocate(DEVICE, size, NULL, address));
}

hipError_t hipMallocAsync(void **address, size_t size, hipStream_t stream) {
  ENTER(WRITES);
  return finish(allocate(STREAM_ORDERED, size, stream, address));
}

hipError_t hipHostMalloc(void **address, size_t size, unsigned flags) {
  ENTER(WRITES);
  (void)flags;
  return finish(allocate(PINNED, size, NULL, address));
}

hipError_t hipHostRegister(void *host, size_t size, unsigned flags) {
  ENTER(WRITES);
  (void)flags;
  return finish(memory_register(device_context(), host, size));
}

hipError_t hipFree(void *address) {
  ENTER(WRITES);
  total_waits++;
  int refused = capture_refuse_unsafe();
  return finish(refused ? refused : memory_free((uintptr_t)address, false));
}

hipError_t hipFreeAsync(void *address, hipStream_t stream) {
  ENTER(WRITES);
  return finish(memory_free_async(device_context(), (uintptr_t)address, stream));
}

hipError_t hipHostFree(void *address) {
  ENTER(WRITES);
  total_waits++;
  int refused = capture_refuse_unsafe();
  return finish(refused ? refused : memory_free((uintptr_t)address, true));
}

hipError_t hipHostGetDevicePointer(void **address, void *host, unsigned flags) {
  ENTER(READS);
  REQUIRE(address && !flags, hipErrorInvalidValue);
  return finish(memory_mapped_address(host, (uint64_t *)address));
}

hipError_t hipMemcpyHtoD(hipDeviceptr_t to, const void *from, size_t size) {
  ENTER(WRITES);
  return finish(copy_now((struct copy){TO_DEVICE, (uintptr_t)to, (uintptr_t)from, size}));
}

hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, const void *from, size_t size, hipStream_t stream) {
  ENTER(WRITES);
  return finish(copy_queue((struct copy){TO_DEVICE, (uintptr_t)to, (uintptr_t)from, size}, stream, device_context()));
}

hipError_t hipMemcpyDtoH(void *to, hipDeviceptr_t from, size_t size) {
  ENTER(WRITES);
  return finish(copy_now((struct copy){TO_HOST, (uintptr_t)to, (uintptr_t)from, size}));
}

hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t size, hipStream_t stream) {
  ENTER(WRITES);
  return finish(copy_queue((struct copy){TO_HOST, (uintptr_t)to, (uintptr_t)from, size}, stream, device_context()));
}

hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t size, hipStream_t stream) {
  ENTER(WRITES);
  return finish(copy_queue((struct copy){ON_DEVICE, (uintptr_t)to, (uintptr_t)from, size}, stream, device_context()));
}

hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t size, hipStream_t stream) {
  ENTER(WRITES);
  return finish(copy_queue((struct copy){SET, (uintptr_t)to, value, size}, stream, device_context()));
}

hipError_t hipPointerGetAttribute(void *out, hipPointer_attribute attribute, hipDeviceptr_t address) {
  ENTER(READS);
  struct region region;
  REQUIRE(out && memory_find((uintptr_t)address, &region), hipErrorInvalidValue);
  switch (attribute) {
  case HIP_POINTER_ATTRIBUTE_DEVICE_POINTER:
    *(uint64_t *)out = memory_device_address(&region, (uintptr_t)address);
    return hipSuccess;
  case HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)out = region.device; return hipSuccess;
  case HIP_POINTER_ATTRIBUTE_IS_MANAGED: *(unsigned *)out = 0; return hipSuccess;
  case HIP_POINTER_ATTRIBUTE_MEMORY_TYPE:
    *(unsigned *)out = region.kind == PINNED || region.kind == REGISTERED ? hipMemoryTypeHost : hipMemoryTypeDevice;
    return hipSuccess;
  default: return finish(hipErrorInvalidValue);
  }
}
