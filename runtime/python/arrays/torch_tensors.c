/* Reads a plain torch tensor's pointer faster than its DLPack exchange table does, and supplies a table for a torch
 * that has none.
 *
 * The table copies the C++ handle, and each copy takes the GIL to count a reference. That is a third of a launch's time
 * outside the driver. torch's stable C interface reads the handle in place. The first tensor of each dtype and device
 * still goes through the table, and its result is cached, so both ways give the same argument. */
#include "arrays.h"

#include <dlfcn.h>

enum { KINDS = 32 };

typedef struct {
  int32_t dtype, device_type, device_index;
} torch_kind;

static struct {
  int32_t (*data)(void *tensor, void **value);
  int32_t (*dtype)(void *tensor, int32_t *value);
  int32_t (*device_type)(void *tensor, int32_t *value);
  int32_t (*device_index)(void *tensor, int32_t *value);
  bool (*is_neg)(const void *tensor), (*is_zero)(const void *tensor); /* not in the stable interface, so optional */
  size_t handle_offset;
  struct {
    torch_kind kind;
    drydock_arg pointer;
  } known[KINDS];
} torch;

static void *handle_of(PyObject *tensor) { return (char *)tensor + torch.handle_offset; }

static bool bind_interface(void) {
  void *library = torch.data ? NULL : dlopen("libtorch_cpu.so", RTLD_NOW | RTLD_NOLOAD);
  if (library) {
    torch.data = (int32_t (*)(void *, void **))dlsym(library, "aoti_torch_get_data_ptr");
    torch.dtype = (int32_t (*)(void *, int32_t *))dlsym(library, "aoti_torch_get_dtype");
    torch.device_type = (int32_t (*)(void *, int32_t *))dlsym(library, "aoti_torch_get_device_type");
    torch.device_index = (int32_t (*)(void *, int32_t *))dlsym(library, "aoti_torch_get_device_index");
    torch.is_neg = (bool (*)(const void *))dlsym(library, "_ZN2at6native6is_negERKNS_6TensorE");
    torch.is_zero = (bool (*)(const void *))dlsym(library, "_ZN2at6native14_is_zerotensorERKNS_6TensorE");
  }
  return torch.data && torch.dtype && torch.device_type && torch.device_index;
}

/* The handle is one pointer. It is the object's first field or, in an older torch, follows a flag. */
bool find_torch_handle(PyObject *tensor) {
  PyObject *address = PyObject_GetAttrString(tensor, "_cdata");
  void *held = address ? PyLong_AsVoidPtr(address) : NULL, **fields = (void **)(tensor + 1);
  Py_XDECREF(address);
  PyObject *size = held ? PyObject_GetAttrString((PyObject *)Py_TYPE(tensor), "__basicsize__") : NULL;
  bool has_room = size && PyLong_AsSsize_t(size) >= (Py_ssize_t)(sizeof(PyObject) + 2 * sizeof held);
  Py_XDECREF(size);
  PyErr_Clear();
  if (!has_room || (fields[0] != held && fields[1] != held) || !bind_interface()) return false;
  torch.handle_offset = sizeof(PyObject) + (fields[0] == held ? 0 : sizeof held);
  return true;
}

static inline bool read_kind(PyObject *tensor, torch_kind *kind, size_t *slot) {
  void *handle = handle_of(tensor);
  if (torch.dtype(handle, &kind->dtype) || torch.device_type(handle, &kind->device_type) ||
      torch.device_index(handle, &kind->device_index))
    return false;
  *slot = ((size_t)kind->dtype + 13 * (size_t)kind->device_index) % KINDS;
  return true;
}

HOT bool read_cached_torch_tensor(PyObject *tensor, drydock_arg *arg) {
  torch_kind kind;
  size_t slot;
  void *data;
  if (!read_kind(tensor, &kind, &slot) || !torch.known[slot].pointer.kind ||
      memcmp(&kind, &torch.known[slot].kind, sizeof kind) || torch.data(handle_of(tensor), &data) || !data)
    return false;
  *arg = torch.known[slot].pointer;
  arg->as.u = (uintptr_t)data;
  return true;
}

HOT bool is_surely_unmarked(PyObject *tensor) {
  return torch.is_neg && torch.is_zero && !torch.is_neg(handle_of(tensor)) && !torch.is_zero(handle_of(tensor));
}

void cache_torch_tensor(PyObject *tensor, const drydock_arg *arg) {
  torch_kind kind;
  size_t slot;
  if (arg->memory != DRYDOCK_MEMORY_CUDA || !read_kind(tensor, &kind, &slot)) return;
  torch.known[slot].kind = kind;
  torch.known[slot].pointer = *arg;
}

/* The sizes are lent until the next call, as DLPack allows. */
static int lend_sizes(PyObject *shape, PyObject *strides, dl_tensor *out) {
  static int64_t *sizes;
  uint32_t rank = (uint32_t)PyTuple_GET_SIZE(shape);
  int64_t *grown = PyMem_Realloc(sizes, 2 * rank * sizeof *sizes);
  if (!grown) return PyErr_NoMemory(), -1;
  out->ndim = (int32_t)rank;
  out->shape = sizes = grown;
  out->strides = sizes + rank;
  return read_dimensions(shape, rank, out->shape) ? -1 : read_dimensions(strides, rank, out->strides);
}

static int describe_tensor(void *tensor, dl_tensor *out) {
  unsigned long long address = 0;
  unsigned dtype;
  PyObject *shape, *strides,
      *facts = call_helper("drydock.launch.tensor_types", "describe_torch_tensor", "(O)", tensor);
  *out = (dl_tensor){0};
  bool failed = !facts ||
                !PyArg_ParseTuple(facts, "KIiiO!O!", &address, &dtype, &out->device_type, &out->device_id,
                                  &PyTuple_Type, &shape, &PyTuple_Type, &strides) ||
                lend_sizes(shape, strides, out);
  Py_XDECREF(facts);
  if (failed) return -1;
  out->data = (void *)(uintptr_t)address;
  find_dl_dtype(dtype, out);
  return 0;
}

static int current_stream(int32_t device_type, int32_t device, void **stream) {
  static PyObject *module, *name;
  (void)device_type;
  if (!module && !(module = PyImport_ImportModule("torch._C"))) return -1;
  if (!name && !(name = PyUnicode_InternFromString("_cuda_getCurrentRawStream"))) return -1;
  PyObject *index = PyLong_FromLong(device), *handle = index ? PyObject_CallMethodOneArg(module, name, index) : NULL;
  Py_XDECREF(index);
  if (!handle) return -1;
  *stream = PyLong_AsVoidPtr(handle);
  Py_DECREF(handle);
  return PyErr_Occurred() ? -1 : 0;
}

/* Before 2.10 torch has no table, and its other protocols do not serve. On 2.6 its array interface calls bf16 fp16. Its
 * `__dlpack__` refuses fp8 and, on 2.9, a tensor on another device than the current one. */
const dl_exchange *old_torch_exchange(void) {
  static const dl_exchange table = {
      .major = 1, .dltensor_from_py_object_no_sync = describe_tensor, .current_work_stream = current_stream};
  return &table;
}
