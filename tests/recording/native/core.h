/* The state behind both drivers. CUDA and HIP number their errors alike, so these functions return either's. */
#ifndef CORE_H
#define CORE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "image.h"

enum { OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, INVALID_HANDLE = 400, NOT_FOUND = 500 };
enum {
  ILLEGAL_STATE = 401,
  CAPTURE_UNSUPPORTED = 900,
  CAPTURE_WAS_INVALIDATED = 901,
  CAPTURE_ISOLATION = 905,
  CAPTURE_IMPLICIT = 906,
  CAPTURED_EVENT = 907,
  CAPTURE_WRONG_THREAD = 908
};
enum { MAX_DEVICES = 72, KIB = 1024 };

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define TRY(call)            \
  do {                       \
    int tried = (call);      \
    if (tried) return tried; \
  } while (0)

/* entry.c: what every exported function does first. */

struct entry {
  const char *name;
  atomic_long calls;
  struct entry *next;
};

/* Calls that change nothing share the lock. A mutex would order all launches and hide races from TSan. */
enum access { READS, WRITES };

int entry_begin(struct entry *entry, enum access access);
void entry_end(const int *unused);

extern atomic_long total_allocations, total_waits;

/* Hold the lock until the function returns, and set `injected` to a failure that is due. */
#define BEGIN(access)                             \
  static struct entry entry = {.name = __func__}; \
  __attribute__((cleanup(entry_end))) const int injected = entry_begin(&entry, access)

/* devices.c */

struct device {
  char name[16];
  int major, minor, warp_size, multiprocessors, threads_per_multiprocessor;
  int shared_per_block, shared_per_multiprocessor;
};

extern const char DEFAULT_DEVICE[], DEVICE_PREFIX[]; /* defined by each driver */
extern struct device devices[MAX_DEVICES];
extern int device_count, driver_version;
extern bool initialised, forked;

#define DEVICE_MEMORY (80ull << 30)

void devices_configure(void);
/* How many blocks of a kernel the device can hold at once. */
uint64_t resident_blocks(const struct device *device, const struct image *image, unsigned threads, unsigned shared);

/* objects.c: handles are addresses in fixed pools, so that a stale one is safe to examine. */

struct context {
  uint64_t id; /* 0 while the context is destroyed or inactive */
  int device, retains;
  bool primary;
  size_t printf_size;
};

struct module {
  struct context *context; /* NULL in a free slot, here and below */
  uint64_t serial;         /* never reused, unlike the slot */
  struct image image;
  int max_dynamic_shared, cache_config;
  bool non_portable;
  char function; /* its address is the handle of the module's one kernel */
};

enum { NOT_CAPTURING, CAPTURING, CAPTURE_INVALIDATED };

struct stream {
  struct context *context;
  bool non_blocking;
  atomic_int capture;
  int capture_mode;
  unsigned long long capture_id;
  const void *capturing_thread;
  struct graph *graph; /* that is being captured */
  struct stream *next_capture;
};

struct event {
  struct context *context;
  bool recorded, captured;
  void *stream;
};

extern struct context primary_contexts[MAX_DEVICES];

struct context *context_new(int device);
struct context *context_find(const void *handle); /* also finds a destroyed one */
void context_activate(struct context *context, int device);
void context_destroy(struct context *context);

int module_new(struct context *context, struct image *image, void *handle_out); /* takes over the image */
struct module *module_find(const void *handle);
struct module *module_of_function(const void *handle);
int module_function(const void *handle, const char *name, void *handle_out);
void module_destroy(struct module *module);

int stream_new(struct context *context, bool non_blocking, void *handle_out);
struct stream *stream_find(const void *handle);
int stream_destroy(const void *handle);
/* Values that no stream was ever given are made-up streams, valid in every context. */
int stream_check(const void *handle, const struct context *context);
int stream_wait(void *stream, const void *event, const struct context *context);

int event_new(struct context *context, void *handle_out);
struct event *event_find(const void *handle);
int event_record(const void *handle, void *stream, const struct context *context);
int event_synchronize(const void *handle);
int event_destroy(const void *handle);

long objects_live(const char *kind);

/* memory.c */

