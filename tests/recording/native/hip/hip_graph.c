/* Stream capture and graphs. */
#include "hip_driver.h"

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode *mode) {
  ENTER(READS);
  return finish(capture_exchange_mode((int *)mode));
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  ENTER(WRITES);
  return finish(capture_begin(stream, device_context(), mode));
}

hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t *graph) {
  ENTER(WRITES);
  return finish(capture_end(stream, (void **)graph));
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus *status) {
  ENTER(READS);
  return finish(capture_status(stream, device_context(), (int *)status));
}

hipError_t hipStreamGetCaptureInfo(hipStream_t stream, hipStreamCaptureStatus *status, unsigned long long *id) {
  ENTER(READS);
  return finish(capture_info(stream, device_context(), (int *)status, id));
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t *executable, hipGraph_t graph, unsigned long long flags) {
  ENTER(WRITES);
  REQUIRE(!flags, hipErrorInvalidValue);
  return finish(graph_instantiate(graph, device_context(), (void **)executable));
}

hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t stream) {
  ENTER(READS);
  return finish(graph_launch(executable, stream, device_context()));
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
  ENTER(WRITES);
  return finish(graph_destroy(graph, false));
}

hipError_t hipGraphExecDestroy(hipGraphExec_t executable) {
  ENTER(WRITES);
  int refused = capture_refuse_unsafe();
  return finish(refused ? refused : graph_destroy(executable, true));
}
