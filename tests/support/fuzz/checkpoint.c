/* An input is a safetensors file. Or it is an index and the shards "a" and "b", with a marker between them. */
#define _GNU_SOURCE
#include "target.h"

#include "checkpoint/checkpoint.h"

#include <unistd.h>

static const char marker[] = "\0the next file", *const names[] = {"index.json", "a", "b"};
static char folder[] = "/tmp/drydock-checkpoint-XXXXXX", paths[3][64];

static void remove_folder(void) {
  for (int file = 0; file < 3; file++) unlink(paths[file]);
  rmdir(folder);
}

static void make_folder(void) {
  EXPECT(mkdtemp(folder) && !atexit(remove_folder));
  for (int file = 0; file < 3; file++) snprintf(paths[file], sizeof *paths, "%s/%s", folder, names[file]);
}

/* A repaired header ends after its last brace and the spaces that follow that. */
static void write_file(const char *path, const uint8_t *data, size_t size, bool repair) {
  const uint8_t *end = repair && size > 8 ? memrchr(data + 8, '}', size - 8) : NULL;
  while (end && ++end < data + size && *end == ' ') continue;
  uint64_t header_size = end ? (uint64_t)(end - data) - 8 : 0;
  size_t skipped = end ? 8 : 0;
  FILE *file = fopen(path, "wb");
  EXPECT(file && fwrite(&header_size, 1, skipped, file) == skipped);
  EXPECT(fwrite(data + skipped, 1, size - skipped, file) == size - skipped && !fclose(file));
}

static void check_sources(const dd_checkpoint *checkpoint) {
  for (size_t index = 0; index < checkpoint->count; index++) {
    const dd_source *source = &checkpoint->sources[index];
    const drydock_arg *data = &source->tensor.data;
    EXPECT(dd_find_source(checkpoint, source->name) == source && *source->dtype_name);
    EXPECT(!index || strcmp(source[-1].name, source->name) < 0);
    EXPECT(data->as.u <= source->file->size && data->size <= source->file->size - data->as.u);
    EXPECT(!data->type || source->tensor.rank > DRYDOCK_MAX_DIMS || dd_bytes_spanned(&source->tensor) == data->size);
  }
}

drydock_status try_input(const uint8_t *data, size_t size, bool repair) {
  if (!**paths) make_folder();
  int first = memmem(data, size, marker, sizeof marker) ? 0 : 1;
  for (int file = first; file < 3; file++) {
    const uint8_t *end = data ? memmem(data, size, marker, sizeof marker) : NULL;
    unlink(paths[file]);
    if (data) write_file(paths[file], data, end ? (size_t)(end - data) : size, repair && file);
    size -= end ? (size_t)(end - data) + sizeof marker : size;
    data = end ? end + sizeof marker : NULL;
  }
  dd_error_text();
  dd_checkpoint checkpoint = {0};
  drydock_status verdict = dd_open_checkpoint(&checkpoint, paths[first]);
  EXPECT(!verdict || ((verdict == DRYDOCK_ERROR_WEIGHTS || verdict == DRYDOCK_ERROR_IO) && *drydock_last_error()));
  if (!verdict) check_sources(&checkpoint);
  dd_close_checkpoint(&checkpoint);
  return verdict;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  try_input(data, size, size % 8 != 0);
  return 0;
}
