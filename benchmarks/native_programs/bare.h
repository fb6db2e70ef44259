/* The bare driver, loaded as the runtime loads it so that nothing needs a CUDA toolkit. A failure exits with status 2.
 */
#ifndef BARE_H
#define BARE_H

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "driver/cuda_api.h"

#define BARE_FUNCTIONS(X)                            \
  DD_CUDA_FUNCTIONS(X)                               \
  X(cuCtxSetCurrent, void *)                         \
  X(cuCtxSynchronize, void)                          \
  X(cuMemcpyHtoD_v2, uint64_t, const void *, size_t) \
  X(cuMemcpyDtoH_v2, void *, uint64_t, size_t)

#define DECLARE(name, ...) static int (*name)(__VA_ARGS__);
BARE_FUNCTIONS(DECLARE)

#define MUST(call)                                                   \
  do {                                                               \
    int code = (call);                                               \
    if (code) fprintf(stderr, "%s gave %d\n", #call, code), exit(2); \
  } while (0)

enum { N = 1024, THREADS = 128 };

static uint64_t x, y, out;

static inline uint64_t vector_of(float first, float step) {
  float values[N];
  uint64_t memory;
  for (int index = 0; index < N; index++) values[index] = first + step * (float)index;
  MUST(cuMemAlloc_v2(&memory, sizeof values));
  MUST(cuMemcpyHtoD_v2(memory, values, sizeof values));
  return memory;
}

static inline void start_gpu(void) {
  void *library = dlopen("libcuda.so.1", RTLD_NOW), *context;
  MUST(!library);
#define LOAD(name, ...) MUST(!(*(void **)&name = dlsym(library, #name)));
  BARE_FUNCTIONS(LOAD)
  MUST(cuInit(0));
  MUST(cuDevicePrimaryCtxRetain(&context, 0));
  MUST(cuCtxSetCurrent(context));
  x = vector_of(0, 1), y = vector_of(1, 2), out = vector_of(-1, 0);
}

/* The cubin is the file named as its symbol, in the current folder. */
static inline void *load_function(const char *symbol) {
  static char cubin[1 << 20];
  void *module, *function;
  FILE *file = fopen(symbol, "rb");
  MUST(!file || !fread(cubin, 1, sizeof cubin, file) || fclose(file));
  MUST(cuModuleLoadData(&module, cubin));
  MUST(cuModuleGetFunction(&function, module, symbol));
  return function;
}

static inline int bare_add(void *function, uint64_t left, uint64_t sum, void *stream) {
  int n = N;
  uint64_t scratch = 0;
  void *params[] = {&left, &y, &sum, &n, &scratch, &scratch};
  dd_launch_config config = {{1, 1, 1}, {THREADS, 1, 1}, 0, stream, NULL, 0};
  return cuLaunchKernelEx(&config, function, params, NULL);
}

static inline double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

#endif
