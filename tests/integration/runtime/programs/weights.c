/* weights SCENARIO BUNDLE CHECKPOINT: the model's last tensor is "w", fp32, and each element is its own number. */
#define _GNU_SOURCE
#include <unistd.h>

#include "either_driver.h"
#include "weights/weights.h"

static const drydock_model *model;
static const char *checkpoint;
static drydock_model_tensor last;
static size_t position, count;

static void check_and_release(drydock_weights *weights) {
  const drydock_arg *w = &weights->tensors[position];
  float *values = ((void *(*)(uint64_t, size_t))dlsym(driver, "recording_bytes"))(w->as.u, w->size);
  CHECK(values && w->size == count * sizeof *values && w->as.u % 256 == 0);
  for (size_t index = 0; index < count; index++) CHECK(values[index] == (float)index);
  drydock_release_weights(weights);
  CHECK(!live_objects() && !live("bytes") && !live("pinned bytes"));
}

static void from_a_file(void) {
  drydock_weights *weights;
  CHECK(!drydock_load_weights(model, checkpoint, -1, 0, &weights));
  check_and_release(weights);
  CHECK(is_hip || current_device() == -1);
}

static void in_the_callers_own_context(void) {
  CUcontext context;
  drydock_weights *weights;
  CHECK(!cuInit(0) && !EITHER(cuCtxCreate_v2, none, (CUcontext *, unsigned, int))(&context, 0, 1));
  CHECK(!drydock_load_weights(model, checkpoint, -1, 0, &weights) && weights->context.device == 1);
  CHECK(!live("retains") && calls("cuStreamCreate") >= (sysconf(_SC_NPROCESSORS_ONLN) > 1 ? 3 : 2));
  check_and_release(weights);
}

static void from_memory(void) {
  double *values = malloc(count * sizeof *values);
  CHECK(values);
  for (size_t index = 0; index < count; index++) values[index] = (double)index;
  drydock_named_tensor given[] = {{"w", last.tensor}, {"w", last.tensor}};
  drydock_arg *data = &given[0].tensor.data;
  drydock_weights *weights;
  FAILS(drydock_bind_weights(model, given, 1, 0, 0, &weights), DRYDOCK_ERROR_WEIGHTS, "w has no memory");
  *data = drydock_buffer((uintptr_t)values, DRYDOCK_FP32, count * sizeof(float) - 1);
  FAILS(drydock_bind_weights(model, given, 1, 0, 0, &weights), DRYDOCK_ERROR_WEIGHTS, "too little for its shape");
  *data = drydock_pointer((uintptr_t)values, DRYDOCK_FP64);
  FAILS(drydock_bind_weights(model, given, 1, 0, 0, &weights), DRYDOCK_ERROR_WEIGHTS, "DRYDOCK_CONVERT_WEIGHTS");
  FAILS(drydock_bind_weights(model, given, 2, 0, 1, &weights), DRYDOCK_ERROR_WEIGHTS, "w is given twice");
  FAILS(drydock_bind_weights(model, given, 1, 0, 4, &weights), DRYDOCK_ERROR_USAGE, "flags");
  FAILS(drydock_bind_weights(model, given, 1, -2, 1, &weights), DRYDOCK_ERROR_USAGE, "device -2");
  FAILS(drydock_bind_weights(model, NULL, 1, 0, 0, &weights), DRYDOCK_ERROR_USAGE, "null pointer");
  FAILS(drydock_load_weights(model, NULL, 0, 0, &weights), DRYDOCK_ERROR_WEIGHTS, "Missing: w");
  CHECK(!weights && !drydock_bind_weights(model, given, 1, 1, DRYDOCK_CONVERT_WEIGHTS, &weights));
  free(values);

  /* The driver is asked where a bare pointer lies, and all work on that device is waited for. */
  const char *wait = is_hip ? "hipDeviceSynchronize" : "cuCtxSynchronize";
  drydock_weights *borrowing;
  *data = drydock_pointer(weights->tensors[position].as.u, DRYDOCK_FP32);
  CHECK(!calls(wait) && !drydock_bind_weights(model, given, 1, 1, 0, &borrowing) && calls(wait) == 1);
  CHECK(borrowing->tensors[position].as.u == data->as.u && borrowing->tensors[position].size == count * sizeof(float));
  drydock_release_weights(borrowing);
  CHECK(!drydock_bind_weights(model, given, 1, 1, DRYDOCK_TENSORS_ARE_READY, &borrowing) && calls(wait) == 1);
  drydock_release_weights(borrowing);
  check_and_release(weights);
}

/* A failure of any call is reported or harmless. Only one of freeing may leave something behind. */
static void with_a_failing_driver(void) {
  from_a_file();
  long failures = 0;
  for (long nth = 1, is_done = false; !is_done; nth++) {
    drydock_weights *weights;
    long before = live_objects() + live("bytes") + live("pinned bytes");
    make_device_0_current();
    CHECK(!FAIL_CALL("*", nth, 2));
    drydock_status status = drydock_load_weights(model, checkpoint, 0, 0, &weights);
    is_done = CLEAR_FAILURES();
    CHECK(status ? !weights && strstr(drydock_last_error(), "OUT_OF_MEMORY") : !!weights);
    failures += !!status;
    drydock_release_weights(weights);
    CHECK(!status || before == live_objects() + live("bytes") + live("pinned bytes"));
  }
  CHECK(failures > 10);
}

/* The driver starts after the header has been read. */
static void (*on_start)(void);
extern void *__real_dlopen(const char *name, int flags);
void *__wrap_dlopen(const char *name, int flags) {
  if (on_start) on_start();
  return __real_dlopen(name, flags);
}

static void cut_short(void) { CHECK(!truncate(checkpoint, 1 << 20)); }

static void write_over(void) {
  FILE *file = fopen(checkpoint, "r+b");
  CHECK(file && !fseek(file, 1 << 20, SEEK_SET) && fputc(1, file) == 1 && !fclose(file));
}

static void changed_by(void (*change)(void)) {
  drydock_weights *weights;
  on_start = change;
  FAILS(drydock_load_weights(model, checkpoint, 0, 0, &weights), DRYDOCK_ERROR_WEIGHTS, "changed while it was read");
  CHECK(!live_objects() && !live("bytes") && !live("pinned bytes"));
}

static void a_file_that_shrinks(void) { changed_by(cut_short); }
static void a_file_that_is_written(void) { changed_by(write_over); }

int main(int argc, char **argv) {
  static const scenario scenarios[] = {SCENARIO(from_a_file),         SCENARIO(in_the_callers_own_context),
                                       SCENARIO(from_memory),         SCENARIO(with_a_failing_driver),
                                       SCENARIO(a_file_that_shrinks), SCENARIO(a_file_that_is_written)};
  drydock_bundle *bundle;
  drydock_model_info info;
  CHECK(argc == 4 && !drydock_open(argv[2], &bundle) && !drydock_model_at(bundle, 0, &model));
  CHECK(!drydock_describe_model(model, &info));
  CHECK(!drydock_describe_model_tensor(model, position = info.tensor_count - 1, &last));
  count = (size_t)last.tensor.shape[0];
  checkpoint = argv[3];
  open_driver();
  run_scenario(scenarios, COUNT(scenarios), argv[1]);
  drydock_close(bundle);
  return 0;
}
