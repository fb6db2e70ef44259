/* Checks that a call's arguments are well formed, and finds the device and context that they belong on. */
#include "call.h"

#include <stdarg.h>
#include <stdio.h>

drydock_status dd_start_backend(const drydock_kernel *kernel, int *backend) {
  for (*backend = 0; *backend < DD_BACKEND_COUNT; ++*backend) {
    if (kernel->backends >> *backend & 1 && atomic_load(dd_driver_of(*backend)->started)) return DRYDOCK_OK;
  }
  char reasons[1024];
  dd_text text = dd_text_in(reasons, sizeof reasons);
  drydock_status status = DRYDOCK_ERROR_NO_DRIVER;
  for (*backend = 0; *backend < DD_BACKEND_COUNT; ++*backend) {
    if (!(kernel->backends >> *backend & 1)) continue;
    status = dd_start_driver(dd_driver_of(*backend));
    if (!status) return DRYDOCK_OK;
    dd_append(&text, "%s%s", text.size ? " Also, " : "", drydock_last_error());
  }
  return dd_fail(status, "%s: %s", kernel->name, reasons);
}

/* What the arguments have shown so far. */
typedef struct {
  const dd_call *call;
  int backend, device;   /* -1 until a pointer shows them */
  size_t first_argument; /* the one that showed the device */
  bool trust_memory;     /* an address once seen on a device is taken to be there still */
  bool remembered;       /* and one was */
} survey;

static DD_COLD DD_PRINTF(4) drydock_status
    bad_argument(const survey *seen, const dd_path *path, drydock_status status, const char *format, ...) {
  char fault[1536];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(fault, sizeof fault, format, arguments);
  va_end(arguments);
  dd_text text = dd_error_text();
  dd_append(&text, "%s: argument ", seen->call->kernel->name);
  dd_append_path(&text, seen->call->kernel, path);
  dd_append(&text, " %s", fault);
  return status;
}

static _Atomic uint64_t device_pages[DD_REMEMBERED_PAGES];

const _Atomic uint64_t *dd_device_pages(void) { return device_pages; }

static drydock_status ask_driver(survey *seen, const drydock_arg *pointer, int *device) {
  if (seen->backend < 0) {
    int backend;
    DD_TRY(dd_start_backend(seen->call->kernel, &backend));
    seen->backend = backend;
  }
  uint64_t page = pointer->as.u >> DD_PAGE_BITS, key = dd_page_entry(page, seen->backend, -1) >> 8;
  _Atomic uint64_t *entry = &device_pages[page % DD_REMEMBERED_PAGES];
  uint64_t known = atomic_load_explicit(entry, memory_order_relaxed);
  if (seen->trust_memory && pointer->memory == DRYDOCK_MEMORY_UNKNOWN && known >> 8 == key && (known & 0xFF)) {
    seen->remembered = true;
    *device = (int)(known & 0xFF) - 1;
    return DRYDOCK_OK;
  }
  const dd_driver *driver = dd_driver_of(seen->backend);
  DD_TRY(dd_start_driver(driver));
  DD_TRY(driver->locate(pointer->as.u, device));
  bool on_device = *device >= 0 && *device < DD_MAX_DEVICES;
  if (on_device || known >> 8 == key)
    atomic_store_explicit(entry, on_device ? dd_page_entry(page, seen->backend, *device) : 0, memory_order_relaxed);
  return DRYDOCK_OK;
}

