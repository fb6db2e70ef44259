/* Makes a function's outputs and workspace as the runtime measures them, through drydock.launch.frameworks. */
#include "native.h"

/* `args` start with the object. Steals the last `stolen` of them, which may be NULL after a failure. */
static PyObject *call_method(PyObject **name, const char *text, PyObject **args, size_t count, size_t stolen) {
  bool complete = *name || (*name = PyUnicode_InternFromString(text));
  for (size_t index = 0; index < count; index++) complete &= args[index] != NULL;
  PyObject *result = complete ? PyObject_VectorcallMethod(*name, args, count, NULL) : NULL;
  for (size_t index = count - stolen; index < count; index++) Py_XDECREF(args[index]);
  return result;
}

static PyObject *framework_of(const FunctionObject *self, PyObject *array) {
  PyObject *type = (PyObject *)Py_TYPE(array), *framework = PyDict_GetItemWithError(self->frameworks, type);
  if (framework || PyErr_Occurred()) return Py_XNewRef(framework);
  framework = call_helper("drydock.launch.frameworks", "framework_of", "(OO)", self->signature.name, array);
  if (framework && PyDict_SetItem(self->frameworks, type, framework)) Py_CLEAR(framework);
  return framework;
}

static PyObject *new_array(const function_call *prepared, const drydock_tensor *layout) {
  static PyObject *name;
  PyObject *args[] = {prepared->framework,
                      prepared->like,
                      prepared->device,
                      prepared->stream,
                      tuple_of_integers(layout->shape, layout->rank),
                      tuple_of_integers(layout->strides, layout->rank),
                      PyLong_FromUnsignedLong(layout->data.type)};
  return call_method(&name, "empty", args, 7, 3);
}

static bool is_same_view(const drydock_tensor *one, const drydock_tensor *other) {
  if (one->data.type != other->data.type || one->rank != other->rank) return false;
  for (uint64_t axis = 0; axis < one->rank; axis++) {
    if (one->shape[axis] != other->shape[axis]) return false;
    if (one->strides[axis] != other->strides[axis] && one->shape[axis] != 1 && drydock_tensor_bytes(one)) return false;
  }
  return true;
}

static PyObject *view_of(const function_call *prepared, PyObject *base, const drydock_tensor *base_layout,
                         const drydock_output *output) {
  static PyObject *name;
  const drydock_tensor *layout = &output->tensor;
  if (!output->offset && is_same_view(layout, base_layout)) return Py_NewRef(base);
  PyObject *framework = framework_of(prepared->self, base);
  if (!framework) return NULL;
  PyObject *args[] = {framework,
                      base,
                      tuple_of_integers(layout->shape, layout->rank),
                      tuple_of_integers(layout->strides, layout->rank),
                      PyLong_FromUnsignedLong(layout->data.type),
                      PyLong_FromLongLong((long long)output->offset)};
  PyObject *view = call_method(&name, "view", args, 6, 4);
  Py_DECREF(framework);
  return view;
}

static drydock_tensor flat_layout(uint64_t bytes, drydock_dtype dtype) {
  uint32_t size = drydock_describe_dtype(dtype)->size;
  int64_t count = (int64_t)((bytes + size - 1) / size);
  return drydock_contiguous(drydock_pointer(0, dtype), 1, &count);
}

/* Sets `given[memory]` to a new reference. */
static int allocate_memory(function_call *prepared, size_t memory, const drydock_tensor *layout) {
  PyObject *array = prepared->given[memory] = new_array(prepared, layout);
  const char *name = prepared->call->kernel->arguments[memory].name;
  return array ? convert_array(prepared->call, array, &prepared->tensors[memory].data, name) : -1;
}

static int allocate_output(function_call *prepared, size_t memory, const drydock_output *output) {
  if (!output->offset && drydock_tensor_bytes(&output->tensor) == output->bytes)
    return allocate_memory(prepared, memory, &output->tensor);
  drydock_tensor flat = flat_layout(output->bytes, output->tensor.data.type);
  return allocate_memory(prepared, memory, &flat);
}

