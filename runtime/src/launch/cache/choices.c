/* A lock-free table from a hash to a small number: a kernel's variant, or the autotune config of a plan's step. */
#include "cache.h"

#include <stdlib.h>

/* A slot holds the high bits of a hash, above the choice plus 1. A hash may be in any of several slots, so that busy
 * hashes hardly ever evict each other. Most are in their first. */
enum { WAYS = 16, CHOICE_BITS = 18, CHOICE_MASK = (1 << CHOICE_BITS) - 1 };
_Static_assert(2 * DD_MAX_VARIANTS < CHOICE_MASK && DD_MAX_MODEL_LAUNCHES < CHOICE_MASK, "a slot holds any choice");

drydock_status dd_init_choices(dd_choice_cache *cache, uint32_t min_slots) {
  for (cache->slot_count = 256; cache->slot_count < min_slots;) cache->slot_count *= 2;
  cache->slots = calloc(cache->slot_count, sizeof *cache->slots);
  return cache->slots ? DRYDOCK_OK : dd_out_of_memory();
}

static _Atomic uint64_t *slot_for(const dd_choice_cache *cache, uint64_t hash, uint64_t way) {
  return &cache->slots[(hash ^ way) & (cache->slot_count - 1)];
}

bool dd_find_choice(const dd_choice_cache *cache, uint64_t hash, uint32_t *choice) {
  for (uint64_t way = 0; way < WAYS; way++) {
    uint64_t slot = atomic_load_explicit(slot_for(cache, hash, way), memory_order_relaxed);
    *choice = (uint32_t)(slot & CHOICE_MASK) - 1;
    if (!((slot ^ hash) >> CHOICE_BITS) && slot & CHOICE_MASK) return true;
  }
  return false;
}

void dd_cache_choice(const dd_choice_cache *cache, uint64_t hash, uint32_t choice) {
  uint64_t moving = (hash & ~(uint64_t)CHOICE_MASK) | (choice + 1);
  /* The newest entry goes first, and pushes the others along as far as an empty slot. */
  for (uint64_t way = 0; way < WAYS && moving; way++)
    moving = atomic_exchange_explicit(slot_for(cache, hash, way), moving, memory_order_relaxed);
}
