/* How a generated module describes its kernels to tvm_call.c. */
#ifndef TVM_CALL_H
#define TVM_CALL_H

#include "drydock.h"
#include "tvm_abi.h"

/* What a value cannot say of itself. */
typedef struct tvm_hint {
  enum { TVM_PLAIN, TVM_NONE_OMITS, TVM_DESCRIPTOR, TVM_DESCRIPTOR_IF_TUPLE } form;
  uint32_t count;                  /* of `block` or `items` */
  int64_t block[DRYDOCK_MAX_RANK]; /* a descriptor's, if only one was built */
  const struct tvm_hint *items;    /* of a tuple that holds a descriptor */
} tvm_hint;

/* An argument or an option. The caller passes those that have a name; the others are `value`. */
typedef struct {
  const char *name;
  tvm_hint hint;
  drydock_arg value;
} tvm_slot;

typedef struct {
  const char *name, *signature, *doc;
  drydock_status (*find)(size_t index, const drydock_kernel **kernel);
  size_t index;
  size_t argument_count, slot_count; /* the options come last */
  const tvm_slot *slots;
} tvm_kernel;

/* (grid, parameters...) */
int tvm_launch(const tvm_kernel *kernel, const tvm_any *args, int32_t count, tvm_any *result);
/* (name, parameters...) gives that constant of the variant that would be launched. */
int tvm_constant(const tvm_kernel *kernel, const tvm_any *args, int32_t count, tvm_any *result);
int tvm_doc(const tvm_kernel *kernel, const tvm_any *args, int32_t count, tvm_any *result);

#define TVM_EXPORT(symbol, action, kernel)                                                            \
  __attribute__((visibility("default"))) int symbol(void *handle, const tvm_any *args, int32_t count, \
                                                    tvm_any *result) {                                \
    (void)handle;                                                                                     \
    return action(&kernel, args, count, result);                                                      \
  }

#endif
