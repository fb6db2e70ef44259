/* Runs transfers on a few threads. Each fills one pinned buffer while its stream copies from the other. */
#include "transfer.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* One thread reads the page cache at a fraction of the speed of the bus. */
enum { MAX_WORKERS = 8, BYTES_FOR_A_WORKER = 4 * DD_TILE_BYTES };

typedef struct {
  const drydock_weights *weights;
  void *context;
  const dd_transfer *transfers;
  size_t count;
  uint64_t tile_count, buffer_bytes;
  _Atomic uint64_t next_tile;
  _Atomic drydock_status status;
  char message[DD_MESSAGE_BYTES]; /* of the first failure */
} transfer_queue;

typedef struct {
  transfer_queue *queue;
  pthread_t thread;
  void *stream;
  char *buffers[2]; /* the first is free */
  char *scratch;    /* for a tile that must be converted or laid out again */
  uint64_t scratch_bytes;
} transfer_worker;

typedef struct {
  int64_t starts[DRYDOCK_MAX_DIMS], sizes[DRYDOCK_MAX_DIMS];
  drydock_dtype dtype;
  dd_packing packing; /* as the target has it */
} transfer_tile;

static transfer_tile tile_at(const dd_transfer *transfer, uint64_t number) {
  const drydock_tensor *target = &transfer->target;
  transfer_tile tile = {.dtype = target->data.type};
  for (uint64_t axis = target->rank; axis--;) {
    int64_t size = transfer->tile[axis], whole = target->shape[axis];
    uint64_t along = (uint64_t)((whole - 1) / size + 1);
    tile.starts[axis] = (int64_t)(number % along) * size;
    tile.sizes[axis] = whole - tile.starts[axis] < size ? whole - tile.starts[axis] : size;
    number /= along;
  }
  tile.packing = dd_pack_tile(target, tile.sizes, 0);
  return tile;
}

/* Gives the address, or the offset in its file, of one of the runs that hold the tile in a tensor. */
static uint64_t run_address(const drydock_tensor *tensor, const transfer_tile *tile, const dd_packing *packing,
                            uint64_t run) {
  int64_t offset = dd_offset_at(packing, packing->run_axis_count, tile->sizes, tensor->strides, run);
  for (uint64_t axis = 0; axis < tensor->rank; axis++) offset += tile->starts[axis] * tensor->strides[axis];
  return tensor->data.as.u + (uint64_t)offset * dd_dtype_size(tensor->data.type);
}

static drydock_status read_runs(const transfer_worker *worker, const dd_source *source, const transfer_tile *tile,
                                const dd_packing *packing, char *out) {
  const dd_driver *driver = worker->queue->weights->driver;
  uint64_t bytes = packing->run * dd_dtype_size(source->tensor.data.type);
  for (uint64_t run = 0; run < packing->span / packing->run; run++, out += bytes) {
    uint64_t address = run_address(&source->tensor, tile, packing, run);
    DD_TRY(source->file ? dd_read_file(source->file, address, bytes, out)
                        : driver->copy_to_host(out, address, bytes, worker->stream));
  }
  return source->file ? DRYDOCK_OK : driver->synchronize(worker->stream);
}

/* Counts the innermost axes along which the source has the tile in the target's order, with no gaps. */
static int matching_axes(const dd_packing *packing, const int64_t *strides) {
  int count = 0;
  while (count < packing->axis_count && strides[packing->axes[count]] == packing->strides[packing->axes[count]])
    count++;
  return count;
}

static void lay_out(const transfer_tile *tile, const char *from, drydock_dtype dtype, const int64_t *strides,
                    char *out) {
  const dd_packing *packing = &tile->packing;
  int row_axes = matching_axes(packing, strides);
  int64_t step = row_axes || !packing->axis_count ? 1 : strides[packing->axes[row_axes++]];
  uint64_t row = row_axes < packing->axis_count ? (uint64_t)packing->strides[packing->axes[row_axes]] : packing->span;
  for (uint64_t number = 0; number < packing->span / row; number++, out += row * dd_dtype_size(tile->dtype)) {
    int64_t offset = dd_offset_at(packing, row_axes, tile->sizes, strides, number);
    dd_convert(out, tile->dtype, from + offset * dd_dtype_size(dtype), dtype, step, row);
  }
}

