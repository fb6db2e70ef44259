/* What bare.h does, through the runtime. */
#ifndef OURS_H
#define OURS_H

#include "bare.h"
#include "drydock.h"

#define ONE ((drydock_grid){1, 1, 1})
#define FLOATS(address) drydock_pointer(address, DRYDOCK_FP32)
#define ADD_ARGUMENTS(block) {FLOATS(x), FLOATS(y), FLOATS(out), drydock_int(N), drydock_int(block)}

static inline void check(drydock_status status) {
  if (status) fprintf(stderr, "%s\n", drydock_last_error()), exit(2);
}

static inline const drydock_kernel *open_kernel(const char *path, const char *name) {
  drydock_bundle *bundle;
  const drydock_kernel *kernel;
  check(drydock_open(path, &bundle));
  check(drydock_find_kernel(bundle, name, &kernel));
  return kernel;
}

static inline drydock_status our_add(const drydock_kernel *kernel, int64_t block, void *stream) {
  drydock_arg args[] = ADD_ARGUMENTS(block);
  return drydock_launch(kernel, ONE, args, 5, stream, NULL);
}

#endif
