/* Tells a host about dtypes, so that it needs no table of its own. */
#include "dtypes.h"

const drydock_dtype_info *drydock_describe_dtype(drydock_dtype dtype) {
#define DTYPE_INFO(constant, name, size, code) [DRYDOCK_##constant] = {name, size, code},
  static const drydock_dtype_info infos[] = {DD_DTYPES(DTYPE_INFO)};
  return dd_dtype_size(dtype) ? &infos[dtype] : NULL;
}

uint64_t drydock_tensor_bytes(const drydock_tensor *tensor) {
  bool is_valid = tensor && tensor->rank <= DRYDOCK_MAX_DIMS && dd_dtype_size(tensor->data.type);
  return is_valid ? dd_bytes_spanned(tensor) : UINT64_MAX;
}
