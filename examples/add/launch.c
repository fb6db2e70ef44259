/* Launches the bundle built from add.py. From the repository's root:
 *   cc examples/add/launch.c runtime/src/[a-z]*.c -Iruntime/include -I$CUDA_HOME/include -l:libcuda.so.1 -o launch
 *   ./launch add.dock
 * Only this file needs cuda.h, for its own memory. */
#include <cuda.h>
#include <stdio.h>

#include "drydock.h"

enum { N = 1001, BLOCK = 1024 };

static int fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  return 1;
}

int main(int argc, char **argv) {
  drydock_bundle *bundle;
  const drydock_kernel *add;
  if (argc != 2) return fail("usage: launch BUNDLE");
  if (drydock_open(argv[1], &bundle) || drydock_find_kernel(bundle, "add", &add)) return fail(drydock_last_error());

  float host[N];
  for (int i = 0; i < N; i++) host[i] = (float)i;
  CUcontext context;
  CUdeviceptr x, out;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) || cuMemAlloc(&x, sizeof host) ||
      cuMemAlloc(&out, sizeof host) || cuMemcpyHtoD(x, host, sizeof host))
    return fail("cannot set up the GPU");

  drydock_arg args[] = {drydock_pointer(x, DRYDOCK_FP32), drydock_pointer(x, DRYDOCK_FP32),
                        drydock_pointer(out, DRYDOCK_FP32), drydock_int(N), drydock_int(BLOCK)};
  drydock_grid grid = {(N + BLOCK - 1) / BLOCK, 1, 1};
  if (drydock_launch(add, grid, args, 5, NULL, NULL)) return fail(drydock_last_error());

  if (cuMemcpyDtoH(host, out, sizeof host)) return fail("the kernel failed");
  drydock_close(bundle);
  for (int i = 0; i < N; i++) {
    if (host[i] != 2.0f * (float)i) return fail("the result is wrong");
  }
  puts("The result is right.");
  return 0;
}
