/* Loads each variant once in each context, and unloads it. */
#include "call.h"

#include <stdlib.h>

static const dd_module *module_in(const drydock_variant *variant, const dd_context *context) {
  const dd_module *module = atomic_load_explicit(&variant->modules, memory_order_acquire);
  while (module && module->context.id != context->id) module = module->next;
  return module;
}

static dd_module *new_module(const drydock_variant *variant, const dd_context *context, const dd_device *device) {
  const dd_variant *record = variant->record;
  size_t line = _Alignof(dd_module),
         size = (sizeof(dd_module) + record->param_count * sizeof(dd_move) + line - 1) & -line;
  dd_module *module = aligned_alloc(line, size);
  if (!module) return NULL;
  *module = (dd_module){.context = *context,
                        .variant = variant,
                        .next = atomic_load(&variant->modules),
                        .threads = record->threads,
                        .shared = record->shared};
  for (int axis = 0; axis < 3; axis++) {
    module->most_programs[axis] = dd_most_programs(record, device, axis);
    module->cluster[axis] = (uint8_t)record->cluster[axis];
  }
  dd_plan_moves(module);
  return module;
}

/* Relaxed, so that a first launch may come while a graph is being captured. */
static drydock_status load_relaxed(const void *image, const dd_device *device, dd_module *module) {
  const dd_driver *driver = dd_driver_of(module->variant->record->backend);
  int mode;
  DD_TRY(driver->relax(&mode));
  drydock_status status = driver->load(image, device, module);
  driver->restore(mode);
  return status;
}

static drydock_status add_module(drydock_variant *variant, bool ptx, const dd_context *context,
                                 const dd_device *device) {
  const void *image;
  DD_TRY(dd_variant_image(variant, ptx, &image));
  dd_module *module = new_module(variant, context, device);
  if (!module) return dd_out_of_memory();
  drydock_status status = load_relaxed(image, device, module);
  if (status) {
    free(module);
    return dd_fail(status, "%s: cannot load it on %s: %s", variant->kernel->name, device->name, drydock_last_error());
  }
  if (module->is_direct) {
    dd_start_shortcuts((drydock_kernel *)variant->kernel, variant->record->backend);
    module->stencil = dd_new_stencil(variant->kernel);
  }
  atomic_store(&variant->modules, module);
  return DRYDOCK_OK;
}

static DD_COLD drydock_status load_once(const drydock_variant *variant, bool ptx, const dd_context *context,
                                        const dd_device *device) {
  const drydock_kernel *kernel = variant->kernel;
  pthread_mutex_lock(&kernel->bundle->loading);
  drydock_status status = module_in(variant, context)
                              ? DRYDOCK_OK
                              : add_module(&kernel->variants[variant - kernel->variants], ptx, context, device);
  pthread_mutex_unlock(&kernel->bundle->loading);
  return status;
}

drydock_status dd_module_in(const drydock_variant *variant, bool ptx, const dd_context *context,
                            const dd_device *device, const dd_module **module) {
  if ((*module = module_in(variant, context))) return DRYDOCK_OK;
  DD_TRY(load_once(variant, ptx, context, device));
  *module = module_in(variant, context);
  return DRYDOCK_OK;
}

drydock_status dd_queue_failed(const dd_module *module, int code) {
  drydock_status status =
      dd_driver_of(module->variant->record->backend)->failed(DRYDOCK_ERROR_DRIVER, module->queue_name, code);
  return dd_fail(status, "%s: %s", module->variant->kernel->name, drydock_last_error());
}

void dd_free_modules(drydock_variant *variant, bool unload) {
  for (dd_module *module = variant->modules, *next; module; module = next) {
    next = module->next;
    const dd_driver *driver = dd_driver_of(variant->record->backend);
    if (unload && atomic_load(driver->started)) driver->unload(module); /* a fork's child leaves it to the parent */
    free(module->stencil);
    free(module);
  }
}
