/* Every layer of a model may read one small input, such as the positions. Once its address has changed, a graph reads a
 * copy that stays in place. A call then makes one copy, and does not update a node for each layer. */
#include "instance.h"

#include <stdlib.h>

enum { READS_TO_STAGE = 16, STAGING_BYTES = 1 << 20 };

/* Returns 0 if a launch's offset into the input varies, since a copy might not lie at the address that it assumes. */
static uint32_t count_reads(const dd_function_call *call, const dd_recording *recording, const bool *varies,
                            uint32_t input) {
  uint32_t count = 0;
  for (const dd_node *node = recording->varying; node < recording->varying + recording->varying_count; node++) {
    const dd_operand *operand = call->function->operands + node->launch->operands.first;
    for (const dd_operand *end = operand + node->launch->operands.count; operand < end; operand++) {
      if (operand->kind != DRYDOCK_POINTER || operand->memory != input) continue;
      if (varies[operand->value]) return 0;
      count++;
    }
  }
  return count;
}

/* Only a model's plan refuses a written input that overlaps another, so that a copy cannot miss a write. Calls run in
 * turn, and so all graphs share the memory. */
void dd_plan_staging(drydock_instance *instance, const dd_function_call *call, const bool *varies,
                     dd_recording *recording) {
  uint64_t used = 0;
  for (uint32_t input = 0; call->function->model && input < call->plan->inputs.count; input++) {
    const dd_io_spec *spec = &call->function->io_specs[call->plan->inputs.first + input];
    if (spec->kind != DRYDOCK_TENSOR || spec->flags & DD_MAY_BE_WRITTEN) continue;
    uint64_t bytes = dd_bytes_spanned(call->inputs[input].as.tensor);
    uint64_t start = used + call->memories[input].as.u % DD_TENSOR_ALIGNMENT; /* the variants depend on the alignment */
    if (!bytes || bytes > STAGING_BYTES || start + bytes > STAGING_BYTES ||
        count_reads(call, recording, varies, input) < READS_TO_STAGE)
      continue;
    uint64_t address = instance->staging;
    if (!address && instance->driver->allocate(STAGING_BYTES, &address)) return;
    instance->staging = address;
    if (!recording->staged && !(recording->staged = calloc(call->plan->inputs.count, sizeof *recording->staged)))
      return;
    recording->staged[recording->staged_count++] = (dd_staged_input){input, address + start, bytes, 0};
    used = (start + bytes + DD_TENSOR_ALIGNMENT - 1) / DD_TENSOR_ALIGNMENT * DD_TENSOR_ALIGNMENT;
  }
}

bool dd_update_with_staging(dd_recording *recording, const dd_function_call *call) {
  for (uint32_t index = 0; index < recording->staged_count; index++) {
    dd_staged_input *staged = &recording->staged[index];
    uint64_t *address = &call->memories[staged->input].as.u;
    staged->from = *address == recording->addresses[staged->input] ? 0 : *address;
    if (staged->from) *address = staged->to;
  }
  bool is_updated = dd_update_recording(recording, call);
  for (uint32_t index = 0; index < recording->staged_count; index++) {
    const dd_staged_input *staged = &recording->staged[index];
    if (staged->from) call->memories[staged->input].as.u = staged->from;
  }
  return is_updated;
}

drydock_status dd_replay_recording(const drydock_instance *instance, const dd_recording *recording, void *stream) {
  for (uint32_t index = 0; index < recording->staged_count; index++) {
    const dd_staged_input *staged = &recording->staged[index];
    if (staged->from) DD_TRY(instance->driver->copy_on_device(staged->to, staged->from, staged->bytes, stream));
  }
  return instance->driver->launch_graph(recording->executable, stream);
}
