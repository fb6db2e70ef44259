/* drydock._native: Python's binding of the runtime. It converts values, and leaves the rest to drydock.h. */
#ifndef NATIVE_H
#define NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <structmember.h>

#include "dlpack.h"
#include "drydock.h"
#include "limited_api.h"

#define COLD __attribute__((cold, noinline))
#define HOT __attribute__((hot)) /* keeps the code of a warm launch together */
#define OWN_TYPE (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE)
/* Each object that can be called has its `vectorcall` as its first field. */
#define VECTORCALL_MEMBER {"__vectorcalloffset__", T_PYSSIZET, offsetof(KernelObject, vectorcall), READONLY, NULL}

typedef struct BundleObject {
  PyObject_HEAD
  drydock_bundle *bundle;      /* NULL once closed */
  PyObject *memory;            /* the bytes that it was opened from, or NULL */
  struct BundleObject *lender; /* whose `bundle` this is, held until a close; or NULL */
  Py_ssize_t users;            /* calls under way, which a close must wait for */
  bool closing;
} BundleObject;

/* One of a kernel's arguments, or of a function's inputs, outputs and workspace. */
typedef struct {
  const char *name;
  uint8_t kind; /* of an input */
  bool is_constexpr;
  bool sets_option; /* to the JIT, a keyword that names both an argument and an option sets both */
} argument;

typedef struct {
  PyObject_HEAD
  vectorcallfunc vectorcall; /* NULL in a kernel */
  BundleObject *owner;
  const drydock_kernel *kernel; /* NULL in a function */
  argument *arguments;
  PyObject *name;
  PyObject *names;                 /* of the arguments, interned */
  PyObject *positions;             /* name to index */
  PyObject *allocator;             /* or NULL */
  Py_ssize_t positional, variadic; /* how many may come by position; where *args is, or -1 */
  uint64_t flags;
  uint32_t backends;
  bool is_vetted; /* under drydock.install, Python must choose the variant */
} KernelObject;

typedef struct {
  PyObject_HEAD
  BundleObject *owner; /* held, so that a close waits until the weights are gone */
  const drydock_model *model;
  drydock_weights *weights;
  PyObject *borrowed; /* what keeps the memory that the weights do not own, or NULL */
} WeightsObject;

typedef struct {
  PyObject_HEAD
  drydock_instance *instance; /* it and its weights are NULL until it starts, and once it is closed */
  PyObject *weights;
  Py_ssize_t users;
  bool closing;
} InstanceObject;

/* How one of a wrapper's parameters becomes inputs. */
typedef struct {
  PyObject *flatten;  /* checks a value and gives the inputs in it; NULL where the value is itself one */
  PyObject *accepted; /* an immutable value that `flatten` found to be the fixed one, or NULL */
  Py_ssize_t input_count;
  int is_required;
} parameter;

typedef struct {
  KernelObject signature; /* its names are the wrapper's parameters */
  const drydock_function *function;
  drydock_function_info info;
  parameter *parameters;
  PyObject *rebuild;        /* from the list of outputs to the result; None where that is the only output */
  PyObject *frameworks;     /* by type of array */
  InstanceObject *instance; /* NULL unless it has a model */
} FunctionObject;

enum { MAX_OTHER_STREAMS = 16 };

/* A buffer from the caller's allocator whose library works on another stream than the launch. */
typedef struct {
  PyObject *buffer; /* borrowed; NULL if there is none */
  drydock_device device;
  void *stream;
} foreign_scratch;

/* A Python call as the runtime takes it. Only the counts are initialised. */
typedef struct {
  KernelObject *kernel;
  size_t item_count, descriptor_count;
  PyObject *kept;              /* a list of temporaries, or NULL */
  PyObject *deferred;          /* a list of (array, where its drydock_arg is) that Python must read, or NULL */
  PyObject *read_only;         /* a set of where the drydock_arg of each read-only array is, or NULL */
  const dl_exchange *exchange; /* of the first GPU tensor */
  const dl_exchange *managed;  /* of a tensor in CUDA's managed memory, or NULL */
  const char *managed_name;
  bool has_stream, stream_was_given, is_on_hip;
  bool must_wait;     /* an array's library names no stream that could wait for the launch, so the host does */
  bool reads_layouts; /* each pointer that is converted is then the `data` of a drydock_tensor */
  uint64_t skipped;   /* a bit for each keyword that is for the caller, not the kernel */
  void *stream;
  foreign_scratch scratch;
  drydock_settings settings;
  PyObject *objects[DRYDOCK_MAX_ARGUMENTS]; /* borrowed; NULL where omitted */
  drydock_arg args[DRYDOCK_MAX_ARGUMENTS];
  void *other_streams[MAX_OTHER_STREAMS];
  drydock_option options[DRYDOCK_MAX_OPTIONS];
  drydock_arg items[DRYDOCK_MAX_ITEMS];
  drydock_descriptor descriptors[DRYDOCK_MAX_DESCRIPTORS];
} python_call;

extern PyObject *DrydockError, *Refusal;

/* A type's file defines its Spec, from which the module makes its Type. */
#define TYPES(X) X(Bundle) X(Kernel) X(Launcher) X(Function) X(Graph) X(Route) X(Snapshot) X(Weights) X(Instance)
#define DECLARE_TYPE(name)       \
  extern PyType_Spec name##Spec; \
  extern PyTypeObject *name##Type;
TYPES(DECLARE_TYPE)
/* Ends a dealloc. */
void free_object(void *object);

