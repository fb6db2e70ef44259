/* Opens a bundle, and reads pieces of it against their checksums. */
#include "validate.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const section_names[DD_KNOWN_SECTIONS] = {"index",       "kernels",        "binaries",  "stages",
                                                             "notes",       "function index", "functions", "cards",
                                                             "model index", "models",         "patterns"};

uint32_t drydock_api_level(void) { return DRYDOCK_API_LEVEL; }

void dd_report_damage(const drydock_bundle *bundle, const char *format, ...) {
  char fault[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(fault, sizeof fault, format, arguments);
  va_end(arguments);
  dd_set_error("%s is damaged: %s. Copy or build it again.", bundle->label, fault);
}

static drydock_status cannot_read(const drydock_bundle *bundle) {
  return dd_fail(DRYDOCK_ERROR_IO, "cannot read %s: %s", bundle->label, strerror(errno));
}

/* This uses pread, since with mmap a file that someone truncates would kill the process. */
static drydock_status read_bytes(const drydock_bundle *bundle, uint64_t offset, size_t size, void *out) {
  if (!is_run(offset, size, bundle->size)) return dd_damaged(bundle, "it is cut short");
  if (bundle->file < 0) {
    if (size) memcpy(out, bundle->memory + offset, size);
    return DRYDOCK_OK;
  }
  for (size_t done = 0; done < size;) {
    ssize_t got = pread(bundle->file, (char *)out + done, size - done, (off_t)(offset + done));
    if (got == 0) return dd_damaged(bundle, "it was cut short after it was opened");
    if (got < 0 && errno != EINTR) return cannot_read(bundle);
    if (got > 0) done += (size_t)got;
  }
  return DRYDOCK_OK;
}

extern int madvise(void *address, size_t size, int advice); /* strict POSIX does not declare it */

/* Linux before 5.14 rejects this advice, which does no harm. */
void dd_prefault(void *bytes, size_t size) {
  enum { POPULATE_WRITE = 23, MIN_BYTES = 1 << 18 };
  if (size < MIN_BYTES) return;
  size_t before_page = -(uintptr_t)bytes % (size_t)sysconf(_SC_PAGESIZE);
  madvise((char *)bytes + before_page, size - before_page, POPULATE_WRITE);
}

drydock_status dd_read_piece(const drydock_bundle *bundle, int section, dd_piece piece, const char *what, char **data) {
  *data = NULL;
  const dd_section *within = &bundle->sections[section];
  if (piece.size > DD_MAX_PIECE_BYTES) return dd_damaged(bundle, "%s is over the size limit", what);
  if (!is_run(piece.offset, piece.size, within->size)) return dd_damaged(bundle, "%s lies outside its section", what);
  char *bytes = malloc((size_t)piece.size + 1);
  if (!bytes) return dd_out_of_memory();
  dd_prefault(bytes, piece.size);
  drydock_status status = read_bytes(bundle, within->offset + piece.offset, piece.size, bytes);
  if (!status && dd_checksum(bytes, piece.size) != piece.checksum)
    status = dd_damaged(bundle, "%s fails its checksum", what);
  if (status) {
    free(bytes);
    return status;
  }
  bytes[piece.size] = 0;
  *data = bytes;
  return DRYDOCK_OK;
}

drydock_status dd_read_section(const drydock_bundle *bundle, int section, char **data) {
  const dd_section *whole = &bundle->sections[section];
  dd_piece piece = {0, whole->size > UINT32_MAX ? UINT32_MAX : (uint32_t)whole->size, whole->checksum};
  return dd_read_piece(bundle, section, piece, section == DD_NOTES || section == DD_CARDS ? "a section" : "the index",
                       data);
}

static drydock_status read_header(const drydock_bundle *bundle, dd_header *header) {
  memset(header, 0, sizeof *header);
  size_t present = bundle->size < sizeof *header ? bundle->size : sizeof *header;
  DD_TRY(read_bytes(bundle, 0, present, header));
  if (memcmp(header->magic, DD_MAGIC, sizeof header->magic))
    return dd_fail(DRYDOCK_ERROR_DAMAGED, "%s is not a Drydock bundle. Make one with `drydock build`.", bundle->label);
  if (present < sizeof *header) return dd_damaged(bundle, "it is cut short");
  if (dd_checksum(header, offsetof(dd_header, checksum)) != header->checksum || header->format == 0)
    return dd_damaged(bundle, "the header fails its checksum");
  if (header->format > DD_FORMAT)
    return dd_fail(DRYDOCK_ERROR_TOO_NEW,
                   "%s needs a Drydock that reads format %u; this one reads up to %d. Upgrade it.", bundle->label,
                   header->format, DD_FORMAT);
  if (header->file_size != bundle->size)
    return dd_damaged(bundle, "it has %" PRIu64 " bytes, not %" PRIu64, bundle->size, header->file_size);
  if (header->file_size > DD_MAX_FILE_BYTES) return dd_damaged(bundle, "it is over the size limit");
  if (header->section_count > DD_MAX_SECTIONS) return dd_damaged(bundle, "it has too many sections");
  return DRYDOCK_OK;
}

static drydock_status read_sections(drydock_bundle *bundle, const dd_header *header) {
  dd_section sections[DD_MAX_SECTIONS];
  size_t size = header->section_count * sizeof *sections;
  DD_TRY(read_bytes(bundle, sizeof *header, size, sections));
  if (dd_checksum(sections, size) != header->sections_checksum)
    return dd_damaged(bundle, "the section table fails its checksum");
  for (const dd_section *section = sections; section < sections + header->section_count; section++) {
    if (!is_run(section->offset, section->size, bundle->size))
      return dd_damaged(bundle, "a section lies outside the file");
    int known = 0;
    while (known < DD_KNOWN_SECTIONS && strncmp(section->name, section_names[known], sizeof section->name)) known++;
    if (known < DD_KNOWN_SECTIONS) {
      if (bundle->sections[known].name[0]) return dd_damaged(bundle, "a section appears twice");
      bundle->sections[known] = *section;
    } else if (section->flags & DD_REQUIRED) {
      return dd_fail(DRYDOCK_ERROR_TOO_NEW, "%s needs a Drydock that knows the section \"%.16s\". Upgrade it.",
                     bundle->label, section->name);
    }
  }
  return DRYDOCK_OK;
}

/* `blocks` is the section that the entries point into. */
static drydock_status read_index(const drydock_bundle *bundle, int section, int blocks, uint32_t max, dd_index *index) {
  uint64_t size = bundle->sections[section].size, count;
  if (size < sizeof count) return dd_damaged(bundle, "it has no index");
  DD_TRY(dd_read_section(bundle, section, &index->bytes));
  memcpy(&count, index->bytes, sizeof count);
  if (count > max) return dd_damaged(bundle, "it has too many %s", section_names[blocks]);
  uint64_t strings_at = sizeof count + count * sizeof(dd_index_entry);
  if (strings_at > size) return dd_damaged(bundle, "the index is cut short");
  index->entries = (const dd_index_entry *)(const void *)(index->bytes + sizeof count);
  index->strings = index->bytes + strings_at;
  uint64_t strings_size = size - strings_at, tables_size = 0, names_size = 0;
  for (const dd_index_entry *entry = index->entries; entry < index->entries + count; entry++) {
    if (entry->name >= strings_size || entry->id >= strings_size || entry->origin >= strings_size)
      return dd_damaged(bundle, "a name lies outside the index");
    tables_size += entry->tables.size;
    /* Entries may share text, so the size of the index does not bound the total size of the names. */
    names_size += strlen(index->strings + entry->name) + strlen(index->strings + entry->id) +
                  strlen(index->strings + entry->origin);
    if (names_size > DD_MAX_NAME_BYTES) return dd_damaged(bundle, "its names are over the size limit");
  }
  /* Otherwise a small file could name one block many times and take any amount of memory. */
  if (tables_size > bundle->sections[blocks].size) return dd_damaged(bundle, "%s overlap", section_names[blocks]);
  if (!(index->loaded = calloc(count + 1, sizeof *index->loaded))) return dd_out_of_memory();
  index->count = (uint32_t)count;
  return DRYDOCK_OK;
}

static drydock_status read_cards(drydock_bundle *bundle) {
  enum { MAX_BYTES = 4096 };
  uint64_t size = bundle->sections[DD_CARDS].size;
  if (size > MAX_BYTES) return dd_damaged(bundle, "its list of cards is over the size limit");
  DD_TRY(dd_read_section(bundle, DD_CARDS, &bundle->cards));
  return size && !bundle->cards[size - 1] ? DRYDOCK_OK : dd_damaged(bundle, "its list of cards is not terminated");
}

static drydock_status open_file(drydock_bundle *bundle) {
  /* O_NONBLOCK is there so that a FIFO is refused and not waited for. */
  bundle->file = open(bundle->label, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat info;
  if (bundle->file < 0 || fstat(bundle->file, &info)) return cannot_read(bundle);
  if (!S_ISREG(info.st_mode))
    return dd_fail(DRYDOCK_ERROR_IO, "cannot read %s: it is not a regular file", bundle->label);
  bundle->size = (uint64_t)info.st_size;
  return DRYDOCK_OK;
}

static drydock_status open_source(const char *path, const void *memory, size_t size, drydock_bundle **out) {
  drydock_bundle *bundle = calloc(1, sizeof *bundle);
  if (!bundle) return dd_out_of_memory();
  pthread_mutex_init(&bundle->loading, NULL);
  bundle->file = -1;
  bundle->index.noun = "kernel";
  bundle->function_index.noun = "function";
  bundle->model_index.noun = "model";
  bundle->memory = memory;
  bundle->size = size;
  bundle->label = strdup(path ? path : "the bundle in memory");
  /* A set-user-ID host must not append to a file that its caller names. */
  const char *miss_log = getuid() == geteuid() && getgid() == getegid() ? getenv("DRYDOCK_MISSES") : NULL;
  bool logs_misses = miss_log && *miss_log;
  if (logs_misses) bundle->miss_log = strdup(miss_log);
  dd_header header;
  drydock_status status = bundle->label && (bundle->miss_log || !logs_misses) ? DRYDOCK_OK : dd_out_of_memory();
  if (!status && path) status = open_file(bundle);
  if (!status) status = read_header(bundle, &header);
  if (!status) status = read_sections(bundle, &header);
  if (!status) status = read_index(bundle, DD_INDEX, DD_KERNELS, DD_MAX_KERNELS, &bundle->index);
  if (!status && bundle->sections[DD_FUNCTION_INDEX].name[0])
    status = read_index(bundle, DD_FUNCTION_INDEX, DD_FUNCTIONS, DD_MAX_FUNCTIONS, &bundle->function_index);
  if (!status && bundle->sections[DD_MODEL_INDEX].name[0])
    status = read_index(bundle, DD_MODEL_INDEX, DD_MODELS, DD_MAX_FUNCTIONS, &bundle->model_index);
  if (!status && bundle->sections[DD_CARDS].name[0]) status = read_cards(bundle);
  if (status) dd_free_bundle(bundle);
  else *out = bundle;
  return status;
}

drydock_status drydock_open(const char *path, drydock_bundle **bundle) {
  if (bundle) *bundle = NULL;
  DD_REQUIRE_POINTERS(path && bundle);
  return open_source(path, NULL, 0, bundle);
}

drydock_status drydock_open_memory(const void *data, size_t size, drydock_bundle **bundle) {
  if (bundle) *bundle = NULL;
  DD_REQUIRE_POINTERS((data || !size) && bundle);
  return open_source(NULL, data, size, bundle);
}

void dd_free_bundle(drydock_bundle *bundle) {
  dd_free_images(bundle->images);
  if (bundle->file >= 0) close(bundle->file);
  pthread_mutex_destroy(&bundle->loading);
  free(bundle->index.loaded);
  free(bundle->function_index.loaded);
  free(bundle->model_index.loaded);
  free(bundle->index.bytes);
  free(bundle->function_index.bytes);
  free(bundle->model_index.bytes);
  free(bundle->cards);
  free(bundle->miss_log);
  free(bundle->label);
  free(bundle);
}

size_t drydock_kernel_count(const drydock_bundle *bundle) { return bundle ? bundle->index.count : 0; }
size_t drydock_function_count(const drydock_bundle *bundle) { return bundle ? bundle->function_index.count : 0; }
