/* Reads a model's tables, and describes it. */
#include "model.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(offsetof(drydock_model, block) == 0, "a pointer to the block is one to its model");

drydock_tensor dd_layout_of(const dd_model_tensor *tensor) {
  drydock_tensor layout = {.data = drydock_pointer(0, tensor->dtype), .rank = tensor->rank};
  memcpy(layout.shape, tensor->shape, tensor->rank * sizeof *layout.shape);
  memcpy(layout.strides, tensor->strides, tensor->rank * sizeof *layout.strides);
  return layout;
}

uint64_t dd_tensor_bytes(const dd_model_tensor *tensor) {
  drydock_tensor layout = dd_layout_of(tensor);
  return dd_bytes_spanned(&layout);
}

const char *dd_tensor_name(const drydock_model *model, const dd_model_tensor *tensor) {
  return tensor->name_count ? model->names[tensor->first_name] : "a tensor with no name";
}

drydock_status dd_read_pattern(const drydock_model *model, const dd_model_tensor *tensor, char **pattern) {
  return dd_read_piece(model->block.bundle, DD_PATTERNS, tensor->pattern, "a model's constant", pattern);
}

const char *dd_fault_message(const drydock_model *model, uint32_t code) {
  for (const dd_fault *fault = model->faults; fault < model->faults + model->counts[DD_FAULTS]; fault++) {
    if (fault->code == code) return model->block.strings + fault->message;
  }
  return NULL;
}

static drydock_status link_model(drydock_model *model) {
  model->names = calloc((size_t)model->counts[DD_TENSOR_NAMES] + 1, sizeof *model->names);
  if (!model->names) return dd_out_of_memory();
  for (uint32_t index = 0; index < model->counts[DD_TENSOR_NAMES]; index++)
    model->names[index] = model->block.strings + model->name_offsets[index];
  for (const dd_model_tensor *tensor = model->tensors; tensor < model->tensors + model->counts[DD_TENSORS]; tensor++) {
    uint64_t bytes = (dd_tensor_bytes(tensor) + DD_TENSOR_ALIGNMENT - 1) / DD_TENSOR_ALIGNMENT * DD_TENSOR_ALIGNMENT;
    if (tensor->role == DRYDOCK_STATE) model->state_bytes += bytes;
    else if (tensor->role != DRYDOCK_FAULT) model->weight_bytes += bytes;
  }
  return DRYDOCK_OK;
}

static drydock_status read_model(drydock_kernel *block, dd_piece piece) {
#define MODEL_TABLE(field) DD_TABLE_FIELD(drydock_model, field)
  static const dd_table_field fields[DD_MODEL_TABLE_COUNT] = {MODEL_TABLE(block.strings),   MODEL_TABLE(block.values),
                                                              MODEL_TABLE(block.arguments), MODEL_TABLE(tensors),
                                                              MODEL_TABLE(name_offsets),    MODEL_TABLE(faults)};
  drydock_model *model = (drydock_model *)block;
  DD_TRY(dd_read_block(block, DD_MODELS, piece, DD_MODEL_TABLE_COUNT, fields, model->tables, model->counts,
                       dd_validate_model));
  return link_model(model);
}

void dd_free_model(drydock_kernel *block) {
  drydock_model *model = (drydock_model *)block;
  if (!model) return;
  free(model->names);
  free(block->block);
  free(model);
}

size_t drydock_model_count(const drydock_bundle *bundle) { return bundle ? bundle->model_index.count : 0; }

drydock_status drydock_model_at(drydock_bundle *bundle, size_t index, const drydock_model **model) {
  static const dd_block_type type = {sizeof(drydock_model), read_model, dd_free_model};
  if (model) *model = NULL;
  DD_REQUIRE_POINTERS(bundle && model);
  const drydock_kernel *block;
  DD_TRY(dd_block_at(bundle, &bundle->model_index, index, &type, &block));
  *model = (const drydock_model *)block;
  return DRYDOCK_OK;
}

drydock_status drydock_describe_model(const drydock_model *model, drydock_model_info *info) {
  DD_REQUIRE_POINTERS(model && info);
  *info =
      (drydock_model_info){model->block.name, model->counts[DD_TENSORS], model->weight_bytes, model->state_bytes, {0}};
  return DRYDOCK_OK;
}

drydock_status drydock_describe_model_tensor(const drydock_model *model, size_t index, drydock_model_tensor *tensor) {
  DD_REQUIRE_POINTERS(model && tensor);
  DD_TRY(dd_check_index(model->block.name, "tensor", index, model->counts[DD_TENSORS]));
  const dd_model_tensor *record = &model->tensors[index];
  *tensor = (drydock_model_tensor){.names = model->names + record->first_name,
                                   .name_count = record->name_count,
                                   .tensor = dd_layout_of(record),
                                   .role = record->role,
                                   .is_in_state_dict = record->flags & DD_IN_STATE_DICT,
                                   .is_required = record->flags & DD_IN_STATE_DICT && !record->pattern.size};
  return DRYDOCK_OK;
}
