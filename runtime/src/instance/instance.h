/* An instance: a model's weights, with state, a workspace and graphs of its own. */
#ifndef DD_INSTANCE_H
#define DD_INSTANCE_H

#include "../plan/function.h"
#include "../weights/weights.h"

/* Gives a run of state its initial value: one byte throughout, or `seed_size` bytes of device memory, repeated. */
typedef struct {
  uint64_t to, size, seed, seed_size;
  uint8_t byte;
  bool owns_seed; /* else it is the weights' */
} dd_state_fill;

typedef struct dd_retired_memory {
  struct dd_retired_memory *next;
  uint64_t address;
} dd_retired_memory;

/* Device memory that grows to the most that a call has needed. */
typedef struct {
  uint64_t address, size;
  bool is_captured;           /* a graph of the caller's may use it at any time */
  dd_retired_memory *retired; /* what it outgrew and could not free */
} dd_arena;

/* A key is all that a call's choice of launches depends on. */
typedef struct {
  uint64_t hash;
  uint32_t count;
  uint64_t words[3 + DD_MAX_DIMENSIONS + DD_MAX_IO_SPECS];
} dd_call_key;

typedef struct {
  const dd_plan_launch *launch;
  const dd_module *module;
  void *node;
  uint64_t scratch;
} dd_node;

/* An input of which a graph may read a copy. */
typedef struct {
  uint32_t input;
  uint64_t to, bytes;
  uint64_t from; /* for this call, or 0 while the graph still reads the input where it lies */
} dd_staged_input;

/* A call as a graph, and the values that its nodes have now. */
typedef struct {
  void *graph, *executable; /* NULL if the call is launched directly */
  dd_node *varying;         /* those that are given what is not in the key: an input, an output or a float */
  uint32_t varying_count;
  bool is_stale; /* an update stopped part way, so the values hold only for nodes that cannot be updated */
  int64_t *registers;
  uint64_t *addresses; /* of the inputs and outputs */
  dd_staged_input *staged;
  uint32_t staged_count;
} dd_recording;

typedef struct {
  uint64_t hash, *key;
  uint64_t last_used;
  uint32_t launch_count;
  dd_recording recording;
} dd_cached_graph;

/* A key that has no graph, and how many calls have had it `since` then. */
typedef struct {
  uint64_t hash, count, since;
} dd_sighting;

enum { DD_MAX_GRAPHS = 64, DD_MAX_GRAPH_LAUNCHES = 32768, DD_SIGHTINGS = 256 };

typedef struct {
  uint64_t clock; /* counts calls */
  uint32_t count, launch_count, next_sighting;
  dd_cached_graph graphs[DD_MAX_GRAPHS];
  dd_sighting sightings[DD_SIGHTINGS];
} dd_graph_cache;

struct drydock_instance {
  drydock_weights *weights;
  const drydock_model *model;
  const dd_driver *driver;
  dd_context context;
  bool uses_graphs;
  drydock_arg *tensors; /* one for each of the model's */
  uint64_t state;
  dd_state_fill *fills;
  uint32_t fill_count;
  _Atomic uint32_t *fault; /* pinned, or NULL if the model has no such tensor */

  pthread_mutex_t lock;     /* guards the rest, and is held while a call is queued */
  void *last_call;          /* an event. It is recorded after each call, as the call's stream may not outlive it */
  void *last_captured_call; /* likewise within the caller's capture of that id, or NULL */
  uint64_t capture_id;
  dd_arena workspace, scratch;
  uint64_t staging; /* device memory for copies of inputs, or 0 until a graph may need it */
  dd_prepared_launch *prepared;
  uint32_t prepared_capacity;
  dd_graph_cache cache;
};

/* turns.c */
/* Makes the instance's context current and takes its lock, until dd_leave_instance. */
DD_PRIVATE drydock_status dd_enter_instance(drydock_instance *instance, dd_device_context *gpu);
DD_PRIVATE drydock_status dd_leave_instance(drydock_instance *instance, const dd_device_context *gpu,
                                            drydock_status status);
