/* Makes a kernel take only the calls for which Triton's JIT would do the same. */
#include "../launch/launch.h"
#include "drydock_tools.h"

_Static_assert(DD_PIN_SHIFT == DRYDOCK_PIN_SHIFT, "selection reads the pin");

const char *drydock_option_name(const drydock_kernel *kernel, size_t index) {
  return kernel && index < kernel->counts[DD_OPTIONS] ? kernel->strings + kernel->options[index] : NULL;
}

drydock_status drydock_follow_jit(const drydock_kernel *kernel, const uint64_t *required, size_t count) {
  DD_REQUIRE_POINTERS(kernel && required);
  uint32_t options = kernel->counts[DD_OPTIONS];
  bool fits = count == kernel->counts[DD_VARIANTS];
  for (size_t index = 0; fits && options < 64 && index < count; index++) fits = !(required[index] >> options);
  if (!fits)
    return dd_fail(DRYDOCK_ERROR_USAGE, "%s has %u variants and %u options; give a word for each, of so many bits",
                   kernel->name, kernel->counts[DD_VARIANTS], options);
  for (size_t index = 0; index < count; index++) kernel->variants[index].required_options = required[index];
  ((drydock_kernel *)(uintptr_t)kernel)->follows_jit = true;
  return DRYDOCK_OK;
}

int drydock_is_loaded(const drydock_variant *variant) {
  if (!variant) return false;
  const dd_driver *driver = dd_driver_of(variant->record->backend);
  dd_context current;
  return atomic_load(driver->started) && !driver->current_context(&current) && current.device >= 0 &&
         dd_loaded_in(variant, &current);
}

int drydock_failed_after_queueing(void) { return dd_failed_after_queueing(); }
