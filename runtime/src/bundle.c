/* Opens a bundle, reads checked pieces of it, and finds kernels by name. */
#include "bundle.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const section_names[DD_KNOWN_SECTIONS] = {"index", "kernels",        "binaries", "stages",
                                                             "notes", "function index", "functions"};

uint32_t drydock_api_level(void) { return DRYDOCK_API_LEVEL; }

drydock_status dd_damaged(const drydock_bundle *bundle, const char *what) {
  return dd_fail(DRYDOCK_ERROR_DAMAGED, "%s is damaged: %s. Copy or build it again.", bundle->label, what);
}

drydock_status dd_out_of_memory(void) { return dd_fail(DRYDOCK_ERROR_MEMORY, "out of host memory"); }

static drydock_status cannot_read(const drydock_bundle *bundle) {
  return dd_fail(DRYDOCK_ERROR_IO, "cannot read %s: %s", bundle->label, strerror(errno));
}

static bool lies_within(uint64_t offset, uint64_t size, uint64_t whole) {
  return offset <= whole && size <= whole - offset;
}

/* pread, not mmap: a mapped file that someone overwrites would kill the process. */
static drydock_status read_bytes(const drydock_bundle *bundle, uint64_t offset, size_t size, void *out) {
  if (!lies_within(offset, size, bundle->size)) return dd_damaged(bundle, "it is cut short");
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

static drydock_status bad_piece(const drydock_bundle *bundle, const char *what, const char *fault) {
  char buffer[512];
  dd_text text = dd_text_in(buffer, sizeof buffer);
  dd_append(&text, "%s %s", what, fault);
  return dd_damaged(bundle, buffer);
}

extern int madvise(void *address, size_t size, int advice); /* which strict POSIX hides */

/* Linux before 5.14 refuses, which does no harm. */
void dd_map_pages_now(void *bytes, size_t size) {
  enum { POPULATE_WRITE = 23, WORTH_A_CALL = 1 << 18 };
  if (size < WORTH_A_CALL) return;
  size_t before_page = -(uintptr_t)bytes % (size_t)sysconf(_SC_PAGESIZE);
  madvise((char *)bytes + before_page, size - before_page, POPULATE_WRITE);
}

drydock_status dd_read_piece(const drydock_bundle *bundle, int section, dd_piece piece, const char *what, char **data) {
  *data = NULL;
  const dd_section *within = &bundle->sections[section];
  if (piece.size > DD_MAX_PIECE_BYTES) return bad_piece(bundle, what, "is over the size limit");
  if (!lies_within(piece.offset, piece.size, within->size)) return bad_piece(bundle, what, "lies outside its section");
  char *bytes = malloc((size_t)piece.size + 1);
  if (!bytes) return dd_out_of_memory();
  dd_map_pages_now(bytes, piece.size);
  drydock_status status = read_bytes(bundle, within->offset + piece.offset, piece.size, bytes);
  if (!status && dd_checksum(bytes, piece.size) != piece.checksum)
    status = bad_piece(bundle, what, "fails its checksum");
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
  return dd_read_piece(bundle, section, piece, section == DD_NOTES ? "a section" : "the index", data);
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
    return dd_fail(DRYDOCK_ERROR_DAMAGED,
                   "%s is damaged: it has %" PRIu64 " bytes, not %" PRIu64 ". Copy or build it again.", bundle->label,
                   bundle->size, header->file_size);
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
    if (!lies_within(section->offset, section->size, bundle->size))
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
static drydock_status read_index(const drydock_bundle *bundle, int section, int blocks, uint32_t most,
                                 dd_index *index) {
  uint64_t size = bundle->sections[section].size, count;
  if (size < sizeof count) return dd_damaged(bundle, "it has no index");
  DD_TRY(dd_read_section(bundle, section, &index->bytes));
  memcpy(&count, index->bytes, sizeof count);
  if (count > most) return bad_piece(bundle, "it has too many", section_names[blocks]);
  uint64_t strings_at = sizeof count + count * sizeof(dd_index_entry);
  if (strings_at > size) return dd_damaged(bundle, "the index is cut short");
  index->entries = (const dd_index_entry *)(const void *)(index->bytes + sizeof count);
  index->strings = index->bytes + strings_at;
  uint64_t strings_size = size - strings_at, tables_size = 0, names_size = 0;
  for (const dd_index_entry *entry = index->entries; entry < index->entries + count; entry++) {
    if (entry->name >= strings_size || entry->id >= strings_size || entry->origin >= strings_size)
      return dd_damaged(bundle, "a name lies outside the index");
    tables_size += entry->tables.size;
    /* Entries may share text, so the size of the index does not bound a list of them. */
    names_size += strlen(index->strings + entry->name) + strlen(index->strings + entry->id) +
                  strlen(index->strings + entry->origin);
    if (names_size > DD_MAX_NAME_BYTES) return dd_damaged(bundle, "its names are over the size limit");
  }
  /* Otherwise a small file could name one block many times and take any amount of memory. */
  if (tables_size > bundle->sections[blocks].size) return bad_piece(bundle, section_names[blocks], "overlap");
  index->count = (uint32_t)count;
  return DRYDOCK_OK;
}

static drydock_status read_indexes(drydock_bundle *bundle) {
  DD_TRY(read_index(bundle, DD_INDEX, DD_KERNELS, DD_MAX_KERNELS, &bundle->index));
  if (bundle->sections[DD_FUNCTION_INDEX].name[0])
    DD_TRY(read_index(bundle, DD_FUNCTION_INDEX, DD_FUNCTIONS, DD_MAX_FUNCTIONS, &bundle->function_index));
  bundle->kernels = calloc(bundle->index.count + 1, sizeof *bundle->kernels);
  bundle->functions = calloc(bundle->function_index.count + 1, sizeof *bundle->functions);
  return bundle->kernels && bundle->functions ? DRYDOCK_OK : dd_out_of_memory();
}

static drydock_status open_file(drydock_bundle *bundle) {
  /* Non-blocking, so that a FIFO is refused and not waited for. */
  bundle->file = open(bundle->label, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat facts;
  if (bundle->file < 0 || fstat(bundle->file, &facts)) return cannot_read(bundle);
  if (!S_ISREG(facts.st_mode))
    return dd_fail(DRYDOCK_ERROR_IO, "cannot read %s: it is not a regular file", bundle->label);
  bundle->size = (uint64_t)facts.st_size;
  return DRYDOCK_OK;
}

static drydock_status open_source(const char *path, const void *memory, size_t size, drydock_bundle **out) {
  drydock_bundle *bundle = calloc(1, sizeof *bundle);
  if (!bundle) return dd_out_of_memory();
  pthread_mutex_init(&bundle->loading, NULL);
  bundle->file = -1;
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
  if (!status) status = read_indexes(bundle);
  if (status) drydock_abandon(bundle);
  else *out = bundle;
  return status;
}

drydock_status drydock_open(const char *path, drydock_bundle **bundle) {
  if (bundle) *bundle = NULL;
  if (!path || !bundle) return dd_fail(DRYDOCK_ERROR_USAGE, "drydock_open was given a null pointer");
  return open_source(path, NULL, 0, bundle);
}

drydock_status drydock_open_memory(const void *data, size_t size, drydock_bundle **bundle) {
  if (bundle) *bundle = NULL;
  if ((!data && size) || !bundle) return dd_fail(DRYDOCK_ERROR_USAGE, "drydock_open_memory was given a null pointer");
  return open_source(NULL, data, size, bundle);
}

static void free_bundle(drydock_bundle *bundle, bool unload) {
  if (!bundle) return;
  for (uint32_t index = 0; bundle->kernels && index < bundle->index.count; index++)
    dd_free_kernel(bundle->kernels[index], unload);
  for (uint32_t index = 0; bundle->functions && index < bundle->function_index.count; index++)
    dd_free_function(bundle->functions[index]);
  dd_free_images(bundle->images);
  if (bundle->file >= 0) close(bundle->file);
  pthread_mutex_destroy(&bundle->loading);
  free(bundle->kernels);
  free(bundle->functions);
  free(bundle->index.bytes);
  free(bundle->function_index.bytes);
  free(bundle->miss_log);
  free(bundle->label);
  free(bundle);
}

void drydock_close(drydock_bundle *bundle) { free_bundle(bundle, true); }
void drydock_abandon(drydock_bundle *bundle) { free_bundle(bundle, false); }

size_t drydock_kernel_count(const drydock_bundle *bundle) { return bundle ? bundle->index.count : 0; }

drydock_status drydock_kernel_at(drydock_bundle *bundle, size_t index, const drydock_kernel **kernel) {
  if (kernel) *kernel = NULL;
  if (!bundle || !kernel) return dd_fail(DRYDOCK_ERROR_USAGE, "drydock_kernel_at was given a null pointer");
  if (index >= bundle->index.count)
    return dd_fail(DRYDOCK_ERROR_USAGE, "%s has no kernel %zu; it has %u", bundle->label, index, bundle->index.count);
  drydock_kernel *loaded = atomic_load(&bundle->kernels[index]);
  if (!loaded) {
    drydock_kernel *read;
    DD_TRY(dd_read_kernel(bundle, &bundle->index.entries[index], &read));
    if (atomic_compare_exchange_strong(&bundle->kernels[index], &loaded, read)) loaded = read;
    else dd_free_kernel(read, false);
  }
  *kernel = loaded;
  return DRYDOCK_OK;
}

static bool has_name(const drydock_bundle *bundle, const dd_index_entry *entry, const char *wanted) {
  const char *name = bundle->index.strings + entry->name;
  size_t name_size = strcspn(wanted, "@");
  return !strncmp(name, wanted, name_size) && !name[name_size];
}

static bool answers_to(const drydock_bundle *bundle, const dd_index_entry *entry, const char *wanted) {
  if (!has_name(bundle, entry, wanted)) return false;
  size_t name_size = strcspn(wanted, "@");
  const char *id = wanted + name_size + (wanted[name_size] == '@');
  return !strncmp(bundle->index.strings + entry->id, id, strlen(id));
}

drydock_status dd_no_such(const drydock_bundle *bundle, const dd_index *index, const char *what, const char *name,
                          const char *if_empty) {
  dd_text text = dd_error_text();
  dd_suggestion suggestion = {name, NULL, 0};
  for (uint32_t at = 0; at < index->count; at++) dd_consider(&suggestion, index->strings + index->entries[at].name);
  dd_append(&text, "%s has no %s %s.", bundle->label, what, name);
  dd_append_suggestion(&text, &suggestion);
  if (!index->count) dd_append(&text, "%s", if_empty);
  for (uint32_t at = 0; at < index->count; at++)
    dd_append(&text, "%s%s", at ? ", " : " It has: ", index->strings + index->entries[at].name);
  return DRYDOCK_ERROR_NOT_FOUND;
}

static DD_COLD drydock_status several_kernels(const drydock_bundle *bundle, const char *name) {
  dd_text text = dd_error_text();
  dd_append(&text, "%s has several kernels named %s. Ask for one of:", bundle->label, name);
  for (const dd_index_entry *entry = bundle->index.entries; entry < bundle->index.entries + bundle->index.count;
       entry++) {
    if (answers_to(bundle, entry, name))
      dd_append(&text, "\n  %s@%.8s (%s)", bundle->index.strings + entry->name, bundle->index.strings + entry->id,
                bundle->index.strings + entry->origin);
  }
  return DRYDOCK_ERROR_NOT_FOUND;
}

/* The first entry that does not sort before the name and id wanted. */
static uint32_t first_answering(const dd_index *index, const char *wanted) {
  size_t name_size = strcspn(wanted, "@");
  const char *id = wanted + name_size + (wanted[name_size] == '@');
  uint32_t low = 0, high = index->count;
  while (low < high) {
    uint32_t middle = low + (high - low) / 2;
    const char *name = index->strings + index->entries[middle].name;
    int order = strncmp(name, wanted, name_size);
    if (!order && !name[name_size]) order = strcmp(index->strings + index->entries[middle].id, id);
    if (order < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

bool dd_bisect_kernels(const drydock_bundle *bundle, const char *name, uint32_t *position) {
  const dd_index *index = &bundle->index;
  uint32_t at = *position = first_answering(index, name);
  return at < index->count && answers_to(bundle, &index->entries[at], name) &&
         (at + 1 == index->count || !answers_to(bundle, &index->entries[at + 1], name));
}

/* Nothing checks that the index is sorted, so what bisection misses is looked for everywhere. */
drydock_status drydock_find_kernel(drydock_bundle *bundle, const char *name, const drydock_kernel **kernel) {
  if (kernel) *kernel = NULL;
  if (!bundle || !name || !kernel) return dd_fail(DRYDOCK_ERROR_USAGE, "drydock_find_kernel was given a null pointer");
  const dd_index *index = &bundle->index;
  uint32_t found, matches = dd_bisect_kernels(bundle, name, &found);
  for (uint32_t at = matches ? index->count : 0; at < index->count; at++) {
    if (answers_to(bundle, &index->entries[at], name)) found = at, matches++;
  }
  if (matches == 1) return drydock_kernel_at(bundle, found, kernel);
  return matches ? several_kernels(bundle, name) : dd_no_such(bundle, index, "kernel", name, "");
}
