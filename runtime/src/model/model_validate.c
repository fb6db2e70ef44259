/* Checks every reference in a model's tables once, so that no other code has to. */
#include "../bundle/validate.h"
#include "model.h"

#include <string.h>

static const char *check_tensor_layout(const dd_model_tensor *tensor) {
  REQUIRE(dd_dtype_size(tensor->dtype) && tensor->rank <= DRYDOCK_MAX_DIMS, "a tensor's dtype or rank is out of range");
  uint64_t dense_bytes = dd_dtype_size(tensor->dtype);
  for (int axis = 0; axis < tensor->rank; axis++) {
    REQUIRE(tensor->shape[axis] >= 0 && tensor->strides[axis] >= 0, "a tensor's size or stride is negative");
    REQUIRE(!__builtin_mul_overflow(dense_bytes, (uint64_t)tensor->shape[axis], &dense_bytes),
            "a tensor is over the size limit");
  }
  REQUIRE(dense_bytes <= DD_MAX_TENSOR_BYTES && dd_tensor_bytes(tensor) <= DD_MAX_TENSOR_BYTES,
          "a tensor is over the size limit");
  return NULL;
}

static const char *check_tensor_value(const drydock_model *model, const dd_model_tensor *tensor) {
  uint64_t bytes = dd_tensor_bytes(tensor);
  dd_piece pattern = tensor->pattern;
  bool is_in_state_dict = tensor->flags & DD_IN_STATE_DICT;
  REQUIRE(is_run(pattern.offset, pattern.size, model->block.bundle->sections[DD_PATTERNS].size) &&
              pattern.size <= DD_MAX_PIECE_BYTES,
          "a pattern lies outside its section");
  REQUIRE(!pattern.size || bytes % pattern.size == 0, "a pattern does not fill its tensor");
  REQUIRE(tensor->name_count || !is_in_state_dict, "a tensor of the state dict has no name");
  switch (tensor->role) {
  case DRYDOCK_WEIGHT: return is_in_state_dict && !pattern.size ? NULL : "a weight does not come from the state dict";
  case DRYDOCK_CONSTANT: return pattern.size || !bytes ? NULL : "a constant has no value";
  case DRYDOCK_STATE: return pattern.size || !bytes || is_in_state_dict ? NULL : "state has no initial value";
  case DRYDOCK_FAULT:
    return tensor->dtype == DRYDOCK_I32 && bytes == 4 && model->fault_tensor_count < 2
               ? NULL
               : "faults are not in one i32 or two";
  default: return "a tensor's role is unknown";
  }
}

static const char *check_tensor_names(const drydock_model *model) {
  uint64_t size = 0;
  for (uint32_t index = 0; index < model->counts[DD_TENSOR_NAMES]; index++) {
    REQUIRE(is_string(&model->block, model->name_offsets[index]), "a tensor's name does not exist");
    /* Names may share text, so the size of the strings does not bound theirs. */
    size += strlen(model->block.strings + model->name_offsets[index]) + 1;
    REQUIRE(size <= DD_MAX_NAME_BYTES, "its tensors' names are over the size limit");
  }
  return NULL;
}

const char *dd_validate_model(drydock_kernel *block, const uint32_t *item_counts) {
  (void)item_counts;
  drydock_model *model = (drydock_model *)block;
  const uint32_t *counts = model->counts;

  REQUIRE(counts[DD_TENSORS] <= DD_MAX_TENSORS, "there are too many tensors");
  REQUIRE_VALID(check_tensor_names(model));
  model->fault_tensor_count = 0;
  for (uint32_t index = 0, names = 0; index < counts[DD_TENSORS]; index++) {
    const dd_model_tensor *tensor = &model->tensors[index];
    REQUIRE(tensor->flags <= DD_IN_STATE_DICT, "a tensor has an unknown flag");
    REQUIRE(tensor->first_name == names && is_run(names, tensor->name_count, counts[DD_TENSOR_NAMES]),
            "names are out of order or out of range");
    names += tensor->name_count;
    REQUIRE_VALID(check_tensor_layout(tensor));
    REQUIRE_VALID(check_tensor_value(model, tensor));
    if (tensor->role == DRYDOCK_FAULT) model->fault_tensors[model->fault_tensor_count++] = index;
  }
  for (uint32_t index = 0; index < counts[DD_FAULTS]; index++)
    REQUIRE(is_string(block, model->faults[index].message), "a fault's message does not exist");
  return NULL;
}
