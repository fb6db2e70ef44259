/* sizes ADD SQUARE: both kernels are right and stay in bounds, also from threads and in two more contexts. */
#include <cuda.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "drydock.h"

#define CHECK(condition)                                                                \
  do {                                                                                  \
    if (!(condition)) {                                                                 \
      fprintf(stderr, "line %d: %s\n%s\n", __LINE__, #condition, drydock_last_error()); \
      exit(1);                                                                          \
    }                                                                                   \
  } while (0)

enum { MARGIN = 2048, THREADS = 8 };
static const drydock_kernel *add, *square;

static void check_size(const drydock_kernel *kernel, int n, int offset, CUstream stream) {
  size_t count = (size_t)n + 2 * MARGIN, bytes = count * sizeof(float);
  float *host = malloc(bytes);
  CUdeviceptr x, out;
  CHECK(host && !cuMemAlloc(&x, bytes) && !cuMemAlloc(&out, bytes));
  for (size_t i = 0; i < count; i++) host[i] = (float)(i % 1000);
  CHECK(!cuMemcpyHtoD(x, host, bytes));
  for (size_t i = 0; i < count; i++) host[i] = -7;
  CHECK(!cuMemcpyHtoD(out, host, bytes) && !cuCtxSynchronize());
  drydock_arg input = drydock_pointer(x + (size_t)offset * sizeof(float), DRYDOCK_FP32);
  drydock_arg output = drydock_pointer(out + MARGIN * sizeof(float), DRYDOCK_FP32);
  drydock_arg sum[] = {input, input, output, drydock_int(n), drydock_int(1024)},
              product[] = {input, output, drydock_int(n)};
  drydock_grid grid = {(n + 1023) / 1024, 1, 1};
  CHECK(!drydock_launch(kernel, grid, kernel == add ? sum : product, kernel == add ? 5 : 3, stream, NULL));
  CHECK(!cuStreamSynchronize(stream) && !cuMemcpyDtoH(host, out, bytes));
  for (int i = -MARGIN; i < n + MARGIN; i++) {
    float value = (float)((i + offset) % 1000);
    CHECK(host[i + MARGIN] == (i < 0 || i >= n ? -7 : kernel == add ? value + value : value * value));
  }
  CHECK(!cuMemFree(x) && !cuMemFree(out));
  free(host);
}

static void *check_sizes(void *context) {
  static const int sizes[] = {0, 1, 17, 1001, 1024, (1 << 20) + 3};
  CUstream stream;
  CHECK(!cuCtxSetCurrent(context) && !cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  for (int index = 0; index < 12; index++) check_size(add, sizes[index / 2], index % 2, stream);
  check_size(square, 1024, 0, stream);
  CHECK(!cuStreamDestroy(stream));
  return NULL;
}

static void check_without_a_context(CUcontext primary) {
  float host[4] = {1, 2, 3, 4};
  CUdeviceptr x;
  CUcontext current;
  CHECK(!cuCtxSetCurrent(primary) && !cuMemAlloc(&x, sizeof host) && !cuMemcpyHtoD(x, host, sizeof host));
  CHECK(!cuCtxSetCurrent(NULL));
  drydock_arg args[] = {drydock_pointer(x, DRYDOCK_FP32), drydock_pointer(x, DRYDOCK_FP32), drydock_int(4)};
  CHECK(!drydock_launch(square, (drydock_grid){1, 1, 1}, args, 3, NULL, NULL));
  CHECK(!cuCtxGetCurrent(&current) && !current);
  args[0] = drydock_pointer((uintptr_t)host, DRYDOCK_FP32);
  CHECK(drydock_launch(square, (drydock_grid){1, 1, 1}, args, 3, NULL, NULL) == DRYDOCK_ERROR_REFUSED);
  CHECK(!cuCtxSetCurrent(primary) && !cuMemcpyDtoH(host, x, sizeof host) && host[3] == 16 && !cuMemFree(x));
}

int main(int argc, char **argv) {
  drydock_bundle *bundles[2];
  CHECK(argc == 3 && !drydock_open(argv[1], &bundles[0]) && !drydock_open(argv[2], &bundles[1]));
  CHECK(!drydock_find_kernel(bundles[0], "add", &add) && !drydock_find_kernel(bundles[1], "square_kernel", &square));
  const drydock_variant *variant;
  drydock_contract contract;
  CHECK(!drydock_variant_at(square, 0, &variant) && !drydock_variant_contract(variant, &contract));
  CHECK(contract.param_count == 5);

  CUcontext primary, second, third;
  CHECK(!cuInit(0) && !cuDevicePrimaryCtxRetain(&primary, 0) && !cuCtxCreate(&second, 0, 0) && !cuCtxPopCurrent(NULL));
  pthread_t threads[THREADS];
  for (int index = 0; index < THREADS; index++)
    CHECK(!pthread_create(&threads[index], NULL, check_sizes, index % 2 ? primary : second));
  for (int index = 0; index < THREADS; index++) pthread_join(threads[index], NULL);
  CHECK(!cuCtxDestroy(second) && !cuCtxCreate(&third, 0, 0)); /* often at the same address */
  check_sizes(third);
  CHECK(!cuCtxDestroy(third));
  check_without_a_context(primary);
  CHECK(!cuDevicePrimaryCtxReset(0) && !cuDevicePrimaryCtxRetain(&primary, 0));
  check_without_a_context(primary);
  drydock_close(bundles[0]);
  drydock_close(bundles[1]);
  return 0;
}
