/* What the files that read arrays share. Functions that return int give 0, or -1 with a Python error set. */
#ifndef NATIVE_ARRAYS_H
#define NATIVE_ARRAYS_H

#include "../native.h"

enum { LEGACY_STREAM = 1 }; /* another name for the default one */

/* types.c */
typedef struct {
  PyTypeObject *type;   /* held, so that no other type can come to have the same address */
  unsigned int version; /* from type_version */
  const dl_exchange *exchange;
  bool is_torch;
  bool overrides;  /* it may not agree with its table on its address, dtype or layout */
  bool has_handle; /* read_cached_torch_tensor can read it */
} array_type;

array_type type_of(PyObject *array);
/* Whether the object itself, and not its class, has a `data_ptr`. */
bool has_own_data_ptr(PyObject *array);

/* torch_tensors.c */
const dl_exchange *old_torch_exchange(void);
bool find_torch_handle(PyObject *tensor);
/* Returns false unless a tensor of this dtype and device has been cached. */
bool read_cached_torch_tensor(PyObject *tensor, drydock_arg *arg);
void cache_torch_tensor(PyObject *tensor, const drydock_arg *arg);
/* Whether a tensor with a handle is neither negated nor a ZeroTensor. Its methods take 50 ns each to say so. */
bool is_surely_unmarked(PyObject *tensor);

/* tensors.c */
bool find_dl_dtype(drydock_dtype dtype, dl_tensor *tensor);
int convert_capsule(python_call *call, PyObject *capsule, drydock_arg *arg, const char *name);
int add_allocation_size(python_call *call, PyObject *object, drydock_arg *arg);
COLD int refuse_unreadable(python_call *call, const char *name);

/* inputs.c */
int note_read_only(python_call *call, const drydock_arg *arg);

/* streams.c */
/* The backends that the call's arrays may belong to. */
static inline uint32_t backends_of(const python_call *call) {
  return call->is_on_hip ? DRYDOCK_HIP : call->kernel->backends;
}
/* Raises the driver's failure. It returns 0 for none. */
int check_driver(const python_call *call, drydock_status status);
/* The device whose current stream a call takes from an array on `device`. */
int launching_device(const python_call *call, int32_t device_type, int32_t device);
static inline bool is_same_stream(void *one, void *other) {
  return one == other || ((uintptr_t)one <= LEGACY_STREAM && (uintptr_t)other <= LEGACY_STREAM);
}
int use_stream(python_call *call, void *stream, const char *name);
int use_current_stream(python_call *call, const dl_exchange *exchange, int32_t device_type, int32_t device,
                       const char *name);
/* Returns 1 if the stream is being captured. */
int is_capturing(const python_call *call, void *stream);

#endif
