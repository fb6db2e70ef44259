/* What both drivers share: starting once, refusing a forked child, and caching each device's properties. */
#include "driver.h"

#include <dlfcn.h>
#include <string.h>

static pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;
static dd_device known_devices[DD_BACKEND_COUNT][DD_MAX_DEVICES];
static _Atomic bool device_is_known[DD_BACKEND_COUNT][DD_MAX_DEVICES];

const char *dd_bind_symbols(void *library, const dd_symbol *symbols, size_t count, void *table) {
  for (const dd_symbol *symbol = symbols; symbol < symbols + count; symbol++) {
    void *address = dlsym(library, symbol->name);
    if (!address) return symbol->name;
    memcpy((char *)table + symbol->offset, &address, sizeof address);
  }
  return NULL;
}

static bool is_forked; /* set only while the child has one thread */

/* A driver does not survive a fork, and another thread may have held any of our locks. Every path to those locks goes
 * through dd_start_driver, so the child stops there. */
static void after_fork(void) {
  if (pthread_mutex_trylock(&driver_lock)) is_forked = true;
  else pthread_mutex_unlock(&driver_lock);
  for (int backend = 0; backend < DD_BACKEND_COUNT; backend++)
    is_forked |= atomic_exchange(dd_driver_of(backend)->started, false);
}

static void watch_for_forks(void) { pthread_atfork(NULL, NULL, after_fork); }

/* A failure is not cached, so the next call tries again. */
drydock_status dd_start_driver(const dd_driver *driver) {
  static pthread_once_t watching = PTHREAD_ONCE_INIT;
  if (atomic_load(driver->started)) return DRYDOCK_OK;
  if (is_forked)
    return dd_fail(DRYDOCK_ERROR_NO_DRIVER,
                   "this process was forked after a GPU driver had started, so it cannot use %s. " DD_FORK_REMEDY,
                   driver->name);
  pthread_once(&watching, watch_for_forks);
  pthread_mutex_lock(&driver_lock);
  drydock_status status = atomic_load(driver->started) ? DRYDOCK_OK : driver->start();
  if (!status) atomic_store(driver->started, true);
  pthread_mutex_unlock(&driver_lock);
  return status;
}

drydock_status dd_start_one_of(uint32_t backends, int *backend) {
  for (*backend = 0; *backend < DD_BACKEND_COUNT; ++*backend) {
    if (backends >> *backend & 1 && atomic_load(dd_driver_of(*backend)->started)) return DRYDOCK_OK;
  }
  if (!(backends & (DRYDOCK_CUDA | DRYDOCK_HIP)))
    return dd_fail(DRYDOCK_ERROR_USAGE, "no backend is named; give DRYDOCK_CUDA, DRYDOCK_HIP or both");
  char reasons[1024];
  dd_text text = dd_text_in(reasons, sizeof reasons);
  drydock_status status = DRYDOCK_ERROR_NO_DRIVER;
  for (*backend = 0; *backend < DD_BACKEND_COUNT; ++*backend) {
    if (!(backends >> *backend & 1)) continue;
    status = dd_start_driver(dd_driver_of(*backend));
    if (!status) return DRYDOCK_OK;
    dd_append(&text, "%s%s", text.size ? " Also, " : "", drydock_last_error());
  }
  return dd_fail(status, "%s", reasons);
}

drydock_status dd_device_at(int backend, int ordinal, const dd_device **device) {
  if (ordinal < 0 || ordinal >= DD_MAX_DEVICES)
    return dd_fail(DRYDOCK_ERROR_USAGE, "device %d is not between 0 and %d", ordinal, DD_MAX_DEVICES - 1);
  *device = &known_devices[backend][ordinal];
  _Atomic bool *is_known = &device_is_known[backend][ordinal];
  if (atomic_load(is_known)) return DRYDOCK_OK;
  DD_TRY(dd_start_driver(dd_driver_of(backend)));
  pthread_mutex_lock(&driver_lock);
  drydock_status status =
      atomic_load(is_known) ? DRYDOCK_OK : dd_driver_of(backend)->describe(ordinal, &known_devices[backend][ordinal]);
  if (!status) atomic_store(is_known, true);
  pthread_mutex_unlock(&driver_lock);
  return status;
}

void dd_destroy(const dd_driver *driver, const dd_context *context, dd_resource kind, void *handle) {
  if (handle && atomic_load(driver->started)) driver->destroy(context, kind, handle);
}

bool dd_is_one_byte(const void *pattern, uint64_t pattern_size) {
  return pattern_size < 2 || !memcmp(pattern, (const char *)pattern + 1, pattern_size - 1);
}

drydock_status dd_repeat(const dd_driver *driver, uint64_t to, uint64_t size, uint64_t filled, void *stream) {
  for (; filled < size; filled *= 2)
    DD_TRY(driver->copy_on_device(to + filled, to, size - filled < filled ? size - filled : filled, stream));
  return DRYDOCK_OK;
}

drydock_status dd_fill(const dd_driver *driver, uint64_t to, uint64_t size, const void *pattern, uint64_t pattern_size,
                       void *stream) {
  if (!size) return DRYDOCK_OK;
  if (dd_is_one_byte(pattern, pattern_size))
    return driver->set_bytes(to, pattern_size ? *(const uint8_t *)pattern : 0, size, stream);
  DD_TRY(driver->copy_to_device(to, pattern, pattern_size < size ? pattern_size : size, stream));
  return dd_repeat(driver, to, size, pattern_size, stream);
}

drydock_status dd_queue_failed(const dd_module *module, int code) {
  drydock_status status =
      dd_driver_of(module->variant->record->backend)->failed(DRYDOCK_ERROR_DRIVER, module->queue_name, code);
  return dd_fail(status, "%s: %s", module->variant->kernel->name, drydock_last_error());
}
