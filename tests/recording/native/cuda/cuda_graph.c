/* Stream capture and graphs. */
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
                                   const CUgraphNode **nodes, size_t *count) {
  ENTER_CONTEXT(READS);
  if (id || graph) return CUDA_ERROR_NOT_SUPPORTED;
  TRY(capture_status(stream, context, (int *)status));
  if (*status == CU_STREAM_CAPTURE_STATUS_ACTIVE)
    graph_last_nodes(stream_find(stream)->graph, (void *const **)nodes, count);
  return CUDA_SUCCESS;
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
