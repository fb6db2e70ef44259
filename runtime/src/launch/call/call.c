/* Reads a call's settings, and matches its options to the kernel's. */
#include "call.h"

#include <string.h>

static DD_COLD drydock_status unknown_option(const drydock_kernel *kernel, const char *name) {
  dd_text text = dd_error_text();
  dd_suggestion suggestion = {name, NULL, 0};
  for (uint32_t index = 0; index < kernel->counts[DD_ARGUMENTS]; index++) {
    if (!strcmp(name, dd_argument_name(kernel, index)))
      return dd_fail(DRYDOCK_ERROR_REFUSED, "%s: %s is argument %u, not an option. Pass it at that position.",
                     kernel->name, name, index);
    dd_consider_spelling(&suggestion, dd_argument_name(kernel, index));
  }
  for (uint32_t index = 0; index < kernel->counts[DD_OPTIONS]; index++)
    dd_consider_spelling(&suggestion, kernel->strings + kernel->options[index]);
  dd_append(&text, "%s has no argument or option named %s.", kernel->name, name);
  dd_append_suggestion(&text, &suggestion);
  for (uint32_t index = 0; index < kernel->counts[DD_ARGUMENTS]; index++)
    dd_append(&text, "%s%s", index ? ", " : " Its arguments are: ", dd_argument_name(kernel, index));
  return DRYDOCK_ERROR_REFUSED;
}

static bool is_plain_value(const drydock_arg *value, int depth) {
  if (value->kind == DRYDOCK_STRING || value->kind == DRYDOCK_SYMBOL) return value->as.text;
  if (value->kind != DRYDOCK_TUPLE) return value->kind < DRYDOCK_TUPLE;
  if (depth >= DD_MAX_NESTING || (value->size && !value->as.items)) return false;
  for (uint64_t item = 0; item < value->size; item++) {
    if (!is_plain_value(&value->as.items[item], depth + 1)) return false;
  }
  return true;
}

/* Most names differ in their first byte, and checking that is quicker than calling strcmp. */
static inline bool is_same_name(const char *one, const char *other) { return *one == *other && !strcmp(one, other); }

static drydock_status read_option(dd_call *call, const drydock_option *option) {
  const drydock_kernel *kernel = call->kernel;
  if (!option->name) return dd_fail(DRYDOCK_ERROR_USAGE, "%s: an option has no name", kernel->name);
  uint32_t row = 0;
  while (row < kernel->counts[DD_OPTIONS] && !is_same_name(kernel->strings + kernel->options[row], option->name)) row++;
  if (row == kernel->counts[DD_OPTIONS]) return unknown_option(kernel, option->name);
  if (!is_plain_value(&option->value, 0))
    return dd_fail(DRYDOCK_ERROR_USAGE, "%s: option %s is not a number, string or tuple", kernel->name, option->name);
  if (option->value.kind <= DRYDOCK_NONE) return DRYDOCK_OK; /* as in Triton, None means the default */
  if (call->given_options >> row & 1)
    return dd_fail(DRYDOCK_ERROR_USAGE, "%s: option %s is given twice", kernel->name, option->name);
  call->given_options |= UINT64_C(1) << row;
  call->options[row] = &option->value;
  return DRYDOCK_OK;
}

DD_HOT drydock_status dd_read_call_in_full(dd_call *call) {
  const drydock_kernel *kernel = call->kernel;
  const drydock_settings *settings = call->settings;
  if (!kernel)
    return dd_fail(DRYDOCK_ERROR_USAGE, "the kernel is a null pointer; check what drydock_find_kernel returned");
  if ((call->arg_count && !call->args) || (settings->option_count && !settings->options))
    return dd_fail(DRYDOCK_ERROR_USAGE, "%s: the arguments or options are a null pointer", kernel->name);
  if (!kernel->follows_jit && !dd_settings_are_valid(settings))
    return dd_fail(DRYDOCK_ERROR_USAGE,
                   "%s: the settings have an unknown flag or a reserved field set. Zero them before filling them in.",
                   kernel->name);
  if (call->arg_count > kernel->counts[DD_ARGUMENTS])
    return dd_fail(DRYDOCK_ERROR_REFUSED,
                   "%s takes %u arguments, but %zu were given. The runtime adds the hidden parameters itself.",
                   kernel->name, kernel->counts[DD_ARGUMENTS], call->arg_count);
  for (size_t index = 0; index < settings->option_count; index++) DD_TRY(read_option(call, &settings->options[index]));
  return DRYDOCK_OK;
}
