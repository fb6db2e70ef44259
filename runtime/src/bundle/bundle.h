/* An open bundle and its kernels, as the file has them. All of it has been validated by the time it can be seen. */
#ifndef DD_BUNDLE_H
#define DD_BUNDLE_H

#include "../base/dtypes.h"
#include "../base/text.h"
#include "format.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
  DD_INDEX,
  DD_KERNELS,
  DD_BINARIES,
  DD_STAGES,
  DD_NOTES,
  DD_FUNCTION_INDEX,
  DD_FUNCTIONS,
  DD_CARDS,
  DD_MODEL_INDEX,
  DD_MODELS,
  DD_PATTERNS,
  DD_KNOWN_SECTIONS
};

/* The list of a bundle's kernels, functions or models. */
typedef struct {
  const char *noun; /* "kernel", "function" or "model" */
  char *bytes;
  uint32_t count;
  const dd_index_entry *entries;
  const char *strings;
  _Atomic(drydock_kernel *) *loaded; /* the owner of each block; NULL until its first use */
} dd_index;

typedef struct dd_image dd_image;

struct drydock_bundle {
  char *label;    /* how messages name the bundle */
  char *miss_log; /* DRYDOCK_MISSES as it was at opening, or NULL */
  int file;       /* -1 for a bundle in memory */
  const unsigned char *memory;
  uint64_t size;
  dd_section sections[DD_KNOWN_SECTIONS]; /* all zero where absent */
  dd_index index, function_index, model_index;
  char *cards;                /* see cards.h; NULL unless the build had several of one architecture */
  _Atomic(dd_image *) images; /* see images.c */
  _Atomic uint64_t image_bytes;
  pthread_mutex_t loading; /* held while one of its binaries is loaded on a GPU */
};

struct drydock_variant {
  const dd_variant *record;
  const drydock_kernel *kernel;
  const dd_win *wins;
  uint32_t win_count;
  bool is_fallback;
  uint64_t required_options; /* a bit for each option that a call must give; 0 unless the kernel follows the JIT */
};

/* The variants of one target, which are adjacent. */
typedef struct {
  const char *target;
  const dd_variant *record; /* of the first variant */
  drydock_variant *variants;
  uint32_t count;
} dd_target_group;

/* If its kernel follows the JIT, a call's flags from this bit up may hold 1 + the index of the only variant to try. */
enum { DD_PIN_SHIFT = 8 };

struct drydock_kernel {
  drydock_bundle *bundle;
  const char *name, *id;
  char *block;
  dd_table tables[DD_TABLE_COUNT];
  const char *strings;
  drydock_arg *values;
  const dd_argument *arguments;
  const uint32_t *options;
  const dd_guard *guards;
  const dd_param *params;
  const dd_map *maps;
  const dd_variant *records;
  const dd_win *wins;
  drydock_variant *variants;
  dd_target_group *groups;
  uint32_t group_count;
  uint32_t backends; /* a bit for each backend that has a variant */
  uint32_t checksum;
  uint32_t position;               /* in its index */
  bool follows_jit;                /* it takes only the calls for which the JIT would do the same */
  uint32_t counts[DD_TABLE_COUNT]; /* last, since a warm launch reads only this and what follows the kernel */
};

static inline const char *dd_argument_name(const drydock_kernel *kernel, size_t index) {
  return kernel->strings + kernel->arguments[index].name;
}
static inline bool dd_pin_allows(uint64_t flags, const drydock_variant *variant) {
  return !(flags >> DD_PIN_SHIFT) || variant == &variant->kernel->variants[(flags >> DD_PIN_SHIFT) - 1];
}
static inline const dd_guard *dd_guards_of(const drydock_variant *variant) {
  return variant->kernel->guards + variant->record->first_guard;
}
static inline const dd_param *dd_params_of(const drydock_variant *variant) {
  return variant->kernel->params + variant->record->first_param;
}
static inline const drydock_arg *dd_options_of(const drydock_variant *variant) {
  return variant->kernel->values[variant->record->options].as.items;
}

