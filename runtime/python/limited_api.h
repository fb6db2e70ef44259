/* An exported package is compiled for the stable ABI of Python 3.10, which lacks these. Drydock's own build has the
 * full API, whose macros are faster. */
#ifndef LIMITED_API_H
#define LIMITED_API_H

#ifndef Py_LIMITED_API

/* Python changes this when the class or a base is modified. From 3.13 it stays 0 after 1,000 such changes. */
static inline unsigned type_version(PyTypeObject *type) { return type->tp_version_tag; }

/* A new reference, or NULL with no error. The public way would make a dict for each tensor that has none. */
static inline PyObject *own_attributes(PyObject *object) {
  PyObject **attributes = _PyObject_GetDictPtr(object);
  return attributes ? Py_XNewRef(*attributes) : NULL;
}

/* Borrowed. Returns false if the object is no cell. */
static inline bool read_cell(PyObject *object, PyObject **contents) {
  if (PyCell_Check(object)) *contents = PyCell_GET(object);
  return PyCell_Check(object);
}

static inline int prepare_api(void) { return 0; }

#else

unsigned type_version(PyTypeObject *type);
PyObject *own_attributes(PyObject *object);
bool read_cell(PyObject *object, PyObject **contents);
int prepare_api(void);

#define PyTuple_GET_SIZE(tuple) Py_SIZE(tuple)
#define PyTuple_GET_ITEM(tuple, index) PyTuple_GetItem(tuple, (Py_ssize_t)(index))
#define PyTuple_SET_ITEM(tuple, index, item) ((void)PyTuple_SetItem(tuple, (Py_ssize_t)(index), item))
#define PyList_GET_SIZE(list) Py_SIZE(list)
#define PyList_GET_ITEM(list, index) PyList_GetItem(list, (Py_ssize_t)(index))
#define PyList_SET_ITEM(list, index, item) ((void)PyList_SetItem(list, (Py_ssize_t)(index), item))
#define PyDict_GET_SIZE(dict) PyDict_Size(dict)
#define PyBytes_AS_STRING(bytes) PyBytes_AsString(bytes)
#define PyFloat_AS_DOUBLE(number) PyFloat_AsDouble(number)
#define PyUnicode_GET_LENGTH(text) PyUnicode_GetLength(text)
#define PyUnicode_AsUTF8(text) PyUnicode_AsUTF8AndSize(text, NULL)
#define PyObject_CallOneArg(callable, argument) PyObject_CallFunctionObjArgs(callable, argument, NULL)
#define PyObject_CallMethodNoArgs(object, name) PyObject_CallMethodObjArgs(object, name, NULL)
#define PyObject_CallMethodOneArg(object, name, argument) PyObject_CallMethodObjArgs(object, name, argument, NULL)

/* The headers of 3.12 and 3.13 take these objects to be immortal, which before 3.12 they are not. */
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE
#define Py_RETURN_NONE return Py_NewRef(Py_None)
#define Py_RETURN_TRUE return Py_NewRef(Py_True)
#define Py_RETURN_FALSE return Py_NewRef(Py_False)

/* Vectorcall joined the stable ABI in 3.12, in the form that 3.10 and 3.11 have too. Only its functions are avoided. */
#define vectorcallfunc limited_vectorcallfunc
typedef PyObject *(*vectorcallfunc)(PyObject *callable, PyObject *const *args, size_t flags, PyObject *keywords);
#define Py_TPFLAGS_HAVE_VECTORCALL (1UL << 11)
#define PyVectorcall_NARGS(flags) ((Py_ssize_t)((flags) & (SIZE_MAX >> 1)))
#define PyVectorcall_Call call_with_tuple
#define PyObject_Vectorcall call_with_vector
#define PyObject_VectorcallMethod call_method_with_vector
#define PyMethod_New bound_method
/* The object's `vectorcall` must be its first field. */
PyObject *call_with_tuple(PyObject *callable, PyObject *args, PyObject *keywords);
PyObject *call_with_vector(PyObject *callable, PyObject *const *args, size_t count, PyObject *keywords);
PyObject *call_method_with_vector(PyObject *name, PyObject *const *args, size_t count, PyObject *keywords);
PyObject *bound_method(PyObject *function, PyObject *self);

#endif
#endif
