/* Remembers the module that each launch ended in, so that a like call goes straight to it.
 *
 * A call's signature holds all that placing it and choosing for it can see: its context, flags and options, and of each
 * argument the kind, dtype and memory, and either the value or all that the kernel's guards ask of the value.
 * Signatures are compared in full, so a shortcut is taken only where the long way gave that very verdict. */
#include "call.h"

#include <stdlib.h>
#include <string.h>

enum {
  HINT = 16,       /* the one divisor that Triton specialises on */
  CLASS_BIT = 40,  /* what is seen of a value lies above a well-formed argument's kind, memory, device and type */
  TEXT_WORDS = 32, /* of all strings together */
  SPARE_WORDS = 16 /* in an entry, for strings and options */
};

/* A signature's first words. Its size is in the very first, so a comparison that gets past that stays in the entry. */
enum { SHAPE_WORD, CONTEXT_WORD, PAGES_WORD, OPTIONS_WORD, FIXED_WORDS };
enum { MOST_WORDS = FIXED_WORDS + 2 * (DD_MAX_SHORTCUT_ARGUMENTS + DD_MAX_OPTIONS) + TEXT_WORDS };

/* An entry. Its version is odd while it is being written, and a reader trusts only what one even version covers. */
enum { VERSION_WORD, MODULE_WORD, SIGNATURE_WORD };

#define NO_PAGES UINT64_MAX

static bool sees_only_hints(const dd_guard *guard) { return guard->divisor == 1 || guard->divisor == HINT; }

/* False if a pointer's guard sees more than a signature holds. */
static bool find_values_that_matter(drydock_kernel *kernel) {
  bool *by_value = kernel->shortcuts.by_value;
  memcpy(by_value, kernel->value_matters, kernel->counts[DD_ARGUMENTS]);
  for (const drydock_variant *variant = kernel->variants; variant < kernel->variants + kernel->counts[DD_VARIANTS];
       variant++) {
    const dd_guard *guard = dd_guards_of(variant);
    for (size_t index = 0; index < kernel->counts[DD_ARGUMENTS]; index++, guard += guard->span) {
      if (guard->kind == DD_IS_POINTER && !sees_only_hints(guard)) return false;
      if (guard->kind == DD_IS_INTEGER)
        by_value[index] |= !sees_only_hints(guard) || (guard->dtype != DRYDOCK_I32 && guard->dtype != DRYDOCK_I64);
    }
  }
  return true;
}

/* Without memory for them, launches take the long way. */
void dd_start_shortcuts(drydock_kernel *kernel, int backend) {
  enum { LEAST_BITS = 6, TUNED_BITS = 9, MOST_BITS = 12 };
  dd_shortcuts *table = &kernel->shortcuts;
  if (atomic_load(&table->entries) || !find_values_that_matter(kernel)) return;
  size_t words = SIGNATURE_WORD + FIXED_WORDS + SPARE_WORDS;
  for (size_t index = 0; index < kernel->counts[DD_ARGUMENTS]; index++) words += 1u + table->by_value[index];
  int bits = kernel->counts[DD_WINS] ? TUNED_BITS : LEAST_BITS; /* a tuned kernel tells every size apart */
  while (bits < MOST_BITS && 1u << bits < 4 * kernel->counts[DD_VARIANTS]) bits++;
  table->identify_context = *dd_driver_of(backend)->identify_context;
  table->device_pages = dd_device_pages();
  table->entry_words = (uint16_t)words;
  table->hash_shift = (uint8_t)(64 - bits);
  table->backend = (uint8_t)backend;
  atomic_store(&table->entries, calloc(words << bits, sizeof(uint64_t)));
}

static inline uint64_t head_of(const drydock_arg *arg) {
  uint64_t head;
  memcpy(&head, arg, sizeof head);
  return head;
}

/* What follows the head of an argument that goes by value. Returns the next word, or NULL if it has no signature. */
static __attribute__((noinline)) uint64_t *sign_value(const drydock_arg *arg, uint64_t *word, size_t *text_words) {
  if (arg->kind <= DRYDOCK_NONE) return word;
  if (arg->kind <= DRYDOCK_FLOAT) return *word = arg->as.u, word + 1;
  if (arg->kind > DRYDOCK_SYMBOL || !arg->as.text || arg->size / 8 >= *text_words) return NULL;
  size_t count = arg->size / 8 + 1;
  *text_words -= count;
  word[0] = arg->size;
  word[count] = 0;
  memcpy(word + 1, arg->as.text, arg->size);
  return word + 1 + count;
}

