/* bare_host BUNDLE CHECKPOINT: runs the tiny model with drydock.h alone, on a thread that never has a context. */
#include "../../integration/runtime/programs/check.h"

enum { WIDTH = 16, BALLAST = 1 << 28 };

static const drydock_device gpu = {DRYDOCK_CUDA, 0};
static drydock_bundle *bundle;
static drydock_arg x, out, ballast;
static void *stream, *other;

static drydock_arg allocated(uint64_t bytes) {
  drydock_arg buffer;
  CHECK(!drydock_allocate(gpu, bytes, &buffer));
  buffer.type = DRYDOCK_FP32;
  return buffer;
}

static void fill(drydock_arg buffer, float value) {
  float values[WIDTH];
  for (int at = 0; at < WIDTH; at++) values[at] = value;
  CHECK(!drydock_copy(buffer, drydock_pointer((uintptr_t)values, DRYDOCK_FP32), sizeof values, stream));
}

static float first_of(drydock_arg buffer, void *on) {
  float value;
  CHECK(!drydock_copy(drydock_pointer((uintptr_t)&value, DRYDOCK_FP32), buffer, sizeof value, on));
  return value;
}

/* Keeps the stream busy for some milliseconds. */
static void delay(void *on) {
  for (int round = 0; round < 100; round++) CHECK(!drydock_copy(ballast, moved(ballast, BALLAST), BALLAST, on));
}

static void double_x(const drydock_settings *settings) {
  drydock_tensor row = drydock_contiguous(x, 2, (int64_t[]){1, WIDTH});
  drydock_arg input = drydock_tensor_arg(&row);
  CHECK(!drydock_call_function(function_named(bundle, "double"), &input, 1, &out, 1, drydock_none(), stream, settings));
}

static void streams_are_ordered_both_ways(void) {
  drydock_settings ordered = {.other_streams = &other, .other_stream_count = 1};
  drydock_arg later = allocated(x.size);
  fill(x, 1), fill(later, 21), double_x(NULL);
  CHECK(first_of(out, stream) == 2);
  delay(other);
  CHECK(!drydock_copy(x, later, x.size, other));
  double_x(&ordered);
  CHECK(first_of(out, stream) == 42);
  fill(x, 4), delay(stream), double_x(&ordered);
  CHECK(first_of(out, other) == 8);
  fill(x, 5), delay(stream), double_x(NULL);
  CHECK(!drydock_order_streams(gpu, stream, other) && first_of(out, other) == 10 && !drydock_free(later));
}

/* Adds to the state's total, which starts at 1, and gives it. */
static float remember(drydock_instance *instance, float value) {
  drydock_tensor row = vector(x, WIDTH);
  drydock_arg input = drydock_tensor_arg(&row);
  fill(x, value);
  CHECK(!drydock_call_instance(instance, function_named(bundle, "remember"), &input, 1, &out, 1, stream, NULL));
  return first_of(out, stream);
}

static void state_moves_to_another_instance(const char *checkpoint) {
  const drydock_model *model = drydock_function_model(function_named(bundle, "remember"));
  drydock_model_info info;
  drydock_weights *weights;
  drydock_instance *one, *twin;
  CHECK(!drydock_describe_model(model, &info) && !drydock_load_weights(model, checkpoint, 0, 0, &weights));
  CHECK(!drydock_create_instance(weights, &one) && !drydock_create_instance(weights, &twin));
  char bytes[info.state_bytes];
  drydock_arg saved = drydock_buffer((uintptr_t)bytes, DRYDOCK_U8, sizeof bytes);
  CHECK(remember(one, 3) == 4 && !drydock_save_state(one, saved, other) && remember(one, 10) == 14);
  CHECK(!drydock_restore_state(twin, saved, other) && remember(twin, 1) == 5);
  drydock_free_instance(one);
  drydock_free_instance(twin);
  drydock_release_weights(weights);
}

int main(int argc, char **argv) {
  drydock_device current;
  CHECK(argc == 3 && !drydock_open(argv[1], &bundle));
  CHECK(!drydock_create_stream(gpu, &stream) && !drydock_create_stream(gpu, &other));
  x = allocated(WIDTH * sizeof(float)), out = allocated(x.size), ballast = allocated(2 * BALLAST);
  streams_are_ordered_both_ways();
  state_moves_to_another_instance(argv[2]);
  CHECK(!drydock_current_device(DRYDOCK_CUDA, &current) && current.ordinal == -1);
  CHECK(!drydock_use_device(gpu) && !drydock_current_device(DRYDOCK_CUDA, &current) && current.ordinal == 0);
  CHECK(!drydock_free(x) && !drydock_free(out) && !drydock_free(ballast));
  CHECK(!drydock_destroy_stream(gpu, stream) && !drydock_destroy_stream(gpu, other));
  drydock_close(bundle);
}
