/* What the runtime asks of a GPU driver. cuda.c and hip.c each fill in a dd_driver. */
#ifndef DD_DRIVER_H
#define DD_DRIVER_H

#include "bundle.h"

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

/* One variant, loaded into one context. */
typedef struct dd_module {
  dd_context context;
  void *module, *function;
  struct dd_module *next;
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
  drydock_status (*load)(const drydock_variant *variant, const void *image, const dd_device *device, dd_module *module);
  void (*unload)(const dd_module *module);
  drydock_status (*launch)(const dd_variant *record, void *function, const uint32_t grid[3], void *stream,
                           void **params);
  drydock_status (*allocate)(uint64_t size, void *stream, uint64_t *address);
  drydock_status (*release)(uint64_t address, void *stream);
  /* Work queued later on `after` waits for the work queued so far on `before`. */
  drydock_status (*order)(void *before, void *after);
} dd_driver;

DD_PRIVATE const dd_driver *dd_cuda_driver(void);
DD_PRIVATE const dd_driver *dd_hip_driver(void);
static inline const dd_driver *dd_driver_of(int backend) {
  return backend == DD_CUDA ? dd_cuda_driver() : dd_hip_driver();
}

typedef struct {
  _Alignas(64) uint64_t words[16];
} dd_tensor_map;

DD_PRIVATE drydock_status dd_encode_tensor_map(const dd_map *map, const drydock_descriptor *descriptor,
                                               dd_tensor_map *encoded);

typedef struct {
  const char *name;
  size_t offset; /* of its function pointer in the driver's table */
} dd_symbol;

/* Resolves every symbol, or names the first that the library lacks. */
DD_PRIVATE const char *dd_bind_symbols(void *library, const dd_symbol *symbols, size_t count, void *table);
DD_PRIVATE drydock_status dd_start_driver(const dd_driver *driver);
DD_PRIVATE drydock_status dd_device_at(int backend, int ordinal, const dd_device **device);

/* The variant's function in the current context, which must be `context`. */
DD_PRIVATE drydock_status dd_function_in(const drydock_variant *variant, bool ptx, const dd_context *context,
                                         const dd_device *device, void **function);
DD_PRIVATE void dd_free_modules(drydock_variant *variant, bool unload);

#endif
