/* Gives TVM-FFI a model's instance, as a map from names to functions that keep it alive. Functions return 0, or raise
 * an error and return -1. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "tvm_call.h"

typedef struct {
  atomic_size_t users;
  const tvm_model *model;
  drydock_weights *weights;
  size_t tensor_count;
  tvm_any tensors[]; /* those that the weights may use where they lie */
} shared_weights;

typedef struct {
  atomic_size_t users;
  shared_weights *shared;
  drydock_instance *instance;
} shared_instance;

typedef struct {
  shared_instance *owner;
  const tvm_function *function; /* null unless it is one of the model's */
} method;

static int no_memory(void) { return tvm_raise("MemoryError", "out of host memory"); }

static void drop_weights(shared_weights *shared) {
  if (atomic_fetch_sub(&shared->users, 1) != 1) return;
  drydock_release_weights(shared->weights);
  tvm_release(shared->tensors, shared->tensor_count);
  free(shared);
}

/* Freeing the instance waits for its calls, so the caller's tensors outlive their last use. */
static void drop_instance(shared_instance *owner) {
  if (atomic_fetch_sub(&owner->users, 1) != 1) return;
  drydock_free_instance(owner->instance);
  drop_weights(owner->shared);
  free(owner);
}

static void drop_method(void *self) {
  drop_instance(((method *)self)->owner);
  free(self);
}

static int make_instance(shared_weights *shared, tvm_any *result);

static int takes_nothing(const char *name, int32_t count) {
  return count ? tvm_raise("TypeError", "%s takes no arguments, but %d were given.", name, count) : 0;
}

static int call_method(void *self, const tvm_any *args, int32_t count, tvm_any *result) {
  const method *called = self;
  return tvm_call_in(called->owner->instance, called->function, args, count, result);
}

/* An instance orders its own work, so the default stream serves callers on any other. */
static int reset(void *self, const tvm_any *args, int32_t count, tvm_any *result) {
  (void)args, (void)result;
  return takes_nothing("reset", count) ? -1
                                       : tvm_check(drydock_reset_instance(((method *)self)->owner->instance, NULL));
}

static int synchronize(void *self, const tvm_any *args, int32_t count, tvm_any *result) {
  (void)args, (void)result;
  return takes_nothing("synchronize", count)
             ? -1
             : tvm_check(drydock_synchronize_instance(((method *)self)->owner->instance));
}

static int new_instance(void *self, const tvm_any *args, int32_t count, tvm_any *result) {
  (void)args;
  return takes_nothing("new_instance", count) ? -1 : make_instance(((method *)self)->owner->shared, result);
}

/* Writes a key and its value. */
static int add_method(method bound, const char *name, tvm_safe_call *call, tvm_any *entry) {
  if (TVMFFIStringFromByteArray(&(tvm_span){name, strlen(name)}, &entry[0])) return -1;
  method *self = malloc(sizeof *self);
  if (!self) return no_memory();
  *self = bound;
  if (TVMFFIFunctionCreate(self, call, drop_method, &entry[1].v_ptr)) {
    free(self);
    return -1;
  }
  atomic_fetch_add(&bound.owner->users, 1);
  entry[1].type_index = TVM_FUNCTION;
  return 0;
}

static int gather_methods(shared_instance *owner, tvm_any *result) {
  const tvm_model *model = owner->shared->model;
  size_t count = 2 * (3 + model->function_count);
  tvm_any *entries = calloc(count, sizeof *entries);
  if (!entries) return no_memory();
  method own = {owner, NULL};
  int failed = add_method(own, "reset", reset, entries) || add_method(own, "synchronize", synchronize, entries + 2) ||
               add_method(own, "new_instance", new_instance, entries + 4);
  for (size_t index = 0; !failed && index < model->function_count; index++) {
    const tvm_function *function = model->functions[index];
    failed = add_method((method){owner, function}, function->name, call_method, entries + 6 + 2 * index);
  }
  failed = failed || tvm_gather("ffi.Map", entries, count, result);
  tvm_release(entries, count);
  free(entries);
  return -failed;
}

static int make_instance(shared_weights *shared, tvm_any *result) {
  shared_instance *owner = calloc(1, sizeof *owner);
  if (!owner) return no_memory();
  atomic_init(&owner->users, 1);
  atomic_fetch_add(&shared->users, 1);
  owner->shared = shared;
  int failed = tvm_check(drydock_create_instance(shared->weights, &owner->instance)) || gather_methods(owner, result);
  drop_instance(owner);
  return -failed;
}

typedef struct {
  const drydock_model *model;
  int device;
  uint64_t flags;
} loading;

static bool is_wanted(const drydock_model *model, const char *name) {
  drydock_model_info info;
  drydock_model_tensor tensor;
  if (drydock_describe_model(model, &info)) return true;
  for (size_t index = 0; index < info.tensor_count && !drydock_describe_model_tensor(model, index, &tensor); index++) {
    for (size_t at = 0; tensor.is_in_state_dict && at < tensor.name_count; at++) {
      if (!strcmp(tensor.names[at], name)) return true;
    }
  }
  return false;
}

