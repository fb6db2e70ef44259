/* NVIDIA's driver, through libcuda.so.1. */
#include "driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define CUDA_FIELD(name, ...) int (*name)(__VA_ARGS__);
typedef struct {
  DD_CUDA_FUNCTIONS(CUDA_FIELD)
  DD_CUDA_OPTIONAL_FUNCTIONS(CUDA_FIELD)
} cuda_table;

static cuda_table cu;
static _Atomic bool cuda_started;
static int cuda_version;
static _Atomic(void *) primary_contexts[DD_MAX_DEVICES]; /* retained for the life of the process */

static DD_COLD drydock_status cuda_failed(drydock_status status, const char *call, int code) {
  const char *name = NULL, *meaning = NULL;
  cu.cuGetErrorName(code, &name);
  cu.cuGetErrorString(code, &meaning);
  return dd_fail(status, "%s failed with %s (%d): %s", call, name ? name : "an unknown error", code,
                 meaning ? meaning : "the driver has no description of it");
}

static inline drydock_status cuda_checked(const char *call, int code) {
  return code ? cuda_failed(DRYDOCK_ERROR_DRIVER, call, code) : DRYDOCK_OK;
}
#define CU(function, ...) cuda_checked(#function, cu.function(__VA_ARGS__))

static drydock_status cuda_start(void) {
#define CUDA_SYMBOL(name, ...) {#name, offsetof(cuda_table, name)},
  static const dd_symbol symbols[] = {DD_CUDA_FUNCTIONS(CUDA_SYMBOL)};
  static const dd_symbol optional[] = {DD_CUDA_OPTIONAL_FUNCTIONS(CUDA_SYMBOL)};
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return dd_fail(DRYDOCK_ERROR_NO_DRIVER, "no NVIDIA driver was found (%s). Launching needs a GPU and its driver.",
                   dlerror());
  const char *missing = dd_bind_symbols(library, symbols, sizeof symbols / sizeof *symbols, &cu);
  if (missing)
    return dd_fail(DRYDOCK_ERROR_NO_DRIVER, "the NVIDIA driver lacks %s. Install driver 525 (CUDA 12.0) or later.",
                   missing);
  for (size_t index = 0; index < sizeof optional / sizeof *optional; index++)
    dd_bind_symbols(library, &optional[index], 1, &cu);
  int code = cu.cuInit(0);
  if (!code) return CU(cuDriverGetVersion, &cuda_version);
  drydock_status status = cuda_failed(DRYDOCK_ERROR_NO_DRIVER, "cuInit", code);
  if (code != DD_CUDA_ERROR_NOT_INITIALIZED) return status;
  return dd_fail(status, "%s. Was this process forked from one that used CUDA? " DD_FORK_REMEDY, drydock_last_error());
}

static drydock_status cuda_describe(int ordinal, dd_device *device) {
  static const int attributes[] = {DD_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                                   DD_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                                   DD_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                                   DD_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
                                   DD_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
                                   DD_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
                                   DD_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                                   DD_CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE,
                                   DD_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR,
                                   DD_CU_DEVICE_ATTRIBUTE_INTEGRATED};
  enum { COUNT = sizeof attributes / sizeof *attributes };
  int handle, values[COUNT];
  size_t memory;
  DD_TRY(CU(cuDeviceGet, &handle, ordinal));
  DD_TRY(CU(cuDeviceGetName, device->name, (int)sizeof device->name - 1, handle));
  DD_TRY(CU(cuDeviceTotalMem_v2, &memory, handle));
  for (int index = 0; index < COUNT; index++)
    DD_TRY(CU(cuDeviceGetAttribute, &values[index], attributes[index], handle));
  device->capability = (uint32_t)(values[0] * 10 + values[1]);
  device->max_shared = (uint32_t)values[2];
  for (int axis = 0; axis < 3; axis++) device->max_grid[axis] = (uint32_t)values[3 + axis];
  device->multiprocessors = (uint32_t)values[6];
  device->l2_cache = (uint32_t)values[7];
  device->threads_per_multiprocessor = (uint32_t)values[8];
  device->is_integrated = values[9];
  device->memory = memory;
  device->driver_version = (uint32_t)cuda_version;
  snprintf(device->target, sizeof device->target, "sm_%u", device->capability);
  return DRYDOCK_OK;
}

