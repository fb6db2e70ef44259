/* Calls a declared function for TVM-FFI, with its results and workspace from the environment's allocator. Functions
 * return 0, or raise an error and return -1. */
#include <string.h>

#include "tvm_call.h"

typedef struct {
  const tvm_function *function;
  const tvm_any *args;
  tvm_devices devices;
  drydock_output *results;
  tvm_any *tensors; /* the allocation of each output that has one, then the workspace */
  size_t next_result;
} function_call;

/* Gives "omitted" for any other value. */
static drydock_arg number_of(const tvm_any *value) {
  switch (value->type_index) {
  case TVM_INT: return drydock_int(value->v_int64);
  case TVM_BOOL: return drydock_bool(value->v_int64 != 0);
  case TVM_FLOAT: return drydock_float(value->v_float64);
  default: return drydock_omitted();
  }
}

static int check_fixed(const tvm_function *function, const drydock_function *found, const tvm_any *args) {
  for (size_t index = 0; index < function->checked_count; index++) {
    const tvm_slot *slot = &function->checked[index];
    tvm_span text = tvm_text_of(&args[index]);
    drydock_arg given = args[index].type_index == TVM_NONE ? drydock_none() : number_of(&args[index]);
    if (text.data) given = (drydock_arg){.kind = DRYDOCK_STRING, .as.text = text.data, .size = text.size};
    if (!given.kind) return tvm_refuse(function->name, slot->name, "TypeError", "is no number, string or None.");
    if (tvm_check(drydock_check_fixed(found, slot->name, slot->value, given))) return -1;
  }
  return 0;
}

static int read_input(function_call *call, size_t index, drydock_tensor *storage, drydock_arg *arg) {
  const tvm_any *value = &call->args[index];
  const char *name = call->function->name, *input = call->function->inputs[index].name;
  /* An integer or a bool serves for a float, as in TVM-FFI's own functions. */
  if (call->function->inputs[index].is_float && (value->type_index == TVM_INT || value->type_index == TVM_BOOL)) {
    *arg = drydock_float((double)value->v_int64);
    return 0;
  }
  *arg = number_of(value);
  if (arg->kind) return 0;
  const dl_tensor *tensor = tvm_tensor_of(value);
  if (!tensor) return tvm_raise("TypeError", "%s: argument %s is no tensor, float or integer of 64 bits.", name, input);
  if (tvm_read_tensor(name, input, tensor, storage)) return -1;
  *arg = drydock_tensor_arg(storage);
  tvm_note_tensor(&call->devices, tensor);
  return 0;
}

static int allocate(const function_call *call, dl_dtype dtype, uint64_t rank, int64_t *shape, tvm_any *tensor) {
  tvm_device device = tvm_device_of(&call->devices);
  if (!device.type)
    return tvm_raise("ValueError", "%s takes no tensor, so nothing says where its results go. Declare it with one.",
                     call->function->name);
  dl_tensor prototype = {NULL, device.type, device.id, (int32_t)rank, dtype, shape, NULL, 0};
  if (TVMFFIEnvTensorAlloc(&prototype, &tensor->v_ptr)) return -1;
  tensor->type_index = TVM_TENSOR;
  return 0;
}

static uint64_t address_of(const tvm_any *value) {
  const dl_tensor *tensor = tvm_tensor_of(value);
  return (uintptr_t)tensor->data + tensor->byte_offset;
}

/* The allocated tensor names its device, so the runtime need not ask the driver. */
static int read_allocation(const function_call *call, const tvm_any *tensor, uint64_t bytes, drydock_arg *memory) {
  if (tvm_read_pointer(call->function->name, "from the allocator", tvm_tensor_of(tensor), memory)) return -1;
  memory->size = bytes;
  return 0;
}

/* Whether the result is the whole of its memory, in the order that an allocator gives. */
static bool is_dense(const drydock_output *result) {
  const drydock_tensor *tensor = &result->tensor;
  uint64_t stride = 1;
  for (uint64_t axis = tensor->rank; axis--; stride *= (uint64_t)tensor->shape[axis]) {
    if ((uint64_t)tensor->strides[axis] != stride) return false;
  }
  return !result->offset && result->bytes == stride * (tvm_dl_dtype(tensor->data.type).bits / 8u);
}

static int allocate_output(function_call *call, size_t index, drydock_arg *memory) {
  drydock_output *result = &call->results[index];
  *memory = drydock_none();
  if (result->within_input >= 0 && call->args[result->within_input].type_index != TVM_TENSOR)
    return tvm_raise("TypeError", "%s returns a view of %s, which must keep it alive. Pass a Tensor, not a DLTensor *.",
                     call->function->name, call->function->inputs[result->within_input].name);
  if (result->within_output != (int32_t)index) return 0;
  dl_dtype dtype = tvm_dl_dtype(result->tensor.data.type);
  if (!dtype.bits) return tvm_raise("TypeError", "%s returns a dtype that DLPack lacks.", call->function->name);
  int64_t elements = (int64_t)(result->bytes / (dtype.bits / 8u) + !!(result->bytes % (dtype.bits / 8u)));
  tvm_any *tensor = &call->tensors[index];
  if (is_dense(result) ? allocate(call, dtype, result->tensor.rank, result->tensor.shape, tensor)
                       : allocate(call, dtype, 1, &elements, tensor))
    return -1;
  return read_allocation(call, tensor, result->bytes, memory);
}

