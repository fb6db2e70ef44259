/* Decides where each of a model's tensors lies, and fills the memory that is the runtime's own. */
#include "../plan/function.h"
#include "transfer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  drydock_weights *weights;
  dd_checkpoint *checkpoint;
  const dd_source **sources; /* one for each of the model's tensors, or NULL */
  dd_transfer *transfers;
  size_t transfer_count, transfer_capacity;
  void *stream;
  uint64_t ready_devices; /* a bit for each on which no work is writing a source */
} weight_loader;

static drydock_status add_transfer(weight_loader *loader, const dd_source *source, const dd_source *twin,
                                   drydock_tensor target) {
  dd_transfer *transfers =
      dd_grown(loader->transfers, loader->transfer_count, &loader->transfer_capacity, sizeof *transfers);
  if (!transfers) return dd_out_of_memory();
  loader->transfers = transfers;
  dd_transfer *added = &transfers[loader->transfer_count++];
  *added = (dd_transfer){.source = *source, .target = target};
  if (!twin) return DRYDOCK_OK;
  added->twin = *twin;
  added->target = drydock_contiguous(target.data, target.rank, target.shape);
  return DRYDOCK_OK;
}

static drydock_status run_added_transfers(weight_loader *loader) {
  size_t count = loader->transfer_count;
  loader->transfer_count = 0;
  return dd_run_transfers(loader->weights, loader->transfers, count);
}

/* Checks a tensor that the caller gave, and settles where it lies. */
static drydock_status locate_source(const drydock_weights *weights, dd_source *source) {
  drydock_arg *data = &source->tensor.data;
  const char *model = weights->model->block.name;
  drydock_tensor reach = source->tensor;
  for (uint64_t axis = 0; axis < reach.rank; axis++) {
    if (reach.strides[axis] < 0) reach.strides[axis] = (int64_t)-(uint64_t)reach.strides[axis];
  }
  uint64_t bytes = dd_bytes_spanned(&reach);
  if (data->kind != DRYDOCK_POINTER || !data->as.u || bytes > (data->size ? data->size : INT64_MAX))
    return dd_fail(DRYDOCK_ERROR_WEIGHTS, "%s: %s has no memory, or too little for its shape and strides.", model,
                   source->name);
  if (data->memory == DRYDOCK_MEMORY_HOST || data->memory == DRYDOCK_MEMORY_CUDA + weights->backend) return DRYDOCK_OK;
  if (data->memory != DRYDOCK_MEMORY_UNKNOWN)
    return dd_fail(DRYDOCK_ERROR_WEIGHTS, "%s: %s is in no memory that %s can read. Copy it to the host.", model,
                   source->name, weights->driver->name);
  int device;
  DD_TRY(weights->driver->pointer_device(data->as.u, &device));
  data->memory = (uint8_t)(device < 0 ? DRYDOCK_MEMORY_HOST : DRYDOCK_MEMORY_CUDA + weights->backend);
  data->device = (uint16_t)device;
  return DRYDOCK_OK;
}

/* The caller has no stream to name, and the copies run on streams of their own. */
static drydock_status wait_for_source(weight_loader *loader, const dd_source *source) {
  const drydock_weights *weights = loader->weights;
  dd_device_context gpu = {
      .driver = weights->driver, .ordinal = source->tensor.data.device, .current = weights->context};
  dd_context context;
  if (!dd_is_on_device(source)) return DRYDOCK_OK;
  DD_TRY(dd_device_at(weights->backend, gpu.ordinal, &gpu.device));
  if (loader->ready_devices >> gpu.ordinal & 1) return DRYDOCK_OK;
  loader->ready_devices |= UINT64_C(1) << gpu.ordinal;
  DD_TRY(dd_push_context(&gpu, &context));
  return dd_pop_context(&gpu, gpu.driver->synchronize_context());
}

static bool is_same_source(const dd_source *one, const dd_source *other) {
  return one->file == other->file && one->tensor.data.as.u == other->tensor.data.as.u &&
         dd_is_laid_out_alike(&one->tensor, &other->tensor);
}

