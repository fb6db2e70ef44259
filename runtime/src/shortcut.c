/* Remembers the module that each launch ended in, so that a like call goes straight to it.
 *
 * A call's signature holds all that placing it and choosing for it can see: its context, flags and options, where its
 * pointers lie, a byte for each argument with all that the usual guards ask, and the values that a guard or key could
 * tell apart more finely. Signatures are compared in full, so a shortcut is taken only where the long way gave that
 * very verdict. A call with a tuple, a descriptor or pointers in several places has none. */
#include "stencil.h"

#include <stdlib.h>
#include <string.h>

enum {
  TEXT_WORDS = 32, /* of all strings together */
  SPARE_WORDS = 16 /* in an entry, for strings and options */
};

/* A signature's first words. Its size is in the very first, so a comparison that gets past that stays in the entry.
 * The arguments' bytes follow, then the values. */
enum { SHAPE_WORD, CONTEXT_WORD, PLACE_WORD, OPTIONS_WORD, FIXED_WORDS };
enum {
  MOST_WORDS = FIXED_WORDS + DD_MAX_SHORTCUT_ARGUMENTS / 8 + 1 + DD_MAX_SHORTCUT_ARGUMENTS + 2 * DD_MAX_OPTIONS +
  TEXT_WORDS
};

/* An argument's byte is 0 for the commonest, an i32 that is a multiple of 16. Else it is one of these three, with more.
 */
enum { OTHER_BYTE = 0x20 /* and its kind */, INTEGER_BYTE = 0x40, POINTER_BYTE = 0x80 /* and its dtype */ };
enum { IS_UNHINTED = 1, IS_ONE = 2, IS_WIDE = 4 };
enum { DTYPES = 0x20, IS_UNALIGNED = 0x20, IS_UNDER_2_GIB = 0x40 };

/* An entry. Its version is odd while it is being written, and a reader trusts only what one even version covers. */
enum { VERSION_WORD, MODULE_WORD, SIGNATURE_WORD };

#define NOWHERE UINT64_MAX

static bool sees_only_hints(const dd_guard *guard) { return guard->divisor == 1 || guard->divisor == DD_HINT; }

/* False if a pointer's guard sees more than its byte holds. */
static bool find_values_that_matter(drydock_kernel *kernel) {
  bool matters[DD_MAX_SHORTCUT_ARGUMENTS];
  uint32_t count = kernel->counts[DD_ARGUMENTS];
  dd_shortcuts *table = &kernel->shortcuts;
  memcpy(matters, kernel->value_matters, count);
  for (const drydock_variant *variant = kernel->variants; variant < kernel->variants + kernel->counts[DD_VARIANTS];
       variant++) {
    const dd_guard *guard = dd_guards_of(variant);
    for (uint32_t index = 0; index < count; index++, guard += guard->span) {
      if (guard->kind == DD_IS_POINTER && !sees_only_hints(guard)) return false;
      table->sees_sizes |= guard->flags & DD_UNDER_2_GIB;
      if (guard->kind == DD_IS_INTEGER)
        matters[index] |= !sees_only_hints(guard) || (guard->dtype != DRYDOCK_I32 && guard->dtype != DRYDOCK_I64);
    }
  }
  table->value_count = 0;
  for (uint32_t index = 0; index < count; index++) {
    if (matters[index]) table->values[table->value_count++] = (uint8_t)index;
  }
  return true;
}

/* Without memory for them, launches take the long way. */
void dd_start_shortcuts(drydock_kernel *kernel, int backend) {
  enum { LEAST_BITS = 6, TUNED_BITS = 9, MOST_BITS = 12 };
  dd_shortcuts *table = &kernel->shortcuts;
  if (atomic_load(&table->entries) || !find_values_that_matter(kernel)) return;
  size_t words = SIGNATURE_WORD + FIXED_WORDS + kernel->counts[DD_ARGUMENTS] / 8 + 1 + table->value_count + SPARE_WORDS;
  int bits = kernel->counts[DD_WINS] ? TUNED_BITS : LEAST_BITS; /* a tuned kernel tells every size apart */
  while (bits < MOST_BITS && 1u << bits < 4 * kernel->counts[DD_VARIANTS]) bits++;
  table->identify_context = *dd_driver_of(backend)->identify_context;
  table->device_pages = dd_device_pages();
  table->entry_words = (uint16_t)words;
  table->hash_shift = (uint8_t)(64 - bits);
  table->backend = (uint8_t)backend;
  atomic_store(&table->entries, calloc(words << bits, sizeof(uint64_t)));
}

