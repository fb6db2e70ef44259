/* What both recording drivers export besides their vendor's API. Each library has its own state. */
#ifndef RECORDING_H
#define RECORDING_H

#ifdef __cplusplus
extern "C" {
#endif

/* Make the nth call from now of `function` return `code`, once and with no effect. The `_v2` of a name may be left
 * out, and "*" stands for every function that can fail. Returns 0, or -1 if too many failures are pending. */
int recording_fail(const char *function, long nth, int code);

/* Forget the pending failures, and return how many there were. */
int recording_clear_failures(void);

/* The function that was last made to fail on this thread, or NULL. */
const char *recording_last_failed(void);

/* How many "modules", "allocations", "events", "streams", "graphs", "contexts" or "retains" (of primary contexts) exist
 * now, or how many "bytes" of device memory or "pinned bytes". Returns -1 for any other word. */
long recording_live(const char *kind);

/* How many bytes the pools that were created on a device may keep over a synchronise. Only CUDA's driver has this. */
long recording_pool_threshold(int device);

/* How often `function`, or "*", has been called, failed calls included. */
long recording_calls(const char *function);

/* How often memory of any kind has been allocated. */
long recording_allocations(void);

/* How many calls have made the host wait: to synchronise, to copy with no stream, or to free with no stream. */
long recording_waits(void);

/* The bytes behind an address of allocated memory, or NULL unless one allocation has them all. */
void *recording_bytes(unsigned long long address, unsigned long size);

/* Lets the host read and write device memory at the device's own addresses. New memory then starts as bytes of 0xFF.
 * Returns 0, unless device memory is already allocated, or a sanitizer holds those addresses, as TSan does. */
int recording_expose_memory(void);

/* Calls `hook` with each launch's line of the log, when the launch would run. It must not call the driver. */
void recording_on_launch(void (*hook)(const char *line));

#ifdef __cplusplus
}
#endif

#endif
