/* Until they are exposed, device addresses are only numbers, so host code that follows one crashes as with a GPU. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core.h"

/* Each device has one span of allocated addresses and one of made-up addresses. */
#define SPAN (1ull << 40)
#define ALLOCATED_BASE 0x680000000000ull
#define ALIAS_BASE 0x800000000000ull
#define MADE_UP_BASE 0x700000000000ull

enum { ALIGNMENT = 512 };

/* Sorted by address. Device memory gets its bytes at the first copy, so that scratch costs no malloc. */
static struct allocation {
  struct region region;
  unsigned char *bytes;
} allocations[65536];
static size_t allocation_count;
static bool exposed;

static bool is_exposed(const struct region *region) { return exposed && region->kind <= STREAM_ORDERED; }

/* New and freed memory reads as NaN or -1, so that a result which depends on it is wrong. */
static void spoil(const struct region *region) {
  enum { MAX_SPOILED = 16 * KIB * KIB };
  if (is_exposed(region))
    memset((void *)(uintptr_t)region->address, 0xFF, region->size < MAX_SPOILED ? region->size : MAX_SPOILED);
}

static uint64_t round_up(uint64_t size) { return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT; }

static size_t first_above(uint64_t address) {
  size_t low = 0, high = allocation_count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (allocations[middle].region.address > address) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

static struct allocation *containing(uint64_t address) {
  size_t above = first_above(address);
  if (!above) return NULL;
  struct allocation *allocation = &allocations[above - 1];
  return address - allocation->region.address < allocation->region.size ? allocation : NULL;
}

/* The lowest gap that fits, or 0. */
static uint64_t free_address(int device, uint64_t size) {
  uint64_t base = ALLOCATED_BASE + device * SPAN, address = base;
  for (size_t i = first_above(base - 1); i < allocation_count; i++) {
    if (allocations[i].region.address >= address + size) break;
    address = round_up(allocations[i].region.address + allocations[i].region.size);
  }
  return address + size <= base + DEVICE_MEMORY ? address : 0;
}

static void insert(struct region region, unsigned char *bytes) {
  size_t at = first_above(region.address);
  memmove(&allocations[at + 1], &allocations[at], (allocation_count++ - at) * sizeof *allocations);
  allocations[at] = (struct allocation){region, bytes};
}

int memory_register(struct context *context, void *host, size_t size) {
  if (!host || !size || containing((uintptr_t)host)) return INVALID_VALUE;
  if (allocation_count + 2 > COUNT(allocations)) return OUT_OF_MEMORY;
  insert((struct region){REGISTERED, (uintptr_t)host, size, context->device, context}, NULL);
  insert((struct region){PINNED, ALIAS_BASE + (uintptr_t)host, size, context->device, context}, NULL);
  return OK;
}

uint64_t memory_device_address(const struct region *region, uint64_t address) {
  return region->kind == REGISTERED ? ALIAS_BASE + address : address;
}

int memory_mapped_address(const void *host, uint64_t *address) {
  const struct allocation *allocation = containing((uintptr_t)host);
  if (!allocation || (allocation->region.kind != PINNED && allocation->region.kind != REGISTERED)) return INVALID_VALUE;
  *address = memory_device_address(&allocation->region, (uintptr_t)host);
  return OK;
}

int memory_allocate(struct context *context, enum memory_kind kind, size_t size, uint64_t *address) {
  if (!address || !size) return INVALID_VALUE;
  if (size > DEVICE_MEMORY || allocation_count == COUNT(allocations)) return OUT_OF_MEMORY;
  bool on_host = kind == PINNED || kind == MANAGED;
  unsigned char *bytes = on_host ? aligned_alloc(ALIGNMENT, round_up(size)) : NULL;
  uint64_t start = on_host ? (uintptr_t)bytes : free_address(context->device, size);
  if (!start) return OUT_OF_MEMORY;
  /* Stream-ordered memory belongs to the device's pool, and outlives the context. */
  insert((struct region){kind, start, size, context->device, kind == STREAM_ORDERED ? NULL : context}, bytes);
  if (bytes) *bytes = 0xFF; /* a driver does not clear it */
  spoil(&containing(start)->region);
  total_allocations++;
  *address = start;
  return OK;
}

static void release(struct allocation *allocation) {
  spoil(&allocation->region);
  free(allocation->bytes);
  memmove(allocation, allocation + 1, (allocations + --allocation_count - allocation) * sizeof *allocation);
}

int memory_free(uint64_t address, bool pinned) {
  if (!address) return OK;
  struct allocation *allocation = containing(address);
  if (!allocation || allocation->region.address != address) return INVALID_VALUE;
  if ((allocation->region.kind == PINNED) != pinned) return INVALID_VALUE;
  release(allocation);
  return OK;
}

static void note_ordered(struct graph *graph, bool allocates, const struct region *region, void *stream) {
  if (graph) graph_add_memory(graph, allocates, region);
  else log_memory(allocates ? "alloc" : "free", region, stream);
}

int memory_allocate_async(struct context *context, size_t size, void *stream, uint64_t *address) {
  struct graph *graph;
  TRY(stream_check(stream, context));
  TRY(capture_graph_of(stream, context, &graph));
  if (address && !size) {
    *address = 0;
    return OK;
  }
  TRY(memory_allocate(context, STREAM_ORDERED, size, address));
  note_ordered(graph, true, &containing(*address)->region, stream);
  return OK;
}

int memory_free_async(struct context *context, uint64_t address, void *stream) {
  struct graph *graph;
  TRY(stream_check(stream, context));
  TRY(capture_graph_of(stream, context, &graph));
  struct region region;
  if (!memory_find(address, &region)) return address ? INVALID_VALUE : OK;
  if (graph && !graph_holds(graph, address)) return INVALID_VALUE;
  TRY(memory_free(address, false));
  note_ordered(graph, false, &region, stream);
  return OK;
}

void memory_free_context(const struct context *context) {
  for (size_t i = allocation_count; i--;) {
    if (allocations[i].region.context == context) release(&allocations[i]);
  }
}

/* Kernels with 32 bits of address randomisation can map host memory among the made-up addresses. */
static bool is_host_memory(uint64_t address) {
  if ((uintptr_t)allocations >= MADE_UP_BASE + (device_count + 1) * SPAN) return false;
  unsigned char resident;
  return mincore((void *)(uintptr_t)(address & -(uint64_t)getpagesize()), 1, &resident) == 0;
}

bool memory_find(uint64_t address, struct region *region) {
  const struct allocation *allocation = containing(address);
  uint64_t device = (address - MADE_UP_BASE) / SPAN;
  if (allocation) {
    *region = allocation->region;
  } else if (device < (uint64_t)device_count && !is_host_memory(address)) {
    *region = (struct region){MADE_UP, MADE_UP_BASE + device * SPAN, SPAN, (int)device, &primary_contexts[device]};
  } else {
    return false;
  }
  return true;
}

int memory_bytes(uint64_t address, size_t size, unsigned char **bytes) {
  struct region region;
  *bytes = NULL;
  if (!memory_find(address, &region) || size > region.address + region.size - address) return INVALID_VALUE;
  if (region.kind == MADE_UP) return OK;
  struct allocation *allocation = containing(address);
  if (region.kind == REGISTERED || address >= ALIAS_BASE || is_exposed(&region)) {
    *bytes = (unsigned char *)(uintptr_t)(address % ALIAS_BASE);
    return OK;
  }
  if (!allocation->bytes && !(allocation->bytes = calloc(1, region.size))) return OUT_OF_MEMORY;
  *bytes = allocation->bytes + (address - region.address);
  return OK;
}

/* A shared mapping counts against no limit on data, and takes memory only where it is touched. */
int memory_expose(void) {
  if (exposed) return OK;
  if (memory_live_bytes(false)) return ILLEGAL_STATE;
  for (int device = 0; device < device_count; device++) {
    void *base = (void *)(uintptr_t)(ALLOCATED_BASE + device * SPAN);
    if (mmap(base, DEVICE_MEMORY, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != base)
      return OUT_OF_MEMORY;
  }
  exposed = true;
  return OK;
}

long memory_live(void) { return (long)allocation_count; }

long memory_live_bytes(bool pinned) {
  long bytes = 0;
  for (size_t i = 0; i < allocation_count; i++) {
    const struct region *region = &allocations[i].region;
    if (pinned ? region->kind == PINNED : region->kind <= STREAM_ORDERED) bytes += (long)region->size;
  }
  return bytes;
}
