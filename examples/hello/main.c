/* Runs the kernel and the model of hello.py. The repository's README has the commands. */
#include <stdio.h>
#include <stdlib.h>

#include "hello.h"

static void check(drydock_status status) {
  if (status == DRYDOCK_OK) return;
  fprintf(stderr, "%s\n", drydock_last_error());
  exit(1);
}

static drydock_arg on_host(float *values) { return drydock_pointer((uintptr_t)values, DRYDOCK_FP32); }

int main(void) {
  drydock_device gpu = {DRYDOCK_CUDA | DRYDOCK_HIP, 0};
  drydock_arg x, y;
  float values[3] = {1, 2, 3}, scores[2];
  check(drydock_allocate(gpu, sizeof values, &x));
  check(drydock_allocate(gpu, sizeof scores, &y));
  check(drydock_copy(x, on_host(values), sizeof values, NULL));

  /* The script launched this kernel with n=1024. The runtime picks a variant that is right for n=3. */
  check(hello_square((drydock_grid){1, 1, 1}, (float *)x.as.u, 3, NULL, NULL));
  check(drydock_copy(on_host(values), x, sizeof values, NULL));
  printf("kernel: %.0f %.0f %.0f\n", values[0], values[1], values[2]);

  drydock_weights *weights;
  drydock_instance *model;
  check(hello_load_weights("hello.safetensors", 0, 0, &weights));
  check(drydock_create_instance(weights, &model));
  hello_forward_inputs inputs = {.input = {(float *)x.as.u, drydock_shape(3)}};
  hello_forward_outputs outputs = {.result = {.memory = (void *)y.as.u, .bytes = sizeof scores}};
  check(hello_forward(model, &inputs, &outputs, NULL, NULL));
  check(drydock_copy(on_host(scores), y, sizeof scores, NULL));
  printf("model: %.3f %.3f\n", scores[0], scores[1]);
  return 0;
}
