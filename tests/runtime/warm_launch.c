/* warm_launch SAMPLER: linked with --wrap, so that the runtime's allocations and locks are counted. */
#include <pthread.h>

#include "check.h"

static long costly_calls;
#define COUNTED(result, name, parameters, arguments) \
  result __real_##name parameters;                   \
  result __wrap_##name parameters { return costly_calls++, __real_##name arguments; }
COUNTED(void *, malloc, (size_t size), (size))
COUNTED(void *, calloc, (size_t count, size_t size), (count, size))
COUNTED(int, pthread_mutex_lock, (pthread_mutex_t * mutex), (mutex))

int main(int argc, char **argv) {
  drydock_bundle *bundle;
  CHECK(argc == 2 && !drydock_open(argv[1], &bundle));
  const drydock_kernel *kernel = kernel_named(bundle, "made_on_device");
  drydock_arg args[] = {on_device(0, DRYDOCK_FP32), drydock_int(64), drydock_int(64)};
  CHECK(!drydock_launch(kernel, ONE, args, 3, NULL, NULL) && costly_calls > 0);
  costly_calls = 0;
  for (int count = 0; count < 1000; count++) CHECK(!drydock_launch(kernel, ONE, args, 3, NULL, NULL));
  CHECK(!costly_calls);
  drydock_close(bundle);
  return 0;
}