/* bundle.c */
DD_PRIVATE DD_COLD DD_PRINTF(2) void dd_report_damage(const drydock_bundle *bundle, const char *format, ...);
#define dd_damaged(bundle, ...) (dd_report_damage(bundle, __VA_ARGS__), (drydock_status)DRYDOCK_ERROR_DAMAGED)
#define dd_damaged_block(owner, fault) dd_damaged((owner)->bundle, "in %.200s, %s", (owner)->name, fault)
/* Maps new memory that is about to be filled. One system call is much faster than a fault for each page. */
DD_PRIVATE void dd_prefault(void *bytes, size_t size);
/* Reads a piece into new memory, checks it, and appends a zero byte. The caller frees the memory. */
DD_PRIVATE drydock_status dd_read_piece(const drydock_bundle *bundle, int section, dd_piece piece, const char *what,
                                        char **data);
/* Does the same for a whole section that has a checksum. */
DD_PRIVATE drydock_status dd_read_section(const drydock_bundle *bundle, int section, char **data);
/* The caller must have freed what the indexes have `loaded`. */
DD_PRIVATE void dd_free_bundle(drydock_bundle *bundle);

/* names.c */
/* Searches by bisection alone. Returns whether it found exactly one kernel of that name. */
DD_PRIVATE bool dd_bisect_kernels(const drydock_bundle *bundle, const char *name, uint32_t *position);
/* Whether only plans launch a kernel of that name. */
DD_PRIVATE bool dd_is_plan_kernel(const char *name);
DD_PRIVATE drydock_status dd_find_kernel_entry(const drydock_bundle *bundle, const char *name, uint32_t *position);
DD_PRIVATE drydock_status dd_find_function_entry(const drydock_bundle *bundle, const char *name, uint32_t *position);

/* images.c. The image is the binary or the PTX. It has been checked, and lasts as long as the bundle. */
DD_PRIVATE drydock_status dd_variant_image(const drydock_variant *variant, bool ptx, const void **image);
DD_PRIVATE void dd_free_images(dd_image *root);

/* block.c. A block of tables is a kernel, a function or a model. Its `owner` is that kernel, or the first field of
 * the others. */
typedef struct {
  size_t size; /* of the struct that starts with the owner */
  drydock_status (*read)(drydock_kernel *owner, dd_piece piece);
  void (*free)(drydock_kernel *owner); /* must take one whose reading failed */
} dd_block_type;

/* Gives an entry of the index, which is allocated and read on its first use. */
DD_PRIVATE drydock_status dd_block_at(drydock_bundle *bundle, const dd_index *index, size_t position,
                                      const dd_block_type *type, const drydock_kernel **owner);

/* Describes one table: the size of its records, and the field of the owner's struct that points to them. */
typedef struct {
  uint32_t record_size, field_offset;
} dd_table_field;
#define DD_TABLE_FIELD(type, field) {sizeof *((type *)0)->field, offsetof(type, field)}

/* Returns what is wrong with the tables after the arguments, or NULL. `item_counts` is from dd_validate_names. */
typedef const char *dd_validator(drydock_kernel *owner, const uint32_t *item_counts);
/* Reads the owner's block and validates it. `fields`, `tables` and `counts` each have `table_count` items, by id. */
DD_PRIVATE drydock_status dd_read_block(drydock_kernel *owner, int section, dd_piece piece, uint32_t table_count,
                                        const dd_table_field *fields, dd_table *tables, uint32_t *counts,
                                        dd_validator *validate);

/* kernel.c */
DD_PRIVATE drydock_status dd_read_kernel(drydock_kernel *kernel, dd_piece piece);
DD_PRIVATE void dd_free_kernel_tables(drydock_kernel *kernel);

/* print.c */
/* Where a value is in a call, for messages: "shape[1]". */
typedef struct dd_path {
  const struct dd_path *parent;
  size_t index;
} dd_path;

DD_PRIVATE void dd_append_path(dd_text *text, const drydock_kernel *kernel, const dd_path *path);
DD_PRIVATE void dd_append_value(dd_text *text, const drydock_arg *value);
DD_PRIVATE void dd_append_guard(dd_text *text, const drydock_kernel *kernel, const dd_guard *guard, bool with_hints);

#endif
