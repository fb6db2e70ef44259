/* Drydock's runtime: opens a bundle of Triton kernels and launches them.
 *
 * It needs only libc; the GPU driver is loaded at the first launch. No function exits, prints or
 * aborts. All are thread-safe, except that nothing may use a bundle during or after drydock_close.
 * Kernels, variants and every pointer that the runtime hands out belong to their bundle and last
 * until it is closed. Pointers that the caller hands in are read only during the call.
 *
 * A failure in the driver is not remembered, so the next call tries again, and HIP's last error is left clear. What the
 * driver refuses to free is left to its context, and only scratch that cannot be freed is reported.
 *
 * Modules load at first use in each context. Calls fail while a destroyed CUDA context is current, and its variants
 * keep a few hundred bytes each until the bundle is closed. hipDeviceReset cannot be detected, so close bundles and
 * free graphs before it.
 *
 * In a child that was forked after the GPU was first used, launches, calls and replays give DRYDOCK_ERROR_NO_DRIVER.
 * It can still open, inspect and close bundles, and free graphs and instances, with no effect on the parent's. */
#ifndef DRYDOCK_H
#define DRYDOCK_H

#include <stddef.h>
#include <stdint.h>

#ifndef DRYDOCK_API
#define DRYDOCK_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Grows when functions or fields are added. A program built against one level runs with every later one. */
#define DRYDOCK_API_LEVEL 4
DRYDOCK_API uint32_t drydock_api_level(void);

/* ---- Errors ---- */

typedef int32_t drydock_status;
enum {
  DRYDOCK_OK = 0,
  DRYDOCK_ERROR_USAGE = 1,     /* a null handle, an index out of range, a malformed argument */
  DRYDOCK_ERROR_IO = 2,        /* the file cannot be read */
  DRYDOCK_ERROR_DAMAGED = 3,   /* not a bundle, or a damaged one */
  DRYDOCK_ERROR_TOO_NEW = 4,   /* the bundle needs a later runtime */
  DRYDOCK_ERROR_NOT_FOUND = 5, /* no kernel, function or constant of that name, or several kernels */
  DRYDOCK_ERROR_REFUSED = 6,   /* no variant is right for the call; nothing was launched */
  DRYDOCK_ERROR_NO_DRIVER = 7, /* no GPU driver, or no device */
  DRYDOCK_ERROR_TARGET = 8,    /* nothing was built that this device and driver can run */
  DRYDOCK_ERROR_DRIVER = 9,    /* a driver call failed */
  DRYDOCK_ERROR_MEMORY = 10,
  DRYDOCK_ERROR_WEIGHTS = 11, /* a weight is missing or is not as the model was built, or its file is damaged */
  DRYDOCK_ERROR_FAULT = 12    /* an earlier call of the instance met a bad index on the GPU */
};

/* The cause of and remedy for this thread's last failure. Valid until its next failure. */
DRYDOCK_API const char *drydock_last_error(void);

/* ---- Arguments ---- */

typedef uint32_t drydock_dtype;
enum {
  DRYDOCK_U1 = 1, /* bool, stored in one byte */
  DRYDOCK_I8 = 2,
  DRYDOCK_I16 = 3,
  DRYDOCK_I32 = 4,
  DRYDOCK_I64 = 5,
  DRYDOCK_U8 = 6,
  DRYDOCK_U16 = 7,
  DRYDOCK_U32 = 8,
  DRYDOCK_U64 = 9,
  DRYDOCK_FP16 = 10,
  DRYDOCK_BF16 = 11,
  DRYDOCK_FP32 = 12,
  DRYDOCK_FP64 = 13,
  DRYDOCK_FP8E4NV = 14,  /* e4m3fn */
  DRYDOCK_FP8E5 = 15,    /* e5m2 */
  DRYDOCK_FP8E4B8 = 16,  /* e4m3fnuz */
  DRYDOCK_FP8E5B16 = 17, /* e5m2fnuz */
  DRYDOCK_FP8E4B15 = 18
};

typedef struct drydock_dtype_info {
  const char *name;    /* Triton's, such as "fp16" */
  uint32_t size;       /* in bytes */
  int32_t dlpack_code; /* a DLDataTypeCode, or -1 if DLPack has none */
} drydock_dtype_info;

/* NULL for a number that is no dtype. From level 4. */
DRYDOCK_API const drydock_dtype_info *drydock_describe_dtype(drydock_dtype dtype);

/* The most that one call can hold. Items are its arguments and those of its tuples. */
#define DRYDOCK_MAX_ARGUMENTS 512
#define DRYDOCK_MAX_ITEMS 1024
#define DRYDOCK_MAX_DESCRIPTORS 32
#define DRYDOCK_MAX_OPTIONS 64
#define DRYDOCK_MAX_NESTING 16

