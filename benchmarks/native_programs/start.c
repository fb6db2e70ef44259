/* Prints the last element of one vector add. With -DBARE it does without the runtime. */
#ifdef BARE
#include "bare.h"
#else
#include "ours.h"
#endif

int main(void) {
  float sums[N];
  start_gpu();
#ifdef BARE
  MUST(bare_add(load_function("add"), x, out, NULL));
#else
  check(our_add(open_kernel("kernels.dock", "add"), N, NULL));
#endif
  MUST(cuMemcpyDtoH_v2(sums, out, sizeof sums));
  printf("%.0f\n", sums[N - 1]);
  return fflush(stdout);
}
