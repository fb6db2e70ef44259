/* Describes a kernel's arguments and a variant's contract, for hosts that inspect them or have their own launcher. */
#include "bundle.h"

#include <string.h>

drydock_status drydock_describe_kernel(const drydock_kernel *kernel, drydock_kernel_info *info) {
  DD_REQUIRE_POINTERS(kernel && info);
  *info = (drydock_kernel_info){.name = kernel->name,
                                .id = kernel->id,
                                .argument_count = kernel->counts[DD_ARGUMENTS],
                                .variant_count = kernel->counts[DD_VARIANTS],
                                .index = kernel->position,
                                .backends = kernel->backends};
  return DRYDOCK_OK;
}

drydock_status drydock_describe_argument(const drydock_kernel *kernel, size_t index, drydock_argument_info *info) {
  DD_REQUIRE_POINTERS(kernel && info);
  DD_TRY(dd_check_index(kernel->name, "argument", index, kernel->counts[DD_ARGUMENTS]));
  const dd_argument *argument = &kernel->arguments[index];
  *info = (drydock_argument_info){.name = dd_argument_name(kernel, index),
                                  .default_value = kernel->values[argument->default_value],
                                  .flags = argument->flags,
                                  .is_read_only = argument->facts & DD_READ_ONLY};
  return DRYDOCK_OK;
}

drydock_status drydock_variant_at(const drydock_kernel *kernel, size_t index, const drydock_variant **variant) {
  DD_REQUIRE_POINTERS(kernel && variant);
  *variant = NULL;
  DD_TRY(dd_check_index(kernel->name, "variant", index, kernel->counts[DD_VARIANTS]));
  *variant = &kernel->variants[index];
  return DRYDOCK_OK;
}

drydock_status drydock_variant_contract(const drydock_variant *variant, drydock_contract *contract) {
  DD_REQUIRE_POINTERS(variant && contract);
  const dd_variant *record = variant->record;
  const char *strings = variant->kernel->strings;
  *contract = (drydock_contract){.symbol = strings + record->symbol,
                                 .target = strings + record->target,
                                 .triton = strings + record->triton,
                                 .threads = record->threads,
                                 .shared = record->shared,
                                 .cluster = {record->cluster[0], record->cluster[1], record->cluster[2]},
                                 .flags = record->flags & (DRYDOCK_COOPERATIVE | DRYDOCK_DEPENDENT_LAUNCH),
                                 .param_count = record->param_count,
                                 .scratch_alignment = record->scratch_alignment,
                                 .scratch_per_program = record->scratch_per_program,
                                 .registers = record->registers,
                                 .spill_bytes = record->spill_bytes};
  return DRYDOCK_OK;
}

static int32_t argument_of(const drydock_variant *variant, const dd_param *param) {
  if (param->source == DRYDOCK_FROM_NULL || param->source == DRYDOCK_FROM_SCRATCH) return -1;
  const dd_guard *guards = dd_guards_of(variant);
  int32_t argument = 0;
  for (uint32_t end = guards[0].span; end <= param->guard; end += guards[end].span) argument++;
  return argument;
}

drydock_status drydock_variant_param(const drydock_variant *variant, size_t index, drydock_param *out) {
  DD_REQUIRE_POINTERS(variant && out);
  DD_TRY(dd_check_index(variant->kernel->name, "parameter", index, variant->record->param_count));
  const dd_param *param = &dd_params_of(variant)[index];
  bool has_dimension = param->source == DRYDOCK_FROM_SHAPE || param->source == DRYDOCK_FROM_STRIDE;
  *out = (drydock_param){.name = variant->kernel->strings + param->name,
                         .type = variant->kernel->strings + param->type,
                         .size = param->size,
                         .source = param->source,
                         .argument = argument_of(variant, param),
                         .dimension = has_dimension ? param->index : 0};
  return DRYDOCK_OK;
}

drydock_status drydock_variant_binary(const drydock_variant *variant, const void **data, size_t *size) {
  DD_REQUIRE_POINTERS(variant && data && size);
  DD_TRY(dd_variant_image(variant, false, data));
  *size = variant->record->binary.size;
  return DRYDOCK_OK;
}

drydock_status drydock_variant_constant(const drydock_variant *variant, const char *name, drydock_arg *value) {
  DD_REQUIRE_POINTERS(variant && name && value);
  const drydock_kernel *kernel = variant->kernel;
  const drydock_arg *config = &kernel->values[variant->record->config], *found = NULL;
  const dd_guard *guard = dd_guards_of(variant);
  for (uint32_t row = 0; row < kernel->counts[DD_OPTIONS]; row++) {
    if (!strcmp(kernel->strings + kernel->options[row], name)) found = &dd_options_of(variant)[row];
  }
  for (uint32_t index = 0; index < kernel->counts[DD_ARGUMENTS]; index++, guard += guard->span) {
    if (strcmp(dd_argument_name(kernel, index), name)) continue;
    found = guard->kind == DD_IS_CONSTANT ? &kernel->values[guard->value]
            : config->kind                ? &config->as.items[index]
                                          : NULL;
  }
  if (!found || found->kind == DRYDOCK_OMITTED)
    return dd_fail(DRYDOCK_ERROR_NOT_FOUND, "this variant of %s fixes no argument or option named %s", kernel->name,
                   name);
  *value = *found;
  return DRYDOCK_OK;
}
