/* Reads a block of tables, which is a kernel, a function or a model. */
#include "validate.h"

#include <stdlib.h>
#include <string.h>

static drydock_status find_tables(const drydock_kernel *owner, uint32_t block_size, uint32_t table_count,
                                  const dd_table_field *fields, dd_table *found, uint32_t *counts) {
  uint64_t count;
  if (block_size < sizeof count) return dd_damaged_block(owner, "the tables are cut short");
  memcpy(&count, owner->block, sizeof count);
  if (count > DD_MAX_TABLES) return dd_damaged_block(owner, "there are too many tables");
  uint64_t used = sizeof count + count * sizeof(dd_table);
  if (used > block_size) return dd_damaged_block(owner, "the tables are cut short");
  const dd_table *tables = (const dd_table *)(const void *)(owner->block + sizeof count);
  for (const dd_table *table = tables; table < tables + count; table++) {
    /* Tables must be in order and must not overlap, since values are rewritten in place. */
    if (table->offset < used || table->offset % 8 || (uint64_t)table->offset + table->size > block_size)
      return dd_damaged_block(owner, "a table is misaligned or out of bounds");
    used = (uint64_t)table->offset + table->size;
    if (table->id < table_count) {
      if (found[table->id].offset) return dd_damaged_block(owner, "a table appears twice");
      if (table->size % fields[table->id].record_size) return dd_damaged_block(owner, "a table ends within a record");
      found[table->id] = *table;
      counts[table->id] = table->size / fields[table->id].record_size;
    } else if (table->flags & DD_REQUIRED && table->id != DD_INTEGER_LIMITS) {
      return dd_fail(DRYDOCK_ERROR_TOO_NEW, "%s in %s needs a Drydock that knows table %u. Upgrade it.", owner->name,
                     owner->bundle->label, table->id);
    }
  }
  return DRYDOCK_OK;
}

drydock_status dd_read_block(drydock_kernel *owner, int section, dd_piece piece, uint32_t table_count,
                             const dd_table_field *fields, dd_table *tables, uint32_t *counts, dd_validator *validate) {
  const char *what = section == DD_KERNELS ? "a kernel" : section == DD_MODELS ? "a model" : "a function";
  DD_TRY(dd_read_piece(owner->bundle, section, piece, what, &owner->block));
  DD_TRY(find_tables(owner, piece.size, table_count, fields, tables, counts));
  for (uint32_t id = 0; id < table_count; id++)
    memcpy((char *)owner + fields[id].field_offset, &(char *){owner->block + tables[id].offset}, sizeof(char *));
  for (int id = DD_STRINGS; id <= DD_ARGUMENTS; id++) owner->counts[id] = counts[id];
  uint32_t *item_counts = malloc(((size_t)counts[DD_VALUES] + 1) * sizeof *item_counts);
  if (!item_counts) return dd_out_of_memory();
  const char *fault = dd_validate_names(owner, item_counts);
  if (!fault) fault = validate(owner, item_counts);
  free(item_counts);
  return fault ? dd_damaged_block(owner, fault) : DRYDOCK_OK;
}

drydock_status dd_block_at(drydock_bundle *bundle, const dd_index *index, size_t position, const dd_block_type *type,
                           const drydock_kernel **owner) {
  DD_TRY(dd_check_index(bundle->label, index->noun, position, index->count));
  if ((*owner = atomic_load(&index->loaded[position]))) return DRYDOCK_OK;
  const dd_index_entry *entry = &index->entries[position];
  drydock_kernel *read = calloc(1, type->size), *earlier = NULL;
  if (!read) return dd_out_of_memory();
  read->bundle = bundle;
  read->name = index->strings + entry->name;
  read->id = index->strings + entry->id;
  read->position = (uint32_t)position;
  read->checksum = entry->tables.checksum;
  drydock_status status = type->read(read, entry->tables);
  /* If another thread has read the entry meanwhile, its copy is the one to keep. */
  if (status || !atomic_compare_exchange_strong(&index->loaded[position], &earlier, read))
    type->free(read), read = earlier;
  *owner = read;
  return status;
}
