/* The part of the CUDA driver API that the runtime uses. A test holds it against cuda.h. */
#ifndef DD_CUDA_API_H
#define DD_CUDA_API_H

#include <stddef.h>
#include <stdint.h>

/* Each is cuda.h's constant of the same name, without the prefix "DD_". */
#define DD_CUDA_CONSTANTS(X)                                     \
  X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)                        \
  X(CUDA_ERROR_NOT_INITIALIZED, 3)                               \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                 \
  X(CU_CLUSTER_SCHEDULING_POLICY_SPREAD, 1)                      \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)            \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)            \
  X(CU_DEVICE_ATTRIBUTE_INTEGRATED, 18)                          \
  X(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 38)                       \
  X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5)                       \
  X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 6)                       \
  X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 7)                       \
  X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)   \
  X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39)      \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                \
  X(CU_EVENT_DISABLE_TIMING, 2)                                  \
  X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)          \
  X(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 14)     \
  X(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)                      \
  X(CU_FUNC_CACHE_PREFER_SHARED, 1)                              \
  X(CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC, 1)                    \
  X(CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 1)                   \
  X(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                    \
  X(CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, 5) \
  X(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 2)                          \
  X(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)    \
  X(CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, 1)                    \
  X(CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT, 2)                       \
  X(CU_MEMHOSTALLOC_DEVICEMAP, 2)                                \
  X(CU_MEMHOSTALLOC_PORTABLE, 1)                                 \
  X(CU_MEMORYTYPE_DEVICE, 2)                                     \
  X(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)                        \
  X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)                            \
  X(CU_MEM_LOCATION_TYPE_DEVICE, 1)                              \
  X(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)                      \
  X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                      \
  X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                          \
  X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                         \
  X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                           \
  X(CU_STREAM_NON_BLOCKING, 1)                                   \
  X(CU_TENSOR_MAP_DATA_TYPE_TFLOAT32, 11)                        \
  X(CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA, 1)        \
  X(CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0)                        \
  X(CU_TENSOR_MAP_INTERLEAVE_NONE, 0)                            \
  X(CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2)

#define DD_CUDA_ENUMERATOR(name, value) DD_##name = value,
enum { DD_CUDA_CONSTANTS(DD_CUDA_ENUMERATOR) };

typedef struct {
  uint32_t id;
  _Alignas(8) uint32_t value[16];
} dd_launch_attribute;

typedef struct {
  uint32_t grid[3], block[3], shared;
  void *stream;
  const dd_launch_attribute *attributes;
  uint32_t attribute_count;
} dd_launch_config;

typedef struct {
  int allocation_type, handle_types, location_type, device;
  uint64_t rest[9];
} dd_pool_properties;

typedef struct {
  void *function;
  uint32_t grid[3], block[3], shared;
  void **params, **extra;
  void *kernel, *context;
} dd_kernel_node;

typedef struct {
  uint8_t from_port, to_port, type, reserved[5];
} dd_graph_edge;

