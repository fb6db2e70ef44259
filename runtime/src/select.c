/* Chooses a target for the device, and a variant for the call. */
#include "call.h"

#include <string.h>

bool dd_binary_fits(const dd_group *group, const dd_place *place) {
  const dd_variant *record = group->record;
  uint32_t capability = place->device->capability;
  if (record->backend != place->backend) return false;
  if (record->backend == DD_HIP) return !strcmp(group->target, place->device->target);
  if (record->flags & DD_ARCH_SPECIFIC) return record->capability == capability;
  return record->capability / 10u == capability / 10 && record->capability <= capability;
}

bool dd_ptx_fits(const dd_group *group, const dd_place *place) {
  const dd_variant *record = group->record;
  return record->backend == DD_CUDA && place->backend == DD_CUDA && record->ptx.size &&
         !(record->flags & DD_ARCH_SPECIFIC) && record->capability <= place->device->capability;
}

bool dd_driver_loads(const drydock_variant *variant, const dd_place *place, bool ptx) {
  const dd_variant *record = variant->record;
  if (!place->device) return true;
  if (ptx) return record->ptx.size && record->ptx_driver <= place->device->driver_version;
  return record->binary_driver <= place->device->driver_version;
}

bool dd_group_serves(const dd_group *group, const dd_place *place, const char *target, bool ptx) {
  if (target) return !strcmp(group->target, target);
  if (!(ptx ? dd_ptx_fits(group, place) : dd_binary_fits(group, place))) return false;
  for (uint32_t index = 0; index < group->count; index++) {
    if (dd_driver_loads(&group->variants[index], place, ptx)) return true;
  }
  return false;
}

bool dd_needs_ptx(const drydock_kernel *kernel, const dd_place *place) {
  for (uint32_t index = 0; index < kernel->group_count; index++) {
    if (dd_group_serves(&kernel->groups[index], place, NULL, false)) return false;
  }
  return true;
}

static inline bool takes_call(const dd_call *call, const dd_place *place, const drydock_variant *variant,
                              dd_choice *choice) {
  return dd_judge(call, variant, place->device, choice->bound) == DD_TAKES_IT &&
         dd_driver_loads(variant, place, choice->ptx);
}

static uint64_t unsaid_choices(const dd_call *call, const drydock_variant *variant) {
  return variant->record->chosen_options & ~call->given_options;
}

static bool options_agree(const drydock_variant *one, const drydock_variant *other, uint64_t rows) {
  for (; rows; rows &= rows - 1) {
    int row = __builtin_ctzll(rows);
    if (!dd_values_equal(&dd_options_of(one)[row], &dd_options_of(other)[row], false)) return false;
  }
  return true;
}

/* An omitted option with no default among the takers must have one value, and every other must be at its default.
 * `unavoidable` holds the former. Of the takers left, the best tuned runs, and among equals the first. */
static drydock_status choose_best(const dd_call *call, const dd_place *place, const dd_group *group,
                                  const drydock_variant *first, uint64_t unavoidable, dd_choice *choice) {
  const drydock_variant *chosen = NULL;
  double nearest = 0;
  for (const drydock_variant *variant = first; variant < group->variants + group->count; variant++) {
    if (unsaid_choices(call, variant) != unavoidable || !takes_call(call, place, variant, choice)) continue;
    if (chosen && !options_agree(chosen, variant, unavoidable)) return dd_refuse_ambiguous(call, place, group);
    double distance = dd_tuning_distance(call, variant, place->device);
    if (!chosen || distance < nearest) chosen = variant, nearest = distance;
  }
  if (!chosen) return dd_refuse_ambiguous(call, place, group);
  dd_judge(call, chosen, place->device, choice->bound);
  choice->variant = chosen;
  return DRYDOCK_OK;
}

/* Leaves choice->variant NULL if no variant of the group takes the call. */
static drydock_status choose_in(const dd_call *call, const dd_place *place, const dd_group *group, dd_choice *choice) {
  const drydock_variant *first = NULL;
  uint64_t unavoidable = UINT64_MAX;
  for (const drydock_variant *variant = group->variants; variant < group->variants + group->count; variant++) {
    if (!takes_call(call, place, variant, choice)) continue;
    uint64_t unsaid = unsaid_choices(call, variant);
    if (!unsaid && !call->kernel->counts[DD_WINS]) {
      choice->variant = variant;
      return DRYDOCK_OK;
    }
    unavoidable &= unsaid;
    if (!first) first = variant;
  }
  return first ? choose_best(call, place, group, first, unavoidable, choice) : DRYDOCK_OK;
}

