/* Describes, as Python values, what a call of a function would launch. A build compares that with the wrapper. */
#include "native.h"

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

/* (arguments, grid, the variant's number or why there is none) */
static drydock_status describe_launch(void *user, const dd_call *call, drydock_grid grid) {
  const drydock_variant *variant;
  const dd_device *device;
  drydock_arg args = drydock_tuple(call->args, call->arg_count);
  PyObject *chosen = dd_dry_run(call, grid, &variant, &device) ? string_object(drydock_last_error())
                                                               : PyLong_FromSsize_t(variant - call->kernel->variants);
  *(PyObject **)user =
      Py_BuildValue("N(LLL)N", operand_object(&args), (long long)grid.x, (long long)grid.y, (long long)grid.z, chosen);
  return DRYDOCK_OK;
}

static PyObject *describe_launches(const dd_function_call *call) {
  PyObject *launches = PyList_New(call->region->launches.count);
  for (uint32_t index = 0; launches && index < call->region->launches.count; index++) {
    PyObject *launch = NULL;
    if (dd_with_launch(call, &call->function->launches[call->region->launches.first + index], describe_launch, &launch))
      raise_last_error();
    set_item(&launches, index, launch);
  }
  return launches;
}

/* Each is (data, shape, strides, bytes, offset, within input, within output). */
static PyObject *describe_outputs(const dd_function_call *call) {
  PyObject *outputs = PyList_New(call->region->outputs.count);
  for (uint32_t index = 0; outputs && index < call->region->outputs.count; index++) {
    drydock_output output;
    dd_measure_output(call, index, &output);
    const drydock_tensor *tensor = &output.tensor;
    set_item(&outputs, index,
             Py_BuildValue("NNNKKii", operand_object(&tensor->data), tuple_of_integers(tensor->shape, tensor->rank),
                           tuple_of_integers(tensor->strides, tensor->rank), (unsigned long long)output.bytes,
                           (unsigned long long)output.offset, output.within_input, output.within_output));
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

/* A model's tensors take the addresses that follow the workspace's. Past the end of those, they get made-up ones. */
static drydock_arg *place_tensors(const drydock_function *function, PyObject *addresses) {
  uint32_t count = function->model ? function->model->counts[DD_TENSORS] : 0;
  drydock_arg *tensors = PyMem_Calloc((size_t)count + 1, sizeof *tensors);
  if (!tensors) PyErr_NoMemory();
  for (uint64_t index = 0; tensors && index < count; index++) {
    Py_ssize_t at = (Py_ssize_t)(function->signature.counts[DD_ARGUMENTS] + index);
    uint64_t made_up = (UINT64_C(1) << 63) + index * 2 * DD_MAX_TENSOR_BYTES;
    uint64_t address =
        at < PyList_GET_SIZE(addresses) ? PyLong_AsUnsignedLongLong(PyList_GET_ITEM(addresses, at)) : made_up;
    tensors[index] = drydock_pointer(address, DRYDOCK_U8);
  }
  if (!PyErr_Occurred()) return tensors;
  PyMem_Free(tensors);
  return NULL;
}

/* Gives (plan, region, outputs, workspace bytes, launches), with the launches of every config. */
PyObject *dry_run_function(drydock_bundle *bundle, PyObject *args) {
  unsigned position;
  drydock_settings settings = {.options = NULL};
  PyObject *given, *addresses;
  const drydock_function *function;
  if (!PyArg_ParseTuple(args, "IsO!O!", &position, &settings.target, &PyList_Type, &given, &PyList_Type, &addresses))
    return NULL;
  if (drydock_function_at(bundle, position, &function)) return raise_last_error();
  uint32_t input_count = function->head->input_count;
  drydock_tensor tensors[DD_MAX_IO_SPECS];
  drydock_arg inputs[DD_MAX_IO_SPECS];
  DD_FUNCTION_CALL(call, function);
  for (uint32_t index = 0; index < function->signature.counts[DD_ARGUMENTS]; index++) {
    PyObject *address = PyList_GetItem(addresses, index);
    call.memories[index] = drydock_pointer(address ? PyLong_AsUnsignedLongLong(address) : 0, DRYDOCK_U8);
    if (PyErr_Occurred()) return NULL;
    if (index >= input_count) continue;
    PyObject *input = PyList_GetItem(given, index);
    if (!input || read_described_input(input, call.memories[index].as.u, &tensors[index], &inputs[index])) return NULL;
  }
  drydock_status status = dd_read_inputs(&call, inputs, input_count, function->head->output_count, &settings);
  if (!status) status = dd_find_region(&call);
  if (status) return raise_for(status);
  drydock_arg *placed = place_tensors(function, addresses);
  if (!(call.tensors = placed)) return NULL;
  PyObject *found =
      Py_BuildValue("nnNLN", (Py_ssize_t)(call.plan - function->plans),
                    (Py_ssize_t)(call.region - function->regions - call.plan->regions.first), describe_outputs(&call),
                    (long long)call.registers[call.region->workspace], describe_launches(&call));
  PyMem_Free(placed);
  return found;
}