enum memory_kind { DEVICE, STREAM_ORDERED, PINNED, MANAGED, REGISTERED, MADE_UP };

struct region {
  enum memory_kind kind;
  uint64_t address, size;
  int device;
  struct context *context;
};

int memory_allocate(struct context *context, enum memory_kind kind, size_t size, uint64_t *address);
/* Kernels know registered host memory by another address, as on some real systems. */
int memory_register(struct context *context, void *host, size_t size);
uint64_t memory_device_address(const struct region *region, uint64_t address);
int memory_mapped_address(const void *host, uint64_t *address);
int memory_free(uint64_t address, bool pinned);
int memory_allocate_async(struct context *context, size_t size, void *stream, uint64_t *address);
int memory_free_async(struct context *context, uint64_t address, void *stream);
void memory_free_context(const struct context *context);
bool memory_find(uint64_t address, struct region *region);
/* Gives NULL for made-up memory, which has no bytes. */
int memory_bytes(uint64_t address, size_t size, unsigned char **bytes);
int memory_expose(void);
long memory_live(void);
long memory_live_bytes(bool pinned);

/* copy.c */

struct copy {
  enum { TO_DEVICE, TO_HOST, ON_DEVICE, SET } kind;
  uint64_t to, from; /* `from` is the byte to set */
  size_t size;
};

int copy_run(struct copy copy);
/* For a call that returns only when the copy is done. */
int copy_now(struct copy copy);
/* Runs the copy, or adds it to the graph of its stream. */
int copy_queue(struct copy copy, void *stream, const struct context *context);

/* log.c */

struct launch {
  const struct module *module;
  unsigned grid[3], block[3], shared, cluster[3];
  void *stream;
  int cluster_policy;
  bool cooperative, pdl;
  void **parameters;
};

extern void (*launch_hook)(const char *line);

void log_configure(void);
/* Reads every parameter even with no log, so that a sanitizer sees one that is too short. */
int log_launch(const struct launch *launch);
void log_module(const char *event, const struct module *module);
void log_memory(const char *event, const struct region *region, void *stream);
void log_wait(void *stream, const struct event *event);

/* capture.c. A refusal also invalidates the capture that causes it. */

int capture_exchange_mode(int *mode);
int capture_begin(const void *stream, const struct context *context, int mode);
int capture_end(const void *stream, void **graph);
void capture_abandon(struct stream *stream);
int capture_status(const void *stream, const struct context *context, int *status);
int capture_info(const void *stream, const struct context *context, int *status, unsigned long long *id);
/* The graph that work on this stream goes into, or NULL if it runs. */
int capture_graph_of(const void *stream, const struct context *context, struct graph **graph);
/* For a call that is unsafe during any capture, unless this thread's mode allows it. */
int capture_refuse_unsafe(void);
/* For a call that cannot be captured. */
int capture_refuse_stream(const void *stream, const struct context *context);
/* A stream that is being captured cannot wait for work outside a capture. */
int capture_refuse_wait(const void *stream, const struct event *event);
int capture_refuse_context(const struct context *context);

/* graph.c */

struct graph *graph_new(struct context *context);
/* Logs the launch, or adds it to the graph of its stream. */
int graph_queue_launch(const struct launch *launch);
void graph_add_memory(struct graph *graph, bool allocates, const struct region *region);
void graph_add_copy(struct graph *graph, struct copy copy);
/* Nodes that are added by hand must form one chain, in the order in which they were added. */
int graph_add_kernel(const void *graph, const struct launch *launch, void **node);
int graph_add_edge(const void *from, const void *to, bool programmatic);
/* NULL unless it is a kernel node of a graph that exists. */
struct launch *graph_launch_of(const void *node);
/* Replaces the launch of a kernel node, but for its attributes. The graph that has the node must still exist. */
int graph_update(const void *executable, const void *node, const struct launch *launch);
/* Whether the graph allocates at this address and does not free it. */
bool graph_holds(const struct graph *graph, uint64_t address);
int graph_instantiate(const void *graph, struct context *context, void **executable);
int graph_launch(const void *executable, void *stream, const struct context *context);
int graph_destroy(const void *graph, bool executable);
void graph_free_context(const struct context *context);
long graph_live(void);

#endif
