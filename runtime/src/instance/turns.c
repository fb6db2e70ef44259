/* Gives an instance's calls their turns, by a lock on the host and by an event on the device. */
#include "instance.h"

drydock_status dd_in_instance(const drydock_instance *instance, drydock_status status) {
  return status ? dd_fail(status, "%s: %s", instance->model->block.name, drydock_last_error()) : DRYDOCK_OK;
}

static drydock_status push_instance_context(const drydock_instance *instance, dd_device_context *gpu) {
  *gpu = (dd_device_context){.driver = instance->driver, .ordinal = instance->context.device};
  dd_context context;
  DD_TRY(dd_start_driver(gpu->driver)); /* this refuses a forked child, in which the lock may be held for ever */
  DD_TRY(gpu->driver->current_context(&gpu->current));
  DD_TRY(dd_push_context(gpu, &context));
  if (context.id == instance->context.id) return DRYDOCK_OK;
  return dd_pop_context(gpu, dd_fail(DRYDOCK_ERROR_REFUSED, "its weights are in another context. Make that one current "
                                                            "or, if it is gone, load the weights again."));
}

drydock_status dd_enter_instance(drydock_instance *instance, dd_device_context *gpu) {
  if (!instance)
    return dd_fail(DRYDOCK_ERROR_USAGE, "the instance is a null pointer; check what drydock_create_instance returned");
  DD_TRY(dd_in_instance(instance, push_instance_context(instance, gpu)));
  pthread_mutex_lock(&instance->lock);
  return DRYDOCK_OK;
}

drydock_status dd_leave_instance(drydock_instance *instance, const dd_device_context *gpu, drydock_status status) {
  pthread_mutex_unlock(&instance->lock);
  return dd_pop_context(gpu, status);
}

/* A capture cannot wait for work outside it, and its launches run whenever the caller chooses. But it may have several
 * streams, whose calls would otherwise use the workspace at once. */
static drydock_status follow_captured_call(const drydock_instance *instance, void *stream) {
  if (!instance->last_captured_call) return DRYDOCK_OK;
  uint64_t id = 0;
  DD_TRY(instance->driver->capture_id(stream, &id));
  if (id != instance->capture_id) return DRYDOCK_OK;
  return instance->driver->stream_wait_event(stream, instance->last_captured_call);
}

static drydock_status mark_captured_call(drydock_instance *instance, void *stream) {
  void *event = instance->last_captured_call;
  if (!event) DD_TRY(instance->driver->create_event(&event));
  instance->last_captured_call = event;
  DD_TRY(instance->driver->record_event(event, stream));
  return instance->driver->capture_id(stream, &instance->capture_id);
}

/* It waits even on the stream of the last call. That handle may now be another stream's, or another thread's default
 * stream. */
drydock_status dd_begin_turn(const drydock_instance *instance, void *stream, bool is_capturing) {
  if (is_capturing) return dd_in_instance(instance, follow_captured_call(instance, stream));
  return dd_in_instance(instance, instance->driver->stream_wait_event(stream, instance->last_call));
}

static drydock_status mark_last_call(const drydock_instance *instance, void *stream) {
  drydock_status status = dd_in_instance(instance, instance->driver->record_event(instance->last_call, stream));
  /* Work that the event does not cover must not outlast the memory that it uses. */
  return status ? DD_FINALLY(status, instance->driver->synchronize(stream)) : DRYDOCK_OK;
}

drydock_status dd_end_turn(drydock_instance *instance, void *stream, bool is_capturing, drydock_status status) {
  if (is_capturing) return DD_FINALLY(status, dd_in_instance(instance, mark_captured_call(instance, stream)));
  return DD_FINALLY(status, mark_last_call(instance, stream));
}

/* The capture mode is relaxed, or the wait would spoil another thread's capture. */
drydock_status dd_wait_for_calls(const drydock_instance *instance) {
  int mode;
  DD_TRY(dd_in_instance(instance, instance->driver->relax_capture_mode(&mode)));
  drydock_status status = instance->driver->synchronize_event(instance->last_call);
  instance->driver->restore_capture_mode(mode);
  return dd_in_instance(instance, status);
}

/* The word is cleared only once the calls have finished. Until then, a kernel may store it again, and the launch that
 * spoils the results has yet to read it. */
drydock_status dd_report_fault(const drydock_instance *instance) {
  if (!instance->fault || !atomic_load(instance->fault)) return DRYDOCK_OK;
  DD_TRY(dd_wait_for_calls(instance));
  const char *message = dd_fault_message(instance->model, atomic_exchange(instance->fault, 0));
  return dd_fail(DRYDOCK_ERROR_FAULT,
                 "%s: an earlier call met a bad index on the GPU: %s. Its results are NaN or -1, and those of the "
                 "calls since may be. "
                 "Check the inputs%s.",
                 instance->model->block.name, message ? message : "its place is unknown",
                 instance->fill_count ? ", and reset the state" : "");
}
