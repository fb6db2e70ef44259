/* A safetensors file is the size of its header in 8 bytes, the header as JSON, and the tensors with no gaps. */
#include "checkpoint.h"

#include "../base/dtypes.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *name;
  uint8_t dtype, bits;
} stored_dtype;

static const stored_dtype *find_stored_dtype(const char *name) {
  static const stored_dtype dtypes[] = {{"BOOL", DRYDOCK_U1, 8},
                                        {"I8", DRYDOCK_I8, 8},
                                        {"I16", DRYDOCK_I16, 16},
                                        {"I32", DRYDOCK_I32, 32},
                                        {"I64", DRYDOCK_I64, 64},
                                        {"U8", DRYDOCK_U8, 8},
                                        {"U16", DRYDOCK_U16, 16},
                                        {"U32", DRYDOCK_U32, 32},
                                        {"U64", DRYDOCK_U64, 64},
                                        {"F16", DRYDOCK_FP16, 16},
                                        {"BF16", DRYDOCK_BF16, 16},
                                        {"F32", DRYDOCK_FP32, 32},
                                        {"F64", DRYDOCK_FP64, 64},
                                        {"F8_E4M3", DRYDOCK_FP8E4NV, 8},
                                        {"F8_E5M2", DRYDOCK_FP8E5, 8},
                                        {"F8_E4M3FNUZ", DRYDOCK_FP8E4B8, 8},
                                        {"F8_E5M2FNUZ", DRYDOCK_FP8E5B16, 8},
                                        {"F8_E8M0", 0, 8},
                                        {"F6_E2M3", 0, 6},
                                        {"F6_E3M2", 0, 6},
                                        {"F4", 0, 4},
                                        {"C64", 0, 64}};
  for (size_t index = 0; index < sizeof dtypes / sizeof *dtypes; index++) {
    if (!strcmp(name, dtypes[index].name)) return &dtypes[index];
  }
  return NULL;
}

/* Returns the count of elements. */
static uint64_t read_stored_shape(dd_json *json, drydock_tensor *tensor) {
  int64_t shape[DRYDOCK_MAX_DIMS];
  uint64_t rank = 0, elements = 1;
  for (dd_json_open(json, '['); dd_json_next_item(json); rank++) {
    uint64_t size = dd_json_unsigned(json);
    if (size > INT64_MAX || __builtin_mul_overflow(elements, size, &elements))
      dd_json_fail(json, "a shape that does not overflow");
    if (rank < DRYDOCK_MAX_DIMS) shape[rank] = (int64_t)size;
  }
  *tensor = drydock_contiguous(tensor->data, rank < DRYDOCK_MAX_DIMS ? rank : DRYDOCK_MAX_DIMS, shape);
  tensor->rank = rank;
  return elements;
}

static void read_stored_offsets(dd_json *json, uint64_t offsets[2]) {
  size_t count = 0;
  for (dd_json_open(json, '['); dd_json_next_item(json); count++) offsets[count % 2] = dd_json_unsigned(json);
  if (count != 2) dd_json_fail(json, "two offsets");
}

/* A fault in the JSON is left for the caller. */
static drydock_status read_stored_tensor(dd_json *json, dd_source *source) {
  enum { HAS_DTYPE = 1, HAS_SHAPE = 2, HAS_OFFSETS = 4 };
  uint64_t elements = 0, offsets[2] = {0}, bits;
  int seen = 0;
  dd_json_open(json, '{');
  for (const char *key; (key = dd_json_next_key(json));) {
    int field = !strcmp(key, "dtype")          ? HAS_DTYPE
                : !strcmp(key, "shape")        ? HAS_SHAPE
                : !strcmp(key, "data_offsets") ? HAS_OFFSETS
                                               : 0;
    if (seen & field) dd_json_fail(json, "each field once");
    seen |= field;
    if (field == HAS_DTYPE) source->dtype_name = dd_json_string(json);
    else if (field == HAS_SHAPE) elements = read_stored_shape(json, &source->tensor);
    else if (field == HAS_OFFSETS) read_stored_offsets(json, offsets);
    else dd_json_skip(json);
  }
  if (seen != (HAS_DTYPE | HAS_SHAPE | HAS_OFFSETS)) dd_json_fail(json, "dtype, shape and data_offsets");
  if (json->fault) return DRYDOCK_OK;
  const stored_dtype *stored = find_stored_dtype(source->dtype_name);
  if (!stored)
    return dd_fail(DRYDOCK_ERROR_WEIGHTS,
                   "%s has %.200s as %.40s, which is no dtype that Drydock knows. Save it without.", source->file->path,
                   source->name, source->dtype_name);
  if (offsets[1] < offsets[0] || __builtin_mul_overflow(elements, stored->bits, &bits) || bits % 8 ||
      bits / 8 != offsets[1] - offsets[0])
    return dd_damaged_file(source->file, "the offsets of %.200s do not fit its shape and dtype", source->name);
  source->tensor.data = drydock_buffer(offsets[0], stored->dtype, bits / 8);
  if (stored->dtype) source->dtype_name = dd_dtype_name(stored->dtype);
  return DRYDOCK_OK;
}

