/* Copies and memsets. Each runs when it is queued, so they and the launches run in the order of the calls. */
#include <string.h>

#include "core.h"

/* Made-up memory drops what is written, and reads as zero. */
int copy_run(struct copy copy) {
  if (!copy.size) return OK;
  unsigned char *to = (void *)(uintptr_t)copy.to, *from = (void *)(uintptr_t)copy.from;
  if (!to || (!from && copy.kind != SET)) return INVALID_VALUE;
  if (copy.kind == ON_DEVICE && copy.to < copy.from + copy.size && copy.from < copy.to + copy.size)
    return INVALID_VALUE;
  if (copy.kind != TO_HOST) TRY(memory_bytes(copy.to, copy.size, &to));
  if (copy.kind == TO_HOST || copy.kind == ON_DEVICE) TRY(memory_bytes(copy.from, copy.size, &from));
  if (to && (copy.kind == SET || !from)) memset(to, copy.kind == SET ? (int)copy.from : 0, copy.size);
  else if (to) memmove(to, from, copy.size);
  return OK;
}

int copy_now(struct copy copy) {
  total_waits++;
  return copy_run(copy);
}

int copy_queue(struct copy copy, void *stream, const struct context *context) {
  struct graph *graph;
  TRY(stream_check(stream, context));
  TRY(capture_graph_of(stream, context, &graph));
  if (!graph) return copy_run(copy);
  graph_add_copy(graph, copy);
  return OK;
}
