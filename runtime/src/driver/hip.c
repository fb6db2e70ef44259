/* AMD's driver, through libamdhip64. HIP has a current device and no contexts, so each device counts as one context. */
#include "driver.h"
#include "hip_api.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define HIP_FIELD(name, ...) int (*name)(__VA_ARGS__);
typedef struct {
  DD_HIP_FUNCTIONS(HIP_FIELD)
  const char *(*hipGetErrorName)(int);
} hip_table;

static hip_table hip;
static _Atomic bool hip_started;

/* HIP keeps each failure as the thread's last error, so ours are cleared, or the host would report them. */
static inline int hip_cleared(int code) {
  if (code) hip.hipGetLastError();
  return code;
}
#define HIP_UNREPORTED(function, ...) hip_cleared(hip.function(__VA_ARGS__))

static DD_COLD drydock_status hip_failed(drydock_status status, const char *call, int code) {
  const char *name = hip.hipGetErrorName(hip_cleared(code));
  return dd_fail(status, "%s failed with %s (%d)", call, name ? name : "an unknown error", code);
}

static inline drydock_status hip_checked(const char *call, int code) {
  return code ? hip_failed(DRYDOCK_ERROR_DRIVER, call, code) : DRYDOCK_OK;
}
#define HIP(function, ...) hip_checked(#function, hip.function(__VA_ARGS__))

/* Array libraries call the default stream 1, as CUDA does. HIP before ROCm 6.2 would take that for an address. */
static inline void *hip_stream(void *stream) { return (uintptr_t)stream == 1 ? NULL : stream; }

/* The copy of HIP that the host has loaded is preferred, since its streams are invalid in any other copy. */
static void *open_hip(void) {
  static const char *const names[] = {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6",
                                      "/opt/rocm/lib/libamdhip64.so"};
  static const int modes[] = {RTLD_NOLOAD, 0};
  for (int mode = 0; mode < 2; mode++) {
    for (size_t index = 0; index < sizeof names / sizeof *names; index++) {
      void *library = dlopen(names[index], RTLD_NOW | RTLD_LOCAL | modes[mode]);
      if (library) return library;
    }
  }
  return NULL;
}

static drydock_status hip_start(void) {
#define HIP_SYMBOL(name, ...) {#name, offsetof(hip_table, name)},
  static const dd_symbol symbols[] = {DD_HIP_FUNCTIONS(HIP_SYMBOL) HIP_SYMBOL(hipGetErrorName, int)};
  void *library = open_hip();
  if (!library)
    return dd_fail(DRYDOCK_ERROR_NO_DRIVER,
                   "no AMD driver was found (libamdhip64.so). Launching needs a GPU and ROCm.");
  const char *missing = dd_bind_symbols(library, symbols, sizeof symbols / sizeof *symbols, &hip);
  if (missing) return dd_fail(DRYDOCK_ERROR_NO_DRIVER, "libamdhip64 lacks %s. Install ROCm 6.0 or later.", missing);
  int code = hip.hipInit(0);
  return code ? hip_failed(DRYDOCK_ERROR_NO_DRIVER, "hipInit", code) : DRYDOCK_OK;
}

static drydock_status hip_describe(int ordinal, dd_device *device) {
  dd_hip_properties properties;
  DD_TRY(HIP(hipGetDevicePropertiesR0600, &properties, ordinal));
  snprintf(device->name, sizeof device->name, "%.127s", properties.name);
  snprintf(device->target, sizeof device->target, "%.31s", properties.gcnArchName);
  device->target[strcspn(device->target, ":")] = 0; /* "gfx942:sramecc+:xnack-" */
  device->max_shared = (uint32_t)properties.sharedMemPerBlock;
  for (int axis = 0; axis < 3; axis++) device->max_grid[axis] = (uint32_t)properties.maxGridSize[axis];
  device->multiprocessors = (uint32_t)properties.multiProcessorCount;
  device->l2_cache = (uint32_t)properties.l2CacheSize;
  device->threads_per_multiprocessor = (uint32_t)properties.maxThreadsPerMultiProcessor;
  device->is_integrated = properties.integrated;
  device->memory = properties.totalGlobalMem;
  device->max_threads_per_axis = UINT32_MAX;
  return DRYDOCK_OK;
}