/* It is null, or maps text to text. */
static void skip_stored_metadata(dd_json *json) {
  if (json->fault || json->at[strspn(json->at, " \n\r\t")] == 'n') dd_json_skip(json);
  else
    for (dd_json_open(json, '{'); dd_json_next_key(json);) dd_json_string(json);
}

static drydock_status read_stored_tensors(dd_checkpoint *checkpoint, const dd_file *file, uint64_t header_size) {
  dd_json json = {.at = file->json};
  bool has_metadata = false;
  dd_json_open(&json, '{');
  for (const char *key; (key = dd_json_next_key(&json));) {
    if (!strcmp(key, "__metadata__")) {
      if (has_metadata) dd_json_fail(&json, "each field once");
      has_metadata = true;
      skip_stored_metadata(&json);
      continue;
    }
    dd_source *sources = dd_grown(checkpoint->sources, checkpoint->count, &checkpoint->capacity, sizeof *sources);
    if (!sources) return dd_out_of_memory();
    checkpoint->sources = sources;
    sources[checkpoint->count] = (dd_source){.name = key, .file = file};
    DD_TRY(read_stored_tensor(&json, &sources[checkpoint->count++]));
  }
  dd_json_finish(&json, file->json + header_size);
  if (!json.fault) return DRYDOCK_OK;
  return dd_damaged_file(file, "at byte %td its header should have %s", json.at - file->json + 8, json.fault);
}

static int compare_source_offsets(const void *one, const void *other) {
  const drydock_arg *a = &((const dd_source *)one)->tensor.data, *b = &((const dd_source *)other)->tensor.data;
  return a->as.u != b->as.u ? (a->as.u > b->as.u) - (a->as.u < b->as.u) : (a->size > b->size) - (a->size < b->size);
}

static int compare_source_names(const void *one, const void *other) {
  return strcmp(((const dd_source *)one)->name, ((const dd_source *)other)->name);
}

const char *dd_sort_sources(dd_source *sources, size_t count) {
  if (count) qsort(sources, count, sizeof *sources, compare_source_names);
  for (size_t index = 1; index < count; index++) {
    if (!compare_source_names(&sources[index - 1], &sources[index])) return sources[index].name;
  }
  return NULL;
}

const dd_source *dd_find_source(const dd_checkpoint *checkpoint, const char *name) {
  dd_source key = {.name = name};
  if (!checkpoint->count) return NULL;
  return bsearch(&key, checkpoint->sources, checkpoint->count, sizeof key, compare_source_names);
}

static drydock_status wrong_file_size(const dd_file *file, uint64_t needed) {
  return dd_damaged_file(file, "%s has %" PRIu64 " bytes where its header needs %" PRIu64,
                         file->size < needed ? "it is cut short, and" : "it", file->size, needed);
}

/* Checks that the tensors fill the file from `start`, and makes their offsets count from the file's own start. */
static drydock_status place_stored_tensors(const dd_file *file, dd_source *sources, size_t count, uint64_t start) {
  uint64_t end = start;
  if (count) qsort(sources, count, sizeof *sources, compare_source_offsets);
  for (size_t index = 0; index < count; index++) {
    drydock_arg *data = &sources[index].tensor.data;
    if (data->as.u != end - start || __builtin_add_overflow(end, data->size, &end))
      return dd_damaged_file(file, "%.200s does not start where the tensor before it ends", sources[index].name);
    data->as.u += start;
  }
  return end == file->size ? DRYDOCK_OK : wrong_file_size(file, end);
}

drydock_status dd_read_safetensors(dd_checkpoint *checkpoint, dd_file *file) {
  uint64_t header_size = 0;
  DD_TRY(dd_read_file(file, 0, file->size < sizeof header_size ? file->size : sizeof header_size, &header_size));
  if (header_size > DD_MAX_HEADER_BYTES || !file->size) {
    DD_TRY(dd_check_file_type(file));
    return dd_fail(DRYDOCK_ERROR_WEIGHTS,
                   "%s is not a safetensors file, or its header is over %d bytes. Pass a .safetensors file, the index "
                   "of a sharded one, or a folder with either.",
                   file->path, DD_MAX_HEADER_BYTES);
  }
  uint64_t start = sizeof header_size + header_size;
  size_t first = checkpoint->count;
  if (start > file->size) return wrong_file_size(file, start);
  DD_TRY(dd_read_json(checkpoint, file, sizeof header_size, header_size));
  DD_TRY(read_stored_tensors(checkpoint, file, header_size));
  size_t count = checkpoint->count - first;
  dd_source *sources = count ? checkpoint->sources + first : NULL;
  DD_TRY(place_stored_tensors(file, sources, count, start));
  const char *repeated = dd_sort_sources(sources, count);
  return repeated ? dd_damaged_file(file, "it has %.200s twice", repeated) : DRYDOCK_OK;
}