enum { /* drydock_arg.kind */
       DRYDOCK_OMITTED = 0,
       DRYDOCK_NONE = 1,
       DRYDOCK_BOOL = 2,
       DRYDOCK_INT = 3,
       DRYDOCK_UINT = 4,
       DRYDOCK_FLOAT = 5,
       DRYDOCK_STRING = 6,
       DRYDOCK_SYMBOL = 7, /* a dtype, function or other object used as a constexpr; a string may name it */
       DRYDOCK_TUPLE = 8,
       DRYDOCK_POINTER = 9,
       DRYDOCK_DESCRIPTOR = 10,
       DRYDOCK_TENSOR = 11 /* for functions only */
};

/* The driver's answer is cached for each 2 MiB page, so a pointer to freed memory may pass. Pinned and registered host
 * memory is passed by its address on the device. */
enum {                             /* drydock_arg.memory */
       DRYDOCK_MEMORY_UNKNOWN = 0, /* the runtime asks the driver, and refuses pageable host memory */
       DRYDOCK_MEMORY_HOST = 1,    /* refused unless it is pinned */
       DRYDOCK_MEMORY_CUDA = 2,    /* the runtime trusts this and `device`, and does not ask the driver */
       DRYDOCK_MEMORY_HIP = 3
};

struct drydock_descriptor;
struct drydock_tensor;

/* What Python would pass. Make one with the functions below; the runtime narrows it to the width
 * that the binary takes, and refuses an integer that does not fit. */
typedef struct drydock_arg {
  uint8_t kind;
  uint8_t memory;  /* of a pointer */
  uint16_t device; /* of a pointer in CUDA or HIP memory */
  uint32_t type;   /* a pointer's drydock_dtype; for a tuple 0, or the CRC-32 of "field,field,..."; for a string 1 if it
                      must name no symbol */
  union {
    int64_t i;
    uint64_t u; /* also a pointer's address */
    double f;
    const char *text;
    const struct drydock_arg *items;
    const struct drydock_descriptor *descriptor;
    const struct drydock_tensor *tensor;
  } as;
  uint64_t size; /* items in a tuple; bytes of text; bytes in a pointer's allocation, or 0 if unknown */
} drydock_arg;

#define DRYDOCK_MAX_RANK 5
enum { DRYDOCK_PAD_WITH_NAN = 1, DRYDOCK_ROUND_TO_TF32 = 2 }; /* drydock_descriptor.flags */

/* Triton's host TensorDescriptor. Dimensions run outermost first, and strides count elements. */
typedef struct drydock_descriptor {
  drydock_arg base; /* a pointer */
  uint32_t rank;
  uint32_t flags;
  int64_t shape[DRYDOCK_MAX_RANK];
  int64_t strides[DRYDOCK_MAX_RANK];
  int64_t block[DRYDOCK_MAX_RANK];
  const char *layout; /* a Gluon descriptor's layout as `drydock inspect` prints it, or NULL for any */
} drydock_descriptor;

static inline drydock_arg drydock_arg_of_(uint8_t kind, uint32_t type, uint64_t bits, uint64_t size) {
  drydock_arg arg = {kind, DRYDOCK_MEMORY_UNKNOWN, 0, type, {0}, size};
  arg.as.u = bits;
  return arg;
}
/* Takes the declared default or the autotune config's value. So do arguments past the count. */
static inline drydock_arg drydock_omitted(void) { return drydock_arg_of_(DRYDOCK_OMITTED, 0, 0, 0); }
static inline drydock_arg drydock_none(void) { return drydock_arg_of_(DRYDOCK_NONE, 0, 0, 0); }
static inline drydock_arg drydock_bool(int value) { return drydock_arg_of_(DRYDOCK_BOOL, 0, value != 0, 0); }
static inline drydock_arg drydock_int(int64_t value) { return drydock_arg_of_(DRYDOCK_INT, 0, (uint64_t)value, 0); }
static inline drydock_arg drydock_uint(uint64_t value) {
  return drydock_arg_of_(value > INT64_MAX ? DRYDOCK_UINT : DRYDOCK_INT, 0, value, 0);
}
static inline drydock_arg drydock_float(double value) {
  drydock_arg arg = drydock_arg_of_(DRYDOCK_FLOAT, 0, 0, 0);
  arg.as.f = value;
  return arg;
}
/* Also names a dtype ("fp16") or a function ("relu") that was a constexpr. */
static inline drydock_arg drydock_string(const char *text) {
  drydock_arg arg = drydock_arg_of_(DRYDOCK_STRING, 0, 0, 0);
  for (arg.as.text = text; text && text[arg.size];) arg.size++;
  return arg;
}
static inline drydock_arg drydock_tuple(const drydock_arg *items, size_t count) {
  drydock_arg arg = drydock_arg_of_(DRYDOCK_TUPLE, 0, 0, count);
  arg.as.items = items;
  return arg;
}
static inline drydock_arg drydock_pointer(uint64_t address, drydock_dtype dtype) {
  return drydock_arg_of_(DRYDOCK_POINTER, dtype, address, 0);
}
/* A pointer into an allocation of known size. AMD targets have faster variants for under 2 GiB. */
static inline drydock_arg drydock_buffer(uint64_t address, drydock_dtype dtype, uint64_t allocation_bytes) {
  return drydock_arg_of_(DRYDOCK_POINTER, dtype, address, allocation_bytes);
}
static inline drydock_arg drydock_tensor_descriptor(const drydock_descriptor *descriptor) {
  drydock_arg arg = drydock_arg_of_(DRYDOCK_DESCRIPTOR, 0, 0, 0);
  arg.as.descriptor = descriptor;
  return arg;
}

