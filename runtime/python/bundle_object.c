/* An open bundle, which hands Python only bytes that the runtime has checked. */
#include "native.h"

void raise_closed(void) {
  PyErr_SetString(DrydockError, "the bundle was closed. Load it again, or close it after its last use.");
}

int hold_bundle(BundleObject *self) {
  if (!self->bundle || self->closing) return raise_closed(), -1;
  self->users++;
  return 0;
}

static void close_if_unused(BundleObject *self) {
  if (!self->closing || self->users) return;
  drydock_bundle *bundle = self->bundle;
  self->bundle = NULL;
  Py_BEGIN_ALLOW_THREADS;
  drydock_close(bundle);
  Py_END_ALLOW_THREADS;
}

void release_bundle(BundleObject *self) {
  self->users--;
  close_if_unused(self);
}

static PyObject *bundle_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  static char *names[] = {"path", NULL};
  PyObject *path;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "O&", names, PyUnicode_FSConverter, &path)) return NULL;
  BundleObject *self = (BundleObject *)type->tp_alloc(type, 0);
  if (self && drydock_open(PyBytes_AS_STRING(path), &self->bundle)) {
    raise_last_error();
    Py_CLEAR(self);
  }
  Py_DECREF(path);
  return (PyObject *)self;
}

/* Garbage collection can come while a captured graph still holds a kernel, so this unloads nothing. */
static void bundle_dealloc(BundleObject *self) {
  drydock_abandon(self->bundle);
  Py_TYPE(self)->tp_free(self);
}

static PyObject *bundle_close(BundleObject *self, PyObject *unused) {
  (void)unused;
  self->closing = true;
  close_if_unused(self);
  Py_RETURN_NONE;
}

static PyObject *entries_of(const dd_index *index) {
  PyObject *entries = PyList_New(index->count);
  for (uint32_t position = 0; entries && position < index->count; position++) {
    const dd_index_entry *entry = &index->entries[position];
    set_item(&entries, position,
             Py_BuildValue("NNN", string_object(index->strings + entry->name),
                           string_object(index->strings + entry->id), string_object(index->strings + entry->origin)));
  }
  return entries;
}

static PyObject *list_entries(drydock_bundle *bundle, PyObject *args) {
  (void)args;
  return entries_of(&bundle->index);
}

static PyObject *list_functions(drydock_bundle *bundle, PyObject *args) {
  (void)args;
  return entries_of(&bundle->function_index);
}

static PyObject *list_models(drydock_bundle *bundle, PyObject *args) {
  (void)args;
  return entries_of(&bundle->model_index);
}

static PyObject *find_position(drydock_bundle *bundle, PyObject *args) {
  const char *name;
  const drydock_kernel *kernel;
  if (!PyArg_ParseTuple(args, "s", &name)) return NULL;
  if (drydock_find_kernel(bundle, name, &kernel)) return raise_last_error();
  uint32_t position = 0;
  while (bundle->index.loaded[position] != kernel) position++;
  return PyLong_FromUnsignedLong(position);
}

static PyObject *bytes_of(char *data, size_t size) {
  PyObject *bytes = PyBytes_FromStringAndSize(data, (Py_ssize_t)size);
  free(data);
  return bytes;
}

/* The block is read anew, because loading turned the values' offsets into pointers. */
static PyObject *tables_of(drydock_bundle *bundle, int section, dd_piece piece, const dd_table *found, int count) {
  char *block;
  if (dd_read_piece(bundle, section, piece, "a block of tables", &block)) return raise_last_error();
  PyObject *tables = PyList_New(count);
  for (int id = 0; tables && id < count; id++)
    set_item(&tables, id, PyBytes_FromStringAndSize(block + found[id].offset, found[id].size));
  free(block);
  return tables;
}

static PyObject *read_tables(drydock_bundle *bundle, PyObject *args) {
  unsigned position;
  const drydock_kernel *kernel;
  if (!PyArg_ParseTuple(args, "I", &position)) return NULL;
  if (drydock_kernel_at(bundle, position, &kernel)) return raise_last_error();
  return tables_of(bundle, DD_KERNELS, bundle->index.entries[position].tables, kernel->tables, DD_TABLE_COUNT);
}

static PyObject *read_function_tables(drydock_bundle *bundle, PyObject *args) {
  unsigned position;
  const drydock_function *function;
  if (!PyArg_ParseTuple(args, "I", &position)) return NULL;
  if (drydock_function_at(bundle, position, &function)) return raise_last_error();
  return tables_of(bundle, DD_FUNCTIONS, bundle->function_index.entries[position].tables, function->tables,
                   DD_FUNCTION_TABLE_COUNT);
}

static PyObject *read_model_tables(drydock_bundle *bundle, PyObject *args) {
  unsigned position;
  const drydock_model *model;
  if (!PyArg_ParseTuple(args, "I", &position)) return NULL;
  if (drydock_model_at(bundle, position, &model)) return raise_last_error();
  return tables_of(bundle, DD_MODELS, bundle->model_index.entries[position].tables, model->tables,
                   DD_MODEL_TABLE_COUNT);
}

/* Whether one of its tensors has no value but a checkpoint's. */
static PyObject *needs_weights(drydock_bundle *bundle, PyObject *args) {
  unsigned position;
  const drydock_model *model;
  if (!PyArg_ParseTuple(args, "I", &position)) return NULL;
  if (drydock_model_at(bundle, position, &model)) return raise_last_error();
  for (const dd_model_tensor *tensor = model->tensors; tensor < model->tensors + model->counts[DD_TENSORS]; tensor++) {
    if (tensor->flags & DD_IN_STATE_DICT && !tensor->pattern.size) Py_RETURN_TRUE;
  }
  Py_RETURN_FALSE;
}

static PyObject *read_piece(drydock_bundle *bundle, PyObject *args, int section, const char *what) {
  unsigned long long offset;
  unsigned size, checksum;
  char *data;
  if (!PyArg_ParseTuple(args, "KII", &offset, &size, &checksum)) return NULL;
  if (dd_read_piece(bundle, section, (dd_piece){offset, size, checksum}, what, &data)) return raise_last_error();
  return bytes_of(data, size);
}

static PyObject *read_binary(drydock_bundle *bundle, PyObject *args) {
  return read_piece(bundle, args, DD_BINARIES, "a binary");
}
static PyObject *read_pattern(drydock_bundle *bundle, PyObject *args) {
  return read_piece(bundle, args, DD_PATTERNS, "a model's constant");
}
static PyObject *read_stage(drydock_bundle *bundle, PyObject *args) {
  return read_piece(bundle, args, DD_STAGES, "a stage");
}

static PyObject *read_notes(drydock_bundle *bundle, PyObject *args) {
  (void)args;
  char *data;
  if (dd_read_section(bundle, DD_NOTES, &data)) return raise_last_error();
  return bytes_of(data, bundle->sections[DD_NOTES].size);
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
  X(dry_run_function, "dry_run", METH_VARARGS)

BUNDLE_METHODS(WHILE_OPEN)

static PyMethodDef bundle_methods[] = {METHOD(close, "close", METH_NOARGS) BUNDLE_METHODS(METHOD){NULL, NULL, 0, NULL}};

PyTypeObject BundleType = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "drydock._native.Bundle",
                           .tp_basicsize = sizeof(BundleObject),
                           .tp_flags = Py_TPFLAGS_DEFAULT,
                           .tp_new = bundle_new,
                           .tp_dealloc = (destructor)bundle_dealloc,
                           .tp_methods = bundle_methods};
