/* Graphs: work that was captured is logged only when its graph is launched, on the stream that launches it. */
#include <stdlib.h>
#include <string.h>

#include "core.h"

struct node {
  enum { KERNEL, ALLOCATION, RELEASE, COPY } kind;
  struct launch launch;
  uint64_t module_serial;
  unsigned char *bytes; /* the parameters, one after another */
  size_t size;
  struct region region;
  struct copy copy;
  bool lacks_edge; /* from the node before it */
};

static struct graph {
  struct context *context; /* NULL in a free slot */
  bool executable;
  long launches; /* not atomic, so that TSan sees threads that share a graph */
  struct node *nodes;
  size_t count;
  uint64_t serial; /* never reused; an executable has that of its source */
} graphs[4096];

/* A node's handle is its graph's serial above its index. The serial also gives the graph's slot. */
enum { INDEX_BITS = 24, INDEX_MASK = (1 << INDEX_BITS) - 1 };

struct graph *graph_new(struct context *context) {
  static size_t cursor;
  for (size_t tries = 0; tries < COUNT(graphs); tries++) {
    struct graph *graph = &graphs[cursor++ % COUNT(graphs)];
    if (graph->context) continue;
    *graph = (struct graph){.context = context, .serial = cursor};
    return graph;
  }
  return NULL;
}

static struct graph *graph_find(const void *handle, bool executable) {
  uintptr_t offset = (uintptr_t)handle - (uintptr_t)graphs;
  struct graph *graph =
      offset < sizeof graphs && offset % sizeof *graphs == 0 ? &graphs[offset / sizeof *graphs] : NULL;
  return graph && graph->context && graph->executable == executable ? graph : NULL;
}

/* The graph gets a copy of the node's bytes. */
static void add_node(struct graph *graph, struct node node) {
  unsigned char *bytes = malloc(node.size + 1);
  bool is_full = !(graph->count & (graph->count - 1)); /* there is room for a power of two */
  if (is_full) graph->nodes = realloc(graph->nodes, (graph->count ? 2 * graph->count : 1) * sizeof node);
  if (!bytes || !graph->nodes) abort();
  node.bytes = node.size ? memcpy(bytes, node.bytes, node.size) : bytes;
  graph->nodes[graph->count++] = node;
}

enum { MAX_PARAMETER_BYTES = 32 * KIB };

static int gather_parameters(const struct launch *launch, struct node *node) {
  const struct image *image = &launch->module->image;
  for (size_t i = 0; i < image->parameter_count; node->size += image->parameter_sizes[i++]) {
    if (!launch->parameters || !launch->parameters[i]) return INVALID_VALUE;
    if (image->parameter_sizes[i] > MAX_PARAMETER_BYTES - node->size) return INVALID_VALUE;
    memcpy(node->bytes + node->size, launch->parameters[i], image->parameter_sizes[i]);
  }
  return OK;
}

static int add_launch(struct graph *graph, const struct launch *launch) {
  unsigned char bytes[MAX_PARAMETER_BYTES];
  struct node node = {.kind = KERNEL, .launch = *launch, .module_serial = launch->module->serial, .bytes = bytes};
  TRY(gather_parameters(launch, &node));
  add_node(graph, node);
  return OK;
}

int graph_queue_launch(const struct launch *launch) {
  struct graph *graph;
  TRY(capture_graph_of(launch->stream, launch->module->context, &graph));
  return graph ? add_launch(graph, launch) : log_launch(launch);
}

void graph_add_copy(struct graph *graph, struct copy copy) {
  add_node(graph, (struct node){.kind = COPY, .copy = copy});
}

int graph_add_kernel(const void *handle, const struct launch *launch, void **added) {
  struct graph *graph = graph_find(handle, false);
  if (!graph || !added || graph->context != launch->module->context) return INVALID_VALUE;
  TRY(add_launch(graph, launch));
  graph->nodes[graph->count - 1].lacks_edge = graph->count > 1;
  *added = (void *)(uintptr_t)(graph->serial << INDEX_BITS | (graph->count - 1));
  return OK;
}

static struct node *node_find(const void *handle) {
  uint64_t serial = (uintptr_t)handle >> INDEX_BITS, index = (uintptr_t)handle & INDEX_MASK;
  struct graph *graph = graph_find(&graphs[(serial - 1) % COUNT(graphs)], false);
  return graph && graph->serial == serial && index < graph->count ? &graph->nodes[index] : NULL;
}

struct launch *graph_launch_of(const void *handle) {
  struct node *node = node_find(handle);
  return node && node->kind == KERNEL ? &node->launch : NULL;
}

int graph_add_edge(const void *from, const void *to, bool programmatic) {
  struct node *node = node_find(to);
  if (!node || !node->lacks_edge || node_find(from) != node - 1) return INVALID_VALUE;
  node->lacks_edge = false;
  node->launch.pdl = programmatic;
  return OK;
}

