/* Holds a checkpoint against a model, and says at once all that is missing or does not fit. */
#include "transfer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum { WEIGHT_IS_MISSING, SHAPE_DIFFERS, FLOAT_DIFFERS, DTYPE_DIFFERS, WEIGHT_FITS } weight_fault;
enum { LISTED_FAULTS = 4 };

typedef struct {
  const drydock_model *model;
  const dd_checkpoint *checkpoint;
  uint64_t flags;
} weight_match;

static weight_fault fault_of_source(const weight_match *match, const dd_model_tensor *tensor, const dd_source *source) {
  const drydock_tensor *given = &source->tensor;
  if (given->rank != tensor->rank || memcmp(given->shape, tensor->shape, tensor->rank * sizeof *given->shape))
    return SHAPE_DIFFERS;
  if (given->data.type == tensor->dtype) return WEIGHT_FITS;
  if (!dd_is_float(given->data.type) || !dd_is_float(tensor->dtype)) return DTYPE_DIFFERS;
  return match->flags & DRYDOCK_CONVERT_WEIGHTS ? WEIGHT_FITS : FLOAT_DIFFERS;
}

static weight_fault fault_of_weight(const weight_match *match, const dd_model_tensor *tensor,
                                    const dd_source **source) {
  if (!(tensor->flags & DD_IN_STATE_DICT) || tensor->role == DRYDOCK_CONSTANT) return WEIGHT_FITS;
  weight_fault fault = tensor->pattern.size ? WEIGHT_FITS : WEIGHT_IS_MISSING;
  for (uint32_t name = 0; name < tensor->name_count; name++) {
    *source = dd_find_source(match->checkpoint, match->model->names[tensor->first_name + name]);
    if (*source && (fault = fault_of_source(match, tensor, *source)) != WEIGHT_FITS) break;
  }
  return fault;
}

static void append_weight_shape(dd_text *text, const int64_t *shape, uint64_t rank) {
  dd_append(text, "[");
  for (uint64_t axis = 0; axis < rank && axis < DRYDOCK_MAX_DIMS; axis++)
    dd_append(text, "%s%" PRId64, axis ? ", " : "", shape[axis]);
  dd_append(text, rank > DRYDOCK_MAX_DIMS ? ", ...]" : "]");
}

static void append_weight_fault(dd_text *text, weight_fault fault, const dd_model_tensor *tensor,
                                const dd_source *source) {
  if (fault != SHAPE_DIFFERS) {
    dd_append(text, "%.120s is %s and was built as %s", source->name, source->dtype_name, dd_dtype_name(tensor->dtype));
    return;
  }
  dd_append(text, "%.120s is ", source->name);
  append_weight_shape(text, source->tensor.shape, source->tensor.rank);
  dd_append(text, " and was built as ");
  append_weight_shape(text, tensor->shape, tensor->rank);
}

/* Returns how many tensors have that fault. */
static size_t list_weight_faults(const weight_match *match, weight_fault fault, dd_text *text) {
  static const char *const headings[] = {"Missing", "Of another shape", "Of another dtype", "Of another type"};
  const drydock_model *model = match->model;
  size_t count = 0;
  for (const dd_model_tensor *tensor = model->tensors; tensor < model->tensors + model->counts[DD_TENSORS]; tensor++) {
    const dd_source *source = NULL;
    if (fault_of_weight(match, tensor, &source) != fault || count++ >= LISTED_FAULTS) continue;
    if (count == 1) dd_append(text, "\n%s: ", headings[fault]);
    else dd_append(text, fault == WEIGHT_IS_MISSING ? ", " : "; ");
    if (fault == WEIGHT_IS_MISSING) dd_append(text, "%.120s", dd_tensor_name(model, tensor));
    else append_weight_fault(text, fault, tensor, source);
  }
  if (count > LISTED_FAULTS) dd_append(text, ", and %zu more", count - LISTED_FAULTS);
  return count;
}

/* Counts the bytes of the whole dotted parts that end both names. */
static size_t shared_ending(const char *one, const char *other) {
  size_t one_left = strlen(one), other_left = strlen(other), shared = 0;
  for (size_t size = 1; one_left && other_left && one[--one_left] == other[--other_left]; size++) {
    if ((!one_left || one[one_left - 1] == '.') && (!other_left || other[other_left - 1] == '.')) shared = size;
  }
  return shared;
}

/* Counts the missing weights that the checkpoint has if the start of `name` becomes that of `given`. */
static size_t count_renamed(const weight_match *match, const char *name, int name_prefix, const char *given,
                            int given_prefix) {
  const drydock_model *model = match->model;
  size_t count = 0;
  for (const dd_model_tensor *tensor = model->tensors; tensor < model->tensors + model->counts[DD_TENSORS]; tensor++) {
    const dd_source *source;
    const char *own = dd_tensor_name(model, tensor);
    char renamed[1024];
    if (fault_of_weight(match, tensor, &source) != WEIGHT_IS_MISSING || strncmp(own, name, (size_t)name_prefix))
      continue;
    snprintf(renamed, sizeof renamed, "%.*s%s", given_prefix, given, own + name_prefix);
    count += dd_find_source(match->checkpoint, renamed) != NULL;
  }
  return count;
}

