/* The records of bundle format 1, which are read in place. This file specifies their fields, and
 * docs/internals/format.md how they fit together.
 *
 * In a field's comment, a "string" is an offset into DD_STRINGS and a "value" is an index into DD_VALUES. drydock.h
 * numbers the dtypes, the kinds of value, the flags of an argument and the sources of a parameter. */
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
  uint32_t sections_checksum; /* of the section table, which follows the header */
  uint32_t checksum;          /* of the bytes before it */
} dd_header;

typedef struct {
  char name[16];   /* padded with zeros */
  uint64_t offset; /* from the start of the file; a multiple of 64 */
  uint64_t size;
  uint32_t flags;    /* DD_REQUIRED */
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
  uint32_t reserved;         /* zero */
  dd_piece tables;           /* in the section "kernels", "functions" or "models" */
} dd_index_entry;

/* The ids of a kernel's tables, and the record of each. */
enum {
  DD_STRINGS,   /* UTF-8 strings, each ended by a zero byte */
  DD_VALUES,    /* drydock_arg, as described below */
  DD_ARGUMENTS, /* dd_argument */
  DD_OPTIONS,   /* uint32_t: the string that names a compile option */
  DD_GUARDS,    /* dd_guard */
  DD_PARAMS,    /* dd_param */
  DD_MAPS,      /* dd_map */
  DD_VARIANTS,  /* dd_variant */
  DD_WINS,      /* dd_win */
  DD_TABLE_COUNT
};
/* This table is empty and required. A kernel has it only if an integer's guard has DD_NOT_ONE or an `extra`, so that a
 * reader that cannot check those refuses the kernel. */
enum { DD_INTEGER_LIMITS = 32 };

typedef struct {
  uint32_t id;
  uint32_t flags;        /* DD_REQUIRED */
  uint32_t offset, size; /* in bytes, from the start of the block */
} dd_table;

/* A value record is a drydock_arg whose pointer is an offset or index until the kernel is loaded:
 * - `memory` and `device` are zero;
 * - `type` is the CRC-32 of a named tuple's comma-joined fields, and otherwise zero;
 * - `as` is an integer, a double's bits, a string, or the index of a tuple's first item;
 * - `size` counts the bytes of a string or symbol, or the items of a tuple. */

enum { DD_READ_ONLY = 1 }; /* no variant writes through the argument */

typedef struct {
  uint32_t name;          /* a string */
  uint32_t flags;         /* DRYDOCK_CONSTEXPR and the like */
  uint32_t default_value; /* a value, of kind DRYDOCK_OMITTED if there is no default */
  uint32_t facts;         /* DD_READ_ONLY. A reader may ignore any of them */
} dd_argument;

enum { DD_IS_CONSTANT = 1, DD_IS_POINTER, DD_IS_INTEGER, DD_IS_FLOAT, DD_IS_DESCRIPTOR, DD_IS_TUPLE };
enum {
  DD_DECLARED = 1,             /* the type was declared, not inferred from a value, so anything that fits will do */
  DD_UNDER_2_GIB = 2,          /* AMD's 32-bit pointer range */
  DD_FULL_NAME = 4,            /* another symbol has the same name, so the name alone does not select it */
  DD_TAKES_NAN_PADDING = 8,    /* the descriptor may be padded with NaN */
  DD_TAKES_TF32_ROUNDING = 16, /* the descriptor may round to tf32 */
  DD_NOT_ONE = 32              /* the JIT makes a constant of 1, and may then compile something else */
};

/* Guards are in pre-order: a tuple's items follow it. */
typedef struct {
  uint8_t kind; /* DD_IS_CONSTANT and the like */
  uint8_t dtype;
  uint16_t flags;   /* DD_DECLARED and the like */
  uint16_t span;    /* counts this guard and all those within it */
  uint16_t count;   /* of a tuple's items */
  uint32_t divisor; /* a power of two */
  uint32_t value;   /* a value: the constant, or a descriptor's block shape */
  uint32_t extra; /* a tuple's fields checksum, a descriptor's layout string, or an integer's largest value if not 0 */
} dd_guard;

