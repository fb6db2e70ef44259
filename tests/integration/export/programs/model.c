/* Calls the tiny model through its export: `model CHECKPOINT [values]`. It is both C and C++. Only a GPU gives values.
 */
#include <math.h>
#include <string.h>

#include "gpu.h"
#include "tiny.h"

#define EXPECT(truth) \
  if (!(truth)) fprintf(stderr, "line %d: %s\n%s\n", __LINE__, #truth, drydock_last_error()), exit(1)
#define REFUSED(call, words) EXPECT((call) && strstr(drydock_last_error(), words))

static bool has_values;
static float table[32 * 16], bias[16]; /* as in the checkpoint */

/* The second row's index is given, and `total` is what the state must hold. */
static void forward(drydock_instance *instance, int64_t index, float total) {
  const int64_t ids[] = {31, index, 0};
  tiny_forward_inputs inputs = {{(int64_t *)to_gpu(ids, sizeof ids), drydock_shape(3)}};
  tiny_forward_outputs outputs;
  float found[3][16];
  EXPECT(!tiny_forward_measure(&inputs, &outputs, NULL) && outputs.result.bytes == sizeof found);
  REFUSED(tiny_forward(instance, &inputs, &outputs, NULL, NULL), "was given none");
  outputs.result.memory = gpu_alloc(outputs.result.bytes);
  EXPECT(!tiny_forward(instance, &inputs, &outputs, NULL, NULL));
  EXPECT(outputs.result.data == outputs.result.memory && outputs.result.layout.shape[1] == 16);
  from_gpu(found, outputs.result.data, sizeof found);
  for (int at = 0; has_values && at < 16; at++)
    EXPECT(index < 32 ? found[1][at] == 2 * (table[16 * index + at] * (float)at + bias[at] + total)
                      : isnan(found[1][at]));
  if (index >= 32) return; /* the next call would report the fault */
  inputs.ids.layout = drydock_shape(65);
  REFUSED(tiny_forward(instance, &inputs, &outputs, NULL, NULL), "n from 1 to 64");
}

static void remember(drydock_instance *instance, float value) {
  float x[16];
  for (int at = 0; at < 16; at++) x[at] = value;
  tiny_remember_inputs inputs = {{(float *)to_gpu(x, sizeof x), drydock_shape(16)}};
  tiny_remember_outputs outputs;
  EXPECT(!tiny_remember_measure(&inputs, &outputs, NULL));
  outputs.result.memory = gpu_alloc(outputs.result.bytes);
  REFUSED(tiny_remember(NULL, &inputs, &outputs, NULL, NULL), "null pointer");
  EXPECT(!tiny_remember(instance, &inputs, &outputs, NULL, NULL));
}

static drydock_weights *bound_weights(void) {
  const int64_t shape[] = {32, 16};
  drydock_named_tensor named[] = {
      {"head.weight",
       drydock_contiguous(drydock_pointer((uintptr_t)to_gpu(table, sizeof table), DRYDOCK_FP32), 2, shape)},
      {"head.bias", drydock_contiguous(drydock_pointer((uintptr_t)bias, DRYDOCK_FP32), 1, shape + 1)}};
  drydock_weights *weights;
  REFUSED(tiny_bind_weights(named, 1, -1, 0, &weights), "head.bias");
  EXPECT(!weights && !tiny_bind_weights(named, 2, -1, 0, &weights));
  return weights;
}

int main(int count, char **arguments) {
  has_values = count > 2;
  for (int at = 0; at < 32 * 16; at++) table[at] = (float)at, bias[at % 16] = (float)(at % 16) / 2;
  gpu_start();
  drydock_weights *weights[] = {NULL, bound_weights()};
  EXPECT(!tiny_load_weights(arguments[1], -1, 0, &weights[0]));
  for (int way = 0; way < 2; way++) {
    drydock_instance *one, *other;
    EXPECT(!drydock_create_instance(weights[way], &one) && !drydock_create_instance(weights[way], &other));
    drydock_release_weights(weights[way]);
    remember(one, 3);
    forward(one, 7, 4);
    forward(other, 7, 1);
    EXPECT(!drydock_reset_instance(one, NULL));
    forward(one, 8, 1);
    forward(other, 32, 1);
    EXPECT(!drydock_synchronize_instance(one));
    EXPECT(drydock_synchronize_instance(other) == (has_values ? DRYDOCK_ERROR_FAULT : DRYDOCK_OK));
    drydock_free_instance(one);
    drydock_free_instance(other);
  }
  return 0;
}
