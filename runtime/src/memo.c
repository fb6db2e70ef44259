/* Remembers which variant each kind of call got, so that choosing costs the same among thousands as among two.
 *
 * Two calls are of one kind if no guard, pruning key or tuning key of the kernel could tell them apart. A remembered
 * variant's guards are checked again, so even a collision of hashes cannot make a launch wrong. */
#include "call.h"

#include <stdlib.h>
#include <string.h>

enum { WORTH_REMEMBERING = 8, LEAST_SLOTS = 256, WAYS = 16, CHOICE_BITS = 18, CHOICE_MASK = (1 << CHOICE_BITS) - 1 };
_Static_assert(2 * DD_MAX_VARIANTS + 1 <= CHOICE_MASK, "a slot holds a variant's number and whether it runs from PTX");

static void note_keyed_arguments(drydock_kernel *kernel, const drydock_arg *key) {
  for (size_t index = 0; key->kind == DRYDOCK_TUPLE && index < key->size && index < kernel->counts[DD_ARGUMENTS];
       index++)
    kernel->value_matters[index] |= key->as.items[index].kind != DRYDOCK_OMITTED;
}

static void note_guards(drydock_kernel *kernel, const drydock_variant *variant) {
  const dd_guard *guard = dd_guards_of(variant);
  for (size_t index = 0; index < kernel->counts[DD_ARGUMENTS]; index++) {
    for (const dd_guard *end = guard + guard->span; guard < end; guard++) {
      const drydock_arg *value = &kernel->values[guard->value];
      bool is_of_a_kind = value->kind == DRYDOCK_NONE || (value->kind == DRYDOCK_INT && value->as.i == 1);
      kernel->value_matters[index] |= guard->kind == DD_IS_CONSTANT && !is_of_a_kind;
      if (guard->divisor > kernel->greatest_divisor) kernel->greatest_divisor = guard->divisor;
    }
  }
}

drydock_status dd_prepare_memo(drydock_kernel *kernel) {
  uint32_t count = kernel->counts[DD_VARIANTS], noted_keys = UINT32_MAX;
  kernel->greatest_divisor = 16;
  for (size_t index = 0; index < kernel->counts[DD_ARGUMENTS]; index++)
    kernel->value_matters[index] = kernel->arguments[index].flags & DRYDOCK_CONSTEXPR;
  for (const drydock_variant *variant = kernel->variants; variant < kernel->variants + count; variant++) {
    note_guards(kernel, variant);
    const drydock_arg *keys = &kernel->values[variant->record->config_keys];
    if (!keys->kind || variant->record->config_keys == noted_keys) continue;
    noted_keys = variant->record->config_keys;
    for (uint64_t key = 0; key < keys->size; key++) note_keyed_arguments(kernel, &keys->as.items[key]);
  }
  for (uint32_t index = 0; index < kernel->counts[DD_WINS]; index++)
    note_keyed_arguments(kernel, &kernel->values[kernel->wins[index].key]);
  if (count <= WORTH_REMEMBERING && !kernel->counts[DD_WINS]) return DRYDOCK_OK;
  for (kernel->memo_slots = LEAST_SLOTS; kernel->memo_slots < 4 * count;) kernel->memo_slots *= 2;
  kernel->memo = calloc(kernel->memo_slots, sizeof *kernel->memo);
  return kernel->memo ? DRYDOCK_OK : dd_out_of_memory();
}

static uint64_t mixed_text(uint64_t hash, const char *text, size_t size) {
  for (size_t at = 0; at < size; at += 8) {
    uint64_t word = 0;
    memcpy(&word, text + at, size - at < 8 ? size - at : 8);
    hash = dd_mixed(hash, word);
  }
  return dd_mixed(hash, size);
}

/* Whether it is 1, its sign, and which of the integer types hold it. */
static inline uint64_t integer_class(const drydock_arg *arg) {
  uint64_t magnitude = arg->as.i < 0 ? ~arg->as.u : arg->as.u;
  uint64_t width =
      (uint64_t)((magnitude > 1) + (magnitude > INT8_MAX) + (magnitude > UINT8_MAX) + (magnitude > INT16_MAX) +
                 (magnitude > UINT16_MAX) + (magnitude > INT32_MAX) + (magnitude > UINT32_MAX));
  return width << 2 | (uint64_t)(arg->as.i < 0) << 1 | (arg->as.i == 1);
}

