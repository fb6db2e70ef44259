/* A checkpoint: the tensors of one safetensors file or of several shards, by name. Their bytes stay in the files. */
#ifndef DD_CHECKPOINT_H
#define DD_CHECKPOINT_H

#include "../base/bounds.h"
#include "../base/text.h"
#include "json.h"

typedef struct dd_file {
  struct dd_file *next;
  int descriptor;
  uint64_t size;
  int64_t modified[2]; /* seconds and nanoseconds, when it was opened */
  char *json;          /* holds the names that were read from it */
  char path[];
} dd_file;

/* A tensor that a weight may come from. A rank past DRYDOCK_MAX_DIMS is kept, with only the first axes. */
typedef struct {
  const char *name;
  const char *dtype_name; /* for messages, since `data.type` is 0 for one that Triton lacks */
  const dd_file *file;    /* NULL for one in memory */
  drydock_tensor tensor;  /* in a file, `data` has its offset and its bytes */
} dd_source;

/* Start with all zero. */
typedef struct {
  dd_file *files;
  dd_source *sources; /* in order of name */
  size_t count, capacity;
  uint64_t json_bytes;
} dd_checkpoint;

/* find.c. `path` is a file, an index or a folder. Close the checkpoint even if this fails. */
DD_PRIVATE drydock_status dd_open_checkpoint(dd_checkpoint *checkpoint, const char *path);
DD_PRIVATE bool dd_is_shard_name(const char *path);

/* files.c */
DD_PRIVATE void dd_close_checkpoint(dd_checkpoint *checkpoint);
/* `name` is within the first `folder_size` bytes of `folder`. The checkpoint owns the file. */
DD_PRIVATE drydock_status dd_open_file(dd_checkpoint *checkpoint, const char *folder, size_t folder_size,
                                       const char *name, dd_file **file);
DD_PRIVATE drydock_status dd_read_file(const dd_file *file, uint64_t offset, size_t size, void *out);
/* Sets `file->json`, and adds a zero byte. */
DD_PRIVATE drydock_status dd_read_json(dd_checkpoint *checkpoint, dd_file *file, uint64_t offset, uint64_t size);
/* Fails if the file starts as one that people have in place of a checkpoint, and says which. */
DD_PRIVATE drydock_status dd_check_file_type(const dd_file *file);
/* Fails if a file has been written since it was opened, so that what was read may mix two checkpoints. */
DD_PRIVATE drydock_status dd_check_unchanged(const dd_checkpoint *checkpoint);
#define dd_damaged_file(file, format, ...) \
  dd_fail(DRYDOCK_ERROR_WEIGHTS, "%s is damaged: " format ". Download or save it again.", (file)->path, __VA_ARGS__)
/* Makes room for one more item in an array. Returns NULL if there is no memory. */
DD_PRIVATE void *dd_grown(void *items, size_t count, size_t *capacity, size_t item_size);

/* safetensors.c */
/* Appends the file's tensors, in order of name. */
DD_PRIVATE drydock_status dd_read_safetensors(dd_checkpoint *checkpoint, dd_file *file);
/* Returns a name that two of them have, or NULL. */
DD_PRIVATE const char *dd_sort_sources(dd_source *sources, size_t count);
DD_PRIVATE const dd_source *dd_find_source(const dd_checkpoint *checkpoint, const char *name);

/* index.c. `single` names an unsharded file that lies beside the index, or is NULL. */
DD_PRIVATE drydock_status dd_read_shards(dd_checkpoint *checkpoint, dd_file *index, const char *single);

#endif
