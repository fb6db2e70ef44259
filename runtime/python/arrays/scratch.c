/* Memory that a call drops when it returns: scratch from the caller's allocator, and a function's workspace.
 *
 * A library gives freed memory out again at once, on the stream that it was allocated for. So that stream must be the
 * launching one, or be ordered around the launch. */
#include "arrays.h"

/* Returns 1 if the launch is being captured. */
static int keep_if_captured(const python_call *call, PyObject *memory) {
  int capturing = is_capturing(call, call->stream);
  if (capturing <= 0) return capturing;
  PyObject *done = call_helper("drydock.launch.scratch", "keep_for_graph", "(O)", memory);
  Py_XDECREF(done);
  return done ? 1 : -1;
}

int keep_workspace(const function_call *prepared, PyObject *workspace) {
  bool is_on_torch_stream = prepared->stream == Py_None && type_of(workspace).is_torch;
  return is_on_torch_stream || keep_if_captured(prepared->call, workspace) >= 0 ? 0 : -1;
}

static int check_scratch(const python_call *call, drydock_device device, uint64_t *address) {
  PyObject *name = call->kernel->name;
  drydock_arg found = drydock_pointer(*address, DRYDOCK_U8);
  if (check_driver(call, drydock_locate(device.backend, &found, address))) return -1;
  if (found.memory == DRYDOCK_MEMORY_HOST)
    return PyErr_Format(DrydockError, "%U: the allocator returned host memory. Return memory of the GPU.", name), -1;
  if (found.memory == DRYDOCK_MEMORY_UNKNOWN || found.device == device.ordinal ||
      call->settings.flags & DRYDOCK_ALLOW_PEERS)
    return 0;
  PyErr_Format(DrydockError,
               "%U: the allocator returned memory of device %d, and the launch is on device %d. Allocate there.", name,
               found.device, device.ordinal);
  return -1;
}

/* `named` is the stream that Python found for the buffer, or None. */
static int order_scratch(python_call *call, drydock_device device, PyObject *buffer, PyObject *owner, PyObject *named) {
  array_type type = type_of(owner);
  void *own = named == Py_None ? call->stream : PyLong_AsVoidPtr(named);
  if (type.exchange && !type.is_torch &&
      type.exchange->current_work_stream(device.backend == DRYDOCK_CUDA ? DL_CUDA : DL_ROCM, device.ordinal, &own))
    return -1;
  int captured = PyErr_Occurred() ? -1 : keep_if_captured(call, buffer);
  if (captured || is_same_stream(own, call->stream)) return captured < 0 ? -1 : 0;
  if (check_driver(call, drydock_order_streams(device, own, call->stream))) return -1;
  call->scratch = (foreign_scratch){buffer, device, own};
  return 0;
}

static int take_scratch(python_call *call, uint64_t size, uint64_t alignment, uint64_t *address) {
  drydock_device device;
  if (check_driver(call, drydock_current_device(backends_of(call), &device))) return -1;
  PyObject *buffer, *owner, *stream;
  PyObject *given =
      call_helper("drydock.launch.scratch", "allocate", "(OKKNi)", call->kernel->allocator, (unsigned long long)size,
                  (unsigned long long)alignment, PyLong_FromVoidPtr(call->stream), device.ordinal);
  if (keep_for_call(call, given) || !PyArg_ParseTuple(given, "KOOO", address, &buffer, &owner, &stream)) return -1;
  if (!*address) return 0;
  return check_scratch(call, device, address) ? -1 : order_scratch(call, device, buffer, owner, stream);
}

/* An exception stays set, for the caller to find when the launch fails. */
uint64_t allocate_scratch(void *user, uint64_t size, uint64_t alignment, void *stream) {
  (void)stream; /* it is the call's */
  python_call *call = user;
  uint64_t address;
  call->scratch.buffer = NULL;
  PyGILState_STATE state = PyGILState_Ensure();
  int failed = take_scratch(call, size, alignment, &address);
  PyGILState_Release(state);
  return failed ? 0 : address;
}

/* The launch has been queued, so a failure cannot be reported. The buffer is then never freed. */
void release_scratch(void *user, uint64_t address, void *stream) {
  (void)address;
  const foreign_scratch *scratch = &((python_call *)user)->scratch;
  if (!scratch->buffer || !drydock_order_streams(scratch->device, stream, scratch->stream)) return;
  PyGILState_STATE state = PyGILState_Ensure();
  Py_INCREF(scratch->buffer);
  PyGILState_Release(state);
}
