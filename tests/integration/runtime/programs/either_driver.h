/* For a program that runs on whichever recording driver has devices. */
#ifndef EITHER_DRIVER_H
#define EITHER_DRIVER_H

#include <cuda.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <sys/wait.h>

#include "check.h"

#define STREAM ((void *)0x5000)

static void *driver;
static bool is_hip;

/* The two drivers' functions often differ only in their names. */
#define EITHER(cuda, hip, parameters) ((int(*) parameters)dlsym(driver, is_hip ? #hip : #cuda))
#define FAIL_CALL EITHER(recording_fail, recording_fail, (const char *, long, int))
#define CLEAR_FAILURES EITHER(recording_clear_failures, recording_clear_failures, (void))

static inline void open_driver(void) {
  is_hip = strstr(getenv("RECORDING_DEVICES"), "gfx");
  CHECK((driver = dlopen(is_hip ? "libamdhip64.so" : "libcuda.so.1", RTLD_NOW)));
}

static inline long live(const char *kind) { return ((long (*)(const char *))dlsym(driver, "recording_live"))(kind); }
static inline long calls(const char *name) { return ((long (*)(const char *))dlsym(driver, "recording_calls"))(name); }

static inline void make_device_0_current(void) {
  static _Thread_local CUcontext context;
  if (is_hip) CHECK(!EITHER(none, hipSetDevice, (int))(0));
  else CHECK(!cuInit(0) && (context || !cuDevicePrimaryCtxRetain(&context, 0)) && !cuCtxSetCurrent(context));
}

static inline long live_objects(void) {
  return live("modules") + live("graphs") + live("streams") + live("events") + live("allocations");
}

static inline void wait_for_success(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child && !status);
}

static inline bool names_one_of(const char *function, const char *const *words) {
  while (*words && !strstr(function, *words)) words++;
  return *words;
}
#define NAMES_ONE_OF(function, ...) names_one_of(function, (const char *const[]){__VA_ARGS__, NULL})

static inline const char *last_failed(void) {
  return ((const char *(*)(void))dlsym(driver, "recording_last_failed"))();
}

static inline int exchange_mode(int mode) {
  CHECK(!EITHER(cuThreadExchangeStreamCaptureMode, hipThreadExchangeStreamCaptureMode, (int *))(&mode));
  return mode;
}

static inline int current_device(void) {
  int device;
  return EITHER(cuCtxGetDevice, hipGetDevice, (int *))(&device) ? -1 : device;
}

#endif