/* ---- Devices, memory and streams, for a host with no driver of its own. From level 4 ---- */

/* These use the current context if that is on the device, else its primary one, and need none to be current.
 * A set of backends means the first whose driver has started, or else can start. */
enum { DRYDOCK_CUDA = 1, DRYDOCK_HIP = 2 };

typedef struct drydock_device {
  uint32_t backend; /* the caller may give a set */
  int32_t ordinal;  /* -1 is the current context's, or device 0 if there is none */
} drydock_device;

typedef struct drydock_device_info {
  const char *name;
  const char *target; /* "sm_90", "gfx942" */
  uint64_t memory;    /* this and the next two are bytes */
  uint32_t l2_cache;
  uint32_t max_shared;
  uint32_t multiprocessors;
  uint32_t threads_per_multiprocessor;
  uint64_t is_integrated;
  uint64_t reserved[4];
} drydock_device_info;

/* The ordinal is -1 if the thread has no context. */
DRYDOCK_API drydock_status drydock_current_device(uint32_t backends, drydock_device *device);
/* Leaves the device's primary context current on this thread, since launches are quickest in the current context.
 * A CUDA context that anything else made current stays so. */
DRYDOCK_API drydock_status drydock_use_device(drydock_device device);
DRYDOCK_API drydock_status drydock_describe_device(drydock_device device, drydock_device_info *info);

/* Gives a pointer to bytes, aligned to 256, with its memory, device and size. */
DRYDOCK_API drydock_status drydock_allocate(drydock_device device, uint64_t bytes, drydock_arg *buffer);
/* The work that uses it must have finished. Takes a null pointer. */
DRYDOCK_API drydock_status drydock_free(drydock_arg buffer);
/* Queues a copy to, from or within a device, and checks the sizes that the pointers have. If one is on the host, it
 * also waits for the stream. */
DRYDOCK_API drydock_status drydock_copy(drydock_arg to, drydock_arg from, uint64_t bytes, void *stream);
/* Asks the driver, and sets the pointer's `memory` and `device`. DRYDOCK_MEMORY_HOST is then pageable memory, and
 * DRYDOCK_MEMORY_UNKNOWN pinned or managed. `address` is NULL, or gets what kernels of the current context call it. */
DRYDOCK_API drydock_status drydock_locate(uint32_t backends, drydock_arg *pointer, uint64_t *address);

/* The stream does not wait for the default one. Its queued work still runs after it is destroyed. */
DRYDOCK_API drydock_status drydock_create_stream(drydock_device device, void **stream);
DRYDOCK_API drydock_status drydock_destroy_stream(drydock_device device, void *stream);
/* Work that is queued later on `after` waits for the work queued so far on `before`. The host does not wait. */
DRYDOCK_API drydock_status drydock_order_streams(drydock_device device, void *before, void *after);
/* Blocks until the stream's work has run. */
DRYDOCK_API drydock_status drydock_synchronize_stream(drydock_device device, void *stream);
/* With device -1 and no context, the answer is 0. */
DRYDOCK_API drydock_status drydock_is_capturing(drydock_device device, void *stream, int *is_capturing);

/* ---- Bundles and kernels ---- */

typedef struct drydock_bundle drydock_bundle;
typedef struct drydock_kernel drydock_kernel;
typedef struct drydock_variant drydock_variant;

/* Reads only the index. Any bytes are safe to open; launching runs their GPU code. */
DRYDOCK_API drydock_status drydock_open(const char *path, drydock_bundle **bundle);
/* `data` is borrowed until the bundle is closed, and needs no alignment. */
DRYDOCK_API drydock_status drydock_open_memory(const void *data, size_t size, drydock_bundle **bundle);
/* Unloads the bundle's modules, so its launches must have finished and its graphs be gone. Modules
 * in a context that is neither current nor primary go when that context does. Takes NULL. */
DRYDOCK_API void drydock_close(drydock_bundle *bundle);
/* Frees the bundle but leaves its modules loaded, so queued launches and graphs stay valid. It calls no driver. */
DRYDOCK_API void drydock_abandon(drydock_bundle *bundle);

/* `name` is the Python name or, where kernels share one, "name@id" with any prefix of the id. */
DRYDOCK_API drydock_status drydock_find_kernel(drydock_bundle *bundle, const char *name, const drydock_kernel **kernel);
DRYDOCK_API size_t drydock_kernel_count(const drydock_bundle *bundle);
DRYDOCK_API drydock_status drydock_kernel_at(drydock_bundle *bundle, size_t index, const drydock_kernel **kernel);

