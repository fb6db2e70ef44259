/* `function(*args)`: binds a wrapper's parameters, reads its inputs, and calls its plan. */
#include "native.h"

static bool is_immutable(PyObject *value) {
  return value == Py_None || PyBool_Check(value) || PyLong_CheckExact(value) || PyFloat_CheckExact(value) ||
         PyUnicode_CheckExact(value);
}

/* Fills `inputs` with borrowed references. */
static int flatten_parameter(python_call *call, parameter *declared, PyObject *value, PyObject **inputs) {
  if (!declared->flatten) *inputs = value;
  if (!declared->flatten || value == declared->accepted) return 0;
  PyObject *found = PyObject_CallOneArg(declared->flatten, value);
  if (keep_for_call(call, found)) return -1;
  for (Py_ssize_t index = 0; index < declared->input_count; index++) {
    if (!(inputs[index] = PyList_GetItem(found, index))) return -1;
  }
  if (declared->input_count || !is_immutable(value)) return 0;
  Py_CLEAR(declared->accepted);
  declared->accepted = Py_NewRef(value);
  return 0;
}

static int flatten_parameters(function_call *prepared) {
  python_call *call = prepared->call;
  PyObject **inputs = prepared->given, *names = call->kernel->names;
  for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(names); index++) {
    parameter *declared = &prepared->self->parameters[index];
    if (!call->objects[index] && declared->is_required) {
      PyErr_Format(Refusal, "%U: argument %U is missing. Its arguments are %R.", call->kernel->name,
                   PyTuple_GET_ITEM(names, index), names);
      return -1;
    }
    if (call->objects[index] && flatten_parameter(call, declared, call->objects[index], inputs)) return -1;
    inputs += declared->input_count;
  }
  return 0;
}

static int read_number(function_call *prepared, size_t index, const char *name) {
  drydock_arg *arg = &prepared->args[index];
  if (convert_number(prepared->call, prepared->given[index], arg, name)) return -1;
  if (prepared->self->signature.arguments[index].kind == DRYDOCK_FLOAT && arg->kind == DRYDOCK_INT)
    *arg = drydock_float((double)arg->as.i);
  return 0;
}

static int read_tensor(function_call *prepared, size_t index, const char *name) {
  python_call *call = prepared->call;
  drydock_tensor *tensor = &prepared->tensors[index];
  const dl_exchange *earlier = call->exchange;
  if (convert_array(call, prepared->given[index], &tensor->data, name)) return -1;
  prepared->args[index] = tensor->data.kind == DRYDOCK_POINTER ? drydock_tensor_arg(tensor) : drydock_none();
  /* Outputs are allocated by the framework whose stream the call uses. */
  if (prepared->like == Py_None || call->exchange != earlier) prepared->like = prepared->given[index];
  return 0;
}

static int read_inputs(function_call *prepared) {
  const argument *inputs = prepared->self->signature.arguments;
  for (size_t index = 0; index < prepared->input_count; index++) {
    const char *name = inputs[index].name;
    bool is_tensor = inputs[index].kind == DRYDOCK_TENSOR;
    if (is_tensor ? read_tensor(prepared, index, name) : read_number(prepared, index, name)) return -1;
  }
  return finish_reading(prepared->call);
}

PyObject *with_function_call(FunctionObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                             function_action *action) {
  if (hold_bundle(self->signature.owner)) return NULL;
  const drydock_function_info *info = &self->info;
  size_t memories = info->input_count + info->output_count + 1;
  python_call call;
  PyObject *given[memories];
  drydock_tensor tensors[memories];
  drydock_arg runtime_args[memories];
  function_call prepared = {&call, self,    info->input_count, info->output_count,
                            given, tensors, runtime_args,      .like = Py_None};
  memset(given, 0, sizeof given);
  start_call(&call, &self->signature);
  call.reads_layouts = true;
  PyObject *result = NULL;
  bool is_over = bind_objects(&call, args, count, keywords) || flatten_parameters(&prepared) ||
                 (action != bind_graph && offer_to_jax(&prepared, &result)) || read_inputs(&prepared) ||
                 allocate_outputs(&prepared);
  if (!is_over) result = action(&prepared);
  Py_XDECREF(prepared.framework);
  Py_XDECREF(prepared.device);
  Py_XDECREF(prepared.stream);
  Py_XDECREF(prepared.outputs);
  for (size_t memory = info->input_count; memory < memories; memory++) Py_XDECREF(given[memory]);
  release_call(&call);
  release_bundle(self->signature.owner);
  return result;
}

