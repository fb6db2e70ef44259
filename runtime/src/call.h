/* One call on its way to the driver: read, placed on a device, matched to a variant, packed. */
#ifndef DD_CALL_H
#define DD_CALL_H

#include "driver.h"

typedef struct {
  const drydock_kernel *kernel;
  const drydock_arg *args;
  size_t arg_count;
  const drydock_settings *settings; /* never NULL */
  uint64_t given_options;           /* a bit for each of the kernel's options */
  const drydock_arg *options[DD_MAX_OPTIONS];
} dd_call;

/* Where a value sits in a call, for messages: "shape[1]". */
typedef struct dd_path {
  const struct dd_path *parent;
  size_t index;
} dd_path;

typedef struct {
  int backend;
  const dd_driver *driver;
  const dd_device *device; /* NULL when choosing for a named target */
  int ordinal;
  dd_context current;
} dd_place;

typedef struct {
  const drydock_variant *variant;
  bool ptx;
  const drydock_arg *bound[DD_MAX_GUARDS]; /* what each of the variant's guards saw */
} dd_choice;

/* Why a variant does not take a call. */
typedef enum {
  DD_TAKES_IT,
  DD_FAILS_GUARD,
  DD_FAILS_OPTION,
  DD_FAILS_SHARED,
  DD_FAILS_PRE_HOOK,
  DD_FAILS_KEY
} dd_verdict;

static inline bool dd_knows_settings(const drydock_settings *settings) {
  return settings->flags < 2 * DRYDOCK_LITERAL_CALL &&
         !(settings->reserved[0] | settings->reserved[1] | settings->reserved[2]);
}

/* call.c */
DD_PRIVATE drydock_status dd_read_unusual_call(dd_call *call);

DD_INLINE drydock_status dd_read_call(dd_call *call, const drydock_kernel *kernel, const drydock_arg *args,
                                      size_t arg_count, const drydock_settings *settings) {
  static const drydock_settings defaults;
  call->kernel = kernel;
  call->args = args;
  call->arg_count = arg_count;
  call->settings = settings ? settings : &defaults;
  call->given_options = 0;
  bool is_usual = kernel && args && arg_count <= kernel->counts[DD_ARGUMENTS] &&
                  (!settings || (!settings->option_count && dd_knows_settings(settings)));
  return __builtin_expect(is_usual, 1) ? DRYDOCK_OK : dd_read_unusual_call(call);
}

/* place.c */
/* Checks the arguments' form and finds the device that their pointers are on. */
DD_PRIVATE drydock_status dd_place_call(const dd_call *call, dd_place *place);
DD_PRIVATE drydock_status dd_start_backend(const drydock_kernel *kernel, int *backend);

/* Asking the driver about each pointer would cost more than the rest of a launch. Device memory is
 * mapped in 2 MiB pages, so one answer serves a page: an entry is its number, backend and device + 1. */
enum { DD_PAGE_BITS = 21, DD_REMEMBERED_PAGES = 1024 };
DD_PRIVATE const _Atomic uint64_t *dd_device_pages(void);
static inline uint64_t dd_page_entry(uint64_t page, int backend, int device) {
  return page << 9 | (uint64_t)backend << 8 | (uint64_t)(device + 1);
}

/* As the address's page says it, less the page. If the page is not remembered, it is no place at all. */
static inline uint64_t dd_remembered_place(const _Atomic uint64_t *pages, uint64_t address) {
  uint64_t page = address >> DD_PAGE_BITS;
  return atomic_load_explicit(&pages[page % DD_REMEMBERED_PAGES], memory_order_relaxed) ^ dd_page_entry(page, 0, -1);
}

/* Makes the context that the call belongs in current, until dd_leave. */
static inline drydock_status dd_enter(const dd_place *place, dd_context *context) {
  *context = place->current;
  return place->current.device == place->ordinal ? DRYDOCK_OK : place->driver->enter(place->ordinal, context);
}
static inline drydock_status dd_leave(const dd_place *place, drydock_status status) {
  if (place->current.device == place->ordinal) return status;
  return DD_FINALLY(status, place->driver->leave(&place->current));
}

/* Makes `stream` wait for the work queued on `joined` streams. */
static inline drydock_status dd_join(const dd_place *place, void *stream, void *const *joined, size_t count) {
  for (size_t index = 0; index < count; index++) DD_TRY(place->driver->order(joined[index], stream));
  return DRYDOCK_OK;
}
/* Makes them wait for `stream`, even after a failure, since some work may have been queued. */
static inline drydock_status dd_part(const dd_place *place, void *stream, void *const *joined, size_t count,
                                     drydock_status status) {
  for (size_t index = 0; index < count; index++)
    status = DD_FINALLY(status, place->driver->order(stream, joined[index]));
  return status;
}

static inline bool dd_is_under_2_gib(const drydock_arg *pointer) { return pointer->size && pointer->size <= INT32_MAX; }

/* guards.c */
DD_PRIVATE bool dd_values_equal(const drydock_arg *built, const drydock_arg *given, bool by_name);
DD_PRIVATE bool dd_guard_holds(const drydock_kernel *kernel, const dd_guard *guard, const drydock_arg *arg,
                               const drydock_arg **bound);
DD_PRIVATE bool dd_tuple_has_form(const dd_guard *guard, const drydock_arg *arg);
DD_PRIVATE bool dd_integer_fits(const dd_guard *guard, const drydock_arg *arg);
/* The argument as given, else the variant's config's value, else the declared default. */
DD_PRIVATE const drydock_arg *dd_argument_for(const dd_call *call, const drydock_variant *variant, size_t index);
DD_PRIVATE dd_verdict dd_judge(const dd_call *call, const drydock_variant *variant, const dd_device *device,
                               const drydock_arg **bound);

