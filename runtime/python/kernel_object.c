/* `kernel[grid](*args)`: the kernel, the launcher that indexing it gives, and the dry run. */
#include "native.h"

#include "drydock_tools.h"

typedef struct {
  PyObject_HEAD
  vectorcallfunc vectorcall;
  KernelObject *kernel;
  PyObject *grid;
} LauncherObject;

static LauncherObject *spare_launcher; /* each launch makes one and drops it */

static size_t argument_count(const python_call *call) { return (size_t)PyTuple_GET_SIZE(call->kernel->names); }

/* Triton takes anything with a length and items, and reads no more than three. */
static COLD PyObject *axes_of(const KernelObject *kernel, PyObject *object) {
  Py_ssize_t count = PyObject_Size(object);
  if (count < 0 || (count > 3 && !(kernel->flags & DRYDOCK_LITERAL_CALL))) return NULL;
  count = count < 3 ? count : 3;
  PyObject *axes = PyTuple_New(count);
  for (Py_ssize_t axis = 0; axes && axis < count; axis++) {
    PyObject *index = PyLong_FromSsize_t(axis); /* a torch tensor is no sequence to Python's C API */
    set_item(&axes, (size_t)axis, index ? PyObject_GetItem(object, index) : NULL);
    Py_XDECREF(index);
  }
  return axes;
}

static HOT int read_grid(const KernelObject *kernel, PyObject *object, drydock_grid *grid) {
  int64_t programs[3] = {1, 1, 1};
  PyObject *axes = PyTuple_Check(object) && PyTuple_GET_SIZE(object) <= 3 ? Py_NewRef(object) : axes_of(kernel, object);
  Py_ssize_t count = axes ? PyTuple_GET_SIZE(axes) : 0;
  bool valid = count >= 1 && count <= 3;
  for (Py_ssize_t axis = 0; valid && axis < count; axis++) {
    programs[axis] = PyLong_AsLongLong(PyTuple_GET_ITEM(axes, axis));
    valid = programs[axis] != -1 || !PyErr_Occurred();
  }
  Py_XDECREF(axes);
  *grid = (drydock_grid){programs[0], programs[1], programs[2]};
  if (valid) return 0;
  PyErr_Clear();
  PyErr_Format(Refusal, "%U: the grid is %R. Give a tuple of one to three integers, or a function that returns one.",
               kernel->name, object);
  return -1;
}

/* Makes a grid function's `meta`: every argument by name, omitted ones as the chosen variant fills them in. */
static PyObject *arguments_by_name(const python_call *call) {
  size_t count = argument_count(call);
  drydock_arg complete[count + 1];
  bool is_complete = false;
  PyObject *meta = PyDict_Copy(call->kernel->positions); /* this has the right keys, so the dict never grows */
  for (size_t index = 0; meta && index < count; index++) {
    PyObject *value = Py_XNewRef(call->objects[index]);
    if (!value && !is_complete) {
      drydock_status status = drydock_complete_args(call->kernel->kernel, call->args, count, &call->settings, complete);
      if (!(is_complete = !status)) raise_for(status);
    }
    if (!value && is_complete) value = value_object(&complete[index]);
    if (!value || PyDict_SetItem(meta, PyTuple_GET_ITEM(call->kernel->names, index), value)) Py_CLEAR(meta);
    Py_XDECREF(value);
  }
  return meta;
}

static int find_grid(const python_call *call, PyObject *given, drydock_grid *grid) {
  if (PyTuple_Check(given) || !PyCallable_Check(given)) return read_grid(call->kernel, given, grid);
  PyObject *meta = arguments_by_name(call);
  PyObject *computed = meta ? PyObject_CallOneArg(given, meta) : NULL;
  int failed = !computed || read_grid(call->kernel, computed, grid);
  Py_XDECREF(computed);
  Py_XDECREF(meta);
  return -failed;
}