/* ---- Launching ---- */

/* Programs along each axis, as in `kernel[x, y, z]`. Any 0 launches nothing. */
typedef struct drydock_grid {
  int64_t x, y, z;
} drydock_grid;

/* An omitted option has its autotune config's value or its default. If no variant has that, the call is refused, except
 * that these options take the value that was built, if there is only one: num_warps, num_stages, num_ctas, maxnreg,
 * launch_cooperative_grid, debug, sanitize_overflow, extern_libs, those of warp specialisation, and AMD's waves_per_eu,
 * kpack, matrix_instr_nonkdim and scheduling hint. Others, such as enable_fp_fusion and launch_pdl, may change results.
 * A kernel that calls Triton's num_warps() or num_threads() is also built with the default num_warps. */
typedef struct drydock_option {
  const char *name; /* "num_warps" and the like */
  drydock_arg value;
} drydock_option;

/* Supplies a launch's scratch memory. `allocate` returns a device address, or 0 if it cannot.
 * `release`, which may be NULL, is called once the launch is queued: the memory stays in use until
 * the work queued on `stream` so far has run. */
typedef struct drydock_allocator {
  void *user;
  uint64_t (*allocate)(void *user, uint64_t size, uint64_t alignment, void *stream);
  void (*release)(void *user, uint64_t address, void *stream);
} drydock_allocator;

enum {                            /* drydock_settings.flags */
       DRYDOCK_ALLOW_PEERS = 1,   /* pointers may lie on other devices; the current context launches */
       DRYDOCK_SKIP_PRE_HOOK = 2, /* the caller has done what the autotune config's pre_hook does */
       DRYDOCK_LITERAL_CALL = 4   /* as to a bare @triton.jit function: an omitted argument is its declared default */
};

/* Zero it, then set what you need. NULL means all zero. */
typedef struct drydock_settings {
  const drydock_option *options;
  size_t option_count;
  const drydock_allocator *allocator; /* by default the driver's, whose CUDA pool keeps up to 64 MiB a device */
  const char *target; /* to select, explain or measure for this target, with no driver; a launch refuses it */
  uint64_t flags;
  /* The call waits for the work queued on these, and their later work waits for the call. If its own stream is being
   * captured, those that are not are left alone. From level 4. */
  void *const *other_streams;
  size_t other_stream_count;
  uint64_t reserved[1];
} drydock_settings;

/* Queues the most specific variant whose guards all hold on `stream` (a CUstream or hipStream_t;
 * NULL is the default stream). `args` are in declared order, constexprs included. It uses the
 * current context if that is on the pointers' device, else that device's primary context, and
 * leaves the thread's context as it was. A warm launch takes no heap memory and no lock, and
 * about 32 KiB of stack. */
DRYDOCK_API drydock_status drydock_launch(const drydock_kernel *kernel, drydock_grid grid, const drydock_arg *args,
                                          size_t arg_count, void *stream, const drydock_settings *settings);

/* The variant that drydock_launch would run. */
DRYDOCK_API drydock_status drydock_select(const drydock_kernel *kernel, const drydock_arg *args, size_t arg_count,
                                          const drydock_settings *settings, const drydock_variant **variant);

/* Like drydock_select, and writes why no earlier variant runs, cut to `capacity` bytes. */
DRYDOCK_API drydock_status drydock_explain(const drydock_kernel *kernel, const drydock_arg *args, size_t arg_count,
                                           const drydock_settings *settings, char *text, size_t capacity);

/* Copies the arguments, and fills in the omitted ones as a launch would, for a grid that depends on a tuned value.
 * `complete` has room for all that the kernel declares. It is as quick as a warm launch. From level 4. */
DRYDOCK_API drydock_status drydock_complete_args(const drydock_kernel *kernel, const drydock_arg *args,
                                                 size_t arg_count, const drydock_settings *settings,
                                                 drydock_arg *complete);

typedef struct drydock_launch_info {
  size_t variant;         /* its number */
  drydock_device device;  /* {0, -1} for a named target */
  double tuning_distance; /* 1 if its config was the fastest for such a call on this GPU, infinite if it never was */
  uint64_t reserved[3];
} drydock_launch_info;

/* Checks the arguments and the grid as drydock_launch would, and says what it would run, and where. From level 4. */
DRYDOCK_API drydock_status drydock_check_launch(const drydock_kernel *kernel, drydock_grid grid,
                                                const drydock_arg *args, size_t arg_count,
                                                const drydock_settings *settings, drydock_launch_info *info);

/* Loads now every variant that `device` can run, where a first launch would otherwise do it.
 * Device -1 is the current context's, or device 0 if there is none. */
DRYDOCK_API drydock_status drydock_preload(const drydock_kernel *kernel, int device);

/* ---- Functions: Python wrappers, declared with drydock.function ---- */

typedef struct drydock_function drydock_function;

