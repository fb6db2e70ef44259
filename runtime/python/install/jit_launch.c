/* Launches in the JIT's order: the grid function runs once, and only then are the arguments read. */
#include "jit_launch.h"

#include <string.h>

#include "drydock_tools.h"

static COLD PyObject *miss(PyObject *meta, PyObject *axes) {
  if (drydock_failed_after_queueing() || !PyErr_ExceptionMatches(PyExc_Exception)) return NULL;
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  if (traceback) PyException_SetTraceback(error, traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return Py_BuildValue("NOO", error, meta, axes);
}

static int launch_on(KernelObject *kernel, PyObject *axes, const jit_call *call) {
  return launch_kernel(kernel, axes, call->args, call->count, call->keywords, call->own);
}

/* Makes every check of the arguments, and launches nothing. */
static int check_arguments(KernelObject *kernel, const jit_call *given) {
  if (hold_bundle(kernel->owner)) return -1;
  size_t count = (size_t)PyTuple_GET_SIZE(kernel->names);
  drydock_arg complete[count + 1];
  python_call call;
  start_call(&call, kernel);
  call.skipped = given->own;
  int failed = bind_call(&call, given->args, given->count, given->keywords);
  drydock_status status =
      failed ? DRYDOCK_OK : drydock_complete_args(kernel->kernel, call.args, count, &call.settings, complete);
  if (status) raise_for(status);
  release_call(&call);
  release_bundle(kernel->owner);
  return failed || status ? -1 : 0;
}

static PyObject *default_of(const KernelObject *kernel, Py_ssize_t index) {
  drydock_argument_info info;
  if (drydock_describe_argument(kernel->kernel, (size_t)index, &info)) return raise_last_error();
  if (info.default_value.kind != DRYDOCK_OMITTED) return value_object(&info.default_value);
  return PyErr_Format(Refusal, "%U: argument %U is missing. Pass it.", kernel->name,
                      PyTuple_GET_ITEM(kernel->names, index));
}

/* Every argument in order, as a tuple. */
static PyObject *bound_arguments(KernelObject *kernel, const jit_call *given) {
  if (hold_bundle(kernel->owner)) return NULL;
  python_call call;
  start_call(&call, kernel);
  call.skipped = given->own;
  Py_ssize_t count = PyTuple_GET_SIZE(kernel->names);
  PyObject *bound = bind_objects(&call, given->args, given->count, given->keywords) ? NULL : PyTuple_New(count);
  for (Py_ssize_t index = 0; bound && index < count; index++)
    set_item(&bound, (size_t)index, call.objects[index] ? Py_NewRef(call.objects[index]) : default_of(kernel, index));
  release_call(&call);
  release_bundle(kernel->owner);
  return bound;
}

static PyObject *by_name(const KernelObject *kernel, PyObject *bound) {
  PyObject *meta = PyDict_Copy(kernel->positions); /* this has the right keys, so the dict never grows */
  for (Py_ssize_t index = 0; meta && index < PyTuple_GET_SIZE(bound); index++) {
    if (PyDict_SetItem(meta, PyTuple_GET_ITEM(kernel->names, index), PyTuple_GET_ITEM(bound, index))) Py_CLEAR(meta);
  }
  return meta;
}

/* The JIT launches with the values that the grid function leaves in `meta`. */
static int check_unchanged(const KernelObject *kernel, PyObject *meta, PyObject *bound) {
  bool is_same = PyDict_GET_SIZE(meta) == PyTuple_GET_SIZE(bound);
  PyObject *value;
  for (Py_ssize_t at = 0, index = 0; is_same && PyDict_Next(meta, &at, NULL, &value); index++)
    is_same = value == PyTuple_GET_ITEM(bound, index);
  if (!is_same) PyErr_Format(Refusal, "%U: the grid function changes the arguments. Pass their values.", kernel->name);
  return is_same ? 0 : -1;
}

static PyObject *launch_by_function(KernelObject *kernel, const jit_call *call) {
  PyObject *bound = bound_arguments(kernel, call), *meta = bound ? by_name(kernel, bound) : NULL;
  PyObject *axes = meta ? PyObject_CallOneArg(call->grid, meta) : NULL, *result = NULL;
  if (!meta) result = miss(Py_None, Py_None);
  else if (axes && (check_unchanged(kernel, meta, bound) || launch_on(kernel, axes, call))) result = miss(meta, axes);
  else if (axes) result = Py_NewRef(Py_None);
  Py_XDECREF(axes);
  Py_XDECREF(meta);
  Py_XDECREF(bound);
  return result;
}

HOT PyObject *launch_as_jit(KernelObject *kernel, const jit_call *call, bool is_strict) {
  if (PyTuple_CheckExact(call->grid) || !PyCallable_Check(call->grid))
    return launch_on(kernel, call->grid, call) ? miss(Py_None, Py_None) : Py_NewRef(Py_None);
  /* Any other miss goes on in the JIT, with the grid that was computed. */
  return is_strict && check_arguments(kernel, call) ? miss(Py_None, Py_None) : launch_by_function(kernel, call);
}

static bool holds_constant(PyObject *value, PyTypeObject *constexpr_type, int depth) {
  if (!PyTuple_Check(value)) return !PyLong_CheckExact(value) && PyObject_TypeCheck(value, constexpr_type);
  for (Py_ssize_t index = 0; depth <= DRYDOCK_MAX_NESTING && index < PyTuple_GET_SIZE(value); index++) {
    if (holds_constant(PyTuple_GET_ITEM(value, index), constexpr_type, depth + 1)) return true;
  }
  return false;
}

HOT bool has_undeclared_constant(const KernelObject *kernel, const jit_call *call, PyTypeObject *constexpr_type) {
  for (Py_ssize_t at = 0; at < call->count + PyTuple_GET_SIZE(call->keywords); at++) {
    if (!holds_constant(call->args[at], constexpr_type, 0)) continue;
    PyObject *position =
        at < call->count ? NULL : PyDict_GetItem(kernel->positions, PyTuple_GET_ITEM(call->keywords, at - call->count));
    if (!position && at >= (call->count < kernel->positional ? call->count : kernel->positional)) return true;
    if (!kernel->arguments[position ? PyLong_AsSsize_t(position) : at].is_constexpr) return true;
  }
  return false;
}

static void find_option_arguments(KernelObject *kernel) {
  const char *option;
  for (size_t row = 0; (option = drydock_option_name(kernel->kernel, row)); row++) {
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(kernel->names); index++)
      kernel->arguments[index].sets_option |= !strcmp(kernel->arguments[index].name, option);
  }
}