static drydock_status check_launch(const python_call *call, drydock_grid grid, drydock_launch_info *info) {
  return drydock_check_launch(call->kernel->kernel, grid, call->args, argument_count(call), &call->settings, info);
}

static COLD int wait_for_launch(const python_call *call) {
  drydock_launch_info info;
  return check_launch(call, (drydock_grid){0, 0, 0}, &info) ? raise_last_error(), -1 : wait_for_call(call, info.device);
}

static int launch(python_call *call, PyObject *given_grid) {
  drydock_allocator allocator = {call, allocate_scratch, release_scratch};
  if (call->kernel->allocator) call->settings.allocator = &allocator;
  drydock_grid grid;
  drydock_status status;
  size_t count = argument_count(call);
  if (find_grid(call, given_grid, &grid)) return -1;
  /* The driver blocks when its queue is full, and what drains it may need the GIL. */
  Py_BEGIN_ALLOW_THREADS;
  status = drydock_launch(call->kernel->kernel, grid, call->args, count, call->stream, &call->settings);
  Py_END_ALLOW_THREADS;
  if (status && !PyErr_Occurred()) raise_for(status);
  return status ? -1 : call->must_wait ? wait_for_launch(call) : 0;
}

HOT int launch_kernel(KernelObject *kernel, PyObject *grid, PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                      uint64_t skipped) {
  if (hold_bundle(kernel->owner)) return -1;
  python_call call;
  start_call(&call, kernel);
  call.skipped = skipped;
  int failed = bind_call(&call, args, count, keywords) || launch(&call, grid);
  release_call(&call);
  release_bundle(kernel->owner);
  return -failed;
}

static HOT PyObject *launcher_call(PyObject *callable, PyObject *const *args, size_t flags, PyObject *keywords) {
  LauncherObject *self = (LauncherObject *)callable;
  int failed = launch_kernel(self->kernel, self->grid, args, PyVectorcall_NARGS(flags), keywords, 0);
  return failed ? NULL : Py_NewRef(Py_None);
}

static int launcher_traverse(LauncherObject *self, visitproc visit, void *arg) {
  Py_VISIT(self->kernel);
  Py_VISIT(self->grid);
  return 0;
}

static HOT void launcher_dealloc(LauncherObject *self) {
  PyObject_GC_UnTrack(self);
  Py_DECREF(self->kernel);
  Py_DECREF(self->grid);
  if (spare_launcher) PyObject_GC_Del(self);
  else spare_launcher = self;
  Py_DECREF(LauncherType);
}

static PyMemberDef launcher_members[] = {VECTORCALL_MEMBER, {NULL, 0, 0, 0, NULL}};
static PyType_Slot launcher_slots[] = {{Py_tp_call, PyVectorcall_Call},
                                       {Py_tp_traverse, launcher_traverse},
                                       {Py_tp_dealloc, launcher_dealloc},
                                       {Py_tp_members, launcher_members},
                                       {0, NULL}};
PyType_Spec LauncherSpec = {
    "drydock._native.Launcher", sizeof(LauncherObject), 0,
    OWN_TYPE | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION, launcher_slots};

static HOT PyObject *kernel_subscript(KernelObject *self, PyObject *grid) {
  LauncherObject *launcher = spare_launcher ? (LauncherObject *)PyObject_Init((PyObject *)spare_launcher, LauncherType)
                                            : PyObject_GC_New(LauncherObject, LauncherType);
  spare_launcher = NULL;
  if (!launcher) return NULL;
  launcher->vectorcall = launcher_call;
  launcher->kernel = (KernelObject *)Py_NewRef(self);
  launcher->grid = Py_NewRef(grid);
  PyObject_GC_Track(launcher);
  return (PyObject *)launcher;
}

