/* Chooses which calls of an instance have a graph. Making one costs as much as many calls, so a key must earn it. */
#include "instance.h"

#include <stdlib.h>
#include <string.h>

/* A key takes a free place at its second call. To take that of the graph used longest ago, it needs more calls, all
 * made since that graph's last. So a cycle of too many sizes keeps the graphs that it has. */
enum { CALLS_FOR_A_FREE_PLACE = 2, CALLS_TO_EVICT = 16 };

void dd_key_of_call(const dd_function_call *call, dd_call_key *key) {
  const drydock_function *function = call->function;
  const dd_dimension *dimensions = function->dimensions + call->plan->dimensions.first;
  uint32_t given = function->head->input_count + function->head->output_count;
  /* Allocators keep no larger alignment, so it would change at random. An update checks the variant in any case. */
  uint64_t alignment = function->max_divisor < 256 ? function->max_divisor : 256, *word = key->words;
  *word++ = (uintptr_t)call->region;
  *word++ = call->settings.flags;
  /* Graphs are not dropped when the workspace grows during a capture. */
  *word++ = call->registers[call->region->workspace] ? call->memories[given].as.u : 0;
  for (uint32_t index = 0; index < call->plan->dimensions.count; index++) {
    if (call->inputs[dimensions[index].input].kind != DRYDOCK_FLOAT) *word++ = (uint64_t)call->registers[index];
  }
  for (uint32_t index = 0; index < given; index++) *word++ = call->memories[index].as.u & (alignment - 1);
  key->count = (uint32_t)(word - key->words);
  key->hash = 1;
  for (uint32_t index = 0; index < key->count; index++) key->hash = dd_hash_combine(key->hash, key->words[index]);
}

/* The first word is the region, which decides how many there are. */
static bool has_key(const dd_cached_graph *graph, const dd_call_key *key) {
  return graph->hash == key->hash && *graph->key == *key->words &&
         !memcmp(graph->key, key->words, key->count * sizeof *key->words);
}

dd_recording *dd_find_recording(drydock_instance *instance, const dd_call_key *key) {
  dd_graph_cache *cache = &instance->cache;
  cache->clock++;
  for (dd_cached_graph *graph = cache->graphs; graph < cache->graphs + cache->count; graph++) {
    if (!has_key(graph, key)) continue;
    graph->last_used = cache->clock;
    return &graph->recording;
  }
  return NULL;
}

static void drop_graph(drydock_instance *instance, dd_cached_graph *graph) {
  dd_graph_cache *cache = &instance->cache;
  dd_free_recording(instance, &graph->recording);
  free(graph->key);
  cache->launch_count -= graph->launch_count;
  *graph = cache->graphs[--cache->count];
}

void dd_drop_graphs(drydock_instance *instance) {
  while (instance->cache.count) drop_graph(instance, &instance->cache.graphs[instance->cache.count - 1]);
}

static dd_sighting *sight_key(dd_graph_cache *cache, uint64_t hash) {
  for (dd_sighting *sighting = cache->sightings; sighting < cache->sightings + DD_SIGHTINGS; sighting++) {
    if (sighting->hash == hash) return sighting->count++, sighting;
  }
  dd_sighting *oldest = &cache->sightings[cache->next_sighting++ % DD_SIGHTINGS];
  *oldest = (dd_sighting){hash, 1, cache->clock};
  return oldest;
}

static bool make_room(drydock_instance *instance, dd_sighting *sighting, uint32_t launch_count) {
  dd_graph_cache *cache = &instance->cache;
  while (cache->count == DD_MAX_GRAPHS || cache->launch_count + launch_count > DD_MAX_GRAPH_LAUNCHES) {
    dd_cached_graph *idlest = cache->graphs;
    for (dd_cached_graph *graph = cache->graphs; graph < cache->graphs + cache->count; graph++) {
      if (graph->last_used < idlest->last_used) idlest = graph;
    }
    if (idlest->last_used > sighting->since) sighting->count = 1, sighting->since = cache->clock;
    if (sighting->count < CALLS_TO_EVICT) return false;
    drop_graph(instance, idlest);
  }
  return true;
}

dd_recording *dd_admit_recording(drydock_instance *instance, const dd_call_key *key, uint32_t launch_count) {
  dd_graph_cache *cache = &instance->cache;
  if (launch_count < 2 || launch_count > DD_MAX_GRAPH_LAUNCHES) return NULL;
  dd_sighting *sighting = sight_key(cache, key->hash);
  if (sighting->count < CALLS_FOR_A_FREE_PLACE || !make_room(instance, sighting, launch_count)) return NULL;
  uint64_t *words = malloc(key->count * sizeof *words);
  if (!words) return NULL;
  memcpy(words, key->words, key->count * sizeof *words);
  dd_cached_graph *graph = &cache->graphs[cache->count++];
  *graph = (dd_cached_graph){key->hash, words, cache->clock, launch_count, {0}};
  cache->launch_count += launch_count;
  return &graph->recording;
}
