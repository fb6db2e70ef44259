/* Opens and reads a checkpoint's files. It uses pread, since with mmap a file that shrinks would kill the process. */
#include "checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void *dd_grown(void *items, size_t count, size_t *capacity, size_t item_size) {
  if (count < *capacity) return items;
  void *grown = realloc(items, (2 * count + 16) * item_size);
  if (grown) *capacity = 2 * count + 16;
  return grown;
}

void dd_close_checkpoint(dd_checkpoint *checkpoint) {
  for (dd_file *file = checkpoint->files, *next; file; file = next) {
    next = file->next;
    if (file->descriptor >= 0) close(file->descriptor);
    free(file->json);
    free(file);
  }
  free(checkpoint->sources);
  *checkpoint = (dd_checkpoint){0};
}

static drydock_status cannot_read_file(const dd_file *file) {
  int cause = errno;
  struct stat link;
  const char *remedy = cause != ENOENT ? ""
                       : lstat(file->path, &link)
                           ? " Weights are read from this machine, so download them first, or correct the path."
                           : " It is a link to a file that is gone. Download it again, or copy its folder with cp -L.";
  return dd_fail(DRYDOCK_ERROR_IO, "cannot read %s: %s.%s", file->path, strerror(cause), remedy);
}

drydock_status dd_open_file(dd_checkpoint *checkpoint, const char *folder, size_t folder_size, const char *name,
                            dd_file **opened) {
  dd_file *file = *opened = calloc(1, sizeof *file + folder_size + strlen(name) + 2);
  if (!file) return dd_out_of_memory();
  memcpy(file->path, folder, folder_size);
  if (folder_size && folder[folder_size - 1] != '/') file->path[folder_size++] = '/';
  strcpy(file->path + folder_size, name);
  file->next = checkpoint->files;
  checkpoint->files = file;
  struct stat facts;
  file->descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe would block */
  if (file->descriptor < 0 || fstat(file->descriptor, &facts)) return cannot_read_file(file);
  if (!S_ISREG(facts.st_mode))
    return dd_fail(DRYDOCK_ERROR_IO, "%s is not a regular file. Save the weights in one.", file->path);
  file->size = (uint64_t)facts.st_size;
  file->modified[0] = facts.st_mtim.tv_sec;
  file->modified[1] = facts.st_mtim.tv_nsec;
  return DRYDOCK_OK;
}

static drydock_status file_has_changed(const dd_file *file) {
  return dd_fail(DRYDOCK_ERROR_WEIGHTS, "%s changed while it was read. Load it when it has been written.", file->path);
}

drydock_status dd_read_file(const dd_file *file, uint64_t offset, size_t size, void *out) {
  for (size_t done = 0; done < size;) {
    ssize_t got = pread(file->descriptor, (char *)out + done, size - done, (off_t)(offset + done));
    if (got == 0) return file_has_changed(file);
    if (got < 0 && errno != EINTR) return cannot_read_file(file);
    if (got > 0) done += (size_t)got;
  }
  return DRYDOCK_OK;
}

drydock_status dd_check_unchanged(const dd_checkpoint *checkpoint) {
  for (const dd_file *file = checkpoint->files; file; file = file->next) {
    struct stat facts;
    if (fstat(file->descriptor, &facts)) return cannot_read_file(file);
    if ((uint64_t)facts.st_size != file->size || facts.st_mtim.tv_sec != file->modified[0] ||
        facts.st_mtim.tv_nsec != file->modified[1])
      return file_has_changed(file);
  }
  return DRYDOCK_OK;
}

drydock_status dd_read_json(dd_checkpoint *checkpoint, dd_file *file, uint64_t offset, uint64_t size) {
  if (size > DD_MAX_HEADER_BYTES - checkpoint->json_bytes)
    return dd_fail(DRYDOCK_ERROR_WEIGHTS, "%s takes the checkpoint's JSON past %d bytes. Save fewer tensors in it.",
                   file->path, DD_MAX_HEADER_BYTES);
  checkpoint->json_bytes += size;
  if (!(file->json = malloc(size + 1))) return dd_out_of_memory();
  file->json[size] = 0;
  return dd_read_file(file, offset, size, file->json);
}

drydock_status dd_check_file_type(const dd_file *file) {
  static const char pickled[] = "is a zip or pickle file, as torch.save writes. Load it in Python, and save its "
                                "tensors with safetensors.torch.save_file",
                    wide[] = "is text in UTF-16. Save it as UTF-8";
  static const struct {
    const char *start, *fault;
  } types[] = {{"version https://", "is a Git LFS pointer, and not the file itself. Run `git lfs pull` in its folder"},
               {"PK\3\4", pickled},
               {"\x80\2", pickled},
               {"\x80\4", pickled},
               {"GGUF", "is a GGUF file. Use the model's .safetensors checkpoint"},
               {"<", "is a web page, and not the file that it shows. Download the raw file"},
               {"\xFF\xFE{", wide}};
  char start[32] = {0};
  if (!file->size) return dd_damaged_file(file, "%s", "it is empty");
  DD_TRY(dd_read_file(file, 0, file->size < sizeof start ? file->size : sizeof start - 1, start));
  for (size_t type = 0; type < sizeof types / sizeof *types; type++) {
    if (!strncmp(start, types[type].start, strlen(types[type].start)))
      return dd_fail(DRYDOCK_ERROR_WEIGHTS, "%s %s.", file->path, types[type].fault);
  }
  return DRYDOCK_OK;
}
