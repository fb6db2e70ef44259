/* What launch/xla/ needs: targets for the handler, what they take and give, and the calls that are JAX's. */
#include "../native.h"
#include "handler.h"

static const char TARGET[] = "drydock.xla_target";

/* It holds the bundle open, since a command buffer launches its kernels with no call of the handler. */
typedef struct {
  xla_target target;
  BundleObject *owner;
  PyObject *instance; /* or NULL. Python drops the target before it closes this */
} owned_target;

static void free_target(PyObject *capsule) {
  owned_target *self = PyCapsule_GetPointer(capsule, TARGET);
  Py_BEGIN_ALLOW_THREADS;
  xla_remove_target(&self->target);
  Py_END_ALLOW_THREADS;
  if (self->instance) release_instance((InstanceObject *)self->instance);
  Py_XDECREF(self->instance);
  release_bundle(self->owner);
  Py_DECREF(self->owner);
  free(self);
}

static PyObject *new_target(PyObject *module, PyObject *args) {
  (void)module;
  FunctionObject *function;
  unsigned long long key;
  if (!PyArg_ParseTuple(args, "O!K", FunctionType, &function, &key) || hold_bundle(function->signature.owner))
    return NULL;
  BundleObject *owner = function->signature.owner;
  InstanceObject *instance = function->instance;
  if (instance && hold_instance(instance)) return release_bundle(owner), NULL;
  owned_target *self = malloc(sizeof *self);
  PyObject *capsule = self ? PyCapsule_New(self, TARGET, free_target) : PyErr_NoMemory();
  if (!capsule) {
    if (instance) release_instance(instance);
    release_bundle(owner);
    free(self);
    return NULL;
  }
  *self = (owned_target){{.key = key,
                          .function = function->function,
                          .instance = instance ? instance->instance : NULL,
                          .input_count = function->info.input_count,
                          .output_count = function->info.output_count,
                          .backends = function->info.backends},
                         (BundleObject *)Py_NewRef((PyObject *)owner),
                         Py_XNewRef((PyObject *)instance)};
  Py_BEGIN_ALLOW_THREADS;
  xla_add_target(&self->target);
  Py_END_ALLOW_THREADS;
  return capsule;
}

static PyObject *describe_inputs(PyObject *module, PyObject *args) {
  (void)module;
  FunctionObject *function;
  if (!PyArg_ParseTuple(args, "O!", FunctionType, &function) || hold_bundle(function->signature.owner)) return NULL;
  PyObject *plans = PyList_New((Py_ssize_t)function->info.plan_count + 1);
  for (size_t plan = 0; plans && plan <= function->info.plan_count; plan++) {
    PyObject *inputs = PyList_New((Py_ssize_t)function->info.input_count);
    for (size_t index = 0; inputs && index < function->info.input_count; index++) {
      drydock_io_info info;
      set_item(&inputs, index,
               drydock_describe_input(function->function, (int32_t)plan - 1, index, &info)
                   ? raise_last_error()
                   : Py_BuildValue("NIIIN", string_object(info.name), info.kind, info.flags, info.dtypes,
                                   tuple_of_integers(info.strides, info.rank < 0 ? 0 : (uint64_t)info.rank)));
    }
    set_item(&plans, plan, inputs);
  }
  release_bundle(function->signature.owner);
  return plans;
}

static PyObject *output_object(const drydock_output *output) {
  const drydock_tensor *tensor = &output->tensor;
  if (tensor->data.kind != DRYDOCK_POINTER) return value_object(&tensor->data);
  return Py_BuildValue("INNKKii", tensor->data.type, tuple_of_integers(tensor->shape, tensor->rank),
                       tuple_of_integers(tensor->strides, tensor->rank), (unsigned long long)output->bytes,
                       (unsigned long long)output->offset, output->within_input, output->within_output);
}

static PyObject *measure(PyObject *module, PyObject *args) {
  (void)module;
  PyObject *capsule;
  const char *packed;
  Py_ssize_t size;
  if (!PyArg_ParseTuple(args, "Oy#", &capsule, &packed, &size)) return NULL;
  if (capsule == Py_None) return raise_closed(), NULL;
  const xla_target *target = PyCapsule_GetPointer(capsule, TARGET);
  if (!target) return NULL;
  drydock_tensor inputs[target->input_count + 1];
  drydock_arg given[target->input_count + 1];
  drydock_output outputs[target->output_count + 1];
  if ((size_t)size != target->input_count * sizeof *inputs) return PyErr_BadArgument(), NULL;
  memcpy(inputs, packed, (size_t)size);
  uint64_t workspace_bytes, layouts;
  drydock_status status = xla_measure(target, inputs, given, outputs, &workspace_bytes, &layouts);
  if (status) return raise_for(status);
  PyObject *found = PyList_New((Py_ssize_t)target->output_count);
  for (size_t index = 0; found && index < target->output_count; index++)
    set_item(&found, index, output_object(&outputs[index]));
  return Py_BuildValue("NKK", found, (unsigned long long)workspace_bytes, (unsigned long long)layouts);
}

static PyObject *capsule_of(xla_error *(*handler)(xla_frame *)) { return PyCapsule_New((void *)handler, NULL, NULL); }

static PyObject *handlers(PyObject *module, PyObject *is_capturable) {
  (void)module;
  bool captures = is_capturable == Py_True;
  return Py_BuildValue("{sNsN}", "initialize", capsule_of(captures ? xla_initialize_capturable : xla_initialize),
                       "execute", capsule_of(captures ? xla_execute_capturable : xla_execute));
}

static PyObject *jax_name, *other_types; /* the types of other libraries' arrays, once they have been seen */

int add_xla(PyObject *module) {
  static PyMethodDef functions[] = {
      {"xla_target", new_target, METH_VARARGS, "Offer a function to the handler, for as long as the result lives."},
      {"xla_inputs", describe_inputs, METH_VARARGS, "What a function takes across its plans, and then in each."},
      {"xla_measure", measure, METH_VARARGS, "A call's outputs, its workspace, and the digest of their layouts."},
      {"xla_handlers", handlers, METH_O, "The handler of each stage."},
      {NULL, NULL, 0, NULL}};
  if (!(jax_name = PyUnicode_InternFromString("jax")) || !(other_types = PySet_New(NULL))) return -1;
  return PyModule_AddFunctions(module, functions);
}

int offer_to_jax(const function_call *prepared, PyObject **result) {
  if (!PyDict_GetItem(PyImport_GetModuleDict(), jax_name) || prepared->call->stream_was_given) return 0;
  FunctionObject *self = prepared->self;
  size_t first = 0;
  while (first < prepared->input_count && self->signature.arguments[first].kind != DRYDOCK_TENSOR) first++;
  if (first == prepared->input_count) return 0;
  PyObject *type = (PyObject *)Py_TYPE(prepared->given[first]);
  int is_other = PySet_Contains(other_types, type);
  if (is_other) return is_other < 0;
  PyObject *outputs = call_helper("drydock.launch.xla.routing", "call", "(OON)", self, prepared->given[first],
                                  tuple_of_objects(prepared->given, prepared->input_count));
  if (!outputs) return 1;
  int is_over = outputs == Py_NotImplemented ? PySet_Add(other_types, type) < 0 : outputs != Py_None;
  if (PyList_Check(outputs))
    *result = self->rebuild == Py_None ? PySequence_GetItem(outputs, 0)
                                       : PyObject_CallFunctionObjArgs(self->rebuild, outputs, NULL);
  Py_DECREF(outputs);
  return is_over;
}
