/* What the handler uses of XLA's FFI, version 0.3, so that building needs no JAX. Later versions only add fields. */
#ifndef DRYDOCK_XLA_ABI_H
#define DRYDOCK_XLA_ABI_H

#include <stddef.h>
#include <stdint.h>

enum { XLA_MAJOR = 0, XLA_MINOR = 3 };
enum { XLA_METADATA = 1 };        /* xla_extension.type */
enum { XLA_COMMAND_BUFFERS = 1 }; /* xla_metadata.traits */
enum { XLA_ARRAY = 1 };           /* an attribute's type */
enum { XLA_U8 = 6 };              /* a dtype */
enum { XLA_INVALID_ARGUMENT = 3, XLA_FAILED_PRECONDITION = 9 };

typedef struct xla_error xla_error;

/* Every struct that may grow starts with this. */
typedef struct {
  size_t size;
  const struct xla_extension *extension;
} xla_head;

typedef struct {
  xla_head head;
  int major, minor;
} xla_version;

typedef struct {
  size_t size;
  xla_version version;
  uint32_t traits;
} xla_metadata;

typedef struct xla_extension {
  size_t size;
  int type;
  const struct xla_extension *next;
  xla_metadata *metadata; /* only for XLA_METADATA */
} xla_extension;

typedef struct {
  xla_head head;
  const char *message;
  int code;
} xla_error_request;

typedef struct {
  xla_head head;
  void *context;
  void *stream;
} xla_stream_request;

typedef struct {
  xla_head head;
  xla_version version;
  const void *internal;
  xla_error *(*create_error)(xla_error_request *);
  void (*unused[3])(void);
  xla_error *(*get_stream)(xla_stream_request *);
} xla_api;

typedef struct {
  xla_head head;
  int dtype;
  void *data;
  int64_t rank;
  const int64_t *shape;
} xla_buffer;

typedef struct {
  xla_head head;
  int64_t count;
  const int *types;
  const xla_buffer *const *items;
} xla_buffers;

typedef struct {
  int dtype;
  size_t count;
  const void *data;
} xla_array;

typedef struct {
  xla_head head;
  int64_t count;
  const int *types;
  const void *names;
  const void *const *values;
} xla_attributes;

typedef struct {
  xla_head head;
  const xla_api *api;
  void *context;
  int stage;
  xla_buffers operands, results;
  xla_attributes attributes;
} xla_frame;

#endif
