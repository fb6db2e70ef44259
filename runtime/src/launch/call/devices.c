/* Tells a host about its devices, and finds the one that it names. */
#include "call.h"

drydock_status dd_find_device(drydock_device device, dd_device_context *gpu) {
  *gpu = (dd_device_context){.ordinal = device.ordinal};
  DD_TRY(dd_start_one_of(device.backend, &gpu->backend));
  gpu->driver = dd_driver_of(gpu->backend);
  DD_TRY(gpu->driver->current_context(&gpu->current));
  if (gpu->ordinal == -1) gpu->ordinal = gpu->current.device >= 0 ? gpu->current.device : 0;
  return dd_device_at(gpu->backend, gpu->ordinal, &gpu->device);
}

drydock_status dd_enter_device(drydock_device device, dd_device_context *gpu, dd_context *context) {
  DD_TRY(dd_find_device(device, gpu));
  return dd_push_context(gpu, context);
}

drydock_status drydock_current_device(uint32_t backends, drydock_device *device) {
  DD_REQUIRE_POINTERS(device);
  int backend;
  dd_context current;
  DD_TRY(dd_start_one_of(backends, &backend));
  DD_TRY(dd_driver_of(backend)->current_context(&current));
  *device = (drydock_device){1u << backend, current.device};
  return DRYDOCK_OK;
}

drydock_status drydock_use_device(drydock_device device) {
  static _Thread_local uint64_t made_current; /* the id of the context that this last set */
  dd_device_context gpu;
  DD_TRY(dd_find_device(device, &gpu));
  bool is_foreign = gpu.backend == DD_CUDA && gpu.current.device >= 0 && gpu.current.id != made_current;
  if (gpu.current.device == gpu.ordinal || is_foreign) return DRYDOCK_OK;
  dd_context context;
  void *handle = NULL;
  DD_TRY(dd_push_context(&gpu, &context));
  DD_TRY(dd_pop_context(&gpu, gpu.driver->context_handle(&handle)));
  DD_TRY(gpu.driver->set_context(handle));
  if (gpu.backend == DD_CUDA) made_current = context.id;
  return DRYDOCK_OK;
}

/* A device that is named in full may be known already, and then needs no driver. So a forked child can ask too. */
drydock_status drydock_describe_device(drydock_device device, drydock_device_info *info) {
  DD_REQUIRE_POINTERS(info);
  dd_device_context gpu;
  bool is_exact = device.ordinal != -1 && (device.backend == DRYDOCK_CUDA || device.backend == DRYDOCK_HIP);
  DD_TRY(is_exact ? dd_device_at(device.backend == DRYDOCK_HIP ? DD_HIP : DD_CUDA, device.ordinal, &gpu.device)
                  : dd_find_device(device, &gpu));
  *info = (drydock_device_info){.name = gpu.device->name,
                                .target = gpu.device->target,
                                .memory = gpu.device->memory,
                                .l2_cache = gpu.device->l2_cache,
                                .max_shared = gpu.device->max_shared,
                                .multiprocessors = gpu.device->multiprocessors,
                                .threads_per_multiprocessor = gpu.device->threads_per_multiprocessor,
                                .is_integrated = gpu.device->is_integrated};
  return DRYDOCK_OK;
}
