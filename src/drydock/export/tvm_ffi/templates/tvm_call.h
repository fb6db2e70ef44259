/* How a generated module describes its kernels to tvm_call.c, its functions to tvm_function.c, and
 * its models to tvm_model.c. A caller of the module sees the following.
 *
 * Loading. The process supplies TVM-FFI's functions, so a host that opens libtvm_ffi.so with dlopen needs RTLD_GLOBAL.
 *
 * Kernels. The grid is an integer or a tuple of up to three. Arguments left off the end take their defaults, and None
 * leaves a tuned one to the runtime. A descriptor is (tensor, block_shape) or (tensor, block_shape, "nan"). The tensor
 * alone will do if one block shape was built, from constexprs that are filled in. A config with a pre_hook is refused.
 *
 * Streams. A call uses the current stream of its first GPU tensor's device, or the default stream if it has no such
 * tensor. Unified memory follows the other tensors, or else the current device. If the first tensor that is not on the
 * CPU is unified or pinned, TVM-FFI asks for device 0's stream, so on another device use tvm_ffi.use_raw_stream.
 *
 * Functions. A tuple or list is returned as an array, and a dict or dataclass as a map. Memory comes from the calling
 * framework, or from TVMFFIEnvSetDLPackManagedTensorAllocator, on the inputs' device. So a function that needs memory
 * must take a tensor. The workspace is freed once the launches are queued, so the allocator must reuse memory in stream
 * order. An input that a result lies in must be a Tensor, since a bare DLTensor cannot be kept alive.
 *
 * Models. load(weights, device, convert) defaults to the device of the first GPU tensor, or else the current one, and
 * uses tensors on that device in place. With several models it is load_NAME, by each one's first function.
 * "synchronize" waits, and reports a bad index. An instance is freed with the last of its functions.
 *
 * Errors. TypeError is a malformed grid, argument count or value. ValueError is a refused call or weight, and nothing
 * was launched. IndexError is an earlier call's bad index. RuntimeError is a missing driver, allocator or target, or a
 * failure in the driver. */
#ifndef TVM_CALL_H
#define TVM_CALL_H

#include <stdbool.h>

#include "drydock.h"
#include "tvm_abi.h"

/* How to read an argument whose own type is ambiguous. */
typedef struct tvm_arg_spec {
  enum { TVM_PLAIN, TVM_NONE_OMITS, TVM_DESCRIPTOR, TVM_DESCRIPTOR_IF_TUPLE } kind;
  uint32_t count;                   /* of `block` or `items` */
  int64_t block[DRYDOCK_MAX_RANK];  /* a descriptor's block shape, if a call may leave it out */
  const struct tvm_arg_spec *items; /* of a tuple that holds a descriptor */
} tvm_arg_spec;

/* An argument or an option. The caller passes those that have a name; the others are `value`. */
typedef struct {
  const char *name;
  tvm_arg_spec spec;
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
int tvm_doc(const char *const *doc, const tvm_any *args, int32_t count, tvm_any *result);

/* The structure of the wrapper's result. The outputs come in order, and a map's items are keys and values in turn. */
typedef struct tvm_tree_spec {
  enum { TVM_OUTPUT, TVM_CONSTANT, TVM_SEQUENCE, TVM_MAPPING } kind;
  drydock_arg value;
  size_t count;
  const struct tvm_tree_spec *items;
} tvm_tree_spec;

typedef struct {
  const char *name;
  bool is_float;
} tvm_input;

typedef struct {
  const char *name, *signature, *doc;
  drydock_status (*find)(size_t index, const drydock_function **function);
  size_t index;
  size_t input_count, checked_count, output_count;
  const tvm_input *inputs;
  const tvm_slot *checked; /* fixed arguments that the caller passes after the inputs, with their values */
  tvm_tree_spec result;
  const char *loader; /* the name of what makes its instances, or null if it has no model */
} tvm_function;

/* (inputs..., checked...) gives what the wrapper returns. */
int tvm_call_function(const tvm_function *function, const tvm_any *args, int32_t count, tvm_any *result);

/* Does the same in an instance, or in none. */
int tvm_call_in(drydock_instance *instance, const tvm_function *function, const tvm_any *args, int32_t count,
                tvm_any *result);

typedef struct {
  const char *name, *doc; /* of its loader */
  size_t function_count;
  const tvm_function *const *functions;
} tvm_model;

/* (weights, device, convert) gives an instance. */
int tvm_load_model(const tvm_model *model, const tvm_any *args, int32_t count, tvm_any *result);
/* Raises an error that says how to call a model's function. */
int tvm_needs_instance(const tvm_function *function, const tvm_any *args, int32_t count, tvm_any *result);

/* Conversions that kernels and functions share, in tvm_values.c. */
__attribute__((cold, format(printf, 2, 3))) int tvm_raise(const char *kind, const char *format, ...);
static inline int tvm_refuse(const char *callee, const char *argument, const char *kind, const char *fault) {
  tvm_raise(kind, "%s: argument %s %s", callee, argument, fault);
  return -1;
}
static inline const void *tvm_cell_of(const tvm_any *value) { return (const char *)value->v_ptr + TVM_OBJECT_HEADER; }
int tvm_check(drydock_status status);
tvm_span tvm_text_of(const tvm_any *value);           /* the data is null if the value is not a string */
const dl_tensor *tvm_tensor_of(const tvm_any *value); /* null if the value is not a tensor */
dl_dtype tvm_dl_dtype(drydock_dtype dtype);           /* has 0 bits if DLPack lacks the dtype */
int tvm_read_dtype(const char *callee, const char *argument, dl_dtype dtype, drydock_arg *arg);
int tvm_read_pointer(const char *callee, const char *argument, const dl_tensor *tensor, drydock_arg *arg);
int tvm_read_tensor(const char *callee, const char *argument, const dl_tensor *tensor, drydock_tensor *read);
int tvm_write_value(const drydock_arg *value, tvm_any *result);
int tvm_gather(const char *maker, tvm_any *items, size_t count, tvm_any *result);
void tvm_release(const tvm_any *values, size_t count);

/* Finds the device of a call. Zero this, then pass each tensor to tvm_note_tensor in order. */
typedef struct {
  const dl_tensor *first; /* the first that is not on the CPU */
  const dl_tensor *home;  /* the first on a GPU, else the first in unified memory, else the first */
} tvm_devices;

typedef struct {
  int32_t type, id;
} tvm_device;

void tvm_note_tensor(tvm_devices *devices, const dl_tensor *tensor);
tvm_device tvm_device_of(const tvm_devices *devices); /* of type 0 if there is no tensor */
void *tvm_stream_of(const tvm_devices *devices);

#define TVM_EXPORT(symbol, action, kernel)                                                            \
  __attribute__((visibility("default"))) int symbol(void *handle, const tvm_any *args, int32_t count, \
                                                    tvm_any *result) {                                \
    (void)handle;                                                                                     \
    return action(&kernel, args, count, result);                                                      \
  }

#endif
