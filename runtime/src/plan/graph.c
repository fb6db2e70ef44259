/* Binds a function to fixed memory, and replays its launches as one graph. */
#include "function.h"

#include <stdlib.h>

struct drydock_graph {
  const dd_driver *driver;
  dd_context context;
  void *executable;     /* NULL if there is nothing to launch, or a launch that the driver may not capture */
  pthread_mutex_t lock; /* a driver's graph is not thread-safe */
  /* These hold the call, for when it must be launched without the graph. */
  const drydock_function *function;
  drydock_settings settings;
  drydock_tensor *tensors;
  drydock_arg args[]; /* the inputs, the outputs and the workspace */
};

static drydock_graph *new_graph(const dd_function_call *call) {
  size_t inputs = call->function->head->input_count, count = call->function->signature.counts[DD_ARGUMENTS];
  drydock_graph *graph = calloc(1, sizeof *graph + count * sizeof *graph->args + inputs * sizeof *graph->tensors);
  if (!graph) return NULL;
  graph->driver = call->gpu.driver;
  pthread_mutex_init(&graph->lock, NULL);
  graph->function = call->function;
  graph->settings.flags = call->settings.flags;
  graph->tensors = (drydock_tensor *)(void *)(graph->args + count);
  for (size_t index = 0; index < count; index++) {
    drydock_arg *arg = &graph->args[index];
    *arg = index < inputs ? call->inputs[index] : call->memories[index];
    if (arg->kind != DRYDOCK_TENSOR) continue;
    graph->tensors[index] = *arg->as.tensor;
    arg->as.tensor = &graph->tensors[index];
  }
  return graph;
}

static drydock_status in_function(const drydock_graph *graph, drydock_status status) {
  return status ? dd_fail(status, "%s: %s", graph->function->signature.name, drydock_last_error()) : DRYDOCK_OK;
}

/* Scratch is allocated and freed in stream order, so it becomes nodes of the graph. */
static drydock_status capture_steps(drydock_graph *graph, const dd_function_call *call,
                                    const dd_prepared_launch *prepared, uint32_t count) {
  void *stream;
  DD_TRY(in_function(graph, graph->driver->begin_capture(&stream)));
  drydock_status status = dd_queue_steps(call, prepared, count, stream);
  void *executable = NULL;
  DD_TRY(in_function(graph, graph->driver->end_capture(stream, status ? NULL : &executable)));
  graph->executable = executable;
  return status;
}

static drydock_status record_call(drydock_graph *graph, const dd_function_call *call) {
  const dd_driver *driver = graph->driver;
  dd_prepared_launch prepared[call->region->launches.count + 1];
  uint32_t count;
  DD_TRY(dd_prepare_steps(call, &graph->context, prepared, &count));
  for (uint32_t index = 0; index < count; index++) {
    if (prepared[index].module->variant->record->flags & DRYDOCK_COOPERATIVE && !driver->captures_cooperative)
      return DRYDOCK_OK;
  }
  if (!count) return DRYDOCK_OK;
  int mode;
  DD_TRY(in_function(graph, driver->relax_capture_mode(&mode)));
  drydock_status status = capture_steps(graph, call, prepared, count);
  driver->restore_capture_mode(mode);
  return status;
}

drydock_status drydock_bind_function(const drydock_function *function, const drydock_arg *inputs, size_t input_count,
                                     const drydock_arg *outputs, size_t output_count, drydock_arg workspace,
                                     const drydock_settings *settings, drydock_graph **bound) {
  DD_REQUIRE_POINTERS(bound);
  *bound = NULL;
  if (!function) return dd_null_function();
  if (settings && settings->allocator)
    return dd_fail(DRYDOCK_ERROR_USAGE, "%s: a graph owns its scratch; leave the allocator unset",
                   function->signature.name);
  if (settings && settings->other_stream_count)
    return dd_fail(DRYDOCK_ERROR_USAGE, "%s: binding queues nothing; order other streams around each replay",
                   function->signature.name);
  DD_FUNCTION_CALL(call, function);
  DD_TRY(dd_check_call(&call, inputs, input_count, outputs, output_count, workspace, settings));
  drydock_graph *graph = new_graph(&call);
  if (!graph) return dd_out_of_memory();
  drydock_status status = dd_push_context(&call.gpu, &graph->context);
  if (!status) status = dd_pop_context(&call.gpu, record_call(graph, &call));
  if (status) drydock_free_graph(graph);
  else *bound = graph;
  return status;
}

static drydock_status call_without_graph(const drydock_graph *graph, void *stream) {
  size_t inputs = graph->function->head->input_count, outputs = graph->function->head->output_count;
  return drydock_call_function(graph->function, graph->args, inputs, graph->args + inputs, outputs,
                               graph->args[inputs + outputs], stream, &graph->settings);
}

static drydock_status replay_in(const drydock_graph *graph, const dd_context *context, void *stream) {
  if (context->id != graph->context.id)
    return dd_fail(DRYDOCK_ERROR_REFUSED,
                   "%s was bound in another context. Make that one current or, if it is gone, bind the function again.",
                   graph->function->signature.name);
  bool capturing = false;
  if (graph->executable) DD_TRY(in_function(graph, graph->driver->is_capturing(stream, &capturing)));
  pthread_mutex_t *lock = (pthread_mutex_t *)(uintptr_t)&graph->lock;
  pthread_mutex_lock(lock);
  /* Launching a graph cannot be captured, and would spoil the capture. */
  drydock_status status = capturing || !graph->executable
                              ? call_without_graph(graph, stream)
                              : in_function(graph, graph->driver->launch_graph(graph->executable, stream));
  pthread_mutex_unlock(lock);
  return status;
}

drydock_status drydock_replay(const drydock_graph *graph, void *stream) {
  if (!graph)
    return dd_fail(DRYDOCK_ERROR_USAGE, "the graph is a null pointer; check what drydock_bind_function returned");
  dd_device_context gpu = {.driver = graph->driver, .ordinal = graph->context.device};
  dd_context context;
  DD_TRY(in_function(graph, dd_start_driver(gpu.driver))); /* this refuses a forked child */
  DD_TRY(in_function(graph, gpu.driver->current_context(&gpu.current)));
  DD_TRY(in_function(graph, dd_push_context(&gpu, &context)));
  return dd_pop_context(&gpu, replay_in(graph, &context, stream));
}

void drydock_free_graph(drydock_graph *graph) {
  if (!graph) return;
  dd_destroy(graph->driver, &graph->context, DD_EXECUTABLE, graph->executable);
  pthread_mutex_destroy(&graph->lock);
  free(graph);
}
