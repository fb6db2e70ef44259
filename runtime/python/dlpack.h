/* The layouts of DLPack 1.x that the extension reads. A test holds them against DLPack's own header. */
#ifndef NATIVE_DLPACK_H
#define NATIVE_DLPACK_H

#include <stdint.h>

enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_ROCM = 10, DL_ROCM_HOST = 11, DL_CUDA_MANAGED = 13 };

typedef struct {
  void *data;
  int32_t device_type, device_id;
  int32_t ndim;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} dl_tensor;

typedef struct dl_versioned_tensor {
  uint32_t major, minor;
  void *manager_ctx;
  void (*deleter)(struct dl_versioned_tensor *);
  uint64_t flags;
  dl_tensor tensor;
} dl_versioned_tensor;

typedef struct dl_exchange {
  uint32_t major, minor;
  const struct dl_exchange *prev_api;
  int (*managed_tensor_allocator)(dl_tensor *prototype, dl_versioned_tensor **out, void *context,
                                  void (*set_error)(void *context, const char *kind, const char *message));
  int (*managed_tensor_from_py_object_no_sync)(void *object, dl_versioned_tensor **out);
  int (*managed_tensor_to_py_object_no_sync)(dl_versioned_tensor *tensor, void **object);
  int (*dltensor_from_py_object_no_sync)(void *object, dl_tensor *out); /* may be NULL */
  int (*current_work_stream)(int32_t device_type, int32_t device_id, void **stream);
} dl_exchange;

#endif
