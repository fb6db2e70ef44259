/* What the runtime asks of a GPU driver. cuda.c and hip.c each fill in a dd_driver. */
#ifndef DD_DRIVER_H
#define DD_DRIVER_H

#include "bundle.h"
#include "cuda_api.h"

typedef struct {
  char name[128];
  char target[32];
  uint32_t capability; /* 90 for sm_90; 0 on HIP */
  uint32_t driver_version;
  uint32_t max_shared;
  uint32_t multiprocessors;
  uint32_t max_grid[3];
  uint32_t max_threads_per_axis; /* grid x times block x, or 0 where that has no limit of its own */
} dd_device;

typedef struct {
  uint64_t id; /* never reused, unlike a context's address */
  int device;  /* -1 where the thread has no context */
} dd_context;

/* See direct.c. A parameter's way, in bytes, from among a call's arguments into the block. A null one has no dtype. */
typedef struct {
  uint16_t from, to;
  uint8_t param, dtype, size;
} dd_move;

/* One variant, loaded into one context. What a launch reads starts a cache line. */
typedef struct dd_module {
  dd_context context;
  const drydock_variant *variant;
  void *module;
  struct dd_module *next;
  const char *queue_name;
  dd_stencil *stencil; /* NULL unless it is direct */
  dd_launch_attribute attributes[4];
  /* cuLaunchKernelEx itself, or what does its work on HIP. It returns the driver's code. */
  _Alignas(64) int (*queue)(const dd_launch_config *config, void *function, void **params, void **extra);
  void *function;
  uint32_t threads, shared, most_programs[3];
  uint8_t cluster[3], attribute_count;
  bool is_direct, takes_block;     /* the driver copies one block faster than it follows a pointer for each parameter */
  uint8_t move_count, plain_count; /* plain ones come first, then floats and nulls */
  size_t block_size;
  dd_move moves[];
} dd_module;

enum { DD_ON_HOST = -1, DD_ON_ANY_DEVICE = -2 }; /* pageable; pinned or managed */

typedef struct {
  const char *name;
  _Atomic bool *started;
  drydock_status (*start)(void);
  drydock_status (*describe)(int ordinal, dd_device *device);
  drydock_status (*locate)(uint64_t address, int *device);
  drydock_status (*current)(dd_context *context);
  /* Makes the device's primary context current until `leave`, which takes the earlier context. */
  drydock_status (*enter)(int device, dd_context *context);
  drydock_status (*leave)(const dd_context *earlier);
  /* The current context's id, as cuCtxGetId gives it. It sets no message, and may be read once the driver has started.
   */
  int (*const *identify_context)(void *null, unsigned long long *id);
  drydock_status (*failed)(drydock_status status, const char *call, int code);
  /* Sets the module's handles, attributes, `queue` and `takes_block`. */
  drydock_status (*load)(const void *image, const dd_device *device, dd_module *module);
  void (*unload)(const dd_module *module);
  drydock_status (*allocate)(uint64_t size, void *stream, uint64_t *address);
  drydock_status (*release)(uint64_t address, void *stream);
  /* Work queued later on `after` waits for the work queued so far on `before`. */
  drydock_status (*order)(void *before, void *after);
  /* Blocks until the stream's work has run. A launch never does. */
  drydock_status (*wait)(void *stream);
  /* Lets this thread do what a capture would forbid, until `restore` is given the earlier mode. */
  drydock_status (*relax)(int *earlier);
  void (*restore)(int earlier);
  /* Makes a stream and captures it, until `end_capture` destroys it. With no `executable`, the capture is dropped. */
  drydock_status (*begin_capture)(void **stream);
  drydock_status (*end_capture)(void *stream, void **executable);
  drydock_status (*is_capturing)(void *stream, bool *capturing);
  drydock_status (*replay)(void *executable, void *stream);
  void (*discard)(const dd_context *context, void *executable);
  bool captures_cooperative;
} dd_driver;

DD_PRIVATE const dd_driver *dd_cuda_driver(void);
DD_PRIVATE const dd_driver *dd_hip_driver(void);
static inline const dd_driver *dd_driver_of(int backend) {
  return backend == DD_CUDA ? dd_cuda_driver() : dd_hip_driver();
}

typedef struct {
  _Alignas(128) uint64_t words[16]; /* as CUDA 13 declares it; CUDA 12 asks for 64 */
} dd_tensor_map;

DD_PRIVATE drydock_status dd_encode_tensor_map(const dd_map *map, const drydock_descriptor *descriptor,
                                               dd_tensor_map *encoded);

typedef struct {
  const char *name;
  size_t offset; /* of its function pointer in the driver's table */
} dd_symbol;

/* Resolves every symbol, or names the first that the library lacks. */
DD_PRIVATE const char *dd_bind_symbols(void *library, const dd_symbol *symbols, size_t count, void *table);
#define DD_FORK_REMEDY "Fork before the first use of the GPU, or spawn the process."
DD_PRIVATE drydock_status dd_start_driver(const dd_driver *driver);
/* What is known of a device stays known in a fork's child. */
DD_PRIVATE drydock_status dd_device_at(int backend, int ordinal, const dd_device **device);

/* The variant's module in the current context, which must be `context`. */
DD_PRIVATE drydock_status dd_module_in(const drydock_variant *variant, bool ptx, const dd_context *context,
                                       const dd_device *device, const dd_module **module);
DD_PRIVATE void dd_free_modules(drydock_variant *variant, bool unload);

static inline uint32_t dd_most_programs(const dd_variant *record, const dd_device *device, int axis) {
  uint32_t blocks = device->max_grid[axis];
  if (!axis && device->max_threads_per_axis && device->max_threads_per_axis / record->threads < blocks)
    blocks = device->max_threads_per_axis / record->threads;
  return blocks / record->cluster[axis];
}

DD_PRIVATE DD_COLD drydock_status dd_queue_failed(const dd_module *module, int code);

/* The grid must be within the module's limits. */
static inline drydock_status dd_queue(const dd_module *module, const drydock_grid *grid, void *stream, void **params,
                                      void **extra) {
  dd_launch_config config = {{(uint32_t)grid->x * module->cluster[0], (uint32_t)grid->y * module->cluster[1],
                              (uint32_t)grid->z * module->cluster[2]},
                             {module->threads, 1, 1},
                             module->shared,
                             stream,
                             module->attribute_count ? module->attributes : NULL,
                             module->attribute_count};
  int code = module->queue(&config, module->function, params, extra);
  return code ? dd_queue_failed(module, code) : DRYDOCK_OK;
}

#endif
