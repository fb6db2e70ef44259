/* The part of HIP that the runtime uses. A test holds it against hip_runtime_api.h. */
#ifndef DD_HIP_API_H
#define DD_HIP_API_H

#include <stddef.h>
#include <stdint.h>

/* Each is HIP's constant of the same name, without the prefix "DD_". */
#define DD_HIP_CONSTANTS(X)                  \
  X(hipErrorInvalidValue, 1)                 \
  X(hipErrorNotInitialized, 3)               \
  X(hipErrorOutOfMemory, 2)                  \
  X(hipHostMallocCoherent, 0x40000000)       \
  X(hipHostMallocMapped, 2)                  \
  X(hipHostMallocPortable, 1)                \
  X(hipEventDisableTiming, 2)                \
  X(hipMemoryTypeDevice, 2)                  \
  X(hipMemoryTypeUnregistered, 0)            \
  X(hipStreamCaptureModeRelaxed, 2)          \
  X(hipStreamNonBlocking, 1)                 \
  X(HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9) \
  X(HIP_POINTER_ATTRIBUTE_DEVICE_POINTER, 3) \
  X(HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)

#define DD_HIP_ENUMERATOR(name, value) DD_##name = value,
enum { DD_HIP_CONSTANTS(DD_HIP_ENUMERATOR) };

/* hipDeviceProp_t as ROCm 6.0 froze it. */
typedef struct {
  char name[256];
  char before_memory[32];
  size_t totalGlobalMem;
  size_t sharedMemPerBlock;
  char before_grid[32];
  int maxGridSize[3];
  char before_count[40];
  int multiProcessorCount;
  int before_integrated, integrated;
  char before_cache[216];
  int l2CacheSize, before_threads, maxThreadsPerMultiProcessor;
  char before_arch[532];
  char gcnArchName[256];
  char rest[56];
} dd_hip_properties;

#define DD_HIP_LAUNCH void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *, void **
#define DD_HIP_FUNCTIONS(X)                                            \
  X(hipInit, unsigned)                                                 \
  X(hipGetLastError, void)                                             \
  X(hipGetDevice, int *)                                               \
  X(hipDeviceSynchronize, void)                                        \
  X(hipSetDevice, int)                                                 \
  X(hipGetDevicePropertiesR0600, dd_hip_properties *, int)             \
  X(hipPointerGetAttribute, void *, int, void *)                       \
  X(hipModuleLoadData, void **, const void *)                          \
  X(hipModuleGetFunction, void **, void *, const char *)               \
  X(hipModuleUnload, void *)                                           \
  X(hipModuleLaunchKernel, DD_HIP_LAUNCH, void **)                     \
  X(hipModuleLaunchCooperativeKernel, DD_HIP_LAUNCH)                   \
  X(hipMallocAsync, void **, size_t, void *)                           \
  X(hipFreeAsync, void *, void *)                                      \
  X(hipMalloc, void **, size_t)                                        \
  X(hipFree, void *)                                                   \
  X(hipHostMalloc, void **, size_t, unsigned)                          \
  X(hipHostGetDevicePointer, void **, void *, unsigned)                \
  X(hipHostFree, void *)                                               \
  X(hipMemcpyHtoDAsync, void *, const void *, size_t, void *)          \
  X(hipMemcpyDtoHAsync, void *, void *, size_t, void *)                \
  X(hipMemcpyDtoDAsync, void *, void *, size_t, void *)                \
  X(hipMemsetD8Async, void *, unsigned char, size_t, void *)           \
  X(hipEventSynchronize, void *)                                       \
  X(hipEventCreateWithFlags, void **, unsigned)                        \
  X(hipEventRecord, void *, void *)                                    \
  X(hipEventDestroy, void *)                                           \
  X(hipStreamWaitEvent, void *, void *, unsigned)                      \
  X(hipStreamSynchronize, void *)                                      \
  X(hipThreadExchangeStreamCaptureMode, int *)                         \
  X(hipStreamCreateWithFlags, void **, unsigned)                       \
  X(hipStreamDestroy, void *)                                          \
  X(hipStreamBeginCapture, void *, int)                                \
  X(hipStreamEndCapture, void *, void **)                              \
  X(hipStreamGetCaptureInfo, void *, int *, uint64_t *)                \
  X(hipStreamIsCapturing, void *, int *)                               \
  X(hipGraphInstantiateWithFlags, void **, void *, unsigned long long) \
  X(hipGraphLaunch, void *, void *)                                    \
  X(hipGraphDestroy, void *)                                           \
  X(hipGraphExecDestroy, void *)

#endif
