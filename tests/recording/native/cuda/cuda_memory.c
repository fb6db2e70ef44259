/* Allocation, copies and pointer queries. */
#include <string.h>

#include "cuda_driver.h"

/* `out` points to a CUdeviceptr or to a host pointer. */
static CUresult allocate(struct context *context, enum memory_kind kind, size_t size, void *out) {
  uint64_t address;
  if (!out) return CUDA_ERROR_INVALID_VALUE;
  TRY(capture_refuse_unsafe());
  TRY(memory_allocate(context, kind, size, &address));
  memcpy(out, &address, sizeof address);
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
  ENTER_CONTEXT(WRITES);
  return allocate(context, DEVICE, size, address);
}

CUresult cuMemAllocHost_v2(void **address, size_t size) {
  ENTER_CONTEXT(WRITES);
  return allocate(context, PINNED, size, address);
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) {
  ENTER_CONTEXT(WRITES);
  if (flags & ~(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP)) return CUDA_ERROR_INVALID_VALUE;
  return allocate(context, PINNED, size, address);
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *host, unsigned flags) {
  ENTER_CONTEXT(READS);
  uint64_t found;
  TRY(address && !flags ? memory_mapped_address(host, &found) : INVALID_VALUE);
  *address = found;
  return CUDA_SUCCESS;
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
  ENTER_CONTEXT(WRITES);
  if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST) return CUDA_ERROR_INVALID_VALUE;
  return allocate(context, MANAGED, size, address);
}

CUresult cuMemHostRegister_v2(void *host, size_t size, unsigned flags) {
  ENTER_CONTEXT(WRITES);
  (void)flags;
  return memory_register(context, host, size);
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  ENTER_CONTEXT(WRITES);
  TRY(capture_refuse_unsafe());
  total_waits++;
  return memory_free(address, false);
}

CUresult cuMemFreeHost(void *address) {
  ENTER_CONTEXT(WRITES);
  TRY(capture_refuse_unsafe());
  total_waits++;
  return memory_free((uintptr_t)address, true);
}

CUresult cuMemAllocAsync(CUdeviceptr *out, size_t size, CUstream stream) {
  ENTER_CONTEXT(WRITES);
  uint64_t address;
  if (!out) return CUDA_ERROR_INVALID_VALUE;
  TRY(memory_allocate_async(context, size, stream, &address));
  *out = address;
  return CUDA_SUCCESS;
}

/* Only the settings of a pool are kept. Its memory is like any that is stream-ordered. */
static struct CUmemPoolHandle_st {
  bool is_live;
  int device;
  cuuint64_t threshold;
} pools[2 * MAX_DEVICES];

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *given) {
  ENTER(WRITES);
  TRY(capture_refuse_unsafe());
  CUmemPoolProps plain = {CU_MEM_ALLOCATION_TYPE_PINNED, .location = {CU_MEM_LOCATION_TYPE_DEVICE, given->location.id}};
  if (memcmp(given, &plain, sizeof plain) || given->location.id >= device_count) return CUDA_ERROR_INVALID_VALUE;
  for (*pool = pools; *pool < pools + COUNT(pools); ++*pool) {
    if ((*pool)->is_live) continue;
    **pool = (struct CUmemPoolHandle_st){true, given->location.id, 0};
    return CUDA_SUCCESS;
  }
  return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
  ENTER(WRITES);
  if (!pool->is_live || attribute != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) return CUDA_ERROR_INVALID_VALUE;
  memcpy(&pool->threshold, value, sizeof pool->threshold);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  ENTER(WRITES);
  if (!pool->is_live) return CUDA_ERROR_INVALID_VALUE;
  *pool = (struct CUmemPoolHandle_st){0};
  return CUDA_SUCCESS;
}

