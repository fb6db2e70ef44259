/* The parts of TVM-FFI's stable C ABI, and of DLPack's, that an export uses. A test holds them against the headers. */
#ifndef TVM_ABI_H
#define TVM_ABI_H

#include <stddef.h>
#include <stdint.h>

enum {
  TVM_NONE = 0,
  TVM_INT = 1,
  TVM_BOOL = 2,
  TVM_FLOAT = 3,
  TVM_DATA_TYPE = 5,
  TVM_DL_TENSOR_PTR = 7,
  TVM_RAW_STR = 8,
  TVM_SMALL_STR = 11,
  TVM_STATIC_OBJECT_BEGIN = 64,
  TVM_STR = 65,
  TVM_FUNCTION = 68,
  TVM_SHAPE = 69,
  TVM_TENSOR = 70,
  TVM_ARRAY = 71,
  TVM_MAP = 72,
  TVM_LIST = 75,
  TVM_DICT = 76,
  TVM_BIG_INT = 78
};

enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_ROCM = 10, DL_ROCM_HOST = 11, DL_CUDA_MANAGED = 13 };

typedef struct {
  uint8_t code, bits;
  uint16_t lanes;
} dl_dtype;

typedef struct {
  void *data;
  int32_t device_type, device_id;
  int32_t ndim;
  dl_dtype dtype;
  int64_t *shape, *strides; /* null strides are those of a dense tensor */
  uint64_t byte_offset;
} dl_tensor;

typedef struct {
  int32_t type_index;
  uint32_t small_str_len;
  union {
    int64_t v_int64;
    double v_float64;
    void *v_ptr;
    dl_dtype v_dtype;
    char v_bytes[8];
  };
} tvm_any;

/* The bytes of a string, the integers of a shape, or the tvm_any items of an array or a list. */
typedef struct {
  const void *data;
  size_t size;
} tvm_span;

typedef int tvm_safe_call(void *self, const tvm_any *args, int32_t count, tvm_any *result);

/* An object's span or dl_tensor follows a header of this size. */
enum { TVM_OBJECT_HEADER = 24 };

/* The test includes the real declarations in their place. */
#ifndef TVM_FFI_C_API_H_
#pragma GCC visibility push(default)
void *TVMFFIEnvGetStream(int32_t device_type, int32_t device_id);
void TVMFFIErrorSetRaisedFromCStr(const char *kind, const char *message);
int TVMFFIStringFromByteArray(const tvm_span *input, tvm_any *out);
int TVMFFIFunctionGetGlobal(const tvm_span *name, void **out);
int TVMFFIFunctionCreate(void *self, tvm_safe_call *call, void (*deleter)(void *self), void **out);
int TVMFFIFunctionCall(void *function, tvm_any *args, int32_t count, tvm_any *result);
int TVMFFIObjectIncRef(void *object);
int TVMFFIObjectDecRef(void *object);
int TVMFFIEnvTensorAlloc(dl_tensor *prototype, void **out);
int TVMFFITensorCreateUnsafeView(void *source, const dl_tensor *prototype, void **out);
/* Early releases have no big integers. */
__attribute__((weak)) tvm_span TVMFFIBigIntGetContentByteArray(const tvm_any *value);
__attribute__((weak)) int TVMFFIBigIntFromByteArray(const tvm_span *input, tvm_any *out);
#pragma GCC visibility pop
#endif

#endif
