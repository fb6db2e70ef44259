/* Selects a target for the device, and a variant for the call. */
#include "../bundle/cards.h"
#include "call/tuning_options.h"
#include "launch.h"

#include <string.h>

bool dd_driver_loads(const drydock_variant *variant, const dd_device_context *gpu, bool ptx) {
  const dd_variant *record = variant->record;
  if (!gpu->device) return true;
  if (ptx) return record->ptx.size && record->ptx_driver <= gpu->device->driver_version;
  return record->binary_driver <= gpu->device->driver_version;
}

bool dd_group_serves(const dd_target_group *group, const dd_device_context *gpu, const char *target, bool ptx) {
  if (target) return dd_is_target_named(group->variants->kernel->bundle, group->target, target);
  if (!(ptx ? dd_ptx_fits(group, gpu) : dd_binary_fits(group, gpu))) return false;
  for (uint32_t index = 0; index < group->count; index++) {
    if (dd_driver_loads(&group->variants[index], gpu, ptx)) return true;
  }
  return false;
}

bool dd_needs_ptx(const drydock_kernel *kernel, const dd_device_context *gpu) {
  for (uint32_t index = 0; index < kernel->group_count; index++) {
    if (dd_group_serves(&kernel->groups[index], gpu, NULL, false)) return false;
  }
  return true;
}

static inline bool accepts_call(const dd_call *call, const dd_device_context *gpu, const drydock_variant *variant,
                                dd_selection *selection) {
  return !(variant->required_options & ~call->given_options) && dd_pin_allows(call->settings->flags, variant) &&
         dd_check_variant(call, variant, gpu->device, selection->bound) == DD_ACCEPTS &&
         dd_driver_loads(variant, gpu, selection->ptx);
}

/* The options that the variant sets to a value of its own, and that the call does not give. */
static uint64_t omitted_options(const dd_call *call, const drydock_variant *variant) {
  return variant->record->chosen_options & ~call->given_options;
}

static bool options_agree(const drydock_variant *one, const drydock_variant *other, uint64_t rows) {
  for (; rows; rows &= rows - 1) {
    int row = __builtin_ctzll(rows);
    if (!dd_values_equal(&dd_options_of(one)[row], &dd_options_of(other)[row], false)) return false;
  }
  return true;
}

/* Picks among the variants that accept the call. An option that the call omits must be at its default, unless none of
 * them has the default: those options are `never_default`, and the variants must agree on them. Of the variants that
 * remain, the best tuned one runs, and among equals the first. */
static drydock_status select_best(const dd_call *call, const dd_device_context *gpu, const dd_target_group *group,
                                  const drydock_variant *first, uint64_t never_default, dd_selection *selection) {
  const drydock_variant *best = NULL;
  double nearest = 0;
  for (const drydock_variant *variant = first; variant < group->variants + group->count; variant++) {
    if (omitted_options(call, variant) != never_default || !accepts_call(call, gpu, variant, selection)) continue;
    if (best && !options_agree(best, variant, never_default)) return dd_refuse_ambiguous(call, gpu, group);
    double distance = dd_tuning_distance(call, variant, gpu->device);
    if (!best || distance < nearest) best = variant, nearest = distance;
  }
  if (!best) return dd_refuse_ambiguous(call, gpu, group);
  DD_TRY(dd_check_omitted_options(best, never_default));
  dd_check_variant(call, best, gpu->device, selection->bound);
  selection->variant = best;
  return DRYDOCK_OK;
}

/* Leaves selection->variant NULL if no variant of the group accepts the call. */
static drydock_status select_in_group(const dd_call *call, const dd_device_context *gpu, const dd_target_group *group,
                                      dd_selection *selection) {
  const drydock_variant *first = NULL;
  uint64_t never_default = UINT64_MAX;
  for (const drydock_variant *variant = group->variants; variant < group->variants + group->count; variant++) {
    if (!accepts_call(call, gpu, variant, selection)) continue;
    uint64_t omitted = omitted_options(call, variant);
    if (!omitted && !call->kernel->counts[DD_WINS]) {
      selection->variant = variant;
      return DRYDOCK_OK;
    }
    never_default &= omitted;
    if (!first) first = variant;
  }
  return first ? select_best(call, gpu, group, first, never_default, selection) : DRYDOCK_OK;
}

