/* The records of a function's tables, which are read in place. This file specifies their fields, and
 * docs/internals/format.md how they fit together. That page also defines a "memory" and a "register". */
#ifndef DD_PLAN_FORMAT_H
#define DD_PLAN_FORMAT_H

#include "../bundle/format.h"

/* The first three tables are as in a kernel. The arguments table names each memory: the inputs, the outputs and the
 * workspace. Only the names in it are used. A model's tensors are numbered after those.
 *
 * DD_MODEL is there only if the function has a model. DD_CHECKS is there only if DD_MODEL is, or the function has
 * checks or required parameters, or a region uses DD_ADDRESS. A runtime that lacks them still runs other functions. */
enum {
  DD_HEAD = DD_ARGUMENTS + 1, /* one dd_head */
  DD_CALLEES,                 /* uint32_t: the string "name@id" of a kernel. No two of these strings overlap */
  DD_PLANS,                   /* dd_plan */
  DD_DIMENSIONS,              /* dd_dimension */
  DD_IO_SPECS,                /* dd_io_spec */
  DD_REGIONS,                 /* dd_region */
  DD_BOUNDS,                  /* dd_bound */
  DD_OPERATIONS,              /* dd_operation */
  DD_LAUNCHES,                /* dd_plan_launch */
  DD_OPERANDS,                /* dd_operand */
  DD_CHECKS,                  /* none, or one uint32_t: a string of JSON that only Python reads */
  DD_MODEL,                   /* none, or one uint32_t: its model's position in the model index */
  DD_FUNCTION_TABLE_COUNT
};

/* Consecutive records of one table. Each run starts where the previous run of that table ended. */
typedef struct {
  uint32_t first, count;
} dd_run;

typedef struct {
  uint32_t input_count, output_count;
  uint32_t python; /* a string of JSON that only Python reads */
} dd_head;

typedef struct {
  uint32_t target;              /* a string */
  uint16_t backend, capability; /* as in dd_variant */
  uint32_t flags;               /* DD_ARCH_SPECIFIC */
  uint32_t multiprocessors;     /* the SM count that the device must have, or 0 for any */
  dd_run dimensions;
  dd_run inputs;     /* of DD_IO_SPECS */
  dd_run operations; /* these give the registers that the inputs use */
  dd_run regions;
} dd_plan;

/* A size that may vary, and the input that it is read from. */
typedef struct {
  uint32_t name;                  /* a string */
  uint16_t input, axis;           /* an axis from DRYDOCK_MAX_DIMS on means that axis's stride */
  int64_t min, max, scale, shift; /* the size is scale times the dimension, plus shift */
} dd_dimension;

enum { DD_MAY_BE_WRITTEN = 1, DD_ALIGNED = 2 /* to 16 bytes */ };

/* An input or an output. From `offset` on, the fields are registers. A scalar's value is in `offset`, and strides count
 * elements. */
typedef struct {
  uint8_t kind; /* a drydock_arg's */
  uint8_t dtype, rank;
  uint8_t flags;             /* DD_MAY_BE_WRITTEN and DD_ALIGNED */
  uint16_t memory, reserved; /* `reserved` is zero */
  uint16_t offset, size;     /* in bytes: an output's offset in its memory, and that memory's size if it is its own */
  uint16_t shape[DRYDOCK_MAX_DIMS], strides[DRYDOCK_MAX_DIMS];
} dd_io_spec;

typedef struct {
  dd_run bounds; /* one for each of the plan's dimensions */
  dd_run operations, launches;
  dd_run outputs;     /* of DD_IO_SPECS */
  uint32_t workspace; /* a register: the workspace's bytes */
  uint32_t rejection; /* a string, empty unless calls are refused here */
} dd_region;

typedef struct {
  int64_t min, max; /* inclusive */
} dd_bound;

/* Opcodes. Arithmetic is Python's, except that an integer over 64 bits is an error. A float is a double's bits. */
enum {
  DD_CONSTANT = 1, /* gives `constant` */
  DD_ADD,
  DD_MULTIPLY,
  DD_FLOOR_DIVIDE,
  DD_MODULO,
  DD_MINIMUM,
  DD_MAXIMUM,
  DD_LESS,
  DD_EQUAL,
  DD_AND,
  DD_OR,
  DD_XOR,
  DD_POWER,
  DD_TO_FLOAT,
  DD_FLOAT_ADD,
  DD_FLOAT_MULTIPLY,
  DD_FLOAT_DIVIDE,
  DD_REQUIRE, /* the region does not apply if `left` holds 0 */
  DD_ADDRESS  /* gives the address of the input whose number `left` holds */
};

typedef struct {
  uint32_t opcode;
  uint16_t left, right; /* registers */
  int64_t constant;
} dd_operation;

/* A step has one choice for each autotune config, and one of them runs. A choice is one or more launches. These flags
 * mark the last launch of each. */
enum { DD_ENDS_CHOICE = 1, DD_ENDS_STEP = 2 };

typedef struct {
  uint32_t callee; /* a row of DD_CALLEES */
  dd_run operands;
  uint32_t options;  /* a value: a tuple of names and values, alternating */
  uint32_t location; /* a string: where the launch is in the source */
  uint16_t grid[3];  /* registers */
  uint16_t argument_count;
  uint32_t flags; /* DD_ENDS_CHOICE and DD_ENDS_STEP */
} dd_plan_launch;

/* Operands are in pre-order. `kind` is a drydock_arg's, or 0 for the constant in `extra`. A descriptor's items are its
 * base, and then its shape, strides and block shape, with one item for each axis. */
typedef struct {
  uint8_t kind, dtype;
  uint16_t count; /* of a tuple's or descriptor's items */
  uint16_t memory;
  uint16_t value, size; /* registers: a scalar or a pointer's offset, and the bytes in its allocation */
  uint16_t flags;       /* a drydock_descriptor's */
  uint32_t extra;       /* a constant's value, a tuple's fields checksum, or a descriptor's layout string */
} dd_operand;

_Static_assert(sizeof(dd_head) == 12 && sizeof(dd_plan) == 48 && sizeof(dd_dimension) == 40, "format 1");
_Static_assert(sizeof(dd_io_spec) == 44 && sizeof(dd_region) == 40 && sizeof(dd_operation) == 16, "format 1");
_Static_assert(sizeof(dd_plan_launch) == 32 && sizeof(dd_operand) == 16, "format 1");

#endif
