/* The input is a whole bundle. It is opened, looked through and called, with no driver. */
#include "target.h"

static volatile size_t touched; /* so that the sanitizer sees all that the runtime hands out */

static drydock_status look_at_variant(const drydock_variant *variant) {
  drydock_contract contract;
  drydock_param param;
  drydock_arg value;
  const void *binary;
  size_t size;
  EXPECT(!drydock_variant_contract(variant, &contract));
  touched += strlen(contract.symbol) + strlen(contract.target) + strlen(contract.triton);
  for (size_t index = 0; index < contract.param_count; index++) {
    EXPECT(!drydock_variant_param(variant, index, &param));
    touched += strlen(param.name) + strlen(param.type);
  }
  named(drydock_variant_constant(variant, "BLOCK", &value));
  DD_TRY(drydock_variant_binary(variant, &binary, &size));
  EXPECT(dd_checksum(binary, size) == variant->record->binary.checksum);
  return DRYDOCK_OK;
}

static drydock_status look_at_kernel(drydock_bundle *bundle, size_t position) {
  const drydock_kernel *kernel, *found;
  const drydock_variant *variant;
  drydock_kernel_info info;
  drydock_argument_info argument;
  DD_TRY(drydock_kernel_at(bundle, position, &kernel));
  EXPECT(!drydock_describe_kernel(kernel, &info));
  named(drydock_find_kernel(bundle, info.name, &found));
  named(drydock_find_kernel(bundle, info.id, &found));
  for (size_t index = 0; index < info.argument_count; index++) {
    EXPECT(!drydock_describe_argument(kernel, index, &argument));
    touched += strlen(argument.name);
  }
  call_kernel(kernel);
  for (size_t index = 0; index < info.variant_count; index++) {
    EXPECT(!drydock_variant_at(kernel, index, &variant));
    DD_TRY(look_at_variant(variant));
  }
  return DRYDOCK_OK;
}

static drydock_status look_at_model(drydock_bundle *bundle, size_t position) {
  const drydock_model *model;
  drydock_model_info info;
  drydock_model_tensor tensor;
  DD_TRY(drydock_model_at(bundle, position, &model));
  EXPECT(!drydock_describe_model(model, &info));
  for (size_t index = 0; index < info.tensor_count; index++) {
    EXPECT(!drydock_describe_model_tensor(model, index, &tensor));
    for (size_t name = 0; name < tensor.name_count; name++) touched += strlen(tensor.names[name]);
    char *pattern;
    if (!model->tensors[index].pattern.size) continue;
    DD_TRY(dd_read_pattern(model, &model->tensors[index], &pattern));
    free(pattern);
  }
  for (uint32_t index = 0; index < model->counts[DD_FAULTS]; index++)
    touched += strlen(dd_fault_message(model, model->faults[index].code));
  return DRYDOCK_OK;
}

static drydock_status look_through(drydock_bundle *bundle) {
  const drydock_function *function;
  for (size_t position = 0; position < drydock_kernel_count(bundle); position++)
    DD_TRY(look_at_kernel(bundle, position));
  for (size_t position = 0; position < drydock_function_count(bundle); position++) {
    DD_TRY(drydock_function_at(bundle, position, &function));
    call_function(function, false);
  }
  for (size_t position = 0; position < drydock_model_count(bundle); position++) DD_TRY(look_at_model(bundle, position));
  named(drydock_find_function(bundle, "sizez", &function));
  return DRYDOCK_OK;
}

drydock_status try_input(const uint8_t *data, size_t size, bool repair) {
  uint8_t *copy = malloc(size + 1); /* out of alignment, and with nothing after it */
  EXPECT(copy);
  memcpy(copy + 1, data, size);
  if (repair) repair_checksums(copy + 1, size);
  dd_error_text();
  drydock_bundle *bundle;
  drydock_status verdict = drydock_open_memory(copy + 1, size, &bundle);
  if (!verdict) verdict = look_through(bundle);
  EXPECT(!named(verdict) || verdict == DRYDOCK_ERROR_DAMAGED || verdict == DRYDOCK_ERROR_TOO_NEW);
  drydock_close(bundle);
  free(copy);
  return verdict;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  try_input(data, size, true);
  return 0;
}
