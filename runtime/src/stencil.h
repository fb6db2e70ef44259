/* A stencil shows, with no branch for each argument, that a call has the signature (see shortcut.c) of the call that it
 * was cut from. It may fail a call that has, but never passes one that a guard could tell from it. Each module has
 * one, cut once. */
#ifndef DD_STENCIL_H
#define DD_STENCIL_H

#include "call.h"

enum { DD_HINT = 16 }; /* the one divisor that Triton specialises on */
enum { DD_WAS_UNDER_2_GIB = DD_MAX_SHORTCUT_ARGUMENTS };

typedef uint64_t dd_word_pair __attribute__((vector_size(16)));
typedef uint64_t dd_loose_pair __attribute__((vector_size(16), may_alias, aligned(8)));

/* Lies over an argument's first two words: its kind, memory, device and type; and its value. */
typedef struct {
  dd_word_pair seen, wanted;
} dd_stencil_cell;

struct dd_stencil {
  _Atomic(dd_stencil *) successor; /* the stencil of the kernel's next launch, last time; itself at first */
  const dd_module *module;
  uint64_t context, form, options_name, place;
  /* Three lists of the arguments that a mask says too little of, by where each ends: those that are neither 1 nor a
   * multiple of 16; pointers whose page says their device; pointers whose size counts, with DD_WAS_UNDER_2_GIB. */
  uint8_t *listed;
  uint16_t unhinted_end, located_end, sized_end;
  atomic_flag is_claimed;
  _Alignas(64) dd_stencil_cell cells[];
};

/* The options must be none, or named. */
DD_PRIVATE void dd_cut_stencil(const dd_call *call, uintptr_t options_name, const dd_module *module);
/* Notes that the kernel's launch after the last went to this module. */
DD_PRIVATE void dd_expect_stencil(const drydock_kernel *kernel, const dd_module *module);

static inline uint64_t dd_form_of(const dd_call *call) { return call->arg_count << 32 | call->settings->flags; }

static inline dd_word_pair dd_cell_differs(const dd_stencil_cell *cell, const drydock_arg *arg) {
  return (*(const dd_loose_pair *)arg & cell->seen) ^ cell->wanted;
}

DD_INLINE bool dd_stencil_fits(const dd_stencil *stencil, const dd_call *call) {
  const drydock_arg *args = call->args;
  dd_word_pair differences = {0, 0};
  const dd_stencil_cell *cell = stencil->cells;
  const drydock_arg *arg = args;
  for (size_t fours = call->arg_count / 4; fours; fours--, arg += 4, cell += 4)
    differences |= dd_cell_differs(cell, arg) | dd_cell_differs(cell + 1, arg + 1) |
                   dd_cell_differs(cell + 2, arg + 2) | dd_cell_differs(cell + 3, arg + 3);
  for (size_t left = call->arg_count % 4; left; left--) differences |= dd_cell_differs(cell++, arg++);
  uint64_t difference = differences[0] | differences[1];
  const _Atomic uint64_t *pages = call->kernel->shortcuts.device_pages;
  const uint8_t *listed = stencil->listed, *index = listed;
  for (; index < listed + stencil->unhinted_end; index++)
    difference |= (uint64_t)(args[*index].as.u % DD_HINT == 0) | (args[*index].as.u == 1);
  for (const uint8_t *end = listed + stencil->located_end; index < end; index++)
    difference |= dd_remembered_place(pages, args[*index].as.u) ^ stencil->place;
  for (; index < listed + stencil->sized_end; index++)
    difference |= dd_is_under_2_gib(&args[*index % DD_WAS_UNDER_2_GIB]) != (*index >= DD_WAS_UNDER_2_GIB);
  return !difference;
}

/* Programs launch in cycles, so the stencil to try is the one that followed the last one before. */
DD_INLINE const dd_module *dd_module_by_stencil(const dd_call *call, uintptr_t options_name, uint64_t context) {
  _Atomic(dd_stencil *) *last_used = (_Atomic(dd_stencil *) *)&call->kernel->shortcuts.last_stencil;
  dd_stencil *last = atomic_load_explicit(last_used, memory_order_acquire);
  if (!last || (!options_name && call->given_options)) return NULL;
  dd_stencil *next = atomic_load_explicit(&last->successor, memory_order_acquire);
  if ((next->context ^ context) | (next->form ^ dd_form_of(call)) | (next->options_name ^ options_name) ||
      !dd_stencil_fits(next, call))
    return NULL;
  if (next != last) atomic_store_explicit(last_used, next, memory_order_release);
  return next->module;
}

/* The module that the call would run directly in the current context, if one like it has. A caller that knows
 * the context and its backend says so, and otherwise passes NULL. */
DD_INLINE const dd_module *dd_find_shortcut(const dd_call *call, uintptr_t options_name, const dd_context *context,
                                            int backend) {
  const dd_shortcuts *table = &call->kernel->shortcuts;
  if (!atomic_load_explicit(&table->entries, memory_order_acquire)) return NULL;
  unsigned long long id = context ? context->id : 0;
  if (context ? backend != table->backend : table->identify_context(NULL, &id)) return NULL;
  const dd_module *module = dd_module_by_stencil(call, options_name, id);
  return __builtin_expect(!!module, 1) ? module : dd_module_by_signature(call, options_name, id);
}

#endif
