/* Python objects to drydock_args and back. Uncommon ones are first classified by drydock.launch.classify. */
#include "native.h"

COLD int refuse_value(python_call *call, const char *name, const char *fault) {
  PyErr_Format(Refusal, "%U: argument %s %s", call->kernel->name, name, fault);
  return -1;
}

static int convert_text(const python_call *call, PyObject *text, uint8_t kind, drydock_arg *arg) {
  Py_ssize_t size;
  const char *bytes = PyUnicode_AsUTF8AndSize(text, &size);
  if (!bytes) return -1;
  *arg = drydock_arg_of_(kind, (call->settings.flags & DRYDOCK_LITERAL_CALL) != 0, (uintptr_t)bytes, (uint64_t)size);
  return 0;
}

/* Returns 1 if it needs more than 64 bits. */
static int convert_integer(PyObject *object, drydock_arg *arg) {
  int overflow;
  *arg = drydock_int(PyLong_AsLongLongAndOverflow(object, &overflow));
  if (!overflow) return 0;
  *arg = drydock_uint(PyLong_AsUnsignedLongLong(object));
  if (!PyErr_Occurred()) return 0;
  PyErr_Clear();
  return 1;
}

static __attribute__((noinline)) int convert_tuple(python_call *call, PyObject *tuple, drydock_arg *arg,
                                                   const char *name, int depth) {
  size_t count = (size_t)PyTuple_GET_SIZE(tuple);
  if (depth >= DRYDOCK_MAX_NESTING) return refuse_value(call, name, "is nested too deeply");
  if (count > DRYDOCK_MAX_ITEMS - call->item_count)
    return refuse_value(call, name, "has more items than a call may hold");
  drydock_arg *items = call->items + call->item_count;
  call->item_count += count;
  *arg = drydock_tuple(items, count);
  for (size_t item = 0; item < count; item++) {
    if (convert_value(call, PyTuple_GET_ITEM(tuple, item), &items[item], name, depth + 1)) return -1;
  }
  return 0;
}

int read_dimensions(PyObject *tuple, uint32_t rank, int64_t *out) {
  for (uint32_t axis = 0; axis < rank; axis++) {
    PyObject *item = PyTuple_GetItem(tuple, axis);
    out[axis] = item ? PyLong_AsLongLong(item) : -1;
    if (PyErr_Occurred()) return -1;
  }
  return 0;
}

/* A rank that no plan has is kept, for the runtime to refuse. */
int read_layout(PyObject *shape, PyObject *strides, drydock_tensor *tensor) {
  tensor->rank = (uint64_t)PyTuple_GET_SIZE(shape);
  uint32_t rank = tensor->rank <= DRYDOCK_MAX_DIMS ? (uint32_t)tensor->rank : 0;
  return read_dimensions(shape, rank, tensor->shape) || read_dimensions(strides, rank, tensor->strides) ? -1 : 0;
}

static int convert_descriptor(python_call *call, PyObject *parts, drydock_arg *arg, const char *name, int depth) {
  if (call->descriptor_count == DRYDOCK_MAX_DESCRIPTORS)
    return refuse_value(call, name, "is past the limit on descriptors in a call");
  drydock_descriptor *descriptor = &call->descriptors[call->descriptor_count++];
  PyObject *base, *shape, *strides, *block;
  if (!PyArg_ParseTuple(parts, "OOOOIz", &base, &shape, &strides, &block, &descriptor->flags, &descriptor->layout))
    return -1;
  Py_ssize_t rank = PyTuple_Size(shape);
  if (rank < 1 || rank > DRYDOCK_MAX_RANK || PyTuple_Size(strides) != rank || PyTuple_Size(block) != rank)
    return refuse_value(call, name,
                        "is a descriptor whose shape, strides and block shape are not of one rank from 1 to 5");
  descriptor->rank = (uint32_t)rank;
  *arg = drydock_tensor_descriptor(descriptor);
  if (read_dimensions(shape, descriptor->rank, descriptor->shape) ||
      read_dimensions(strides, descriptor->rank, descriptor->strides) ||
      read_dimensions(block, descriptor->rank, descriptor->block)) {
    PyErr_Clear();
    return refuse_value(call, name, "is a descriptor with a dimension that is not a 64-bit integer");
  }
  return convert_value(call, base, &descriptor->base, name, depth + 1);
}

static int defer_array(python_call *call, PyObject *array, drydock_arg *arg, const char *name) {
  *arg = drydock_pointer(0, 0);
  if (!call->deferred) call->deferred = PyList_New(0);
  PyObject *entry = call->deferred ? Py_BuildValue("OsN", array, name, PyLong_FromVoidPtr(arg)) : NULL;
  int failed = !entry || PyList_Append(call->deferred, entry);
  Py_XDECREF(entry);
  return -failed;
}

