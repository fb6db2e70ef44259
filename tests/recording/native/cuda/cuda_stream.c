/* Streams and events. No work is ever pending, so waiting only checks its arguments. */
#include "cuda_driver.h"

CUresult cuCtxSynchronize(void) {
  ENTER_CONTEXT(WRITES);
  total_waits++;
  return capture_refuse_context(context);
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
  ENTER_CONTEXT(WRITES);
  return flags & ~CU_STREAM_NON_BLOCKING ? INVALID_VALUE : stream_new(context, flags, handle);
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
  total_waits++;
  return capture_refuse_stream(handle, context);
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
  return event_synchronize(handle);
}

CUresult cuEventDestroy_v2(CUevent handle) {
  ENTER(WRITES);
  return event_destroy(handle);
}
