/* Cuts stencils, and learns their order. */
#include "stencil.h"

#include <stdlib.h>
#include <string.h>

enum { LISTS = 3 };

dd_stencil *dd_new_stencil(const drydock_kernel *kernel) {
  size_t count = kernel->counts[DD_ARGUMENTS], line = _Alignof(dd_stencil);
  size_t size = sizeof(dd_stencil) + count * (sizeof(dd_stencil_cell) + LISTS);
  dd_stencil *stencil = aligned_alloc(line, (size + line - 1) & -line);
  if (stencil) *stencil = (dd_stencil){.listed = (uint8_t *)(stencil->cells + count), .is_claimed = ATOMIC_FLAG_INIT};
  return stencil;
}

/* The bits that settle what a signature holds of the value, if it is hinted or listed. */
static uint64_t bits_seen(const drydock_arg *arg, bool value_matters) {
  uint64_t hint = arg->as.u % DD_HINT ? 0 : DD_HINT - 1;
  if (arg->kind <= DRYDOCK_NONE || (arg->kind == DRYDOCK_FLOAT && !value_matters)) return 0;
  if (arg->kind == DRYDOCK_POINTER) return hint;
  return arg->kind != DRYDOCK_INT || value_matters || arg->as.u == 1 ? UINT64_MAX : hint | ~(uint64_t)INT32_MAX;
}

static void cut_cells(dd_stencil *stencil, const dd_call *call) {
  const dd_shortcuts *table = &call->kernel->shortcuts;
  for (size_t index = 0; index < call->arg_count; index++) {
    const drydock_arg *arg = &call->args[index];
    dd_word_pair seen = {UINT64_MAX, bits_seen(arg, memchr(table->values, (int)index, table->value_count))};
    stencil->cells[index] = (dd_stencil_cell){seen, *(const dd_loose_pair *)arg & seen};
  }
}

static void list_the_rest(dd_stencil *stencil, const dd_call *call) {
  const drydock_arg *args = call->args;
  uint16_t end = 0;
  for (uint8_t index = 0; index < call->arg_count; index++) {
    bool has_hint = args[index].kind == DRYDOCK_INT || args[index].kind == DRYDOCK_POINTER;
    if (has_hint && !(stencil->cells[index].seen[1] % DD_HINT)) stencil->listed[end++] = index;
  }
  stencil->unhinted_end = end;
  for (uint8_t index = 0; index < call->arg_count; index++) {
    if (args[index].kind == DRYDOCK_POINTER && args[index].memory == DRYDOCK_MEMORY_UNKNOWN)
      stencil->listed[end++] = index;
  }
  stencil->located_end = end;
  for (uint8_t index = 0; index < call->arg_count && call->kernel->shortcuts.sees_sizes; index++) {
    if (args[index].kind == DRYDOCK_POINTER)
      stencil->listed[end++] = index | (dd_is_under_2_gib(&args[index]) ? DD_WAS_UNDER_2_GIB : 0);
  }
  stencil->sized_end = end;
}

static bool has_text(const dd_call *call) {
  for (size_t index = 0; index < call->arg_count; index++) {
    if (call->args[index].kind == DRYDOCK_STRING || call->args[index].kind == DRYDOCK_SYMBOL) return true;
  }
  return false;
}

void dd_cut_stencil(const dd_call *call, uintptr_t options_name, const dd_module *module) {
  dd_stencil *stencil = module->stencil;
  if (!stencil || has_text(call) || atomic_flag_test_and_set(&stencil->is_claimed)) return;
  stencil->module = module;
  stencil->context = module->context.id;
  stencil->form = dd_form_of(call);
  stencil->options_name = options_name;
  stencil->place = dd_page_entry(0, module->variant->record->backend, module->context.device);
  cut_cells(stencil, call);
  list_the_rest(stencil, call);
  atomic_store_explicit(&stencil->successor, stencil, memory_order_release);
}

/* Threads may spoil each other's order, which costs only time. */
DD_HOT void dd_expect_stencil(const drydock_kernel *kernel, const dd_module *module) {
  dd_stencil *stencil = module->stencil;
  if (!stencil || !atomic_load_explicit(&stencil->successor, memory_order_acquire)) return; /* not cut */
  _Atomic(dd_stencil *) *last_used = (_Atomic(dd_stencil *) *)&kernel->shortcuts.last_stencil;
  dd_stencil *last = atomic_load_explicit(last_used, memory_order_acquire);
  if (last && atomic_load_explicit(&last->successor, memory_order_relaxed) != stencil)
    atomic_store_explicit(&last->successor, stencil, memory_order_release);
  if (last != stencil) atomic_store_explicit(last_used, stencil, memory_order_release);
}
