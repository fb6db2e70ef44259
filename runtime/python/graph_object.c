/* `function.bind(*args)`: a call with fixed memory, which is replayed as a graph. */
#include "native.h"

typedef struct {
  PyObject_HEAD
  BundleObject *owner;
  drydock_graph *graph;
  PyObject *arrays, *result; /* `arrays` holds all the memory that the graph names */
  PyObject *framework, *like, *device;
  const dl_exchange *exchange; /* gives the current stream; NULL if the framework must be asked */
  int32_t device_type, device_id;
} GraphObject;

static PyObject *ask_for_stream(const GraphObject *self) {
  return PyObject_CallMethod(self->framework, "replaying_stream", "OO", self->like, self->device);
}

static int find_stream(const GraphObject *self, PyObject *given, void **stream) {
  if (given == Py_None && self->exchange)
    return self->exchange->current_work_stream(self->device_type, self->device_id, stream);
  PyObject *handle =
      given == Py_None ? ask_for_stream(self) : call_helper("drydock.launch.streams", "stream_handle", "(O)", given);
  if (!handle) return -1;
  *stream = PyLong_AsVoidPtr(handle);
  Py_DECREF(handle);
  return PyErr_Occurred() ? -1 : 0;
}

static PyObject *graph_replay(GraphObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
  Py_ssize_t named = keywords ? PyTuple_GET_SIZE(keywords) : 0;
  if (count || named > 1 || (named && PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(keywords, 0), "stream")))
    return PyErr_Format(DrydockError, "replay takes only stream=. To give it new values, copy them into the tensors "
                                      "that were bound.");
  void *stream;
  drydock_status status;
  if (find_stream(self, named ? args[0] : Py_None, &stream) || hold_bundle(self->owner)) return NULL;
  Py_BEGIN_ALLOW_THREADS;
  status = drydock_replay(self->graph, stream);
  Py_END_ALLOW_THREADS;
  PyObject *result = status ? raise_for(status) : Py_NewRef(self->result);
  release_bundle(self->owner);
  return result;
}

static int record_graph(GraphObject *self, function_call *prepared) {
  PyObject *stream = ask_for_stream(self); /* this refuses a framework that cannot replay */
  if (!stream) return -1;
  Py_DECREF(stream);
  const drydock_arg *outputs = prepared->args + prepared->input_count;
  drydock_status status;
  prepared->call->settings.other_stream_count = 0; /* nothing is queued */
  Py_BEGIN_ALLOW_THREADS;
  status = drydock_bind_function(prepared->self->function, prepared->args, prepared->input_count, outputs,
                                 prepared->output_count, outputs[prepared->output_count], &prepared->call->settings,
                                 &self->graph);
  Py_END_ALLOW_THREADS;
  if (status) return raise_for(status), -1;
  PyObject *given = tuple_of_objects(prepared->given, prepared->input_count + prepared->output_count + 1);
  PyObject *exports = prepared->call->kept ? prepared->call->kept : Py_None;
  self->arrays = call_helper("drydock.launch.scratch", "owners_of_memory", "(NO)", given, exports);
  return self->arrays && (self->result = function_result(prepared)) ? 0 : -1;
}

PyObject *bind_graph(function_call *prepared) {
  GraphObject *self = (GraphObject *)PyType_GenericAlloc(GraphType, 0);
  if (!self) return NULL;
  self->owner = (BundleObject *)Py_NewRef(prepared->self->signature.owner);
  self->framework = Py_NewRef(prepared->framework);
  self->like = Py_NewRef(prepared->like);
  self->device = Py_NewRef(prepared->device);
  self->exchange = prepared->like == Py_None ? NULL : exchange_of(prepared->like);
  self->device_type = prepared->info.device.backend == DRYDOCK_HIP ? DL_ROCM : DL_CUDA;
  self->device_id = prepared->info.device.ordinal;
  if (record_graph(self, prepared)) Py_CLEAR(self);
  return (PyObject *)self;
}

static int graph_traverse(GraphObject *self, visitproc visit, void *arg) {
  Py_VISIT(self->arrays);
  Py_VISIT(self->result);
  Py_VISIT(self->like);
  return 0;
}

static void graph_dealloc(GraphObject *self) {
  PyObject_GC_UnTrack(self);
  drydock_free_graph(self->graph);
  Py_XDECREF(self->arrays);
  Py_XDECREF(self->result);
  Py_DECREF(self->framework);
  Py_DECREF(self->like);
  Py_DECREF(self->device);
  Py_DECREF(self->owner);
  free_object(self);
}

static PyMemberDef graph_members[] = {
    {"result", T_OBJECT, offsetof(GraphObject, result), READONLY, "What the function returns. Each replay fills it."},
    {NULL, 0, 0, 0, NULL}};
static PyMethodDef graph_methods[] = {{"replay", (PyCFunction)(void (*)(void))graph_replay,
                                       METH_FASTCALL | METH_KEYWORDS,
                                       "replay(*, stream=None)\n--\n\nQueue the call again, and return its result."},
                                      {NULL, NULL, 0, NULL}};

static PyType_Slot graph_slots[] = {{Py_tp_traverse, graph_traverse},
                                    {Py_tp_dealloc, graph_dealloc},
                                    {Py_tp_members, graph_members},
                                    {Py_tp_methods, graph_methods},
                                    {0, NULL}};
PyType_Spec GraphSpec = {"drydock._native.Graph", sizeof(GraphObject), 0,
                         OWN_TYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION, graph_slots};
