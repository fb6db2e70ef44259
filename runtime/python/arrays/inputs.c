/* Refuses a function's input that its plan would treat otherwise than its wrapper does. */
#include "arrays.h"

int note_read_only(python_call *call, const drydock_arg *arg) {
  if (!call->reads_layouts) return 0; /* which arguments a bare kernel writes is not known */
  if (!call->read_only && !(call->read_only = PySet_New(NULL))) return -1;
  PyObject *where = PyLong_FromVoidPtr((void *)arg);
  int failed = !where || PySet_Add(call->read_only, where);
  Py_XDECREF(where);
  return -failed;
}

static COLD int check_writable(const function_call *prepared, size_t index, const char *name) {
  python_call *call = prepared->call;
  drydock_io_info input;
  if (drydock_describe_input(prepared->self->function, prepared->info.plan, index, &input))
    return raise_last_error(), -1;
  if (!(input.flags & DRYDOCK_WRITTEN)) return 0;
  PyObject *where = PyLong_FromVoidPtr(&prepared->tensors[index].data);
  int found = where ? PySet_Contains(call->read_only, where) : -1;
  Py_XDECREF(where);
  return found > 0
             ? refuse_value(call, name, "is read-only, and the function may write it. Pass an array that may change.")
             : found;
}

static int refuse_if(python_call *call, PyObject *tensor, PyObject **method, const char *text, const char *name,
                     const char *fault) {
  if (!*method && !(*method = PyUnicode_InternFromString(text))) return -1;
  PyObject *answer = PyObject_CallMethodNoArgs(tensor, *method);
  bool holds = answer != Py_False;
  Py_XDECREF(answer);
  return !answer ? -1 : holds ? refuse_value(call, name, fault) : 0;
}

/* torch applies these marks in its operators, so the memory does not hold the values. A conjugate view is complex, and
 * so has been refused for its dtype. */
static int check_marks(python_call *call, PyObject *tensor, const char *name) {
  static PyObject *is_neg, *is_zero;
  if (refuse_if(call, tensor, &is_neg, "is_neg", name,
                "is a negated view, whose memory has the opposite values. Pass its resolve_neg()."))
    return -1;
  return refuse_if(call, tensor, &is_zero, "_is_zerotensor", name, "is a ZeroTensor, which has no memory. Clone it.");
}

static COLD int check_overrides(const function_call *prepared, size_t index, const char *name) {
  const drydock_arg *read = &prepared->tensors[index].data;
  PyObject *fault =
      call_helper("drydock.launch.tensor_types", "input_fault", "(O(KI)i)", prepared->given[index],
                  (unsigned long long)read->as.u, read->type, (int)prepared->self->info.replaces_operators);
  if (keep_for_call(prepared->call, fault)) return -1;
  if (fault == Py_None) return 0;
  const char *text = PyUnicode_AsUTF8(fault);
  return text ? refuse_value(prepared->call, name, text) : -1;
}

int check_inputs(const function_call *prepared) {
  python_call *call = prepared->call;
  for (size_t index = 0; index < prepared->input_count; index++) {
    if (call->kernel->arguments[index].kind != DRYDOCK_TENSOR) continue;
    PyObject *given = prepared->given[index];
    const char *name = call->kernel->arguments[index].name;
    array_type type = type_of(given);
    if ((call->read_only && check_writable(prepared, index, name)) ||
        (type.exchange && (type.overrides || has_own_data_ptr(given)) && check_overrides(prepared, index, name)) ||
        (type.is_torch && !(type.has_handle && is_surely_unmarked(given)) && check_marks(call, given, name)))
      return -1;
  }
  return 0;
}
