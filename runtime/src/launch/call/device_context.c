/* Checks that a call's arguments are well formed, and finds the device and context that they belong on. */
#include "call.h"

#include <stdarg.h>
#include <stdio.h>

drydock_status dd_start_backend(const drydock_kernel *kernel, int *backend) {
  drydock_status status = dd_start_one_of(kernel->backends, backend);
  return status ? dd_fail(status, "%s: %s", kernel->name, drydock_last_error()) : DRYDOCK_OK;
}

/* What the arguments have shown so far. */
typedef struct {
  const dd_call *call;
  int backend, device;   /* -1 until a pointer shows them */
  size_t first_argument; /* the first argument that showed the device */
  bool may_use_cache;    /* a page that was on a device is assumed to be there still */
  bool used_cache;       /* the scan relied on such a page */
  bool has_pinned_memory;
} argument_scan;

static DD_COLD DD_PRINTF(4) drydock_status
    bad_argument(const argument_scan *scan, const dd_path *path, drydock_status status, const char *format, ...) {
  char fault[1536];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(fault, sizeof fault, format, arguments);
  va_end(arguments);
  dd_text text = dd_error_text();
  dd_append(&text, "%s: argument ", scan->call->kernel->name);
  dd_append_path(&text, scan->call->kernel, path);
  dd_append(&text, " %s", fault);
  return status;
}

static _Atomic uint64_t device_pages[DD_CACHED_PAGES];

const _Atomic uint64_t *dd_device_pages(void) { return device_pages; }

static drydock_status find_pointer_device(argument_scan *scan, const drydock_arg *pointer, int *device) {
  if (scan->backend < 0) {
    int backend;
    DD_TRY(dd_start_backend(scan->call->kernel, &backend));
    scan->backend = backend;
  }
  uint64_t page = pointer->as.u >> DD_PAGE_BITS, key = dd_page_entry(page, scan->backend, -1) >> 8;
  _Atomic uint64_t *entry = &device_pages[page % DD_CACHED_PAGES];
  uint64_t known = atomic_load_explicit(entry, memory_order_relaxed);
  if (scan->may_use_cache && pointer->memory == DRYDOCK_MEMORY_UNKNOWN && known >> 8 == key && (known & 0xFF)) {
    scan->used_cache = true;
    *device = (int)(known & 0xFF) - 1;
    return DRYDOCK_OK;
  }
  const dd_driver *driver = dd_driver_of(scan->backend);
  DD_TRY(dd_start_driver(driver));
  DD_TRY(driver->pointer_device(pointer->as.u, device));
  bool on_device = *device >= 0 && *device < DD_MAX_DEVICES;
  if (on_device || known >> 8 == key)
    atomic_store_explicit(entry, on_device ? dd_page_entry(page, scan->backend, *device) : 0, memory_order_relaxed);
  return DRYDOCK_OK;
}

static drydock_status scan_pointer(argument_scan *scan, const drydock_arg *pointer, const dd_path *path) {
  if (pointer->memory > DRYDOCK_MEMORY_HIP || !dd_dtype_size(pointer->type))
    return bad_argument(scan, path, DRYDOCK_ERROR_USAGE, "is a pointer of no known dtype or memory");
  if (scan->call->settings->target) return DRYDOCK_OK;
  int device = pointer->device;
  if (pointer->memory >= DRYDOCK_MEMORY_CUDA) {
    int backend = pointer->memory - DRYDOCK_MEMORY_CUDA;
    if (scan->backend >= 0 && scan->backend != backend)
      return bad_argument(scan, path, DRYDOCK_ERROR_REFUSED, "is in %s memory, but an earlier one is in %s memory",
                          dd_driver_of(backend)->name, dd_driver_of(scan->backend)->name);
    scan->backend = backend;
  } else {
    if (!pointer->as.u) return DRYDOCK_OK; /* an empty tensor is on no device */
    drydock_status status = find_pointer_device(scan, pointer, &device);
    if (status == DRYDOCK_ERROR_NO_DRIVER && pointer->memory == DRYDOCK_MEMORY_HOST)
      return bad_argument(scan, path, DRYDOCK_ERROR_REFUSED, "is a host tensor, and the kernel takes GPU memory. (%s)",
                          drydock_last_error());
    DD_TRY(status);
    if (device == DD_ON_HOST)
      return bad_argument(scan, path, DRYDOCK_ERROR_REFUSED,
                          "is in host memory (a CPU tensor?), and the kernel takes GPU memory. Copy it to the GPU.");
    if (device == DD_ON_ANY_DEVICE) {
      scan->has_pinned_memory = true;
      return DRYDOCK_OK;
    }
  }
  if (scan->device < 0) {
    scan->device = device;
    while (path->parent) path = path->parent;
    scan->first_argument = path->index;
  } else if (scan->device != device && !(scan->call->settings->flags & DRYDOCK_ALLOW_PEERS)) {
    return bad_argument(scan, path, DRYDOCK_ERROR_REFUSED,
                        "is on device %d, but %s is on device %d. Move them to one, "
                        "or allow peers.",
                        device, dd_argument_name(scan->call->kernel, scan->first_argument), scan->device);
  }
  return DRYDOCK_OK;
}

