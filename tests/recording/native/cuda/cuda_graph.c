/* Stream capture and graphs. */
#include <string.h>

#include "cuda_driver.h"

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  ENTER(READS);
  return capture_exchange_mode((int *)mode);
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  ENTER_CONTEXT(WRITES);
  return capture_begin(stream, context, mode);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  ENTER(WRITES);
  return capture_end(stream, (void **)graph);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  ENTER_CONTEXT(READS);
  return capture_status(stream, context, (int *)status);
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                   const CUgraphNode **dependencies, size_t *count) {
  ENTER_CONTEXT(READS);
  if (graph || dependencies || count) return CUDA_ERROR_NOT_SUPPORTED;
  return capture_info(stream, context, (int *)status, (unsigned long long *)id);
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
  ENTER_CONTEXT(WRITES);
  if (!graph || flags) return CUDA_ERROR_INVALID_VALUE;
  return (*graph = (CUgraph)graph_new(context)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

/* It takes only the edge that a dependent launch stands for. */
CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                                   const CUgraphEdgeData *data, size_t count) {
  ENTER(WRITES);
  CUgraphEdgeData dependent = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                               .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  if (!graph || count != 1 || memcmp(data, &dependent, sizeof dependent)) return CUDA_ERROR_INVALID_VALUE;
  return graph_add_edge(*from, *to, true);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
  ENTER_CONTEXT(WRITES);
  return flags ? INVALID_VALUE : graph_instantiate(graph, context, (void **)executable);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  ENTER_CONTEXT(READS);
  return graph_launch(executable, stream, context);
}

CUresult cuGraphDestroy(CUgraph graph) {
  ENTER(WRITES);
  return graph_destroy(graph, false);
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  ENTER(WRITES);
  TRY(capture_refuse_unsafe());
  return graph_destroy(executable, true);
}
