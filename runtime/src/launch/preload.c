/* Loads variants ahead of their first launch. */
#include "launch.h"

static drydock_status enter_for(const drydock_kernel *kernel, int device, dd_device_context *gpu, dd_context *context) {
  int backend;
  DD_TRY(dd_start_backend(kernel, &backend)); /* this names the kernel in its message */
  return dd_enter_device((drydock_device){1u << backend, device}, gpu, context);
}

static bool can_load(const drydock_variant *variant, const dd_device_context *gpu, bool ptx) {
  return (uint64_t)variant->record->shared + variant->record->static_shared <= gpu->device->max_shared &&
         dd_driver_loads(variant, gpu, ptx);
}

static drydock_status preload_in(const drydock_kernel *kernel, const dd_device_context *gpu,
                                 const dd_context *context) {
  bool ptx = dd_needs_ptx(kernel, gpu), served = false;
  for (const dd_target_group *group = kernel->groups; group < kernel->groups + kernel->group_count; group++) {
    if (!dd_group_serves(group, gpu, NULL, ptx)) continue;
    served = true;
    for (const drydock_variant *variant = group->variants; variant < group->variants + group->count; variant++) {
      const dd_loaded_variant *loaded;
      if (can_load(variant, gpu, ptx)) DD_TRY(dd_load_variant(variant, ptx, context, gpu->device, &loaded));
    }
  }
  return served ? DRYDOCK_OK : dd_refuse_target(kernel, gpu, NULL);
}

drydock_status drydock_preload(const drydock_kernel *kernel, int device) {
  DD_REQUIRE_POINTERS(kernel);
  dd_device_context gpu;
  dd_context context;
  DD_TRY(enter_for(kernel, device, &gpu, &context));
  return dd_pop_context(&gpu, preload_in(kernel, &gpu, &context));
}

static drydock_status load_in(const drydock_variant *variant, const dd_device_context *gpu, const dd_context *context,
                              void **module, void **function) {
  const drydock_kernel *kernel = variant->kernel;
  const dd_target_group *group = kernel->groups;
  while (variant >= group->variants + group->count) group++;
  bool ptx = dd_needs_ptx(kernel, gpu);
  if (!dd_group_serves(group, gpu, NULL, ptx) || !can_load(variant, gpu, ptx))
    return dd_fail(DRYDOCK_ERROR_TARGET, "%s: variant %td, for %s, cannot run on %s. Load one that it selects.",
                   kernel->name, variant - kernel->variants, group->target, gpu->device->name);
  const dd_loaded_variant *loaded;
  DD_TRY(dd_load_variant(variant, ptx, context, gpu->device, &loaded));
  *module = loaded->module->module;
  *function = loaded->module->function;
  return DRYDOCK_OK;
}

drydock_status drydock_load_variant(const drydock_variant *variant, int device, void **module, void **function) {
  DD_REQUIRE_POINTERS(variant && module && function);
  *module = *function = NULL;
  dd_device_context gpu;
  dd_context context;
  DD_TRY(enter_for(variant->kernel, device, &gpu, &context));
  return dd_pop_context(&gpu, load_in(variant, &gpu, &context, module, function));
}
