/* Selects a variant for a call, packs its parameters, and launches it. */
#ifndef DD_LAUNCH_H
#define DD_LAUNCH_H

#include "cache/lookup.h"

typedef struct {
  const drydock_variant *variant;
  bool ptx;
  const drydock_arg *bound[DD_MAX_GUARDS]; /* the argument that each of the variant's guards was checked against */
} dd_selection;

/* kernels.c. With `unload`, the kernel's modules are also unloaded from the GPU. */
DD_PRIVATE void dd_free_kernel(drydock_kernel *kernel, bool unload);

/* modules.c. Loads the variant on its first use in the current context, which must be `context`. */
DD_PRIVATE drydock_status dd_load_variant(const drydock_variant *variant, bool ptx, const dd_context *context,
                                          const dd_device *device, const dd_loaded_variant **loaded);
/* Returns NULL if it is not loaded there. */
DD_PRIVATE const dd_loaded_variant *dd_loaded_in(const drydock_variant *variant, const dd_context *context);
DD_PRIVATE void dd_free_modules(dd_loaded_variant *first, bool unload);

/* select.c */
/* Whether the device runs the target's binaries or, with `or_ptx`, at least its PTX. */
DD_PRIVATE bool dd_runs_target(const dd_device_context *gpu, const char *target, int backend, uint32_t capability,
                               uint32_t flags, bool or_ptx);

DD_PRIVATE bool dd_binary_fits(const dd_target_group *group, const dd_device_context *gpu);
DD_PRIVATE bool dd_ptx_fits(const dd_target_group *group, const dd_device_context *gpu);
DD_PRIVATE bool dd_needs_ptx(const drydock_kernel *kernel, const dd_device_context *gpu);
DD_PRIVATE bool dd_group_serves(const dd_target_group *group, const dd_device_context *gpu, const char *target,
                                bool ptx);
DD_PRIVATE bool dd_driver_loads(const drydock_variant *variant, const dd_device_context *gpu, bool ptx);
DD_PRIVATE drydock_status dd_select(const dd_call *call, const dd_device_context *gpu, dd_selection *selection);

/* misses.c. `fallback` is NULL for a refused call. */
DD_PRIVATE void dd_log_miss(const dd_call *call, const dd_device_context *gpu, const drydock_variant *fallback);

/* refusal.c */
DD_PRIVATE drydock_status dd_refuse(const dd_call *call, const dd_device_context *gpu, bool ptx);
DD_PRIVATE drydock_status dd_refuse_target(const drydock_kernel *kernel, const dd_device_context *gpu,
                                           const char *target);
DD_PRIVATE drydock_status dd_refuse_ambiguous(const dd_call *call, const dd_device_context *gpu,
                                              const dd_target_group *group);
DD_PRIVATE void dd_append_reason(dd_text *text, const dd_call *call, const drydock_variant *variant,
                                 const dd_device *device);

/* pack.c */
typedef struct {
  void *params[DD_MAX_PARAMS];
  uint64_t converted[DD_MAX_PARAMS];
  dd_tensor_map maps[DD_MAX_DESCRIPTORS];
  uint64_t scratch;
} dd_packed;

DD_PRIVATE drydock_status dd_pack(const dd_selection *selection, const dd_device_context *gpu, dd_packed *packed);
/* Returns false if the value is too large for fp16. */
DD_PRIVATE bool dd_pack_float(const drydock_arg *arg, uint32_t dtype, uint64_t *packed);

/* direct.c */
DD_PRIVATE void dd_lay_out_params(dd_module *module);
DD_PRIVATE bool dd_can_launch_directly(const dd_module *module, const dd_call *call);
/* The arguments must be ones that the module was selected for, and the grid must fit. */
DD_PRIVATE drydock_status dd_launch_directly(const dd_module *module, const drydock_arg *args, const drydock_grid *grid,
                                             void *stream);
/* An empty grid does not fit. */
static inline bool dd_grid_fits(const dd_module *module, const drydock_grid *grid) {
  return (uint64_t)grid->x - 1 < module->max_programs[0] && (uint64_t)grid->y - 1 < module->max_programs[1] &&
         (uint64_t)grid->z - 1 < module->max_programs[2];
}

/* launch.c */
static inline bool dd_grid_is_empty(drydock_grid grid) { return !grid.x || !grid.y || !grid.z; }
/* Selects a variant and checks the grid as a launch would, but launches nothing. */
DD_PRIVATE drydock_status dd_dry_run(const dd_call *call, drydock_grid grid, const drydock_variant **variant,
                                     const dd_device **device);
/* Makes every check that could refuse a launch, and loads its module. The call's context must be current, and the grid
 * must not be empty. `is_direct` says whether dd_launch_directly can launch it. */
DD_PRIVATE drydock_status dd_prepare_launch(const dd_call *call, uintptr_t options_id, drydock_grid grid,
                                            const dd_module **module, bool *is_direct);
/* Whether this thread's failed launch runs nonetheless, so that it must not be made again. Ask once. */
DD_PRIVATE bool dd_failed_after_queueing(void);
DD_PRIVATE drydock_status dd_launch(const dd_call *call, drydock_grid grid, void *stream);

#endif
