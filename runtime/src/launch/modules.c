/* Loads each variant once in each context, and unloads it. */
#include "launch.h"

#include <stdlib.h>

static _Atomic(dd_loaded_variant *) *list_of(const drydock_variant *variant) {
  return &dd_cache_of(variant->kernel)->loaded[variant - variant->kernel->variants];
}

const dd_loaded_variant *dd_loaded_in(const drydock_variant *variant, const dd_context *context) {
  const dd_loaded_variant *loaded = atomic_load_explicit(list_of(variant), memory_order_acquire);
  while (loaded && loaded->module->context.id != context->id) loaded = loaded->next;
  return loaded;
}

static dd_module *new_module(const drydock_variant *variant, const dd_context *context, const dd_device *device) {
  const dd_variant *record = variant->record;
  size_t alignment = _Alignof(dd_module),
         size = (sizeof(dd_module) + record->param_count * sizeof(dd_move) + alignment - 1) & -alignment;
  dd_module *module = aligned_alloc(alignment, size);
  if (!module) return NULL;
  *module = (dd_module){.context = *context, .variant = variant, .threads = record->threads, .shared = record->shared};
  for (int axis = 0; axis < 3; axis++) {
    module->max_programs[axis] = dd_max_programs(record, device, axis);
    module->cluster[axis] = (uint8_t)record->cluster[axis];
  }
  dd_lay_out_params(module);
  return module;
}

/* The capture mode is relaxed, so that a first launch may come while a graph is being captured. */
static drydock_status load_relaxed(const void *image, const dd_device *device, dd_module *module) {
  const dd_driver *driver = dd_driver_of(module->variant->record->backend);
  int mode;
  DD_TRY(driver->relax_capture_mode(&mode));
  drydock_status status = driver->load(image, device, module);
  driver->restore_capture_mode(mode);
  return status;
}

static DD_COLD drydock_status add_module(const drydock_variant *variant, bool ptx, const dd_context *context,
                                         const dd_device *device) {
  const void *image;
  DD_TRY(dd_variant_image(variant, ptx, &image));
  dd_loaded_variant *loaded = calloc(1, sizeof *loaded);
  if (!loaded || !(loaded->module = new_module(variant, context, device))) return free(loaded), dd_out_of_memory();
  drydock_status status = load_relaxed(image, device, loaded->module);
  if (status) {
    dd_free_modules(loaded, false);
    return dd_fail(status, "%s: cannot load it on %s: %s", variant->kernel->name, device->name, drydock_last_error());
  }
  dd_add_to_cache(loaded);
  loaded->next = atomic_load(list_of(variant));
  atomic_store(list_of(variant), loaded);
  return DRYDOCK_OK;
}

drydock_status dd_load_variant(const drydock_variant *variant, bool ptx, const dd_context *context,
                               const dd_device *device, const dd_loaded_variant **loaded) {
  if ((*loaded = dd_loaded_in(variant, context))) return DRYDOCK_OK;
  pthread_mutex_lock(&variant->kernel->bundle->loading);
  drydock_status status = dd_loaded_in(variant, context) ? DRYDOCK_OK : add_module(variant, ptx, context, device);
  pthread_mutex_unlock(&variant->kernel->bundle->loading);
  *loaded = dd_loaded_in(variant, context);
  return status;
}

void dd_free_modules(dd_loaded_variant *first, bool unload) {
  for (dd_loaded_variant *loaded = first, *next; loaded; loaded = next) {
    next = loaded->next;
    const dd_driver *driver = dd_driver_of(loaded->module->variant->record->backend);
    /* A forked child leaves the module to its parent. */
    if (unload && atomic_load(driver->started)) driver->unload(loaded->module);
    free(loaded->stencil);
    free(loaded->module);
    free(loaded);
  }
}
