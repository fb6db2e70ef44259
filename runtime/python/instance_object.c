/* The instance that a loaded model's functions run in. It is empty until it is given weights. */
#include "native.h"

/* No later call can report it. This is a warning, since a collection cannot raise. */
static void warn_of_fault(void) {
  PyObject *type, *exception, *traceback, *message;
  PyErr_Fetch(&type, &exception, &traceback);
  message = string_object(drydock_last_error());
  if (!message || PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%U", message)) PyErr_WriteUnraisable(NULL);
  Py_XDECREF(message);
  PyErr_Restore(type, exception, traceback);
}

/* Freeing waits for the queued calls, so borrowed weights go only after that. */
static void free_instance(InstanceObject *self) {
  drydock_instance *instance = self->instance;
  PyObject *weights = self->weights;
  self->instance = NULL;
  self->weights = NULL;
  if (!instance) return;
  bool has_fault;
  Py_BEGIN_ALLOW_THREADS;
  has_fault = drydock_synchronize_instance(instance) == DRYDOCK_ERROR_FAULT;
  drydock_free_instance(instance);
  Py_END_ALLOW_THREADS;
  if (has_fault) warn_of_fault();
  Py_DECREF(weights);
}

int hold_instance(InstanceObject *self) {
  if (self->closing) return raise_closed(), -1;
  self->users++;
  return 0;
}

void release_instance(InstanceObject *self) {
  if (!--self->users && self->closing) free_instance(self);
}

static PyObject *finish_use(InstanceObject *self, drydock_status status) {
  PyObject *result = status ? raise_for(status) : Py_NewRef(Py_None);
  release_instance(self);
  return result;
}

/* If two threads make a first call at once, the earlier one's instance serves both. */
static PyObject *instance_start(InstanceObject *self, PyObject *args) {
  WeightsObject *weights;
  drydock_instance *instance;
  drydock_status status;
  if (!PyArg_ParseTuple(args, "O!", WeightsType, &weights) || hold_instance(self)) return NULL;
  Py_BEGIN_ALLOW_THREADS;
  status = drydock_create_instance(weights->weights, &instance);
  Py_END_ALLOW_THREADS;
  if (!status && self->instance) {
    drydock_free_instance(instance);
  } else if (!status) {
    self->instance = instance;
    self->weights = Py_NewRef(weights);
  }
  return finish_use(self, status);
}

static PyObject *instance_reset(InstanceObject *self, PyObject *handle) {
  void *stream = PyLong_AsVoidPtr(handle);
  drydock_instance *instance = self->instance;
  drydock_status status;
  if (PyErr_Occurred() || hold_instance(self)) return NULL;
  Py_BEGIN_ALLOW_THREADS;
  status = instance ? drydock_reset_instance(instance, stream) : DRYDOCK_OK;
  Py_END_ALLOW_THREADS;
  return finish_use(self, status);
}

/* With no argument it returns the state as bytes, and given such bytes it restores it. */
static PyObject *instance_copy_state(InstanceObject *self, PyObject *args) {
  PyObject *saved = NULL;
  drydock_model_info model;
  if (!PyArg_ParseTuple(args, "|S", &saved)) return NULL;
  if (!self->instance || self->closing) return raise_closed(), NULL;
  if (drydock_describe_model(((WeightsObject *)self->weights)->model, &model)) return raise_last_error();
  if (saved && (uint64_t)PyBytes_Size(saved) != model.state_bytes)
    return PyErr_Format(DrydockError, "the saved state is not of this model. Save it again.");
  PyObject *bytes = saved ? Py_NewRef(saved) : PyBytes_FromStringAndSize(NULL, (Py_ssize_t)model.state_bytes);
  drydock_instance *instance = self->instance;
  drydock_status status;
  if (!bytes) return NULL;
  drydock_arg memory = host_memory(bytes);
  self->users++;
  Py_BEGIN_ALLOW_THREADS;
  status = saved ? drydock_restore_state(instance, memory, NULL) : drydock_save_state(instance, memory, NULL);
  Py_END_ALLOW_THREADS;
  if (status) raise_for(status);
  release_instance(self);
  if (status) Py_CLEAR(bytes);
  return bytes;
}

static PyObject *instance_synchronize(InstanceObject *self, PyObject *unused) {
  (void)unused;
  drydock_instance *instance = self->instance;
  drydock_status status;
  if (hold_instance(self)) return NULL;
  Py_BEGIN_ALLOW_THREADS;
  status = instance ? drydock_synchronize_instance(instance) : DRYDOCK_OK;
  Py_END_ALLOW_THREADS;
  return finish_use(self, status);
}

static PyObject *instance_close(InstanceObject *self, PyObject *unused) {
  (void)unused;
  self->closing = true;
  if (!self->users) free_instance(self);
  Py_RETURN_NONE;
}

PyObject *queue_instance_call(function_call *prepared) {
  InstanceObject *self = prepared->self->instance;
  const python_call *call = prepared->call;
  if (!self->instance) {
    PyObject *done = PyObject_CallMethod((PyObject *)self, "start_on", "(i)", prepared->info.device.ordinal);
    if (!done) return NULL;
    Py_DECREF(done);
  }
  drydock_instance *instance = self->instance;
  drydock_status status;
  if (hold_instance(self)) return NULL;
  Py_BEGIN_ALLOW_THREADS;
  status = drydock_call_instance(instance, prepared->self->function, prepared->args, prepared->input_count,
                                 prepared->args + prepared->input_count, prepared->output_count, call->stream,
                                 &call->settings);
  Py_END_ALLOW_THREADS;
  if (status) raise_for(status);
  release_instance(self);
  return status ? NULL : function_result(prepared);
}

static void instance_dealloc(InstanceObject *self) {
  free_instance(self);
  free_object(self);
}

static PyMemberDef instance_members[] = {{"weights", T_OBJECT, offsetof(InstanceObject, weights), READONLY, NULL},
                                         {NULL, 0, 0, 0, NULL}};
static PyMethodDef instance_methods[] = {{"start", (PyCFunction)instance_start, METH_VARARGS, NULL},
                                         {"_reset", (PyCFunction)instance_reset, METH_O, NULL},
                                         {"copy_state", (PyCFunction)instance_copy_state, METH_VARARGS, NULL},
                                         {"synchronize", (PyCFunction)instance_synchronize, METH_NOARGS, NULL},
                                         {"close", (PyCFunction)instance_close, METH_NOARGS, NULL},
                                         {NULL, NULL, 0, NULL}};

static PyType_Slot instance_slots[] = {{Py_tp_new, PyType_GenericNew},
                                       {Py_tp_dealloc, instance_dealloc},
                                       {Py_tp_members, instance_members},
                                       {Py_tp_methods, instance_methods},
                                       {0, NULL}};
PyType_Spec InstanceSpec = {"drydock._native.Instance", sizeof(InstanceObject), 0, OWN_TYPE | Py_TPFLAGS_BASETYPE,
                            instance_slots};
