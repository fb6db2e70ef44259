/* Converts errors, tensors and results between TVM-FFI and the runtime, for kernels and functions alike. */
#include "tvm_call.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
  uint8_t code, bits; /* as in DLPack */
  drydock_dtype dtype;
  const char *name; /* as Triton prints it */
} dtypes[] = {
#include "tvm_dtypes.inc"
};

int tvm_raise(const char *kind, const char *format, ...) {
  char message[4096];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  TVMFFIErrorSetRaisedFromCStr(kind, message);
  return -1;
}

int tvm_check(drydock_status status) {
  if (!status) return 0;
  bool is_callers =
      status == DRYDOCK_ERROR_REFUSED || status == DRYDOCK_ERROR_NOT_FOUND || status == DRYDOCK_ERROR_WEIGHTS;
  const char *kind = is_callers ? "ValueError" : status == DRYDOCK_ERROR_MEMORY ? "MemoryError" : "RuntimeError";
  TVMFFIErrorSetRaisedFromCStr(status == DRYDOCK_ERROR_FAULT ? "IndexError" : kind, drydock_last_error());
  return -1;
}

tvm_span tvm_text_of(const tvm_any *value) {
  switch (value->type_index) {
  case TVM_RAW_STR: return (tvm_span){value->v_ptr, value->v_ptr ? strlen(value->v_ptr) : 0};
  case TVM_SMALL_STR: return (tvm_span){value->v_bytes, value->small_str_len};
  case TVM_STR: return *(const tvm_span *)tvm_cell_of(value);
  default: return (tvm_span){NULL, 0};
  }
}

const dl_tensor *tvm_tensor_of(const tvm_any *value) {
  return value->type_index == TVM_TENSOR          ? tvm_cell_of(value)
         : value->type_index == TVM_DL_TENSOR_PTR ? value->v_ptr
                                                  : NULL;
}

static int find_dtype(const char *callee, const char *argument, dl_dtype dtype, size_t *row) {
  for (*row = 0; dtype.lanes == 1 && *row < sizeof dtypes / sizeof *dtypes; ++*row) {
    if (dtypes[*row].code == dtype.code && dtypes[*row].bits == dtype.bits) return 0;
  }
  return tvm_refuse(callee, argument, "TypeError", "has a dtype that Triton lacks. View it as a supported dtype.");
}

int tvm_read_dtype(const char *callee, const char *argument, dl_dtype dtype, drydock_arg *arg) {
  size_t row;
  if (find_dtype(callee, argument, dtype, &row)) return -1;
  *arg = drydock_string(dtypes[row].name);
  return 0;
}

dl_dtype tvm_dl_dtype(drydock_dtype dtype) {
  for (size_t row = 0; row < sizeof dtypes / sizeof *dtypes; row++) {
    if (dtypes[row].dtype == dtype) return (dl_dtype){dtypes[row].code, dtypes[row].bits, 1};
  }
  return (dl_dtype){0, 0, 0};
}

static int precedence(const dl_tensor *tensor) {
  int32_t type = tensor->device_type;
  return type == DL_CUDA || type == DL_ROCM ? 2 : type == DL_CUDA_MANAGED;
}

void tvm_note_tensor(tvm_devices *devices, const dl_tensor *tensor) {
  if (!devices->first && tensor->device_type != DL_CPU) devices->first = tensor;
  if (!devices->home || precedence(tensor) > precedence(devices->home)) devices->home = tensor;
}

/* The runtime launches here if no pointer names a device. With no driver loaded there is no context, so this is 0. */
static int current_cuda_device(void) {
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (!driver) return 0;
  void *symbol = dlsym(driver, "cuCtxGetDevice");
  int (*get_device)(int *), device;
  memcpy(&get_device, &symbol, sizeof symbol);
  if (!symbol || get_device(&device)) device = 0;
  dlclose(driver);
  return device;
}

/* DLPack gives unified memory the id 0, wherever it is used. */
tvm_device tvm_device_of(const tvm_devices *devices) {
  if (!devices->home) return (tvm_device){0, 0};
  if (devices->home->device_type == DL_CUDA_MANAGED) return (tvm_device){DL_CUDA, current_cuda_device()};
  return (tvm_device){devices->home->device_type, devices->home->device_id};
}

/* TVM-FFI stores a framework's stream under the device type and id of the first tensor that is not on the CPU. If that
 * tensor is unified or pinned memory, the stream is not under the GPU's device type. */
void *tvm_stream_of(const tvm_devices *devices) {
  tvm_device device = tvm_device_of(devices);
  if (device.type != DL_CUDA && device.type != DL_ROCM) return NULL;
  const dl_tensor *first = devices->first;
  bool is_filed_apart = first->device_type != device.type && first->device_id == device.id;
  void *stream = is_filed_apart ? TVMFFIEnvGetStream(first->device_type, device.id) : NULL;
  return stream ? stream : TVMFFIEnvGetStream(device.type, device.id);
}

