/* Launches a variant whose parameters are plain arguments, by pointing the driver at the caller's own values. */
#include "call.h"

enum { MOST_SOURCES = 128 };

static bool is_null(const dd_param *param) {
  return param->source == DRYDOCK_FROM_NULL || param->source == DRYDOCK_FROM_SCRATCH;
}

/* False for a parameter that takes more work, or whose value could be refused. */
static bool find_source(const drydock_variant *variant, const dd_param *param, uint8_t *argument) {
  *argument = 0;
  if (is_null(param)) return true;
  if (param->source != DRYDOCK_FROM_ARGUMENT || param->dtype == DRYDOCK_FP16) return false;
  const dd_guard *guards = dd_guards_of(variant);
  uint32_t at = 0;
  for (; at < param->guard; at += guards[at].span) ++*argument;
  return at == param->guard; /* or it is a tuple's item */
}

void dd_find_sources(dd_module *module) {
  const drydock_variant *variant = module->variant;
  uint32_t count = variant->record->param_count;
  if (count > MOST_SOURCES || variant->kernel->counts[DD_ARGUMENTS] > DD_MAX_SHORTCUT_ARGUMENTS ||
      variant->record->scratch_per_program)
    return;
  uint8_t *conversion = module->sources + count;
  for (uint32_t index = 0; index < count; index++) {
    const dd_param *param = &dd_params_of(variant)[index];
    if (!find_source(variant, param, &module->sources[index])) return;
    if (!is_null(param) && !dd_is_float(param->dtype)) continue;
    *conversion++ = (uint8_t)index;
    *conversion++ = is_null(param) ? 0 : param->dtype;
    module->converted_count++;
  }
  module->param_count = (uint8_t)count;
  module->is_direct = true;
}

bool dd_can_launch_directly(const dd_module *module, const dd_call *call) {
  for (size_t index = 0; index < module->param_count; index++) {
    size_t argument = module->sources[index];
    bool is_given = argument < call->arg_count && call->args[argument].kind != DRYDOCK_OMITTED;
    if (!is_given && !is_null(&dd_params_of(module->variant)[index])) return false;
  }
  return module->is_direct;
}

DD_HOT drydock_status dd_launch_directly(const dd_module *module, const drydock_arg *args, const drydock_grid *grid,
                                         void *stream) {
  void *params[MOST_SOURCES];
  uint64_t converted[MOST_SOURCES], *value = converted;
  /* An integer fits its guard, so its low bytes are the narrow value. The driver only reads it. */
  uintptr_t first_value = (uintptr_t)args + offsetof(drydock_arg, as);
  size_t count = module->param_count;
#pragma GCC unroll 4
  for (size_t index = 0; index < count; index++)
    params[index] = (void *)(first_value + module->sources[index] * sizeof *args);
  const uint8_t *conversion = module->sources + count;
  for (const uint64_t *end = value + module->converted_count; value < end; value++, conversion += 2) {
    *value = 0;
    if (conversion[1]) dd_pack_float(&args[module->sources[conversion[0]]], conversion[1], value);
    params[conversion[0]] = value;
  }
  return dd_queue(module, grid, stream, params);
}