/* Returns the signature's size, or 0 if the call has none. Where its pointers are left to the runtime to find, they
 * must all be in pages that are remembered on one device, and PAGES_WORD says which. */
static inline __attribute__((always_inline)) size_t sign(const dd_call *call, uintptr_t options_name, uint64_t context,
                                                         uint64_t *signature) {
  const dd_shortcuts *table = &call->kernel->shortcuts;
  const _Atomic uint64_t *pages = table->device_pages;
  const bool *by_value = table->by_value;
  uint64_t *word = signature + FIXED_WORDS, heads = 0, in_any_page = 0, in_every_page = NO_PAGES;
  size_t text_words = TEXT_WORDS, count = call->arg_count;
  if (count > DD_MAX_SHORTCUT_ARGUMENTS) return 0;
  for (const drydock_arg *arg = call->args; count; count--, arg++, by_value++) {
    uint64_t head = head_of(arg), value = arg->as.u, is_hinted = value % HINT == 0;
    heads |= head;
    if (arg->kind == DRYDOCK_POINTER) {
      if (arg->memory < DRYDOCK_MEMORY_CUDA) {
        if (arg->memory == DRYDOCK_MEMORY_HOST) return 0;
        uint64_t page = value >> DD_PAGE_BITS;
        uint64_t place =
            atomic_load_explicit(&pages[page % DD_REMEMBERED_PAGES], memory_order_relaxed) ^ dd_page_entry(page, 0, -1);
        in_any_page |= place;
        in_every_page &= place;
      }
      *word++ = head | (is_hinted + 2 * (uint64_t)(arg->size - 1 < INT32_MAX)) << CLASS_BIT;
    } else if (arg->kind == DRYDOCK_INT) {
      if (*by_value) *word++ = head, *word++ = value;
      else
        *word++ = head | (is_hinted + 2 * (uint64_t)(value == 1) + 4 * (uint64_t)(arg->as.i == (int32_t)value))
                             << CLASS_BIT;
    } else {
      *word++ = head;
      if ((arg->kind != DRYDOCK_FLOAT || *by_value) && !(word = sign_value(arg, word, &text_words))) return 0;
    }
  }
  if (heads >> CLASS_BIT || in_any_page & ~in_every_page) return 0;
  for (uint64_t given = options_name ? 0 : call->given_options; given; given &= given - 1) {
    const drydock_arg *option = call->options[__builtin_ctzll(given)];
    *word++ = head_of(option);
    if (!(word = sign_value(option, word, &text_words))) return 0;
  }
  size_t size = (size_t)(word - signature);
  signature[SHAPE_WORD] = size | call->arg_count << 16 | (uint64_t)!options_name << 32 | call->settings->flags << 33;
  signature[CONTEXT_WORD] = context;
  signature[PAGES_WORD] = in_every_page;
  signature[OPTIONS_WORD] = options_name ? options_name : call->given_options;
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

DD_HOT const dd_module *dd_find_shortcut(const dd_call *call, uintptr_t options_name, const dd_context *context,
                                         int backend) {
  const dd_shortcuts *table = &call->kernel->shortcuts;
  const _Atomic uint64_t *entries = atomic_load_explicit(&table->entries, memory_order_acquire);
  if (!entries) return NULL;
  unsigned long long id = context ? context->id : 0;
  if (context ? backend != table->backend : table->identify_context(NULL, &id)) return NULL;
  uint64_t signature[MOST_WORDS];
  size_t size = sign(call, options_name, id, signature);
  if (!size) return NULL;
  size_t number = entry_number(table, signature, size);
  const dd_module *module = NULL;
  for (size_t way = 0; way < 2 && !module; way++)
    module = module_under(entries + (number ^ way) * table->entry_words, signature, size);
  return module;
}

void dd_keep_shortcut(const dd_call *call, uintptr_t options_name, const dd_module *module) {
  const dd_shortcuts *table = &call->kernel->shortcuts;
  _Atomic uint64_t *entries = atomic_load_explicit(&table->entries, memory_order_acquire);
  if (!entries || module->variant->record->backend != table->backend) return;
  uint64_t signature[MOST_WORDS];
  size_t size = sign(call, options_name, module->context.id, signature);
  if (!size || SIGNATURE_WORD + size > table->entry_words) return;
  /* Other pages than the device's own were forgiven, or asked about anew. */
  uint64_t pages = signature[PAGES_WORD];
  if (pages != NO_PAGES && pages != dd_page_entry(0, table->backend, module->context.device)) return;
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
