/* The runtime's one table of dtypes. A test holds it against drydock.h and the Python package's list. */
#ifndef DD_DTYPES_H
#define DD_DTYPES_H

#include "base.h"

/* Each row has the constant in drydock.h, Triton's name, the size in bytes, and DLPack's type code. */
#define DD_DTYPES(X)             \
  X(U1, "u1", 1, 6)              \
  X(I8, "i8", 1, 0)              \
  X(I16, "i16", 2, 0)            \
  X(I32, "i32", 4, 0)            \
  X(I64, "i64", 8, 0)            \
  X(U8, "u8", 1, 1)              \
  X(U16, "u16", 2, 1)            \
  X(U32, "u32", 4, 1)            \
  X(U64, "u64", 8, 1)            \
  X(FP16, "fp16", 2, 2)          \
  X(BF16, "bf16", 2, 4)          \
  X(FP32, "fp32", 4, 2)          \
  X(FP64, "fp64", 8, 2)          \
  X(FP8E4NV, "fp8e4nv", 1, 10)   \
  X(FP8E5, "fp8e5", 1, 12)       \
  X(FP8E4B8, "fp8e4b8", 1, 11)   \
  X(FP8E5B16, "fp8e5b16", 1, 13) \
  X(FP8E4B15, "fp8e4b15", 1, -1)

/* Returns 0 for an unknown dtype. */
static inline uint32_t dd_dtype_size(uint32_t dtype) {
#define DD_DTYPE_SIZE(constant, name, size, code) [DRYDOCK_##constant] = size,
  static const uint8_t sizes[] = {DD_DTYPES(DD_DTYPE_SIZE)};
  return dtype < sizeof sizes ? sizes[dtype] : 0;
}

static inline const char *dd_dtype_name(uint32_t dtype) {
  return dd_dtype_size(dtype) ? drydock_describe_dtype(dtype)->name : "?";
}

/* Only these can be a scalar argument, so the fp8 types do not count. */
static inline bool dd_is_float(uint32_t dtype) { return dtype >= DRYDOCK_FP16 && dtype <= DRYDOCK_FP64; }

/* Counts the bytes from the tensor's first element to the end of its last. Returns UINT64_MAX if that overflows. */
static inline uint64_t dd_bytes_spanned(const drydock_tensor *tensor) {
  uint64_t elements = 1, reach, bytes;
  bool overflows = false;
  for (uint64_t axis = 0; axis < tensor->rank; axis++) {
    if (!tensor->shape[axis]) return 0;
    overflows |= __builtin_mul_overflow((uint64_t)tensor->shape[axis] - 1, (uint64_t)tensor->strides[axis], &reach) ||
                 __builtin_add_overflow(elements, reach, &elements);
  }
  return overflows || __builtin_mul_overflow(elements, dd_dtype_size(tensor->data.type), &bytes) ? UINT64_MAX : bytes;
}

#endif