static drydock_status select_by_scan(const dd_call *call, const dd_device_context *gpu, dd_selection *selection) {
  const drydock_kernel *kernel = call->kernel;
  const char *target = call->settings->target;
  selection->variant = NULL;
  for (int ptx = 0; ptx < 2; ptx++) {
    bool served = false;
    selection->ptx = ptx;
    for (const dd_target_group *group = kernel->groups; group < kernel->groups + kernel->group_count; group++) {
      if (!dd_group_serves(group, gpu, target, ptx)) continue;
      served = true;
      DD_TRY(select_in_group(call, gpu, group, selection));
      if (selection->variant) return DRYDOCK_OK;
    }
    if (served) return dd_refuse(call, gpu, ptx);
  }
  return dd_refuse_target(kernel, gpu, target);
}

drydock_status dd_select(const dd_call *call, const dd_device_context *gpu, dd_selection *selection) {
  if (call->kernel->follows_jit && gpu->device && gpu->current.device >= 0 && gpu->current.device != gpu->ordinal)
    return dd_fail(
        DRYDOCK_ERROR_REFUSED,
        "%s: the tensors are on device %d, and the JIT launches on the current one, %d. Make theirs current.",
        call->kernel->name, gpu->ordinal, gpu->current.device);
  const dd_choice_cache *cache = &dd_cache_of(call->kernel)->variants;
  if (!cache->slots || !gpu->device) return select_by_scan(call, gpu, selection);
  uint64_t hash = dd_hash_call(call, gpu);
  uint32_t choice; /* the variant's index, above a bit that says whether it runs from PTX */
  if (dd_find_choice(cache, hash, &choice)) {
    selection->variant = &call->kernel->variants[choice >> 1];
    selection->ptx = choice & 1;
    if (accepts_call(call, gpu, selection->variant, selection)) return DRYDOCK_OK;
  }
  DD_TRY(select_by_scan(call, gpu, selection));
  dd_cache_choice(cache, hash, (uint32_t)(selection->variant - call->kernel->variants) << 1 | selection->ptx);
  return DRYDOCK_OK;
}

static drydock_status read_and_select(dd_call *call, dd_device_context *gpu, dd_selection *selection,
                                      const drydock_kernel *kernel, const drydock_arg *args, size_t arg_count,
                                      const drydock_settings *settings) {
  DD_TRY(dd_read_call(call, kernel, args, arg_count, settings));
  DD_TRY(dd_find_device_context(call, gpu));
  return dd_select(call, gpu, selection);
}

drydock_status drydock_select(const drydock_kernel *kernel, const drydock_arg *args, size_t arg_count,
                              const drydock_settings *settings, const drydock_variant **variant) {
  DD_REQUIRE_POINTERS(variant);
  *variant = NULL;
  dd_call call;
  dd_device_context gpu;
  dd_selection selection;
  DD_TRY(read_and_select(&call, &gpu, &selection, kernel, args, arg_count, settings));
  *variant = selection.variant;
  return DRYDOCK_OK;
}

static void append_label(dd_text *text, const drydock_variant *variant) {
  const drydock_kernel *kernel = variant->kernel;
  dd_append(text, "variant %td (%s, %s)", variant - kernel->variants, kernel->strings + variant->record->tier,
            kernel->strings + variant->record->target);
}

drydock_status drydock_explain(const drydock_kernel *kernel, const drydock_arg *args, size_t arg_count,
                               const drydock_settings *settings, char *buffer, size_t capacity) {
  DD_REQUIRE_POINTERS(buffer || !capacity);
  dd_text text = dd_text_in(buffer, capacity);
  dd_call call;
  dd_device_context gpu;
  dd_selection selection;
  DD_TRY(read_and_select(&call, &gpu, &selection, kernel, args, arg_count, settings));
  dd_append(&text, "%s runs ", kernel->name);
  append_label(&text, selection.variant);
  dd_append(&text, selection.ptx ? ", compiled by the driver from its PTX." : ".");
  bool any_earlier = false;
  for (const dd_target_group *group = kernel->groups; group < kernel->groups + kernel->group_count; group++) {
    if (!dd_group_serves(group, &gpu, call.settings->target, selection.ptx)) continue;
    for (const drydock_variant *variant = group->variants;
         variant < group->variants + group->count && variant < selection.variant && !dd_text_full(&text); variant++) {
      any_earlier = true;
      dd_append(&text, "\nNot ");
      append_label(&text, variant);
      dd_append(&text, ": ");
      if (dd_driver_loads(variant, &gpu, selection.ptx)) dd_append_reason(&text, &call, variant, gpu.device);
      else dd_append(&text, "it needs a newer driver");
      dd_append(&text, ".");
    }
  }
  if (!any_earlier) dd_append(&text, " None is more specific.");
  return DRYDOCK_OK;
}
