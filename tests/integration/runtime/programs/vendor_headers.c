/* The runtime declares what it needs of each driver itself. This compiles only if the vendors' headers agree. */
#define __HIP_PLATFORM_AMD__
#include <cuda.h>
#include <hip/hip_runtime_api.h>

#include DLPACK_HEADER

#include "../../../../runtime/python/dlpack.h"
#include "base/dtypes.h"
#include "driver/cuda_api.h"
#include "driver/hip_api.h"

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours);
#define SAME_CONSTANT(name, value) _Static_assert((long)(name) == (value), #name);
#define SAME_FIELD(ours, our_field, theirs, their_field) SAME(offsetof(ours, our_field), offsetof(theirs, their_field))
#define IS_DECLARED(name, ...) _Static_assert(sizeof(&name), #name);

DD_CUDA_CONSTANTS(SAME_CONSTANT)
DD_CUDA_FUNCTIONS(IS_DECLARED)
DD_CUDA_OPTIONAL_FUNCTIONS(IS_DECLARED)
SAME(sizeof(dd_launch_attribute), sizeof(CUlaunchAttribute))
SAME(sizeof(dd_launch_config), sizeof(CUlaunchConfig))
SAME_FIELD(dd_launch_attribute, value, CUlaunchAttribute, value)
SAME_FIELD(dd_launch_config, block, CUlaunchConfig, blockDimX)
SAME_FIELD(dd_launch_config, shared, CUlaunchConfig, sharedMemBytes)
SAME_FIELD(dd_launch_config, stream, CUlaunchConfig, hStream)
SAME_FIELD(dd_launch_config, attributes, CUlaunchConfig, attrs)
SAME_FIELD(dd_launch_config, attribute_count, CUlaunchConfig, numAttrs)
SAME(sizeof(dd_kernel_node), sizeof(CUDA_KERNEL_NODE_PARAMS_v2))
SAME_FIELD(dd_kernel_node, block, CUDA_KERNEL_NODE_PARAMS_v2, blockDimX)
SAME_FIELD(dd_kernel_node, shared, CUDA_KERNEL_NODE_PARAMS_v2, sharedMemBytes)
SAME_FIELD(dd_kernel_node, params, CUDA_KERNEL_NODE_PARAMS_v2, kernelParams)
SAME(sizeof(dd_graph_edge), sizeof(CUgraphEdgeData))
SAME_FIELD(dd_graph_edge, type, CUgraphEdgeData, type)
SAME(sizeof(dd_pool_properties), sizeof(CUmemPoolProps))
SAME_FIELD(dd_pool_properties, location_type, CUmemPoolProps, location.type)
SAME_FIELD(dd_pool_properties, device, CUmemPoolProps, location.id)

/* A name that cuda.h redirects to a later version must be asked for by that version's name. */
#define SPELLING(name) #name
#define IS_CURRENT(name, ...) _Static_assert(sizeof #name == sizeof SPELLING(name), #name " has a later version");
DD_CUDA_FUNCTIONS(IS_CURRENT)
DD_CUDA_OPTIONAL_FUNCTIONS(IS_CURRENT)

DD_HIP_CONSTANTS(SAME_CONSTANT)
DD_HIP_FUNCTIONS(IS_DECLARED)
DD_HIP_FUNCTIONS(IS_CURRENT)
SAME(sizeof(dd_hip_properties), sizeof(hipDeviceProp_t))
SAME_FIELD(dd_hip_properties, sharedMemPerBlock, hipDeviceProp_t, sharedMemPerBlock)
SAME_FIELD(dd_hip_properties, maxGridSize, hipDeviceProp_t, maxGridSize)
SAME_FIELD(dd_hip_properties, multiProcessorCount, hipDeviceProp_t, multiProcessorCount)
SAME_FIELD(dd_hip_properties, totalGlobalMem, hipDeviceProp_t, totalGlobalMem)
SAME_FIELD(dd_hip_properties, integrated, hipDeviceProp_t, integrated)
SAME_FIELD(dd_hip_properties, l2CacheSize, hipDeviceProp_t, l2CacheSize)
SAME_FIELD(dd_hip_properties, maxThreadsPerMultiProcessor, hipDeviceProp_t, maxThreadsPerMultiProcessor)
SAME_FIELD(dd_hip_properties, gcnArchName, hipDeviceProp_t, gcnArchName)

SAME(sizeof(dl_tensor), sizeof(DLTensor))
SAME_FIELD(dl_tensor, device_type, DLTensor, device)
SAME_FIELD(dl_tensor, code, DLTensor, dtype)
SAME_FIELD(dl_tensor, shape, DLTensor, shape)
SAME_FIELD(dl_tensor, byte_offset, DLTensor, byte_offset)
SAME_FIELD(dl_versioned_tensor, deleter, DLManagedTensorVersioned, deleter)
SAME_FIELD(dl_versioned_tensor, flags, DLManagedTensorVersioned, flags)
SAME_FIELD(dl_versioned_tensor, tensor, DLManagedTensorVersioned, dl_tensor)
SAME_FIELD(dl_exchange, managed_tensor_from_py_object_no_sync, DLPackExchangeAPI, managed_tensor_from_py_object_no_sync)
SAME_FIELD(dl_exchange, dltensor_from_py_object_no_sync, DLPackExchangeAPI, dltensor_from_py_object_no_sync)
SAME_FIELD(dl_exchange, current_work_stream, DLPackExchangeAPI, current_work_stream)
SAME_FIELD(dl_exchange, prev_api, DLPackExchangeAPIHeader, prev_api)
SAME_FIELD(dl_exchange, managed_tensor_allocator, DLPackExchangeAPI, managed_tensor_allocator)
SAME_FIELD(dl_exchange, managed_tensor_to_py_object_no_sync, DLPackExchangeAPI, managed_tensor_to_py_object_no_sync)
SAME(DL_CUDA, kDLCUDA)
SAME(DL_CUDA_HOST, kDLCUDAHost)
SAME(DL_CUDA_MANAGED, kDLCUDAManaged)
SAME(DL_ROCM, kDLROCM)
SAME(DL_ROCM_HOST, kDLROCMHost)
#define DLPACK_CODE(constant, name, size, code) CODE_##constant = code,
enum { DD_DTYPES(DLPACK_CODE) };
SAME(CODE_BF16, kDLBfloat)
SAME(CODE_U1, kDLBool)
SAME(CODE_FP8E4NV, kDLFloat8_e4m3fn)
SAME(CODE_FP8E4B8, kDLFloat8_e4m3fnuz)
SAME(CODE_FP8E5, kDLFloat8_e5m2)
SAME(CODE_FP8E5B16, kDLFloat8_e5m2fnuz)
