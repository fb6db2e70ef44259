/* What drydock.launch.frameworks cannot do in Python: allocate through an exchange table, and wait for a stream. */
#include "native.h"

#include <dlfcn.h>

static void set_allocation_error(void *context, const char *kind, const char *message) {
  (void)context;
  PyErr_Format(PyExc_MemoryError, "%s: %s", kind, message);
}

/* Gives None if the table has no allocator, or DLPack no such dtype. */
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

/* The runtime never waits, so it does not bind this. It has loaded the library. */
static drydock_status synchronize(int backend, void *stream) {
  static const char *const libraries[DD_BACKEND_COUNT][4] = {
      [DD_CUDA] = {"libcuda.so.1"}, [DD_HIP] = {"libamdhip64.so", "libamdhip64.so.7", "libamdhip64.so.6"}};
  const char *symbol = backend == DD_HIP ? "hipStreamSynchronize" : "cuStreamSynchronize";
  void *library = NULL;
  for (const char *const *name = libraries[backend]; *name && !library; name++)
    library = dlopen(*name, RTLD_NOW | RTLD_NOLOAD);
  int (*wait)(void *) = library ? (int (*)(void *))dlsym(library, symbol) : NULL;
  int code = wait ? wait(stream) : -1;
  if (library) dlclose(library);
  return code ? dd_fail(DRYDOCK_ERROR_DRIVER, "%s failed with code %d", symbol, code) : DRYDOCK_OK;
}

static drydock_status wait_on_device(int backend, int device, void *stream) {
  const dd_driver *driver = dd_driver_of(backend);
  dd_context current, primary;
  DD_TRY(dd_start_driver(driver));
  DD_TRY(driver->current(&current));
  if (current.device == device) return synchronize(backend, stream);
  DD_TRY(driver->enter(device, &primary));
  drydock_status status = synchronize(backend, stream), left = driver->leave(&current);
  return status ? status : left;
}

PyObject *wait_for_stream(PyObject *module, PyObject *args) {
  (void)module;
  int is_hip, device;
  unsigned long long stream;
  drydock_status status;
  if (!PyArg_ParseTuple(args, "piK", &is_hip, &device, &stream)) return NULL;
  if (device < 0 || device >= DD_MAX_DEVICES) return PyErr_Format(DrydockError, "there is no device %d", device);
  Py_BEGIN_ALLOW_THREADS;
  status = wait_on_device(is_hip ? DD_HIP : DD_CUDA, device, (void *)(uintptr_t)stream);
  Py_END_ALLOW_THREADS;
  return status ? raise_last_error() : Py_NewRef(Py_None);
}
