/* Every limit on a bundle and a call. Python's writer reads them through the extension.
 * docs/reference/limits.md states them, and a test holds it to this file. */
#ifndef DD_BOUNDS_H
#define DD_BOUNDS_H

#include "base.h"

#define DD_MAX_FILE_BYTES 1099511627776
#define DD_MAX_SECTIONS 64
#define DD_MAX_KERNELS 100000
#define DD_MAX_TABLES 64             /* in one kernel */
#define DD_MAX_VARIANTS 100000       /* of one kernel */
#define DD_MAX_ARGUMENTS 512         /* declared by one kernel */
#define DD_MAX_GUARDS 1024           /* of one variant: one for each argument and tuple item */
#define DD_MAX_PARAMS 1024           /* of one binary */
#define DD_MAX_DESCRIPTORS 32        /* in one call */
#define DD_MAX_OPTIONS 64            /* of one kernel: each is a bit in a mask */
#define DD_MAX_NESTING 16            /* of tuples */
#define DD_MAX_VALUE_ITEMS 1000000   /* in one constant, nested items included */
#define DD_MAX_KEY_ITEMS 268435456   /* in the pruning keys of one kernel's variants together */
#define DD_MAX_NAME_BYTES 67108864   /* of all the names, ids and origins in an index */
#define DD_MAX_PIECE_BYTES 268435456 /* the index, one kernel's tables, a binary, or a stage once unpacked */
#define DD_MAX_DEVICES 64
#define DD_MAX_FUNCTIONS 100000
#define DD_MAX_IO_SPECS 256   /* a function's inputs and outputs together */
#define DD_MAX_DIMENSIONS 64  /* that vary in one plan */
#define DD_MAX_REGIONS 100000 /* of one function */
#define DD_MAX_REGISTERS 8192 /* in one region: its dimensions and operations */
#define DD_MAX_LAUNCHES 8192  /* in one region, those of every autotune config included */
#define DD_MAX_TENSORS 65000  /* of one model. With a function's other memories, they are numbered in 16 bits */
#define DD_MAX_TENSOR_BYTES 1099511627776
#define DD_MAX_MODEL_REGISTERS 32768  /* in place of DD_MAX_REGISTERS, for a function with a model */
#define DD_MAX_MODEL_LAUNCHES 131072  /* likewise. So many do not fit on a stack */
#define DD_MAX_HEADER_BYTES 100000000 /* of JSON in a checkpoint: its index and all its headers */
#define DD_MAX_JSON_NESTING 64
#define DD_MAX_SHARDS 1000 /* each stays open while the weights are read */

_Static_assert(DD_MAX_ARGUMENTS == DRYDOCK_MAX_ARGUMENTS && DD_MAX_GUARDS == DRYDOCK_MAX_ITEMS &&
                   DD_MAX_DESCRIPTORS == DRYDOCK_MAX_DESCRIPTORS && DD_MAX_OPTIONS == DRYDOCK_MAX_OPTIONS &&
                   DD_MAX_NESTING == DRYDOCK_MAX_NESTING,
               "drydock.h has the limits on a call");

#endif
