/* opening BUNDLE KERNEL: prints the seconds and resident bytes that a first launch takes, by the bare driver and then
 * by the runtime, and the seconds of the latter that passed before it turned to the driver. */
#include <unistd.h>

#include "ours.h"

static long resident_bytes(void) {
  long pages;
  FILE *file = fopen("/proc/self/statm", "r");
  MUST(!file || fscanf(file, "%*d %ld", &pages) != 1 || fclose(file));
  return pages * sysconf(_SC_PAGESIZE);
}

int main(int argc, char **argv) {
  MUST(argc != 3);
  start_gpu();
  /* The driver's first load and launch do work that is no part of either. */
  MUST(bare_add(load_function("add"), x, out, NULL));
  MUST(cuCtxSynchronize());
  long before = resident_bytes();
  double start = seconds();
  MUST(bare_add(load_function("add"), x, out, NULL));
  double bare = seconds() - start;
  MUST(cuCtxSynchronize());
  long between = resident_bytes();
  start = seconds();
  const drydock_kernel *kernel = open_kernel(argv[1], argv[2]);
  double found = seconds() - start;
  check(our_add(kernel, N, NULL));
  double ours = seconds() - start;
  MUST(cuCtxSynchronize());
  printf("%g %ld %g %ld %g\n", bare, between - before, ours, resident_bytes() - between, found);
  return 0;
}
