/* Serves libraries that we know only by a protocol: allocates through an exchange table, and waits for a stream. */
#include "arrays.h"

static void set_allocation_error(void *context, const char *kind, const char *message) {
  (void)context;
  PyErr_Format(PyExc_MemoryError, "%s: %s", kind, message);
}

/* Returns None if the table has no allocator, or if DLPack has no such dtype. */
PyObject *allocate_by_exchange(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *like, *sizes;
  unsigned dtype;
  int is_hip;
  int64_t shape[DRYDOCK_MAX_DIMS];
  dl_tensor prototype = {.shape = shape};
  if (!PyArg_ParseTuple(args, "OO!Ipi", &like, &PyTuple_Type, &sizes, &dtype, &is_hip, &prototype.device_id))
    return NULL;
  const dl_exchange *exchange = exchange_of(like);
  if (!exchange || !exchange->managed_tensor_allocator || !exchange->managed_tensor_to_py_object_no_sync ||
      PyTuple_GET_SIZE(sizes) > DRYDOCK_MAX_DIMS || !find_dl_dtype(dtype, &prototype))
    Py_RETURN_NONE;
  prototype.device_type = is_hip ? DL_ROCM : DL_CUDA;
  prototype.ndim = (int32_t)PyTuple_GET_SIZE(sizes);
  dl_versioned_tensor *allocated;
  void *array;
  if (read_dimensions(sizes, (uint32_t)prototype.ndim, shape) ||
      exchange->managed_tensor_allocator(&prototype, &allocated, NULL, set_allocation_error) ||
      exchange->managed_tensor_to_py_object_no_sync(allocated, &array))
    return PyErr_Occurred() ? NULL : PyErr_NoMemory();
  return array;
}

static int wait_without_gil(drydock_device device, void *stream) {
  drydock_status status;
  Py_BEGIN_ALLOW_THREADS;
  status = drydock_synchronize_stream(device, stream);
  Py_END_ALLOW_THREADS;
  return status ? raise_last_error(), -1 : 0;
}

int wait_for_call(const python_call *call, drydock_device device) {
  int capturing = is_capturing(call, call->stream);
  return capturing ? -(capturing < 0) : wait_without_gil(device, call->stream);
}

PyObject *wait_for_stream(PyObject *module, PyObject *args) {
  (void)module;
  int is_hip, device;
  unsigned long long stream;
  if (!PyArg_ParseTuple(args, "piK", &is_hip, &device, &stream)) return NULL;
  if (device < 0) return PyErr_Format(DrydockError, "there is no device %d", device);
  return wait_without_gil(device_from(is_hip, device), (void *)(uintptr_t)stream) ? NULL : Py_NewRef(Py_None);
}