static drydock_status cuda_pointer_device(uint64_t address, int *device) {
  int attributes[] = {DD_CU_POINTER_ATTRIBUTE_MEMORY_TYPE, DD_CU_POINTER_ATTRIBUTE_IS_MANAGED,
                      DD_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  int type = 0, managed = 0, ordinal = 0;
  void *answers[] = {&type, &managed, &ordinal};
  DD_TRY(CU(cuPointerGetAttributes, 3, attributes, answers, address));
  *device = !type ? DD_ON_HOST : managed || type != DD_CU_MEMORYTYPE_DEVICE ? DD_ON_ANY_DEVICE : ordinal;
  return DRYDOCK_OK;
}

static drydock_status cuda_device_address(uint64_t *address) {
  return CU(cuPointerGetAttribute, address, DD_CU_POINTER_ATTRIBUTE_DEVICE_POINTER, *address);
}

static drydock_status cuda_current_context(dd_context *context) {
  /* A context's device never changes, so one entry, keyed by id, saves a driver call on each launch. */
  static _Atomic uint64_t last_seen;
  void *handle;
  DD_TRY(CU(cuCtxGetCurrent, &handle));
  *context = (dd_context){0, -1};
  if (!handle) return DRYDOCK_OK;
  unsigned long long id;
  DD_TRY(CU(cuCtxGetId, handle, &id));
  context->id = id;
  uint64_t seen = atomic_load_explicit(&last_seen, memory_order_relaxed);
  if (seen >> 8 == id && (seen & 0xFF)) {
    context->device = (int)(seen & 0xFF) - 1;
    return DRYDOCK_OK;
  }
  DD_TRY(CU(cuCtxGetDevice, &context->device));
  if (!(id >> 56) && context->device < DD_MAX_DEVICES)
    atomic_store_explicit(&last_seen, id << 8 | (uint64_t)(context->device + 1), memory_order_relaxed);
  return DRYDOCK_OK;
}

static drydock_status cuda_push_context(int device, dd_context *context) {
  void *handle = atomic_load(&primary_contexts[device]);
  unsigned long long id;
  int code = handle ? cu.cuCtxGetId(handle, &id) : DD_CUDA_ERROR_CONTEXT_IS_DESTROYED;
  if (code == DD_CUDA_ERROR_CONTEXT_IS_DESTROYED) { /* the first use, or the first after a reset */
    int device_handle;
    DD_TRY(CU(cuDeviceGet, &device_handle, device));
    DD_TRY(CU(cuDevicePrimaryCtxRetain, &handle, device_handle));
    atomic_store(&primary_contexts[device], handle);
    code = cu.cuCtxGetId(handle, &id);
  }
  DD_TRY(cuda_checked("cuCtxGetId", code));
  *context = (dd_context){id, device};
  return CU(cuCtxPushCurrent_v2, handle);
}

static drydock_status cuda_pop_context(const dd_context *earlier) {
  (void)earlier;
  void *popped;
  return CU(cuCtxPopCurrent_v2, &popped);
}

static drydock_status cuda_context_handle(void **handle) { return CU(cuCtxGetCurrent, handle); }

static drydock_status cuda_set_context(void *handle) { return CU(cuCtxSetCurrent, handle); }

static drydock_status cuda_synchronize_context(void) { return cuda_checked("cuCtxSynchronize", cu.cuCtxSynchronize()); }

static drydock_status cuda_configure(const dd_variant *record, const dd_device *device, void *function) {
  enum { SHARED_WITHOUT_OPTING_IN = 48 * 1024, PORTABLE_CLUSTER = 8 };
  if ((uint64_t)record->shared + record->static_shared > SHARED_WITHOUT_OPTING_IN) {
    int static_shared;
    DD_TRY(CU(cuFuncSetCacheConfig, function, DD_CU_FUNC_CACHE_PREFER_SHARED));
    DD_TRY(CU(cuFuncGetAttribute, &static_shared, DD_CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function));
    DD_TRY(CU(cuFuncSetAttribute, function, DD_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
              (int)device->max_shared - static_shared));
  }
  if (record->cluster[0] * record->cluster[1] * record->cluster[2] > PORTABLE_CLUSTER)
    DD_TRY(CU(cuFuncSetAttribute, function, DD_CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
  return DRYDOCK_OK;
}

static uint32_t *add_attribute(dd_module *module, uint32_t id) {
  dd_launch_attribute *attribute = &module->attributes[module->attribute_count++];
  attribute->id = id;
  return attribute->value;
}

static void add_attributes(const dd_variant *record, dd_module *module) {
  if (record->flags & DRYDOCK_DEPENDENT_LAUNCH)
    *add_attribute(module, DD_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) = 1;
  if (record->flags & DRYDOCK_COOPERATIVE) *add_attribute(module, DD_CU_LAUNCH_ATTRIBUTE_COOPERATIVE) = 1;
  if ((record->cluster[0] | record->cluster[1] | record->cluster[2]) != 1) {
    memcpy(add_attribute(module, DD_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION), record->cluster, sizeof record->cluster);
    *add_attribute(module, DD_CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE) =
        DD_CU_CLUSTER_SCHEDULING_POLICY_SPREAD;
  }
}

/* A buffer is safe only if the driver confirms the offset and size of each parameter, which it can from CUDA 12.4. */
static bool cuda_takes_buffer(const dd_module *module) {
  if (!cu.cuFuncGetParamInfo) return false;
  for (const dd_move *move = module->moves; move < module->moves + module->move_count; move++) {
    size_t offset, size;
    if (cu.cuFuncGetParamInfo(module->function, move->param, &offset, &size) || offset != move->to ||
        size != move->size)
      return false;
  }
  return module->move_count;
}

static drydock_status cuda_load(const void *image, const dd_device *device, dd_module *module) {
  const dd_variant *record = module->variant->record;
  module->queue = cu.cuLaunchKernelEx;
  module->queue_name = "cuLaunchKernelEx";
  add_attributes(record, module);
  DD_TRY(CU(cuModuleLoadData, &module->module, image));
  drydock_status status =
      CU(cuModuleGetFunction, &module->function, module->module, module->variant->kernel->strings + record->symbol);
  if (!status) status = cuda_configure(record, device, module->function);
  if (status) cu.cuModuleUnload(module->module);
  else module->takes_buffer = cuda_takes_buffer(module);
  return status;
}

static bool cuda_context_is(void *handle, uint64_t id) {
  unsigned long long found;
  return handle && !cu.cuCtxGetId(handle, &found) && found == id;
}

/* The object's context may be gone and its address reused, so only handles known to be alive are touched. */
static void cuda_destroy_in(const dd_context *context, int (*destroy)(void *), void *object) {
  void *handle = NULL;
  if (!cu.cuCtxGetCurrent(&handle) && cuda_context_is(handle, context->id)) {
    destroy(object);
    return;
  }
  int device, active = 0;
  unsigned flags;
  if (cu.cuDeviceGet(&device, context->device) || cu.cuDevicePrimaryCtxGetState(device, &flags, &active)) return;
  if (!active || cu.cuDevicePrimaryCtxRetain(&handle, device)) return;
  if (cuda_context_is(handle, context->id) && !cu.cuCtxPushCurrent_v2(handle)) {
    destroy(object);
    cu.cuCtxPopCurrent_v2(&handle);
  }
  cu.cuDevicePrimaryCtxRelease_v2(device);
}

static void cuda_unload(const dd_module *module) {
  cuda_destroy_in(&module->context, cu.cuModuleUnload, module->module);
}

static drydock_status cuda_relax_capture_mode(int *earlier) {
  *earlier = DD_CU_STREAM_CAPTURE_MODE_RELAXED;
  return CU(cuThreadExchangeStreamCaptureMode, earlier);
}

static void cuda_restore_capture_mode(int earlier) { cu.cuThreadExchangeStreamCaptureMode(&earlier); }

/* The default pool gives its memory back at each synchronise, so the next launch would map it anew. That pool's
 * settings are the host's, so scratch has a pool of its own. A pool belongs to its device, and outlives contexts. */
static DD_COLD drydock_status create_scratch_pool(int device, _Atomic(void *) *slot) {
  uint64_t kept_bytes = 64 << 20;
  dd_pool_properties properties = {DD_CU_MEM_ALLOCATION_TYPE_PINNED, 0, DD_CU_MEM_LOCATION_TYPE_DEVICE, device, {0}};
  void *pool, *none = NULL;
  DD_TRY(CU(cuMemPoolCreate, &pool, &properties));
  drydock_status status = CU(cuMemPoolSetAttribute, pool, DD_CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes);
  if (status || !atomic_compare_exchange_strong(slot, &none, pool)) cu.cuMemPoolDestroy(pool);
  return status;
}

static drydock_status cuda_malloc_async(int device, uint64_t size, void *stream, uint64_t *address) {
  static _Atomic(void *) pools[DD_MAX_DEVICES];
  if (!atomic_load(&pools[device])) {
    int mode;
    DD_TRY(cuda_relax_capture_mode(&mode));
    drydock_status status = create_scratch_pool(device, &pools[device]);
    cuda_restore_capture_mode(mode);
    DD_TRY(status);
  }
  return CU(cuMemAllocFromPoolAsync, address, size, atomic_load(&pools[device]), stream);
}

static drydock_status cuda_free_async(uint64_t address, void *stream) { return CU(cuMemFreeAsync, address, stream); }

static drydock_status cuda_allocated(const char *call, int code) {
  return code == DD_CUDA_ERROR_OUT_OF_MEMORY ? cuda_failed(DRYDOCK_ERROR_MEMORY, call, code) : cuda_checked(call, code);
}

static drydock_status cuda_allocate(uint64_t size, uint64_t *address) {
  return cuda_allocated("cuMemAlloc", cu.cuMemAlloc_v2(address, size));
}

static drydock_status cuda_allocate_pinned(uint64_t size, void **host, uint64_t *address) {
  void *memory;
  DD_TRY(cuda_allocated("cuMemHostAlloc",
                        cu.cuMemHostAlloc(&memory, size, DD_CU_MEMHOSTALLOC_PORTABLE | DD_CU_MEMHOSTALLOC_DEVICEMAP)));
  drydock_status status = CU(cuMemHostGetDevicePointer_v2, address, memory, 0);
  if (status) cu.cuMemFreeHost(memory);
  else *host = memory;
  return status;
}

static drydock_status cuda_copy_to_device(uint64_t to, const void *from, uint64_t size, void *stream) {
  return CU(cuMemcpyHtoDAsync_v2, to, from, size, stream);
}

static drydock_status cuda_copy_to_host(void *to, uint64_t from, uint64_t size, void *stream) {
  return CU(cuMemcpyDtoHAsync_v2, to, from, size, stream);
}

static drydock_status cuda_copy_on_device(uint64_t to, uint64_t from, uint64_t size, void *stream) {
  return CU(cuMemcpyDtoDAsync_v2, to, from, size, stream);
}

static drydock_status cuda_set_bytes(uint64_t to, uint8_t value, uint64_t size, void *stream) {
  return CU(cuMemsetD8Async, to, value, size, stream);
}

static drydock_status cuda_create_stream(void **stream) {
  return CU(cuStreamCreate, stream, DD_CU_STREAM_NON_BLOCKING);
}

static drydock_status cuda_create_event(void **event) { return CU(cuEventCreate, event, DD_CU_EVENT_DISABLE_TIMING); }

static drydock_status cuda_record_event(void *event, void *stream) { return CU(cuEventRecord, event, stream); }

static drydock_status cuda_stream_wait_event(void *stream, void *event) {
  return CU(cuStreamWaitEvent, stream, event, 0);
}

static drydock_status cuda_synchronize_event(void *event) { return CU(cuEventSynchronize, event); }

static int cuda_free(void *address) { return cu.cuMemFree_v2((uintptr_t)address); }

static int cuda_finish_event(void *event) { return cu.cuEventSynchronize(event), cu.cuEventDestroy_v2(event); }

static void cuda_destroy(const dd_context *context, dd_resource kind, void *handle) {
  int (*const destroyers[])(void *) = {[DD_DEVICE_MEMORY] = cuda_free,
                                       [DD_PINNED_MEMORY] = cu.cuMemFreeHost,
                                       [DD_STREAM] = cu.cuStreamDestroy_v2,
                                       [DD_EVENT] = cuda_finish_event,
                                       [DD_CAPTURED_EVENT] = cu.cuEventDestroy_v2,
                                       [DD_GRAPH] = cu.cuGraphDestroy,
                                       [DD_EXECUTABLE] = cu.cuGraphExecDestroy};
  int mode = DD_CU_STREAM_CAPTURE_MODE_RELAXED;
  if (cu.cuThreadExchangeStreamCaptureMode(&mode)) return;
  cuda_destroy_in(context, destroyers[kind], handle);
  cuda_restore_capture_mode(mode);
}

static drydock_status cuda_stream_wait_stream(void *before, void *after) {
  void *event;
  DD_TRY(cuda_create_event(&event));
  drydock_status status = CU(cuEventRecord, event, before);
  if (!status) status = CU(cuStreamWaitEvent, after, event, 0);
  cu.cuEventDestroy_v2(event);
  return status;
}

static drydock_status cuda_synchronize(void *stream) { return CU(cuStreamSynchronize, stream); }

/* The stream is non-blocking and the capture relaxed, so that other threads may go on using the default stream and
 * allocating. */
static drydock_status cuda_begin_capture(void **stream) {
  DD_TRY(cuda_create_stream(stream));
  drydock_status status = CU(cuStreamBeginCapture_v2, *stream, DD_CU_STREAM_CAPTURE_MODE_RELAXED);
  if (status) cu.cuStreamDestroy_v2(*stream);
  return status;
}

static drydock_status cuda_instantiate(void *graph, void **executable) {
  return CU(cuGraphInstantiateWithFlags, executable, graph, 0);
}

static drydock_status cuda_end_capture(void *stream, void **executable) {
  void *graph = NULL;
  int code = cu.cuStreamEndCapture(stream, &graph);
  drydock_status status = executable ? cuda_checked("cuStreamEndCapture", code) : DRYDOCK_OK;
  if (executable && !status) status = cuda_instantiate(graph, executable);
  if (graph) cu.cuGraphDestroy(graph);
  cu.cuStreamDestroy_v2(stream);
  return status;
}

static drydock_status cuda_is_capturing(void *stream, bool *capturing) {
  int state;
  DD_TRY(CU(cuStreamIsCapturing, stream, &state));
  *capturing = state;
  return DRYDOCK_OK;
}

static drydock_status cuda_capture_id(void *stream, uint64_t *id) {
  int state;
  return CU(cuStreamGetCaptureInfo_v2, stream, &state, id, NULL, NULL, NULL);
}

static drydock_status cuda_launch_graph(void *executable, void *stream) {
  return CU(cuGraphLaunch, executable, stream);
}

static drydock_status cuda_create_graph(void **graph) { return CU(cuGraphCreate, graph, 0); }

static dd_kernel_node kernel_node_of(const dd_module *module, const drydock_grid *grid, void **params) {
  return (dd_kernel_node){.function = module->function,
                          .grid = {(uint32_t)grid->x * module->cluster[0], (uint32_t)grid->y * module->cluster[1],
                                   (uint32_t)grid->z * module->cluster[2]},
                          .block = {module->threads, 1, 1},
                          .shared = module->shared,
                          .params = params};
}

/* In a graph, a dependent launch is a kind of edge. An older driver has only the plain kind, which is slower. */
static drydock_status cuda_append_node(void *graph, void **node, const dd_module *module, const drydock_grid *grid,
                                       void **params) {
  static const dd_graph_edge early = {
      DD_CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0, DD_CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC, {0}};
  void *previous = *node;
  bool starts_early =
      previous && module->variant->record->flags & DRYDOCK_DEPENDENT_LAUNCH && cu.cuGraphAddDependencies_v2;
  bool follows = previous && !starts_early;
  dd_kernel_node added = kernel_node_of(module, grid, params);
  DD_TRY(CU(cuGraphAddKernelNode_v2, node, graph, follows ? &previous : NULL, follows, &added));
  for (const dd_launch_attribute *attribute = module->attributes;
       attribute < module->attributes + module->attribute_count; attribute++) {
    if (attribute->id != DD_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      DD_TRY(CU(cuGraphKernelNodeSetAttribute, *node, attribute->id, attribute->value));
  }
  return starts_early ? CU(cuGraphAddDependencies_v2, graph, &previous, node, &early, 1) : DRYDOCK_OK;
}

static drydock_status cuda_update_node(void *executable, void *node, const dd_module *module, const drydock_grid *grid,
                                       void **params) {
  dd_kernel_node changed = kernel_node_of(module, grid, params);
  return CU(cuGraphExecKernelNodeSetParams_v2, executable, node, &changed);
}

/* Drivers up to CUDA 13.1 set a bit that lets the copy engine read past a small tensor's end. */
static void fix_small_tensor_map(const uint64_t *extents, const uint64_t *strides, uint32_t rank, uint32_t element_size,
                                 dd_tensor_map *encoded) {
  enum { LAST_FAULTY_DRIVER = 13010, SMALL = 128 * 1024 };
  if (cuda_version > LAST_FAULTY_DRIVER) return;
  double last_byte = 0; /* exact below the threshold, and cannot overflow above it */
  for (uint32_t axis = 0; axis < rank; axis++)
    last_byte += (double)(extents[axis] - 1) * (double)(axis ? strides[axis - 1] : element_size);
  if (last_byte + 1 < SMALL) encoded->words[1] &= ~(UINT64_C(1) << 21);
}

drydock_status dd_encode_tensor_map(const dd_map *map, const drydock_descriptor *descriptor, uint64_t address,
                                    dd_tensor_map *encoded) {
  static const uint32_t unit_strides[DRYDOCK_MAX_RANK] = {1, 1, 1, 1, 1};
  uint32_t rank = descriptor->rank, box[DRYDOCK_MAX_RANK] = {0};
  uint64_t extents[DRYDOCK_MAX_RANK] = {0}, strides[DRYDOCK_MAX_RANK] = {0};
  /* The driver counts from the innermost dimension, whose stride it does not take. */
  for (uint32_t axis = 0; axis < rank; axis++) {
    uint32_t outer = rank - 1 - axis;
    box[axis] = map->box[outer];
    extents[axis] = (uint64_t)descriptor->shape[outer];
    if (axis) strides[axis - 1] = (uint64_t)descriptor->strides[outer] * map->element_size;
  }
  if (map->flags & DD_FP4_PADDED) extents[0] *= 2;
  int type = descriptor->flags & DRYDOCK_ROUND_TO_TF32 ? DD_CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : map->element_type;
  int fill = descriptor->flags & DRYDOCK_PAD_WITH_NAN ? DD_CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA
                                                      : DD_CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
  DD_TRY(CU(cuTensorMapEncodeTiled, encoded, type, rank, (void *)(uintptr_t)address, extents, strides, box,
            unit_strides, DD_CU_TENSOR_MAP_INTERLEAVE_NONE, map->swizzle, DD_CU_TENSOR_MAP_L2_PROMOTION_L2_128B, fill));
  if (map->flags & DD_SMALL_TENSOR_FIX) fix_small_tensor_map(extents, strides, rank, map->element_size, encoded);
  return DRYDOCK_OK;
}

const dd_driver *dd_cuda_driver(void) {
  static const dd_driver driver = {.name = "CUDA",
                                   .started = &cuda_started,
                                   .context_id = &cu.cuCtxGetId,
                                   .create_graph = cuda_create_graph,
                                   .append_node = cuda_append_node,
                                   .instantiate = cuda_instantiate,
                                   .update_node = cuda_update_node,
                                   .captures_cooperative = true,
                                   DD_DRIVER_FUNCTIONS(cuda)};
  return &driver;
}
