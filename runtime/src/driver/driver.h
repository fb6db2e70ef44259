/* The interface to a GPU driver. cuda.c and hip.c each fill in a dd_driver. */
#ifndef DD_DRIVER_H
#define DD_DRIVER_H

#include "../bundle/bundle.h"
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
  /* Only a build reads these, to describe the GPU to its script. */
  uint64_t memory;
  uint32_t l2_cache, threads_per_multiprocessor;
  bool is_integrated;
} dd_device;

typedef struct {
  uint64_t id; /* never reused, unlike a context's address */
  int device;  /* -1 where the thread has no context */
} dd_context;

/* Copies one parameter from a call's array of arguments into the parameter buffer. `from` and `to` are byte offsets.
 * The dtype is 0 for a parameter that is always null. */
typedef struct {
  uint16_t from, to;
  uint8_t param, dtype, size;
} dd_move;

/* One variant, loaded into one context. The fields that a launch reads start a cache line. */
typedef struct {
  dd_context context;
  const drydock_variant *variant;
  void *module;
  const char *queue_name;
  dd_launch_attribute attributes[4];
  /* This is cuLaunchKernelEx itself, or an adapter for HIP. It returns the driver's error code. */
  _Alignas(64) int (*queue)(const dd_launch_config *config, void *function, void **params, void **extra);
  void *function;
  uint32_t threads, shared, max_programs[3];
  uint8_t cluster[3], attribute_count;
  bool is_direct;    /* `moves` alone can pack its parameters */
  bool takes_buffer; /* the driver copies one buffer faster than it follows a pointer for each parameter */
  uint8_t move_count, plain_count; /* plain copies come first, then floats and nulls */
  size_t buffer_size;
  dd_move moves[];
} dd_module;

enum { DD_ON_HOST = -1, DD_ON_ANY_DEVICE = -2 }; /* pageable; pinned or managed */

/* What `destroy` takes. Device memory's handle is its address, and pinned memory's is its address on the host.
 * An event is waited for first, unless it was recorded in a capture. */
typedef enum {
  DD_DEVICE_MEMORY,
  DD_PINNED_MEMORY,
  DD_STREAM,
  DD_EVENT,
  DD_CAPTURED_EVENT,
  DD_GRAPH,
  DD_EXECUTABLE
} dd_resource;

/* A function that takes no context works in the current one. */
typedef struct {
  const char *name;
  _Atomic bool *started;
  drydock_status (*start)(void);
  drydock_status (*describe)(int ordinal, dd_device *device);
  drydock_status (*pointer_device)(uint64_t address, int *device);
  /* Replaces an address by the one that kernels of the current context use for that memory. */
  drydock_status (*device_address)(uint64_t *address);
  drydock_status (*current_context)(dd_context *context);
  /* Makes the device's primary context current until `pop_context`, which takes the earlier context. */
  drydock_status (*push_context)(int device, dd_context *context);
  drydock_status (*pop_context)(const dd_context *earlier);
  /* These give a new thread the context that another has current. */
  drydock_status (*context_handle)(void **handle);
  drydock_status (*set_context)(void *handle);
  /* Blocks until all the context's work has run. It fails, and spoils the capture, if any stream is being captured. */
  drydock_status (*synchronize_context)(void);
  /* Points to cuCtxGetId or its equivalent, once the driver has started. That function sets no error message. */
  int (*const *context_id)(void *null, unsigned long long *id);
  drydock_status (*failed)(drydock_status status, const char *call, int code);
  /* Sets the module's handles, attributes, `queue` and `takes_buffer`. */
  drydock_status (*load)(const void *image, const dd_device *device, dd_module *module);
  void (*unload)(const dd_module *module);
  drydock_status (*malloc_async)(int device, uint64_t size, void *stream, uint64_t *address);
  drydock_status (*free_async)(uint64_t address, void *stream);
  /* Both give DRYDOCK_ERROR_MEMORY if there is too little, and take no size of 0. Memory is aligned to 256 bytes. */
  drydock_status (*allocate)(uint64_t size, uint64_t *address);
  drydock_status (*allocate_pinned)(uint64_t size, void **host, uint64_t *address);
  /* These queue their work. Host memory must last until it has run. */
  drydock_status (*copy_to_device)(uint64_t to, const void *from, uint64_t size, void *stream);
  drydock_status (*copy_to_host)(void *to, uint64_t from, uint64_t size, void *stream);
  drydock_status (*copy_on_device)(uint64_t to, uint64_t from, uint64_t size, void *stream);
  drydock_status (*set_bytes)(uint64_t to, uint8_t value, uint64_t size, void *stream);
  /* The stream does not wait for the default stream. */
  drydock_status (*create_stream)(void **stream);
  drydock_status (*create_event)(void **event);
  drydock_status (*record_event)(void *event, void *stream);
  drydock_status (*stream_wait_event)(void *stream, void *event);
  drydock_status (*synchronize_event)(void *event);
  /* Call it through dd_destroy. It relaxes the capture mode, since a garbage collector may run during a capture. */
  void (*destroy)(const dd_context *context, dd_resource kind, void *handle);
  /* Work queued later on `after` waits for the work queued so far on `before`. */
  drydock_status (*stream_wait_stream)(void *before, void *after);
  /* Blocks until the stream's work has run. No launch calls this. */
  drydock_status (*synchronize)(void *stream);
  /* Lets this thread do what a capture would forbid, until the earlier mode is restored. */
  drydock_status (*relax_capture_mode)(int *earlier);
  void (*restore_capture_mode)(int earlier);
  /* Makes a stream and captures it, until `end_capture` destroys it. With no `executable`, the capture is dropped. */
  drydock_status (*begin_capture)(void **stream);
  drydock_status (*end_capture)(void *stream, void **executable);
  drydock_status (*is_capturing)(void *stream, bool *capturing);
  /* The stream must be capturing. No two captures of a process have one id. */
  drydock_status (*capture_id)(void *stream, uint64_t *id);
  drydock_status (*launch_graph)(void *executable, void *stream);
  /* These four build a graph with no capture, which would make another thread's wait for the device fail. They are
   * NULL on HIP, which does not promise to take a module's kernel as a node. */
  drydock_status (*create_graph)(void **graph);
  /* Adds a launch after `node`, which is NULL at first, and sets that to the new one. */
  drydock_status (*append_node)(void *graph, void **node, const dd_module *module, const drydock_grid *grid,
                                void **params);
  drydock_status (*instantiate)(void *graph, void **executable);
  /* Changes the node's parameters for later launches of the executable. Its graph must still exist. */
  drydock_status (*update_node)(void *executable, void *node, const dd_module *module, const drydock_grid *grid,
                                void **params);
  bool captures_cooperative;
} dd_driver;