static const char *descriptor_fault(const drydock_descriptor *descriptor) {
  enum { ALIGNMENT = 16 };
  uint32_t rank = descriptor->rank, dtype = descriptor->base.type;
  if (rank < 1 || rank > DRYDOCK_MAX_RANK) return "rank is not from 1 to 5";
  if (descriptor->base.as.u % ALIGNMENT) return "base is not aligned to 16 bytes";
  if (descriptor->strides[rank - 1] != 1) return "last stride is not 1";
  for (uint32_t axis = 0; axis < rank; axis++) {
    if (descriptor->shape[axis] < 1 || descriptor->shape[axis] > INT32_MAX) return "shape is not from 1 to 2^31-1";
    if (axis + 1 < rank && (uint64_t)descriptor->strides[axis] * dd_dtype_size(dtype) % ALIGNMENT)
      return "strides are not multiples of 16 bytes";
  }
  if (descriptor->flags >= 2 * DRYDOCK_ROUND_TO_TF32) return "flags are unknown";
  if (descriptor->flags & DRYDOCK_PAD_WITH_NAN && dtype < DRYDOCK_FP16) return "padding is NaN, which integers lack";
  if (descriptor->flags & DRYDOCK_ROUND_TO_TF32 && dtype != DRYDOCK_FP32) return "rounding to tf32 needs fp32 data";
  return NULL;
}

static drydock_status scan_descriptor(argument_scan *scan, const drydock_descriptor *descriptor, const dd_path *path) {
  if (!descriptor || descriptor->base.kind != DRYDOCK_POINTER)
    return bad_argument(scan, path, DRYDOCK_ERROR_USAGE, "is a descriptor whose base is no pointer");
  DD_TRY(scan_pointer(scan, &descriptor->base, path));
  const char *fault = descriptor_fault(descriptor);
  return fault ? bad_argument(scan, path, DRYDOCK_ERROR_REFUSED, "is a descriptor whose %s", fault) : DRYDOCK_OK;
}

static drydock_status scan_items(argument_scan *scan, const drydock_arg *items, size_t count, const dd_path *parent,
                                 int depth) {
  for (size_t index = 0; index < count; index++) {
    const drydock_arg *arg = &items[index];
    if (arg->kind <= DRYDOCK_FLOAT) continue;
    dd_path path = {parent, index};
    if (arg->kind == DRYDOCK_POINTER) {
      DD_TRY(scan_pointer(scan, arg, &path));
    } else if (arg->kind == DRYDOCK_DESCRIPTOR) {
      DD_TRY(scan_descriptor(scan, arg->as.descriptor, &path));
    } else if (arg->kind == DRYDOCK_TUPLE && (arg->as.items || !arg->size)) {
      if (depth >= DD_MAX_NESTING) return bad_argument(scan, &path, DRYDOCK_ERROR_REFUSED, "is nested too deeply");
      DD_TRY(scan_items(scan, arg->as.items, arg->size, &path, depth + 1));
    } else if (arg->kind > DRYDOCK_SYMBOL || !arg->as.text) {
      return bad_argument(scan, &path, DRYDOCK_ERROR_USAGE,
                          "is malformed. Make it with drydock_int or a similar function.");
    }
  }
  return DRYDOCK_OK;
}

static drydock_status find_context(argument_scan *scan, dd_device_context *gpu) {
  const dd_call *call = scan->call;
  DD_TRY(scan_items(scan, call->args, call->arg_count, NULL, 0));
  *gpu = (dd_device_context){
      .backend = scan->backend, .ordinal = scan->device, .has_pinned_memory = scan->has_pinned_memory};
  if (call->settings->target) return DRYDOCK_OK;
  if (gpu->backend < 0) DD_TRY(dd_start_backend(call->kernel, &gpu->backend));
  gpu->driver = dd_driver_of(gpu->backend);
  DD_TRY(dd_start_driver(gpu->driver));
  DD_TRY(gpu->driver->current_context(&gpu->current));
  bool follows_context = gpu->ordinal < 0 || call->settings->flags & DRYDOCK_ALLOW_PEERS;
  if (follows_context && gpu->current.device >= 0) gpu->ordinal = gpu->current.device;
  if (gpu->ordinal < 0) gpu->ordinal = 0;
  return dd_device_at(gpu->backend, gpu->ordinal, &gpu->device);
}

drydock_status dd_find_device_context(const dd_call *call, dd_device_context *gpu) {
  argument_scan scan = {call, -1, -1, 0, true, false, false};
  drydock_status status = find_context(&scan, gpu);
  /* A cached page may be stale, so the driver is asked again before a refusal or a change of device. */
  if (!scan.used_cache || (status ? status != DRYDOCK_ERROR_REFUSED : gpu->ordinal == gpu->current.device))
    return status;
  scan = (argument_scan){call, -1, -1, 0, false, false, false};
  return find_context(&scan, gpu);
}
