/* A model as the bundle has it: the records of its tensors and its faults. This file specifies their fields, and
 * docs/internals/format.md how they fit together. */
#ifndef DD_MODEL_H
#define DD_MODEL_H

#include "../bundle/bundle.h"

/* The first three tables are as in a kernel, and only the strings are used. */
enum {
  DD_TENSORS = DD_ARGUMENTS + 1, /* dd_model_tensor */
  DD_TENSOR_NAMES,               /* uint32_t: a string */
  DD_FAULTS,                     /* dd_fault */
  DD_MODEL_TABLE_COUNT
};

enum { DD_IN_STATE_DICT = 1 };
enum { DD_TENSOR_ALIGNMENT = 256 }; /* of each tensor in memory that the runtime allocates */

/* Validation makes these true. No size or stride is negative, and both its elements and its span fit in
 * DD_MAX_TENSOR_BYTES. A weight is in the state dict, and what is there has a name. A pattern's size divides the span.
 * A constant has a pattern, and so has state that is not in the state dict, unless it is empty. A weight has none. */
typedef struct {
  uint8_t role; /* DRYDOCK_WEIGHT and the like */
  uint8_t dtype, rank;
  uint8_t flags;                   /* DD_IN_STATE_DICT */
  uint32_t first_name, name_count; /* a run of DD_TENSOR_NAMES. A tied weight has several names */
  uint32_t reserved;               /* zero */
  dd_piece pattern;                /* in the section "patterns"; its size is 0 if there is none */
  int64_t shape[DRYDOCK_MAX_DIMS], strides[DRYDOCK_MAX_DIMS]; /* in elements */
} dd_model_tensor;

typedef struct {
  uint32_t code;    /* what a kernel stores in a fault tensor */
  uint32_t message; /* a string */
} dd_fault;

_Static_assert(sizeof(dd_model_tensor) == 160 && sizeof(dd_fault) == 8, "format 1");

struct drydock_model {
  drydock_kernel block; /* has its bundle, name and strings */
  dd_table tables[DD_MODEL_TABLE_COUNT];
  uint32_t counts[DD_MODEL_TABLE_COUNT];
  const dd_model_tensor *tensors; /* counts[DD_TENSORS] of them */
  const uint32_t *name_offsets;
  const dd_fault *faults;
  const char **names;                            /* a tensor's are from its `first_name` on */
  uint32_t fault_tensors[2], fault_tensor_count; /* the i32s with that role: the host's, and then the device's */
  uint64_t weight_bytes, state_bytes;            /* with each tensor rounded up to DD_TENSOR_ALIGNMENT */
};

/* model.c */
DD_PRIVATE void dd_free_model(drydock_kernel *block);
/* Gives the tensor's layout. Its `data` is a null pointer of its dtype. */
DD_PRIVATE drydock_tensor dd_layout_of(const dd_model_tensor *tensor);
/* Counts the bytes from its first element to the end of its last. */
DD_PRIVATE uint64_t dd_tensor_bytes(const dd_model_tensor *tensor);
/* Gives its first name, or words that stand for one in a message. */
DD_PRIVATE const char *dd_tensor_name(const drydock_model *model, const dd_model_tensor *tensor);
/* Reads the pattern into new memory, and checks it. The caller frees the memory. */
DD_PRIVATE drydock_status dd_read_pattern(const drydock_model *model, const dd_model_tensor *tensor, char **pattern);
/* Returns NULL if the model has no fault with that code. */
DD_PRIVATE const char *dd_fault_message(const drydock_model *model, uint32_t code);

/* model_validate.c */
DD_PRIVATE const char *dd_validate_model(drydock_kernel *block, const uint32_t *item_counts);

#endif