/* Puts the source's tile in a buffer, in the target's dtype and order. */
static drydock_status stage_tile(transfer_worker *worker, const dd_source *source, const transfer_tile *tile,
                                 char *out) {
  const drydock_tensor *tensor = &source->tensor;
  dd_packing packing = dd_pack_source(source, tile->sizes);
  drydock_dtype dtype = tensor->data.type;
  if (!source->file && !dd_is_on_device(source)) {
    lay_out(tile, (const char *)(uintptr_t)run_address(tensor, tile, &packing, 0), dtype, tensor->strides, out);
    return DRYDOCK_OK;
  }
  if (dtype == tile->dtype && packing.span == tile->packing.span &&
      matching_axes(&tile->packing, packing.strides) == tile->packing.axis_count)
    return read_runs(worker, source, tile, &packing, out);
  uint64_t bytes = packing.span * dd_dtype_size(dtype);
  if (bytes > worker->scratch_bytes) {
    free(worker->scratch);
    if (!(worker->scratch = malloc(worker->scratch_bytes = bytes))) return dd_out_of_memory();
  }
  DD_TRY(read_runs(worker, source, tile, &packing, worker->scratch));
  lay_out(tile, worker->scratch, dtype, packing.strides, out);
  return DRYDOCK_OK;
}

static drydock_status compare_tile(transfer_worker *worker, const dd_transfer *transfer, const transfer_tile *tile) {
  const char *model = worker->queue->weights->model->block.name, *name = transfer->source.name;
  DD_TRY(stage_tile(worker, &transfer->twin, tile, worker->buffers[1]));
  if (!memcmp(worker->buffers[0], worker->buffers[1], tile->packing.span * dd_dtype_size(tile->dtype)))
    return DRYDOCK_OK;
  if (name == transfer->twin.name)
    return dd_fail(DRYDOCK_ERROR_WEIGHTS,
                   "%s: %s was an expanded tensor at the build, and the values given differ along its expanded axis. "
                   "Make it contiguous, and build again.",
                   model, name);
  return dd_fail(DRYDOCK_ERROR_WEIGHTS,
                 "%s: %s and %s were one tied tensor at the build, and the values given differ. Build the model with "
                 "them untied.",
                 model, name, transfer->twin.name);
}

static drydock_status run_tile(transfer_worker *worker, const dd_transfer *transfer, uint64_t number) {
  const dd_driver *driver = worker->queue->weights->driver;
  transfer_tile tile = tile_at(transfer, number);
  char *buffer = worker->buffers[0];
  DD_TRY(stage_tile(worker, &transfer->source, &tile, buffer));
  if (transfer->twin.name) return compare_tile(worker, transfer, &tile);
  DD_TRY(driver->synchronize(worker->stream)); /* which frees the other buffer */
  worker->buffers[0] = worker->buffers[1];
  worker->buffers[1] = buffer;
  uint64_t bytes = tile.packing.run * dd_dtype_size(tile.dtype);
  for (uint64_t run = 0; run < tile.packing.span / tile.packing.run; run++, buffer += bytes)
    DD_TRY(driver->copy_to_device(run_address(&transfer->target, &tile, &tile.packing, run), buffer, bytes,
                                  worker->stream));
  return DRYDOCK_OK;
}

static drydock_status run_tiles(transfer_worker *worker) {
  transfer_queue *queue = worker->queue;
  const dd_transfer *transfer = queue->transfers, *last = transfer + queue->count - 1;
  for (uint64_t tile; !queue->status && (tile = atomic_fetch_add(&queue->next_tile, 1)) < queue->tile_count;) {
    while (transfer < last && transfer[1].first_tile <= tile) transfer++;
    DD_TRY(run_tile(worker, transfer, tile - transfer->first_tile));
  }
  return DRYDOCK_OK;
}

