/* Takes tensors from their sources to the device, a tile at a time, so that host memory stays small. */
#ifndef DD_TRANSFER_H
#define DD_TRANSFER_H

#include "../checkpoint/checkpoint.h"
#include "weights.h"

/* A source's `data.memory` has been settled: it is DRYDOCK_MEMORY_HOST if the host can read it. */
static inline bool dd_is_on_device(const dd_source *source) {
  return source->tensor.data.memory >= DRYDOCK_MEMORY_CUDA;
}

/* Copies `source` to `target`, or else checks that `twin` has the values of `source` in the target's dtype. */
typedef struct {
  dd_source source, twin; /* a copy's twin has no name */
  drydock_tensor target;  /* it has elements, and they overlap only along strides of 0 */
  int64_t tile[DRYDOCK_MAX_DIMS];
  uint64_t first_tile; /* among those of all transfers */
} dd_transfer;

/* How a tile lies in a buffer: as in its tensor within a run, and with the runs side by side. Sizes count elements. */
typedef struct {
  int axes[DRYDOCK_MAX_DIMS]; /* those that move, from the least stride up */
  int axis_count, run_axis_count;
  int64_t strides[DRYDOCK_MAX_DIMS];
  uint64_t run, span;
} dd_packing;

/* tiles.c */
enum { DD_TILE_BYTES = 1 << 21 };
/* `sizes` are the tile's. A run may have gaps of up to `gap` elements. */
DD_PRIVATE dd_packing dd_pack_tile(const drydock_tensor *tensor, const int64_t *sizes, uint64_t gap);
DD_PRIVATE dd_packing dd_pack_source(const dd_source *source, const int64_t *sizes);
/* Gives the offset of a position, counted over the packing's axes from `first_axis` on. */
DD_PRIVATE int64_t dd_offset_at(const dd_packing *packing, int first_axis, const int64_t *sizes, const int64_t *strides,
                                uint64_t position);
/* Sets the transfer's `tile`, and returns how many it has. */
DD_PRIVATE uint64_t dd_choose_tile(dd_transfer *transfer);
/* Whether each element is at the same place in both, which have one shape. */
DD_PRIVATE bool dd_is_laid_out_alike(const drydock_tensor *one, const drydock_tensor *other);
/* Whether one axis reaches into another, as in a sliding window. */
DD_PRIVATE bool dd_axes_overlap(const drydock_tensor *tensor);

/* convert.c. Writes `count` elements side by side. The dtypes are equal, or both are from fp16 to fp64. */
DD_PRIVATE void dd_convert(char *to, drydock_dtype to_dtype, const char *from, drydock_dtype from_dtype,
                           int64_t from_stride, uint64_t count);

/* match.c. Checks every tensor that the model takes from a checkpoint, and names all that do not fit. */
DD_PRIVATE drydock_status dd_match_weights(const drydock_model *model, const dd_checkpoint *checkpoint,
                                           const char *origin, uint64_t flags);

/* transfer.c. The weights' context must be current. All work has ended when it returns, even after a failure. */
DD_PRIVATE drydock_status dd_run_transfers(const drydock_weights *weights, dd_transfer *transfers, size_t count);

#endif
