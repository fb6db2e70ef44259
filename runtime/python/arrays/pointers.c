/* Reads what no exchange table describes, from what drydock.launch.arrays finds. */
#include "arrays.h"

/* Asks the driver which device has the memory. The launch refuses any that is on the host. */
static int locate(python_call *call, drydock_arg *arg) {
  if (!arg->as.u || call->settings.target) return 0;
  drydock_arg found = *arg;
  if (check_driver(call, drydock_locate(backends_of(call), &found, NULL))) return -1;
  if (found.memory >= DRYDOCK_MEMORY_CUDA) *arg = found;
  return 0;
}

static int use_stream_object(python_call *call, PyObject *stream, const char *name) {
  if (stream == Py_None || call->stream_was_given) return 0;
  void *handle = PyLong_AsVoidPtr(stream);
  return PyErr_Occurred() ? -1 : use_stream(call, handle, name);
}

/* Uses the current stream of the library of `owner`, for the device that the pointer is on. */
static int use_stream_of(python_call *call, PyObject *owner, const drydock_arg *arg, const char *name) {
  if (call->stream_was_given || call->settings.target) return 0;
  array_type type = type_of(owner);
  if (arg->memory < DRYDOCK_MEMORY_CUDA) {
    drydock_device current;
    bool may_be_managed = arg->as.u && type.exchange && !type.is_torch &&
                          !drydock_current_device(backends_of(call), &current) && current.backend == DRYDOCK_CUDA;
    return may_be_managed ? use_current_stream(call, type.exchange, DL_CUDA_MANAGED, 0, name) : 0;
  }
  int32_t device_type = arg->memory == DRYDOCK_MEMORY_CUDA ? DL_CUDA : DL_ROCM;
  if (type.exchange) return use_current_stream(call, type.exchange, device_type, arg->device, name);
  PyObject *stream = call_helper("drydock.launch.arrays", "stream_of", "(Oi)", owner,
                                 launching_device(call, device_type, arg->device));
  return keep_for_call(call, stream) ? -1 : use_stream_object(call, stream, name);
}

static int read_pointer(python_call *call, PyObject *pointer, drydock_arg *arg) {
  unsigned long long address;
  unsigned dtype;
  if (!PyArg_ParseTuple(pointer, "KI", &address, &dtype)) return -1;
  *arg = drydock_pointer(address, dtype);
  return locate(call, arg);
}

int convert_pointer(python_call *call, PyObject *object, PyObject *parts, drydock_arg *arg, const char *name) {
  PyObject *pointer, *owner;
  bool failed = !PyArg_ParseTuple(parts, "OO", &pointer, &owner) || read_pointer(call, pointer, arg) ||
                use_stream_of(call, owner, arg, name);
  return failed ? -1 : add_allocation_size(call, object, arg);
}

/* A deferred array, and its drydock.launch.arrays.Reading. */
typedef struct {
  PyObject *array, *pointer, *layout, *stream;
  const char *name;
  drydock_arg *arg;
  int is_read_only, is_tensor;
} reading;

static int unpack_reading(PyObject *entry, PyObject *found, reading *read) {
  PyObject *where;
  if (!PyArg_ParseTuple(entry, "OsO", &read->array, &read->name, &where)) return -1;
  read->arg = PyLong_AsVoidPtr(where);
  return PyArg_ParseTuple(found, "OOOpp", &read->pointer, &read->layout, &read->stream, &read->is_read_only,
                          &read->is_tensor)
             ? 0
             : -1;
}

/* Exporting to a stream orders the library's pending work before it, which a capture would not allow. */
static int export_array(python_call *call, const reading *read) {
  void *stream = read->stream == Py_None ? call->stream : PyLong_AsVoidPtr(read->stream);
  int capturing = read->stream == Py_None ? is_capturing(call, stream) : 0;
  if (capturing < 0) return -1;
  PyObject *capsule = call_helper("drydock.launch.arrays", "export", "(ON)", read->array,
                                  PyLong_FromVoidPtr(capturing ? NULL : stream));
  if (!capsule) return refuse_unreadable(call, read->name);
  drydock_arg own = *read->arg;
  if (keep_for_call(call, capsule) || convert_capsule(call, capsule, read->arg, read->name)) return -1;
  if (read->is_tensor && (own.as.u != read->arg->as.u || own.type != read->arg->type)) *read->arg = own;
  bool names_no_stream = read->stream == Py_None && !read->is_tensor && read->arg->memory != DRYDOCK_MEMORY_HOST;
  call->must_wait |= names_no_stream && !call->stream_was_given;
  return 0;
}

static int read_named_stream(python_call *call, const reading *read) {
  if (read->pointer != Py_None && read_pointer(call, read->pointer, read->arg)) return -1;
  return use_stream_object(call, read->stream, read->name);
}

/* What Triton takes for a tensor goes on Triton's stream, unless another array names one. An interface with no
 * stream is how Numba names the default one. */
static int read_default_stream(python_call *call, const reading *read) {
  if (read->is_tensor) return call->has_stream ? 0 : use_stream_of(call, Py_None, read->arg, read->name);
  bool is_on_default = read->layout != Py_None && read->stream == Py_None && !call->stream_was_given;
  return is_on_default ? use_stream(call, NULL, read->name) : 0;
}

static int read_rest(python_call *call, const reading *read) {
  PyObject *shape, *strides;
  if (read->layout == Py_None) {
    if (export_array(call, read)) return -1;
  } else if (call->reads_layouts) {
    if (!PyArg_ParseTuple(read->layout, "O!O", &PyTuple_Type, &shape, &strides)) return -1;
    if (strides == Py_None) return refuse_value(call, read->name, "has strides that are not whole elements. Copy it.");
    if (read_layout(shape, strides, (drydock_tensor *)read->arg)) return -1;
  }
  if (read->is_read_only && note_read_only(call, read->arg)) return -1;
  return add_allocation_size(call, read->array, read->arg);
}

int convert_deferred_arrays(python_call *call) {
  /* The stream must be known before any array is exported to it. */
  static int (*const passes[])(python_call *, const reading *) = {read_named_stream, read_default_stream, read_rest};
  PyObject *found = call_helper("drydock.launch.arrays", "read_arrays", "(OOi)", call->kernel->name, call->deferred,
                                (call->settings.flags & DRYDOCK_ALLOW_PEERS) != 0);
  if (keep_for_call(call, found)) return -1;
  for (size_t pass = 0; pass < sizeof passes / sizeof *passes; pass++) {
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(call->deferred); index++) {
      reading read;
      PyObject *item = PyList_GetItem(found, index);
      if (!item || unpack_reading(PyList_GET_ITEM(call->deferred, index), item, &read) || passes[pass](call, &read))
        return -1;
    }
  }
  Py_CLEAR(call->deferred);
  return 0;
}