static void work_on_transfers(transfer_worker *worker) {
  const drydock_weights *weights = worker->queue->weights;
  drydock_status status = weights->driver->create_stream(&worker->stream), none = DRYDOCK_OK;
  if (!status) {
    status = run_tiles(worker);
    status = DD_FINALLY(status, weights->driver->synchronize(worker->stream));
    dd_destroy(weights->driver, &weights->context, DD_STREAM, worker->stream);
  }
  free(worker->scratch);
  if (status && atomic_compare_exchange_strong(&worker->queue->status, &none, status))
    strcpy(worker->queue->message, drydock_last_error());
}

/* A thread that cannot start leaves the work to the others. */
static void *transfer_thread(void *worker) {
  const transfer_queue *queue = ((transfer_worker *)worker)->queue;
  const dd_driver *driver = queue->weights->driver;
  int mode;
  if (!driver->set_context(queue->context) && !driver->relax_capture_mode(&mode)) work_on_transfers(worker);
  return NULL;
}

/* Returns the count of workers, of which the first is this thread. The others take none of the program's signals. */
static size_t start_workers(transfer_worker *workers, size_t count) {
  sigset_t all, earlier;
  size_t started = 1;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &earlier);
  while (started < count && !pthread_create(&workers[started].thread, NULL, transfer_thread, &workers[started]))
    started++;
  pthread_sigmask(SIG_SETMASK, &earlier, NULL);
  return started;
}

/* Returns how many workers the job needs. */
static size_t plan_transfers(transfer_queue *queue, dd_transfer *transfers) {
  uint64_t bytes = 0;
  for (dd_transfer *transfer = transfers; transfer < transfers + queue->count; transfer++) {
    uint64_t tiles = dd_choose_tile(transfer);
    uint64_t size = dd_pack_tile(&transfer->target, transfer->tile, 0).span * dd_dtype_size(transfer->target.data.type);
    transfer->first_tile = queue->tile_count;
    queue->tile_count += tiles;
    if (size > queue->buffer_bytes) queue->buffer_bytes = (size + 4095) / 4096 * 4096;
    bytes += tiles * size;
  }
  long cores = sysconf(_SC_NPROCESSORS_ONLN);
  uint64_t most = cores < 1 ? 1 : cores < MAX_WORKERS ? (uint64_t)cores : MAX_WORKERS;
  return bytes / BYTES_FOR_A_WORKER < most ? bytes / BYTES_FOR_A_WORKER + 1 : most;
}

drydock_status dd_run_transfers(const drydock_weights *weights, dd_transfer *transfers, size_t count) {
  if (!count) return DRYDOCK_OK;
  transfer_queue queue = {.weights = weights, .transfers = transfers, .count = count};
  transfer_worker workers[MAX_WORKERS];
  size_t worker_count = plan_transfers(&queue, transfers);
  void *pinned;
  uint64_t address;
  DD_TRY(weights->driver->context_handle(&queue.context));
  DD_TRY(weights->driver->allocate_pinned(2 * worker_count * queue.buffer_bytes, &pinned, &address));
  for (size_t index = 0; index < worker_count; index++) {
    char *buffer = (char *)pinned + 2 * index * queue.buffer_bytes;
    workers[index] = (transfer_worker){.queue = &queue, .buffers = {buffer, buffer + queue.buffer_bytes}};
  }
  worker_count = start_workers(workers, worker_count);
  work_on_transfers(workers);
  while (--worker_count) pthread_join(workers[worker_count].thread, NULL);
  dd_destroy(weights->driver, &weights->context, DD_PINNED_MEMORY, pinned);
  return queue.status ? dd_fail(queue.status, "%s", queue.message) : DRYDOCK_OK;
}
