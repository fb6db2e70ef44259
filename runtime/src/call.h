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

/* place.c */
DD_PRIVATE drydock_status dd_read_call(dd_call *call, const drydock_kernel *kernel, const drydock_arg *args,
                                       size_t arg_count, const drydock_settings *settings);
/* Checks the arguments' form and finds the device that their pointers are on. */
DD_PRIVATE drydock_status dd_place_call(const dd_call *call, dd_place *place);
DD_PRIVATE drydock_status dd_start_backend(const drydock_kernel *kernel, int *backend);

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

/* launch.c */
/* Checks the call and the grid as a launch would. */
DD_PRIVATE drydock_status dd_rehearse(const dd_call *call, drydock_grid grid, const drydock_variant **variant,
                                      const dd_device **device);
/* The launch comes after the work queued on `joined` streams, and their later work after it. */
DD_PRIVATE drydock_status dd_launch(const dd_call *call, drydock_grid grid, void *stream, void *const *joined,
                                    size_t joined_count);

#endif
