/* Launches a variant whose parameters are plain arguments, by pointing the driver at the caller's own values. */
#include "call.h"

enum { MOST_SOURCES = 128 };

/* False for a parameter that takes more work, or whose value could be refused. */
static bool find_source(const drydock_variant *variant, const dd_param *param, dd_source *source) {
  *source = (dd_source){0, DD_AS_NULL};
  if (param->source == DRYDOCK_FROM_NULL || param->source == DRYDOCK_FROM_SCRATCH) return true;
  if (param->source != DRYDOCK_FROM_ARGUMENT || param->dtype == DRYDOCK_FP16) return false;
  const dd_guard *guards = dd_guards_of(variant);
  uint32_t at = 0;
  for (; at < param->guard; at += guards[at].span) source->argument++;
  source->conversion = dd_is_float(param->dtype) ? param->dtype : DD_AS_GIVEN;
  return at == param->guard; /* or it is a tuple's item */
}

void dd_find_sources(dd_module *module) {
  const drydock_variant *variant = module->variant;
  uint32_t count = variant->record->param_count;
  if (count > MOST_SOURCES || variant->kernel->counts[DD_ARGUMENTS] > DD_MAX_SHORTCUT_ARGUMENTS ||
      variant->record->scratch_per_program)
    return;
  for (uint32_t index = 0; index < count; index++) {
    if (!find_source(variant, &dd_params_of(variant)[index], &module->sources[index])) return;
  }
  module->source_count = (uint8_t)count;
  module->is_direct = true;
}

bool dd_can_launch_directly(const dd_module *module, const dd_call *call) {
  for (const dd_source *source = module->sources; source < module->sources + module->source_count; source++) {
    if (source->conversion == DD_AS_NULL) continue;
    if (source->argument >= call->arg_count || call->args[source->argument].kind == DRYDOCK_OMITTED) return false;
  }
  return module->is_direct;
}

DD_HOT drydock_status dd_launch_directly(const dd_module *module, const drydock_arg *args, const drydock_grid *grid,
                                         void *stream) {
  void *params[MOST_SOURCES];
  uint64_t converted[MOST_SOURCES], null = 0;
  for (size_t index = 0, count = module->source_count; index < count; index++) {
    dd_source source = module->sources[index];
    if (__builtin_expect(source.conversion == DD_AS_GIVEN, 1)) {
      /* An integer fits its guard, so its low bytes are the narrow value. The driver only reads it. */
      params[index] = (void *)(uintptr_t)&args[source.argument].as;
    } else if (source.conversion == DD_AS_NULL) {
      params[index] = &null;
    } else {
      dd_pack_float(&args[source.argument], source.conversion, params[index] = &converted[index]);
    }
  }
  return dd_queue(module, grid, stream, params);
}
