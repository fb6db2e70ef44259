/* The records of a function's tables, as docs/internals/format.md specifies them. They are read in place. */
#ifndef DD_PLAN_FORMAT_H
#define DD_PLAN_FORMAT_H

#include "../bundle/format.h"

/* The first three tables are as in a kernel. The arguments table names each memory: the inputs, the outputs and the
 * workspace. A model's tensors are numbered after those. */
enum {
  DD_HEAD = DD_ARGUMENTS + 1,
  DD_CALLEES, /* strings, "name@id" */
  DD_PLANS,
  DD_DIMENSIONS,
  DD_IO_SPECS,
  DD_REGIONS,
  DD_BOUNDS,
  DD_OPERATIONS,
  DD_LAUNCHES,
  DD_OPERANDS,
  DD_CHECKS, /* none, or one string that only Python reads */
  DD_MODEL,  /* none, or its model's position in the index */
  DD_FUNCTION_TABLE_COUNT
};

typedef struct {
  uint32_t first, count;
} dd_run;

typedef struct {
  uint32_t input_count, output_count;
  uint32_t python; /* a string that only Python reads */
} dd_head;

typedef struct {
  uint32_t target;
  uint16_t backend, capability;
  uint32_t flags; /* DD_ARCH_SPECIFIC */
  uint32_t multiprocessors;
  dd_run dimensions, inputs, operations, regions;
} dd_plan;

typedef struct {
  uint32_t name;
  uint16_t input, axis;           /* an axis from DRYDOCK_MAX_DIMS on means that axis's stride */
  int64_t min, max, scale, shift; /* the size is scale times the dimension, plus shift */
} dd_dimension;

enum { DD_MAY_BE_WRITTEN = 1, DD_ALIGNED = 2 };

/* An input or an output. From `offset` on, the fields are registers. */
typedef struct {
  uint8_t kind, dtype, rank, flags;
  uint16_t memory, reserved;
  uint16_t offset, size; /* `offset` is a scalar's value */
  uint16_t shape[DRYDOCK_MAX_DIMS], strides[DRYDOCK_MAX_DIMS];
} dd_io_spec;

typedef struct {
  dd_run bounds, operations, launches, outputs;
  uint32_t workspace; /* a register */
  uint32_t rejection; /* a string, empty unless calls are refused here */
} dd_region;

typedef struct {
  int64_t min, max;
} dd_bound;

enum {
  DD_CONSTANT = 1,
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
  DD_REQUIRE,
  DD_ADDRESS
};

typedef struct {
  uint32_t opcode;
  uint16_t left, right;
  int64_t constant;
} dd_operation;

/* A step has one choice for each autotune config, and one of them runs. A choice is one or more launches. These flags
 * mark the last launch of each. */
enum { DD_ENDS_CHOICE = 1, DD_ENDS_STEP = 2 };

typedef struct {
  uint32_t callee;
  dd_run operands;
  uint32_t options; /* a tuple of names and values, alternating */
  uint32_t location;
  uint16_t grid[3];
  uint16_t argument_count;
  uint32_t flags;
} dd_plan_launch;

/* Operands are in pre-order. `kind` is a drydock_arg's, or 0 for the constant in `extra`. */
typedef struct {
  uint8_t kind, dtype;
  uint16_t count; /* of a tuple's or descriptor's items */
  uint16_t memory;
  uint16_t value, size; /* registers: a scalar or a pointer's offset, and the bytes in its allocation */
  uint16_t flags;
  uint32_t extra; /* or a tuple's fields checksum, or a descriptor's layout string */
} dd_operand;

_Static_assert(sizeof(dd_head) == 12 && sizeof(dd_plan) == 48 && sizeof(dd_dimension) == 40, "format 1");
_Static_assert(sizeof(dd_io_spec) == 44 && sizeof(dd_region) == 40 && sizeof(dd_operation) == 16, "format 1");
_Static_assert(sizeof(dd_plan_launch) == 32 && sizeof(dd_operand) == 16, "format 1");

#endif