void adopt_pin(KernelObject *kernel) {
  if (!(kernel->flags >> DRYDOCK_PIN_SHIFT)) return;
  kernel->is_vetted = true;
  find_option_arguments(kernel);
}

/* Sets a bit for each of the kernel's options that is among the names. */
static int find_options(const drydock_kernel *kernel, PyObject *names, uint64_t *rows) {
  const char *option;
  for (size_t row = 0; (option = drydock_option_name(kernel, row)); row++) {
    PyObject *name = string_object(option);
    int is_named = name && names ? PySequence_Contains(names, name) : -1;
    Py_XDECREF(name);
    if (is_named < 0) return -1;
    *rows |= (uint64_t)is_named << row;
  }
  return 0;
}

static int follow_jit(const drydock_kernel *kernel, PyObject *required) {
  Py_ssize_t count = PyList_GET_SIZE(required);
  uint64_t *rows = PyMem_Calloc((size_t)count + 1, sizeof *rows);
  if (!rows) return PyErr_NoMemory(), -1;
  int failed = 0;
  for (Py_ssize_t index = 0; !failed && index < count; index++)
    failed = find_options(kernel, PyList_GetItem(required, index), &rows[index]);
  if (!failed && drydock_follow_jit(kernel, rows, (size_t)count)) failed = (raise_last_error(), -1);
  PyMem_Free(rows);
  return failed;
}

/* Takes a kernel that has had no call, the options that each variant requires, and whether Python must choose. */
PyObject *apply_jit_rules(PyObject *unused, PyObject *args) {
  (void)unused;
  KernelObject *object;
  PyObject *required;
  int is_vetted;
  if (!PyArg_ParseTuple(args, "O!O!p", KernelType, &object, &PyList_Type, &required, &is_vetted) ||
      hold_bundle(object->owner))
    return NULL;
  int failed = follow_jit(object->kernel, required);
  if (!failed) object->is_vetted = is_vetted, find_option_arguments(object);
  release_bundle(object->owner);
  return failed ? NULL : Py_NewRef(Py_None);
}