#define DRYDOCK_MAX_DIMS 8
#define DRYDOCK_OUTPUT_ALIGNMENT 16
#define DRYDOCK_WORKSPACE_ALIGNMENT 256

/* Dimensions run outermost first, and strides count elements. */
typedef struct drydock_tensor {
  drydock_arg data; /* a pointer to the first element */
  uint64_t rank;
  int64_t shape[DRYDOCK_MAX_DIMS];
  int64_t strides[DRYDOCK_MAX_DIMS];
} drydock_tensor;

static inline drydock_tensor drydock_contiguous(drydock_arg data, size_t rank, const int64_t *shape) {
  drydock_tensor tensor = {data, rank, {0}, {0}};
  uint64_t stride = 1;
  for (size_t axis = rank <= DRYDOCK_MAX_DIMS ? rank : 0; axis--; stride *= (uint64_t)shape[axis]) {
    tensor.shape[axis] = shape[axis];
    tensor.strides[axis] = (int64_t)stride;
  }
  return tensor;
}
static inline drydock_arg drydock_tensor_arg(const drydock_tensor *tensor) {
  drydock_arg arg = drydock_arg_of_(DRYDOCK_TENSOR, 0, 0, 0);
  arg.as.tensor = tensor;
  return arg;
}

/* From the first element to the end of the last, or UINT64_MAX if that cannot be counted. From level 4. */
DRYDOCK_API uint64_t drydock_tensor_bytes(const drydock_tensor *tensor);

/* One result of a call. A tensor starts `offset` bytes into an input, or into an output's memory, usually its own.
 * Which one may depend on the sizes, as it does in Python when `contiguous` has nothing to copy. */
typedef struct drydock_output {
  drydock_tensor tensor; /* `data` is a null pointer of its dtype, or the number that the wrapper returns */
  uint64_t bytes;        /* of memory that the caller supplies for it; 0 if it needs none */
  uint64_t offset;
  int32_t within_input, within_output; /* one is -1; for a number, both are */
  uint64_t reserved[2];
} drydock_output;

typedef struct drydock_function_info {
  const char *name;
  size_t input_count; /* the wrapper's tensors and dynamic numbers, in order; its other arguments are built in */
  size_t output_count;
  size_t plan_count; /* one for each declaration and target. This and the rest are from level 4 */
  uint32_t backends;
  uint32_t replaces_operators; /* kernels of Drydock's do the work of some of torch's operators */
  uint64_t reserved[2];
} drydock_function_info;

enum {                          /* drydock_io_info.flags. Each holds at some sizes, if not at all */
       DRYDOCK_WRITTEN = 1,     /* a launch may write this input */
       DRYDOCK_ALIGNED = 2,     /* this input must be aligned to 16 bytes */
       DRYDOCK_OWNS_MEMORY = 4, /* the caller supplies this output's memory */
       DRYDOCK_IS_VIEW = 8      /* this output lies in an input, or in an earlier output */
};

/* What is known of an input or output before any call. A field is -1 where calls differ. */
typedef struct drydock_io_info {
  const char *name;
  uint32_t kind; /* DRYDOCK_TENSOR, _INT, _FLOAT or _BOOL; 0 for an output if the wrapper rejects every call */
  uint32_t flags;
  uint32_t dtypes; /* 1 << dtype, for each that a tensor may have */
  int32_t rank;
  int64_t shape[DRYDOCK_MAX_DIMS];
  int64_t strides[DRYDOCK_MAX_DIMS];
  int32_t within_input, within_output; /* as in drydock_output */
  uint64_t reserved[4];
} drydock_io_info;

DRYDOCK_API drydock_status drydock_find_function(drydock_bundle *bundle, const char *name,
                                                 const drydock_function **function);
DRYDOCK_API size_t drydock_function_count(const drydock_bundle *bundle);
DRYDOCK_API drydock_status drydock_function_at(drydock_bundle *bundle, size_t index, const drydock_function **function);
DRYDOCK_API drydock_status drydock_describe_function(const drydock_function *function, drydock_function_info *info);

/* These need no GPU. `plan` is a plan's number, or -1 for what holds across them all. From level 4. */
DRYDOCK_API drydock_status drydock_describe_input(const drydock_function *function, int32_t plan, size_t index,
                                                  drydock_io_info *info);
DRYDOCK_API drydock_status drydock_describe_output(const drydock_function *function, int32_t plan, size_t index,
                                                   drydock_io_info *info);
/* NULL if there is no such plan. */
DRYDOCK_API const char *drydock_plan_target(const drydock_function *function, int32_t plan);

/* As drydock_preload, for all of the function's kernels that the device can run. From level 4. */
DRYDOCK_API drydock_status drydock_preload_function(const drydock_function *function, int device);

/* Refuses unless `given` is `built`, the number, string or None that the function's argument `name` was fixed at.
 * Exports call it for each such argument that is not at the wrapper's default. From level 2. */
DRYDOCK_API drydock_status drydock_check_fixed(const drydock_function *function, const char *name, drydock_arg built,
                                               drydock_arg given);

