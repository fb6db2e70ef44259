/* One call of a kernel: its arguments and options, its device context, and whether a variant accepts it. */
#ifndef DD_CALL_H
#define DD_CALL_H

#include "../../driver/driver.h"

typedef struct {
  const drydock_kernel *kernel;
  const drydock_arg *args;
  size_t arg_count;
  const drydock_settings *settings; /* never NULL */
  uint64_t given_options;           /* a bit for each of the kernel's options */
  const drydock_arg *options[DD_MAX_OPTIONS];
} dd_call;

/* The device that a call runs on, and the context that was current when the call was made. */
typedef struct {
  int backend;
  const dd_driver *driver;
  const dd_device *device; /* NULL when selecting for a named target */
  int ordinal;
  dd_context current;
  bool has_pinned_memory; /* or managed; a kernel may know it by another address than the host does */
} dd_device_context;

/* Whether a variant accepts a call, or else the first check that fails. */
typedef enum {
  DD_ACCEPTS,
  DD_FAILS_GUARD,
  DD_FAILS_OPTION,
  DD_FAILS_SHARED,
  DD_FAILS_PRE_HOOK,
  DD_FAILS_KEY
} dd_verdict;

static inline bool dd_settings_are_valid(const drydock_settings *settings) {
  return settings->flags < 2 * DRYDOCK_LITERAL_CALL && !settings->reserved[0];
}

/* call.c */
DD_PRIVATE drydock_status dd_read_call_in_full(dd_call *call);

DD_INLINE drydock_status dd_read_call(dd_call *call, const drydock_kernel *kernel, const drydock_arg *args,
                                      size_t arg_count, const drydock_settings *settings) {
  static const drydock_settings defaults;
  call->kernel = kernel;
  call->args = args;
  call->arg_count = arg_count;
  call->settings = settings ? settings : &defaults;
  call->given_options = 0;
  bool is_usual = kernel && args && arg_count <= kernel->counts[DD_ARGUMENTS] &&
                  (!settings || (!settings->option_count && dd_settings_are_valid(settings)));
  return __builtin_expect(is_usual, 1) ? DRYDOCK_OK : dd_read_call_in_full(call);
}

/* device_context.c */
/* Checks that the arguments are well formed, and finds the device that their pointers are on. */
DD_PRIVATE drydock_status dd_find_device_context(const dd_call *call, dd_device_context *gpu);
DD_PRIVATE drydock_status dd_start_backend(const drydock_kernel *kernel, int *backend);

/* Asking the driver about each pointer would cost more than the rest of a launch. Device memory is mapped in 2 MiB
 * pages, so answers are cached by page. An entry is the page's number above a device tag: backend and device + 1. */
enum { DD_PAGE_BITS = 21, DD_CACHED_PAGES = 1024 };
DD_PRIVATE const _Atomic uint64_t *dd_device_pages(void);
static inline uint64_t dd_page_entry(uint64_t page, int backend, int device) {
  return page << 9 | (uint64_t)backend << 8 | (uint64_t)(device + 1);
}

/* Returns the device tag of the address's page. If the page is not cached, the result is the tag of no device. */
static inline uint64_t dd_cached_device_tag(const _Atomic uint64_t *pages, uint64_t address) {
  uint64_t page = address >> DD_PAGE_BITS;
  return atomic_load_explicit(&pages[page % DD_CACHED_PAGES], memory_order_relaxed) ^ dd_page_entry(page, 0, -1);
}

/* Makes the context that the call belongs in current, until dd_pop_context. */
static inline drydock_status dd_push_context(const dd_device_context *gpu, dd_context *context) {
  *context = gpu->current;
  return gpu->current.device == gpu->ordinal ? DRYDOCK_OK : gpu->driver->push_context(gpu->ordinal, context);
}
static inline drydock_status dd_pop_context(const dd_device_context *gpu, drydock_status status) {
  if (gpu->current.device == gpu->ordinal) return status;
  return DD_FINALLY(status, gpu->driver->pop_context(&gpu->current));
}

/* Gives the address by which a kernel knows a pointer's memory. The call's context must be current. */
static inline drydock_status dd_device_address(const dd_device_context *gpu, const drydock_arg *arg,
                                               uint64_t *address) {
  *address = arg->as.u;
  bool may_differ = gpu->has_pinned_memory && arg->kind == DRYDOCK_POINTER && arg->memory < DRYDOCK_MEMORY_CUDA;
  return may_differ && *address ? gpu->driver->device_address(address) : DRYDOCK_OK;
}

static inline drydock_device dd_public_device(const dd_device_context *gpu) {
  return gpu->device ? (drydock_device){1u << gpu->backend, gpu->ordinal} : (drydock_device){0, -1};
}

/* devices.c. Finds the device that a caller names. */
DD_PRIVATE drydock_status dd_find_device(drydock_device device, dd_device_context *gpu);
/* Also makes its context current, until dd_pop_context. */
DD_PRIVATE drydock_status dd_enter_device(drydock_device device, dd_device_context *gpu, dd_context *context);

/* streams.c */
/* Makes `stream` wait for the work queued on the settings' other streams. */
DD_PRIVATE drydock_status dd_wait_for_streams(const dd_device_context *gpu, void *stream,
                                              const drydock_settings *settings);
/* Makes those wait for `stream`, even after a failure, since some work may have been queued. */
DD_PRIVATE drydock_status dd_signal_streams(const dd_device_context *gpu, void *stream,
                                            const drydock_settings *settings, drydock_status status);

static inline bool dd_is_under_2_gib(const drydock_arg *pointer) { return pointer->size && pointer->size <= INT32_MAX; }

/* guards.c */
DD_PRIVATE bool dd_values_equal(const drydock_arg *built, const drydock_arg *given, bool by_name);
DD_PRIVATE bool dd_guard_holds(const drydock_kernel *kernel, const dd_guard *guard, const drydock_arg *arg,
                               const drydock_arg **bound);
DD_PRIVATE bool dd_tuple_matches(const dd_guard *guard, const drydock_arg *arg);
DD_PRIVATE bool dd_integer_fits(const dd_guard *guard, const drydock_arg *arg);
/* Returns the argument as given, else the variant's config's value, else the declared default. */
DD_PRIVATE const drydock_arg *dd_argument_for(const dd_call *call, const drydock_variant *variant, size_t index);
/* Returns the first given option that the variant has another value for, or -1. */
DD_PRIVATE int dd_failing_option(const dd_call *call, const drydock_variant *variant);
DD_PRIVATE dd_verdict dd_check_variant(const dd_call *call, const drydock_variant *variant, const dd_device *device,
                                       const drydock_arg **bound);

/* tuning.c. Returns 1 if the config was the fastest for this key and GPU model, and infinity if it never was. */
DD_PRIVATE double dd_tuning_distance(const dd_call *call, const drydock_variant *variant, const dd_device *device);

#endif
