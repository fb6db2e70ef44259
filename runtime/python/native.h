/* drydock._native: Python's way into the runtime. It converts values, and decides nothing. */
#ifndef DD_NATIVE_H
#define DD_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "dlpack.h"
#include "function.h"

typedef struct {
  PyObject_HEAD
  drydock_bundle *bundle; /* NULL once closed */
  Py_ssize_t users;       /* calls under way, which a close must wait for */
  bool closing;
} BundleObject;

typedef struct {
  PyObject_HEAD
  BundleObject *owner;
  const drydock_kernel *kernel;
  PyObject *name;
  PyObject *names;                 /* of the arguments, interned */
  PyObject *positions;             /* name to index */
  PyObject *allocator;             /* or NULL */
  Py_ssize_t positional, variadic; /* how many may come by position; where *args is, or -1 */
  uint64_t flags;
} KernelObject;

enum { MAX_JOINED_STREAMS = 16 };

/* A Python call as the runtime takes it. Only the counts are initialised. */
typedef struct {
  KernelObject *kernel;
  size_t item_count, descriptor_count, joined_count;
  PyObject *kept;              /* a list of temporaries, or NULL */
  PyObject *foreign;           /* a list of (array, where its drydock_arg is) that Python must read, or NULL */
  const dl_exchange *exchange; /* of the first GPU tensor */
  bool has_stream, stream_was_given;
  void *stream, *joined[MAX_JOINED_STREAMS];
  drydock_settings settings;
  PyObject *objects[DD_MAX_ARGUMENTS]; /* borrowed; NULL where omitted */
  drydock_arg args[DD_MAX_ARGUMENTS];
  drydock_option options[DD_MAX_OPTIONS];
  drydock_arg items[DD_MAX_GUARDS];
  drydock_descriptor descriptors[DD_MAX_DESCRIPTORS];
} python_call;

extern PyObject *DrydockError, *Refusal;
extern PyTypeObject BundleType, KernelType, LauncherType;

/* Functions that return int give 0, or -1 with a Python error set. */
PyObject *text_object(const char *text, size_t size);
PyObject *raise_last_error(void);
PyObject *raise_for(drydock_status status);
int hold_bundle(BundleObject *bundle);
void release_bundle(BundleObject *bundle);

int bind_call(python_call *call, KernelObject *kernel, PyObject *const *args, Py_ssize_t count, PyObject *keywords);
void release_call(python_call *call);
int keep_for_call(python_call *call, PyObject *owned);
int convert_value(python_call *call, PyObject *object, drydock_arg *arg, const char *name, int depth);
int refuse_value(python_call *call, const char *name, const char *fault);
PyObject *value_object(const drydock_arg *value);
PyObject *call_helper(const char *module, const char *function, const char *format, ...);

PyObject *rehearse_function(drydock_bundle *bundle, PyObject *args);

/* Returns 1 if the object's type has no DLPack exchange table. */
int convert_exchanged_tensor(python_call *call, PyObject *object, drydock_arg *arg, const char *name);
int convert_foreign_arrays(python_call *call);

#endif
