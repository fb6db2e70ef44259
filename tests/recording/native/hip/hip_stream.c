/* Streams and events. No work is ever pending, so waiting only checks its arguments. */
#include "hip_driver.h"

hipError_t hipDeviceSynchronize(void) {
  ENTER(READS);
  total_waits++;
  return finish(capture_refuse_context(device_context()));
}

hipError_t hipStreamCreate(hipStream_t *handle) {
  ENTER(WRITES);
  return finish(stream_new(device_context(), false, handle));
}

hipError_t hipStreamCreateWithFlags(hipStream_t *handle, unsigned flags) {
  ENTER(WRITES);
  REQUIRE(!(flags & ~hipStreamNonBlocking), hipErrorInvalidValue);
  return finish(stream_new(device_context(), flags, handle));
}

hipError_t hipStreamDestroy(hipStream_t handle) {
  ENTER(WRITES);
  return finish(stream_destroy(handle));
}

hipError_t hipStreamSynchronize(hipStream_t handle) {
  ENTER(READS);
  REQUIRE(!stream_check(handle, NULL), hipErrorInvalidHandle);
  total_waits++;
  return finish(capture_refuse_stream(handle, device_context()));
}

hipError_t hipStreamWaitEvent(hipStream_t handle, hipEvent_t event, unsigned flags) {
  ENTER(READS);
  REQUIRE(!flags, hipErrorInvalidValue);
  return finish(stream_wait(handle, event, NULL));
}

hipError_t hipEventCreate(hipEvent_t *handle) {
  ENTER(WRITES);
  return finish(event_new(device_context(), handle));
}

hipError_t hipEventCreateWithFlags(hipEvent_t *handle, unsigned flags) {
  ENTER(WRITES);
  REQUIRE(!(flags & ~(hipEventBlockingSync | hipEventDisableTiming | hipEventInterprocess)), hipErrorInvalidValue);
  return finish(event_new(device_context(), handle));
}

hipError_t hipEventRecord(hipEvent_t handle, hipStream_t stream) {
  ENTER(WRITES);
  return finish(event_record(handle, stream, device_context()));
}

hipError_t hipEventSynchronize(hipEvent_t handle) {
  ENTER(READS);
  return finish(event_synchronize(handle));
}

hipError_t hipEventDestroy(hipEvent_t handle) {
  ENTER(WRITES);
  return finish(event_destroy(handle));
}
