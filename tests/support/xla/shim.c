/* Lets XLA's CPU backend call the handler as a GPU's would: with a stream, and with buffers in the recording driver's
 * memory. It is built with JAX's own header, and so also holds the handler's copy of that ABI. */
#include <cuda.h>
#include <stdlib.h>
#include <string.h>

#include "xla/ffi/api/c_api.h"

XLA_FFI_Handler *initialize[2], *execute[2];
uint32_t traits[2];

static XLA_FFI_Error *get_stream(XLA_FFI_Stream_Get_Args *args) {
  if (args->struct_size < XLA_FFI_Stream_Get_Args_STRUCT_SIZE) abort();
  args->stream = (void *)0x5000;
  return NULL;
}

static size_t bytes_of(const XLA_FFI_Buffer *buffer) {
  static const char sizes[] = {[XLA_FFI_DataType_U8] = 1,
                               [XLA_FFI_DataType_S32] = 4,
                               [XLA_FFI_DataType_F32] = 4,
                               [XLA_FFI_DataType_S64] = 8,
                               [XLA_FFI_DataType_TOKEN] = 0};
  size_t bytes = (size_t)sizes[buffer->dtype];
  for (int64_t axis = 0; axis < buffer->rank; axis++) bytes *= (size_t)buffer->dims[axis];
  return bytes;
}

/* Each buffer is aligned to only 16 bytes, and is never freed, since that would count as a wait. */
static XLA_FFI_Error *call(XLA_FFI_CallFrame *given, int which) {
  if (given->extension_start) {
    XLA_FFI_Error *error = execute[which](given);
    traits[which] = ((XLA_FFI_Metadata_Extension *)given->extension_start)->metadata->traits;
    return error;
  }
  CUcontext context;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) abort();
  XLA_FFI_Api api = *given->api;
  XLA_FFI_CallFrame frame = *given;
  int64_t inputs = frame.args.size, count = inputs + frame.rets.size;
  XLA_FFI_Buffer buffers[count + 1];
  void *listed[count + 1], *hosts[count + 1];
  for (int64_t index = 0; index < count; index++) {
    buffers[index] = *(XLA_FFI_Buffer *)(index < inputs ? frame.args.args[index] : frame.rets.rets[index - inputs]);
    listed[index] = &buffers[index];
    hosts[index] = buffers[index].data;
    CUdeviceptr address;
    size_t bytes = bytes_of(&buffers[index]);
    if (cuMemAlloc(&address, bytes + 16)) abort();
    buffers[index].data = (char *)address + 16;
    if (index < inputs && bytes) memcpy(buffers[index].data, hosts[index], bytes);
    for (int64_t earlier = 0; bytes && earlier < index; earlier++)
      if (hosts[earlier] == hosts[index]) buffers[index].data = buffers[earlier].data;
  }
  api.XLA_FFI_Stream_Get = get_stream;
  frame.api = &api;
  frame.args.args = listed;
  frame.rets.rets = listed + inputs;
  XLA_FFI_Error *error = initialize[which](&frame);
  if (!error) error = execute[which](&frame);
  for (int64_t index = 0; index < count; index++) /* inputs too, so that a write that was not declared shows */
    if (bytes_of(&buffers[index])) memcpy(hosts[index], buffers[index].data, bytes_of(&buffers[index]));
  return error;
}

XLA_FFI_Error *direct(XLA_FFI_CallFrame *frame) { return call(frame, 0); }
XLA_FFI_Error *capturable(XLA_FFI_CallFrame *frame) { return call(frame, 1); }