#define DD_CUDA_FUNCTIONS(X)                                                                                     \
  X(cuInit, unsigned)                                                                                            \
  X(cuGetErrorName, int, const char **)                                                                          \
  X(cuGetErrorString, int, const char **)                                                                        \
  X(cuDriverGetVersion, int *)                                                                                   \
  X(cuDeviceGet, int *, int)                                                                                     \
  X(cuDeviceGetName, char *, int, int)                                                                           \
  X(cuDeviceGetAttribute, int *, int, int)                                                                       \
  X(cuDeviceTotalMem_v2, size_t *, int)                                                                          \
  X(cuDevicePrimaryCtxGetState, int, unsigned *, int *)                                                          \
  X(cuDevicePrimaryCtxRetain, void **, int)                                                                      \
  X(cuDevicePrimaryCtxRelease_v2, int)                                                                           \
  X(cuCtxGetCurrent, void **)                                                                                    \
  X(cuCtxGetDevice, int *)                                                                                       \
  X(cuCtxGetId, void *, unsigned long long *)                                                                    \
  X(cuCtxSetCurrent, void *)                                                                                     \
  X(cuCtxSynchronize, void)                                                                                      \
  X(cuCtxPushCurrent_v2, void *)                                                                                 \
  X(cuCtxPopCurrent_v2, void **)                                                                                 \
  X(cuPointerGetAttribute, void *, int, uint64_t)                                                                \
  X(cuPointerGetAttributes, unsigned, int *, void **, uint64_t)                                                  \
  X(cuThreadExchangeStreamCaptureMode, int *)                                                                    \
  X(cuModuleLoadData, void **, const void *)                                                                     \
  X(cuModuleGetFunction, void **, void *, const char *)                                                          \
  X(cuModuleUnload, void *)                                                                                      \
  X(cuFuncGetAttribute, int *, int, void *)                                                                      \
  X(cuFuncSetAttribute, void *, int, int)                                                                        \
  X(cuFuncSetCacheConfig, void *, int)                                                                           \
  X(cuLaunchKernelEx, const dd_launch_config *, void *, void **, void **)                                        \
  X(cuMemPoolCreate, void **, const dd_pool_properties *)                                                        \
  X(cuMemPoolSetAttribute, void *, int, void *)                                                                  \
  X(cuMemPoolDestroy, void *)                                                                                    \
  X(cuMemAllocFromPoolAsync, uint64_t *, size_t, void *, void *)                                                 \
  X(cuMemFreeAsync, uint64_t, void *)                                                                            \
  X(cuMemAlloc_v2, uint64_t *, size_t)                                                                           \
  X(cuMemFree_v2, uint64_t)                                                                                      \
  X(cuMemHostAlloc, void **, size_t, unsigned)                                                                   \
  X(cuMemHostGetDevicePointer_v2, uint64_t *, void *, unsigned)                                                  \
  X(cuMemFreeHost, void *)                                                                                       \
  X(cuMemcpyHtoDAsync_v2, uint64_t, const void *, size_t, void *)                                                \
  X(cuMemcpyDtoHAsync_v2, void *, uint64_t, size_t, void *)                                                      \
  X(cuMemcpyDtoDAsync_v2, uint64_t, uint64_t, size_t, void *)                                                    \
  X(cuMemsetD8Async, uint64_t, unsigned char, size_t, void *)                                                    \
  X(cuEventSynchronize, void *)                                                                                  \
  X(cuEventCreate, void **, unsigned)                                                                            \
  X(cuEventRecord, void *, void *)                                                                               \
  X(cuEventDestroy_v2, void *)                                                                                   \
  X(cuStreamWaitEvent, void *, void *, unsigned)                                                                 \
  X(cuStreamSynchronize, void *)                                                                                 \
  X(cuStreamCreate, void **, unsigned)                                                                           \
  X(cuStreamDestroy_v2, void *)                                                                                  \
  X(cuStreamBeginCapture_v2, void *, int)                                                                        \
  X(cuStreamEndCapture, void *, void **)                                                                         \
  X(cuStreamGetCaptureInfo_v2, void *, int *, uint64_t *, void **, void **, size_t *)                            \
  X(cuStreamIsCapturing, void *, int *)                                                                          \
  X(cuGraphInstantiateWithFlags, void **, void *, unsigned long long)                                            \
  X(cuGraphCreate, void **, unsigned)                                                                            \
  X(cuGraphAddKernelNode_v2, void **, void *, void *const *, size_t, const dd_kernel_node *)                     \
  X(cuGraphKernelNodeSetAttribute, void *, unsigned, const void *)                                               \
  X(cuGraphExecKernelNodeSetParams_v2, void *, void *, const dd_kernel_node *)                                   \
  X(cuGraphLaunch, void *, void *)                                                                               \
  X(cuGraphDestroy, void *)                                                                                      \
  X(cuGraphExecDestroy, void *)                                                                                  \
  X(cuTensorMapEncodeTiled, void *, int, uint32_t, void *, const uint64_t *, const uint64_t *, const uint32_t *, \
    const uint32_t *, int, int, int, int)

/* A driver before CUDA 12.4 lacks the first, and one before 12.3 the second. */
#define DD_CUDA_OPTIONAL_FUNCTIONS(X)                       \
  X(cuFuncGetParamInfo, void *, size_t, size_t *, size_t *) \
  X(cuGraphAddDependencies_v2, void *, void *const *, void *const *, const dd_graph_edge *, size_t)

#endif
