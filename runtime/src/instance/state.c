/* An instance's own tensors: its state, and the words in which kernels report a fault. */
#include "instance.h"

#include <inttypes.h>
#include <stdlib.h>

/* The pattern stays on the device, so that a reset reads no host memory and never waits. */
static drydock_status upload_seed(const drydock_instance *instance, const char *pattern, dd_state_fill *fill,
                                  void *stream) {
  const dd_driver *driver = instance->driver;
  DD_TRY(driver->allocate(fill->seed_size, &fill->seed));
  fill->owns_seed = true;
  DD_TRY(driver->copy_to_device(fill->seed, pattern, fill->seed_size, stream));
  return driver->synchronize(stream);
}

static drydock_status fill_from_pattern(const drydock_instance *instance, const dd_model_tensor *tensor,
                                        dd_state_fill *fill, void *stream) {
  char *pattern;
  DD_TRY(dd_read_pattern(instance->model, tensor, &pattern));
  drydock_status status = DRYDOCK_OK;
  if (dd_is_one_byte(pattern, tensor->pattern.size)) {
    fill->byte = tensor->pattern.size ? (uint8_t)*pattern : 0;
  } else {
    fill->seed_size = tensor->pattern.size;
    status = upload_seed(instance, pattern, fill, stream);
  }
  free(pattern);
  return status;
}

/* Neighbours of one byte share a fill, so that all the layers of a KV cache take one memset. */
static drydock_status add_fill(drydock_instance *instance, uint32_t index, uint64_t to, uint64_t size, void *stream) {
  dd_state_fill *fill = &instance->fills[instance->fill_count++];
  *fill = (dd_state_fill){.to = to, .size = size, .seed = instance->weights->tensors[index].as.u, .seed_size = size};
  if (!fill->seed) DD_TRY(fill_from_pattern(instance, &instance->model->tensors[index], fill, stream));
  if (fill > instance->fills && !fill->seed && !fill[-1].seed && fill->byte == fill[-1].byte) {
    fill[-1].size = to + size - fill[-1].to;
    instance->fill_count--;
  }
  return DRYDOCK_OK;
}

static drydock_status place_state(drydock_instance *instance, void *stream) {
  const drydock_model *model = instance->model;
  uint64_t next = instance->state;
  for (uint32_t index = 0; index < model->counts[DD_TENSORS]; index++) {
    instance->tensors[index] = instance->weights->tensors[index];
    if (model->tensors[index].role != DRYDOCK_STATE) continue;
    uint64_t size = dd_tensor_bytes(&model->tensors[index]);
    instance->tensors[index].as.u = next;
    if (size) DD_TRY(add_fill(instance, index, next, size, stream));
    next += (size + DD_TENSOR_ALIGNMENT - 1) / DD_TENSOR_ALIGNMENT * DD_TENSOR_ALIGNMENT;
  }
  DD_TRY(dd_reset_state(instance, stream));
  return instance->driver->synchronize(stream);
}

static drydock_status create_fault_words(drydock_instance *instance, void *stream) {
  const drydock_model *model = instance->model;
  const dd_driver *driver = instance->driver;
  if (!model->fault_tensor_count) return DRYDOCK_OK;
  void *host;
  DD_TRY(driver->allocate_pinned(sizeof *instance->fault, &host, &instance->tensors[model->fault_tensors[0]].as.u));
  instance->fault = host;
  atomic_store(instance->fault, 0);
  if (model->fault_tensor_count == 1) return DRYDOCK_OK;
  uint64_t word;
  DD_TRY(driver->allocate(sizeof *instance->fault, &word));
  instance->tensors[model->fault_tensors[1]].as.u = word;
  DD_TRY(driver->set_bytes(word, 0, sizeof *instance->fault, stream));
  return driver->synchronize(stream);
}

drydock_status dd_create_state(drydock_instance *instance) {
  const drydock_model *model = instance->model;
  instance->tensors = calloc((size_t)model->counts[DD_TENSORS] + 1, sizeof *instance->tensors);
  instance->fills = calloc((size_t)model->counts[DD_TENSORS] + 1, sizeof *instance->fills);
  if (!instance->tensors || !instance->fills) return dd_out_of_memory();
  drydock_status status =
      model->state_bytes ? instance->driver->allocate(model->state_bytes, &instance->state) : DRYDOCK_OK;
  if (status)
    return dd_fail(status, "the driver did not give %" PRIu64 " bytes for its state: %s. Free some GPU memory.",
                   model->state_bytes, drydock_last_error());
  void *stream;
  DD_TRY(instance->driver->create_stream(&stream));
  status = place_state(instance, stream);
  if (!status) status = create_fault_words(instance, stream);
  dd_destroy(instance->driver, &instance->context, DD_STREAM, stream);
  return status;
}

drydock_status dd_reset_state(const drydock_instance *instance, void *stream) {
  const dd_driver *driver = instance->driver;
  for (const dd_state_fill *fill = instance->fills; fill < instance->fills + instance->fill_count; fill++) {
    if (!fill->seed) {
      DD_TRY(driver->set_bytes(fill->to, fill->byte, fill->size, stream));
      continue;
    }
    DD_TRY(driver->copy_on_device(fill->to, fill->seed, fill->seed_size, stream));
    DD_TRY(dd_repeat(driver, fill->to, fill->size, fill->seed_size, stream));
  }
  return DRYDOCK_OK;
}

void dd_free_state(drydock_instance *instance) {
  for (uint32_t index = 0; index < instance->fill_count; index++) {
    if (instance->fills[index].owns_seed)
      dd_free_memory(instance->driver, &instance->context, instance->fills[index].seed);
  }
  dd_free_memory(instance->driver, &instance->context, instance->state);
  if (instance->tensors && instance->model->fault_tensor_count == 2)
    dd_free_memory(instance->driver, &instance->context, instance->tensors[instance->model->fault_tensors[1]].as.u);
  dd_destroy(instance->driver, &instance->context, DD_PINNED_MEMORY, (void *)instance->fault);
  free(instance->fills);
  free(instance->tensors);
}
