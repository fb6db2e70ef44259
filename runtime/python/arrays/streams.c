/* Decides which stream a call launches on, and which others it is ordered with. */
#include "arrays.h"

int check_driver(const python_call *call, drydock_status status) {
  if (status == DRYDOCK_ERROR_NO_DRIVER) PyErr_Format(DrydockError, "%U: %s", call->kernel->name, drydock_last_error());
  else if (status) raise_last_error();
  return status ? -1 : 0;
}

/* The launch goes on the first library's stream. It waits for any other library's stream, which then waits for it. */
int use_stream(python_call *call, void *stream, const char *name) {
  if (!call->has_stream) {
    call->has_stream = true;
    call->stream = stream;
  }
  if (is_same_stream(stream, call->stream)) return 0;
  for (size_t index = 0; index < call->settings.other_stream_count; index++) {
    if (is_same_stream(stream, call->other_streams[index])) return 0;
  }
  if (call->settings.other_stream_count == MAX_OTHER_STREAMS)
    return refuse_value(call, name, "needs more streams than a call may wait for");
  call->other_streams[call->settings.other_stream_count++] = stream;
  return 0;
}

static int current_device_or(int32_t device_type, int32_t device) {
  drydock_device current;
  bool fails = drydock_current_device(device_type == DL_CUDA ? DRYDOCK_CUDA : DRYDOCK_HIP, &current);
  return fails || current.ordinal < 0 ? device : current.ordinal;
}

int launching_device(const python_call *call, int32_t device_type, int32_t device) {
  return call->settings.flags & DRYDOCK_ALLOW_PEERS ? current_device_or(device_type, device) : device;
}

HOT int use_current_stream(python_call *call, const dl_exchange *exchange, int32_t device_type, int32_t device,
                           const char *name) {
  if (device_type != DL_CUDA && device_type != DL_ROCM) {
    if (device_type == DL_CUDA_MANAGED) call->managed = exchange, call->managed_name = name;
    return 0;
  }
  if (exchange == call->exchange || call->stream_was_given) return 0;
  void *stream;
  if (exchange->current_work_stream(device_type, launching_device(call, device_type, device), &stream))
    return refuse_unreadable(call, name);
  if (!call->exchange) call->exchange = exchange;
  return use_stream(call, stream, name);
}

/* DLPack gives managed memory no device, so its stream is asked for after all other tensors have been read. */
int use_managed_memory_stream(python_call *call) {
  if (call->managed == call->exchange || call->stream_was_given) return 0;
  void *stream;
  if (call->managed->current_work_stream(DL_CUDA, current_device_or(DL_CUDA, 0), &stream))
    return refuse_unreadable(call, call->managed_name);
  return use_stream(call, stream, call->managed_name);
}

int is_capturing(const python_call *call, void *stream) {
  int capturing;
  if (call->settings.target) return 0;
  return check_driver(call, drydock_is_capturing((drydock_device){backends_of(call), -1}, stream, &capturing))
             ? -1
             : capturing;
}

/* A capture cannot wait for work outside it, and runs nothing now. So if any of the call's streams is being captured,
 * the call joins that capture and leaves the rest alone. */
int follow_capture(python_call *call) {
  void *captured[MAX_OTHER_STREAMS + 1];
  size_t count = 0;
  for (size_t index = 0; index <= call->settings.other_stream_count; index++) {
    captured[count] = index ? call->other_streams[index - 1] : call->stream;
    int capturing = is_capturing(call, captured[count]);
    if (capturing < 0) return -1;
    count += (size_t)capturing;
  }
  if (!count) return 0;
  call->stream_was_given = captured[0] != call->stream; /* so that results are allocated for it */
  call->stream = captured[0];
  call->settings.other_stream_count = count - 1;
  memcpy(call->other_streams, captured + 1, (count - 1) * sizeof *captured);
  return 0;
}
