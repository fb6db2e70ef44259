/* Makes a graph of a call, and updates that graph for later calls with other addresses and floats. */
#include "instance.h"

#include <stdlib.h>
#include <string.h>

static uint32_t given_memory_count(const dd_function_call *call) {
  return call->function->head->input_count + call->function->head->output_count;
}

static uint32_t register_count(const dd_function_call *call) {
  return call->plan->dimensions.count + call->region->operations.count;
}

static bool reads_registers(const dd_operand *operand) {
  return operand->kind != DRYDOCK_OMITTED && operand->kind != DRYDOCK_TUPLE && operand->kind != DRYDOCK_DESCRIPTOR;
}

/* Marks the registers that come from a float or an address. The key fixes the others. */
static void find_varying_registers(const dd_function_call *call, bool *varies) {
  const dd_dimension *dimensions = call->function->dimensions + call->plan->dimensions.first;
  const dd_operation *operation = call->function->operations + call->region->operations.first;
  uint32_t index = 0;
  for (; index < call->plan->dimensions.count; index++)
    varies[index] = call->inputs[dimensions[index].input].kind == DRYDOCK_FLOAT;
  for (; index < register_count(call); index++, operation++) {
    varies[index] = operation->opcode == DD_ADDRESS ||
                    (operation->opcode != DD_CONSTANT && (varies[operation->left] || varies[operation->right]));
  }
}

/* A launch with an empty grid has no node, so no update could bring it back. */
static bool any_grid_varies(const dd_function_call *call, const bool *varies) {
  const dd_plan_launch *launch = call->function->launches + call->region->launches.first;
  for (const dd_plan_launch *end = launch + call->region->launches.count; launch < end; launch++) {
    if (varies[launch->grid[0]] || varies[launch->grid[1]] || varies[launch->grid[2]]) return true;
  }
  return false;
}

static bool launch_varies(const dd_function_call *call, const dd_plan_launch *launch, const bool *varies) {
  const dd_operand *operand = call->function->operands + launch->operands.first;
  for (const dd_operand *end = operand + launch->operands.count; operand < end; operand++) {
    if (reads_registers(operand) && varies[operand->value]) return true;
    if (operand->kind == DRYDOCK_POINTER && (operand->memory < given_memory_count(call) || varies[operand->size]))
      return true;
  }
  return false;
}

static bool launch_has_changed(const dd_recording *recording, const dd_function_call *call,
                               const dd_plan_launch *launch) {
  const dd_operand *operand = call->function->operands + launch->operands.first;
  for (const dd_operand *end = operand + launch->operands.count; operand < end; operand++) {
    if (reads_registers(operand) && recording->registers[operand->value] != call->registers[operand->value])
      return true;
    if (operand->kind != DRYDOCK_POINTER) continue;
    if (recording->registers[operand->size] != call->registers[operand->size]) return true;
    if (operand->memory < given_memory_count(call) &&
        recording->addresses[operand->memory] != call->memories[operand->memory].as.u)
      return true;
  }
  return false;
}

static void remember_values(dd_recording *recording, const dd_function_call *call) {
  memcpy(recording->registers, call->registers, register_count(call) * sizeof *call->registers);
  for (uint32_t index = 0; index < given_memory_count(call); index++)
    recording->addresses[index] = call->memories[index].as.u;
  recording->is_stale = false;
}

/* CUDA does not promise that an updated node stays cooperative, or keeps its cluster. A dependent launch is an edge of
 * the graph, which no update touches. */
static bool can_update(const dd_node *node) {
  const dd_variant *record = node->module->variant->record;
  return !(record->flags & DRYDOCK_COOPERATIVE) && (record->cluster[0] | record->cluster[1] | record->cluster[2]) == 1;
}

typedef struct {
  const dd_device_context *gpu;
  const dd_recording *recording;
  dd_node *node;
} node_change;

/* Updates the node, or appends it if the graph is still being made. The variant is selected as for a direct launch, so
 * a node never runs on arguments that it was not built for. */
