/* Reads one kernel's tables. */
#include "driver.h"

#include <stdlib.h>
#include <string.h>

static const uint32_t kernel_record_sizes[DD_TABLE_COUNT] = {1,
                                                             sizeof(drydock_arg),
                                                             sizeof(dd_argument),
                                                             sizeof(uint32_t),
                                                             sizeof(dd_guard),
                                                             sizeof(dd_param),
                                                             sizeof(dd_map),
                                                             sizeof(dd_variant),
                                                             sizeof(dd_win)};

static void *table_of(const drydock_kernel *kernel, int id) { return kernel->block + kernel->tables[id].offset; }

static drydock_status check_tables(drydock_kernel *kernel) {
  kernel->strings = table_of(kernel, DD_STRINGS);
  kernel->values = table_of(kernel, DD_VALUES);
  kernel->arguments = table_of(kernel, DD_ARGUMENTS);
  kernel->options = table_of(kernel, DD_OPTIONS);
  kernel->guards = table_of(kernel, DD_GUARDS);
  kernel->params = table_of(kernel, DD_PARAMS);
  kernel->maps = table_of(kernel, DD_MAPS);
  kernel->wins = table_of(kernel, DD_WINS);
  return dd_check_block(kernel, dd_validate_kernel);
}

static bool starts_group(const dd_variant *records, uint32_t index) {
  if (!index) return true;
  const dd_variant *record = &records[index], *previous = record - 1;
  return record->target != previous->target || record->backend != previous->backend ||
         record->capability != previous->capability || (record->flags ^ previous->flags) & DD_ARCH_SPECIFIC;
}

static bool is_fallback(const char *tier) { return !strcmp(tier, "aligned") || !strcmp(tier, "general"); }

static drydock_status group_variants(drydock_kernel *kernel) {
  const dd_variant *records = table_of(kernel, DD_VARIANTS);
  uint32_t count = kernel->counts[DD_VARIANTS], group_count = 0;
  for (uint32_t index = 0; index < count; index++) group_count += starts_group(records, index);
  kernel->variants = calloc(count, sizeof *kernel->variants);
  kernel->groups = calloc(group_count, sizeof *kernel->groups);
  if (!kernel->variants || !kernel->groups) return dd_out_of_memory();
  dd_map_pages_now(kernel->variants, count * sizeof *kernel->variants);
  const dd_win *win = kernel->wins;
  for (uint32_t index = 0; index < count; index++) {
    drydock_variant *variant = &kernel->variants[index];
    variant->record = &records[index];
    variant->kernel = kernel;
    bool is_same_tier = index && records[index - 1].tier == records[index].tier;
    variant->is_fallback = is_same_tier ? variant[-1].is_fallback : is_fallback(kernel->strings + records[index].tier);
    for (variant->wins = win; win < kernel->wins + kernel->counts[DD_WINS] && win->variant == index; win++)
      variant->win_count++;
    if (starts_group(records, index))
      kernel->groups[kernel->group_count++] =
          (dd_group){kernel->strings + variant->record->target, variant->record, variant, 0};
    kernel->groups[kernel->group_count - 1].count++;
    kernel->backends |= 1u << variant->record->backend;
  }
  return DRYDOCK_OK;
}

drydock_status dd_read_kernel(drydock_bundle *bundle, const dd_index_entry *entry, drydock_kernel **out) {
  drydock_kernel *kernel = calloc(1, sizeof *kernel);
  if (!kernel) return dd_out_of_memory();
  kernel->bundle = bundle;
  kernel->checksum = entry->tables.checksum;
  kernel->name = bundle->index.strings + entry->name;
  kernel->id = bundle->index.strings + entry->id;
  drydock_status status = dd_read_piece(bundle, DD_KERNELS, entry->tables, "a kernel", &kernel->block);
  if (!status)
    status =
        dd_find_tables(kernel, entry->tables.size, kernel_record_sizes, DD_TABLE_COUNT, kernel->tables, kernel->counts);
  if (!status) status = check_tables(kernel);
  if (!status) status = group_variants(kernel);
  if (!status) status = dd_prepare_memo(kernel);
  if (status) dd_free_kernel(kernel, false);
  else *out = kernel;
  return status;
}

void dd_free_kernel(drydock_kernel *kernel, bool unload) {
  if (!kernel) return;
  for (uint32_t index = 0; kernel->variants && index < kernel->counts[DD_VARIANTS]; index++)
    dd_free_modules(&kernel->variants[index], unload);
  free(kernel->variants);
  free(kernel->memo);
  free(kernel->shortcuts.entries);
  free(kernel->groups);
  free(kernel->block);
  free(kernel);
}