static drydock_status hip_pointer_device(uint64_t address, int *device) {
  int type = DD_hipMemoryTypeUnregistered;
  void *pointer = (void *)(uintptr_t)address;
  int code = HIP_UNREPORTED(hipPointerGetAttribute, &type, DD_HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, pointer);
  if (code != DD_hipErrorInvalidValue) DD_TRY(hip_checked("hipPointerGetAttribute", code));
  *device = code || type == DD_hipMemoryTypeUnregistered ? DD_ON_HOST : DD_ON_ANY_DEVICE;
  if (code || type != DD_hipMemoryTypeDevice) return DRYDOCK_OK;
  return HIP(hipPointerGetAttribute, device, DD_HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, pointer);
}

static drydock_status hip_device_address(uint64_t *address) {
  return HIP(hipPointerGetAttribute, address, DD_HIP_POINTER_ATTRIBUTE_DEVICE_POINTER, (void *)(uintptr_t)*address);
}

static drydock_status hip_current_context(dd_context *context) {
  DD_TRY(HIP(hipGetDevice, &context->device));
  context->id = (uint64_t)context->device;
  return DRYDOCK_OK;
}

static drydock_status hip_push_context(int device, dd_context *context) {
  *context = (dd_context){(uint64_t)device, device};
  return HIP(hipSetDevice, device);
}

static drydock_status hip_pop_context(const dd_context *earlier) { return HIP(hipSetDevice, earlier->device); }

static drydock_status hip_context_handle(void **handle) {
  int device;
  DD_TRY(HIP(hipGetDevice, &device));
  *handle = (void *)(intptr_t)device;
  return DRYDOCK_OK;
}

static drydock_status hip_set_context(void *handle) { return HIP(hipSetDevice, (int)(intptr_t)handle); }

static drydock_status hip_synchronize_context(void) {
  return hip_checked("hipDeviceSynchronize", hip.hipDeviceSynchronize());
}

static int hip_context_id(void *null, unsigned long long *id) {
  (void)null;
  /* In a forked child HIP itself would still answer, so this check must fail for it. */
  if (!atomic_load_explicit(&hip_started, memory_order_relaxed)) return DD_hipErrorNotInitialized;
  int device = 0, code = HIP_UNREPORTED(hipGetDevice, &device);
  *id = (unsigned long long)device;
  return code;
}

static int hip_queue(const dd_launch_config *config, void *function, void **params, void **extra) {
  return hip.hipModuleLaunchKernel(function, config->grid[0], config->grid[1], config->grid[2], config->block[0], 1, 1,
                                   config->shared, hip_stream(config->stream), params, extra);
}

static int hip_queue_cooperative(const dd_launch_config *config, void *function, void **params, void **extra) {
  (void)extra;
  return hip.hipModuleLaunchCooperativeKernel(function, config->grid[0], config->grid[1], config->grid[2],
                                              config->block[0], 1, 1, config->shared, hip_stream(config->stream),
                                              params);
}

static drydock_status hip_load(const void *image, const dd_device *device, dd_module *module) {
  const dd_variant *record = module->variant->record;
  (void)device;
  if ((record->cluster[0] | record->cluster[1] | record->cluster[2]) != 1)
    return dd_fail(DRYDOCK_ERROR_REFUSED, "clusters are not supported on AMD targets. Build with num_ctas=1.");
  bool is_cooperative = record->flags & DRYDOCK_COOPERATIVE;
  module->queue = is_cooperative ? hip_queue_cooperative : hip_queue;
  module->queue_name = is_cooperative ? "hipModuleLaunchCooperativeKernel" : "hipModuleLaunchKernel";
  DD_TRY(HIP(hipModuleLoadData, &module->module, image));
  drydock_status status =
      HIP(hipModuleGetFunction, &module->function, module->module, module->variant->kernel->strings + record->symbol);
  if (status) HIP_UNREPORTED(hipModuleUnload, module->module);
  return status;
}

