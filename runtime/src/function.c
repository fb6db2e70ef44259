/* Finds functions by name, and reads their tables. */
#include "function.h"

#include <stdlib.h>
#include <string.h>

static const uint32_t function_record_sizes[DD_FUNCTION_TABLE_COUNT] = {
    [DD_STRINGS] = 1,
    [DD_VALUES] = sizeof(drydock_arg),
    [DD_ARGUMENTS] = sizeof(dd_argument),
    [DD_HEAD] = sizeof(dd_head),
    [DD_CALLEES] = sizeof(uint32_t),
    [DD_PLANS] = sizeof(dd_plan),
    [DD_DIMENSIONS] = sizeof(dd_dimension),
    [DD_PORTS] = sizeof(dd_port),
    [DD_REGIONS] = sizeof(dd_region),
    [DD_BOUNDS] = sizeof(dd_bound),
    [DD_OPERATIONS] = sizeof(dd_operation),
    [DD_LAUNCHES] = sizeof(dd_plan_launch),
    [DD_OPERANDS] = sizeof(dd_operand),
};

static void *function_table(const drydock_function *function, int id) {
  return function->face.block + function->tables[id].offset;
}

_Static_assert(offsetof(drydock_function, face) == 0, "a face is its function");
static const char *validate_by_face(drydock_kernel *face, uint32_t *item_counts) {
  return dd_validate_function((drydock_function *)face, item_counts);
}

static drydock_status check_function(drydock_function *function) {
  memcpy(function->face.counts, function->counts, DD_HEAD * sizeof *function->counts);
  function->face.strings = function_table(function, DD_STRINGS);
  function->face.values = function_table(function, DD_VALUES);
  function->face.arguments = function_table(function, DD_ARGUMENTS);
  function->head = function_table(function, DD_HEAD);
  function->callee_names = function_table(function, DD_CALLEES);
  function->plans = function_table(function, DD_PLANS);
  function->dimensions = function_table(function, DD_DIMENSIONS);
  function->ports = function_table(function, DD_PORTS);
  function->regions = function_table(function, DD_REGIONS);
  function->bounds = function_table(function, DD_BOUNDS);
  function->operations = function_table(function, DD_OPERATIONS);
  function->launches = function_table(function, DD_LAUNCHES);
  function->operands = function_table(function, DD_OPERANDS);
  return dd_check_block(&function->face, validate_by_face);
}

static drydock_status link_function(drydock_function *function) {
  function->has_one_target = true;
  for (const dd_plan *plan = function->plans; plan < function->plans + function->counts[DD_PLANS]; plan++) {
    function->face.backends |= 1u << plan->backend;
    function->has_one_target &= plan->target == function->plans->target;
  }
  function->callees = calloc((size_t)function->counts[DD_CALLEES] + 1, sizeof *function->callees);
  function->choices = calloc(DD_REMEMBERED_CHOICES, sizeof *function->choices);
  if (!function->callees || !function->choices) return dd_out_of_memory();
  for (uint32_t index = 0; index < function->counts[DD_CALLEES]; index++) {
    const char *name = function->face.strings + function->callee_names[index];
    uint32_t position; /* never by a scan, which for every callee could take hours */
    if (!dd_bisect_kernels(function->face.bundle, name, &position))
      return dd_damaged_block(&function->face, "a kernel that it launches is missing");
    DD_TRY(drydock_kernel_at(function->face.bundle, position, &function->callees[index]));
  }
  return DRYDOCK_OK;
}

void dd_free_function(drydock_function *function) {
  if (!function) return;
  free(function->choices);
  free(function->callees);
  free(function->face.block);
  free(function);
}

static drydock_status read_function(drydock_bundle *bundle, const dd_index_entry *entry, drydock_function **out) {
  drydock_function *function = calloc(1, sizeof *function);
  if (!function) return dd_out_of_memory();
  function->face.bundle = bundle;
  function->face.name = bundle->function_index.strings + entry->name;
  drydock_status status = dd_read_piece(bundle, DD_FUNCTIONS, entry->tables, "a function", &function->face.block);
  if (!status)
    status = dd_find_tables(&function->face, entry->tables.size, function_record_sizes, DD_FUNCTION_TABLE_COUNT,
                            function->tables, function->counts);
  if (!status) status = check_function(function);
  if (!status) status = link_function(function);
  if (status) dd_free_function(function);
  else *out = function;
  return status;
}

size_t drydock_function_count(const drydock_bundle *bundle) { return bundle ? bundle->function_index.count : 0; }

drydock_status drydock_function_at(drydock_bundle *bundle, size_t index, const drydock_function **function) {
  if (function) *function = NULL;
  if (!bundle || !function) return dd_fail(DRYDOCK_ERROR_USAGE, "drydock_function_at was given a null pointer");
  if (index >= bundle->function_index.count)
    return dd_fail(DRYDOCK_ERROR_USAGE, "%s has no function %zu; it has %u", bundle->label, index,
                   bundle->function_index.count);
  drydock_function *loaded = atomic_load(&bundle->functions[index]);
  if (!loaded) {
    drydock_function *read = NULL;
    DD_TRY(read_function(bundle, &bundle->function_index.entries[index], &read));
    if (atomic_compare_exchange_strong(&bundle->functions[index], &loaded, read)) loaded = read;
    else dd_free_function(read);
  }
  *function = loaded;
  return DRYDOCK_OK;
}

drydock_status drydock_find_function(drydock_bundle *bundle, const char *name, const drydock_function **function) {
  if (function) *function = NULL;
  if (!bundle || !name || !function)
    return dd_fail(DRYDOCK_ERROR_USAGE, "drydock_find_function was given a null pointer");
  const dd_index *index = &bundle->function_index;
  for (uint32_t at = 0; at < index->count; at++) {
    if (!strcmp(index->strings + index->entries[at].name, name)) return drydock_function_at(bundle, at, function);
  }
  return dd_no_such(bundle, index, "function", name, " Declare it in the script with drydock.function.");
}

drydock_status drydock_describe_function(const drydock_function *function, drydock_function_info *info) {
  if (!function || !info) return dd_fail(DRYDOCK_ERROR_USAGE, "drydock_describe_function was given a null pointer");
  *info = (drydock_function_info){function->face.name, function->head->input_count, function->head->output_count, {0}};
  return DRYDOCK_OK;
}
