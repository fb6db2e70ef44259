/* Hands out a bundle's parts as the file has them, once they have been checked. */
#include "../launch/call/tuning_options.h"
#include "../plan/function.h"
#include "drydock_tools.h"

#include <stdlib.h>

const drydock_option *drydock_constants(void) {
#define NUMBER(constant)                                      \
  {                                                           \
    #constant, { .kind = DRYDOCK_INT, .as.i = DD_##constant } \
  }
  static const drydock_option constants[] = {
      {"TUNING_OPTIONS", {.kind = DRYDOCK_STRING, .as.text = DD_TUNING_OPTIONS, .size = sizeof DD_TUNING_OPTIONS - 1}},
      NUMBER(FORMAT),
      NUMBER(MAX_KERNELS),
      NUMBER(MAX_VARIANTS),
      NUMBER(MAX_ARGUMENTS),
      NUMBER(MAX_GUARDS),
      NUMBER(MAX_PARAMS),
      NUMBER(MAX_DESCRIPTORS),
      NUMBER(MAX_OPTIONS),
      NUMBER(MAX_NESTING),
      NUMBER(MAX_VALUE_ITEMS),
      NUMBER(MAX_PIECE_BYTES),
      NUMBER(MAX_FUNCTIONS),
      NUMBER(MAX_IO_SPECS),
      NUMBER(MAX_DIMENSIONS),
      NUMBER(MAX_REGIONS),
      NUMBER(MAX_REGISTERS),
      NUMBER(MAX_LAUNCHES),
      NUMBER(MAX_TENSORS),
      NUMBER(MAX_TENSOR_BYTES),
      NUMBER(MAX_MODEL_REGISTERS),
      NUMBER(MAX_MODEL_LAUNCHES),
      {NULL, {0}}};
  return constants;
}

static drydock_status find_list(const drydock_bundle *bundle, uint32_t list, size_t position, const dd_index **index) {
  if (list > DRYDOCK_MODELS) return dd_fail(DRYDOCK_ERROR_USAGE, "a bundle has no list %u", list);
  *index = (const dd_index *[]){&bundle->index, &bundle->function_index, &bundle->model_index}[list];
  return dd_check_index(bundle->label, (*index)->noun, position, (*index)->count);
}

drydock_status drydock_entry_at(const drydock_bundle *bundle, uint32_t list, size_t position, drydock_entry *entry) {
  DD_REQUIRE_POINTERS(bundle && entry);
  const dd_index *index;
  DD_TRY(find_list(bundle, list, position, &index));
  const dd_index_entry *found = &index->entries[position];
  *entry = (drydock_entry){index->strings + found->name, index->strings + found->id, index->strings + found->origin};
  return DRYDOCK_OK;
}

typedef struct {
  int section, count;
  const dd_table *tables;
} block_layout;

static drydock_status validate_block(drydock_bundle *bundle, uint32_t list, size_t position, block_layout *layout) {
  if (list == DRYDOCK_KERNELS) {
    const drydock_kernel *kernel;
    DD_TRY(drydock_kernel_at(bundle, position, &kernel));
    *layout = (block_layout){DD_KERNELS, DD_TABLE_COUNT, kernel->tables};
  } else if (list == DRYDOCK_FUNCTIONS) {
    const drydock_function *function;
    DD_TRY(drydock_function_at(bundle, position, &function));
    *layout = (block_layout){DD_FUNCTIONS, DD_FUNCTION_TABLE_COUNT, function->tables};
  } else {
    const drydock_model *model;
    DD_TRY(drydock_model_at(bundle, position, &model));
    *layout = (block_layout){DD_MODELS, DD_MODEL_TABLE_COUNT, model->tables};
  }
  return DRYDOCK_OK;
}

/* The block is read anew, because loading turned the values' offsets into pointers. */
drydock_status drydock_read_tables(drydock_bundle *bundle, uint32_t list, size_t position, drydock_reader *reader,
                                   void *user) {
  DD_REQUIRE_POINTERS(bundle && reader);
  const dd_index *index;
  block_layout layout;
  char *block;
  DD_TRY(find_list(bundle, list, position, &index));
  DD_TRY(validate_block(bundle, list, position, &layout));
  DD_TRY(dd_read_piece(bundle, layout.section, index->entries[position].tables, "a block of tables", &block));
  for (int id = 0; id < layout.count; id++) reader(user, block + layout.tables[id].offset, layout.tables[id].size);
  free(block);
  return DRYDOCK_OK;
}

drydock_status drydock_read_piece(const drydock_bundle *bundle, const char *section, uint64_t offset, uint32_t size,
                                  uint32_t checksum, drydock_reader *reader, void *user) {
  static const struct {
    const char *name, *what;
    int section;
  } kinds[] = {{"binaries", "a binary", DD_BINARIES},
               {"stages", "a stage", DD_STAGES},
               {"patterns", "a model's constant", DD_PATTERNS}};
  DD_REQUIRE_POINTERS(bundle && section && reader);
  for (size_t kind = 0; kind < sizeof kinds / sizeof *kinds; kind++) {
    if (strcmp(section, kinds[kind].name)) continue;
    char *data;
    DD_TRY(dd_read_piece(bundle, kinds[kind].section, (dd_piece){offset, size, checksum}, kinds[kind].what, &data));
    reader(user, data, size);
    free(data);
    return DRYDOCK_OK;
  }
  return dd_fail(DRYDOCK_ERROR_USAGE, "%s is no section of pieces; those are binaries, stages and patterns", section);
}

drydock_status drydock_read_notes(const drydock_bundle *bundle, drydock_reader *reader, void *user) {
  DD_REQUIRE_POINTERS(bundle && reader);
  char *data;
  DD_TRY(dd_read_section(bundle, DD_NOTES, &data));
  reader(user, data, bundle->sections[DD_NOTES].size);
  free(data);
  return DRYDOCK_OK;
}

int drydock_bundle_file(const drydock_bundle *bundle) { return bundle ? bundle->file : -1; }
