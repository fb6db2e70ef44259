/* The directory of a block of tables, which is a kernel or a function. */
#include "bundle.h"

#include <stdlib.h>
#include <string.h>

drydock_status dd_damaged_block(const drydock_kernel *owner, const char *fault) {
  char buffer[512];
  dd_text text = dd_text_in(buffer, sizeof buffer);
  dd_append(&text, "in %.200s, %s", owner->name, fault);
  return dd_damaged(owner->bundle, buffer);
}

drydock_status dd_find_tables(const drydock_kernel *owner, uint32_t block_size, const uint32_t *record_sizes,
                              uint32_t known, dd_table *found, uint32_t *counts) {
  uint64_t count;
  if (block_size < sizeof count) return dd_damaged_block(owner, "the tables are cut short");
  memcpy(&count, owner->block, sizeof count);
  if (count > DD_MAX_TABLES) return dd_damaged_block(owner, "there are too many tables");
  uint64_t used = sizeof count + count * sizeof(dd_table);
  if (used > block_size) return dd_damaged_block(owner, "the tables are cut short");
  const dd_table *tables = (const dd_table *)(const void *)(owner->block + sizeof count);
  for (const dd_table *table = tables; table < tables + count; table++) {
    /* In order and apart, since values are rewritten in place. */
    if (table->offset < used || table->offset % 8 || (uint64_t)table->offset + table->size > block_size)
      return dd_damaged_block(owner, "a table is out of place");
    used = (uint64_t)table->offset + table->size;
    if (table->id < known) {
      if (found[table->id].offset) return dd_damaged_block(owner, "a table appears twice");
      if (table->size % record_sizes[table->id]) return dd_damaged_block(owner, "a table ends within a record");
      found[table->id] = *table;
      counts[table->id] = table->size / record_sizes[table->id];
    } else if (table->flags & DD_REQUIRED) {
      return dd_fail(DRYDOCK_ERROR_TOO_NEW, "%s in %s needs a Drydock that knows table %u. Upgrade it.", owner->name,
                     owner->bundle->label, table->id);
    }
  }
  return DRYDOCK_OK;
}

drydock_status dd_check_block(drydock_kernel *owner, dd_validator *validate) {
  uint32_t *item_counts = malloc(((size_t)owner->counts[DD_VALUES] + 1) * sizeof *item_counts);
  if (!item_counts) return dd_out_of_memory();
  const char *fault = validate(owner, item_counts);
  free(item_counts);
  return fault ? dd_damaged_block(owner, fault) : DRYDOCK_OK;
}
