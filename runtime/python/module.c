#include "native.h"

#include "launch/call/tuning_options.h"

PyObject *DrydockError, *Refusal;

/* A damaged bundle's names may be any bytes. */
PyObject *text_object(const char *text, size_t size) {
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)size, "backslashreplace");
}

PyObject *raise_for(drydock_status status) {
  bool is_refusal = status == DRYDOCK_ERROR_REFUSED || status == DRYDOCK_ERROR_TARGET;
  PyObject *message = string_object(drydock_last_error());
  if (message) PyErr_SetObject(is_refusal ? Refusal : DrydockError, message);
  Py_XDECREF(message);
  return NULL;
}

PyObject *raise_last_error(void) { return raise_for(DRYDOCK_ERROR_USAGE); }

PyObject *take_exception(void) {
  PyObject *type, *exception, *traceback;
  PyErr_Fetch(&type, &exception, &traceback);
  PyErr_NormalizeException(&type, &exception, &traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return exception;
}

/* `format` must build a tuple. */
PyObject *call_helper(const char *module_name, const char *function_name, const char *format, ...) {
  va_list values;
  va_start(values, format);
  PyObject *arguments = Py_VaBuildValue(format, values);
  va_end(values);
  PyObject *module = arguments ? PyImport_ImportModule(module_name) : NULL;
  PyObject *function = module ? PyObject_GetAttrString(module, function_name) : NULL;
  PyObject *result = function ? PyObject_Call(function, arguments, NULL) : NULL;
  Py_XDECREF(function);
  Py_XDECREF(module);
  Py_XDECREF(arguments);
  return result;
}

static const dd_device *first_device(void) {
  const dd_device *device;
  for (int backend = 0; backend < DD_BACKEND_COUNT; backend++) {
    if (!dd_device_at(backend, 0, &device)) return device;
  }
  return NULL;
}

static PyObject *present_target(PyObject *module, PyObject *unused) {
  (void)module, (void)unused;
  const dd_device *device = first_device();
  if (!device) Py_RETURN_NONE;
  return Py_BuildValue("ssI", device->target, device->name, device->multiprocessors);
}

static PyObject *present_device(PyObject *module, PyObject *unused) {
  (void)module, (void)unused;
  const dd_device *device = first_device();
  if (!device) Py_RETURN_NONE;
  return Py_BuildValue("{sssssIsIsKsIsIsi}", "target", device->target, "name", device->name, "sms",
                       device->multiprocessors, "shared", device->max_shared, "memory",
                       (unsigned long long)device->memory, "l2", device->l2_cache, "threads",
                       device->threads_per_multiprocessor, "is_integrated", device->is_integrated);
}

static int add_constants(PyObject *module) {
#define LIMIT(name)  \
  {                  \
    #name, DD_##name \
  }
  static const struct {
    const char *name;
    long value;
  } limits[] = {LIMIT(FORMAT),           LIMIT(MAX_KERNELS),         LIMIT(MAX_VARIANTS),
                LIMIT(MAX_ARGUMENTS),    LIMIT(MAX_GUARDS),          LIMIT(MAX_PARAMS),
                LIMIT(MAX_DESCRIPTORS),  LIMIT(MAX_OPTIONS),         LIMIT(MAX_NESTING),
                LIMIT(MAX_VALUE_ITEMS),  LIMIT(MAX_PIECE_BYTES),     LIMIT(MAX_FUNCTIONS),
                LIMIT(MAX_IO_SPECS),     LIMIT(MAX_DIMENSIONS),      LIMIT(MAX_REGIONS),
                LIMIT(MAX_REGISTERS),    LIMIT(MAX_LAUNCHES),        LIMIT(MAX_TENSORS),
                LIMIT(MAX_TENSOR_BYTES), LIMIT(MAX_MODEL_REGISTERS), LIMIT(MAX_MODEL_LAUNCHES)};
  for (size_t index = 0; index < sizeof limits / sizeof *limits; index++) {
    if (PyModule_AddIntConstant(module, limits[index].name, limits[index].value)) return -1;
  }
  return PyModule_AddStringConstant(module, "TUNING_OPTIONS", DD_TUNING_OPTIONS);
}

static PyMethodDef functions[] = {
    {"present_device", present_device, METH_NOARGS, "The figures of device 0, or None if there is no GPU."},
    {"present_target", present_target, METH_NOARGS,
     "The target, name and SM count of device 0, or None if there is no GPU."},
    {"allocate_by_exchange", allocate_by_exchange, METH_VARARGS, "A dense array from a type's DLPack exchange table."},
    {"wait_for_stream", wait_for_stream, METH_VARARGS, "Block until a stream's work has run."},
    {"read_weight", read_weight, METH_VARARGS, "Where an array lies, and the stream that works on it."},
    {NULL, NULL, 0, NULL}};

extern PyTypeObject SnapshotType;

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "drydock._native", .m_size = -1,
                                        .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void) {
  PyObject *errors = PyImport_ImportModule("drydock.schema.errors");
  DrydockError = errors ? PyObject_GetAttrString(errors, "DrydockError") : NULL;
  Refusal = DrydockError ? PyObject_GetAttrString(errors, "Refusal") : NULL;
  Py_XDECREF(errors);
  PyObject *module = Refusal ? PyModule_Create(&definition) : NULL;
  if (module && (PyModule_AddType(module, &BundleType) || PyModule_AddType(module, &KernelType) ||
                 PyModule_AddType(module, &FunctionType) || PyModule_AddType(module, &GraphType) ||
                 PyModule_AddType(module, &RouteType) || PyModule_AddType(module, &SnapshotType) ||
                 PyModule_AddType(module, &WeightsType) || PyModule_AddType(module, &InstanceType) ||
                 PyType_Ready(&LauncherType) || add_constants(module)))
    Py_CLEAR(module);
  return module;
}
