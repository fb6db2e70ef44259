/* Finds kernels and functions by name. */
#include "bundle.h"

#include <string.h>

/* `wanted` is "name", or "name@id" with any prefix of the id. */
static bool matches_name(const drydock_bundle *bundle, const dd_index_entry *entry, const char *wanted) {
  size_t name_size = strcspn(wanted, "@");
  const char *name = bundle->index.strings + entry->name, *id = wanted + name_size + (wanted[name_size] == '@');
  return !strncmp(name, wanted, name_size) && !name[name_size] &&
         !strncmp(bundle->index.strings + entry->id, id, strlen(id));
}

bool dd_is_plan_kernel(const char *name) { return !strncmp(name, "drydock_", strlen("drydock_")); }

static DD_COLD drydock_status not_found(const drydock_bundle *bundle, const dd_index *index, const char *name,
                                        const char *if_empty) {
  dd_text text = dd_error_text();
  dd_suggestion suggestion = {name, NULL, 0};
  for (uint32_t at = 0; at < index->count; at++)
    dd_consider_spelling(&suggestion, index->strings + index->entries[at].name);
  dd_append(&text, "%s has no %s %s.", bundle->label, index->noun, name);
  dd_append_suggestion(&text, &suggestion);
  if (!index->count) dd_append(&text, "%s", if_empty);
  bool has_plans = index == &bundle->index && bundle->function_index.count;
  for (uint32_t at = 0, listed = 0; at < index->count; at++) {
    const char *known = index->strings + index->entries[at].name;
    if (!has_plans || !dd_is_plan_kernel(known)) dd_append(&text, "%s%s", listed++ ? ", " : " It has: ", known);
  }
  return DRYDOCK_ERROR_NOT_FOUND;
}

static DD_COLD drydock_status several_kernels(const drydock_bundle *bundle, const char *name) {
  dd_text text = dd_error_text();
  dd_append(&text, "%s has several kernels named %s. Ask for one of:", bundle->label, name);
  for (const dd_index_entry *entry = bundle->index.entries; entry < bundle->index.entries + bundle->index.count;
       entry++) {
    if (matches_name(bundle, entry, name))
      dd_append(&text, "\n  %s@%.8s (%s)", bundle->index.strings + entry->name, bundle->index.strings + entry->id,
                bundle->index.strings + entry->origin);
  }
  return DRYDOCK_ERROR_NOT_FOUND;
}

/* Returns the first entry that does not sort before the wanted name and id. */
static uint32_t lower_bound(const dd_index *index, const char *wanted) {
  size_t name_size = strcspn(wanted, "@");
  const char *id = wanted + name_size + (wanted[name_size] == '@');
  uint32_t low = 0, high = index->count;
  while (low < high) {
    uint32_t middle = low + (high - low) / 2;
    const char *name = index->strings + index->entries[middle].name;
    int order = strncmp(name, wanted, name_size);
    if (!order && !name[name_size]) order = strcmp(index->strings + index->entries[middle].id, id);
    if (order < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

bool dd_bisect_kernels(const drydock_bundle *bundle, const char *name, uint32_t *position) {
  const dd_index *index = &bundle->index;
  uint32_t at = *position = lower_bound(index, name);
  return at < index->count && matches_name(bundle, &index->entries[at], name) &&
         (at + 1 == index->count || !matches_name(bundle, &index->entries[at + 1], name));
}

/* Nothing checks that the index is sorted, so a linear search follows when bisection fails. */
drydock_status dd_find_kernel_entry(const drydock_bundle *bundle, const char *name, uint32_t *position) {
  const dd_index *index = &bundle->index;
  uint32_t matches = dd_bisect_kernels(bundle, name, position);
  for (uint32_t at = matches ? index->count : 0; at < index->count; at++) {
    if (matches_name(bundle, &index->entries[at], name)) *position = at, matches++;
  }
  if (matches == 1) return DRYDOCK_OK;
  return matches ? several_kernels(bundle, name) : not_found(bundle, index, name, "");
}

drydock_status dd_find_function_entry(const drydock_bundle *bundle, const char *name, uint32_t *position) {
  const dd_index *index = &bundle->function_index;
  for (*position = 0; *position < index->count; ++*position) {
    if (!strcmp(index->strings + index->entries[*position].name, name)) return DRYDOCK_OK;
  }
  return not_found(bundle, index, name, " Declare it in the script with drydock.function.");
}