/* What is one element at the build must have one value in the source: under each name, and along a stride of 0. */
static drydock_status choose_source(weight_loader *loader, size_t index) {
  const drydock_model *model = loader->weights->model;
  const dd_model_tensor *tensor = &model->tensors[index];
  drydock_tensor target = dd_layout_of(tensor);
  const dd_source *chosen = NULL;
  if (!(tensor->flags & DD_IN_STATE_DICT) || tensor->role == DRYDOCK_CONSTANT || !dd_tensor_bytes(tensor))
    return DRYDOCK_OK;
  for (uint32_t name = 0; name < tensor->name_count; name++) {
    dd_source *found = (dd_source *)dd_find_source(loader->checkpoint, model->names[tensor->first_name + name]);
    if (!found) continue;
    if (!found->file) DD_TRY(locate_source(loader->weights, found));
    DD_TRY(wait_for_source(loader, found));
    if (!chosen) chosen = found;
    else if (!is_same_source(chosen, found)) DD_TRY(add_transfer(loader, chosen, found, target));
  }
  if (!(loader->sources[index] = chosen)) return DRYDOCK_OK;
  if (dd_axes_overlap(&target) && !(dd_is_on_device(chosen) && dd_is_laid_out_alike(&chosen->tensor, &target)))
    return dd_fail(DRYDOCK_ERROR_WEIGHTS,
                   "%s: %s was built as a view whose elements overlap. Make it contiguous, and build again.",
                   model->block.name, chosen->name);
  dd_source expanded = *chosen;
  for (uint64_t axis = 0; axis < target.rank; axis++) {
    if (!target.strides[axis]) expanded.tensor.strides[axis] = 0;
  }
  return is_same_source(chosen, &expanded) ? DRYDOCK_OK : add_transfer(loader, chosen, &expanded, target);
}

static bool can_borrow(const drydock_weights *weights, const dd_model_tensor *tensor, const dd_source *source) {
  drydock_tensor target = dd_layout_of(tensor);
  const drydock_arg *data = &source->tensor.data;
  return tensor->role == DRYDOCK_WEIGHT && dd_is_on_device(source) && data->device == weights->context.device &&
         data->as.u % 16 == 0 && dd_is_laid_out_alike(&source->tensor, &target);
}

/* Returns the bytes that the tensor takes of the weights' own memory. */
static uint64_t owned_bytes(const weight_loader *loader, size_t index) {
  const dd_model_tensor *tensor = &loader->weights->model->tensors[index];
  const dd_source *source = loader->sources[index];
  if (source ? can_borrow(loader->weights, tensor, source) : tensor->role != DRYDOCK_CONSTANT) return 0;
  return (dd_tensor_bytes(tensor) + DD_TENSOR_ALIGNMENT - 1) / DD_TENSOR_ALIGNMENT * DD_TENSOR_ALIGNMENT;
}

static drydock_status fill_constant(const weight_loader *loader, const dd_model_tensor *tensor, const drydock_arg *to) {
  const dd_driver *driver = loader->weights->driver;
  char *pattern;
  DD_TRY(dd_read_pattern(loader->weights->model, tensor, &pattern));
  drydock_status status = dd_fill(driver, to->as.u, to->size, pattern, tensor->pattern.size, loader->stream);
  status = DD_FINALLY(status, driver->synchronize(loader->stream));
  free(pattern);
  return status;
}

static drydock_status fill_tensor(weight_loader *loader, size_t index) {
  const drydock_weights *weights = loader->weights;
  const dd_source *source = loader->sources[index];
  drydock_tensor target = dd_layout_of(&weights->model->tensors[index]);
  target.data = weights->tensors[index];
  if (!source) return fill_constant(loader, &weights->model->tensors[index], &target.data);
  if (dd_is_on_device(source) && dd_is_laid_out_alike(&source->tensor, &target))
    return weights->driver->copy_on_device(target.data.as.u, source->tensor.data.as.u, target.data.size,
                                           loader->stream);
  return add_transfer(loader, source, NULL, target);
}