/* select.c */
DD_PRIVATE bool dd_binary_fits(const dd_group *group, const dd_place *place);
DD_PRIVATE bool dd_ptx_fits(const dd_group *group, const dd_place *place);
DD_PRIVATE bool dd_needs_ptx(const drydock_kernel *kernel, const dd_place *place);
DD_PRIVATE bool dd_group_serves(const dd_group *group, const dd_place *place, const char *target, bool ptx);
DD_PRIVATE bool dd_driver_loads(const drydock_variant *variant, const dd_place *place, bool ptx);
DD_PRIVATE drydock_status dd_choose(const dd_call *call, const dd_place *place, dd_choice *choice);

/* memo.c */
static inline uint64_t dd_mixed(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * UINT64_C(0x9E3779B97F4A7C15);
  return hash ^ hash >> 29;
}
DD_PRIVATE uint64_t dd_kind_of_call(const dd_call *call, const dd_place *place);
DD_PRIVATE bool dd_recall(const drydock_kernel *kernel, uint64_t kind, dd_choice *choice);
DD_PRIVATE void dd_remember(const drydock_kernel *kernel, uint64_t kind, const dd_choice *choice);

/* tuning.c. 1 if the variant's config won for this very key on this GPU model, and infinite if it never won. */
DD_PRIVATE double dd_tuning_distance(const dd_call *call, const drydock_variant *variant, const dd_device *device);

/* misses.c. `fallback` is NULL for a refused call. */
DD_PRIVATE void dd_log_miss(const dd_call *call, const dd_place *place, const drydock_variant *fallback);

/* wording.c */
DD_PRIVATE const char *dd_dtype_name(uint32_t dtype);
DD_PRIVATE void dd_append_path(dd_text *text, const drydock_kernel *kernel, const dd_path *path);
DD_PRIVATE void dd_append_value(dd_text *text, const drydock_arg *value);
DD_PRIVATE void dd_append_guard(dd_text *text, const drydock_kernel *kernel, const dd_guard *guard, bool with_hints);

/* refusal.c */
DD_PRIVATE drydock_status dd_refuse(const dd_call *call, const dd_place *place, bool ptx);
DD_PRIVATE drydock_status dd_refuse_target(const drydock_kernel *kernel, const dd_place *place, const char *target);
DD_PRIVATE drydock_status dd_refuse_ambiguous(const dd_call *call, const dd_place *place, const dd_group *group);
DD_PRIVATE void dd_append_reason(dd_text *text, const dd_call *call, const drydock_variant *variant,
                                 const dd_device *device);

/* pack.c */
typedef struct {
  void *params[DD_MAX_PARAMS];
  uint64_t converted[DD_MAX_PARAMS];
  dd_tensor_map maps[DD_MAX_DESCRIPTORS];
  uint64_t scratch;
} dd_packed;

DD_PRIVATE drydock_status dd_pack(const dd_choice *choice, dd_packed *packed);
/* False if it is too large for fp16. */
DD_PRIVATE bool dd_pack_float(const drydock_arg *arg, uint32_t dtype, uint64_t *packed);

/* direct.c */
DD_PRIVATE void dd_plan_moves(dd_module *module);
DD_PRIVATE bool dd_can_launch_directly(const dd_module *module, const dd_call *call);
/* The arguments must be ones that the module was chosen for, and the grid must fit. */
DD_PRIVATE drydock_status dd_launch_directly(const dd_module *module, const drydock_arg *args, const drydock_grid *grid,
                                             void *stream);
/* False for an empty grid too. */
static inline bool dd_grid_fits(const dd_module *module, const drydock_grid *grid) {
  return (uint64_t)grid->x - 1 < module->most_programs[0] && (uint64_t)grid->y - 1 < module->most_programs[1] &&
         (uint64_t)grid->z - 1 < module->most_programs[2];
}

/* shortcut.c. `options_name` is 0, or an address that stands for the call's options as long as the bundle is open. */
/* The caller holds the bundle's lock. */
DD_PRIVATE void dd_start_shortcuts(drydock_kernel *kernel, int backend);
/* For dd_find_shortcut, in stencil.h. */
DD_PRIVATE const dd_module *dd_module_by_signature(const dd_call *call, uintptr_t options_name, uint64_t context);
DD_PRIVATE void dd_keep_shortcut(const dd_call *call, uintptr_t options_name, const dd_module *module);

/* stencil.c. NULL without memory. */
DD_PRIVATE dd_stencil *dd_new_stencil(const drydock_kernel *kernel);

/* launch.c */
static inline bool dd_grid_is_empty(drydock_grid grid) { return !grid.x || !grid.y || !grid.z; }
/* Checks the call and the grid as a launch would. */
DD_PRIVATE drydock_status dd_rehearse(const dd_call *call, drydock_grid grid, const drydock_variant **variant,
                                      const dd_device **device);
/* Does all that could refuse a launch, and loads its module. The current context must be the call's, and the grid must
 * not be empty. `is_direct` says whether dd_launch_directly will do. */
DD_PRIVATE drydock_status dd_prepare(const dd_call *call, uintptr_t options_name, drydock_grid grid,
                                     const dd_module **module, bool *is_direct);
/* The launch comes after the work queued on `joined` streams, and their later work after it. */
DD_PRIVATE drydock_status dd_launch(const dd_call *call, drydock_grid grid, void *stream, void *const *joined,
                                    size_t joined_count);

#endif
