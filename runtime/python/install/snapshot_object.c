/* Remembers some of Python's state, and tells in a few nanoseconds an item whether it has changed. */
#include "jit_launch.h"

extern char **environ;

typedef struct {
  PyObject_HEAD
  PyObject *absent;   /* stands for a name that is not bound */
  PyObject *bindings; /* a tuple of (owner, name, value); an owner is a dict, a cell or any object with attributes */
  PyObject *copies;   /* a tuple of (container, copy), where a container is a dict, list or set */
  char **environment; /* setenv gives a variable another string whenever it changes, so addresses are enough */
} SnapshotObject;

static bool binding_holds(const SnapshotObject *self, PyObject *binding) {
  PyObject *owner = PyTuple_GET_ITEM(binding, 0), *name = PyTuple_GET_ITEM(binding, 1), *found;
  if (PyDict_CheckExact(owner)) found = PyDict_GetItemWithError(owner, name);
  else if (!read_cell(owner, &found)) Py_XDECREF(found = PyObject_GetAttr(owner, name)); /* only its address is used */
  if (found) return found == PyTuple_GET_ITEM(binding, 2);
  PyErr_Clear();
  return PyTuple_GET_ITEM(binding, 2) == self->absent;
}

static bool is_same_dict(PyObject *dict, PyObject *copy) {
  if (PyDict_GET_SIZE(dict) != PyDict_GET_SIZE(copy)) return false;
  PyObject *key, *value, *old_key, *old_value;
  for (Py_ssize_t left = PyDict_GET_SIZE(dict), at = 0, old_at = 0; left; left--) {
    if (!PyDict_Next(dict, &at, &key, &value) || !PyDict_Next(copy, &old_at, &old_key, &old_value)) return false;
    if (key != old_key || value != old_value) return false;
  }
  return true;
}

static bool copy_holds(PyObject *container, PyObject *copy) {
  if (PyDict_Check(container) && PyDict_Check(copy)) return is_same_dict(container, copy);
  if (PyList_Check(container) && PyList_Check(copy)) {
    if (PyList_GET_SIZE(container) != PyList_GET_SIZE(copy)) return false;
    for (Py_ssize_t at = 0; at < PyList_GET_SIZE(copy); at++) {
      if (PyList_GET_ITEM(container, at) != PyList_GET_ITEM(copy, at)) return false;
    }
    return true;
  }
  int equal = PyObject_RichCompareBool(container, copy, Py_EQ);
  if (equal < 0) PyErr_Clear();
  return equal > 0;
}

static bool is_same_environment(char **old) {
  char **now = environ;
  if (!now) return !*old;
  while (*old && *old == *now) old++, now++;
  return *old == *now;
}

bool snapshot_holds(PyObject *snapshot) {
  if (!Py_IS_TYPE(snapshot, SnapshotType)) return false;
  const SnapshotObject *self = (SnapshotObject *)snapshot;
  bool holds = !self->environment || is_same_environment(self->environment);
  for (Py_ssize_t at = 0; holds && at < PyTuple_GET_SIZE(self->bindings); at++)
    holds = binding_holds(self, PyTuple_GET_ITEM(self->bindings, at));
  for (Py_ssize_t at = 0; holds && at < PyTuple_GET_SIZE(self->copies); at++) {
    PyObject *pair = PyTuple_GET_ITEM(self->copies, at);
    holds = copy_holds(PyTuple_GET_ITEM(pair, 0), PyTuple_GET_ITEM(pair, 1));
  }
  return holds;
}

static PyObject *holds_method(PyObject *self, PyObject *unused) {
  (void)unused;
  return PyBool_FromLong(snapshot_holds(self));
}

static bool are_tuples_of(PyObject *items, Py_ssize_t size) {
  for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(items); at++) {
    PyObject *item = PyTuple_GET_ITEM(items, at);
    if (!PyTuple_Check(item) || PyTuple_GET_SIZE(item) != size) {
      PyErr_Format(PyExc_TypeError, "a snapshot needs tuples of %zd items", size);
      return false;
    }
  }
  return true;
}

static char **copy_of_environment(void) {
  size_t count = 0;
  while (environ && environ[count]) count++;
  char **copy = PyMem_Calloc(count + 1, sizeof *copy);
  for (size_t at = 0; copy && at < count; at++) copy[at] = environ[at];
  return copy;
}

static PyObject *snapshot_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  (void)keywords;
  PyObject *absent, *bindings, *copies;
  int with_environment;
  if (!PyArg_ParseTuple(args, "OO!O!p", &absent, &PyTuple_Type, &bindings, &PyTuple_Type, &copies, &with_environment) ||
      !are_tuples_of(bindings, 3) || !are_tuples_of(copies, 2))
    return NULL;
  SnapshotObject *self = (SnapshotObject *)PyType_GenericAlloc(type, 0);
  if (!self) return NULL;
  self->absent = Py_NewRef(absent);
  self->bindings = Py_NewRef(bindings);
  self->copies = Py_NewRef(copies);
  if (!with_environment || (self->environment = copy_of_environment())) return (PyObject *)self;
  Py_DECREF(self);
  return PyErr_NoMemory();
}

static int snapshot_traverse(SnapshotObject *self, visitproc visit, void *arg) {
  Py_VISIT(self->absent);
  Py_VISIT(self->bindings);
  Py_VISIT(self->copies);
  return 0;
}

static void snapshot_dealloc(SnapshotObject *self) {
  PyObject_GC_UnTrack(self);
  Py_DECREF(self->absent);
  Py_DECREF(self->bindings);
  Py_DECREF(self->copies);
  PyMem_Free(self->environment);
  free_object(self);
}

static PyMethodDef methods[] = {{"holds", holds_method, METH_NOARGS, NULL}, {NULL, NULL, 0, NULL}};

static PyType_Slot snapshot_slots[] = {{Py_tp_methods, methods},
                                       {Py_tp_new, snapshot_new},
                                       {Py_tp_traverse, snapshot_traverse},
                                       {Py_tp_dealloc, snapshot_dealloc},
                                       {0, NULL}};
PyType_Spec SnapshotSpec = {"drydock._native.Snapshot", sizeof(SnapshotObject), 0, OWN_TYPE | Py_TPFLAGS_HAVE_GC,
                            snapshot_slots};
