/* Reads tensors: through a type's DLPack exchange table, or from a capsule. */
#include "arrays.h"

enum { DL_CODES = 32, DL_SIZES = 9 };
static uint8_t dl_dtypes[DL_CODES][DL_SIZES];

void list_dl_dtypes(void) {
  const drydock_dtype_info *info;
  for (uint8_t dtype = 1; (info = drydock_describe_dtype(dtype)); dtype++) {
    if ((uint32_t)info->dlpack_code < DL_CODES && info->size < DL_SIZES)
      dl_dtypes[info->dlpack_code][info->size] = dtype;
  }
}

static drydock_dtype dtype_of(const dl_tensor *tensor) {
  bool is_listed = tensor->lanes == 1 && tensor->code < DL_CODES && tensor->bits % 8 == 0 && tensor->bits <= 64;
  return is_listed ? dl_dtypes[tensor->code][tensor->bits / 8] : 0;
}

bool find_dl_dtype(drydock_dtype dtype, dl_tensor *tensor) {
  const drydock_dtype_info *info = drydock_describe_dtype(dtype);
  if (!info || info->dlpack_code < 0) return false;
  tensor->lanes = 1;
  tensor->bits = (uint8_t)(8 * info->size);
  tensor->code = (uint8_t)info->dlpack_code;
  return true;
}

/* A rank that no plan has is kept, for the runtime to refuse. */
static void copy_layout(const dl_tensor *from, drydock_tensor *to) {
  to->rank = (uint64_t)from->ndim;
  uint64_t dense = 1;
  for (uint64_t axis = to->rank <= DRYDOCK_MAX_DIMS ? to->rank : 0; axis--; dense *= (uint64_t)to->shape[axis]) {
    to->shape[axis] = from->shape[axis];
    to->strides[axis] = from->strides ? from->strides[axis] : (int64_t)dense;
  }
}

static bool is_empty(const dl_tensor *tensor) {
  for (int32_t axis = 0; axis < tensor->ndim; axis++) {
    if (!tensor->shape[axis]) return true;
  }
  return false;
}

static int convert_dl_tensor(python_call *call, const dl_tensor *tensor, drydock_arg *arg, const char *name) {
  *arg = drydock_pointer((uintptr_t)tensor->data + tensor->byte_offset, dtype_of(tensor));
  if (!arg->type)
    return refuse_value(call, name, "has a dtype that Triton has no pointer to. View it as one that it has.");
  if (!tensor->data && !is_empty(tensor))
    return refuse_value(call, name, "is a tensor with no memory (a fake or meta tensor?). Pass a real one.");
  switch (tensor->device_type) {
  case DL_CUDA: arg->memory = DRYDOCK_MEMORY_CUDA; break;
  case DL_ROCM: arg->memory = DRYDOCK_MEMORY_HIP, call->is_on_hip = true; break;
  case DL_CUDA_MANAGED: break;
  case DL_CPU:
  case DL_CUDA_HOST:
  case DL_ROCM_HOST: arg->memory = DRYDOCK_MEMORY_HOST; break;
  default: return refuse_value(call, name, "is on a device that is neither CUDA nor ROCm. Copy it to the GPU.");
  }
  arg->device = tensor->device_id >= 0 && tensor->device_id < UINT16_MAX ? (uint16_t)tensor->device_id : UINT16_MAX;
  if (call->reads_layouts) copy_layout(tensor, (drydock_tensor *)arg);
  return 0;
}

/* Under another major version, nothing past the deleter may be read. */
static int check_managed_tensor(python_call *call, const dl_versioned_tensor *owned, const drydock_arg *arg,
                                const char *name) {
  enum { IS_READ_ONLY = 1, IS_COPIED = 2 };
  if (!owned || owned->major != 1) return refuse_value(call, name, "gave something other than a DLPack 1.x tensor");
  if (owned->flags & IS_COPIED)
    return refuse_value(call, name, "gave a copy of itself, so the kernel's writes would be lost");
  return owned->flags & IS_READ_ONLY ? note_read_only(call, arg) : 0;
}

