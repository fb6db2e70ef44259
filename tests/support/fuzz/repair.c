/* Makes the checksums of any bytes right, innermost first, so that the checks behind them run. */
#include "target.h"

typedef struct {
  uint8_t *data;
  uint64_t size;
} span;

static span part(span whole, uint64_t offset, uint64_t size) {
  return offset <= whole.size && size <= whole.size - offset ? (span){whole.data + offset, size}
                                                             : (span){whole.data, 0};
}

/* Records may lie anywhere, so they are copied. */
static bool load(span whole, uint64_t offset, void *record, size_t size) {
  span found = part(whole, offset, size);
  if (found.size) memcpy(record, found.data, size);
  return found.size;
}

static uint32_t checksum_of(span bytes) { return dd_checksum(bytes.data, bytes.size); }

static void repair_piece(dd_piece *piece, span section) {
  piece->checksum = checksum_of(part(section, piece->offset, piece->size));
}

static void repair_variants(span block, span binaries, span stages) {
  uint64_t count = 0;
  dd_table table;
  dd_variant variant;
  load(block, 0, &count, sizeof count);
  for (uint64_t id = 0; id < count && load(block, 8 + id * sizeof table, &table, sizeof table); id++) {
    span rows = part(block, table.offset, table.id == DD_VARIANTS ? table.size : 0);
    for (uint64_t at = 0; load(rows, at, &variant, sizeof variant); at += sizeof variant) {
      repair_piece(&variant.binary, binaries);
      repair_piece(&variant.ptx, binaries);
      repair_piece(&variant.details, stages);
      memcpy(rows.data + at, &variant, sizeof variant);
    }
  }
}

static void repair_tensors(span block, span patterns) {
  uint64_t count = 0;
  dd_table table;
  dd_model_tensor tensor;
  load(block, 0, &count, sizeof count);
  for (uint64_t id = 0; id < count && load(block, 8 + id * sizeof table, &table, sizeof table); id++) {
    span rows = part(block, table.offset, table.id == DD_TENSORS ? table.size : 0);
    for (uint64_t at = 0; load(rows, at, &tensor, sizeof tensor); at += sizeof tensor) {
      repair_piece(&tensor.pattern, patterns);
      memcpy(rows.data + at, &tensor, sizeof tensor);
    }
  }
}

static span section_named(span file, span table, const char *name) {
  dd_section section;
  for (uint64_t at = 0; load(table, at, &section, sizeof section); at += sizeof section) {
    if (!strncmp(section.name, name, sizeof section.name)) return part(file, section.offset, section.size);
  }
  return part(file, 0, 0);
}

static void repair_index(span file, span table, const char *name, const char *blocks_name) {
  span index = section_named(file, table, name), blocks = section_named(file, table, blocks_name);
  uint64_t count = 0;
  dd_index_entry entry;
  load(index, 0, &count, sizeof count);
  for (uint64_t at = 8; count-- && load(index, at, &entry, sizeof entry); at += sizeof entry) {
    if (!strcmp(blocks_name, "kernels"))
      repair_variants(part(blocks, entry.tables.offset, entry.tables.size), section_named(file, table, "binaries"),
                      section_named(file, table, "stages"));
    if (!strcmp(blocks_name, "models"))
      repair_tensors(part(blocks, entry.tables.offset, entry.tables.size), section_named(file, table, "patterns"));
    repair_piece(&entry.tables, blocks);
    memcpy(index.data + at, &entry, sizeof entry);
  }
}

void repair_checksums(uint8_t *data, size_t size) {
  span file = {data, size};
  dd_header header;
  dd_section section;
  if (!load(file, 0, &header, sizeof header)) return;
  span table = part(file, sizeof header, header.section_count * sizeof section);
  repair_index(file, table, "index", "kernels");
  repair_index(file, table, "function index", "functions");
  repair_index(file, table, "model index", "models");
  for (uint64_t at = 0; load(table, at, &section, sizeof section); at += sizeof section) {
    if (section.checksum) section.checksum = checksum_of(part(file, section.offset, section.size));
    memcpy(table.data + at, &section, sizeof section);
  }
  header.file_size = size;
  header.sections_checksum = checksum_of(table);
  header.checksum = dd_checksum(&header, offsetof(dd_header, checksum));
  memcpy(data, &header, sizeof header);
}
