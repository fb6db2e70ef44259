/* An open bundle, which hands Python only bytes that the runtime has checked. */
#include "native.h"

#include "drydock_tools.h"

void raise_closed(void) {
  PyErr_SetString(DrydockError, "the bundle was closed. Load it again, or close it after its last use.");
}

int hold_bundle(BundleObject *self) {
  if (!self->bundle || self->closing) return raise_closed(), -1;
  self->users++;
  return 0;
}

static void close_if_unused(BundleObject *self) {
  if (!self->closing || self->users || !self->bundle) return;
  drydock_bundle *bundle = self->bundle;
  self->bundle = NULL;
  if (self->lender) {
    release_bundle(self->lender);
    return;
  }
  Py_BEGIN_ALLOW_THREADS;
  drydock_close(bundle);
  Py_END_ALLOW_THREADS;
}

void release_bundle(BundleObject *self) {
  self->users--;
  close_if_unused(self);
}

static PyObject *borrow_bundle(PyTypeObject *type, BundleObject *lender) {
  if (hold_bundle(lender)) return NULL;
  BundleObject *self = (BundleObject *)PyType_GenericAlloc(type, 0);
  if (!self) return release_bundle(lender), NULL;
  self->bundle = lender->bundle;
  self->lender = (BundleObject *)Py_NewRef((PyObject *)lender);
  return (PyObject *)self;
}

/* Takes a path, the bundle itself as bytes, or another such object, whose loaded kernels it then shares. */
static PyObject *bundle_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  (void)keywords;
  PyObject *source, *path = NULL;
  if (!PyArg_ParseTuple(args, "O", &source)) return NULL;
  if (Py_TYPE(source) == BundleType) return borrow_bundle(type, (BundleObject *)source);
  if (!PyBytes_Check(source) && !PyUnicode_FSConverter(source, &path)) return NULL;
  BundleObject *self = (BundleObject *)PyType_GenericAlloc(type, 0);
  if (self && !path) self->memory = Py_NewRef(source);
  if (self && (path ? drydock_open(PyBytes_AS_STRING(path), &self->bundle)
                    : drydock_open_memory(PyBytes_AS_STRING(source), (size_t)PyBytes_Size(source), &self->bundle))) {
    raise_last_error();
    Py_CLEAR(self);
  }
  Py_XDECREF(path);
  return (PyObject *)self;
}

/* Garbage collection can come while a captured graph still holds a kernel, so this unloads nothing. */
static void bundle_dealloc(BundleObject *self) {
  if (!self->lender) drydock_abandon(self->bundle);
  Py_XDECREF((PyObject *)self->lender);
  Py_XDECREF(self->memory);
  free_object(self);
}

static PyObject *bundle_close(BundleObject *self, PyObject *unused) {
  (void)unused;
  self->closing = true;
  close_if_unused(self);
  Py_RETURN_NONE;
}

static PyObject *entries_of(const drydock_bundle *bundle, uint32_t list, size_t count) {
  PyObject *entries = PyList_New((Py_ssize_t)count);
  drydock_entry entry;
  for (size_t position = 0; entries && position < count; position++)
    set_item(
        &entries, position,
        drydock_entry_at(bundle, list, position, &entry)
            ? raise_last_error()
            : Py_BuildValue("NNN", string_object(entry.name), string_object(entry.id), string_object(entry.origin)));
  return entries;
}

static PyObject *list_entries(drydock_bundle *bundle, PyObject *args) {
  (void)args;
  return entries_of(bundle, DRYDOCK_KERNELS, drydock_kernel_count(bundle));
}

static PyObject *list_functions(drydock_bundle *bundle, PyObject *args) {
  (void)args;
  return entries_of(bundle, DRYDOCK_FUNCTIONS, drydock_function_count(bundle));
}

static PyObject *list_models(drydock_bundle *bundle, PyObject *args) {
  (void)args;
  return entries_of(bundle, DRYDOCK_MODELS, drydock_model_count(bundle));
}

static PyObject *find_position(drydock_bundle *bundle, PyObject *args) {
  const char *name;
  const drydock_kernel *kernel;
  drydock_kernel_info info;
  if (!PyArg_ParseTuple(args, "s", &name)) return NULL;
  if (drydock_find_kernel(bundle, name, &kernel) || drydock_describe_kernel(kernel, &info)) return raise_last_error();
  return PyLong_FromUnsignedLong(info.index);
}

static void take_bytes(void *result, const void *data, size_t size) {
  *(PyObject **)result = PyBytes_FromStringAndSize(data, (Py_ssize_t)size);
}

/* It clears the list after a failure. */
static void append_bytes(void *user, const void *data, size_t size) {
  PyObject **list = user, *bytes = NULL;
  if (*list) take_bytes(&bytes, data, size);
  if (!bytes || PyList_Append(*list, bytes)) Py_CLEAR(*list);
  Py_XDECREF(bytes);
}