static PyObject *queue_call(function_call *prepared) {
  python_call *call = prepared->call;
  drydock_allocator allocator = {call, allocate_scratch, release_scratch};
  if (call->kernel->allocator) call->settings.allocator = &allocator;
  const drydock_arg *outputs = prepared->args + prepared->input_count;
  drydock_status status;
  Py_BEGIN_ALLOW_THREADS;
  status =
      drydock_call_function(prepared->self->function, prepared->args, prepared->input_count, outputs,
                            prepared->output_count, outputs[prepared->output_count], call->stream, &call->settings);
  Py_END_ALLOW_THREADS;
  if (status) return PyErr_Occurred() ? NULL : raise_for(status);
  return function_result(prepared);
}

static PyObject *function_vectorcall(PyObject *self, PyObject *const *args, size_t flags, PyObject *keywords) {
  return with_function_call((FunctionObject *)self, args, PyVectorcall_NARGS(flags), keywords, queue_call);
}

static PyObject *model_vectorcall(PyObject *callable, PyObject *const *args, size_t flags, PyObject *keywords) {
  FunctionObject *self = (FunctionObject *)callable;
  if (!self->instance->instance) {
    PyObject *checked = PyObject_CallMethod((PyObject *)self->instance, "check_loaded", NULL);
    if (!checked) return NULL;
    Py_DECREF(checked);
  }
  return with_function_call(self, args, PyVectorcall_NARGS(flags), keywords, queue_instance_call);
}

static PyObject *function_bind(FunctionObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
  return with_function_call(self, args, count, keywords, bind_graph);
}

static PyObject *function_preload(FunctionObject *self, PyObject *args) {
  int device;
  drydock_status status;
  if (!PyArg_ParseTuple(args, "i", &device) || hold_bundle(self->signature.owner)) return NULL;
  Py_BEGIN_ALLOW_THREADS;
  status = drydock_preload_function(self->function, device);
  Py_END_ALLOW_THREADS;
  PyObject *result = status ? raise_last_error() : Py_NewRef(Py_None);
  release_bundle(self->signature.owner);
  return result;
}

static Py_ssize_t parameter_count(const FunctionObject *self) {
  return self->parameters ? PyTuple_GET_SIZE(self->signature.names) : 0;
}

/* Each listed item is (how many inputs it holds, its `flatten` or None, whether a call must pass it). */
static int read_parameters(FunctionObject *self, PyObject *listed) {
  Py_ssize_t count = PyTuple_GET_SIZE(self->signature.names), inputs = 0;
  if (!(self->parameters = PyMem_Calloc((size_t)count + 1, sizeof *self->parameters))) return PyErr_NoMemory(), -1;
  bool fits = count <= DRYDOCK_MAX_ARGUMENTS && self->signature.positional >= 0 && self->signature.positional <= count;
  for (Py_ssize_t index = 0; index < count; index++) {
    parameter *declared = &self->parameters[index];
    PyObject *item = PyList_GetItem(listed, index), *flatten;
    if (!item || !PyArg_ParseTuple(item, "nOp", &declared->input_count, &flatten, &declared->is_required)) return -1;
    declared->is_required |= declared->input_count != 0;
    declared->flatten = flatten == Py_None ? NULL : Py_NewRef(flatten);
    fits &= declared->flatten ? (size_t)declared->input_count <= self->info.input_count : declared->input_count == 1;
    inputs += fits ? declared->input_count : 0;
  }
  if (fits && inputs == (Py_ssize_t)self->info.input_count) return 0;
  PyErr_Format(DrydockError,
               "%U has more parameters than a call may hold, or its signature is damaged. Build it again.",
               self->signature.name);
  return -1;
}