static drydock_status choose_by_scan(const dd_call *call, const dd_place *place, dd_choice *choice) {
  const drydock_kernel *kernel = call->kernel;
  const char *target = call->settings->target;
  choice->variant = NULL;
  for (int ptx = 0; ptx < 2; ptx++) {
    bool served = false;
    choice->ptx = ptx;
    for (const dd_group *group = kernel->groups; group < kernel->groups + kernel->group_count; group++) {
      if (!dd_group_serves(group, place, target, ptx)) continue;
      served = true;
      DD_TRY(choose_in(call, place, group, choice));
      if (choice->variant) return DRYDOCK_OK;
    }
    if (served) return dd_refuse(call, place, ptx);
  }
  return dd_refuse_target(kernel, place, target);
}

drydock_status dd_choose(const dd_call *call, const dd_place *place, dd_choice *choice) {
  if (!call->kernel->memo || !place->device) return choose_by_scan(call, place, choice);
  uint64_t kind = dd_kind_of_call(call, place);
  if (dd_recall(call->kernel, kind, choice) && takes_call(call, place, choice->variant, choice)) return DRYDOCK_OK;
  DD_TRY(choose_by_scan(call, place, choice));
  dd_remember(call->kernel, kind, choice);
  return DRYDOCK_OK;
}

static drydock_status choose_for(dd_call *call, dd_place *place, dd_choice *choice, const drydock_kernel *kernel,
                                 const drydock_arg *args, size_t arg_count, const drydock_settings *settings) {
  DD_TRY(dd_read_call(call, kernel, args, arg_count, settings));
  DD_TRY(dd_place_call(call, place));
  return dd_choose(call, place, choice);
}

drydock_status drydock_select(const drydock_kernel *kernel, const drydock_arg *args, size_t arg_count,
                              const drydock_settings *settings, const drydock_variant **variant) {
  if (!variant) return dd_fail(DRYDOCK_ERROR_USAGE, "drydock_select was given a null pointer");
  *variant = NULL;
  dd_call call;
  dd_place place;
  dd_choice choice;
  DD_TRY(choose_for(&call, &place, &choice, kernel, args, arg_count, settings));
  *variant = choice.variant;
  return DRYDOCK_OK;
}

static void append_label(dd_text *text, const drydock_variant *variant) {
  const drydock_kernel *kernel = variant->kernel;
  dd_append(text, "variant %td (%s, %s)", variant - kernel->variants, kernel->strings + variant->record->tier,
            kernel->strings + variant->record->target);
}

drydock_status drydock_explain(const drydock_kernel *kernel, const drydock_arg *args, size_t arg_count,
                               const drydock_settings *settings, char *buffer, size_t capacity) {
  if (!buffer && capacity) return dd_fail(DRYDOCK_ERROR_USAGE, "drydock_explain was given a null pointer");
  dd_text text = dd_text_in(buffer, capacity);
  dd_call call;
  dd_place place;
  dd_choice choice;
  DD_TRY(choose_for(&call, &place, &choice, kernel, args, arg_count, settings));
  dd_append(&text, "%s runs ", kernel->name);
  append_label(&text, choice.variant);
  dd_append(&text, choice.ptx ? ", compiled by the driver from its PTX." : ".");
  bool any_earlier = false;
  for (const dd_group *group = kernel->groups; group < kernel->groups + kernel->group_count; group++) {
    if (!dd_group_serves(group, &place, call.settings->target, choice.ptx)) continue;
    for (const drydock_variant *variant = group->variants;
         variant < group->variants + group->count && variant < choice.variant && !dd_text_full(&text); variant++) {
      any_earlier = true;
      dd_append(&text, "\nNot ");
      append_label(&text, variant);
      dd_append(&text, ": ");
      if (dd_driver_loads(variant, &place, choice.ptx)) dd_append_reason(&text, &call, variant, place.device);
      else dd_append(&text, "it needs a newer driver");
      dd_append(&text, ".");
    }
  }
  if (!any_earlier) dd_append(&text, " None is more specific.");
  return DRYDOCK_OK;
}
