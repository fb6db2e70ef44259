/* Runs a bundle's functions for XLA. It uses drydock.h alone, and never the GIL. */
#ifndef DRYDOCK_XLA_HANDLER_H
#define DRYDOCK_XLA_HANDLER_H

#include <stdatomic.h>

#include "drydock.h"
#include "xla_abi.h"

/* A compiled program names a target by its key and never by an address, so that it can be cached across processes. */
typedef struct xla_target {
  uint64_t key;
  const drydock_function *function;
  drydock_instance *instance; /* or NULL */
  size_t input_count, output_count;
  uint32_t backends;
  _Atomic uint64_t loaded_devices;
  struct xla_target *next;
} xla_target;

/* A custom call's one attribute is this, and then a drydock_tensor for each input, with a number as its `data`.
 * Its operands are the tensors. Its results start with each output's own memory, and then any workspace. */
typedef struct {
  uint64_t key;
  uint64_t layouts; /* the digest of the outputs that the call was traced with */
} xla_call;

void xla_add_target(xla_target *target);
/* It waits for the handlers that are running. */
void xla_remove_target(xla_target *target);

/* Fills `args` from `inputs`, which they point to. */
drydock_status xla_measure(const xla_target *target, const drydock_tensor *inputs, drydock_arg *args,
                           drydock_output *outputs, uint64_t *workspace_bytes, uint64_t *layouts);

/* XLA may capture calls of the first two in a command buffer, and always makes those of the last two. */
xla_error *xla_initialize_capturable(xla_frame *frame);
xla_error *xla_execute_capturable(xla_frame *frame);
xla_error *xla_initialize(xla_frame *frame);
xla_error *xla_execute(xla_frame *frame);

#endif
