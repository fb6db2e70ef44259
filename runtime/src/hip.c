/* AMD's driver, through libamdhip64. HIP has a current device and no contexts, so a device is one. */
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

static DD_COLD drydock_status hip_failed(drydock_status status, const char *call, int code) {
  const char *name = hip.hipGetErrorName(code);
  return dd_fail(status, "%s failed with %s (%d)", call, name ? name : "an unknown error", code);
}

static inline drydock_status hip_checked(const char *call, int code) {
  return code ? hip_failed(DRYDOCK_ERROR_DRIVER, call, code) : DRYDOCK_OK;
}
#define HIP(function, ...) hip_checked(#function, hip.function(__VA_ARGS__))

/* A copy that the host has loaded comes first, since its streams mean nothing to another. */
static void *open_hip(void) {
  static const char *const names[] = {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6",
                                      "/opt/rocm/lib/libamdhip64.so"};
  static const int ways[] = {RTLD_NOLOAD, 0};
  for (int way = 0; way < 2; way++) {
    for (size_t index = 0; index < sizeof names / sizeof *names; index++) {
      void *library = dlopen(names[index], RTLD_NOW | RTLD_LOCAL | ways[way]);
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
  device->max_threads_per_axis = UINT32_MAX;
  return DRYDOCK_OK;
}

static drydock_status hip_locate(uint64_t address, int *device) {
  int type = DD_hipMemoryTypeUnregistered;
  void *pointer = (void *)(uintptr_t)address;
  int code = hip.hipPointerGetAttribute(&type, DD_HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, pointer);
  if (code == DD_hipErrorInvalidValue) hip.hipGetLastError(); /* or the host would find our question as its error */
  else DD_TRY(hip_checked("hipPointerGetAttribute", code));
  *device = code || type == DD_hipMemoryTypeUnregistered ? DD_ON_HOST : DD_ON_ANY_DEVICE;
  if (code || type != DD_hipMemoryTypeDevice) return DRYDOCK_OK;
  return HIP(hipPointerGetAttribute, device, DD_HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, pointer);
}

static drydock_status hip_current(dd_context *context) {
  DD_TRY(HIP(hipGetDevice, &context->device));
  context->id = (uint64_t)context->device;
  return DRYDOCK_OK;
}

static drydock_status hip_enter(int device, dd_context *context) {
  *context = (dd_context){(uint64_t)device, device};
  return HIP(hipSetDevice, device);
}

static drydock_status hip_leave(const dd_context *earlier) { return HIP(hipSetDevice, earlier->device); }

static drydock_status hip_load(const drydock_variant *variant, const void *image, const dd_device *device,
                               dd_module *module) {
  (void)device;
  DD_TRY(HIP(hipModuleLoadData, &module->module, image));
  drydock_status status =
      HIP(hipModuleGetFunction, &module->function, module->module, variant->kernel->strings + variant->record->symbol);
  if (status) hip.hipModuleUnload(module->module);
  return status;
}

static void hip_unload(const dd_module *module) {
  int earlier;
  if (hip.hipGetDevice(&earlier) || hip.hipSetDevice(module->context.device)) return;
  hip.hipModuleUnload(module->module);
  hip.hipSetDevice(earlier);
}

static drydock_status hip_launch(const dd_variant *record, void *function, const uint32_t grid[3], void *stream,
                                 void **params) {
  if ((record->cluster[0] | record->cluster[1] | record->cluster[2]) != 1)
    return dd_fail(DRYDOCK_ERROR_REFUSED, "clusters are not supported on AMD targets. Build with num_ctas=1.");
  if (record->flags & DRYDOCK_COOPERATIVE)
    return HIP(hipModuleLaunchCooperativeKernel, function, grid[0], grid[1], grid[2], record->threads, 1, 1,
               record->shared, stream, params);
  return HIP(hipModuleLaunchKernel, function, grid[0], grid[1], grid[2], record->threads, 1, 1, record->shared, stream,
             params, NULL);
}

static drydock_status hip_allocate(uint64_t size, void *stream, uint64_t *address) {
  void *pointer;
  DD_TRY(HIP(hipMallocAsync, &pointer, size, stream));
  *address = (uintptr_t)pointer;
  return DRYDOCK_OK;
}

static drydock_status hip_release(uint64_t address, void *stream) {
  return HIP(hipFreeAsync, (void *)(uintptr_t)address, stream);
}

static drydock_status hip_order(void *before, void *after) {
  void *event;
  DD_TRY(HIP(hipEventCreateWithFlags, &event, DD_hipEventDisableTiming));
  drydock_status status = HIP(hipEventRecord, event, before);
  if (!status) status = HIP(hipStreamWaitEvent, after, event, 0);
  hip.hipEventDestroy(event);
  return status;
}

const dd_driver *dd_hip_driver(void) {
  static const dd_driver driver = {"HIP",       &hip_started, hip_start,   hip_describe, hip_locate,
                                   hip_current, hip_enter,    hip_leave,   hip_load,     hip_unload,
                                   hip_launch,  hip_allocate, hip_release, hip_order};
  return &driver;
}