static void hip_destroy_in(const dd_context *context, int (*destroy)(void *), void *object) {
  int earlier;
  if (HIP_UNREPORTED(hipGetDevice, &earlier) || HIP_UNREPORTED(hipSetDevice, context->device)) return;
  hip_cleared(destroy(object));
  HIP_UNREPORTED(hipSetDevice, earlier);
}

static void hip_unload(const dd_module *module) {
  hip_destroy_in(&module->context, hip.hipModuleUnload, module->module);
}

static drydock_status hip_malloc_async(int device, uint64_t size, void *stream, uint64_t *address) {
  (void)device;
  void *pointer;
  DD_TRY(HIP(hipMallocAsync, &pointer, size, hip_stream(stream)));
  *address = (uintptr_t)pointer;
  return DRYDOCK_OK;
}

static drydock_status hip_free_async(uint64_t address, void *stream) {
  return HIP(hipFreeAsync, (void *)(uintptr_t)address, hip_stream(stream));
}

static inline void *hip_pointer(uint64_t address) { return (void *)(uintptr_t)address; }

static drydock_status hip_allocated(const char *call, int code) {
  return code == DD_hipErrorOutOfMemory ? hip_failed(DRYDOCK_ERROR_MEMORY, call, code) : hip_checked(call, code);
}

static drydock_status hip_allocate(uint64_t size, uint64_t *address) {
  void *pointer;
  DD_TRY(hip_allocated("hipMalloc", hip.hipMalloc(&pointer, size)));
  *address = (uintptr_t)pointer;
  return DRYDOCK_OK;
}

/* The memory is coherent, so that the host sees a kernel's store without waiting for it. */
static drydock_status hip_allocate_pinned(uint64_t size, void **host, uint64_t *address) {
  enum { FLAGS = DD_hipHostMallocPortable | DD_hipHostMallocMapped | DD_hipHostMallocCoherent };
  void *memory, *mapped;
  DD_TRY(hip_allocated("hipHostMalloc", hip.hipHostMalloc(&memory, size, FLAGS)));
  drydock_status status = HIP(hipHostGetDevicePointer, &mapped, memory, 0);
  if (status) HIP_UNREPORTED(hipHostFree, memory);
  else *host = memory, *address = (uintptr_t)mapped;
  return status;
}

static drydock_status hip_copy_to_device(uint64_t to, const void *from, uint64_t size, void *stream) {
  return HIP(hipMemcpyHtoDAsync, hip_pointer(to), from, size, hip_stream(stream));
}

static drydock_status hip_copy_to_host(void *to, uint64_t from, uint64_t size, void *stream) {
  return HIP(hipMemcpyDtoHAsync, to, hip_pointer(from), size, hip_stream(stream));
}

static drydock_status hip_copy_on_device(uint64_t to, uint64_t from, uint64_t size, void *stream) {
  return HIP(hipMemcpyDtoDAsync, hip_pointer(to), hip_pointer(from), size, hip_stream(stream));
}

static drydock_status hip_set_bytes(uint64_t to, uint8_t value, uint64_t size, void *stream) {
  return HIP(hipMemsetD8Async, hip_pointer(to), value, size, hip_stream(stream));
}

static drydock_status hip_create_stream(void **stream) {
  return HIP(hipStreamCreateWithFlags, stream, DD_hipStreamNonBlocking);
}

static drydock_status hip_create_event(void **event) {
  return HIP(hipEventCreateWithFlags, event, DD_hipEventDisableTiming);
}

static drydock_status hip_record_event(void *event, void *stream) {
  return HIP(hipEventRecord, event, hip_stream(stream));
}

static drydock_status hip_stream_wait_event(void *stream, void *event) {
  return HIP(hipStreamWaitEvent, hip_stream(stream), event, 0);
}