static int name_memories(FunctionObject *self) {
  size_t inputs = self->info.input_count, count = inputs + self->info.output_count;
  argument *memories = self->signature.arguments = PyMem_Calloc(count + 1, sizeof *memories);
  if (!memories) return PyErr_NoMemory(), -1;
  for (size_t index = 0; index < count; index++) {
    drydock_io_info info;
    if (index < inputs ? drydock_describe_input(self->function, 0, index, &info)
                       : drydock_describe_output(self->function, 0, index - inputs, &info))
      return raise_last_error(), -1;
    memories[index] = (argument){.name = info.name, .kind = (uint8_t)info.kind};
  }
  memories[count].name = "the workspace";
  return 0;
}

static int describe_function(FunctionObject *self, unsigned position, PyObject *names, PyObject *parameters) {
  if (drydock_function_at(self->signature.owner->bundle, position, &self->function) ||
      drydock_describe_function(self->function, &self->info))
    return raise_last_error(), -1;
  self->signature.backends = self->info.backends;
  self->frameworks = PyDict_New();
  return !self->frameworks || name_memories(self) ||
         name_parameters(&self->signature, self->info.name, PyList_AsTuple(names)) || read_parameters(self, parameters);
}

static PyObject *function_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  (void)keywords;
  BundleObject *owner;
  unsigned position;
  unsigned long long flags;
  Py_ssize_t positional;
  PyObject *allocator, *names, *parameters, *rebuild, *instance = Py_None;
  if (!PyArg_ParseTuple(args, "O!IOKO!nO!O|O", BundleType, &owner, &position, &allocator, &flags, &PyList_Type, &names,
                        &positional, &PyList_Type, &parameters, &rebuild, &instance) ||
      hold_bundle(owner))
    return NULL;
  FunctionObject *self = (FunctionObject *)new_kernel_object(type, owner, allocator, flags);
  if (self) {
    if (PyObject_TypeCheck(instance, InstanceType)) self->instance = (InstanceObject *)Py_NewRef(instance);
    self->signature.vectorcall = self->instance ? model_vectorcall : function_vectorcall;
    self->signature.positional = positional;
    self->rebuild = Py_NewRef(rebuild);
    if (describe_function(self, position, names, parameters)) Py_CLEAR(self);
  }
  release_bundle(owner);
  return (PyObject *)self;
}

static void function_dealloc(FunctionObject *self) {
  PyObject_GC_UnTrack(self);
  for (Py_ssize_t index = 0; index < parameter_count(self); index++) {
    Py_XDECREF(self->parameters[index].flatten);
    Py_XDECREF(self->parameters[index].accepted);
  }
  PyMem_Free(self->parameters);
  Py_XDECREF(self->rebuild);
  Py_XDECREF(self->frameworks);
  Py_XDECREF(self->instance);
  kernel_dealloc(&self->signature);
}

static PyMemberDef function_members[] = {VECTORCALL_MEMBER,
                                         {"name", T_OBJECT, offsetof(FunctionObject, signature.name), READONLY, NULL},
                                         {NULL, 0, 0, 0, NULL}};
static PyMethodDef function_methods[] = {
    {"_bind", (PyCFunction)(void (*)(void))function_bind, METH_FASTCALL | METH_KEYWORDS, NULL},
    {"_preload", (PyCFunction)function_preload, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL}};

static PyType_Slot function_slots[] = {{Py_tp_call, PyVectorcall_Call},   {Py_tp_new, function_new},
                                       {Py_tp_traverse, kernel_traverse}, {Py_tp_clear, kernel_clear},
                                       {Py_tp_dealloc, function_dealloc}, {Py_tp_members, function_members},
                                       {Py_tp_methods, function_methods}, {0, NULL}};
PyType_Spec FunctionSpec = {"drydock._native.Function", sizeof(FunctionObject), 0,
                            OWN_TYPE | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
                            function_slots};
