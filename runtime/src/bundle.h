/* An open bundle. Everything here has been validated by the time it can be seen. */
#ifndef DD_BUNDLE_H
#define DD_BUNDLE_H

#include "format.h"
#include "text.h"

#include <pthread.h>
#include <stdatomic.h>

enum { DD_INDEX, DD_KERNELS, DD_BINARIES, DD_STAGES, DD_NOTES, DD_FUNCTION_INDEX, DD_FUNCTIONS, DD_KNOWN_SECTIONS };

typedef struct {
  char *bytes;
  uint32_t count;
  const dd_index_entry *entries;
  const char *strings;
} dd_index;

typedef struct dd_image dd_image;

struct drydock_bundle {
  char *label;    /* how messages name it */
  char *miss_log; /* DRYDOCK_MISSES as it was at opening, or NULL */
  int file;       /* -1 for a bundle in memory */
  const unsigned char *memory;
  uint64_t size;
  dd_section sections[DD_KNOWN_SECTIONS]; /* all zero where absent */
  dd_index index, function_index;
  _Atomic(drydock_kernel *) *kernels; /* each is read on first use */
  _Atomic(drydock_function *) *functions;
  _Atomic(dd_image *) images; /* see images.c */
  _Atomic uint64_t image_bytes;
  pthread_mutex_t loading;
};

struct dd_module;

struct drydock_variant {
  const dd_variant *record;
  const drydock_kernel *kernel;
  const dd_win *wins;
  uint32_t win_count;
  bool is_fallback;
  _Atomic(struct dd_module *) modules;
};

/* The variants of one target, which lie together. */
typedef struct {
  const char *target;
  const dd_variant *record; /* of the first */
  drydock_variant *variants;
  uint32_t count;
} dd_group;

enum { DD_MAX_SHORTCUT_ARGUMENTS = 128 };

typedef struct dd_stencil dd_stencil;

/* See shortcut.c. What is not atomic is set before `entries` is, and never changes. */
typedef struct {
  _Atomic(_Atomic uint64_t *) entries;
  _Atomic(dd_stencil *) last_stencil;
  int (*identify_context)(void *null, unsigned long long *id);
  const _Atomic uint64_t *device_pages;
  uint16_t entry_words;
  uint8_t hash_shift, backend;
  bool sees_sizes;                                        /* some guard asks whether an allocation is under 2 GiB */
  uint8_t value_count, values[DD_MAX_SHORTCUT_ARGUMENTS]; /* the arguments whose very values matter, in order */
} dd_shortcuts;

struct drydock_kernel {
  uint32_t counts[DD_TABLE_COUNT]; /* a warm launch reads only these two */
  dd_shortcuts shortcuts;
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
  const dd_win *wins;
  drydock_variant *variants;
  dd_group *groups;
  uint32_t group_count;
  uint32_t backends; /* a bit for each one that has a variant */
  uint32_t checksum;
  _Atomic uint64_t *memo; /* NULL where a scan is as quick */
  uint32_t memo_slots, greatest_divisor;
  bool value_matters[DD_MAX_ARGUMENTS]; /* to some guard or key, beyond its type, width and divisors */
};

static inline const char *dd_argument_name(const drydock_kernel *kernel, size_t index) {
  return kernel->strings + kernel->arguments[index].name;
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
static inline bool dd_is_float(uint32_t dtype) { return dtype >= DRYDOCK_FP16 && dtype <= DRYDOCK_FP64; }
static inline uint32_t dd_dtype_size(uint32_t dtype) {
  static const uint8_t sizes[] = {0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 1, 1, 1, 1, 1};
  return dtype < sizeof sizes ? sizes[dtype] : 0;
}

DD_PRIVATE uint32_t dd_checksum(const void *data, size_t size);
DD_PRIVATE drydock_status dd_damaged(const drydock_bundle *bundle, const char *what);
DD_PRIVATE drydock_status dd_out_of_memory(void);
/* For new memory that is about to be filled: one call maps it much faster than a fault for each page. */
DD_PRIVATE void dd_map_pages_now(void *bytes, size_t size);

/* Reads and checks a piece into new memory, followed by a zero byte. The caller frees it. */
DD_PRIVATE drydock_status dd_read_piece(const drydock_bundle *bundle, int section, dd_piece piece, const char *what,
                                        char **data);
/* The same for a whole section that has a checksum. */
DD_PRIVATE drydock_status dd_read_section(const drydock_bundle *bundle, int section, char **data);
DD_PRIVATE DD_COLD drydock_status dd_no_such(const drydock_bundle *bundle, const dd_index *index, const char *what,
                                             const char *name, const char *if_empty);
/* Whether just one kernel answers to `name`, if the index is sorted. */
DD_PRIVATE bool dd_bisect_kernels(const drydock_bundle *bundle, const char *name, uint32_t *position);
/* The binary or the PTX, checked, which lasts as long as the bundle. */
DD_PRIVATE drydock_status dd_variant_image(const drydock_variant *variant, bool ptx, const void **image);
DD_PRIVATE void dd_free_images(dd_image *root);

/* These also serve a function's block, for which `owner` is its face. */
DD_PRIVATE drydock_status dd_damaged_block(const drydock_kernel *owner, const char *fault);
DD_PRIVATE drydock_status dd_find_tables(const drydock_kernel *owner, uint32_t block_size, const uint32_t *record_sizes,
                                         uint32_t known, dd_table *tables, uint32_t *counts);
/* Returns what is wrong, or NULL. `item_counts` has room for each value. */
typedef const char *dd_validator(drydock_kernel *owner, uint32_t *item_counts);
DD_PRIVATE drydock_status dd_check_block(drydock_kernel *owner, dd_validator *validate);
/* Checks the strings, values and arguments. */
DD_PRIVATE const char *dd_validate_names(drydock_kernel *owner, uint32_t *item_counts);

DD_PRIVATE void dd_free_function(drydock_function *function);
DD_PRIVATE drydock_status dd_read_kernel(drydock_bundle *bundle, const dd_index_entry *entry, drydock_kernel **kernel);
DD_PRIVATE drydock_status dd_prepare_memo(drydock_kernel *kernel);
DD_PRIVATE void dd_free_kernel(drydock_kernel *kernel, bool unload);
DD_PRIVATE const char *dd_validate_kernel(drydock_kernel *kernel, uint32_t *item_counts);

#endif
