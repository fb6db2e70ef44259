#include "native.h"

#ifdef Py_LIMITED_API

static PyObject *cell_type, *method_type, *cell_contents;
static bool has_type_versions;

/* No stable function gives it. On a Python where the probe does not find it, every type is examined at every call. */
unsigned type_version(PyTypeObject *type) {
  enum { OFFSET = 48 * sizeof(void *) };
  return has_type_versions ? *(const unsigned *)((const char *)type + OFFSET) : 0;
}

static unsigned version_once_read(PyObject *type) {
  Py_XDECREF(PyObject_GetAttr(type, cell_contents));
  return type_version((PyTypeObject *)type);
}

/* A class gets a version when it is read, keeps it, loses it at a change, and then gets a later one. */
static int probe_type_versions(void) {
  PyObject *probe = PyObject_CallFunction((PyObject *)&PyType_Type, "s(){OO}", "Probe", cell_contents, Py_None);
  if (!probe) return -1;
  has_type_versions = true;
  unsigned first = version_once_read(probe);
  has_type_versions = first && version_once_read(probe) == first && !PyObject_SetAttr(probe, cell_contents, Py_True) &&
                      type_version((PyTypeObject *)probe) != first && version_once_read(probe) > first;
  Py_DECREF(probe);
  return PyErr_Occurred() ? -1 : 0;
}

int prepare_api(void) {
  PyObject *types = PyImport_ImportModule("types");
  bool found = types && (cell_type = PyObject_GetAttrString(types, "CellType")) &&
               (method_type = PyObject_GetAttrString(types, "MethodType")) &&
               (cell_contents = PyUnicode_InternFromString("cell_contents"));
  Py_XDECREF(types);
  return found ? probe_type_versions() : -1;
}

PyObject *own_attributes(PyObject *object) {
  PyObject *attributes = PyObject_GenericGetDict(object, NULL);
  if (!attributes) PyErr_Clear();
  return attributes;
}

bool read_cell(PyObject *object, PyObject **contents) {
  if ((PyObject *)Py_TYPE(object) != cell_type) return false;
  Py_XDECREF(*contents = PyObject_GetAttr(object, cell_contents)); /* the cell keeps it */
  if (!*contents) PyErr_Clear();
  return true;
}

PyObject *bound_method(PyObject *function, PyObject *self) {
  return PyObject_CallFunctionObjArgs(method_type, function, self, NULL);
}

PyObject *call_with_tuple(PyObject *callable, PyObject *args, PyObject *keywords) {
  Py_ssize_t count = PyTuple_GET_SIZE(args), named = keywords ? PyDict_Size(keywords) : 0, held = 0;
  PyObject *names = named ? PyTuple_New(named) : NULL, *name, *value, *result = NULL;
  if (named && !names) return NULL;
  PyObject **vector = PyMem_Malloc((size_t)(count + named + 1) * sizeof *vector);
  if (!vector) {
    Py_XDECREF(names);
    return PyErr_NoMemory();
  }
  for (Py_ssize_t index = 0; index < count; index++) vector[index] = PyTuple_GET_ITEM(args, index);
  bool are_texts = true;
  for (Py_ssize_t at = 0; held < named && PyDict_Next(keywords, &at, &name, &value); held++) {
    are_texts &= PyUnicode_Check(name);
    PyTuple_SET_ITEM(names, held, Py_NewRef(name));
    vector[count + held] = Py_NewRef(value);
  }
  if (are_texts) result = ((const KernelObject *)callable)->vectorcall(callable, vector, (size_t)count, names);
  else PyErr_SetString(PyExc_TypeError, "keywords must be strings");
  while (held) Py_DECREF(vector[count + --held]);
  PyMem_Free(vector);
  Py_XDECREF(names);
  return result;
}

PyObject *call_with_vector(PyObject *callable, PyObject *const *args, size_t count, PyObject *keywords) {
  PyObject *tuple = tuple_of_objects(args, count), *named = tuple && keywords ? PyDict_New() : NULL;
  bool failed = !tuple || (keywords && !named);
  for (Py_ssize_t index = 0; !failed && keywords && index < PyTuple_GET_SIZE(keywords); index++)
    failed = PyDict_SetItem(named, PyTuple_GET_ITEM(keywords, index), args[count + (size_t)index]);
  PyObject *result = failed ? NULL : PyObject_Call(callable, tuple, named);
  Py_XDECREF(named);
  Py_XDECREF(tuple);
  return result;
}

PyObject *call_method_with_vector(PyObject *name, PyObject *const *args, size_t count, PyObject *keywords) {
  PyObject *method = PyObject_GetAttr(args[0], name);
  PyObject *result = method ? call_with_vector(method, args + 1, count - 1, keywords) : NULL;
  Py_XDECREF(method);
  return result;
}

#endif