static drydock_status allocate_weights(drydock_weights *weights, uint64_t bytes) {
  drydock_status status = bytes ? weights->driver->allocate(bytes, &weights->memory) : DRYDOCK_OK;
  if (status != DRYDOCK_ERROR_MEMORY) return status;
  return dd_fail(status, "%s: its weights need %" PRIu64 " bytes, which device %d does not have free. (%s)",
                 weights->model->block.name, bytes, weights->context.device, drydock_last_error());
}

static drydock_status place_tensors(weight_loader *loader) {
  drydock_weights *weights = loader->weights;
  size_t count = weights->model->counts[DD_TENSORS];
  uint64_t bytes = 0;
  for (size_t index = 0; index < count; index++) DD_TRY(choose_source(loader, index));
  DD_TRY(run_added_transfers(loader));
  for (size_t index = 0; index < count; index++) bytes += owned_bytes(loader, index);
  DD_TRY(allocate_weights(weights, bytes));
  for (uint64_t index = 0, next = weights->memory; index < count; index++, next += bytes) {
    const dd_model_tensor *tensor = &weights->model->tensors[index];
    const dd_source *source = loader->sources[index];
    drydock_arg *pointer = &weights->tensors[index];
    bytes = owned_bytes(loader, index);
    *pointer = drydock_buffer(bytes    ? next
                              : source ? source->tensor.data.as.u
                                       : 0,
                              tensor->dtype, dd_tensor_bytes(tensor));
    pointer->memory = (uint8_t)(DRYDOCK_MEMORY_CUDA + weights->backend);
    pointer->device = (uint16_t)weights->context.device;
    if (bytes) DD_TRY(fill_tensor(loader, index));
  }
  DD_TRY(run_added_transfers(loader));
  return dd_check_unchanged(loader->checkpoint);
}

static drydock_status fill_weights(drydock_weights *weights, dd_checkpoint *checkpoint, uint64_t flags) {
  const dd_driver *driver = weights->driver;
  weight_loader loader = {.weights = weights, .checkpoint = checkpoint};
  if (flags & DRYDOCK_TENSORS_ARE_READY) loader.ready_devices = UINT64_MAX;
  int mode;
  DD_TRY(driver->relax_capture_mode(&mode));
  loader.sources = calloc((size_t)weights->model->counts[DD_TENSORS] + 1, sizeof *loader.sources);
  drydock_status status = loader.sources ? driver->create_stream(&loader.stream) : dd_out_of_memory();
  if (!status) {
    status = place_tensors(&loader);
    status = DD_FINALLY(status, driver->synchronize(loader.stream));
    dd_destroy(driver, &weights->context, DD_STREAM, loader.stream);
  }
  driver->restore_capture_mode(mode);
  free(loader.sources);
  free(loader.transfers);
  return status;
}

/* The vendor is that of the tensors or, if they are on no GPU, one that the model's functions were built for. */
static drydock_status start_model_backend(const drydock_model *model, const dd_checkpoint *checkpoint, int *backend) {
  drydock_bundle *bundle = model->block.bundle;
  const drydock_function *function = NULL;
  for (size_t index = 0; !function || function->model != model; index++) {
    if (index == drydock_function_count(bundle)) return dd_damaged_block(&model->block, "there is no function");
    DD_TRY(drydock_function_at(bundle, index, &function));
  }
  for (size_t index = 0; index < checkpoint->count; index++) {
    *backend = checkpoint->sources[index].tensor.data.memory - DRYDOCK_MEMORY_CUDA;
    if (*backend >= 0 && *backend < DD_BACKEND_COUNT && function->signature.backends >> *backend & 1)
      return dd_start_driver(dd_driver_of(*backend));
  }
  return dd_start_backend(&function->signature, backend);
}

