/* Replaces JITFunction.run under drydock.install. It launches a function that Python has already looked up
 * and whose identity still holds, and leaves every other call to Python. */
#include "jit_launch.h"

typedef struct {
  PyObject_HEAD
  vectorcallfunc vectorcall;
  PyObject *server;
  PyObject *known;      /* by a function's id: (kernel, snapshots) */
  PyObject *unhooked;   /* a list, which may have a snapshot of Triton's global hooks from when none was set */
  PyObject *detours;    /* a list; while it has an item, every call is left to Python */
  PyTypeObject *handle; /* what a launch returns */
  PyTypeObject *constexpr_type;
  int is_strict;
} RouteObject;

static struct {
  PyObject *grid, *warmup, *pre_run_hooks, *call;
} names;

static bool has_no_hooks(RouteObject *self, PyObject *function) {
  PyObject *own = PyObject_GetAttr(function, names.pre_run_hooks);
  bool may_hold = own && PyList_CheckExact(own) && !PyList_GET_SIZE(own) && PyList_GET_SIZE(self->unhooked);
  PyObject *snapshot = may_hold ? Py_NewRef(PyList_GET_ITEM(self->unhooked, 0)) : NULL;
  bool none = snapshot && snapshot_holds(snapshot);
  Py_XDECREF(snapshot);
  Py_XDECREF(own);
  return none;
}

/* A new reference, or NULL with no error. */
static KernelObject *kernel_for(RouteObject *self, PyObject *function) {
  PyObject *id = PyLong_FromVoidPtr(function), *entry = id ? Py_XNewRef(PyDict_GetItem(self->known, id)) : NULL;
  bool holds = entry && PyTuple_Check(entry) && PyTuple_GET_SIZE(entry) == 2 &&
               PyObject_TypeCheck(PyTuple_GET_ITEM(entry, 0), KernelType) && PyTuple_Check(PyTuple_GET_ITEM(entry, 1));
  for (Py_ssize_t index = 0; holds && index < PyTuple_GET_SIZE(PyTuple_GET_ITEM(entry, 1)); index++)
    holds = snapshot_holds(PyTuple_GET_ITEM(PyTuple_GET_ITEM(entry, 1), index));
  PyObject *kernel = holds && has_no_hooks(self, function) ? Py_NewRef(PyTuple_GET_ITEM(entry, 0)) : NULL;
  if (!kernel) PyErr_Clear();
  Py_XDECREF(entry);
  Py_XDECREF(id);
  return (KernelObject *)kernel;
}

/* The grid, borrowed, if the keywords are those of a launch. `own` gets a bit for each that is not the kernel's. */
static PyObject *grid_among(PyObject *keywords, PyObject *const *values, uint64_t *own) {
  PyObject *grid = NULL;
  bool launches = false;
  for (Py_ssize_t index = 0; keywords && index < PyTuple_GET_SIZE(keywords) && index < 64; index++) {
    PyObject *keyword = PyTuple_GET_ITEM(keywords, index);
    if (keyword == names.grid) grid = values[index];
    else if (keyword == names.warmup) launches = values[index] == Py_False;
    else continue;
    *own |= UINT64_C(1) << index;
  }
  return launches ? grid : NULL;
}

/* (server, kernel, keywords, function, *values) */
static PyObject *packed_call(RouteObject *self, KernelObject *kernel, PyObject *const *args, Py_ssize_t count,
                             PyObject *keywords) {
  Py_ssize_t total = count + PyTuple_GET_SIZE(keywords);
  PyObject *packed = PyTuple_New(total + 3);
  if (!packed) return NULL;
  PyTuple_SET_ITEM(packed, 0, Py_NewRef(self->server));
  PyTuple_SET_ITEM(packed, 1, Py_NewRef(kernel));
  PyTuple_SET_ITEM(packed, 2, Py_NewRef(keywords));
  for (Py_ssize_t index = 0; index < total; index++) PyTuple_SET_ITEM(packed, index + 3, Py_NewRef(args[index]));
  return packed;
}

static PyObject *new_handle(RouteObject *self, PyObject *packed) {
  PyObject *handle = packed ? PyType_GenericAlloc(self->handle, 0) : NULL;
  if (handle && PyObject_GenericSetAttr(handle, names.call, packed)) Py_CLEAR(handle);
  Py_XDECREF(packed);
  return handle;
}

static PyObject *run_in_python(RouteObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
  PyObject *run = PyObject_GetAttrString(self->server, "run_plain");
  PyObject *result = run ? PyObject_Vectorcall(run, args, (size_t)count, keywords) : NULL;
  Py_XDECREF(run);
  return result;
}

