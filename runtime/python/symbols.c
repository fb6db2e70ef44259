/* Has the runtime measure a function's results in Python's symbolic integers, which drydock.launch.shapes holds. */
#include "native.h"

/* An exception stays set. */
static int apply_in_python(void *apply, const char *operation, int64_t left, int64_t right, int64_t *result) {
  PyObject *answer = PyObject_CallFunction(apply, "sLL", operation, (long long)left, (long long)right);
  if (answer) *result = PyLong_AsLongLong(answer);
  Py_XDECREF(answer);
  return PyErr_Occurred() != NULL;
}

/* An input or output is a float, an integer's handle, or a tensor's (dtype, shape, strides) with a handle for each. */
static int read_symbolic_input(PyObject *given, drydock_tensor *tensor, drydock_arg *input) {
  if (!PyTuple_Check(given)) {
    *input = PyFloat_Check(given) ? drydock_float(PyFloat_AsDouble(given)) : drydock_int(PyLong_AsLongLong(given));
    return PyErr_Occurred() ? -1 : 0;
  }
  unsigned dtype;
  PyObject *shape, *strides;
  if (!PyArg_ParseTuple(given, "IO!O!", &dtype, &PyTuple_Type, &shape, &PyTuple_Type, &strides)) return -1;
  tensor->data = drydock_pointer(0, dtype);
  *input = drydock_tensor_arg(tensor);
  return read_layout(shape, strides, tensor);
}

static PyObject *symbolic_output(const drydock_tensor *tensor) {
  if (tensor->data.kind != DRYDOCK_POINTER) return value_object(&tensor->data);
  return Py_BuildValue("INN", tensor->data.type, tuple_of_integers(tensor->shape, tensor->rank),
                       tuple_of_integers(tensor->strides, tensor->rank));
}

PyObject *measure_symbols(drydock_bundle *bundle, PyObject *args) {
  unsigned position;
  PyObject *given, *apply;
  const drydock_function *function;
  drydock_function_info info;
  if (!PyArg_ParseTuple(args, "IO!O", &position, &PyTuple_Type, &given, &apply)) return NULL;
  if (drydock_function_at(bundle, position, &function) || drydock_describe_function(function, &info))
    return raise_last_error();
  drydock_tensor tensors[info.input_count + 1], outputs[info.output_count + 1];
  drydock_arg inputs[info.input_count + 1];
  for (size_t index = 0; index < info.input_count; index++) {
    PyObject *input = PyTuple_GetItem(given, (Py_ssize_t)index);
    if (!input || read_symbolic_input(input, &tensors[index], &inputs[index])) return NULL;
  }
  drydock_status status = drydock_measure_symbols(
      function, inputs, info.input_count, NULL, &(drydock_algebra){apply, apply_in_python}, outputs, info.output_count);
  if (status) return PyErr_Occurred() ? NULL : raise_for(status);
  PyObject *results = PyList_New((Py_ssize_t)info.output_count);
  for (size_t index = 0; results && index < info.output_count; index++)
    set_item(&results, index, symbolic_output(&outputs[index]));
  return results;
}
