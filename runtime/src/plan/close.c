/* Closes a bundle. This is in the top folder because it frees what every folder has made of the bundle. */
#include "function.h"

static void close_bundle(drydock_bundle *bundle, bool unload) {
  if (!bundle) return;
  for (uint32_t at = 0; at < bundle->function_index.count; at++) dd_free_function(bundle->function_index.loaded[at]);
  for (uint32_t at = 0; at < bundle->model_index.count; at++) dd_free_model(bundle->model_index.loaded[at]);
  for (uint32_t at = 0; at < bundle->index.count; at++) dd_free_kernel(bundle->index.loaded[at], unload);
  dd_free_bundle(bundle);
}

void drydock_close(drydock_bundle *bundle) { close_bundle(bundle, true); }
void drydock_abandon(drydock_bundle *bundle) { close_bundle(bundle, false); }
