/* Cuts a tensor into tiles that both its source and its target hold in few runs of memory. */
#include "transfer.h"

#include <string.h>

dd_packing dd_pack_tile(const drydock_tensor *tensor, const int64_t *sizes, uint64_t gap) {
  dd_packing packing = {.run = 1, .span = 1};
  const int64_t *strides = tensor->strides;
  for (int axis = 0; axis < (int)tensor->rank; axis++) {
    if (sizes[axis] == 1 || !strides[axis]) continue;
    int place = packing.axis_count++;
    /* A negative stride sorts last, and joins no run. */
    for (; place && (uint64_t)strides[packing.axes[place - 1]] > (uint64_t)strides[axis]; place--)
      packing.axes[place] = packing.axes[place - 1];
    packing.axes[place] = axis;
  }
  for (int place = 0; place < packing.axis_count; place++) {
    int axis = packing.axes[place];
    bool joins_run = place == packing.run_axis_count && (uint64_t)strides[axis] <= packing.run + gap;
    packing.strides[axis] = joins_run ? strides[axis] : (int64_t)packing.span;
    packing.span += (uint64_t)(sizes[axis] - 1) * (uint64_t)packing.strides[axis];
    if (joins_run) packing.run = packing.span, packing.run_axis_count++;
  }
  return packing;
}

/* Reading a small gap is cheaper than another system call. */
dd_packing dd_pack_source(const dd_source *source, const int64_t *sizes) {
  return dd_pack_tile(&source->tensor, sizes, 64);
}

int64_t dd_offset_at(const dd_packing *packing, int first_axis, const int64_t *sizes, const int64_t *strides,
                     uint64_t position) {
  int64_t offset = 0;
  for (const int *axis = packing->axes + first_axis; position; position /= (uint64_t)sizes[*axis++])
    offset += (int64_t)(position % (uint64_t)sizes[*axis]) * strides[*axis];
  return offset;
}

static bool tile_fits(const dd_transfer *transfer) {
  const int64_t *tile = transfer->tile;
  uint64_t most = DD_TILE_BYTES / dd_dtype_size(transfer->target.data.type);
  return dd_pack_tile(&transfer->target, tile, 0).span <= most &&
         dd_pack_source(&transfer->source, tile).span <= most && dd_pack_source(&transfer->twin, tile).span <= most;
}

/* Counts the reads and copies for each element. */
static double tile_cost(const dd_transfer *transfer, const int64_t *tile) {
  return 1 / (double)dd_pack_tile(&transfer->target, tile, 0).run +
         1 / (double)dd_pack_source(&transfer->source, tile).run;
}

uint64_t dd_choose_tile(dd_transfer *transfer) {
  const drydock_tensor *target = &transfer->target;
  int64_t *tile = memcpy(transfer->tile, target->shape, sizeof transfer->tile);
  while (!tile_fits(transfer)) {
    uint64_t best = 0;
    double least = 3;
    for (uint64_t axis = 0; axis < target->rank; axis++) {
      int64_t whole = tile[axis];
      tile[axis] -= whole / 2;
      double cost = tile_cost(transfer, tile);
      if (whole > 1 && cost < least) best = axis, least = cost;
      tile[axis] = whole;
    }
    tile[best] -= tile[best] / 2;
  }
  uint64_t count = 1;
  for (uint64_t axis = 0; axis < target->rank; axis++) count *= (uint64_t)((target->shape[axis] - 1) / tile[axis] + 1);
  return count;
}

bool dd_is_laid_out_alike(const drydock_tensor *one, const drydock_tensor *other) {
  for (uint64_t axis = 0; axis < one->rank; axis++) {
    if (one->shape[axis] != 1 && one->strides[axis] != other->strides[axis]) return false;
  }
  return one->data.type == other->data.type;
}

bool dd_axes_overlap(const drydock_tensor *tensor) {
  dd_packing packing = dd_pack_tile(tensor, tensor->shape, 0);
  int64_t span = 1;
  for (const int *axis = packing.axes; axis < packing.axes + packing.axis_count; axis++) {
    if (tensor->strides[*axis] < span) return true;
    span += (tensor->shape[*axis] - 1) * tensor->strides[*axis];
  }
  return false;
}