static drydock_status hip_synchronize_event(void *event) { return HIP(hipEventSynchronize, event); }

static drydock_status hip_stream_wait_stream(void *before, void *after) {
  void *event;
  DD_TRY(hip_create_event(&event));
  drydock_status status = HIP(hipEventRecord, event, hip_stream(before));
  if (!status) status = HIP(hipStreamWaitEvent, hip_stream(after), event, 0);
  HIP_UNREPORTED(hipEventDestroy, event);
  return status;
}

static drydock_status hip_synchronize(void *stream) { return HIP(hipStreamSynchronize, hip_stream(stream)); }

static drydock_status hip_relax_capture_mode(int *earlier) {
  *earlier = DD_hipStreamCaptureModeRelaxed;
  return HIP(hipThreadExchangeStreamCaptureMode, earlier);
}

static void hip_restore_capture_mode(int earlier) { HIP_UNREPORTED(hipThreadExchangeStreamCaptureMode, &earlier); }

static drydock_status hip_begin_capture(void **stream) {
  DD_TRY(hip_create_stream(stream));
  drydock_status status = HIP(hipStreamBeginCapture, *stream, DD_hipStreamCaptureModeRelaxed);
  if (status) HIP_UNREPORTED(hipStreamDestroy, *stream);
  return status;
}

static drydock_status hip_end_capture(void *stream, void **executable) {
  void *graph = NULL;
  int code = HIP_UNREPORTED(hipStreamEndCapture, stream, &graph);
  drydock_status status = executable ? hip_checked("hipStreamEndCapture", code) : DRYDOCK_OK;
  if (executable && !status) status = HIP(hipGraphInstantiateWithFlags, executable, graph, 0);
  if (graph) HIP_UNREPORTED(hipGraphDestroy, graph);
  HIP_UNREPORTED(hipStreamDestroy, stream);
  return status;
}

static drydock_status hip_is_capturing(void *stream, bool *capturing) {
  int state;
  DD_TRY(HIP(hipStreamIsCapturing, hip_stream(stream), &state));
  *capturing = state;
  return DRYDOCK_OK;
}

static drydock_status hip_capture_id(void *stream, uint64_t *id) {
  int state;
  return HIP(hipStreamGetCaptureInfo, hip_stream(stream), &state, id);
}

static drydock_status hip_launch_graph(void *executable, void *stream) {
  return HIP(hipGraphLaunch, executable, hip_stream(stream));
}

static int hip_finish_event(void *event) {
  return HIP_UNREPORTED(hipEventSynchronize, event), hip.hipEventDestroy(event);
}

static void hip_destroy(const dd_context *context, dd_resource kind, void *handle) {
  int (*const destroyers[])(void *) = {[DD_DEVICE_MEMORY] = hip.hipFree,          [DD_PINNED_MEMORY] = hip.hipHostFree,
                                       [DD_STREAM] = hip.hipStreamDestroy,        [DD_EVENT] = hip_finish_event,
                                       [DD_CAPTURED_EVENT] = hip.hipEventDestroy, [DD_GRAPH] = hip.hipGraphDestroy,
                                       [DD_EXECUTABLE] = hip.hipGraphExecDestroy};
  int mode = DD_hipStreamCaptureModeRelaxed;
  if (HIP_UNREPORTED(hipThreadExchangeStreamCaptureMode, &mode)) return;
  hip_destroy_in(context, destroyers[kind], handle);
  hip_restore_capture_mode(mode);
}

const dd_driver *dd_hip_driver(void) {
  static int (*const context_id)(void *, unsigned long long *) = hip_context_id;
  /* HIP does not promise to capture a cooperative launch. One that it missed would run once, and not in replays. */
  static const dd_driver driver = {.name = "HIP",
                                   .started = &hip_started,
                                   .context_id = &context_id,
                                   .captures_cooperative = false,
                                   DD_DRIVER_FUNCTIONS(hip)};
  return &driver;
}