long recording_pool_threshold(int device) {
  long bytes = 0;
  for (size_t i = 0; i < COUNT(pools); i++) bytes += pools[i].device == device ? (long)pools[i].threshold : 0;
  return bytes;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *out, size_t size, CUmemoryPool pool, CUstream stream) {
  ENTER_CONTEXT(WRITES);
  uint64_t address;
  if (!out || !pool->is_live || pool->device != context->device) return CUDA_ERROR_INVALID_VALUE;
  TRY(memory_allocate_async(context, size, stream, &address));
  *out = address;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  ENTER_CONTEXT(WRITES);
  return memory_free_async(context, address, stream);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
  ENTER_CONTEXT(WRITES);
  return copy_now((struct copy){TO_DEVICE, to, (uintptr_t)from, size});
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  ENTER_CONTEXT(WRITES);
  return copy_queue((struct copy){TO_DEVICE, to, (uintptr_t)from, size}, stream, context);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
  ENTER_CONTEXT(WRITES);
  return copy_now((struct copy){TO_HOST, (uintptr_t)to, from, size});
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  ENTER_CONTEXT(WRITES);
  return copy_queue((struct copy){TO_HOST, (uintptr_t)to, from, size}, stream, context);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  ENTER_CONTEXT(WRITES);
  return copy_queue((struct copy){ON_DEVICE, to, from, size}, stream, context);
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t size) {
  ENTER_CONTEXT(WRITES);
  return copy_now((struct copy){SET, to, value, size});
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream) {
  ENTER_CONTEXT(WRITES);
  return copy_queue((struct copy){SET, to, value, size}, stream, context);
}

struct answer {
  uint64_t value;
  size_t size; /* 0 for an unknown attribute */
  CUresult status;
};

/* When the status is an error, the value is the default that cuPointerGetAttributes gives instead. */
static struct answer answer(CUpointer_attribute attribute, CUdeviceptr address) {
  struct region region = {.device = CU_DEVICE_INVALID};
  struct context *context;
  bool known = memory_find(address, &region), on_host = region.kind == PINNED || region.kind == REGISTERED;
  bool shared = on_host || region.kind == MANAGED;
  CUresult status = known ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  switch (attribute) {
  case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
    /* It is the address as kernels of the current context see it, and there is no peer access. */
    if (need_context(&context)) return (struct answer){0, 8, need_context(&context)};
    if (!shared && region.device != context->device) return (struct answer){0, 8, CUDA_ERROR_INVALID_VALUE};
    return (struct answer){memory_device_address(&region, address), 8, status};
  case CU_POINTER_ATTRIBUTE_HOST_POINTER:
    return (struct answer){shared ? address : 0, 8, shared ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE};
  case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
    if (!known) return (struct answer){0, 4, status};
    return (struct answer){on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE, 4, status};
  case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return (struct answer){region.device, 4, status};
  case CU_POINTER_ATTRIBUTE_IS_MANAGED: return (struct answer){region.kind == MANAGED, 4, status};
  case CU_POINTER_ATTRIBUTE_CONTEXT: return (struct answer){(uintptr_t)region.context, 8, status};
  case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return (struct answer){region.address, 8, status};
  case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return (struct answer){region.size, 8, status};
  default: return (struct answer){0, 0, CUDA_ERROR_INVALID_VALUE};
  }
}

CUresult cuPointerGetAttribute(void *out, CUpointer_attribute attribute, CUdeviceptr address) {
  ENTER(READS);
  struct answer found = answer(attribute, address);
  TRY(out ? found.status : CUDA_ERROR_INVALID_VALUE);
  memcpy(out, &found.value, found.size);
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **out, CUdeviceptr address) {
  ENTER(READS);
  if (!count || !attributes || !out) return CUDA_ERROR_INVALID_VALUE;
  for (unsigned i = 0; i < count; i++) {
    struct answer found = answer(attributes[i], address);
    if (!found.size || !out[i]) return CUDA_ERROR_INVALID_VALUE;
    memcpy(out[i], &found.value, found.size);
  }
  return CUDA_SUCCESS;
}