static uint64_t mixed_compound(uint64_t hash, const drydock_arg *arg, bool by_value, uint64_t divisor);

static inline uint64_t mixed_arg(uint64_t hash, const drydock_arg *arg, bool by_value, uint64_t divisor) {
  uint64_t head = arg->kind | (uint64_t)__builtin_ctzll(arg->as.u | divisor) << 8;
  if (arg->kind == DRYDOCK_POINTER)
    return dd_mixed(hash, head | (uint64_t)dd_is_under_2_gib(arg) << 16 | (uint64_t)arg->type << 32);
  if (arg->kind > DRYDOCK_FLOAT) return mixed_compound(dd_mixed(hash, arg->kind), arg, by_value, divisor);
  if (arg->kind <= DRYDOCK_NONE || (arg->kind == DRYDOCK_FLOAT && !by_value)) return dd_mixed(hash, arg->kind);
  return by_value ? dd_mixed(dd_mixed(hash, arg->kind), arg->as.u) : dd_mixed(hash, head | integer_class(arg) << 16);
}

static uint64_t mixed_compound(uint64_t hash, const drydock_arg *arg, bool by_value, uint64_t divisor) {
  if (arg->kind == DRYDOCK_TUPLE) {
    hash = dd_mixed(hash, arg->size << 32 | arg->type);
    for (uint64_t item = 0; item < arg->size; item++) hash = mixed_arg(hash, &arg->as.items[item], by_value, divisor);
    return hash;
  }
  if (arg->kind != DRYDOCK_DESCRIPTOR) return mixed_text(dd_mixed(hash, arg->type), arg->as.text, arg->size);
  const drydock_descriptor *descriptor = arg->as.descriptor;
  hash = dd_mixed(hash, (uint64_t)descriptor->base.type << 32 | descriptor->rank << 8 | descriptor->flags);
  for (uint32_t axis = 0; axis < descriptor->rank; axis++) hash = dd_mixed(hash, (uint64_t)descriptor->block[axis]);
  return descriptor->layout ? mixed_text(hash, descriptor->layout, strlen(descriptor->layout)) : hash;
}

uint64_t dd_kind_of_call(const dd_call *call, const dd_place *place) {
  const drydock_kernel *kernel = call->kernel;
  uint64_t hash = dd_mixed(call->settings->flags << 16 | (uint64_t)place->ordinal << 1 | (uint64_t)place->backend, 1);
  for (size_t index = 0; index < call->arg_count; index++)
    hash = mixed_arg(hash, &call->args[index], kernel->value_matters[index], kernel->greatest_divisor);
  for (uint64_t given = call->given_options; given; given &= given - 1)
    hash = mixed_arg(dd_mixed(hash, given), call->options[__builtin_ctzll(given)], true, 1);
  return dd_mixed(hash, call->arg_count);
}

/* A kind may lie in any of several slots, so that busy ones hardly ever evict each other. Most lie in their first. */
static _Atomic uint64_t *slot_for(const drydock_kernel *kernel, uint64_t kind, uint64_t way) {
  return &kernel->memo[(kind ^ way) & (kernel->memo_slots - 1)];
}

bool dd_recall(const drydock_kernel *kernel, uint64_t kind, dd_choice *choice) {
  for (uint64_t way = 0; way < WAYS; way++) {
    uint64_t slot = atomic_load_explicit(slot_for(kernel, kind, way), memory_order_relaxed);
    if ((slot ^ kind) >> CHOICE_BITS || !(slot & CHOICE_MASK)) continue;
    choice->variant = &kernel->variants[((slot & CHOICE_MASK) >> 1) - 1];
    choice->ptx = slot & 1;
    return true;
  }
  return false;
}

void dd_remember(const drydock_kernel *kernel, uint64_t kind, const dd_choice *choice) {
  uint64_t number = (uint64_t)(choice->variant - kernel->variants) + 1;
  uint64_t moving = (kind & ~(uint64_t)CHOICE_MASK) | number << 1 | choice->ptx;
  /* The newest goes first, and pushes the others along as far as an empty slot. */
  for (uint64_t way = 0; way < WAYS && moving; way++)
    moving = atomic_exchange_explicit(slot_for(kernel, kind, way), moving, memory_order_relaxed);
}