/* Functions that return int give 0, or -1 with a Python error set. */
PyObject *text_object(const char *text, size_t size);
static inline PyObject *string_object(const char *text) { return text_object(text, strlen(text)); }
PyObject *raise_last_error(void);
PyObject *raise_for(drydock_status status);
void raise_closed(void);
static inline drydock_device device_from(int is_hip, int ordinal) {
  return (drydock_device){is_hip ? DRYDOCK_HIP : DRYDOCK_CUDA, ordinal};
}
/* Gives (is_hip, ordinal). */
static inline PyObject *device_object(drydock_device device) {
  return Py_BuildValue("Oi", device.backend == DRYDOCK_HIP ? Py_True : Py_False, device.ordinal);
}
static inline drydock_arg host_memory(PyObject *bytes) {
  drydock_arg pointer = drydock_buffer((uintptr_t)PyBytes_AsString(bytes), DRYDOCK_U8, (uint64_t)PyBytes_Size(bytes));
  pointer.memory = DRYDOCK_MEMORY_HOST;
  return pointer;
}
PyObject *take_exception(void);
int hold_bundle(BundleObject *bundle);
void release_bundle(BundleObject *bundle);
int hold_instance(InstanceObject *instance);
void release_instance(InstanceObject *instance);

/* These serve a FunctionObject too, which starts with a KernelObject. */
int name_parameters(KernelObject *kernel, const char *name, PyObject *names);
KernelObject *new_kernel_object(PyTypeObject *type, BundleObject *owner, PyObject *allocator, uint64_t flags);
int kernel_traverse(KernelObject *self, visitproc visit, void *arg);
int kernel_clear(KernelObject *self);
void kernel_dealloc(KernelObject *self);
/* install/. A kernel whose flags pin a variant follows the JIT, as the one that it was made from does. */
void adopt_pin(KernelObject *kernel);

void start_call(python_call *call, KernelObject *kernel);
/* Fills `objects`. */
int bind_objects(python_call *call, PyObject *const *args, Py_ssize_t count, PyObject *keywords);
/* Reads the deferred arrays, and decides which stream launches. */
int finish_reading(python_call *call);
int bind_call(python_call *call, PyObject *const *args, Py_ssize_t count, PyObject *keywords);
void release_call(python_call *call);
int keep_for_call(python_call *call, PyObject *owned);
int convert_value(python_call *call, PyObject *object, drydock_arg *arg, const char *name, int depth);
int convert_number(python_call *call, PyObject *object, drydock_arg *arg, const char *name);
int convert_array(python_call *call, PyObject *object, drydock_arg *arg, const char *name);
int refuse_value(python_call *call, const char *name, const char *fault);
PyObject *value_object(const drydock_arg *value);
/* Puts a new reference into a new tuple or list. If `item` is NULL after a failure, it clears the sequence. */
void set_item(PyObject **sequence, size_t index, PyObject *item);
PyObject *tuple_of_objects(PyObject *const *objects, size_t count); /* a NULL becomes None */
PyObject *tuple_of_integers(const int64_t *numbers, uint64_t count);
int read_dimensions(PyObject *tuple, uint32_t rank, int64_t *out);
int read_layout(PyObject *shape, PyObject *strides, drydock_tensor *tensor);
/* `module` starts with "drydock", which stands for the package that has this copy of the extension. */
PyObject *call_helper(const char *module, const char *function, const char *format, ...);

int launch_kernel(KernelObject *kernel, PyObject *grid, PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                  uint64_t skipped);
PyObject *dry_run_function(drydock_bundle *bundle, PyObject *args);
PyObject *measure_symbols(drydock_bundle *bundle, PyObject *args);

/* A call of a function whose outputs and workspace have been allocated. */
typedef struct {
  python_call *call;
  FunctionObject *self;
  size_t input_count, output_count;
  PyObject **given;        /* the inputs, borrowed; then the memory of each output and the workspace, or NULL */
  drydock_tensor *tensors; /* one for each memory: the inputs, the outputs and the workspace */
  drydock_arg *args;       /* each memory as the runtime takes it */
  drydock_call_info info;
  PyObject *like;                                  /* the input whose framework allocates, borrowed; or None */
  PyObject *framework, *device, *stream, *outputs; /* NULL until they are made */
} function_call;

typedef PyObject *function_action(function_call *prepared);
PyObject *with_function_call(FunctionObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                             function_action *action);
int allocate_outputs(function_call *prepared);
PyObject *function_result(function_call *prepared);
PyObject *bind_graph(function_call *prepared);
PyObject *queue_instance_call(function_call *prepared);
PyObject *read_weight(PyObject *module, PyObject *args);

/* xla/ */
int add_xla(PyObject *module);
/* Returns 0 if the call is not JAX's. Otherwise `result` is set, or a Python error is. */
int offer_to_jax(const function_call *prepared, PyObject **result);

/* arrays/ */
int check_inputs(const function_call *prepared);
void list_dl_dtypes(void);
int keep_workspace(const function_call *prepared, PyObject *workspace);
uint64_t allocate_scratch(void *call, uint64_t size, uint64_t alignment, void *stream);
void release_scratch(void *call, uint64_t address, void *stream);
PyObject *allocate_by_exchange(PyObject *module, PyObject *args);
PyObject *wait_for_stream(PyObject *module, PyObject *args);
const dl_exchange *exchange_of(PyObject *array);
/* Returns 1 if the object's type has no DLPack exchange table, or if a kernel's argument may not agree with it. */
int convert_exchanged_tensor(python_call *call, PyObject *object, drydock_arg *arg, const char *name);
/* `parts` are ((address, dtype), the array whose stream counts). */
int convert_pointer(python_call *call, PyObject *object, PyObject *parts, drydock_arg *arg, const char *name);
int use_managed_memory_stream(python_call *call);
int follow_capture(python_call *call);
int wait_for_call(const python_call *call, drydock_device device);
int convert_deferred_arrays(python_call *call);

#endif