/* Puts the model's name before a failure's message. */
DD_PRIVATE drydock_status dd_in_instance(const drydock_instance *instance, drydock_status status);

/* The functions from here on need the instance to have been entered. */

/* Work that is queued between these runs after the instance's earlier calls, and before its later ones. */
DD_PRIVATE drydock_status dd_begin_turn(const drydock_instance *instance, void *stream, bool is_capturing);
DD_PRIVATE drydock_status dd_end_turn(drydock_instance *instance, void *stream, bool is_capturing,
                                      drydock_status status);
DD_PRIVATE drydock_status dd_wait_for_calls(const drydock_instance *instance);
/* Reports and clears a fault, if the host can see one yet. It waits only then. */
DD_PRIVATE drydock_status dd_report_fault(const drydock_instance *instance);

/* state.c */
/* Sets `tensors`, and gives the state its initial value. */
DD_PRIVATE drydock_status dd_create_state(drydock_instance *instance);
DD_PRIVATE drydock_status dd_reset_state(const drydock_instance *instance, void *stream);
DD_PRIVATE void dd_free_state(drydock_instance *instance);

/* arena.c */
/* Drops the instance's graphs if the memory that they use goes. */
DD_PRIVATE DD_COLD drydock_status dd_grow_arena(drydock_instance *instance, dd_arena *arena, uint64_t size,
                                                bool is_capturing);
DD_PRIVATE void dd_free_arena(const drydock_instance *instance, dd_arena *arena);

/* scratch.c */
/* Gives the scratch of each prepared launch in turn, or 0 if it needs none. `end` starts as 0. */
DD_PRIVATE uint64_t dd_next_scratch(const drydock_instance *instance, const dd_function_call *call,
                                    const dd_prepared_launch *prepared, uint64_t *end);
/* These take the first `count` of the instance's prepared launches. */
DD_PRIVATE uint64_t dd_scratch_needed(const drydock_instance *instance, const dd_function_call *call, uint32_t count);
DD_PRIVATE drydock_status dd_queue_with_scratch(const drydock_instance *instance, dd_function_call *call,
                                                uint32_t count, void *stream);

/* recording.c */
/* Makes a graph of the prepared launches. If it cannot, it leaves the recording empty, and they are launched directly.
 */
DD_PRIVATE DD_COLD void dd_record(drydock_instance *instance, const dd_function_call *call, uint32_t count,
                                  dd_recording *recording);
/* Returns true if the graph now does what this call, which has its key, would do. */
DD_PRIVATE bool dd_update_recording(dd_recording *recording, const dd_function_call *call);
DD_PRIVATE void dd_free_recording(const drydock_instance *instance, dd_recording *recording);

/* staging.c */
/* Chooses the inputs that the new graph may read a copy of. `varies` has a flag for each register. */
DD_PRIVATE void dd_plan_staging(drydock_instance *instance, const dd_function_call *call, const bool *varies,
                                dd_recording *recording);
/* As dd_update_recording, but a staged input that has moved is replaced by its copy. */
DD_PRIVATE bool dd_update_with_staging(dd_recording *recording, const dd_function_call *call);
/* Queues those copies, and then the graph. */
DD_PRIVATE drydock_status dd_replay_recording(const drydock_instance *instance, const dd_recording *recording,
                                              void *stream);

/* graph_cache.c */
DD_PRIVATE void dd_key_of_call(const dd_function_call *call, dd_call_key *key);
DD_PRIVATE dd_recording *dd_find_recording(drydock_instance *instance, const dd_call_key *key);
/* Counts a call that found no recording. If its key has earned one, it returns an empty one to fill. */
DD_PRIVATE dd_recording *dd_admit_recording(drydock_instance *instance, const dd_call_key *key, uint32_t launch_count);
DD_PRIVATE void dd_drop_graphs(drydock_instance *instance);

#endif