static PyObject *route_call(PyObject *callable, PyObject *const *args, size_t flags, PyObject *keywords) {
  RouteObject *self = (RouteObject *)callable;
  Py_ssize_t count = PyVectorcall_NARGS(flags);
  jit_call call = {.args = args + 1, .count = count - 1, .keywords = keywords};
  call.grid = count && !PyList_GET_SIZE(self->detours) ? grid_among(keywords, args + count, &call.own) : NULL;
  KernelObject *kernel = call.grid ? kernel_for(self, args[0]) : NULL;
  if (kernel && (kernel->is_vetted || has_undeclared_constant(kernel, &call, self->constexpr_type))) Py_CLEAR(kernel);
  if (!kernel) return run_in_python(self, args, count, keywords);
  PyObject *missed = launch_as_jit(kernel, &call, self->is_strict);
  PyObject *packed = missed ? packed_call(self, kernel, args, count, keywords) : NULL;
  PyObject *result = !packed             ? NULL
                     : missed == Py_None ? new_handle(self, packed)
                                         : PyObject_CallMethod(self->server, "fall_back", "ON", missed, packed);
  Py_XDECREF(missed);
  Py_DECREF(kernel);
  return result;
}

/* launch(kernel, grid, *args, **kwargs) is for a call that Python has checked. */
static PyObject *route_launch(RouteObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
  if (count < 2 || !PyObject_TypeCheck(args[0], KernelType))
    return PyErr_Format(PyExc_TypeError, "a launch takes a kernel and a grid");
  jit_call call = {.args = args + 2, .count = count - 2, .keywords = keywords, .grid = args[1]};
  return launch_as_jit((KernelObject *)args[0], &call, self->is_strict);
}

static PyObject *route_get(PyObject *self, PyObject *function, PyObject *type) {
  (void)type;
  return function && function != Py_None ? PyMethod_New(self, function) : Py_NewRef(self);
}

static bool intern_names(void) {
  return names.call ||
         ((names.grid = PyUnicode_InternFromString("grid")) && (names.warmup = PyUnicode_InternFromString("warmup")) &&
          (names.pre_run_hooks = PyUnicode_InternFromString("pre_run_hooks")) &&
          (names.call = PyUnicode_InternFromString("_call")));
}

static PyObject *route_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  (void)keywords;
  PyObject *server, *known, *unhooked, *detours, *handle, *constexpr_type;
  int is_strict;
  if (!intern_names() ||
      !PyArg_ParseTuple(args, "OO!O!O!O!O!p", &server, &PyDict_Type, &known, &PyList_Type, &unhooked, &PyList_Type,
                        &detours, &PyType_Type, &handle, &PyType_Type, &constexpr_type, &is_strict))
    return NULL;
  RouteObject *self = (RouteObject *)PyType_GenericAlloc(type, 0);
  if (!self) return NULL;
  self->vectorcall = route_call;
  self->server = Py_NewRef(server);
  self->known = Py_NewRef(known);
  self->handle = (PyTypeObject *)Py_NewRef(handle);
  self->unhooked = Py_NewRef(unhooked);
  self->detours = Py_NewRef(detours);
  self->constexpr_type = (PyTypeObject *)Py_NewRef(constexpr_type);
  self->is_strict = is_strict;
  return (PyObject *)self;
}

static int route_traverse(RouteObject *self, visitproc visit, void *arg) {
  Py_VISIT(self->server);
  Py_VISIT(self->known);
  Py_VISIT(self->unhooked);
  return 0;
}

static void route_dealloc(RouteObject *self) {
  PyObject_GC_UnTrack(self);
  Py_DECREF(self->server);
  Py_DECREF(self->known);
  Py_DECREF(self->handle);
  Py_DECREF(self->unhooked);
  Py_DECREF(self->detours);
  Py_DECREF(self->constexpr_type);
  free_object(self);
}

static PyMethodDef route_methods[] = {
    {"launch", (PyCFunction)(void (*)(void))route_launch, METH_FASTCALL | METH_KEYWORDS, NULL},
    {"apply_rules", apply_jit_rules, METH_VARARGS | METH_STATIC, NULL},
    {NULL, NULL, 0, NULL}};

static PyMemberDef route_members[] = {VECTORCALL_MEMBER, {NULL, 0, 0, 0, NULL}};
static PyType_Slot route_slots[] = {{Py_tp_call, PyVectorcall_Call},  {Py_tp_descr_get, route_get},
                                    {Py_tp_methods, route_methods},   {Py_tp_new, route_new},
                                    {Py_tp_traverse, route_traverse}, {Py_tp_dealloc, route_dealloc},
                                    {Py_tp_members, route_members},   {0, NULL}};
PyType_Spec RouteSpec = {"drydock._native.Route", sizeof(RouteObject), 0,
                         OWN_TYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR,
                         route_slots};
