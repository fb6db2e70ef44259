/* Streams, events and capture. No work is ever pending, so waiting only checks its arguments. */
#include "cuda_driver.h"

/* One capture at a time is enough to check what a library does during one. */
static CUstream captured;
static CUstreamCaptureMode captured_mode;
static const void *capturing_thread;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static struct stream *capturing(void) {
  struct stream *stream = stream_find(captured);
  return stream && stream->capture != NOT_CAPTURING ? stream : NULL;
}

static CUresult invalidate(struct stream *stream) {
  stream->capture = CAPTURE_INVALIDATED;
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult refuse_in_capture(void) {
  if (!capturing() || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_SUCCESS;
  bool unsafe = capturing_thread == &thread_mode
                    ? captured_mode != CU_STREAM_CAPTURE_MODE_RELAXED
                    : captured_mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  return unsafe ? invalidate(capturing()) : CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  ENTER(READS);
  if (!mode || *mode > CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_ERROR_INVALID_VALUE;
  CUstreamCaptureMode previous = thread_mode;
  thread_mode = *mode;
  *mode = previous;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode mode) {
  ENTER_CONTEXT(WRITES);
  TRY(stream_check(handle, context));
  if (mode > CU_STREAM_CAPTURE_MODE_RELAXED) return CUDA_ERROR_INVALID_VALUE;
  if (!stream_find(handle)) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (capturing()) return CUDA_ERROR_ILLEGAL_STATE;
  stream_find(captured = handle)->capture = CAPTURING;
  captured_mode = mode;
  capturing_thread = &thread_mode;
  return CUDA_SUCCESS;
}

/* Captured launches are logged like any others, and no graph is made of them. */
CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph) {
  ENTER(WRITES);
  struct stream *stream = capturing();
  if (!stream || handle != captured) return CUDA_ERROR_ILLEGAL_STATE;
  bool invalidated = stream->capture == CAPTURE_INVALIDATED;
  stream->capture = NOT_CAPTURING;
  if (graph) *graph = NULL;
  return invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) {
  ENTER_CONTEXT(READS);
  if (!status) return CUDA_ERROR_INVALID_VALUE;
  TRY(stream_check(handle, NULL));
  const struct stream *stream = stream_find(handle);
  *status = stream ? (CUstreamCaptureStatus)stream->capture : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  ENTER_CONTEXT(WRITES);
  return capturing() && capturing()->context == context ? invalidate(capturing()) : CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
  ENTER_CONTEXT(WRITES);
  return flags & ~CU_STREAM_NON_BLOCKING ? INVALID_VALUE : stream_new(context, handle);
}

CUresult cuStreamDestroy_v2(CUstream handle) {
  ENTER(WRITES);
  return stream_destroy(handle);
}

/* A created stream knows its context; the default and made-up ones mean the current context. */
static CUresult context_of(CUstream handle, struct context **context) {
  TRY(stream_check(handle, NULL));
  if (!stream_find(handle)) return need_context(context);
  *context = stream_find(handle)->context;
  return CUDA_SUCCESS;
}

#define ENTER_STREAM(access, handle) \
  ENTER(access);                     \
  struct context *context;           \
  TRY(context_of(handle, &context))

CUresult cuStreamGetCtx(CUstream handle, CUcontext *out) {
  ENTER_STREAM(READS, handle);
  if (!out) return CUDA_ERROR_INVALID_VALUE;
  *out = (CUcontext)context;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle) {
  ENTER_STREAM(WRITES, handle);
  return capturing() && handle == captured ? invalidate(capturing()) : CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
  ENTER_STREAM(READS, handle);
  return flags & ~CU_EVENT_WAIT_EXTERNAL ? INVALID_VALUE : stream_wait(handle, event, context);
}

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
  ENTER_CONTEXT(WRITES);
  unsigned known = CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS;
  return flags & ~known ? INVALID_VALUE : event_new(context, handle);
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  ENTER_STREAM(WRITES, stream);
  return event_record(handle, stream, context);
}

CUresult cuEventQuery(CUevent handle) {
  ENTER(READS);
  return event_find(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuEventSynchronize(CUevent handle) {
  ENTER(READS);
  return event_find(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuEventDestroy_v2(CUevent handle) {
  ENTER(WRITES);
  return event_destroy(handle);
}
