/* The JSON lines of RECORDING_LOG. log.py reads them. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core.h"

static char path[4096];
void (*launch_hook)(const char *line);

struct line {
  FILE *file;
  char *text;
  size_t size;
  bool is_hooked;
};

void log_configure(void) {
  const char *wanted = getenv("RECORDING_LOG");
  snprintf(path, sizeof path, "%s", wanted ? wanted : "");
}

/* A lost line would let a test that expects no launch pass. */
static void give_up(void) {
  perror(path);
  abort();
}

static bool line_begin(struct line *line, const char *event) {
  line->is_hooked = launch_hook && !strcmp(event, "launch");
  if (!*path && !line->is_hooked) return false;
  if (!(line->file = open_memstream(&line->text, &line->size))) give_up();
  fprintf(line->file, "{\"event\":\"%s\"", event);
  return true;
}

/* One appending write keeps the lines of threads and processes whole. Opening anew lets a test delete the log. */
static void line_end(struct line *line) {
  fputs("}\n", line->file);
  if (fclose(line->file)) give_up();
  if (*path) {
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (file < 0 || write(file, line->text, line->size) != (ssize_t)line->size) give_up();
    close(file);
  }
  if (line->is_hooked) launch_hook(line->text);
  free(line->text);
}

static void put_number(struct line *line, const char *key, uint64_t value) {
  fprintf(line->file, ",\"%s\":%" PRIu64, key, value);
}

static void put_flag(struct line *line, const char *key, bool value) {
  fprintf(line->file, ",\"%s\":%s", key, value ? "true" : "false");
}

static void put_triple(struct line *line, const char *key, const unsigned value[3]) {
  fprintf(line->file, ",\"%s\":[%u,%u,%u]", key, value[0], value[1], value[2]);
}

static void put_module(struct line *line, const struct module *module) {
  static const char *const FORMATS[] = {[CUBIN] = "cubin", [PTX] = "ptx", [HSACO] = "hsaco"};
  fputs(",\"symbol\":\"", line->file);
  for (const unsigned char *c = (const unsigned char *)module->image.symbol; *c; c++) {
    fprintf(line->file, *c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
  }
  fprintf(line->file, "\",\"format\":\"%s\",\"text_hash\":\"%08" PRIx32 "\"", FORMATS[module->image.format],
          module->image.text_hash);
  put_number(line, "device", module->context->device);
  put_number(line, "context", module->context->id);
}

int log_launch(const struct launch *launch) {
  const struct module *module = launch->module;
  const struct image *image = &module->image;
  for (size_t i = 0; i < image->parameter_count; i++) {
    if (!launch->parameters || !launch->parameters[i]) return INVALID_VALUE;
    const volatile unsigned char *bytes = launch->parameters[i];
    (void)bytes[0];
    (void)bytes[image->parameter_sizes[i] - 1];
  }
  struct line line;
  if (!line_begin(&line, "launch")) return OK;
  put_module(&line, module);
  put_triple(&line, "grid", launch->grid);
  put_triple(&line, "block", launch->block);
  put_number(&line, "shared", launch->shared);
  put_number(&line, "stream", (uintptr_t)launch->stream);
  put_triple(&line, "cluster", launch->cluster);
  put_number(&line, "cluster_policy", launch->cluster_policy);
  put_flag(&line, "cooperative", launch->cooperative);
  put_flag(&line, "pdl", launch->pdl);
  put_number(&line, "max_dynamic_shared", module->max_dynamic_shared);
  put_flag(&line, "non_portable", module->non_portable);
  put_number(&line, "cache_config", module->cache_config);
  fputs(",\"parameters\":[", line.file);
  for (size_t i = 0; i < image->parameter_count; i++) {
    const unsigned char *bytes = launch->parameters[i];
    fputs(i ? ",\"" : "\"", line.file);
    for (size_t at = 0; at < image->parameter_sizes[i]; at++) fprintf(line.file, "%02x", bytes[at]);
    fputc('"', line.file);
  }
  fputc(']', line.file);
  line_end(&line);
  return OK;
}

void log_module(const char *event, const struct module *module) {
  struct line line;
  if (!line_begin(&line, event)) return;
  put_module(&line, module);
  line_end(&line);
}

void log_memory(const char *event, const struct region *region, void *stream) {
  struct line line;
  if (!line_begin(&line, event)) return;
  put_number(&line, "address", region->address);
  put_number(&line, "size", region->size);
  put_number(&line, "stream", (uintptr_t)stream);
  put_number(&line, "device", region->device);
  line_end(&line);
}

void log_wait(void *stream, const struct event *event) {
  struct line line;
  if (!line_begin(&line, "wait")) return;
  put_number(&line, "stream", (uintptr_t)stream);
  if (event->recorded) put_number(&line, "on_stream", (uintptr_t)event->stream);
  line_end(&line);
}