int tvm_read_pointer(const char *callee, const char *argument, const dl_tensor *tensor, drydock_arg *arg) {
  size_t row;
  if (find_dtype(callee, argument, tensor->dtype, &row)) return -1;
  bool is_empty = false;
  for (int32_t axis = 0; !tensor->data && axis < tensor->ndim; axis++) is_empty |= !tensor->shape[axis];
  if (!tensor->data && !is_empty)
    return tvm_refuse(callee, argument, "ValueError", "is a tensor with no memory. Pass a real one.");
  *arg = drydock_pointer((uintptr_t)tensor->data + tensor->byte_offset, dtypes[row].dtype);
  arg->device = tensor->device_id >= 0 && tensor->device_id < UINT16_MAX ? (uint16_t)tensor->device_id : UINT16_MAX;
  switch (tensor->device_type) {
  case DL_CUDA: arg->memory = DRYDOCK_MEMORY_CUDA; return 0;
  case DL_ROCM: arg->memory = DRYDOCK_MEMORY_HIP; return 0;
  case DL_CUDA_MANAGED: return 0;
  case DL_CPU:
  case DL_CUDA_HOST:
  case DL_ROCM_HOST: arg->memory = DRYDOCK_MEMORY_HOST; return 0;
  default:
    return tvm_refuse(callee, argument, "ValueError",
                      "is on a device that is neither CUDA nor ROCm. Copy it to the GPU.");
  }
}

int tvm_read_tensor(const char *callee, const char *argument, const dl_tensor *tensor, drydock_tensor *read) {
  drydock_arg data;
  if (tvm_read_pointer(callee, argument, tensor, &data)) return -1;
  *read = drydock_contiguous(data, (size_t)tensor->ndim, tensor->shape);
  for (int32_t axis = 0; tensor->strides && axis < tensor->ndim && axis < DRYDOCK_MAX_DIMS; axis++)
    read->strides[axis] = tensor->strides[axis];
  return 0;
}

int tvm_gather(const char *maker, tvm_any *items, size_t count, tvm_any *result) {
  void *function = NULL;
  if (TVMFFIFunctionGetGlobal(&(tvm_span){maker, strlen(maker)}, &function)) return -1;
  if (!function) return tvm_raise("RuntimeError", "this TVM-FFI has no function %s", maker);
  int failed = TVMFFIFunctionCall(function, items, (int32_t)count, result);
  TVMFFIObjectDecRef(function);
  return failed;
}

void tvm_release(const tvm_any *values, size_t count) {
  for (size_t index = 0; index < count; index++) {
    if (values[index].type_index >= TVM_STATIC_OBJECT_BEGIN) TVMFFIObjectDecRef(values[index].v_ptr);
  }
}

static int write_tuple(const drydock_arg *tuple, tvm_any *result) {
  tvm_any *items = calloc(tuple->size + 1, sizeof *items);
  if (!items) return tvm_raise("MemoryError", "out of host memory");
  int failed = 0;
  for (size_t index = 0; !failed && index < tuple->size; index++)
    failed = tvm_write_value(&tuple->as.items[index], &items[index]);
  if (!failed) failed = tvm_gather("ffi.Array", items, tuple->size, result);
  tvm_release(items, tuple->size);
  free(items);
  return failed;
}

int tvm_write_value(const drydock_arg *value, tvm_any *result) {
  switch (value->kind) {
  case DRYDOCK_NONE: *result = (tvm_any){.type_index = TVM_NONE}; return 0;
  case DRYDOCK_BOOL: *result = (tvm_any){.type_index = TVM_BOOL, .v_int64 = value->as.i}; return 0;
  case DRYDOCK_INT: *result = (tvm_any){.type_index = TVM_INT, .v_int64 = value->as.i}; return 0;
  case DRYDOCK_FLOAT: *result = (tvm_any){.type_index = TVM_FLOAT, .v_float64 = value->as.f}; return 0;
  case DRYDOCK_UINT:
    if (!TVMFFIBigIntFromByteArray) return tvm_raise("ValueError", "this TVM-FFI has no integers from 2**63 up");
    return TVMFFIBigIntFromByteArray(&(tvm_span){(uint64_t[]){value->as.u, 0}, 2 * sizeof(uint64_t)}, result);
  case DRYDOCK_TUPLE: return write_tuple(value, result);
  default: return TVMFFIStringFromByteArray(&(tvm_span){value->as.text, value->size}, result);
  }
}

int tvm_doc(const char *const *doc, const tvm_any *args, int32_t count, tvm_any *result) {
  (void)args;
  (void)count;
  return TVMFFIStringFromByteArray(&(tvm_span){*doc, strlen(*doc)}, result);
}
