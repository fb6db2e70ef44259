/* Binds positional and keyword arguments to a kernel's, by Python's rules. */
#include "native.h"

/* Takes the reference to the tuple, which must be new, and may be NULL after a failure. */
int name_parameters(KernelObject *kernel, const char *name, PyObject *names) {
  kernel->names = names;
  if (!names || !(kernel->name = string_object(name)) || !(kernel->positions = PyDict_New())) return -1;
  for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(names); index++) {
    PyObject *interned = Py_NewRef(PyTuple_GET_ITEM(names, index));
    PyUnicode_InternInPlace(&interned);
    if (PyTuple_SetItem(names, index, interned)) return -1;
    PyObject *position = PyLong_FromSsize_t(index);
    int failed = !position || PyDict_SetItem(kernel->positions, interned, position);
    Py_XDECREF(position);
    if (failed) return -1;
  }
  return 0;
}

static Py_ssize_t position_of(const KernelObject *kernel, PyObject *keyword) {
  /* Keywords are nearly always interned, and name the last arguments. */
  for (Py_ssize_t index = PyTuple_GET_SIZE(kernel->names); index--;) {
    if (PyTuple_GET_ITEM(kernel->names, index) == keyword) return index;
  }
  PyObject *position = PyDict_GetItem(kernel->positions, keyword);
  return position ? PyLong_AsSsize_t(position) : -1;
}

/* Takes the reference to the handle, which may be NULL after a failure. */
static int bind_stream(python_call *call, PyObject *handle) {
  if (!handle) return -1;
  call->stream = PyLong_AsVoidPtr(handle);
  call->has_stream = call->stream_was_given = true;
  Py_DECREF(handle);
  return PyErr_Occurred() ? -1 : 0;
}

/* Inductor gives a plain handle at each launch, which needs no call of Python. */
static PyObject *stream_handle(PyObject *stream) {
  int overflow;
  if (PyLong_CheckExact(stream) && PyLong_AsLongLongAndOverflow(stream, &overflow) >= 0) return Py_NewRef(stream);
  return call_helper("drydock.launch.streams", "stream_handle", "(O)", stream);
}

static __attribute__((noinline)) int bind_option(python_call *call, PyObject *keyword, PyObject *value) {
  const char *name = PyUnicode_AsUTF8(keyword);
  if (!name) return -1;
  if (!strcmp(name, "stream")) return value == Py_None ? 0 : bind_stream(call, stream_handle(value));
  if (call->reads_layouts) {
    Py_XDECREF(call_helper("drydock.launch.pytree", "refuse_keyword", "(OOO)", call->kernel->name, keyword,
                           call->kernel->names));
    return -1;
  }
  if (call->settings.option_count == DRYDOCK_MAX_OPTIONS)
    return refuse_value(call, name, "is past the limit on options in a call");
  if ((*name == 'i' && !strcmp(name, "ir_override")) || (*name == 'e' && !strcmp(name, "extern_libs"))) {
    value = call_helper("drydock.launch.classify", "option_of_files", "(OO)", keyword, value);
    if (keep_for_call(call, value)) return -1;
  }
  drydock_option *option = &call->options[call->settings.option_count++];
  option->name = name;
  return convert_value(call, value, &option->value, name, 0);
}

static int bind_keyword(python_call *call, PyObject *keyword, PyObject *value) {
  Py_ssize_t position = position_of(call->kernel, keyword);
  if (position < 0) return bind_option(call, keyword, value);
  if (call->objects[position]) {
    PyErr_Format(Refusal, "%U: argument %U is given twice", call->kernel->name, keyword);
    return -1;
  }
  call->objects[position] = value;
  bool is_option = call->kernel->kernel && call->kernel->arguments[position].sets_option;
  return is_option ? bind_option(call, keyword, value) : 0;
}

static __attribute__((noinline)) int bind_variadic(python_call *call, PyObject *const *args, Py_ssize_t count) {
  PyObject *rest = tuple_of_objects(args, count > 0 ? (size_t)count : 0);
  if (keep_for_call(call, rest)) return -1;
  call->objects[call->kernel->variadic] = rest;
  return 0;
}

void start_call(python_call *call, KernelObject *kernel) {
  call->kernel = kernel;
  call->item_count = call->descriptor_count = 0;
  call->kept = call->deferred = call->read_only = NULL;
  call->exchange = call->managed = NULL;
  call->has_stream = call->stream_was_given = call->is_on_hip = call->must_wait = call->reads_layouts = false;
  call->skipped = 0;
  call->stream = NULL;
  call->settings =
      (drydock_settings){.options = call->options, .flags = kernel->flags, .other_streams = call->other_streams};
}

HOT int bind_objects(python_call *call, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
  const KernelObject *kernel = call->kernel;
  Py_ssize_t declared = PyTuple_GET_SIZE(kernel->names),
             positional_count = count < kernel->positional ? count : kernel->positional;
  if (count > positional_count && kernel->variadic < 0) {
    PyErr_Format(Refusal, "%U takes %zd arguments by position, but %zd were given. Its arguments are %R.", kernel->name,
                 kernel->positional, count, kernel->names);
    return -1;
  }
  for (Py_ssize_t index = 0; index < declared; index++)
    call->objects[index] = index < positional_count ? args[index] : NULL;
  if (kernel->variadic >= 0 && bind_variadic(call, args + positional_count, count - positional_count)) return -1;
  for (Py_ssize_t index = 0; keywords && index < PyTuple_GET_SIZE(keywords); index++) {
    if (index < 64 && call->skipped >> index & 1) continue;
    if (bind_keyword(call, PyTuple_GET_ITEM(keywords, index), args[count + index])) return -1;
  }
  return 0;
}

int finish_reading(python_call *call) {
  if (call->managed && use_managed_memory_stream(call)) return -1;
  if (!call->deferred && !call->has_stream)
    return bind_stream(call, call_helper("drydock.launch.streams", "ambient_stream", "()"));
  if (call->deferred && convert_deferred_arrays(call)) return -1;
  return call->settings.other_stream_count ? follow_capture(call) : 0;
}

HOT int bind_call(python_call *call, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
  const KernelObject *kernel = call->kernel;
  if (bind_objects(call, args, count, keywords)) return -1;
  for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(kernel->names); index++) {
    PyObject *object = call->objects[index];
    if (!object) call->args[index] = drydock_omitted();
    else if (convert_value(call, object, &call->args[index], kernel->arguments[index].name, 0)) return -1;
  }
  return finish_reading(call);
}

/* Takes the reference, which may be NULL after a failure. */
int keep_for_call(python_call *call, PyObject *owned) {
  if (!owned) return -1;
  if (!call->kept) call->kept = PyList_New(0);
  int failed = !call->kept || PyList_Append(call->kept, owned);
  Py_DECREF(owned);
  return -failed;
}

void release_call(python_call *call) {
  Py_XDECREF(call->kept);
  Py_XDECREF(call->deferred);
  Py_XDECREF(call->read_only);
}
