/* Describes, as Python values, what a call of a function would launch. A build compares that with the wrapper. */
#include "native.h"

#include "drydock_tools.h"

/* (kind, dtype or fields, content) */
static PyObject *operand_object(const drydock_arg *arg) {
  PyObject *content;
  if (arg->kind == DRYDOCK_POINTER) {
    content = PyLong_FromUnsignedLongLong(arg->as.u);
  } else if (arg->kind == DRYDOCK_DESCRIPTOR) {
    const drydock_descriptor *whole = arg->as.descriptor;
    content = Py_BuildValue("NNNNIs", operand_object(&whole->base), tuple_of_integers(whole->shape, whole->rank),
                            tuple_of_integers(whole->strides, whole->rank),
                            tuple_of_integers(whole->block, whole->rank), whole->flags, whole->layout);
  } else if (arg->kind == DRYDOCK_TUPLE) {
    content = PyTuple_New((Py_ssize_t)arg->size);
    for (uint64_t index = 0; content && index < arg->size; index++)
      set_item(&content, index, operand_object(&arg->as.items[index]));
  } else {
    content = value_object(arg);
  }
  return Py_BuildValue("iIN", arg->kind, arg->type, content);
}

/* Appends (arguments, grid, the variant's number or why there is none). It clears the list after a failure. */
static void describe_launch(void *user, const drydock_kernel *kernel, drydock_grid grid, const drydock_arg *args,
                            size_t arg_count, int64_t variant) {
  (void)kernel;
  PyObject **launches = user;
  if (!*launches) return;
  drydock_arg all = drydock_tuple(args, arg_count);
  PyObject *chosen = variant < 0 ? string_object(drydock_last_error()) : PyLong_FromLongLong(variant);
  PyObject *launch =
      Py_BuildValue("N(LLL)N", operand_object(&all), (long long)grid.x, (long long)grid.y, (long long)grid.z, chosen);
  if (!launch || PyList_Append(*launches, launch)) Py_CLEAR(*launches);
  Py_XDECREF(launch);
}

/* Each is (data, shape, strides, bytes, offset, within input, within output). */
static PyObject *describe_outputs(const drydock_output *measured, size_t count) {
  PyObject *outputs = PyList_New((Py_ssize_t)count);
  for (size_t index = 0; outputs && index < count; index++) {
    const drydock_output *output = &measured[index];
    const drydock_tensor *tensor = &output->tensor;
    set_item(&outputs, index,
             Py_BuildValue("NNNKKii", operand_object(&tensor->data), tuple_of_integers(tensor->shape, tensor->rank),
                           tuple_of_integers(tensor->strides, tensor->rank), (unsigned long long)output->bytes,
                           (unsigned long long)output->offset, output->within_input, output->within_output));
  }
  return outputs;
}

/* An input is a number, or (dtype, bytes, shape, strides). */
static int read_described_input(PyObject *given, uint64_t address, drydock_tensor *tensor, drydock_arg *input) {
  if (!PyTuple_Check(given)) {
    *input = PyFloat_Check(given) ? drydock_float(PyFloat_AS_DOUBLE(given)) : drydock_int(PyLong_AsLongLong(given));
    return PyErr_Occurred() ? -1 : 0;
  }
  unsigned dtype;
  unsigned long long bytes;
  PyObject *shape, *strides;
  if (!PyArg_ParseTuple(given, "IKO!O!", &dtype, &bytes, &PyTuple_Type, &shape, &PyTuple_Type, &strides)) return -1;
  tensor->data = drydock_buffer(address, dtype, bytes);
  *input = drydock_tensor_arg(tensor);
  return read_layout(shape, strides, tensor);
}

/* `addresses` are those of the inputs, the outputs, the workspace and the model's tensors. Past the end of the list,
 * the model's tensors get made-up ones. */
static uint64_t *read_addresses(PyObject *listed, size_t own, size_t count) {
  uint64_t *addresses = PyMem_Calloc(count, sizeof *addresses);
  if (!addresses) PyErr_NoMemory();
  for (size_t index = 0; index < count && !PyErr_Occurred(); index++) {
    bool is_made_up = index >= own && index >= (size_t)PyList_GET_SIZE(listed);
    PyObject *address = is_made_up ? NULL : PyList_GetItem(listed, (Py_ssize_t)index);
    addresses[index] = address ? PyLong_AsUnsignedLongLong(address) : (UINT64_C(1) << 63) + ((index - own) << 41);
  }
  if (!PyErr_Occurred()) return addresses;
  PyMem_Free(addresses);
  return NULL;
}

static PyObject *trace_call(const drydock_function *function, const drydock_function_info *info, PyObject *given,
                            const uint64_t *addresses, size_t address_count, const drydock_settings *settings) {
  size_t count = info->input_count;
  drydock_tensor tensors[count + 1];
  drydock_arg inputs[count + 1];
  drydock_output outputs[info->output_count + 1];
  drydock_call_info call;
  for (size_t index = 0; index < count; index++) {
    PyObject *input = PyList_GetItem(given, (Py_ssize_t)index);
    if (!input || read_described_input(input, addresses[index], &tensors[index], &inputs[index])) return NULL;
  }
  drydock_status status = drydock_check_call(function, inputs, count, settings, outputs, info->output_count, &call);
  if (status) return raise_for(status);
  PyObject *launches = PyList_New(0);
  if (drydock_trace_function(function, inputs, count, addresses + count, address_count - count, settings,
                             describe_launch, &launches)) {
    Py_XDECREF(launches);
    return raise_last_error();
  }
  if (!launches) return NULL;
  return Py_BuildValue("iiNLN", call.plan, call.region, describe_outputs(outputs, info->output_count),
                       (long long)call.workspace_bytes, launches);
}

/* Gives (plan, region, outputs, workspace bytes, launches), with the launches of every config. */
PyObject *dry_run_function(drydock_bundle *bundle, PyObject *args) {
  unsigned position;
  drydock_settings settings = {.options = NULL};
  PyObject *given, *listed;
  const drydock_function *function;
  drydock_function_info info;
  drydock_model_info model = {.tensor_count = 0};
  if (!PyArg_ParseTuple(args, "IsO!O!", &position, &settings.target, &PyList_Type, &given, &PyList_Type, &listed))
    return NULL;
  if (drydock_function_at(bundle, position, &function) || drydock_describe_function(function, &info) ||
      (drydock_function_model(function) && drydock_describe_model(drydock_function_model(function), &model)))
    return raise_last_error();
  size_t own = info.input_count + info.output_count + 1, count = own + model.tensor_count;
  uint64_t *addresses = read_addresses(listed, own, count);
  PyObject *found = addresses ? trace_call(function, &info, given, addresses, count, &settings) : NULL;
  PyMem_Free(addresses);
  return found;
}
