/* Creates, resets, waits for and frees an instance. */
#include "instance.h"

#include <stdlib.h>
#include <string.h>

/* The capture mode is relaxed, so that an instance may be made while any thread is capturing. */
static drydock_status set_up_instance(drydock_instance *instance) {
  int mode;
  DD_TRY(instance->driver->relax_capture_mode(&mode));
  void *event;
  drydock_status status = instance->driver->create_event(&event);
  if (!status) instance->last_call = event, status = dd_create_state(instance);
  instance->driver->restore_capture_mode(mode);
  return status;
}

drydock_status drydock_create_instance(drydock_weights *weights, drydock_instance **created) {
  DD_REQUIRE_POINTERS(created);
  *created = NULL;
  if (!weights)
    return dd_fail(DRYDOCK_ERROR_USAGE, "the weights are a null pointer; check what drydock_load_weights returned");
  drydock_instance *instance = calloc(1, sizeof *instance);
  if (!instance) return dd_out_of_memory();
  const char *graphs = getenv("DRYDOCK_GRAPHS");
  atomic_fetch_add(&weights->references, 1);
  instance->weights = weights;
  instance->model = weights->model;
  instance->driver = weights->driver;
  instance->context = weights->context;
  instance->uses_graphs = instance->driver->create_graph && (!graphs || strcmp(graphs, "0"));
  pthread_mutex_init(&instance->lock, NULL);
  dd_device_context gpu;
  drydock_status status = dd_enter_instance(instance, &gpu);
  if (!status) status = dd_leave_instance(instance, &gpu, dd_in_instance(instance, set_up_instance(instance)));
  if (status) drydock_free_instance(instance);
  else *created = instance;
  return status;
}

void drydock_free_instance(drydock_instance *instance) {
  if (!instance) return;
  /* Only in a forked child can the lock be held. A thread of the parent was then changing the instance. */
  if (pthread_mutex_trylock(&instance->lock)) return;
  pthread_mutex_unlock(&instance->lock);
  dd_destroy(instance->driver, &instance->context, DD_EVENT, instance->last_call); /* this waits for the calls */
  dd_destroy(instance->driver, &instance->context, DD_CAPTURED_EVENT, instance->last_captured_call);
  dd_drop_graphs(instance);
  dd_free_arena(instance, &instance->workspace);
  dd_free_arena(instance, &instance->scratch);
  dd_free_memory(instance->driver, &instance->context, instance->staging);
  dd_free_state(instance);
  drydock_release_weights(instance->weights);
  pthread_mutex_destroy(&instance->lock);
  free(instance->prepared);
  free(instance);
}

static drydock_status reset_in_turn(drydock_instance *instance, void *stream) {
  bool is_capturing;
  DD_TRY(dd_in_instance(instance, instance->driver->is_capturing(stream, &is_capturing)));
  DD_TRY(dd_begin_turn(instance, stream, is_capturing));
  return dd_end_turn(instance, stream, is_capturing, dd_in_instance(instance, dd_reset_state(instance, stream)));
}

drydock_status drydock_reset_instance(drydock_instance *instance, void *stream) {
  dd_device_context gpu;
  DD_TRY(dd_enter_instance(instance, &gpu));
  return dd_leave_instance(instance, &gpu, reset_in_turn(instance, stream));
}

static drydock_status copy_in_turn(drydock_instance *instance, drydock_arg other, bool saves, void *stream) {
  drydock_arg state = drydock_pointer(instance->state, DRYDOCK_U8);
  state.memory = (uint8_t)(DRYDOCK_MEMORY_CUDA + instance->weights->backend);
  state.device = (uint16_t)instance->context.device;
  bool is_capturing;
  DD_TRY(dd_in_instance(instance, instance->driver->is_capturing(stream, &is_capturing)));
  DD_TRY(dd_begin_turn(instance, stream, is_capturing));
  drydock_status status =
      drydock_copy(saves ? other : state, saves ? state : other, instance->model->state_bytes, stream);
  return dd_end_turn(instance, stream, is_capturing, dd_in_instance(instance, status));
}

drydock_status drydock_save_state(drydock_instance *instance, drydock_arg to, void *stream) {
  dd_device_context gpu;
  DD_TRY(dd_enter_instance(instance, &gpu));
  return dd_leave_instance(instance, &gpu, copy_in_turn(instance, to, true, stream));
}

drydock_status drydock_restore_state(drydock_instance *instance, drydock_arg from, void *stream) {
  dd_device_context gpu;
  DD_TRY(dd_enter_instance(instance, &gpu));
  return dd_leave_instance(instance, &gpu, copy_in_turn(instance, from, false, stream));
}

drydock_status drydock_synchronize_instance(drydock_instance *instance) {
  dd_device_context gpu;
  DD_TRY(dd_enter_instance(instance, &gpu));
  pthread_mutex_unlock(&instance->lock); /* other threads' calls need not wait too */
  drydock_status status = dd_wait_for_calls(instance);
  pthread_mutex_lock(&instance->lock);
  return dd_leave_instance(instance, &gpu, status ? status : dd_report_fault(instance));
}
