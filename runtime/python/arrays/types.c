/* Remembers how each type of array is read. */
#include "arrays.h"

enum { CACHED_TYPES = 16 };
static array_type array_types[CACHED_TYPES];
static PyObject *data_ptr_name;

static const dl_exchange *look_up_exchange(PyTypeObject *type) {
  PyObject *capsule = PyObject_GetAttrString((PyObject *)type, "__dlpack_c_exchange_api__");
  const dl_exchange *exchange = capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
  Py_XDECREF(capsule);
  PyErr_Clear();
  while (exchange && exchange->major != 1) exchange = exchange->prev_api;
  return exchange;
}

/* `slot` has an outdated entry for this type, or is NULL. A type that cannot be examined is read by Python. */
static COLD array_type cache_type(PyObject *array, array_type *slot) {
  static unsigned next;
  array_type found = {.type = Py_TYPE(array), .exchange = look_up_exchange(Py_TYPE(array))};
  int is_torch, overrides;
  if (!data_ptr_name) data_ptr_name = PyUnicode_InternFromString("data_ptr");
  PyObject *facts = data_ptr_name ? call_helper("drydock.launch.tensor_types", "examine", "(O)", found.type) : NULL;
  bool is_known = facts && PyArg_ParseTuple(facts, "pp", &is_torch, &overrides);
  Py_XDECREF(facts);
  if (!is_known) return PyErr_Clear(), (array_type){0};
  if (is_torch && !found.exchange) found.exchange = old_torch_exchange();
  found.is_torch = is_torch;
  found.overrides = overrides;
  found.has_handle = is_torch && !overrides && find_torch_handle(array);
  found.version = type_version(found.type);
  if (!slot) slot = &array_types[next++ % CACHED_TYPES];
  PyTypeObject *evicted = slot->type;
  Py_INCREF(found.type);
  *slot = found;
  Py_XDECREF(evicted);
  return found;
}

HOT array_type type_of(PyObject *array) {
  for (array_type *slot = array_types; slot < array_types + CACHED_TYPES; slot++) {
    if (slot->type == Py_TYPE(array))
      return slot->version && slot->version == type_version(slot->type) ? *slot : cache_type(array, slot);
  }
  return cache_type(array, NULL);
}

const dl_exchange *exchange_of(PyObject *array) { return type_of(array).exchange; }

HOT bool has_own_data_ptr(PyObject *array) {
  PyObject *attributes = own_attributes(array);
  bool has = attributes && PyDict_GET_SIZE(attributes) && PyDict_GetItem(attributes, data_ptr_name);
  Py_XDECREF(attributes);
  return has;
}