/* Host memory is no place that a shortcut is kept for. */
static inline uint64_t place_of(const drydock_arg *pointer, const _Atomic uint64_t *pages) {
  if (pointer->memory == DRYDOCK_MEMORY_UNKNOWN) return dd_remembered_place(pages, pointer->as.u);
  if (pointer->memory == DRYDOCK_MEMORY_HOST || pointer->device >= DD_MAX_DEVICES) return 0;
  return dd_page_entry(0, pointer->memory - DRYDOCK_MEMORY_CUDA, pointer->device);
}

/* Fills in the bytes, which start as zeros, and returns where the pointers lie, or 0 if that is no one place. It is
 * apart so that its loop has the registers to itself. */
static DD_HOT __attribute__((noinline)) uint64_t sign_bytes(const dd_call *call, uint8_t *byte, bool *has_others) {
  const uint64_t usual_integers = (uint64_t)INT32_MAX & ~(uint64_t)(DD_HINT - 1);
  const _Atomic uint64_t *pages = call->kernel->shortcuts.device_pages;
  const drydock_arg *arg = call->args;
  uint64_t anywhere = 0, everywhere = NOWHERE;
  for (const uint8_t *end = byte + call->arg_count; byte < end; byte++, arg++) {
    if (__builtin_expect(arg->kind == DRYDOCK_INT, 1)) {
      if (__builtin_expect(!(arg->as.u & ~usual_integers), 1)) continue;
      *byte = arg->as.u == 1 ? INTEGER_BYTE | IS_ONE
                             : INTEGER_BYTE | (arg->as.u % DD_HINT ? IS_UNHINTED : 0) |
                                   (arg->as.i == (int32_t)arg->as.i ? 0 : IS_WIDE);
    } else if (__builtin_expect(arg->kind == DRYDOCK_POINTER && arg->type < DTYPES, 1)) {
      uint32_t seen = POINTER_BYTE | arg->type;
      if (__builtin_expect(arg->as.u % DD_HINT, 0)) seen |= IS_UNALIGNED;
      if (dd_is_under_2_gib(arg)) seen |= IS_UNDER_2_GIB;
      uint64_t place = place_of(arg, pages);
      anywhere |= place;
      everywhere &= place;
      *byte = (uint8_t)seen;
    } else {
      if (arg->kind > DRYDOCK_SYMBOL) return 0;
      *byte = OTHER_BYTE | arg->kind;
      if (arg->kind != DRYDOCK_FLOAT && arg->kind > DRYDOCK_NONE) *has_others = true;
    }
  }
  return anywhere & ~everywhere ? 0 : everywhere;
}

/* These two return the next word, or NULL if the call has no signature. */
static uint64_t *sign_value(const drydock_arg *arg, uint64_t *word, size_t *text_words) {
  if (arg->kind <= DRYDOCK_FLOAT) return *word = arg->as.u, word + 1;
  if (arg->kind > DRYDOCK_SYMBOL || !arg->as.text || arg->size / 8 >= *text_words) return NULL;
  size_t count = arg->size / 8 + 1;
  *text_words -= count;
  word[0] = arg->size << 32 | arg->type;
  word[count] = 0;
  memcpy(word + 1, arg->as.text, arg->size);
  return word + 1 + count;
}

/* Bools, unsigned integers, text and options always go by value. */
static __attribute__((noinline)) uint64_t *sign_others(const dd_call *call, uint64_t options, uint64_t *word) {
  size_t text_words = TEXT_WORDS;
  for (size_t index = 0; word && index < call->arg_count; index++) {
    uint8_t kind = call->args[index].kind;
    if (kind == DRYDOCK_BOOL || kind == DRYDOCK_UINT || kind == DRYDOCK_STRING || kind == DRYDOCK_SYMBOL)
      word = sign_value(&call->args[index], word, &text_words);
  }
  for (; word && options; options &= options - 1) {
    const drydock_arg *option = call->options[__builtin_ctzll(options)];
    *word = option->kind;
    word = sign_value(option, word + 1, &text_words);
  }
  return word;
}