/* The results that drydock_call_function would give, and the bytes of workspace that it needs. The inputs' pointers
 * may be null. It uses the driver only to choose among several targets, unless the settings name one. With no GPU it
 * gives the results on which all targets agree, and the largest workspace. */
DRYDOCK_API drydock_status drydock_measure_function(const drydock_function *function, const drydock_arg *inputs,
                                                    size_t input_count, const drydock_settings *settings,
                                                    drydock_output *outputs, size_t output_count,
                                                    uint64_t *workspace_bytes);

/* A tracing compiler's own integers, such as torch's SymInts, each known by a handle that the host chooses. `apply`
 * returns 0, or else stops the measuring. These operations take two handles and give one, with Python's meanings:
 * "+", "*", "//", "%", "&", "|", "min" and "max". "constant" gives a handle for the number `left`. The rest give a
 * number, on which the host must guard: "<" and "==" give 0 or 1, and "value" gives what `left` stands for. */
typedef struct drydock_algebra {
  void *user;
  int (*apply)(void *user, const char *operation, int64_t left, int64_t right, int64_t *result);
} drydock_algebra;

/* Gives the results' dtypes and layouts, where each size, stride and integer, in and out, is a handle. It compares
 * sizes only where the answer matters, so sizes that a call would refuse may get results. From level 4. */
DRYDOCK_API drydock_status drydock_measure_symbols(const drydock_function *function, const drydock_arg *inputs,
                                                   size_t input_count, const drydock_settings *settings,
                                                   const drydock_algebra *algebra, drydock_tensor *outputs,
                                                   size_t output_count);

typedef struct drydock_call_info {
  drydock_device device; /* where the results belong; {0, -1} for a named target */
  int32_t plan, region;
  uint64_t workspace_bytes;
  uint64_t reserved[3];
} drydock_call_info;

/* As drydock_measure_function, for a call that is about to be made: it also checks where the inputs lie, and finds the
 * device. From level 4. */
DRYDOCK_API drydock_status drydock_check_call(const drydock_function *function, const drydock_arg *inputs,
                                              size_t input_count, const drydock_settings *settings,
                                              drydock_output *outputs, size_t output_count, drydock_call_info *info);

/* Queues the function's launches on `stream`, or none if one of them would be refused. `outputs` has a pointer of the
 * right dtype for each output that needs memory, and anything for the others. `workspace` is a pointer of any dtype,
 * or anything if none is needed; it is in use until the launches have run. A pointer made by drydock_buffer has its
 * size checked. The settings take no options. It allocates nothing but the scratch that drydock_launch would. */
DRYDOCK_API drydock_status drydock_call_function(const drydock_function *function, const drydock_arg *inputs,
                                                 size_t input_count, const drydock_arg *outputs, size_t output_count,
                                                 drydock_arg workspace, void *stream, const drydock_settings *settings);

/* ---- Replaying a call as a CUDA or HIP graph ---- */

typedef struct drydock_graph drydock_graph;

/* Checks a call as drydock_call_function would, and records its launches without running them. The graph keeps the
 * addresses, sizes and numbers, so that memory must outlive its replays. It belongs to the context that the call would
 * use. The settings take no allocator, as it owns its scratch, and no streams. It may be made during a capture. */
DRYDOCK_API drydock_status drydock_bind_function(const drydock_function *function, const drydock_arg *inputs,
                                                 size_t input_count, const drydock_arg *outputs, size_t output_count,
                                                 drydock_arg workspace, const drydock_settings *settings,
                                                 drydock_graph **graph);
/* Queues the recorded call on `stream`, for about the host time of one launch. If `stream` is being captured, the
 * launches join that capture, which then does not depend on `graph`. Threads that replay one graph take turns. The
 * bundle must still be open. A replay is refused if the graph's context is gone, or another of its device is current.
 * On HIP, a function with a cooperative kernel is replayed by ordinary launches. */
DRYDOCK_API drydock_status drydock_replay(const drydock_graph *graph, void *stream);
/* Replays that are queued still run, but on HIP they must have finished. It does not use the bundle. Takes NULL. */
DRYDOCK_API void drydock_free_graph(drydock_graph *graph);

/* ---- Models: functions with weights and state. From level 3 ---- */

typedef struct drydock_model drydock_model;       /* what some functions of a bundle share */
typedef struct drydock_weights drydock_weights;   /* a model's weights and constants on one device */
typedef struct drydock_instance drydock_instance; /* weights, with state, a workspace and graphs of its own */

enum { DRYDOCK_WEIGHT = 1, DRYDOCK_CONSTANT = 2, DRYDOCK_STATE = 3, DRYDOCK_FAULT = 4 }; /* a model tensor's role */

typedef struct drydock_model_info {
  const char *name; /* that of its first function */
  size_t tensor_count;
  uint64_t weight_bytes; /* of device memory for the weights and constants, which instances share */
  uint64_t state_bytes;  /* for each instance */
  uint64_t reserved[4];
} drydock_model_info;