/* Only AMD variants depend on the allocation's size, and DLPack does not carry it. */
int add_allocation_size(python_call *call, PyObject *object, drydock_arg *arg) {
  if (arg->memory == DRYDOCK_MEMORY_CUDA || !(call->kernel->backends & DRYDOCK_HIP)) return 0;
  PyObject *size = call_helper("drydock.schema.tensors", "allocation_size", "(O)", object);
  if (!size) return -1;
  arg->size = PyLong_AsUnsignedLongLong(size);
  Py_DECREF(size);
  return PyErr_Occurred() ? -1 : 0;
}

static Py_ssize_t first_line_length(PyObject *text) {
  Py_ssize_t end = PyUnicode_FindChar(text, '\n', 0, PY_SSIZE_T_MAX, 1);
  return end < 0 ? PyUnicode_GET_LENGTH(text) : end;
}

COLD int refuse_unreadable(python_call *call, const char *name) {
  PyObject *cause = take_exception();
  PyObject *text = PyObject_Str(cause ? cause : Py_None); /* torch's goes on with a C++ backtrace */
  PyObject *line = text ? PyUnicode_Substring(text, 0, first_line_length(text)) : NULL;
  if (line)
    PyErr_Format(Refusal,
                 "%U: argument %s is a tensor whose memory cannot be read. Pass a dense one on the GPU. (%.200S)",
                 call->kernel->name, name, line);
  Py_XDECREF(line);
  Py_XDECREF(text);
  Py_XDECREF(cause);
  return -1;
}

/* A deleter may run Python, which would lose an error that is set. */
static void delete_managed_tensor(dl_versioned_tensor *owned) {
  PyObject *type, *error, *traceback;
  PyErr_Fetch(&type, &error, &traceback);
  owned->deleter(owned);
  PyErr_Restore(type, error, traceback);
}

static __attribute__((noinline)) int convert_by_table(python_call *call, const dl_exchange *exchange, PyObject *object,
                                                      bool needs_flags, drydock_arg *arg, const char *name) {
  dl_tensor borrowed;
  dl_versioned_tensor *owned = NULL;
  if (exchange->dltensor_from_py_object_no_sync && !needs_flags
          ? exchange->dltensor_from_py_object_no_sync(object, &borrowed)
          : exchange->managed_tensor_from_py_object_no_sync(object, &owned))
    return refuse_unreadable(call, name);
  const dl_tensor *tensor = owned ? &owned->tensor : &borrowed;
  int failed = (owned && check_managed_tensor(call, owned, arg, name)) || convert_dl_tensor(call, tensor, arg, name) ||
               use_current_stream(call, exchange, tensor->device_type, tensor->device_id, name);
  if (owned && owned->deleter) delete_managed_tensor(owned);
  return failed ? -1 : add_allocation_size(call, object, arg);
}

HOT int convert_exchanged_tensor(python_call *call, PyObject *object, drydock_arg *arg, const char *name) {
  array_type type = type_of(object);
  if (!type.exchange) return 1;
  /* Only a managed tensor says whether it is read-only, which no torch tensor is. */
  if (call->reads_layouts) return convert_by_table(call, type.exchange, object, !type.is_torch, arg, name);
  if (type.overrides || has_own_data_ptr(object)) return 1;
  if (type.has_handle && read_cached_torch_tensor(object, arg))
    return use_current_stream(call, type.exchange, DL_CUDA, arg->device, name);
  if (convert_by_table(call, type.exchange, object, false, arg, name)) return -1;
  if (type.has_handle) cache_torch_tensor(object, arg);
  return 0;
}

/* The capsule is left unconsumed, so that its own destructor frees the tensor after the launch. */
int convert_capsule(python_call *call, PyObject *capsule, drydock_arg *arg, const char *name) {
  if (PyCapsule_IsValid(capsule, "dltensor"))
    return convert_dl_tensor(call, PyCapsule_GetPointer(capsule, "dltensor"), arg, name);
  const dl_versioned_tensor *owned =
      PyCapsule_IsValid(capsule, "dltensor_versioned") ? PyCapsule_GetPointer(capsule, "dltensor_versioned") : NULL;
  return check_managed_tensor(call, owned, arg, name) ? -1 : convert_dl_tensor(call, &owned->tensor, arg, name);
}