/* Returns the signature's size, or 0 if the call has none. */
DD_INLINE size_t sign(const dd_call *call, uintptr_t options_name, uint64_t context, uint64_t *signature) {
  const dd_shortcuts *table = &call->kernel->shortcuts;
  size_t count = call->arg_count;
  if (count > DD_MAX_SHORTCUT_ARGUMENTS) return 0;
  volatile uint64_t *bytes = signature + FIXED_WORDS; /* or the loop would become a call to memset, which is slower */
  for (size_t index = 0; index <= count / 8; index++) bytes[index] = 0;
  uint64_t *word = signature + FIXED_WORDS + count / 8 + 1, options = options_name ? 0 : call->given_options;
  bool has_others = options;
  if (!(signature[PLACE_WORD] = sign_bytes(call, (uint8_t *)(signature + FIXED_WORDS), &has_others))) return 0;
  for (const uint8_t *index = table->values; index < table->values + table->value_count && *index < count; index++) {
    const drydock_arg *arg = &call->args[*index];
    if (arg->kind == DRYDOCK_INT || arg->kind == DRYDOCK_FLOAT) *word++ = arg->as.u;
  }
  if (has_others && !(word = sign_others(call, options, word))) return 0;
  size_t size = (size_t)(word - signature);
  signature[SHAPE_WORD] = size | count << 16 | (uint64_t)!options_name << 32 | call->settings->flags << 33;
  signature[CONTEXT_WORD] = context;
  signature[OPTIONS_WORD] = options_name | options;
  return size;
}

/* A signature may lie in this entry or in the one whose number differs in the lowest bit. */
static inline size_t entry_number(const dd_shortcuts *table, const uint64_t *signature, size_t size) {
  uint64_t hash = 0;
  for (size_t index = 0; index < size; index++) hash = (hash << 13 | hash >> 51) + signature[index];
  return (size_t)(dd_mixed(hash, hash >> 32) >> table->hash_shift);
}

static inline const dd_module *module_under(const _Atomic uint64_t *entry, const uint64_t *signature, size_t size) {
  uint64_t version = atomic_load_explicit(&entry[VERSION_WORD], memory_order_acquire);
  for (size_t index = 0; index < size; index++) {
    if (atomic_load_explicit(&entry[SIGNATURE_WORD + index], memory_order_acquire) != signature[index]) return NULL;
  }
  uint64_t module = atomic_load_explicit(&entry[MODULE_WORD], memory_order_acquire);
  bool is_whole = !(version & 1) && atomic_load_explicit(&entry[VERSION_WORD], memory_order_relaxed) == version;
  return is_whole ? (const dd_module *)(uintptr_t)module : NULL;
}

DD_HOT const dd_module *dd_module_by_signature(const dd_call *call, uintptr_t options_name, uint64_t context) {
  const dd_shortcuts *table = &call->kernel->shortcuts;
  const _Atomic uint64_t *entries = atomic_load_explicit(&table->entries, memory_order_acquire);
  uint64_t signature[MOST_WORDS];
  size_t size = sign(call, options_name, context, signature);
  if (!size) return NULL;
  size_t number = entry_number(table, signature, size);
  const dd_module *module = NULL;
  for (size_t way = 0; way < 2 && !module; way++)
    module = module_under(entries + (number ^ way) * table->entry_words, signature, size);
  if (module) dd_expect_stencil(call->kernel, module);
  return module;
}

void dd_keep_shortcut(const dd_call *call, uintptr_t options_name, const dd_module *module) {
  const dd_shortcuts *table = &call->kernel->shortcuts;
  _Atomic uint64_t *entries = atomic_load_explicit(&table->entries, memory_order_acquire);
  if (!entries || module->variant->record->backend != table->backend) return;
  uint64_t signature[MOST_WORDS];
  size_t size = sign(call, options_name, module->context.id, signature);
  if (!size || SIGNATURE_WORD + size > table->entry_words) return;
  /* Pointers that lie elsewhere were allowed as peers, or asked about anew. */
  uint64_t place = signature[PLACE_WORD];
  if (place != NOWHERE && place != dd_page_entry(0, table->backend, module->context.device)) return;
  if (options_name || !call->given_options) dd_cut_stencil(call, options_name, module);
  dd_expect_stencil(call->kernel, module);
  size_t number = entry_number(table, signature, size);
  _Atomic uint64_t *entry = entries + number * table->entry_words, *other = entries + (number ^ 1) * table->entry_words;
  if (module_under(entry, signature, size) || module_under(other, signature, size)) return;
  /* The less often written, so that two busy signatures settle side by side. */
  uint64_t version = atomic_load(&entry[VERSION_WORD]), others_version = atomic_load(&other[VERSION_WORD]);
  if (others_version < version) entry = other, version = others_version;
  if (version & 1 || !atomic_compare_exchange_strong(&entry[VERSION_WORD], &version, version + 1)) return;
  atomic_store_explicit(&entry[MODULE_WORD], (uintptr_t)module, memory_order_release);
  for (size_t index = 0; index < size; index++)
    atomic_store_explicit(&entry[SIGNATURE_WORD + index], signature[index], memory_order_release);
  atomic_store_explicit(&entry[VERSION_WORD], version + 2, memory_order_release);
}