typedef struct drydock_model_tensor {
  const char *const *names; /* a tied weight has several */
  size_t name_count;
  drydock_tensor tensor; /* `data` is a null pointer of its dtype */
  uint32_t role;
  uint32_t is_in_state_dict;
  uint64_t is_required; /* the bundle has no value for it, so the weights must. From level 4 */
  uint64_t reserved[2];
} drydock_model_tensor;

DRYDOCK_API size_t drydock_model_count(const drydock_bundle *bundle);
DRYDOCK_API drydock_status drydock_model_at(drydock_bundle *bundle, size_t index, const drydock_model **model);
/* NULL if the function needs no instance. */
DRYDOCK_API const drydock_model *drydock_function_model(const drydock_function *function);
DRYDOCK_API drydock_status drydock_describe_model(const drydock_model *model, drydock_model_info *info);
DRYDOCK_API drydock_status drydock_describe_model_tensor(const drydock_model *model, size_t index,
                                                         drydock_model_tensor *tensor);

typedef struct drydock_named_tensor {
  const char *name;
  drydock_tensor tensor;
} drydock_named_tensor;

enum {                               /* flags for weights */
       DRYDOCK_CONVERT_WEIGHTS = 1,  /* a weight may be of another floating-point dtype, and is converted */
       DRYDOCK_TENSORS_ARE_READY = 2 /* no work is still writing the tensors that are bound */
};

/* `path` is a .safetensors file, the index of a sharded one, or a folder with either; or NULL if the model has no
 * weights. Every weight is checked before any is copied. Device -1 is the current context's, or else device 0. */
DRYDOCK_API drydock_status drydock_load_weights(const drydock_model *model, const char *path, int device,
                                                uint64_t flags, drydock_weights **weights);
/* Names that the model lacks are ignored. A tensor on the device, laid out as at the build, is used where it lies, and
 * must outlive the weights. Any other is copied, from the host too. It first waits for all work on the tensors'
 * devices, and so no stream there may be capturing. DRYDOCK_TENSORS_ARE_READY skips that wait. */
DRYDOCK_API drydock_status drydock_bind_weights(const drydock_model *model, const drydock_named_tensor *tensors,
                                                size_t count, int device, uint64_t flags, drydock_weights **weights);
/* The device that the weights are on, and the address there of a model tensor. That of state has the initial value that
 * came with the weights, and is 0 if none did. From level 4. */
DRYDOCK_API drydock_device drydock_weights_device(const drydock_weights *weights);
DRYDOCK_API drydock_status drydock_weights_address(const drydock_weights *weights, size_t index, uint64_t *address);
/* The memory goes with the last instance that has these weights. Takes NULL. */
DRYDOCK_API void drydock_release_weights(drydock_weights *weights);

/* The bundle must stay open while it has instances or weights. */
DRYDOCK_API drydock_status drydock_create_instance(drydock_weights *weights, drydock_instance **instance);
/* Waits for the instance's calls to finish. Takes NULL. */
DRYDOCK_API void drydock_free_instance(drydock_instance *instance);

/* As drydock_call_function, for any function of the instance's model, or of none; drydock_measure_function gives its
 * results. Calls of one instance run in the order in which they were made, whatever their threads and streams. Sizes
 * that repeat are replayed as a graph, unless DRYDOCK_GRAPHS was 0 when the instance was made. A warm call allocates
 * nothing and never waits. The instance owns its scratch, so the settings' allocator is not used.
 *
 * The call is refused if a tensor is not on the weights' device, or if another context of that device is current. The
 * workspace grows to at most 1.5 times the largest need, and a call that grows it waits for the earlier ones. A call on
 * a stream that is being captured joins that capture, and its workspace then stays until the instance is freed.
 *
 * A replay updates the launches whose addresses or floats have changed, and another alignment gets another graph. A
 * small input that 16 or more launches read is copied instead, into 1 MiB that the instance keeps for that. No graph is
 * used on HIP, for one launch or over 32,768, if the driver refuses it, or if a changed address or float could change a
 * variant or a grid, or reaches a cooperative or clustered launch. */
DRYDOCK_API drydock_status drydock_call_instance(drydock_instance *instance, const drydock_function *function,
                                                 const drydock_arg *inputs, size_t input_count,
                                                 const drydock_arg *outputs, size_t output_count, void *stream,
                                                 const drydock_settings *settings);
/* Queues the return of all state to its initial value. */
DRYDOCK_API drydock_status drydock_reset_instance(drydock_instance *instance, void *stream);
/* These copy the model's `state_bytes` as drydock_copy does, in turn with the instance's calls. The bytes suit any
 * instance of that model from the same bundle. From level 4. */
DRYDOCK_API drydock_status drydock_save_state(drydock_instance *instance, drydock_arg to, void *stream);
DRYDOCK_API drydock_status drydock_restore_state(drydock_instance *instance, drydock_arg from, void *stream);
/* Waits for the instance's calls to finish. A call that meets a bad index fills its results with NaN, or -1. That is
 * then reported once, as DRYDOCK_ERROR_FAULT: from here or, in place of running, from a later call. */