static PyObject *dry_run(python_call *call, PyObject *given_grid) {
  enum { CAPACITY = 65536 };
  drydock_grid grid;
  drydock_launch_info info;
  if (find_grid(call, given_grid, &grid)) return NULL;
  char *text = PyMem_Malloc(CAPACITY);
  if (!text) return PyErr_NoMemory();
  drydock_status status = check_launch(call, grid, &info);
  if (!status)
    status = drydock_explain(call->kernel->kernel, call->args, argument_count(call), &call->settings, text, CAPACITY);
  PyObject *answer = status ? raise_for(status)
                            : Py_BuildValue("n(LLL)N", (Py_ssize_t)info.variant, (long long)grid.x, (long long)grid.y,
                                            (long long)grid.z, string_object(text));
  PyMem_Free(text);
  return answer;
}

static PyObject *kernel_dry_run(KernelObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
  if (count < 2) return PyErr_Format(PyExc_TypeError, "a dry run takes a target and a grid");
  if (hold_bundle(self->owner)) return NULL;
  python_call call;
  start_call(&call, self);
  bool failed = (args[0] != Py_None && !(call.settings.target = PyUnicode_AsUTF8(args[0]))) ||
                bind_call(&call, args + 2, count - 2, keywords);
  PyObject *answer = failed ? NULL : dry_run(&call, args[1]);
  release_call(&call);
  release_bundle(self->owner);
  return answer;
}

static PyObject *selection(python_call *call) {
  drydock_launch_info info;
  drydock_device_info device;
  drydock_status status = check_launch(call, (drydock_grid){0, 0, 0}, &info);
  if (!status) status = drydock_describe_device(info.device, &device);
  if (status) return raise_for(status);
  return Py_BuildValue("ndN", (Py_ssize_t)info.variant, info.tuning_distance, string_object(device.name));
}

static PyObject *kernel_select(KernelObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
  if (hold_bundle(self->owner)) return NULL;
  python_call call;
  start_call(&call, self);
  PyObject *answer = bind_call(&call, args, count, keywords) ? NULL : selection(&call);
  release_call(&call);
  release_bundle(self->owner);
  return answer;
}

static PyObject *kernel_preload(KernelObject *self, PyObject *args) {
  int device;
  drydock_status status;
  if (!PyArg_ParseTuple(args, "i", &device) || hold_bundle(self->owner)) return NULL;
  Py_BEGIN_ALLOW_THREADS;
  status = drydock_preload(self->kernel, device);
  Py_END_ALLOW_THREADS;
  PyObject *result = status ? raise_last_error() : Py_NewRef(Py_None);
  release_bundle(self->owner);
  return result;
}

/* The driver's module and function of a variant on the current device. Unless `loads`, None if it is not loaded. */
static PyObject *kernel_handles(KernelObject *self, PyObject *args) {
  unsigned index;
  int loads;
  if (!PyArg_ParseTuple(args, "Ip", &index, &loads) || hold_bundle(self->owner)) return NULL;
  const drydock_variant *variant;
  void *module = NULL, *function = NULL;
  drydock_status status;
  Py_BEGIN_ALLOW_THREADS;
  status = drydock_variant_at(self->kernel, index, &variant);
  if (!status && (loads || drydock_is_loaded(variant))) status = drydock_load_variant(variant, -1, &module, &function);
  Py_END_ALLOW_THREADS;
  PyObject *result = status     ? raise_for(status)
                     : function ? Py_BuildValue("NN", PyLong_FromVoidPtr(module), PyLong_FromVoidPtr(function))
                                : Py_NewRef(Py_None);
  release_bundle(self->owner);
  return result;
}

