/* Stream capture, and what it forbids. Events do not carry a capture to another stream here. */
#include "core.h"

enum { GLOBAL, THREAD_LOCAL, RELAXED };

static struct stream *captures; /* linked by next_capture */
static _Thread_local int thread_mode = GLOBAL;

int capture_exchange_mode(int *mode) {
  if (!mode || *mode < GLOBAL || *mode > RELAXED) return INVALID_VALUE;
  int previous = thread_mode;
  thread_mode = *mode;
  *mode = previous;
  return OK;
}

static int invalidate(struct stream *stream, int code) {
  stream->capture = CAPTURE_INVALIDATED;
  return code;
}

int capture_refuse_unsafe(void) {
  int status = OK;
  for (struct stream *stream = captures; stream && thread_mode != RELAXED; stream = stream->next_capture) {
    bool unsafe = stream->capturing_thread == &thread_mode ? stream->capture_mode != RELAXED
                                                           : stream->capture_mode == GLOBAL && thread_mode == GLOBAL;
    if (unsafe) status = invalidate(stream, CAPTURE_UNSUPPORTED);
  }
  return status;
}

int capture_refuse_context(const struct context *context) {
  int status = OK;
  for (struct stream *stream = captures; stream; stream = stream->next_capture) {
    if (stream->context == context) status = invalidate(stream, CAPTURE_UNSUPPORTED);
  }
  return status;
}

/* The default stream waits for every blocking stream, so it is unusable while one is captured. */
static struct stream *blocking_default(const void *handle, const struct context *context) {
  for (struct stream *stream = captures; stream && (uintptr_t)handle <= 1; stream = stream->next_capture) {
    if (stream->context == context && !stream->non_blocking) return stream;
  }
  return NULL;
}

int capture_graph_of(const void *handle, const struct context *context, struct graph **graph) {
  struct stream *stream = stream_find(handle), *blocking = blocking_default(handle, context);
  if (blocking) return invalidate(blocking, CAPTURE_IMPLICIT);
  *graph = stream ? stream->graph : NULL;
  return stream && stream->capture == CAPTURE_INVALIDATED ? CAPTURE_WAS_INVALIDATED : OK;
}

int capture_refuse_stream(const void *handle, const struct context *context) {
  struct graph *graph;
  TRY(capture_graph_of(handle, context, &graph));
  return graph ? invalidate(stream_find(handle), CAPTURE_UNSUPPORTED) : OK;
}

int capture_refuse_wait(const void *handle, const struct event *event) {
  struct stream *stream = stream_find(handle);
  return stream && stream->graph && event->recorded && !event->captured ? invalidate(stream, CAPTURE_ISOLATION) : OK;
}

int capture_status(const void *handle, const struct context *context, int *status) {
  if (!status) return INVALID_VALUE;
  TRY(stream_check(handle, NULL));
  if (blocking_default(handle, context)) return CAPTURE_IMPLICIT;
  const struct stream *stream = stream_find(handle);
  *status = stream ? stream->capture : NOT_CAPTURING;
  return OK;
}

int capture_info(const void *handle, const struct context *context, int *status, unsigned long long *id) {
  TRY(capture_status(handle, context, status));
  if (id && *status == CAPTURING) *id = stream_find(handle)->capture_id;
  return OK;
}

int capture_begin(const void *handle, const struct context *context, int mode) {
  static unsigned long long begun;
  TRY(stream_check(handle, context));
  if (mode < GLOBAL || mode > RELAXED) return INVALID_VALUE;
  struct stream *stream = stream_find(handle);
  if (!stream) return CAPTURE_UNSUPPORTED;
  if (stream->graph) return ILLEGAL_STATE;
  if (!(stream->graph = graph_new(stream->context))) return OUT_OF_MEMORY;
  stream->capture = CAPTURING;
  stream->capture_mode = mode;
  stream->capture_id = ++begun;
  stream->capturing_thread = &thread_mode;
  stream->next_capture = captures;
  captures = stream;
  return OK;
}

static struct graph *detach(struct stream *stream) {
  struct stream **link = &captures;
  while (*link != stream) link = &(*link)->next_capture;
  *link = stream->next_capture;
  struct graph *graph = stream->graph;
  stream->graph = NULL;
  stream->capture = NOT_CAPTURING;
  return graph;
}

void capture_abandon(struct stream *stream) {
  if (stream->graph) graph_destroy(detach(stream), false);
}

int capture_end(const void *handle, void **graph) {
  struct stream *stream = stream_find(handle);
  if (!stream || !stream->graph) return ILLEGAL_STATE;
  if (stream->capture_mode != RELAXED && stream->capturing_thread != &thread_mode) return CAPTURE_WRONG_THREAD;
  bool invalidated = stream->capture == CAPTURE_INVALIDATED;
  if (graph) *graph = invalidated ? NULL : detach(stream);
  capture_abandon(stream);
  return invalidated ? CAPTURE_WAS_INVALIDATED : OK;
}