DRYDOCK_API drydock_status drydock_synchronize_instance(drydock_instance *instance);

/* ---- Inspecting kernels, and launching them with your own launcher ---- */

typedef struct drydock_kernel_info {
  const char *name;
  const char *id;
  size_t argument_count;
  size_t variant_count;
  uint32_t index; /* in the bundle. This and the next are from level 4 */
  uint32_t backends;
  uint64_t reserved[3];
} drydock_kernel_info;

enum { /* drydock_argument_info.flags */
       DRYDOCK_CONSTEXPR = 1,
       DRYDOCK_COMPUTED = 2,     /* a caller must pass it: a heuristic set it, or both a default and a config did */
       DRYDOCK_KEYWORD_ONLY = 4, /* in Python */
       DRYDOCK_VARIADIC = 8      /* *args, passed as one tuple */
};

/* Like DRYDOCK_WRITTEN, `is_read_only` errs towards a write. It is 0 for an imported, edited or older kernel. */
typedef struct drydock_argument_info {
  const char *name;
  drydock_arg default_value; /* DRYDOCK_OMITTED if it has none */
  uint64_t flags;
  uint64_t is_read_only; /* of its pointers and descriptors, as the build proved for every variant. From level 4 */
  uint64_t reserved[2];
} drydock_argument_info;

enum { DRYDOCK_COOPERATIVE = 1, DRYDOCK_DEPENDENT_LAUNCH = 2 }; /* drydock_contract.flags */

typedef struct drydock_contract {
  const char *symbol;
  const char *target;
  const char *triton;
  uint32_t threads;    /* the block is (threads, 1, 1) */
  uint32_t shared;     /* dynamic bytes; above 48 KiB raise the function's limit first */
  uint32_t cluster[3]; /* multiplies the grid; unless all 1, also a launch attribute, policy "spread" */
  uint32_t flags;
  uint32_t param_count;
  uint32_t scratch_alignment;
  uint64_t scratch_per_program; /* times the grid's volume, before `cluster` multiplies it */
  uint32_t registers;
  uint32_t spill_bytes;
  uint64_t reserved[4];
} drydock_contract;

enum { /* drydock_param.source */
       DRYDOCK_FROM_ARGUMENT = 1,
       DRYDOCK_FROM_NULL = 2,       /* a null pointer, such as the profiler's scratch */
       DRYDOCK_FROM_SCRATCH = 3,    /* null when scratch_per_program is 0 */
       DRYDOCK_FROM_TENSOR_MAP = 4, /* this and the rest are parts of a descriptor argument */
       DRYDOCK_FROM_BASE = 5,
       DRYDOCK_FROM_SHAPE = 6,
       DRYDOCK_FROM_STRIDE = 7,
       DRYDOCK_FROM_NAN_PADDING = 8,
       DRYDOCK_FROM_TF32_ROUNDING = 9
};

/* One parameter of the binary. Offsets differ by target, so give the driver an array of pointers to the values. */
typedef struct drydock_param {
  const char *name; /* "x", "strides[0]", "source.shape[1]", "global_scratch" */
  const char *type; /* "*fp32", "i32", "tensormap" */
  uint32_t size;
  uint32_t source;
  int32_t argument;   /* the declared argument that it comes from, or -1 */
  uint32_t dimension; /* of a shape or stride */
  uint64_t reserved[2];
} drydock_param;

DRYDOCK_API drydock_status drydock_describe_kernel(const drydock_kernel *kernel, drydock_kernel_info *info);
DRYDOCK_API drydock_status drydock_describe_argument(const drydock_kernel *kernel, size_t index,
                                                     drydock_argument_info *info);
/* Variants are numbered in the order in which they are tried. */
DRYDOCK_API drydock_status drydock_variant_at(const drydock_kernel *kernel, size_t index,
                                              const drydock_variant **variant);
DRYDOCK_API drydock_status drydock_variant_contract(const drydock_variant *variant, drydock_contract *contract);
DRYDOCK_API drydock_status drydock_variant_param(const drydock_variant *variant, size_t index, drydock_param *param);
/* The cubin or hsaco, once its checksum has been checked. */
DRYDOCK_API drydock_status drydock_variant_binary(const drydock_variant *variant, const void **data, size_t *size);
/* Loads it as its launch would, on a device as in drydock_preload. The driver's handles last until the bundle is
 * closed. From level 4. */
DRYDOCK_API drydock_status drydock_load_variant(const drydock_variant *variant, int device, void **module,
                                                void **function);
/* The value that the variant fixes for an argument or an option, such as a tuned block size. */
DRYDOCK_API drydock_status drydock_variant_constant(const drydock_variant *variant, const char *name,
                                                    drydock_arg *value);

#ifdef __cplusplus
}
#endif
#endif
