/* A model's weights on a device. drydock.launch.weights decides what they come from. */
#include "native.h"

/* Gives ((address, dtype, memory, device, shape, strides), its library's stream, what keeps the memory). */
PyObject *read_weight(PyObject *module, PyObject *args) {
  (void)module;
  KernelObject reader = {.backends = DRYDOCK_CUDA | DRYDOCK_HIP};
  PyObject *array, *read = NULL;
  const char *name;
  if (!PyArg_ParseTuple(args, "UsO", &reader.name, &name, &array)) return NULL;
  python_call call;
  drydock_tensor tensor = {0};
  start_call(&call, &reader);
  call.reads_layouts = true;
  bool failed = convert_array(&call, array, &tensor.data, name) || finish_reading(&call);
  if (!failed && tensor.data.kind != DRYDOCK_POINTER) failed = refuse_value(&call, name, "is no tensor. Pass one.");
  if (!failed && tensor.rank > DRYDOCK_MAX_DIMS)
    failed = refuse_value(&call, name, "has more dimensions than the model's tensors may have.");
  if (!failed)
    read = Py_BuildValue("(KIiiNN)NO", (unsigned long long)tensor.data.as.u, tensor.data.type, tensor.data.memory,
                         tensor.data.device, tuple_of_integers(tensor.shape, tensor.rank),
                         tuple_of_integers(tensor.strides, tensor.rank), PyLong_FromVoidPtr(call.stream),
                         call.kept ? call.kept : Py_None);
  release_call(&call);
  return read;
}

static int read_named_tensor(PyObject *item, drydock_named_tensor *named) {
  drydock_arg *data = &named->tensor.data;
  unsigned long long address;
  PyObject *shape, *strides;
  if (!PyArg_ParseTuple(item, "s(KIbHO!O!)", &named->name, &address, &data->type, &data->memory, &data->device,
                        &PyTuple_Type, &shape, &PyTuple_Type, &strides))
    return -1;
  data->kind = DRYDOCK_POINTER;
  data->as.u = address;
  return read_layout(shape, strides, &named->tensor);
}

/* `source` is a path as bytes, or a tuple of (name, tensor). */
static int fill_weights(WeightsObject *self, PyObject *source, int device, uint64_t flags) {
  Py_ssize_t count = PyTuple_Check(source) ? PyTuple_GET_SIZE(source) : 0;
  char *path = NULL;
  if (!PyTuple_Check(source) && PyBytes_AsStringAndSize(source, &path, NULL)) return -1;
  drydock_named_tensor *tensors = PyMem_Calloc((size_t)count + 1, sizeof *tensors);
  if (!tensors) return PyErr_NoMemory(), -1;
  bool failed = false;
  for (Py_ssize_t index = 0; index < count && !failed; index++)
    failed = read_named_tensor(PyTuple_GET_ITEM(source, index), &tensors[index]);
  if (!failed) {
    Py_BEGIN_ALLOW_THREADS;
    failed = path ? drydock_load_weights(self->model, path, device, flags, &self->weights)
                  : drydock_bind_weights(self->model, tensors, (size_t)count, device, flags, &self->weights);
    Py_END_ALLOW_THREADS;
    if (failed) raise_last_error();
  }
  PyMem_Free(tensors);
  return -failed;
}

static PyObject *weights_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  (void)keywords;
  BundleObject *owner;
  PyObject *source;
  unsigned position;
  int device, converts;
  if (!PyArg_ParseTuple(args, "O!IOip", BundleType, &owner, &position, &source, &device, &converts) ||
      hold_bundle(owner))
    return NULL;
  WeightsObject *self = (WeightsObject *)PyType_GenericAlloc(type, 0);
  if (!self) return release_bundle(owner), NULL;
  self->owner = (BundleObject *)Py_NewRef(owner);
  /* Python has waited for the arrays' own streams, which leaves other threads free to capture. */
  uint64_t flags = DRYDOCK_TENSORS_ARE_READY | (converts ? DRYDOCK_CONVERT_WEIGHTS : 0);
  if (drydock_model_at(owner->bundle, position, &self->model)) raise_last_error();
  else if (!fill_weights(self, source, device, flags)) return (PyObject *)self;
  Py_DECREF(self);
  return NULL;
}

static void weights_dealloc(WeightsObject *self) {
  Py_BEGIN_ALLOW_THREADS;
  drydock_release_weights(self->weights);
  Py_END_ALLOW_THREADS;
  Py_XDECREF(self->borrowed);
  release_bundle(self->owner);
  Py_DECREF(self->owner);
  free_object(self);
}

static PyObject *weights_addresses(WeightsObject *self, PyObject *unused) {
  (void)unused;
  drydock_model_info info;
  uint64_t address;
  PyObject *addresses =
      drydock_describe_model(self->model, &info) ? raise_last_error() : PyList_New((Py_ssize_t)info.tensor_count);
  for (size_t index = 0; addresses && index < info.tensor_count; index++)
    set_item(&addresses, index,
             drydock_weights_address(self->weights, index, &address) ? raise_last_error()
                                                                     : PyLong_FromUnsignedLongLong(address));
  return addresses;
}

static PyObject *weights_device(WeightsObject *self, PyObject *unused) {
  (void)unused;
  return device_object(drydock_weights_device(self->weights));
}

/* Takes a tensor's index and its size in bytes. */
static PyObject *weights_read(WeightsObject *self, PyObject *args) {
  Py_ssize_t index, size;
  drydock_device device = drydock_weights_device(self->weights);
  drydock_arg from = drydock_pointer(0, DRYDOCK_U8);
  from.memory = device.backend == DRYDOCK_HIP ? DRYDOCK_MEMORY_HIP : DRYDOCK_MEMORY_CUDA;
  from.device = (uint16_t)device.ordinal;
  if (!PyArg_ParseTuple(args, "nn", &index, &size)) return NULL;
  if (drydock_weights_address(self->weights, (size_t)index, &from.as.u)) return raise_last_error();
  PyObject *bytes = PyBytes_FromStringAndSize(NULL, size);
  if (!bytes) return NULL;
  drydock_arg to = host_memory(bytes);
  drydock_status status;
  Py_BEGIN_ALLOW_THREADS;
  status = drydock_copy(to, from, (uint64_t)size, NULL);
  Py_END_ALLOW_THREADS;
  if (!status) return bytes;
  Py_DECREF(bytes);
  return raise_for(status);
}

static PyMemberDef weights_members[] = {{"borrowed", T_OBJECT, offsetof(WeightsObject, borrowed), 0, NULL},
                                        {NULL, 0, 0, 0, NULL}};
static PyMethodDef weights_methods[] = {{"addresses", (PyCFunction)weights_addresses, METH_NOARGS, NULL},
                                        {"read", (PyCFunction)weights_read, METH_VARARGS, NULL},
                                        {"device", (PyCFunction)weights_device, METH_NOARGS, NULL},
                                        {NULL, NULL, 0, NULL}};

static PyType_Slot weights_slots[] = {{Py_tp_new, weights_new},
                                      {Py_tp_dealloc, weights_dealloc},
                                      {Py_tp_members, weights_members},
                                      {Py_tp_methods, weights_methods},
                                      {0, NULL}};
PyType_Spec WeightsSpec = {"drydock._native.Weights", sizeof(WeightsObject), 0, OWN_TYPE, weights_slots};
