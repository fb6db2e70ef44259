/* host SCENARIO WRAPPERS PLANS: what a host with no driver of its own needs, on whichever driver has devices. */
#include "drydock_tools.h"
#include "either_driver.h"

enum { REFUSED = DRYDOCK_ERROR_REFUSED, USAGE = DRYDOCK_ERROR_USAGE, ANY = DRYDOCK_CUDA | DRYDOCK_HIP };

static drydock_bundle *wrappers, *plans;

static drydock_device gpu(int ordinal) { return (drydock_device){is_hip ? DRYDOCK_HIP : DRYDOCK_CUDA, ordinal}; }

static drydock_io_info input_of(const char *name, int32_t plan, size_t index) {
  drydock_io_info info;
  CHECK(!drydock_describe_input(function_named(wrappers, name), plan, index, &info));
  return info;
}

static drydock_io_info output_of(const char *name, size_t index) {
  drydock_io_info info;
  CHECK(!drydock_describe_output(function_named(wrappers, name), -1, index, &info));
  return info;
}

static bool is_read_only(const char *name, size_t index) {
  drydock_argument_info info;
  CHECK(!drydock_describe_argument(kernel_named(wrappers, name), index, &info));
  return info.is_read_only;
}

static void describing(void) {
  const drydock_function *add = function_named(wrappers, "add");
  drydock_function_info function;
  CHECK(!drydock_describe_function(add, &function) && function.plan_count == 2 && function.backends == DRYDOCK_CUDA);
  CHECK(!strcmp(drydock_plan_target(add, 1), "sm_90") && !drydock_plan_target(add, 2) && !drydock_plan_target(add, -1));
  drydock_io_info info = input_of("add", -1, 1);
  CHECK(!strcmp(info.name, "y") && info.kind == DRYDOCK_TENSOR && !info.flags && info.rank == 1);
  CHECK(info.dtypes == (1 << DRYDOCK_FP32 | 1 << DRYDOCK_FP16) && info.shape[0] == -1 && info.strides[0] == 1);
  CHECK((input_of("add", 0, 0).dtypes ^ input_of("add", 1, 0).dtypes) == info.dtypes);
  CHECK(input_of("add_into", -1, 0).flags == DRYDOCK_WRITTEN && !input_of("add_into", -1, 1).flags);
  CHECK(input_of("add_into", -1, 2).kind == DRYDOCK_FLOAT && input_of("padded_transpose", -1, 1).kind == DRYDOCK_INT);
  info = output_of("add_into", 0);
  CHECK(info.flags == DRYDOCK_IS_VIEW && info.within_input == 0 && info.within_output == -1);
  info = output_of("padded_transpose", 0);
  CHECK(info.flags == DRYDOCK_OWNS_MEMORY && info.rank == 2 && info.shape[0] == 48 && info.shape[1] == -1);
  CHECK(output_of("halves", 1).flags == DRYDOCK_IS_VIEW && output_of("halves", 1).within_output == 0);
  CHECK(output_of("halves", 2).kind == DRYDOCK_INT && output_of("row_sums", 0).rank == 1);
  FAILS(drydock_describe_input(add, -1, 2, &info), USAGE, "has no input 2");
  FAILS(drydock_describe_output(add, 2, 0, &info), USAGE, "has no plan 2");
  FAILS(drydock_describe_output(add, -2, 0, &info), USAGE, "has no plan");
  FAILS(drydock_describe_input(NULL, 0, 0, &info), USAGE, "null pointer");
  CHECK(is_read_only("axpy", 0) && is_read_only("axpy", 1) && !is_read_only("axpy", 2));
  CHECK(is_read_only("accumulate", 0) && !is_read_only("accumulate", 1));
  CHECK(is_read_only("double_tiles", 0) && !is_read_only("double_tiles", 1));
  CHECK(drydock_describe_dtype(DRYDOCK_BF16)->size == 2 && !drydock_describe_dtype(0) && !drydock_describe_dtype(99));
  CHECK(!calls("*"));
}

/* The plans are for two targets, and there is no GPU. */
static void no_gpu(void) {
  drydock_arg inputs[] = {drydock_int(6), drydock_int(7)};
  drydock_output output;
  drydock_call_info call;
  uint64_t workspace;
  const drydock_function *multiply = function_named(plans, "multiply");
  CHECK(!drydock_measure_function(multiply, inputs, 2, NULL, &output, 1, &workspace));
  CHECK(output.tensor.data.as.i == 42 && workspace == 512);
  const drydock_function *add = function_named(plans, "add");
  FAILS(drydock_measure_function(add, inputs, 2, NULL, &output, 1, &workspace), DRYDOCK_ERROR_NO_DRIVER,
        "differ between sm_90 and gfx942");
  CHECK(!drydock_check_call(add, inputs, 2, &(drydock_settings){.target = "gfx942"}, &output, 1, &call));
  CHECK(output.tensor.data.as.i == 42 && call.plan == 1 && call.device.ordinal == -1);
  CHECK(drydock_check_call(multiply, inputs, 2, NULL, &output, 1, &call) == DRYDOCK_ERROR_NO_DRIVER);
}