static drydock_status pack_node(void *user, const dd_call *call, drydock_grid grid) {
  const node_change *change = user;
  const dd_driver *driver = change->gpu->driver;
  const dd_recording *recording = change->recording;
  dd_node *node = change->node;
  dd_selection selection;
  dd_packed packed;
  DD_TRY(dd_select(call, change->gpu, &selection));
  if (selection.variant != node->module->variant) return DRYDOCK_ERROR_REFUSED;
  DD_TRY(dd_pack(&selection, change->gpu, &packed));
  packed.scratch = node->scratch;
  return recording->executable
             ? driver->update_node(recording->executable, node->node, node->module, &grid, packed.params)
             : driver->append_node(recording->graph, &node->node, node->module, &grid, packed.params);
}

static void build_graph(const drydock_instance *instance, const dd_function_call *call, uint32_t count,
                        const bool *varies, dd_recording *recording) {
  void *handle;
  if (instance->driver->create_graph(&handle)) return;
  recording->graph = handle;
  dd_node node = {0};
  uint64_t scratch_end = 0;
  for (const dd_prepared_launch *prepared = instance->prepared; prepared < instance->prepared + count; prepared++) {
    node = (dd_node){prepared->launch, prepared->module, node.node,
                     dd_next_scratch(instance, call, prepared, &scratch_end)};
    if (dd_with_launch(call, node.launch, pack_node, &(node_change){&call->gpu, recording, &node})) return;
    if (launch_varies(call, node.launch, varies)) recording->varying[recording->varying_count++] = node;
  }
  if (!instance->driver->instantiate(recording->graph, &handle)) recording->executable = handle;
}

/* The capture mode is relaxed, so that no other capture is spoilt. */
static void record_with(drydock_instance *instance, const dd_function_call *call, uint32_t count, bool *varies,
                        dd_recording *recording) {
  find_varying_registers(call, varies);
  if (any_grid_varies(call, varies)) return;
  size_t varying_count = 0;
  for (uint32_t index = 0; index < count; index++)
    varying_count += launch_varies(call, instance->prepared[index].launch, varies);
  recording->varying = calloc(varying_count + 1, sizeof *recording->varying);
  recording->registers = calloc((size_t)register_count(call) + 1, sizeof *recording->registers);
  recording->addresses = calloc((size_t)given_memory_count(call) + 1, sizeof *recording->addresses);
  int mode;
  if (!recording->varying || !recording->registers || !recording->addresses ||
      instance->driver->relax_capture_mode(&mode))
    return;
  remember_values(recording, call);
  build_graph(instance, call, count, varies, recording);
  if (recording->executable) dd_plan_staging(instance, call, varies, recording);
  instance->driver->restore_capture_mode(mode);
}

void dd_record(drydock_instance *instance, const dd_function_call *call, uint32_t count, dd_recording *recording) {
  bool *varies = malloc((size_t)register_count(call) + 1);
  if (varies) record_with(instance, call, count, varies, recording);
  free(varies);
  if (!recording->executable) dd_free_recording(instance, recording);
}

bool dd_update_recording(dd_recording *recording, const dd_function_call *call) {
  if (!recording->executable) return false;
  dd_node *first = recording->varying, *end = first + recording->varying_count;
  for (const dd_node *node = first; node < end; node++) {
    if (!can_update(node) && launch_has_changed(recording, call, node->launch)) return false;
  }
  bool was_stale = recording->is_stale;
  for (dd_node *node = first; node < end; node++) {
    if (!can_update(node) || !(was_stale || launch_has_changed(recording, call, node->launch))) continue;
    recording->is_stale = true;
    if (dd_with_launch(call, node->launch, pack_node, &(node_change){&call->gpu, recording, node})) return false;
  }
  if (recording->is_stale) remember_values(recording, call);
  return true;
}

void dd_free_recording(const drydock_instance *instance, dd_recording *recording) {
  dd_destroy(instance->driver, &instance->context, DD_EXECUTABLE, recording->executable);
  dd_destroy(instance->driver, &instance->context, DD_GRAPH, recording->graph);
  free(recording->varying);
  free(recording->registers);
  free(recording->addresses);
  free(recording->staged);
  *recording = (dd_recording){0};
}
