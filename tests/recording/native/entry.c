/* Locking, call counts and failures on request. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core.h"
#include "recording.h"

bool initialised, forked;
atomic_long total_allocations, total_waits;

static pthread_once_t configured = PTHREAD_ONCE_INIT;
static pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static _Atomic(struct entry *) entries;

static _Thread_local const char *last_failed;

static struct failure {
  char function[64];
  atomic_long remaining;
  int code;
} failures[16];

static bool matches(const char *pattern, const char *name) {
  size_t length = strlen(pattern);
  if (!strcmp(pattern, "*")) return true;
  return !strncmp(pattern, name, length) && (!name[length] || !strncmp(name + length, "_v", 2));
}

static int add_failure(const char *function, long nth, int code) {
  for (struct failure *failure = failures; failure < failures + COUNT(failures); failure++) {
    if (failure->remaining > 0) continue;
    snprintf(failure->function, sizeof failure->function, "%s", function);
    failure->code = code;
    failure->remaining = nth;
    return 0;
  }
  return -1;
}

static void configure_failures(const char *text) {
  while (text && *text) {
    char function[64];
    long nth;
    int code, used;
    if (sscanf(text, "%63[^:]:%ld:%d%n", function, &nth, &code, &used) != 3 || add_failure(function, nth, code)) {
      fprintf(stderr, "RECORDING_FAIL: expected FUNCTION:NTH:CODE at '%s'\n", text);
      abort();
    }
    text += used + (text[used] == ',');
  }
}

/* As with the real drivers, a child of an initialised process can never use the GPU. */
static void after_fork(void) {
  lock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
  forked = initialised;
}

static void configure(void) {
  devices_configure();
  log_configure();
  configure_failures(getenv("RECORDING_FAIL"));
  pthread_atfork(NULL, NULL, after_fork);
}

static void acquire(enum access access) {
  pthread_once(&configured, configure);
  if (access == WRITES) {
    pthread_rwlock_wrlock(&lock);
  } else {
    pthread_rwlock_rdlock(&lock);
  }
}

int entry_begin(struct entry *entry, enum access access) {
  acquire(access);
  if (atomic_fetch_add_explicit(&entry->calls, 1, memory_order_relaxed) == 0) {
    entry->next = atomic_exchange_explicit(&entries, entry, memory_order_relaxed);
  }
  int code = OK;
  for (struct failure *failure = failures; failure < failures + COUNT(failures) && *failure->function; failure++) {
    if (atomic_load_explicit(&failure->remaining, memory_order_relaxed) > 0 &&
        matches(failure->function, entry->name) &&
        atomic_fetch_sub_explicit(&failure->remaining, 1, memory_order_relaxed) == 1) {
      code = failure->code;
      last_failed = entry->name;
    }
  }
  return code;
}

void entry_end(const int *unused) {
  (void)unused;
  pthread_rwlock_unlock(&lock);
}

int recording_fail(const char *function, long nth, int code) {
  acquire(WRITES);
  int result = add_failure(function, nth, code);
  pthread_rwlock_unlock(&lock);
  return result;
}

int recording_clear_failures(void) {
  acquire(WRITES);
  int pending = 0;
  for (size_t i = 0; i < COUNT(failures); i++) pending += atomic_exchange(&failures[i].remaining, 0) > 0;
  pthread_rwlock_unlock(&lock);
  return pending;
}

const char *recording_last_failed(void) { return last_failed; }

long recording_live(const char *kind) {
  acquire(READS);
  long count = !strcmp(kind, "allocations")    ? memory_live()
               : !strcmp(kind, "bytes")        ? memory_live_bytes(false)
               : !strcmp(kind, "pinned bytes") ? memory_live_bytes(true)
                                               : objects_live(kind);
  pthread_rwlock_unlock(&lock);
  return count;
}

long recording_calls(const char *function) {
  acquire(WRITES);
  long count = 0;
  for (struct entry *entry = entries; entry; entry = entry->next) {
    if (matches(function, entry->name)) count += entry->calls;
  }
  pthread_rwlock_unlock(&lock);
  return count;
}

long recording_allocations(void) { return total_allocations; }

long recording_waits(void) { return total_waits; }

int recording_expose_memory(void) {
  acquire(WRITES);
  int code = memory_expose();
  pthread_rwlock_unlock(&lock);
  return code;
}

void *recording_bytes(unsigned long long address, unsigned long size) {
  unsigned char *bytes;
  acquire(WRITES);
  memory_bytes(address, size, &bytes);
  pthread_rwlock_unlock(&lock);
  return bytes;
}

void recording_on_launch(void (*hook)(const char *line)) {
  acquire(WRITES);
  launch_hook = hook;
  pthread_rwlock_unlock(&lock);
}
