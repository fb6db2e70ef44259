/* Contexts, modules, streams and events. */
#include <string.h>

#include "core.h"

struct context primary_contexts[MAX_DEVICES];

static struct context contexts[256];
static struct module modules[16384];
static struct stream streams[4096];
static struct event events[16384];

static void *slot_at(void *pool, size_t pool_size, size_t slot_size, uintptr_t handle) {
  uintptr_t offset = handle - (uintptr_t)pool;
  return offset < pool_size && offset % slot_size == 0 ? (char *)pool + offset : NULL;
}

/* Slots begin with their owner. They are taken in turn, so that a stale handle stays invalid for long. */
static void *take_slot(void *pool, size_t count, size_t slot_size, size_t *cursor, struct context *owner) {
  for (size_t tries = 0; tries < count; tries++) {
    struct context **slot = (void *)((char *)pool + (*cursor)++ % count * slot_size);
    if (*slot) continue;
    memset(slot, 0, slot_size);
    *slot = owner;
    return slot;
  }
  return NULL;
}

static void *if_owned(void *slot) { return slot && *(struct context **)slot ? slot : NULL; }

static int give_handle(void *handle_out, void *handle) {
  if (!handle) return OUT_OF_MEMORY;
  memcpy(handle_out, &handle, sizeof handle);
  return OK;
}

#define SLOT_AT(pool, handle) slot_at(pool, sizeof pool, sizeof *pool, (uintptr_t)(handle))
#define TAKE_SLOT(pool, cursor, owner) take_slot(pool, COUNT(pool), sizeof *pool, cursor, owner)

void context_activate(struct context *context, int device) {
  static uint64_t last_id;
  context->id = ++last_id;
  context->device = device;
  context->printf_size = 1024 * KIB;
}

/* Takes the first free slot: a new context has the address of a destroyed one, as it often does on a GPU. */
struct context *context_new(int device) {
  for (struct context *context = contexts; context < contexts + COUNT(contexts); context++) {
    if (context->id) continue;
    context_activate(context, device);
    return context;
  }
  return NULL;
}

struct context *context_find(const void *handle) {
  struct context *primary = SLOT_AT(primary_contexts, handle);
  return primary ? primary : SLOT_AT(contexts, handle);
}

void context_destroy(struct context *context) {
  for (size_t i = 0; i < COUNT(modules); i++) {
    if (modules[i].context == context) module_destroy(&modules[i]);
  }
  for (size_t i = 0; i < COUNT(streams); i++) {
    if (streams[i].context == context) stream_destroy(&streams[i]);
  }
  for (size_t i = 0; i < COUNT(events); i++) {
    if (events[i].context == context) events[i].context = NULL;
  }
  graph_free_context(context);
  memory_free_context(context);
  context->id = 0;
}

int module_new(struct context *context, struct image *image, void *handle_out) {
  static size_t cursor;
  struct module *module = TAKE_SLOT(modules, &cursor, context);
  if (!module) {
    image_free(image);
    return OUT_OF_MEMORY;
  }
  int limit = image->format == HSACO ? devices[context->device].shared_per_block : 48 * KIB;
  module->serial = cursor;
  module->image = *image;
  module->max_dynamic_shared = limit - (int)image->static_shared;
  log_module("load", module);
  return give_handle(handle_out, module);
}

struct module *module_find(const void *handle) { return if_owned(SLOT_AT(modules, handle)); }

struct module *module_of_function(const void *handle) {
  return if_owned(SLOT_AT(modules, (uintptr_t)handle - offsetof(struct module, function)));
}

int module_function(const void *handle, const char *name, void *handle_out) {
  struct module *module = module_find(handle);
  if (!handle_out || !name) return INVALID_VALUE;
  if (!module) return INVALID_HANDLE;
  return strcmp(name, module->image.symbol) ? NOT_FOUND : give_handle(handle_out, &module->function);
}

void module_destroy(struct module *module) {
  image_free(&module->image);
  module->context = NULL;
}

int stream_new(struct context *context, bool non_blocking, void *handle_out) {
  static size_t cursor;
  if (!handle_out) return INVALID_VALUE;
  struct stream *stream = TAKE_SLOT(streams, &cursor, context);
  if (stream) stream->non_blocking = non_blocking;
  return give_handle(handle_out, stream);
}

struct stream *stream_find(const void *handle) { return if_owned(SLOT_AT(streams, handle)); }

int stream_destroy(const void *handle) {
  struct stream *stream = stream_find(handle);
  if (!stream) return INVALID_HANDLE;
  capture_abandon(stream);
  stream->context = NULL;
  return OK;
}

int stream_check(const void *handle, const struct context *context) {
  const struct stream *stream = SLOT_AT(streams, handle);
  return !stream || (stream->context && (!context || stream->context == context)) ? OK : INVALID_HANDLE;
}

/* The event may be of another context or device. */
int stream_wait(void *stream, const void *event, const struct context *context) {
  TRY(stream_check(stream, context));
  if (!event_find(event)) return INVALID_HANDLE;
  TRY(capture_refuse_wait(stream, event_find(event)));
  log_wait(stream, event);
  return OK;
}

int event_new(struct context *context, void *handle_out) {
  static size_t cursor;
  return handle_out ? give_handle(handle_out, TAKE_SLOT(events, &cursor, context)) : INVALID_VALUE;
}

struct event *event_find(const void *handle) { return if_owned(SLOT_AT(events, handle)); }

int event_record(const void *handle, void *stream, const struct context *context) {
  struct event *event = event_find(handle);
  if (!event || (!stream_find(stream) && event->context != context)) return INVALID_HANDLE;
  TRY(stream_check(stream, event->context));
  event->recorded = true;
  event->captured = stream_find(stream) && stream_find(stream)->graph;
  event->stream = stream;
  return OK;
}

int event_synchronize(const void *handle) {
  const struct event *event = event_find(handle);
  if (!event) return INVALID_HANDLE;
  total_waits++;
  return event->captured ? CAPTURED_EVENT : capture_refuse_unsafe();
}

int event_destroy(const void *handle) {
  struct event *event = event_find(handle);
  if (!event) return INVALID_HANDLE;
  event->context = NULL;
  return OK;
}

long objects_live(const char *kind) {
  long count = 0;
  if (!strcmp(kind, "modules")) {
    for (size_t i = 0; i < COUNT(modules); i++) count += modules[i].context != NULL;
  } else if (!strcmp(kind, "streams")) {
    for (size_t i = 0; i < COUNT(streams); i++) count += streams[i].context != NULL;
  } else if (!strcmp(kind, "events")) {
    for (size_t i = 0; i < COUNT(events); i++) count += events[i].context != NULL;
  } else if (!strcmp(kind, "graphs")) {
    count = graph_live();
  } else if (!strcmp(kind, "contexts")) {
    for (size_t i = 0; i < COUNT(contexts); i++) count += contexts[i].id != 0;
    for (int i = 0; i < device_count; i++) count += primary_contexts[i].id != 0;
  } else if (!strcmp(kind, "retains")) {
    for (int i = 0; i < device_count; i++) count += primary_contexts[i].retains;
  } else {
    return -1;
  }
  return count;
}
