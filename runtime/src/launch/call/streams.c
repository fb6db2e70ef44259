/* Orders streams around a call, and serves a host that has no driver of its own. */
#include "call.h"

/* The default stream cannot be captured, and to ask would spoil the capture of a stream that it waits for. */
static bool may_be_captured(void *stream) { return (uintptr_t)stream > 1; }

static drydock_status is_captured(const dd_device_context *gpu, void *stream, bool *capturing) {
  *capturing = false;
  return may_be_captured(stream) ? gpu->driver->is_capturing(stream, capturing) : DRYDOCK_OK;
}

/* A capture cannot wait for work outside it, and runs nothing now that such work could wait for. */
static drydock_status order_with(const dd_device_context *gpu, void *stream, void *other, bool waits) {
  bool capturing;
  DD_TRY(is_captured(gpu, stream, &capturing));
  if (capturing) {
    DD_TRY(is_captured(gpu, other, &capturing));
    if (!capturing) return DRYDOCK_OK;
  }
  return gpu->driver->stream_wait_stream(waits ? other : stream, waits ? stream : other);
}

drydock_status dd_wait_for_streams(const dd_device_context *gpu, void *stream, const drydock_settings *settings) {
  if (settings->other_stream_count && !settings->other_streams)
    return dd_fail(DRYDOCK_ERROR_USAGE, "the settings' other streams are a null pointer");
  for (size_t index = 0; index < settings->other_stream_count; index++)
    DD_TRY(order_with(gpu, stream, settings->other_streams[index], true));
  return DRYDOCK_OK;
}

drydock_status dd_signal_streams(const dd_device_context *gpu, void *stream, const drydock_settings *settings,
                                 drydock_status status) {
  for (size_t index = 0; index < settings->other_stream_count; index++)
    status = DD_FINALLY(status, order_with(gpu, stream, settings->other_streams[index], false));
  return status;
}

drydock_status drydock_create_stream(drydock_device device, void **stream) {
  DD_REQUIRE_POINTERS(stream);
  *stream = NULL;
  dd_device_context gpu;
  dd_context context;
  DD_TRY(dd_enter_device(device, &gpu, &context));
  return dd_pop_context(&gpu, gpu.driver->create_stream(stream));
}

drydock_status drydock_destroy_stream(drydock_device device, void *stream) {
  dd_device_context gpu;
  dd_context context;
  DD_TRY(dd_enter_device(device, &gpu, &context));
  dd_destroy(gpu.driver, &context, DD_STREAM, stream);
  return dd_pop_context(&gpu, DRYDOCK_OK);
}

drydock_status drydock_order_streams(drydock_device device, void *before, void *after) {
  dd_device_context gpu;
  dd_context context;
  DD_TRY(dd_enter_device(device, &gpu, &context));
  return dd_pop_context(&gpu, gpu.driver->stream_wait_stream(before, after));
}

drydock_status drydock_synchronize_stream(drydock_device device, void *stream) {
  dd_device_context gpu;
  dd_context context;
  DD_TRY(dd_enter_device(device, &gpu, &context));
  return dd_pop_context(&gpu, gpu.driver->synchronize(stream));
}

drydock_status drydock_is_capturing(drydock_device device, void *stream, int *is_capturing) {
  DD_REQUIRE_POINTERS(is_capturing);
  *is_capturing = 0;
  if (!may_be_captured(stream)) return DRYDOCK_OK;
  dd_device_context gpu;
  dd_context context;
  bool capturing = false;
  DD_TRY(dd_find_device(device, &gpu));
  if (device.ordinal == -1 && gpu.current.device < 0) return DRYDOCK_OK;
  DD_TRY(dd_push_context(&gpu, &context));
  DD_TRY(dd_pop_context(&gpu, gpu.driver->is_capturing(stream, &capturing)));
  *is_capturing = capturing;
  return DRYDOCK_OK;
}