/* Initialises each function of a dd_driver to the function of that name with a prefix. */
#define DD_DRIVER_FUNCTIONS(prefix)                                                                                    \
  .start = prefix##_start, .describe = prefix##_describe, .pointer_device = prefix##_pointer_device,                   \
  .device_address = prefix##_device_address, .current_context = prefix##_current_context,                              \
  .push_context = prefix##_push_context, .pop_context = prefix##_pop_context, .failed = prefix##_failed,               \
  .load = prefix##_load, .unload = prefix##_unload, .malloc_async = prefix##_malloc_async,                             \
  .free_async = prefix##_free_async, .stream_wait_stream = prefix##_stream_wait_stream,                                \
  .synchronize = prefix##_synchronize, .relax_capture_mode = prefix##_relax_capture_mode,                              \
  .restore_capture_mode = prefix##_restore_capture_mode, .begin_capture = prefix##_begin_capture,                      \
  .end_capture = prefix##_end_capture, .is_capturing = prefix##_is_capturing, .capture_id = prefix##_capture_id,       \
  .launch_graph = prefix##_launch_graph, .allocate = prefix##_allocate, .allocate_pinned = prefix##_allocate_pinned,   \
  .copy_to_device = prefix##_copy_to_device, .copy_to_host = prefix##_copy_to_host,                                    \
  .copy_on_device = prefix##_copy_on_device, .set_bytes = prefix##_set_bytes, .create_stream = prefix##_create_stream, \
  .create_event = prefix##_create_event, .record_event = prefix##_record_event,                                        \
  .stream_wait_event = prefix##_stream_wait_event, .synchronize_event = prefix##_synchronize_event,                    \
  .destroy = prefix##_destroy, .context_handle = prefix##_context_handle, .set_context = prefix##_set_context,         \
  .synchronize_context = prefix##_synchronize_context

DD_PRIVATE const dd_driver *dd_cuda_driver(void);
DD_PRIVATE const dd_driver *dd_hip_driver(void);
static inline const dd_driver *dd_driver_of(int backend) {
  return backend == DD_CUDA ? dd_cuda_driver() : dd_hip_driver();
}

typedef struct {
  _Alignas(128) uint64_t words[16]; /* as CUDA 13 declares it; CUDA 12 asks for 64 */
} dd_tensor_map;

DD_PRIVATE drydock_status dd_encode_tensor_map(const dd_map *map, const drydock_descriptor *descriptor,
                                               uint64_t address, dd_tensor_map *encoded);

typedef struct {
  const char *name;
  size_t offset; /* of its function pointer in the driver's table */
} dd_symbol;

/* Resolves every symbol, or names the first that the library lacks. */
DD_PRIVATE const char *dd_bind_symbols(void *library, const dd_symbol *symbols, size_t count, void *table);
#define DD_FORK_REMEDY "Fork before the first use of the GPU, or spawn the process."
DD_PRIVATE drydock_status dd_start_driver(const dd_driver *driver);
/* Gives the first of a set of backends whose driver has started, or else can start. */
DD_PRIVATE drydock_status dd_start_one_of(uint32_t backends, int *backend);
/* Describes a device, and caches the answer. A forked child can still read the cache. */
DD_PRIVATE drydock_status dd_device_at(int backend, int ordinal, const dd_device **device);

/* Works from any context, during any capture and in a forked child. It takes NULL, and sets no error message. */
DD_PRIVATE void dd_destroy(const dd_driver *driver, const dd_context *context, dd_resource kind, void *handle);
static inline void dd_free_memory(const dd_driver *driver, const dd_context *context, uint64_t address) {
  dd_destroy(driver, context, DD_DEVICE_MEMORY, (void *)(uintptr_t)address);
}

/* Whether `set_bytes` can write the pattern. An empty one counts as zeros. */
DD_PRIVATE bool dd_is_one_byte(const void *pattern, uint64_t pattern_size);
/* Queues copies that repeat the first `filled` bytes of device memory until `size` are filled. */
DD_PRIVATE drydock_status dd_repeat(const dd_driver *driver, uint64_t to, uint64_t size, uint64_t filled, void *stream);
/* Queues the filling of device memory with a pattern from the host, repeated. */
DD_PRIVATE drydock_status dd_fill(const dd_driver *driver, uint64_t to, uint64_t size, const void *pattern,
                                  uint64_t pattern_size, void *stream);

static inline uint32_t dd_max_programs(const dd_variant *record, const dd_device *device, int axis) {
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
