/* The dispatch cache, which lets a repeated call skip selection. It never changes which variant a call gets.
 *
 * A launch asks dd_find_cached_module (lookup.h), which tries two levels: the stencil that is predicted to come next
 * (stencil.c), and then a table of call keys (call_keys.c). If both miss, selection runs. It starts with the variant
 * that a call of the same hash got (call_hash.c, choices.c), and checks its guards again.
 *
 * A call always goes to selection if it has a tuple, a descriptor, scratch, an fp16 scalar, an omitted argument that is
 * not a constant, over 128 arguments or parameters, streams to wait for, or a pointer that is not on the current
 * context's device. A string argument, or options outside a function, rule out only the stencil.
 *
 * Seeded tests check that each level gives the same driver call or refusal as selection does. */
#ifndef DD_CACHE_H
#define DD_CACHE_H

#include "../call/call.h"

enum { DD_MAX_CACHED_ARGUMENTS = 128 };

/* choices.c. Maps a hash to a small number. Hashes can collide, so a caller must check the choice that it is given. */
typedef struct {
  _Atomic uint64_t *slots; /* the owner frees them */
  uint32_t slot_count;
} dd_choice_cache;

DD_PRIVATE drydock_status dd_init_choices(dd_choice_cache *cache, uint32_t min_slots);
DD_PRIVATE bool dd_find_choice(const dd_choice_cache *cache, uint64_t hash, uint32_t *choice);
DD_PRIVATE void dd_cache_choice(const dd_choice_cache *cache, uint64_t hash, uint32_t choice);

typedef struct dd_stencil dd_stencil;

/* A variant has one of these for each context that it is loaded in. */
typedef struct dd_loaded_variant {
  struct dd_loaded_variant *next;
  dd_module *module;
  dd_stencil *stencil; /* NULL if calls of the module cannot be cached */
} dd_loaded_variant;

/* One kernel's cache. The fields that are not atomic are set before `entries` is, and never change. */
typedef struct {
  _Atomic(_Atomic uint64_t *) entries; /* the table of call keys; NULL until a module with a stencil is loaded */
  _Atomic(dd_stencil *) last_stencil;
  int (*context_id)(void *null, unsigned long long *id);
  const _Atomic uint64_t *device_pages;
  uint16_t entry_words;
  uint8_t hash_shift, backend;
  bool sees_sizes;                                      /* some guard asks whether an allocation is under 2 GiB */
  uint8_t value_count, values[DD_MAX_CACHED_ARGUMENTS]; /* the arguments whose exact values are part of a call key */
  _Atomic(dd_loaded_variant *) *loaded;                 /* a list for each variant */
  dd_choice_cache variants;                             /* has no slots if a scan of the variants is as quick */
  uint32_t max_divisor;
  bool value_matters[DD_MAX_ARGUMENTS]; /* a guard or autotune key reads more than the type, width and divisibility */
} dd_dispatch_cache;

/* Every kernel that can be launched is allocated as one of these. A function's signature is not. */
typedef struct {
  drydock_kernel kernel;
  dd_dispatch_cache cache;
} dd_cached_kernel;

static inline dd_dispatch_cache *dd_cache_of(const drydock_kernel *kernel) {
  return &((dd_cached_kernel *)kernel)->cache;
}

/* call_hash.c */
DD_PRIVATE drydock_status dd_init_cache(drydock_kernel *kernel);
DD_PRIVATE void dd_free_cache(drydock_kernel *kernel);
/* Two calls have the same hash if no guard or autotune key of the kernel could tell them apart. */
DD_PRIVATE uint64_t dd_hash_call(const dd_call *call, const dd_device_context *gpu);
/* Adds to a hash all that guards of up to that divisor could read of any pointer at a given offset from `memory`. */
static inline uint64_t dd_hash_memory(uint64_t hash, uint32_t max_divisor, const drydock_arg *memory) {
  return dd_hash_combine(hash, (memory->as.u & (max_divisor - 1)) << 1 | dd_is_under_2_gib(memory));
}

/* call_keys.c. `options_id` is 0, or an address that identifies the call's options as long as the bundle is open. */
/* Lets a new module's calls be cached, if there is memory for that. The caller holds the bundle's lock. */
DD_PRIVATE void dd_add_to_cache(dd_loaded_variant *loaded);
/* Records that selection gave this module for the call. */
DD_PRIVATE void dd_cache_module(const dd_call *call, uintptr_t options_id, const dd_loaded_variant *loaded);

#endif