/* One parameter of a binary. */
typedef struct {
  uint8_t source; /* DRYDOCK_FROM_ARGUMENT and the like */
  uint8_t dtype;
  uint16_t size;       /* in bytes */
  uint16_t guard;      /* that of the argument or tuple item that it comes from, counted within the variant */
  uint16_t index;      /* a dimension, or a tensor map's row in its table */
  uint32_t name, type; /* strings */
} dd_param;

enum {
  DD_FP4_PADDED = 1,      /* double the tensor map's innermost extent */
  DD_DOUBLED_SHAPE = 2,   /* double the innermost shape parameter too */
  DD_SMALL_TENSOR_FIX = 4 /* on drivers up to CUDA 13.1, clear bit 21 of word 1 for a tensor under 128 KiB */
};

/* How to encode a TMA descriptor with cuTensorMapEncodeTiled. */
typedef struct {
  uint8_t swizzle, element_size, element_type; /* as the driver numbers them */
  uint8_t flags;                               /* DD_FP4_PADDED and the like */
  uint32_t box[DRYDOCK_MAX_RANK];              /* outermost first */
} dd_map;

enum { DD_CUDA = 0, DD_HIP = 1, DD_BACKEND_COUNT };
_Static_assert(DRYDOCK_CUDA == 1 << DD_CUDA && DRYDOCK_HIP == 1 << DD_HIP, "a set of backends has a bit for each");
/* A variant's flags are these, DRYDOCK_COOPERATIVE and DRYDOCK_DEPENDENT_LAUNCH. */
enum {
  DD_ARCH_SPECIFIC = 0x100, /* it runs on this one architecture */
  DD_PRE_HOOK = 0x200,      /* its autotune config has a pre-hook */
  DD_UNTUNED = 0x400        /* its autotune config has rivals, and has won no timing */
};

typedef struct {
  uint32_t target, triton, symbol, tier; /* strings; `triton` is the release that compiled it */
  uint32_t first_guard, guard_count;     /* rows of DD_GUARDS, which variants may share */
  uint32_t first_param, param_count;     /* rows of DD_PARAMS, likewise */
  uint32_t options;     /* a value: a tuple with an item for each option, omitted if the release lacks it */
  uint32_t config;      /* a value: omitted, or a tuple with the autotune config's value for each argument */
  uint32_t config_keys; /* a value: omitted, or a tuple of such tuples, the calls for which pruning allowed it */
  uint32_t flags;
  uint64_t chosen_options;        /* a bit for each option that is neither Triton's default nor the config's */
  uint16_t backend, capability;   /* DD_CUDA and 90 for sm_90; DD_HIP and 0 for any AMD target */
  uint32_t threads;               /* in a block */
  uint32_t shared, static_shared; /* bytes of dynamic and of static shared memory */
  uint32_t cluster[3];            /* x, y and z, which also multiply the grid */
  uint32_t scratch_alignment;
  uint64_t scratch_per_program;       /* in bytes */
  uint32_t binary_driver, ptx_driver; /* the oldest driver that loads each, as cuDriverGetVersion counts */
  uint32_t registers, spill_bytes;
  dd_piece binary, ptx; /* in the section "binaries". A piece that is absent has size 0 */
  dd_piece details;     /* the list of its stages, in the section "stages" */
} dd_variant;

/* An autotune key for which a variant's config was the fastest on a GPU model. The table is sorted by variant. */
typedef struct {
  uint32_t variant;
  uint32_t device; /* a string: the GPU model */
  uint32_t key;    /* a value: a tuple with an item for each argument, omitted unless it is part of the key */
} dd_win;

_Static_assert(sizeof(dd_header) == 32 && sizeof(dd_section) == 40 && sizeof(dd_index_entry) == 32, "format 1");
_Static_assert(sizeof(dd_table) == 16 && sizeof(drydock_arg) == 24 && sizeof(dd_argument) == 16, "format 1");
_Static_assert(sizeof(dd_guard) == 20 && sizeof(dd_param) == 16 && sizeof(dd_map) == 24, "format 1");
_Static_assert(sizeof(dd_variant) == 160 && sizeof(dd_win) == 12, "format 1");

#endif