static drydock_status make_weights(const drydock_model *model, dd_checkpoint *checkpoint, const char *origin,
                                   int device, uint64_t flags, drydock_weights **made) {
  if (flags >= 2 * DRYDOCK_TENSORS_ARE_READY)
    return dd_fail(DRYDOCK_ERROR_USAGE, "%s: the flags for its weights are unknown", model->block.name);
  DD_TRY(dd_match_weights(model, checkpoint, origin, flags));
  dd_device_context gpu = {0};
  DD_TRY(start_model_backend(model, checkpoint, &gpu.backend));
  gpu.driver = dd_driver_of(gpu.backend);
  DD_TRY(gpu.driver->current_context(&gpu.current));
  gpu.ordinal = device != -1 ? device : gpu.current.device < 0 ? 0 : gpu.current.device;
  DD_TRY(dd_device_at(gpu.backend, gpu.ordinal, &gpu.device));
  drydock_weights *weights = calloc(1, sizeof *weights + model->counts[DD_TENSORS] * sizeof *weights->tensors);
  if (!weights) return dd_out_of_memory();
  atomic_init(&weights->references, 1);
  weights->model = model;
  weights->backend = gpu.backend;
  weights->driver = gpu.driver;
  drydock_status status = dd_push_context(&gpu, &weights->context);
  if (!status) status = dd_pop_context(&gpu, fill_weights(weights, checkpoint, flags));
  if (status) drydock_release_weights(weights);
  else *made = weights;
  return status;
}

drydock_status drydock_load_weights(const drydock_model *model, const char *path, int device, uint64_t flags,
                                    drydock_weights **weights) {
  if (weights) *weights = NULL;
  DD_REQUIRE_POINTERS(model && weights);
  dd_checkpoint checkpoint = {0};
  drydock_status status = path ? dd_open_checkpoint(&checkpoint, path) : DRYDOCK_OK;
  if (!status) status = make_weights(model, &checkpoint, path ? path : "a null path", device, flags, weights);
  dd_close_checkpoint(&checkpoint);
  return status;
}

static drydock_status list_given_tensors(const drydock_named_tensor *tensors, size_t count, dd_checkpoint *checkpoint) {
  if (!(checkpoint->sources = calloc(count + 1, sizeof *checkpoint->sources))) return dd_out_of_memory();
  for (const drydock_named_tensor *given = tensors; checkpoint->count < count; given++) {
    if (!given->name)
      return dd_fail(DRYDOCK_ERROR_USAGE, "the name of weight %zu is a null pointer", checkpoint->count);
    checkpoint->sources[checkpoint->count++] =
        (dd_source){given->name, dd_dtype_name(given->tensor.data.type), NULL, given->tensor};
  }
  const char *repeated = dd_sort_sources(checkpoint->sources, count);
  return repeated ? dd_fail(DRYDOCK_ERROR_WEIGHTS, "the weight %s is given twice. Give it once.", repeated)
                  : DRYDOCK_OK;
}

drydock_status drydock_bind_weights(const drydock_model *model, const drydock_named_tensor *tensors, size_t count,
                                    int device, uint64_t flags, drydock_weights **weights) {
  if (weights) *weights = NULL;
  DD_REQUIRE_POINTERS(model && weights && (tensors || !count));
  dd_checkpoint checkpoint = {0};
  drydock_status status = list_given_tensors(tensors, count, &checkpoint);
  if (!status) status = make_weights(model, &checkpoint, "the tensors given", device, flags, weights);
  dd_close_checkpoint(&checkpoint);
  return status;
}

void drydock_release_weights(drydock_weights *weights) {
  if (!weights || atomic_fetch_sub(&weights->references, 1) != 1) return;
  dd_free_memory(weights->driver, &weights->context, weights->memory);
  free(weights);
}

drydock_device drydock_weights_device(const drydock_weights *weights) {
  return weights ? (drydock_device){1u << weights->backend, weights->context.device} : (drydock_device){0, -1};
}

drydock_status drydock_weights_address(const drydock_weights *weights, size_t index, uint64_t *address) {
  DD_REQUIRE_POINTERS(weights && address);
  DD_TRY(dd_check_index(weights->model->block.name, "tensor", index, weights->model->counts[DD_TENSORS]));
  *address = weights->tensors[index].as.u;
  return DRYDOCK_OK;
}
