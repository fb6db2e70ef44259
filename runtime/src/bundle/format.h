/* The records of bundle format 1, as docs/internals/format.md specifies them. They are read in place. */
#ifndef DD_FORMAT_H
#define DD_FORMAT_H

#include "../base/base.h"
#include "../base/bounds.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || __SIZEOF_POINTER__ != 8
#error "Drydock needs a 64-bit little-endian host"
#endif

#define DD_MAGIC "\211DOCK\r\n\032"
#define DD_FORMAT 1
#define DD_REQUIRED 1u /* a section or table that a reader must understand */

typedef struct {
  char magic[8];
  uint32_t format;
  uint32_t section_count;
  uint64_t file_size;
  uint32_t sections_checksum;
  uint32_t checksum; /* of the bytes before it */
} dd_header;

typedef struct {
  char name[16];
  uint64_t offset;
  uint64_t size;
  uint32_t flags;
  uint32_t checksum; /* 0 in a section of pieces, which have their own */
} dd_section;

/* Bytes within a section. */
typedef struct {
  uint64_t offset;
  uint32_t size;
  uint32_t checksum;
} dd_piece;

typedef struct {
  uint32_t name, id, origin; /* offsets into the strings that follow the entries */
  uint32_t reserved;
  dd_piece tables;
} dd_index_entry;

enum {
  DD_STRINGS,
  DD_VALUES,
  DD_ARGUMENTS,
  DD_OPTIONS,
  DD_GUARDS,
  DD_PARAMS,
  DD_MAPS,
  DD_VARIANTS,
  DD_WINS,
  DD_TABLE_COUNT
};
/* An empty table of a kernel whose guards limit an integer's value. A reader that cannot check that must refuse it. */
enum { DD_INTEGER_LIMITS = 32 };

typedef struct {
  uint32_t id, flags, offset, size;
} dd_table;

/* A value record is a drydock_arg whose pointer is an offset or index until the kernel is loaded. */

enum { DD_READ_ONLY = 1 };

typedef struct {
  uint32_t name, flags, default_value;
  uint32_t facts; /* a reader ignores those that it does not know */
} dd_argument;

enum { DD_IS_CONSTANT = 1, DD_IS_POINTER, DD_IS_INTEGER, DD_IS_FLOAT, DD_IS_DESCRIPTOR, DD_IS_TUPLE };
enum {
  DD_DECLARED = 1,    /* the type was declared, not inferred from a value, so anything that fits will do */
  DD_UNDER_2_GIB = 2, /* AMD's 32-bit pointer range */
  DD_FULL_NAME = 4,   /* another symbol has the same name, so the name alone does not select it */
  DD_TAKES_NAN_PADDING = 8,
  DD_TAKES_TF32_ROUNDING = 16,
  DD_NOT_ONE = 32 /* the JIT makes a constant of 1, and may then compile something else */
};

/* Guards are in pre-order: a tuple's items follow it. */
typedef struct {
  uint8_t kind, dtype;
  uint16_t flags;
  uint16_t span;  /* counts this guard and all those within it */
  uint16_t count; /* of a tuple's items */
  uint32_t divisor;
  uint32_t value; /* the constant, or a descriptor's block shape */
  uint32_t extra; /* a tuple's fields checksum, a descriptor's layout string, or an integer's largest value */
} dd_guard;

typedef struct {
  uint8_t source, dtype;
  uint16_t size;
  uint16_t guard;
  uint16_t index; /* a dimension, or a tensor map's row in its table */
  uint32_t name, type;
} dd_param;

enum { DD_FP4_PADDED = 1, DD_DOUBLED_SHAPE = 2, DD_SMALL_TENSOR_FIX = 4 };

typedef struct {
  uint8_t swizzle, element_size, element_type, flags;
  uint32_t box[DRYDOCK_MAX_RANK];
} dd_map;

enum { DD_CUDA = 0, DD_HIP = 1, DD_BACKEND_COUNT };
_Static_assert(DRYDOCK_CUDA == 1 << DD_CUDA && DRYDOCK_HIP == 1 << DD_HIP, "a set of backends has a bit for each");
enum { DD_ARCH_SPECIFIC = 0x100, DD_PRE_HOOK = 0x200, DD_UNTUNED = 0x400 }; /* beside the contract's flags */

typedef struct {
  uint32_t target, triton, symbol, tier;
  uint32_t first_guard, guard_count, first_param, param_count;
  uint32_t options;     /* a tuple with an item for each of the kernel's options */
  uint32_t config;      /* omitted, or a tuple with an item for each argument */
  uint32_t config_keys; /* omitted, or the calls for which pruning is known to allow the config */
  uint32_t flags;
  uint64_t chosen_options; /* a bit for each option that is neither Triton's default nor the config's */
  uint16_t backend, capability;
  uint32_t threads, shared, static_shared;
  uint32_t cluster[3];
  uint32_t scratch_alignment;
  uint64_t scratch_per_program;
  uint32_t binary_driver, ptx_driver; /* the oldest driver that loads each, as cuDriverGetVersion counts */
  uint32_t registers, spill_bytes;
  dd_piece binary, ptx, details;
} dd_variant;

/* An autotune key for which a variant's config was the fastest on a GPU model. The table is sorted by variant. */
typedef struct {
  uint32_t variant, device, key;
} dd_win;

_Static_assert(sizeof(dd_header) == 32 && sizeof(dd_section) == 40 && sizeof(dd_index_entry) == 32, "format 1");
_Static_assert(sizeof(dd_table) == 16 && sizeof(drydock_arg) == 24 && sizeof(dd_argument) == 16, "format 1");
_Static_assert(sizeof(dd_guard) == 20 && sizeof(dd_param) == 16 && sizeof(dd_map) == 24, "format 1");
_Static_assert(sizeof(dd_variant) == 160 && sizeof(dd_win) == 12, "format 1");

#endif