static PyObject *tables_of(drydock_bundle *bundle, uint32_t list, PyObject *args) {
  unsigned position;
  PyObject *tables = PyArg_ParseTuple(args, "I", &position) ? PyList_New(0) : NULL;
  if (!tables || !drydock_read_tables(bundle, list, position, append_bytes, &tables)) return tables;
  Py_DECREF(tables);
  return raise_last_error();
}

static PyObject *read_tables(drydock_bundle *bundle, PyObject *args) {
  return tables_of(bundle, DRYDOCK_KERNELS, args);
}
static PyObject *read_function_tables(drydock_bundle *bundle, PyObject *args) {
  return tables_of(bundle, DRYDOCK_FUNCTIONS, args);
}
static PyObject *read_model_tables(drydock_bundle *bundle, PyObject *args) {
  return tables_of(bundle, DRYDOCK_MODELS, args);
}

static PyObject *needs_weights(drydock_bundle *bundle, PyObject *args) {
  unsigned position;
  const drydock_model *model;
  drydock_model_info info;
  drydock_model_tensor tensor = {.is_required = false};
  if (!PyArg_ParseTuple(args, "I", &position)) return NULL;
  if (drydock_model_at(bundle, position, &model) || drydock_describe_model(model, &info)) return raise_last_error();
  for (size_t index = 0; index < info.tensor_count && !tensor.is_required; index++) {
    if (drydock_describe_model_tensor(model, index, &tensor)) return raise_last_error();
  }
  return PyBool_FromLong((long)tensor.is_required);
}

static PyObject *read_piece(drydock_bundle *bundle, PyObject *args, const char *section) {
  unsigned long long offset;
  unsigned size, checksum;
  PyObject *bytes;
  if (!PyArg_ParseTuple(args, "KII", &offset, &size, &checksum)) return NULL;
  return drydock_read_piece(bundle, section, offset, size, checksum, take_bytes, &bytes) ? raise_last_error() : bytes;
}

static PyObject *read_binary(drydock_bundle *bundle, PyObject *args) { return read_piece(bundle, args, "binaries"); }
static PyObject *read_pattern(drydock_bundle *bundle, PyObject *args) { return read_piece(bundle, args, "patterns"); }
static PyObject *read_stage(drydock_bundle *bundle, PyObject *args) { return read_piece(bundle, args, "stages"); }

static PyObject *read_notes(drydock_bundle *bundle, PyObject *args) {
  (void)args;
  PyObject *bytes;
  return drydock_read_notes(bundle, take_bytes, &bytes) ? raise_last_error() : bytes;
}

static PyObject *file_of(drydock_bundle *bundle, PyObject *args) {
  (void)args;
  return PyLong_FromLong(drydock_bundle_file(bundle));
}

#define WHILE_OPEN(function, name, flags)                                  \
  static PyObject *bundle_##function(BundleObject *self, PyObject *args) { \
    if (hold_bundle(self)) return NULL;                                    \
    PyObject *result = function(self->bundle, args);                       \
    release_bundle(self);                                                  \
    return result;                                                         \
  }
#define METHOD(function, name, flags) {name, (PyCFunction)bundle_##function, flags, NULL},
#define BUNDLE_METHODS(X)                                  \
  X(list_entries, "entries", METH_NOARGS)                  \
  X(file_of, "fileno", METH_NOARGS)                        \
  X(find_position, "find", METH_VARARGS)                   \
  X(read_tables, "tables", METH_VARARGS)                   \
  X(read_binary, "binary", METH_VARARGS)                   \
  X(read_stage, "stage", METH_VARARGS)                     \
  X(read_notes, "notes", METH_NOARGS)                      \
  X(list_functions, "function_entries", METH_NOARGS)       \
  X(read_function_tables, "function_tables", METH_VARARGS) \
  X(list_models, "model_entries", METH_NOARGS)             \
  X(read_model_tables, "model_tables", METH_VARARGS)       \
  X(needs_weights, "needs_weights", METH_VARARGS)          \
  X(read_pattern, "pattern", METH_VARARGS)                 \
  X(measure_symbols, "measure_symbols", METH_VARARGS)      \
  X(dry_run_function, "dry_run", METH_VARARGS)

BUNDLE_METHODS(WHILE_OPEN)

static PyMethodDef bundle_methods[] = {METHOD(close, "close", METH_NOARGS) BUNDLE_METHODS(METHOD){NULL, NULL, 0, NULL}};

static PyType_Slot bundle_slots[] = {
    {Py_tp_new, bundle_new}, {Py_tp_dealloc, bundle_dealloc}, {Py_tp_methods, bundle_methods}, {0, NULL}};
PyType_Spec BundleSpec = {"drydock._native.Bundle", sizeof(BundleObject), 0, OWN_TYPE, bundle_slots};