/* Of the names that the model lacks, finds the one that ends most like `name` and, if asked, also starts like it. */
static const char *nearest_name(const weight_match *match, const bool *is_used, const char *name, bool counts_start) {
  const char *nearest = NULL;
  size_t most = 0, nearest_size = 0;
  for (size_t index = 0; index < match->checkpoint->count; index++) {
    if (is_used[index]) continue;
    const char *given = match->checkpoint->sources[index].name;
    size_t shared = 0, size = strlen(given);
    while (counts_start && name[shared] && name[shared] == given[shared]) shared++;
    shared += shared_ending(name, given);
    if (!nearest || shared > most || (shared == most && size < nearest_size))
      most = shared, nearest = given, nearest_size = size;
  }
  return nearest;
}

/* Names often differ by the prefix of a wrapper, such as "module." or "model.". */
static bool hint_at_prefix(const weight_match *match, const char *name, const char *given, size_t missing,
                           dd_text *text) {
  size_t shared = shared_ending(name, given);
  int name_prefix = (int)(strlen(name) - shared), given_prefix = (int)(strlen(given) - shared);
  size_t renamed = shared ? count_renamed(match, name, name_prefix, given, given_prefix) : 0;
  if (2 * renamed <= missing || (renamed == 1 && name_prefix && given_prefix)) return false;
  dd_append(text, " For %zu of them it has \"%.*s\" in place of the prefix \"%.*s\".", renamed,
            given_prefix < 120 ? given_prefix : 120, given, name_prefix < 120 ? name_prefix : 120, name);
  if (renamed == missing)
    dd_append(text, " Rename those, or declare the function with weights= the module that was saved.");
  return true;
}

static void hint_at_unused_names(const weight_match *match, const bool *is_used, size_t missing, dd_text *text) {
  const dd_model_tensor *tensor = match->model->tensors;
  const dd_source *source;
  while (fault_of_weight(match, tensor, &source) != WEIGHT_IS_MISSING) tensor++;
  const char *name = dd_tensor_name(match->model, tensor);
  if (strlen(name) >= 1024) return; /* the search would be slow */
  const char *given = nearest_name(match, is_used, name, false);
  if (!given) {
    dd_append(text, " Give the whole state_dict. If these were tied to others when it was saved, build them tied.");
    return;
  }
  if (!hint_at_prefix(match, name, given, missing, text))
    dd_append(text, " It has names that the model lacks, such as %.120s.", nearest_name(match, is_used, name, true));
  dd_append(text, " If a loader such as from_pretrained renames this checkpoint's weights, load the model with it, and "
                  "pass that module or the file that safetensors.torch.save_model makes of it.");
}

static void hint_at_names(const weight_match *match, size_t missing, dd_text *text) {
  const dd_checkpoint *checkpoint = match->checkpoint;
  if (checkpoint->files && !checkpoint->files->next && dd_is_shard_name(checkpoint->files->path)) {
    dd_append(text, " That file is named as one shard of several. Pass its folder.");
    return;
  }
  bool *is_used = checkpoint->count ? calloc(checkpoint->count, sizeof *is_used) : NULL;
  if (!is_used) return;
  for (uint32_t name = 0; name < match->model->counts[DD_TENSOR_NAMES]; name++) {
    const dd_source *source = dd_find_source(checkpoint, match->model->names[name]);
    if (source) is_used[source - checkpoint->sources] = true;
  }
  hint_at_unused_names(match, is_used, missing, text);
  free(is_used);
}

drydock_status dd_match_weights(const drydock_model *model, const dd_checkpoint *checkpoint, const char *origin,
                                uint64_t flags) {
  static const char *const remedies[] = {
      ".", ". Build the model with this checkpoint's configuration.",
      ". To convert them, pass DRYDOCK_CONVERT_WEIGHTS, which in Python is convert=True. Or build in that dtype.",
      ". Only fp16, bf16, fp32 and fp64 can be converted. Save them as they were built."};
  weight_match match = {model, checkpoint, flags};
  char faults[DD_MESSAGE_BYTES];
  dd_text text = dd_text_in(faults, sizeof faults);
  for (weight_fault fault = WEIGHT_IS_MISSING; fault < WEIGHT_FITS; fault++) {
    size_t count = list_weight_faults(&match, fault, &text);
    if (count) dd_append(&text, "%s", remedies[fault]);
    if (count && fault == WEIGHT_IS_MISSING) hint_at_names(&match, count, &text);
  }
  if (!text.size) return DRYDOCK_OK;
  return dd_fail(DRYDOCK_ERROR_WEIGHTS, "%s cannot take its weights from %s.%s", model->block.name, origin, faults);
}
