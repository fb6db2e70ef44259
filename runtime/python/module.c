#include "native.h"

#include "drydock_tools.h"

PyObject *DrydockError, *Refusal;
static PyObject *package; /* its name */

#define DEFINE_TYPE(name) PyTypeObject *name##Type;
TYPES(DEFINE_TYPE)

void free_object(void *object) {
  PyTypeObject *type = Py_TYPE((PyObject *)object);
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
  Py_DECREF(type);
}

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

static PyObject *import_own(const char *module_name) {
  PyObject *name = PyUnicode_FromFormat("%U%s", package, module_name + strlen("drydock"));
  PyObject *module = name ? PyImport_Import(name) : NULL;
  Py_XDECREF(name);
  return module;
}

/* `format` must build a tuple. */
PyObject *call_helper(const char *module_name, const char *function_name, const char *format, ...) {
  va_list values;
  va_start(values, format);
  PyObject *arguments = Py_VaBuildValue(format, values);
  va_end(values);
  PyObject *module = arguments ? import_own(module_name) : NULL;
  PyObject *function = module ? PyObject_GetAttrString(module, function_name) : NULL;
  PyObject *result = function ? PyObject_Call(function, arguments, NULL) : NULL;
  Py_XDECREF(function);
  Py_XDECREF(module);
  Py_XDECREF(arguments);
  return result;
}

static bool find_first_device(drydock_device_info *info) {
  return !drydock_describe_device((drydock_device){DRYDOCK_CUDA, 0}, info) ||
         !drydock_describe_device((drydock_device){DRYDOCK_HIP, 0}, info);
}

static PyObject *present_target(PyObject *module, PyObject *unused) {
  (void)module, (void)unused;
  drydock_device_info device;
  if (!find_first_device(&device)) Py_RETURN_NONE;
  return Py_BuildValue("ssI", device.target, device.name, device.multiprocessors);
}

static PyObject *present_device(PyObject *module, PyObject *unused) {
  (void)module, (void)unused;
  drydock_device_info device;
  if (!find_first_device(&device)) Py_RETURN_NONE;
  return Py_BuildValue("{sssssIsIsKsIsIsi}", "target", device.target, "name", device.name, "sms",
                       device.multiprocessors, "shared", device.max_shared, "memory", (unsigned long long)device.memory,
                       "l2", device.l2_cache, "threads", device.threads_per_multiprocessor, "is_integrated",
                       (int)device.is_integrated);
}

static int add_constants(PyObject *module) {
  for (const drydock_option *constant = drydock_constants(); constant->name; constant++) {
    PyObject *value = value_object(&constant->value);
    int failed = !value || PyModule_AddObjectRef(module, constant->name, value);
    Py_XDECREF(value);
    if (failed) return -1;
  }
  return 0;
}

static PyMethodDef functions[] = {
    {"present_device", present_device, METH_NOARGS, "The figures of device 0, or None if there is no GPU."},
    {"present_target", present_target, METH_NOARGS,
     "The target, name and SM count of device 0, or None if there is no GPU."},
    {"allocate_by_exchange", allocate_by_exchange, METH_VARARGS, "A dense array from a type's DLPack exchange table."},
    {"wait_for_stream", wait_for_stream, METH_VARARGS, "Block until a stream's work has run."},
    {"read_weight", read_weight, METH_VARARGS, "Where an array lies, and the stream that works on it."},
    {NULL, NULL, 0, NULL}};

/* Python puts the name of the importing package before this. */
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_native", .m_size = -1,
                                        .m_methods = functions};

/* The library's variables can serve one package only. */
static int find_package(PyObject *module) {
  PyObject *name = PyModule_GetNameObject(module);
  PyObject *found = name ? PyObject_CallMethod(name, "removesuffix", "s", "._native") : NULL;
  Py_XDECREF(name);
  if (found && !package) package = Py_NewRef(found);
  if (found && PyUnicode_Compare(found, package))
    PyErr_Format(PyExc_ImportError, "%U is the package that was imported as %U. Import it by one name.", found,
                 package);
  Py_XDECREF(found);
  return PyErr_Occurred() ? -1 : 0;
}

static int find_errors(void) {
  PyObject *errors = import_own("drydock.schema.errors");
  bool found = errors && (DrydockError = PyObject_GetAttrString(errors, "DrydockError")) &&
               (Refusal = PyObject_GetAttrString(errors, "Refusal"));
  Py_XDECREF(errors);
  return found ? 0 : -1;
}

static int add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type) {
  if (!*type) *type = (PyTypeObject *)PyType_FromSpec(spec);
  return *type ? PyModule_AddType(module, *type) : -1;
}

#define ADD_TYPE(name) add_type(module, &name##Spec, &name##Type) ||

PyMODINIT_FUNC PyInit__native(void) {
  list_dl_dtypes();
  PyObject *module = PyModule_Create(&definition);
  if (module && (find_package(module) || prepare_api() || find_errors() || TYPES(ADD_TYPE) add_constants(module) ||
                 add_xla(module)))
    Py_CLEAR(module);
  return module;
}