static __attribute__((noinline)) int convert_classified(python_call *call, PyObject *object, drydock_arg *arg,
                                                        const char *name, int depth) {
  enum { PLAIN, SYMBOL, DESCRIPTOR, ARRAY, POINTER, FAULT }; /* as in drydock.launch.classify */
  int form;
  unsigned type;
  PyObject *payload,
      *answer = call_helper("drydock.launch.classify", "classify", "(Oi)", object, !!exchange_of(object));
  if (keep_for_call(call, answer) || !PyArg_ParseTuple(answer, "iOI", &form, &payload, &type)) return -1;
  if (depth > 2 * DRYDOCK_MAX_NESTING) return refuse_value(call, name, "is nested too deeply");
  if (form == FAULT) return PyErr_Format(Refusal, "%U: argument %s %U", call->kernel->name, name, payload), -1;
  int failed = form == SYMBOL       ? convert_text(call, payload, DRYDOCK_SYMBOL, arg)
               : form == DESCRIPTOR ? convert_descriptor(call, payload, arg, name, depth)
               : form == POINTER    ? convert_pointer(call, object, payload, arg, name)
               : form == ARRAY      ? defer_array(call, payload, arg, name)
                                    : convert_value(call, payload, arg, name, depth + !PyTuple_CheckExact(payload));
  if (type) arg->type = type; /* a named tuple's fields */
  return failed;
}

HOT int convert_value(python_call *call, PyObject *object, drydock_arg *arg, const char *name, int depth) {
  int unknown = 0;
  if (PyBool_Check(object)) *arg = drydock_bool(object == Py_True);
  else if (PyLong_Check(object)) unknown = convert_integer(object, arg);
  else if (PyFloat_CheckExact(object)) *arg = drydock_float(PyFloat_AS_DOUBLE(object));
  else if (object == Py_None) *arg = drydock_none();
  else if (PyUnicode_Check(object)) unknown = convert_text(call, object, DRYDOCK_STRING, arg);
  else if (PyTuple_CheckExact(object)) unknown = convert_tuple(call, object, arg, name, depth);
  else unknown = convert_exchanged_tensor(call, object, arg, name);
  return unknown == 1 ? convert_classified(call, object, arg, name, depth) : unknown;
}

/* Anything but a number becomes None, which the runtime refuses by name. */
int convert_number(python_call *call, PyObject *object, drydock_arg *arg, const char *name) {
  if (!PyLong_CheckExact(object) && !PyFloat_CheckExact(object)) {
    object = call_helper("drydock.launch.classify", "number_or_none", "(O)", object);
    if (keep_for_call(call, object)) return -1;
  }
  return convert_value(call, object, arg, name, 0);
}

/* Anything but an array becomes None, too. */
int convert_array(python_call *call, PyObject *object, drydock_arg *arg, const char *name) {
  int unknown = convert_exchanged_tensor(call, object, arg, name);
  if (unknown != 1) return unknown;
  if (PyObject_HasAttrString(object, "__dlpack__") || PyObject_HasAttrString(object, "__cuda_array_interface__"))
    return defer_array(call, object, arg, name);
  *arg = drydock_none();
  return 0;
}

void set_item(PyObject **sequence, size_t index, PyObject *item) {
  if (!item) Py_CLEAR(*sequence);
  else if (PyTuple_CheckExact(*sequence)) PyTuple_SET_ITEM(*sequence, index, item);
  else PyList_SET_ITEM(*sequence, index, item);
}

PyObject *tuple_of_objects(PyObject *const *objects, size_t count) {
  PyObject *tuple = PyTuple_New((Py_ssize_t)count);
  for (size_t at = 0; tuple && at < count; at++)
    PyTuple_SET_ITEM(tuple, at, Py_NewRef(objects[at] ? objects[at] : Py_None));
  return tuple;
}

PyObject *tuple_of_integers(const int64_t *numbers, uint64_t count) {
  PyObject *tuple = PyTuple_New((Py_ssize_t)count);
  for (uint64_t index = 0; tuple && index < count; index++)
    set_item(&tuple, index, PyLong_FromLongLong(numbers[index]));
  return tuple;
}

PyObject *value_object(const drydock_arg *value) {
  switch (value->kind) {
  case DRYDOCK_BOOL: return PyBool_FromLong((long)value->as.i);
  case DRYDOCK_INT: return PyLong_FromLongLong(value->as.i);
  case DRYDOCK_UINT: return PyLong_FromUnsignedLongLong(value->as.u);
  case DRYDOCK_FLOAT: return PyFloat_FromDouble(value->as.f);
  case DRYDOCK_STRING:
  case DRYDOCK_SYMBOL: return text_object(value->as.text, value->size);
  case DRYDOCK_TUPLE: {
    PyObject *tuple = PyTuple_New((Py_ssize_t)value->size);
    for (uint64_t index = 0; tuple && index < value->size; index++)
      set_item(&tuple, index, value_object(&value->as.items[index]));
    return tuple;
  }
  default: Py_RETURN_NONE;
  }
}