static void devices(void) {
  drydock_device current;
  drydock_device_info info;
  int before = is_hip ? 0 : -1;
  CHECK(!drydock_current_device(gpu(0).backend, &current) && current.ordinal == before);
  CHECK(!drydock_describe_device((drydock_device){ANY, 1}, &info) && info.multiprocessors && info.memory);
  CHECK(!strcmp(info.target, is_hip ? "gfx942" : "sm_90"));
  CHECK(drydock_describe_device(gpu(2), &info) && drydock_use_device(gpu(2)) && drydock_use_device(gpu(-2)));
  FAILS(drydock_current_device(0, &current), USAGE, "no backend");
  drydock_tensor x = vector(on_device(1, DRYDOCK_FP32), 16);
  drydock_arg inputs[] = {drydock_tensor_arg(&x), drydock_float(1)};
  drydock_call_info call;
  CHECK(!drydock_check_call(function_named(plans, "then_scale"), inputs, 2, NULL, NULL, 0, &call));
  CHECK(call.device.backend == gpu(1).backend && call.device.ordinal == 1 && call.plan == is_hip);
  CHECK(!drydock_preload_function(function_named(plans, "then_scale"), 1) && live("modules"));
  CHECK(current_device() == before);
  for (int ordinal = 2; ordinal--;) CHECK(!drydock_use_device(gpu(ordinal)) && current_device() == ordinal);
  if (is_hip) return;
  CUcontext own;
  CHECK(!cuDevicePrimaryCtxRetain(&own, 1) && !cuCtxSetCurrent(own));
  CHECK(!drydock_use_device(gpu(0)) && current_device() == 1);
}

static void variants(void) {
  const drydock_kernel *scale = kernel_named(plans, "scale");
  drydock_arg args[] = {on_device(1, DRYDOCK_FP32), drydock_int(16), drydock_float(1)};
  drydock_launch_info info;
  const drydock_variant *variant;
  void *module, *function, *again;
  CHECK(!drydock_check_launch(scale, ONE, args, 3, NULL, &info) && info.device.ordinal == 1 && !live("modules"));
  FAILS(drydock_check_launch(scale, (drydock_grid){1, 1, 1 << 30}, args, 3, NULL, &info), REFUSED, "grid[2]");
  CHECK(!drydock_variant_at(scale, info.variant, &variant) && !drydock_load_variant(variant, 1, &module, &function));
  CHECK(!drydock_launch(scale, ONE, args, 3, NULL, NULL) && live("modules") == 1);
  CHECK(!drydock_load_variant(variant, 1, &module, &again) && module && function && again == function);
  CHECK(!drydock_select(scale, args, 3, &(drydock_settings){.target = is_hip ? "sm_90" : "gfx942"}, &variant));
  FAILS(drydock_load_variant(variant, 1, &module, &function), DRYDOCK_ERROR_TARGET, "cannot run on");
}

static void count_part(void *count, const void *data, size_t size) { (void)data, (void)size, ++*(int *)count; }

static void tools(void) {
  const drydock_kernel *scale = kernel_named(plans, "scale");
  drydock_kernel_info info;
  drydock_entry entry;
  const drydock_variant *variant;
  int count = 0;
  CHECK(!drydock_describe_kernel(scale, &info) && !drydock_entry_at(plans, DRYDOCK_KERNELS, info.index, &entry));
  CHECK(!strcmp(entry.name, "scale") && !drydock_read_tables(plans, DRYDOCK_KERNELS, info.index, count_part, &count));
  FAILS(drydock_entry_at(plans, DRYDOCK_MODELS, 0, &entry), USAGE, "has no model 0");
  FAILS(drydock_read_tables(plans, 3, 0, count_part, &count), USAGE, "no list 3");
  FAILS(drydock_read_piece(plans, "index", 0, 1, 0, count_part, &count), USAGE, "no section of pieces");
  FAILS(drydock_read_piece(plans, "binaries", 0, 1, 0, count_part, &count), DRYDOCK_ERROR_DAMAGED, "checksum");
  FAILS(drydock_follow_jit(scale, (uint64_t[]){0}, 1), USAGE, "a word for each");
  FAILS(drydock_follow_jit(scale, (uint64_t[]){0, UINT64_MAX}, 2), USAGE, "a word for each");
  drydock_arg args[] = {on_device(0, DRYDOCK_FP32), drydock_int(16), drydock_float(1)};
  CHECK(count == 9 && !drydock_use_device(gpu(0)) && !drydock_select(scale, args, 3, NULL, &variant));
  CHECK(!drydock_is_loaded(variant) && !drydock_launch(scale, ONE, args, 3, NULL, NULL) && drydock_is_loaded(variant));
  CHECK(!drydock_use_device(gpu(1)) && !drydock_is_loaded(variant));
}

static drydock_arg on_host(const void *data, size_t size) { return drydock_buffer((uintptr_t)data, DRYDOCK_U8, size); }

