/* Finds the checkpoint that a path means. */
#include "checkpoint.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { NAME_BYTES = 256, USUAL_NAME_COUNT = 2 };

/* transformers and diffusers load these, whatever else the folder has. */
static const char *const usual_names[USUAL_NAME_COUNT][2] = {
    {"model.safetensors", "model.safetensors.index.json"},
    {"diffusion_pytorch_model.safetensors", "diffusion_pytorch_model.safetensors.index.json"}};

typedef struct {
  bool has_usual[USUAL_NAME_COUNT][2], has_shards;
  size_t checkpoint_count;
  char checkpoints[2][NAME_BYTES], other_format[NAME_BYTES];
} folder_listing;

static bool name_matches(const char *name, const char *pattern) { return !fnmatch(pattern, name, FNM_PERIOD); }

bool dd_is_shard_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return name_matches(slash ? slash + 1 : path, "*[0-9]-of-[0-9]*.safetensors");
}

static void note_folder_entry(folder_listing *listing, const char *name) {
  for (int usual = 0; usual < USUAL_NAME_COUNT; usual++) {
    for (int is_index = 0; is_index < 2; is_index++)
      listing->has_usual[usual][is_index] |= !strcmp(name, usual_names[usual][is_index]);
  }
  if (dd_is_shard_name(name)) {
    listing->has_shards = true;
  } else if (name_matches(name, "*.safetensors") || name_matches(name, "*.safetensors.*index*.json")) {
    snprintf(listing->checkpoints[listing->checkpoint_count++ != 0], NAME_BYTES, "%s", name);
  } else if (name_matches(name, "*model*.bin") || name_matches(name, "*.pt") || name_matches(name, "*.pth") ||
             name_matches(name, "*.ckpt")) {
    snprintf(listing->other_format, NAME_BYTES, "%s", name);
  }
}

static drydock_status list_folder(const char *path, folder_listing *listing) {
  DIR *folder = opendir(path);
  if (!folder) return dd_fail(DRYDOCK_ERROR_IO, "cannot read %s: %s.", path, strerror(errno));
  for (const struct dirent *entry; (entry = readdir(folder));) note_folder_entry(listing, entry->d_name);
  closedir(folder);
  return DRYDOCK_OK;
}

static drydock_status read_named_file(dd_checkpoint *checkpoint, const char *folder, const char *name,
                                      const char *single) {
  dd_file *file;
  DD_TRY(dd_open_file(checkpoint, folder, strlen(folder), name, &file));
  return fnmatch("*.json", name, 0) ? dd_read_safetensors(checkpoint, file) : dd_read_shards(checkpoint, file, single);
}

static drydock_status read_folder(dd_checkpoint *checkpoint, const char *path) {
  folder_listing listing = {0};
  DD_TRY(list_folder(path, &listing));
  for (int usual = 0; usual < USUAL_NAME_COUNT; usual++) {
    const bool *has = listing.has_usual[usual];
    if (has[0] || has[1])
      return read_named_file(checkpoint, path, usual_names[usual][has[1]], has[0] ? usual_names[usual][0] : NULL);
  }
  if (listing.checkpoint_count > 1)
    return dd_fail(DRYDOCK_ERROR_WEIGHTS, "%s has several checkpoints, such as %s and %s. Pass the one that you mean.",
                   path, listing.checkpoints[0], listing.checkpoints[1]);
  if (listing.has_shards && !name_matches(listing.checkpoints[0], "*.json"))
    return dd_fail(DRYDOCK_ERROR_WEIGHTS, "%s has shards, but no index of them. Download %s too.", path,
                   usual_names[0][1]);
  if (listing.checkpoint_count) return read_named_file(checkpoint, path, listing.checkpoints[0], NULL);
  if (*listing.other_format)
    return dd_fail(DRYDOCK_ERROR_WEIGHTS,
                   "%s has %s, but no .safetensors file. Load the model in Python, and save it with "
                   "safetensors.torch.save_model.",
                   path, listing.other_format);
  return dd_fail(DRYDOCK_ERROR_WEIGHTS,
                 "%s has no .safetensors file. If the weights are in a folder below it, such as snapshots/REVISION or "
                 "unet, pass that one.",
                 path);
}

drydock_status dd_open_checkpoint(dd_checkpoint *checkpoint, const char *path) {
  struct stat facts;
  bool is_folder = !stat(path, &facts) && S_ISDIR(facts.st_mode);
  return is_folder ? read_folder(checkpoint, path) : read_named_file(checkpoint, "", path, NULL);
}