/* A driver also takes another function, which nothing here needs. CUDA does not say that a node stays cooperative or
 * keeps its cluster, so such a node is refused. */
int graph_update(const void *executable, const void *handle, const struct launch *launch) {
  struct graph *graph = graph_find(executable, true);
  if (!graph || !node_find(handle) || (uintptr_t)handle >> INDEX_BITS != graph->serial) return INVALID_VALUE;
  if (((uintptr_t)handle & INDEX_MASK) >= graph->count) return INVALID_VALUE;
  struct node *node = &graph->nodes[(uintptr_t)handle & INDEX_MASK];
  if (node->kind != KERNEL || node->launch.module != launch->module) return INVALID_VALUE;
  if (node->launch.cooperative || node->launch.cluster_policy) return INVALID_VALUE;
  unsigned char bytes[MAX_PARAMETER_BYTES];
  TRY(gather_parameters(launch, &(struct node){.bytes = bytes}));
  memcpy(node->bytes, bytes, node->size);
  memcpy(node->launch.grid, launch->grid, sizeof launch->grid);
  memcpy(node->launch.block, launch->block, sizeof launch->block);
  node->launch.shared = launch->shared;
  return OK;
}

void graph_add_memory(struct graph *graph, bool allocates, const struct region *region) {
  add_node(graph, (struct node){.kind = allocates ? ALLOCATION : RELEASE, .region = *region});
}

bool graph_holds(const struct graph *graph, uint64_t address) {
  bool held = false;
  for (size_t i = 0; i < graph->count; i++) {
    const struct node *node = &graph->nodes[i];
    if (node->kind != KERNEL && node->region.address == address) held = node->kind == ALLOCATION;
  }
  return held;
}

int graph_instantiate(const void *handle, struct context *context, void **executable) {
  const struct graph *graph = graph_find(handle, false);
  if (!graph || !executable || graph->context != context) return INVALID_VALUE;
  for (size_t i = 0; i < graph->count; i++) {
    if (graph->nodes[i].lacks_edge) abort(); /* a caller would take an error for a reason to launch directly */
  }
  TRY(capture_refuse_unsafe());
  struct graph *copy = graph_new(context);
  if (!copy) return OUT_OF_MEMORY;
  copy->executable = true;
  copy->serial = graph->serial;
  for (size_t i = 0; i < graph->count; i++) add_node(copy, graph->nodes[i]);
  *executable = copy;
  return OK;
}

static int check_node(const struct graph *graph, const struct node *node) {
  if (node->kind == COPY) return OK;
  if (node->kind != KERNEL) return graph->launches && graph_holds(graph, node->region.address) ? INVALID_VALUE : OK;
  return module_find(node->launch.module) && node->launch.module->serial == node->module_serial ? OK : INVALID_VALUE;
}

static int run_node(const struct node *node, void *stream) {
  if (node->kind == COPY) return copy_run(node->copy);
  if (node->kind != KERNEL) {
    log_memory(node->kind == ALLOCATION ? "alloc" : "free", &node->region, stream);
    return OK;
  }
  const struct image *image = &node->launch.module->image;
  void *parameters[image->parameter_count + 1];
  for (size_t i = 0, at = 0; i < image->parameter_count; at += image->parameter_sizes[i++])
    parameters[i] = node->bytes + at;
  struct launch launch = node->launch;
  launch.stream = stream;
  launch.parameters = parameters;
  return log_launch(&launch);
}

int graph_launch(const void *handle, void *stream, const struct context *context) {
  struct graph *graph = graph_find(handle, true);
  if (!graph || graph->context != context) return INVALID_VALUE;
  TRY(stream_check(stream, context));
  TRY(capture_refuse_stream(stream, context));
  for (size_t i = 0; i < graph->count; i++) TRY(check_node(graph, &graph->nodes[i]));
  graph->launches++;
  for (size_t i = 0; i < graph->count; i++) TRY(run_node(&graph->nodes[i], stream));
  return OK;
}

int graph_destroy(const void *handle, bool executable) {
  struct graph *graph = graph_find(handle, executable);
  if (!graph) return INVALID_VALUE;
  for (size_t i = 0; i < graph->count; i++) free(graph->nodes[i].bytes);
  free(graph->nodes);
  *graph = (struct graph){0};
  return OK;
}

void graph_free_context(const struct context *context) {
  for (struct graph *graph = graphs; graph < graphs + COUNT(graphs); graph++) {
    if (graph->context == context) graph_destroy(graph, graph->executable);
  }
}

long graph_live(void) {
  long count = 0;
  for (size_t i = 0; i < COUNT(graphs); i++) count += graphs[i].context != NULL;
  return count;
}