/* `entries` are keys and values in turn. A state_dict may hold anything under a name that the model lacks. */
static int bind_entries(shared_weights *shared, loading how, const tvm_any *entries, size_t count,
                        drydock_named_tensor *named) {
  const char *callee = shared->model->name;
  size_t given = 0;
  for (const tvm_any *entry = entries; entry < entries + 2 * count; entry += 2) {
    const char *name = named[given].name = tvm_text_of(entry).data; /* any string ends with a null */
    if (!name) return tvm_refuse(callee, "weights", "TypeError", "has a key that is no string.");
    const dl_tensor *tensor = tvm_tensor_of(&entry[1]);
    if (entry[1].type_index != TVM_TENSOR ? tvm_refuse(callee, name, "TypeError", "is no tensor.")
                                          : tvm_read_tensor(callee, name, tensor, &named[given].tensor)) {
      if (is_wanted(how.model, name)) return -1;
      continue;
    }
    given++;
    if (tensor->device_type == DL_CPU) continue;
    if (how.device < 0 && (tensor->device_type == DL_CUDA || tensor->device_type == DL_ROCM))
      how.device = tensor->device_id;
    TVMFFIObjectIncRef(entry[1].v_ptr);
    shared->tensors[shared->tensor_count++] = entry[1];
  }
  return tvm_check(drydock_bind_weights(how.model, named, given, how.device, how.flags, &shared->weights));
}

static int read_entries(tvm_any map, size_t count, tvm_any *entries) {
  enum { KEY, VALUE, NEXT }; /* the commands of TVM-FFI's iterator */
  tvm_any iterator = {.type_index = TVM_NONE};
  const char *maker = map.type_index == TVM_MAP ? "ffi.MapForwardIterFunctor" : "ffi.DictForwardIterFunctor";
  int failed = tvm_gather(maker, &map, 1, &iterator);
  for (size_t index = 0; !failed && index < count; index++) {
    for (int command = KEY; !failed && command <= NEXT; command++) {
      tvm_any has_more = {.type_index = TVM_NONE}, *found = command == NEXT ? &has_more : &entries[2 * index + command];
      failed = TVMFFIFunctionCall(iterator.v_ptr, &(tvm_any){.type_index = TVM_INT, .v_int64 = command}, 1, found);
    }
  }
  tvm_release(&iterator, 1);
  return failed;
}

static int bind_map(shared_weights *shared, loading how, tvm_any map, size_t count) {
  tvm_any *entries = calloc(2 * count + 1, sizeof *entries);
  drydock_named_tensor *named = calloc(count + 1, sizeof *named);
  int failed = entries && named ? read_entries(map, count, entries) || bind_entries(shared, how, entries, count, named)
                                : no_memory();
  if (entries) tvm_release(entries, 2 * count);
  free(entries);
  free(named);
  return failed;
}

static bool read_options(const tvm_any *args, int32_t count, loading *how) {
  if (count > 1 && args[1].type_index != TVM_NONE) {
    if (args[1].type_index != TVM_INT || args[1].v_int64 < -1 || args[1].v_int64 > INT32_MAX) return false;
    how->device = (int)args[1].v_int64;
  }
  if (count > 2 && args[2].v_int64) how->flags = DRYDOCK_CONVERT_WEIGHTS;
  return count < 3 || (count == 3 && args[2].type_index == TVM_BOOL);
}

int tvm_load_model(const tvm_model *model, const tvm_any *args, int32_t count, tvm_any *result) {
  tvm_any source = count > 0 ? args[0] : (tvm_any){.type_index = TVM_NONE}, size = {.type_index = TVM_NONE};
  tvm_span path = tvm_text_of(&source);
  bool is_map = source.type_index == TVM_MAP || source.type_index == TVM_DICT;
  bool is_path = path.data && strlen(path.data) == path.size;
  loading how = {NULL, -1, 0};
  if (!(is_map || is_path || source.type_index == TVM_NONE) || !read_options(args, count, &how))
    return tvm_raise("TypeError",
                     "%s takes (weights, device, convert): a path as a string or a map from names to tensors, then "
                     "optionally a device's number and a bool.",
                     model->name);
  const drydock_function *function;
  if (tvm_check(model->functions[0]->find(model->functions[0]->index, &function))) return -1;
  how.model = drydock_function_model(function);
  if (is_map && tvm_gather(source.type_index == TVM_MAP ? "ffi.MapSize" : "ffi.DictSize", &source, 1, &size)) return -1;
  shared_weights *shared = calloc(1, sizeof *shared + (size_t)size.v_int64 * sizeof *shared->tensors);
  if (!shared) return no_memory();
  atomic_init(&shared->users, 1);
  shared->model = model;
  int failed = is_map ? bind_map(shared, how, source, (size_t)size.v_int64)
                      : tvm_check(drydock_load_weights(how.model, path.data, how.device, how.flags, &shared->weights));
  failed = failed || make_instance(shared, result);
  drop_weights(shared);
  return -failed;
}

int tvm_needs_instance(const tvm_function *function, const tvm_any *args, int32_t count, tvm_any *result) {
  (void)args, (void)count, (void)result;
  return tvm_raise("TypeError", "%s has weights or state. Call it as module.%s(weights)[\"%s\"](%s).", function->name,
                   function->loader, function->name, function->signature);
}
