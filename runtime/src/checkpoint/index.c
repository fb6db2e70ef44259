/* Reads the shards that an index names. As in transformers, a tensor counts in whichever shard it is found. */
#include "checkpoint.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
  const char *name, *shard;
  const dd_file *file;
} mapped_tensor;

typedef struct {
  dd_file *file;
  size_t folder_size; /* of the file's path */
  mapped_tensor *tensors;
  size_t count, capacity;
} weight_map;

static int compare_mapped_names(const void *one, const void *other) {
  return strcmp(((const mapped_tensor *)one)->name, ((const mapped_tensor *)other)->name);
}

static int compare_mapped_shards(const void *one, const void *other) {
  return strcmp(((const mapped_tensor *)one)->shard, ((const mapped_tensor *)other)->shard);
}

/* Links are followed, since Hugging Face's cache is made of them. */
static bool leaves_its_folder(const char *name) {
  for (const char *dots = name; (dots = strstr(dots, "..")); dots++) {
    if ((dots == name || dots[-1] == '/') && (!dots[2] || dots[2] == '/')) return true;
  }
  return !*name || *name == '/';
}

static drydock_status read_mapped_tensors(weight_map *map, dd_json *json) {
  dd_json_open(json, '{');
  for (const char *name; (name = dd_json_next_key(json));) {
    const char *shard = dd_json_string(json);
    if (json->fault) break;
    if (strlen(shard) >= PATH_MAX || leaves_its_folder(shard))
      return dd_fail(DRYDOCK_ERROR_WEIGHTS,
                     "%s names \"%.200s\", which is no file within its folder. Put the shard there, and name it so.",
                     map->file->path, shard);
    mapped_tensor *tensors = dd_grown(map->tensors, map->count, &map->capacity, sizeof *tensors);
    if (!tensors) return dd_out_of_memory();
    map->tensors = tensors;
    tensors[map->count++] = (mapped_tensor){name, shard, NULL};
  }
  return DRYDOCK_OK;
}

static drydock_status read_weight_map(dd_checkpoint *checkpoint, weight_map *map) {
  dd_file *file = map->file;
  DD_TRY(dd_check_file_type(file));
  DD_TRY(dd_read_json(checkpoint, file, 0, file->size));
  dd_json json = {.at = file->json + (strncmp(file->json, "\xEF\xBB\xBF", 3) ? 0 : 3)};
  bool has_map = false;
  dd_json_open(&json, '{');
  for (const char *key; (key = dd_json_next_key(&json));) {
    if (strcmp(key, "weight_map")) dd_json_skip(&json);
    else if (has_map) dd_json_fail(&json, "each field once");
    else DD_TRY((has_map = true, read_mapped_tensors(map, &json)));
  }
  dd_json_finish(&json, file->json + file->size);
  if (json.fault) return dd_damaged_file(file, "at byte %td it should have %s", json.at - file->json, json.fault);
  if (map->count) return DRYDOCK_OK;
  return dd_fail(DRYDOCK_ERROR_WEIGHTS, "%s has no weight_map, so it is no index of shards. Pass its folder.",
                 file->path);
}

static bool starts_shard(const weight_map *map, size_t index) {
  return !index || compare_mapped_shards(&map->tensors[index - 1], &map->tensors[index]);
}

static bool shard_exists(const weight_map *map, const char *shard) {
  char path[2 * PATH_MAX];
  struct stat facts;
  snprintf(path, sizeof path, "%.*s%s", (int)map->folder_size, map->file->path, shard);
  return !lstat(path, &facts);
}

/* Saving into a folder again may leave the last save's index, or its single file. */
static drydock_status check_shards(const weight_map *map, const char *single, bool *is_stale) {
  size_t count = 0, missing = 0;
  const char *first_missing = NULL;
  for (size_t index = 0; index < map->count; index++) {
    const char *shard = map->tensors[index].shard;
    if (!starts_shard(map, index)) continue;
    if (++count > DD_MAX_SHARDS)
      return dd_fail(DRYDOCK_ERROR_WEIGHTS, "%s names over %d shards. Save fewer.", map->file->path, DD_MAX_SHARDS);
    if (single && !strcmp(shard, single)) single = NULL;
    if (!shard_exists(map, shard) && !missing++) first_missing = shard;
  }
  if ((*is_stale = single && missing == count)) return DRYDOCK_OK;
  if (single)
    return dd_fail(
        DRYDOCK_ERROR_WEIGHTS,
        "%s and its shards lie beside %s, and either may be left from an earlier save. Pass the one that you "
        "mean.",
        map->file->path, single);
  if (!missing) return DRYDOCK_OK;
  return dd_fail(DRYDOCK_ERROR_WEIGHTS,
                 "%s names %zu shards, and its folder lacks %zu of them, such as %.200s. Download the rest.",
                 map->file->path, count, missing, first_missing);
}

/* Where several shards have one name, the index chooses. */
static drydock_status choose_among_shards(dd_checkpoint *checkpoint, weight_map *map) {
  qsort(map->tensors, map->count, sizeof *map->tensors, compare_mapped_names);
  for (size_t index = 1; index < map->count; index++) {
    if (!compare_mapped_names(&map->tensors[index - 1], &map->tensors[index]))
      return dd_damaged_file(map->file, "it has %.200s twice", map->tensors[index].name);
  }
  dd_source *sources = checkpoint->sources;
  size_t kept = 0;
  if (!dd_sort_sources(sources, checkpoint->count)) return DRYDOCK_OK;
  for (size_t first = 0, end; first < checkpoint->count; first = end) {
    mapped_tensor key = {.name = sources[first].name};
    const mapped_tensor *mapped = bsearch(&key, map->tensors, map->count, sizeof key, compare_mapped_names);
    const dd_source *chosen = NULL;
    for (end = first; end < checkpoint->count && !strcmp(sources[end].name, key.name); end++) {
      if (mapped && sources[end].file == mapped->file) chosen = &sources[end];
    }
    if (!chosen && end > first + 1)
      return dd_damaged_file(map->file, "several shards have %.200s, and it names none of them", key.name);
    sources[kept++] = chosen ? *chosen : sources[first];
  }
  checkpoint->count = kept;
  return DRYDOCK_OK;
}

static drydock_status read_mapped_shards(dd_checkpoint *checkpoint, weight_map *map, const char *single) {
  dd_file *file = NULL;
  bool is_stale;
  DD_TRY(read_weight_map(checkpoint, map));
  qsort(map->tensors, map->count, sizeof *map->tensors, compare_mapped_shards);
  DD_TRY(check_shards(map, single, &is_stale));
  if (is_stale) {
    DD_TRY(dd_open_file(checkpoint, map->file->path, map->folder_size, single, &file));
    return dd_read_safetensors(checkpoint, file);
  }
  for (size_t index = 0; index < map->count; index++) {
    if (starts_shard(map, index)) {
      DD_TRY(dd_open_file(checkpoint, map->file->path, map->folder_size, map->tensors[index].shard, &file));
      DD_TRY(dd_read_safetensors(checkpoint, file));
    }
    map->tensors[index].file = file;
  }
  return choose_among_shards(checkpoint, map);
}

drydock_status dd_read_shards(dd_checkpoint *checkpoint, dd_file *index, const char *single) {
  const char *slash = strrchr(index->path, '/');
  weight_map map = {.file = index, .folder_size = slash ? (size_t)(slash + 1 - index->path) : 0};
  drydock_status status = read_mapped_shards(checkpoint, &map, single);
  free(map.tensors);
  return status;
}