/* Not every allocator aligns as much as the workspace needs. */
static int allocate_workspace(function_call *call, uint64_t bytes, drydock_arg *memory) {
  enum { SLACK = DRYDOCK_WORKSPACE_ALIGNMENT - 1 };
  *memory = drydock_none();
  if (!bytes) return 0;
  tvm_any *tensor = &call->tensors[call->function->output_count];
  int64_t size = bytes < INT64_MAX - SLACK ? (int64_t)bytes + SLACK : INT64_MAX;
  if (allocate(call, tvm_dl_dtype(DRYDOCK_U8), 1, &size, tensor) || read_allocation(call, tensor, bytes, memory))
    return -1;
  memory->as.u = (memory->as.u + SLACK) & ~(uint64_t)SLACK;
  return 0;
}

static int write_output(const function_call *call, size_t index, tvm_any *value) {
  drydock_output *result = &call->results[index];
  drydock_tensor *tensor = &result->tensor;
  if (tensor->data.kind != DRYDOCK_POINTER) return tvm_write_value(&tensor->data, value);
  const tvm_any *owner =
      result->within_input >= 0 ? &call->args[result->within_input] : &call->tensors[result->within_output];
  if (result->within_output == (int32_t)index && is_dense(result)) {
    *value = *owner;
    return TVMFFIObjectIncRef(owner->v_ptr);
  }
  dl_tensor view = *tvm_tensor_of(owner);
  view.data = (void *)(uintptr_t)(address_of(owner) + result->offset); /* torch takes no byte_offset */
  view.byte_offset = 0;
  view.ndim = (int32_t)tensor->rank;
  view.dtype = tvm_dl_dtype(tensor->data.type);
  view.shape = tensor->shape;
  view.strides = tensor->strides;
  if (TVMFFITensorCreateUnsafeView(owner->v_ptr, &view, &value->v_ptr)) return -1;
  value->type_index = TVM_TENSOR;
  return 0;
}

static int write_tree(function_call *call, const tvm_tree_spec *tree, tvm_any *value) {
  if (tree->kind == TVM_OUTPUT) return write_output(call, call->next_result++, value);
  if (tree->kind == TVM_CONSTANT) return tvm_write_value(&tree->value, value);
  tvm_any items[tree->count + 1];
  memset(items, 0, sizeof items);
  int failed = 0;
  for (size_t index = 0; !failed && index < tree->count; index++)
    failed = write_tree(call, &tree->items[index], &items[index]);
  if (!failed) failed = tvm_gather(tree->kind == TVM_MAPPING ? "ffi.Map" : "ffi.Array", items, tree->count, value);
  tvm_release(items, tree->count);
  return failed;
}

int tvm_call_in(drydock_instance *instance, const tvm_function *function, const tvm_any *args, int32_t count,
                tvm_any *result) {
  size_t input_count = function->input_count, output_count = function->output_count;
  if (count < 0 || (size_t)count != input_count + function->checked_count)
    return tvm_raise("TypeError", "%s takes (%s), but %d arguments were given. Any others have their defaults.",
                     function->name, function->signature, count);
  drydock_tensor layouts[input_count + 1];
  drydock_arg inputs[input_count + 1], memories[output_count + 1];
  drydock_output results[output_count + 1];
  tvm_any tensors[output_count + 1], made = {.type_index = TVM_NONE};
  memset(tensors, 0, sizeof tensors);
  function_call call = {function, args, {NULL, NULL}, results, tensors, 0};
  inputs[0] = drydock_none();
  for (size_t index = 0; index < input_count; index++) {
    if (read_input(&call, index, &layouts[index], &inputs[index])) return -1;
  }
  const drydock_function *found;
  uint64_t workspace_bytes;
  if (tvm_check(function->find(function->index, &found)) || check_fixed(function, found, args + input_count) ||
      tvm_check(drydock_measure_function(found, inputs, input_count, NULL, results, output_count, &workspace_bytes)))
    return -1;
  int failed = 0;
  for (size_t index = 0; !failed && index < output_count; index++)
    failed = allocate_output(&call, index, &memories[index]);
  /* The launches come last, so that a call that fails has changed nothing. */
  failed = failed || allocate_workspace(&call, instance ? 0 : workspace_bytes, &memories[output_count]) ||
           write_tree(&call, &function->result, &made);
  if (!failed) {
    void *stream = tvm_stream_of(&call.devices);
    failed = -tvm_check(
        instance ? drydock_call_instance(instance, found, inputs, input_count, memories, output_count, stream, NULL)
                 : drydock_call_function(found, inputs, input_count, memories, output_count, memories[output_count],
                                         stream, NULL));
  }
  tvm_release(tensors, output_count + 1);
  if (failed) tvm_release(&made, 1);
  else *result = made;
  return -failed;
}

int tvm_call_function(const tvm_function *function, const tvm_any *args, int32_t count, tvm_any *result) {
  return tvm_call_in(NULL, function, args, count, result);
}