static void memory(void) {
  char text[] = "there and back", back[sizeof text] = "";
  drydock_arg one, other, far, empty;
  void *stream;
  CHECK(!drydock_allocate(gpu(1), sizeof text, &one) && !drydock_allocate(gpu(1), 64, &other));
  CHECK(!drydock_allocate(gpu(0), 64, &far) && !drydock_allocate(gpu(0), 0, &empty) && !empty.as.u);
  CHECK(one.device == 1 && one.size == sizeof text && !drydock_create_stream(gpu(1), &stream));
  drydock_arg bare = drydock_pointer(other.as.u, DRYDOCK_U8), host = on_host(text, sizeof text);
  CHECK(!drydock_copy(one, host, sizeof text, stream) && !drydock_copy(bare, one, sizeof text, stream));
  CHECK(!drydock_copy(on_host(back, sizeof back), other, sizeof back, stream) && !strcmp(back, text));
  FAILS(drydock_copy(one, other, 64, stream), REFUSED, "destination of 15");
  FAILS(drydock_copy(other, host, 64, stream), REFUSED, "source of 15");
  FAILS(drydock_copy(far, other, 64, stream), REFUSED, "one device");
  FAILS(drydock_copy(host, host, 1, stream), REFUSED, "one device");
  FAILS(drydock_copy(empty, other, 1, stream), USAGE, "is null");
  FAILS(drydock_free(bare), USAGE, "as drydock_allocate gave it");
  FAILS(drydock_allocate(gpu(0), UINT64_C(1) << 50, &empty), DRYDOCK_ERROR_MEMORY, "did not give");
  CHECK(!drydock_locate(ANY, &bare, NULL) && bare.memory == one.memory && bare.device == 1);
  CHECK(!drydock_locate(ANY, &host, NULL) && host.memory == DRYDOCK_MEMORY_HOST);
  CHECK(!drydock_synchronize_stream(gpu(1), stream) && !drydock_destroy_stream(gpu(1), stream));
  CHECK(!drydock_free(one) && !drydock_free(other) && !drydock_free(far) && !drydock_free(empty));
  CHECK(current_device() == (is_hip ? 0 : -1));
}

static drydock_status scale_on(void *stream, const drydock_settings *settings) {
  drydock_tensor x = vector(on_device(0, DRYDOCK_FP32), 16);
  drydock_arg inputs[] = {drydock_tensor_arg(&x), drydock_float(1)};
  return drydock_call_function(function_named(plans, "then_scale"), inputs, 2, NULL, 0, drydock_none(), stream,
                               settings);
}

/* The test reads the log. */
static void ordering(void) {
  drydock_settings settings = {.other_streams = (void *[]){(void *)0x6000}, .other_stream_count = 1};
  drydock_arg args[] = {on_device(0, DRYDOCK_FP32), drydock_int(16), drydock_float(1)};
  CHECK(!drydock_use_device(gpu(0)) && !drydock_launch(kernel_named(plans, "scale"), ONE, args, 3, STREAM, NULL));
  CHECK(!drydock_launch(kernel_named(plans, "scale"), ONE, args, 3, STREAM, &settings) && !scale_on(STREAM, &settings));
  CHECK(!drydock_order_streams(gpu(0), STREAM, (void *)0x7000));
  settings.other_streams = NULL;
  FAILS(scale_on(STREAM, &settings), USAGE, "null pointer");
}

static void capturing(void) {
  void *streams[3] = {NULL}, *graph;
  drydock_arg buffer;
  int is_capturing, word = 0;
  CHECK(!drydock_create_stream(gpu(0), &streams[0]) && !drydock_create_stream(gpu(0), &streams[1]));
  CHECK(!drydock_use_device(gpu(0)));
  CHECK(!EITHER(cuStreamBeginCapture_v2, hipStreamBeginCapture, (void *, int))(streams[0], 0));
  CHECK(!drydock_allocate(gpu(0), 4, &buffer));
  CHECK(!scale_on(streams[0], &(drydock_settings){.other_streams = streams + 1, .other_stream_count = 2}));
  FAILS(drydock_copy(buffer, on_host(&word, 4), 4, streams[0]), REFUSED, "capture");
  for (int index = 0; index < 3; index++)
    CHECK(!drydock_is_capturing(gpu(-1), streams[index], &is_capturing) && is_capturing == !index);
  CHECK(!EITHER(cuStreamEndCapture, hipStreamEndCapture, (void *, void **))(streams[0], &graph));
  CHECK(!EITHER(cuGraphDestroy, hipGraphDestroy, (void *))(graph) && !drydock_free(buffer));
  for (int index = 0; index < 3; index++) CHECK(!drydock_destroy_stream(gpu(0), streams[index]));
}

int main(int argc, char **argv) {
  static const scenario scenarios[] = {SCENARIO(describing), SCENARIO(no_gpu), SCENARIO(devices),
                                       SCENARIO(variants),   SCENARIO(memory), SCENARIO(ordering),
                                       SCENARIO(capturing),  SCENARIO(tools)};
  CHECK(argc == 4 && !drydock_open(argv[2], &wrappers) && !drydock_open(argv[3], &plans));
  open_driver();
  run_scenario(scenarios, COUNT(scenarios), argv[1]);
  drydock_close(wrappers);
  drydock_close(plans);
  CHECK(!live_objects());
}