static drydock_status survey_pointer(survey *seen, const drydock_arg *pointer, const dd_path *path) {
  if (pointer->memory > DRYDOCK_MEMORY_HIP || !dd_dtype_size(pointer->type))
    return bad_argument(seen, path, DRYDOCK_ERROR_USAGE, "is a pointer of no known dtype or memory");
  if (seen->call->settings->target) return DRYDOCK_OK;
  int device = pointer->device;
  if (pointer->memory >= DRYDOCK_MEMORY_CUDA) {
    int backend = pointer->memory - DRYDOCK_MEMORY_CUDA;
    if (seen->backend >= 0 && seen->backend != backend)
      return bad_argument(seen, path, DRYDOCK_ERROR_REFUSED, "is in %s memory, but an earlier one is in %s memory",
                          dd_driver_of(backend)->name, dd_driver_of(seen->backend)->name);
    seen->backend = backend;
  } else {
    if (!pointer->as.u) return DRYDOCK_OK; /* an empty tensor is nowhere */
    drydock_status status = ask_driver(seen, pointer, &device);
    if (status == DRYDOCK_ERROR_NO_DRIVER && pointer->memory == DRYDOCK_MEMORY_HOST)
      return bad_argument(seen, path, DRYDOCK_ERROR_REFUSED, "is a host tensor, and the kernel takes GPU memory. (%s)",
                          drydock_last_error());
    DD_TRY(status);
    if (device == DD_ON_HOST)
      return bad_argument(seen, path, DRYDOCK_ERROR_REFUSED,
                          "is in host memory (a CPU tensor?), and the kernel takes GPU memory. Copy it to the GPU.");
    if (device == DD_ON_ANY_DEVICE) return DRYDOCK_OK;
  }
  if (seen->device < 0) {
    seen->device = device;
    while (path->parent) path = path->parent;
    seen->first_argument = path->index;
  } else if (seen->device != device && !(seen->call->settings->flags & DRYDOCK_ALLOW_PEERS)) {
    return bad_argument(seen, path, DRYDOCK_ERROR_REFUSED,
                        "is on device %d, but %s is on device %d. Move them to one, "
                        "or allow peers.",
                        device, dd_argument_name(seen->call->kernel, seen->first_argument), seen->device);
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

static drydock_status survey_descriptor(survey *seen, const drydock_descriptor *descriptor, const dd_path *path) {
  if (!descriptor || descriptor->base.kind != DRYDOCK_POINTER)
    return bad_argument(seen, path, DRYDOCK_ERROR_USAGE, "is a descriptor whose base is no pointer");
  DD_TRY(survey_pointer(seen, &descriptor->base, path));
  const char *fault = descriptor_fault(descriptor);
  return fault ? bad_argument(seen, path, DRYDOCK_ERROR_REFUSED, "is a descriptor whose %s", fault) : DRYDOCK_OK;
}

static drydock_status survey_items(survey *seen, const drydock_arg *items, size_t count, const dd_path *parent,
                                   int depth) {
  for (size_t index = 0; index < count; index++) {
    const drydock_arg *arg = &items[index];
    if (arg->kind <= DRYDOCK_FLOAT) continue;
    dd_path path = {parent, index};
    if (arg->kind == DRYDOCK_POINTER) {
      DD_TRY(survey_pointer(seen, arg, &path));
    } else if (arg->kind == DRYDOCK_DESCRIPTOR) {
      DD_TRY(survey_descriptor(seen, arg->as.descriptor, &path));
    } else if (arg->kind == DRYDOCK_TUPLE && (arg->as.items || !arg->size)) {
      if (depth >= DD_MAX_NESTING) return bad_argument(seen, &path, DRYDOCK_ERROR_REFUSED, "is nested too deeply");
      DD_TRY(survey_items(seen, arg->as.items, arg->size, &path, depth + 1));
    } else if (arg->kind > DRYDOCK_SYMBOL || !arg->as.text) {
      return bad_argument(seen, &path, DRYDOCK_ERROR_USAGE, "is malformed. Make it with drydock_int and its like.");
    }
  }
  return DRYDOCK_OK;
}

static drydock_status place_by(survey *seen, dd_place *place) {
  const dd_call *call = seen->call;
  DD_TRY(survey_items(seen, call->args, call->arg_count, NULL, 0));
  *place = (dd_place){.backend = seen->backend, .ordinal = seen->device};
  if (call->settings->target) return DRYDOCK_OK;
  if (place->backend < 0) DD_TRY(dd_start_backend(call->kernel, &place->backend));
  place->driver = dd_driver_of(place->backend);
  DD_TRY(dd_start_driver(place->driver));
  DD_TRY(place->driver->current(&place->current));
  bool follows_context = place->ordinal < 0 || call->settings->flags & DRYDOCK_ALLOW_PEERS;
  if (follows_context && place->current.device >= 0) place->ordinal = place->current.device;
  if (place->ordinal < 0) place->ordinal = 0;
  return dd_device_at(place->backend, place->ordinal, &place->device);
}

drydock_status dd_place_call(const dd_call *call, dd_place *place) {
  survey seen = {call, -1, -1, 0, true, false};
  drydock_status status = place_by(&seen, place);
  /* A remembered page may have moved, so it never causes a refusal or a change of device. */
  if (!seen.remembered || (status ? status != DRYDOCK_ERROR_REFUSED : place->ordinal == place->current.device))
    return status;
  seen = (survey){call, -1, -1, 0, false, false};
  return place_by(&seen, place);
}
