/* GPU memory for the examples, straight from the driver, so that they build with no CUDA toolkit. In a real program it
 * comes from cudaMalloc or a framework. Any failure exits with status 2. */
#ifndef GPU_H
#define GPU_H

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "drydock.h"

static inline void die(const char *what, const char *why) {
  fprintf(stderr, "%s: %s\n", what, why);
  exit(2);
}

static inline void check(drydock_status status) {
  if (status) die("drydock", drydock_last_error());
}

static inline void *driver_function(const char *name) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW), *function = driver ? dlsym(driver, name) : NULL;
  if (!function) die(name, dlerror());
  return function;
}

#define CALL_DRIVER(name, parameters, ...) \
  if (((int(*) parameters)driver_function(name))(__VA_ARGS__)) die(name, "failed")

static inline void gpu_start(void) {
  void *context;
  CALL_DRIVER("cuInit", (unsigned), 0);
  CALL_DRIVER("cuDevicePrimaryCtxRetain", (void **, int), &context, 0);
  CALL_DRIVER("cuCtxSetCurrent", (void *), context);
}

static inline void *gpu_alloc(size_t size) {
  void *memory = NULL;
  if (!size) return NULL;
  CALL_DRIVER("cuMemAlloc_v2", (void **, size_t), &memory, size);
  return memory;
}

static inline void *to_gpu(const void *data, size_t size) {
  void *memory = gpu_alloc(size);
  CALL_DRIVER("cuMemcpyHtoD_v2", (void *, const void *, size_t), memory, data, size);
  return memory;
}

/* Waits for the default stream. */
static inline void from_gpu(void *data, const void *memory, size_t size) {
  CALL_DRIVER("cuMemcpyDtoH_v2", (void *, const void *, size_t), data, memory, size);
}

/* The exit status. */
static inline int report(int wrong, int count) {
  printf("%d of %d results are wrong\n", wrong, count);
  return wrong != 0;
}

#endif