static int name_arguments(KernelObject *self, unsigned position) {
  drydock_kernel_info info;
  if (drydock_kernel_at(self->owner->bundle, position, &self->kernel) || drydock_describe_kernel(self->kernel, &info))
    return raise_last_error(), -1;
  if (!(self->arguments = PyMem_Calloc(info.argument_count + 1, sizeof *self->arguments))) return PyErr_NoMemory(), -1;
  self->backends = info.backends;
  self->positional = (Py_ssize_t)info.argument_count;
  PyObject *names = PyTuple_New(self->positional);
  for (Py_ssize_t index = self->positional; names && index--;) {
    drydock_argument_info declared;
    if (drydock_describe_argument(self->kernel, (size_t)index, &declared)) {
      Py_DECREF(names);
      return raise_last_error(), -1;
    }
    self->arguments[index] = (argument){.name = declared.name, .is_constexpr = declared.flags & DRYDOCK_CONSTEXPR};
    if (declared.flags & (DRYDOCK_KEYWORD_ONLY | DRYDOCK_VARIADIC)) self->positional = index;
    if (declared.flags & DRYDOCK_VARIADIC) self->variadic = index;
    set_item(&names, (size_t)index, string_object(declared.name));
  }
  if (name_parameters(self, info.name, names)) return -1;
  adopt_pin(self);
  return 0;
}

KernelObject *new_kernel_object(PyTypeObject *type, BundleObject *owner, PyObject *allocator, uint64_t flags) {
  KernelObject *self = (KernelObject *)PyType_GenericAlloc(type, 0);
  if (!self) return NULL;
  self->owner = (BundleObject *)Py_NewRef(owner);
  self->allocator = allocator == Py_None ? NULL : Py_NewRef(allocator);
  self->flags = flags;
  self->variadic = -1;
  return self;
}

static PyObject *kernel_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
  (void)keywords;
  BundleObject *owner;
  unsigned position;
  PyObject *allocator;
  unsigned long long flags;
  if (!PyArg_ParseTuple(args, "O!IOK", BundleType, &owner, &position, &allocator, &flags) || hold_bundle(owner))
    return NULL;
  KernelObject *self = new_kernel_object(type, owner, allocator, flags);
  if (self && name_arguments(self, position)) Py_CLEAR(self);
  release_bundle(owner);
  return (PyObject *)self;
}

/* Only the caller's allocator can lead back to a kernel or a function. */
int kernel_traverse(KernelObject *self, visitproc visit, void *arg) {
  Py_VISIT(self->allocator);
  return 0;
}

int kernel_clear(KernelObject *self) {
  Py_CLEAR(self->allocator);
  return 0;
}

void kernel_dealloc(KernelObject *self) {
  PyObject_GC_UnTrack(self);
  kernel_clear(self);
  PyMem_Free(self->arguments);
  Py_XDECREF(self->name);
  Py_XDECREF(self->names);
  Py_XDECREF(self->positions);
  Py_XDECREF(self->owner);
  free_object(self);
}

static PyMemberDef kernel_members[] = {{"name", T_OBJECT, offsetof(KernelObject, name), READONLY, NULL},
                                       {NULL, 0, 0, 0, NULL}};
static PyMethodDef kernel_methods[] = {
    {"_dry_run", (PyCFunction)(void (*)(void))kernel_dry_run, METH_FASTCALL | METH_KEYWORDS, NULL},
    {"_select", (PyCFunction)(void (*)(void))kernel_select, METH_FASTCALL | METH_KEYWORDS, NULL},
    {"_preload", (PyCFunction)kernel_preload, METH_VARARGS, NULL},
    {"_handles", (PyCFunction)kernel_handles, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL}};

static PyType_Slot kernel_slots[] = {{Py_tp_new, kernel_new},
                                     {Py_tp_traverse, kernel_traverse},
                                     {Py_tp_clear, kernel_clear},
                                     {Py_tp_dealloc, kernel_dealloc},
                                     {Py_mp_subscript, kernel_subscript},
                                     {Py_tp_members, kernel_members},
                                     {Py_tp_methods, kernel_methods},
                                     {0, NULL}};
PyType_Spec KernelSpec = {"drydock._native.Kernel", sizeof(KernelObject), 0,
                          OWN_TYPE | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, kernel_slots};