static int allocate_workspace(function_call *prepared, size_t memory) {
  drydock_tensor flat = flat_layout(prepared->info.workspace_bytes, DRYDOCK_U8);
  return allocate_memory(prepared, memory, &flat) ? -1 : keep_workspace(prepared, prepared->given[memory]);
}

static int allocate_memories(function_call *prepared, const drydock_output *measured) {
  size_t first = prepared->input_count, last = first + prepared->output_count;
  for (size_t index = 0; index < prepared->output_count; index++) {
    if (measured[index].within_output == (int32_t)index && allocate_output(prepared, first + index, &measured[index]))
      return -1;
  }
  if (prepared->info.workspace_bytes && !drydock_function_model(prepared->self->function) && /* an instance has one */
      allocate_workspace(prepared, last))
    return -1;
  if (prepared->call->deferred && convert_deferred_arrays(prepared->call)) return -1;
  for (size_t memory = first; memory <= last; memory++)
    prepared->args[memory] = prepared->given[memory] ? prepared->tensors[memory].data : drydock_none();
  return 0;
}

static PyObject *output_object(const function_call *prepared, const drydock_output *output) {
  if (output->tensor.data.kind != DRYDOCK_POINTER) return value_object(&output->tensor.data);
  size_t memory =
      output->within_input >= 0 ? (size_t)output->within_input : prepared->input_count + (size_t)output->within_output;
  if (!prepared->given[memory] || prepared->args[memory].kind < DRYDOCK_POINTER)
    return PyErr_Format(DrydockError, "%U is damaged: a result lies in no memory. Build it again.",
                        prepared->self->signature.name);
  return view_of(prepared, prepared->given[memory], &prepared->tensors[memory], output);
}

static int list_outputs(function_call *prepared, const drydock_output *measured) {
  prepared->outputs = PyList_New((Py_ssize_t)prepared->output_count);
  for (size_t index = 0; prepared->outputs && index < prepared->output_count; index++)
    set_item(&prepared->outputs, index, output_object(prepared, &measured[index]));
  return prepared->outputs ? 0 : -1;
}

static int find_framework(function_call *prepared) {
  python_call *call = prepared->call;
  bool is_current = call->exchange && !call->stream_was_given;
  call->has_stream = call->stream_was_given = true; /* the new arrays must not change the stream */
  if (!(prepared->framework = framework_of(prepared->self, prepared->like))) return -1;
  prepared->stream = is_current ? Py_NewRef(Py_None) : PyLong_FromVoidPtr(call->stream);
  prepared->device = device_object(prepared->info.device);
  return prepared->stream && prepared->device ? 0 : -1;
}

int allocate_outputs(function_call *prepared) {
  drydock_output measured[prepared->output_count + 1];
  drydock_status status =
      drydock_check_call(prepared->self->function, prepared->args, prepared->input_count, &prepared->call->settings,
                         measured, prepared->output_count, &prepared->info);
  if (status) return raise_for(status), -1;
  bool failed = check_inputs(prepared) || find_framework(prepared) || allocate_memories(prepared, measured) ||
                list_outputs(prepared, measured);
  return -failed;
}

PyObject *function_result(function_call *prepared) {
  static PyObject *name;
  if (prepared->call->must_wait && wait_for_call(prepared->call, prepared->info.device)) return NULL;
  PyObject *inputs = tuple_of_objects(prepared->given, prepared->input_count);
  PyObject *args[] = {prepared->framework, prepared->device, prepared->stream, prepared->outputs, inputs};
  PyObject *outputs = call_method(&name, "finish", args, 5, 1), *rebuild = prepared->self->rebuild;
  if (!outputs) return NULL;
  PyObject *result = rebuild == Py_None ? PySequence_GetItem(outputs, 0) : PyObject_CallOneArg(rebuild, outputs);
  Py_DECREF(outputs);
  return result;
}
