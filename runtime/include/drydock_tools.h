/* For tools that inspect a bundle, check a build or stand in for Triton's JIT. A host needs only drydock.h, whose rules
 * and API level hold here too. These functions are in libdrydock.so, and in src/tools.c. From level 4. */
#ifndef DRYDOCK_TOOLS_H
#define DRYDOCK_TOOLS_H

#include "drydock.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Reading a bundle's parts, which docs/internals/format.md specifies ---- */

/* The number of the format, its limits, and the options that only tune. A null name ends the list. */
DRYDOCK_API const drydock_option *drydock_constants(void);

enum { DRYDOCK_KERNELS = 0, DRYDOCK_FUNCTIONS = 1, DRYDOCK_MODELS = 2 }; /* lists */

typedef struct drydock_entry {
  const char *name, *id, *origin;
} drydock_entry;

/* Reads only the index. */
DRYDOCK_API drydock_status drydock_entry_at(const drydock_bundle *bundle, uint32_t list, size_t index,
                                            drydock_entry *entry);

/* Takes bytes that have been checked, and that last until it returns. */
typedef void drydock_reader(void *user, const void *data, size_t size);

/* Validates the entry, and gives each table that the runtime knows, in the order of their ids. */
DRYDOCK_API drydock_status drydock_read_tables(drydock_bundle *bundle, uint32_t list, size_t index,
                                               drydock_reader *reader, void *user);
/* `section` is "binaries", "stages" or "patterns". A table has the piece's three numbers. */
DRYDOCK_API drydock_status drydock_read_piece(const drydock_bundle *bundle, const char *section, uint64_t offset,
                                              uint32_t size, uint32_t checksum, drydock_reader *reader, void *user);
DRYDOCK_API drydock_status drydock_read_notes(const drydock_bundle *bundle, drydock_reader *reader, void *user);
/* The descriptor that the bundle reads, which stays its own; -1 for one in memory. */
DRYDOCK_API int drydock_bundle_file(const drydock_bundle *bundle);

/* ---- Listing a call's launches ---- */

/* `variant` is the number of the one that would run, or -1 with the reason in drydock_last_error. */
typedef void drydock_tracer(void *user, const drydock_kernel *kernel, drydock_grid grid, const drydock_arg *args,
                            size_t arg_count, int64_t variant);

/* Gives each launch that a call would make on the target that the settings name, and those of every other autotune
 * config. `addresses` are those of the outputs, the workspace and the model's tensors, and are never read. */
DRYDOCK_API drydock_status drydock_trace_function(const drydock_function *function, const drydock_arg *inputs,
                                                  size_t input_count, const uint64_t *addresses, size_t address_count,
                                                  const drydock_settings *settings, drydock_tracer *tracer, void *user);

/* ---- Standing in for the JIT ---- */

/* NULL past the kernel's last option. */
DRYDOCK_API const char *drydock_option_name(const drydock_kernel *kernel, size_t index);
/* The kernel then launches only on the current device, and a variant takes only calls that give its required options.
 * `required` has a word for each variant, with a bit for each option. Call it before the kernel's first launch. */
DRYDOCK_API drydock_status drydock_follow_jit(const drydock_kernel *kernel, const uint64_t *required, size_t count);
/* For such a kernel, the settings' flags from this bit up may hold 1 + the number of the only variant to try. */
#define DRYDOCK_PIN_SHIFT 8
/* Whether the current context has the variant's module. */
DRYDOCK_API int drydock_is_loaded(const drydock_variant *variant);
/* Whether this thread's failed launch runs nonetheless, so that it must not be made again. Ask once. */
DRYDOCK_API int drydock_failed_after_queueing(void);

#ifdef __cplusplus
}
#endif
#endif
