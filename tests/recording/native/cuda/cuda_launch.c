/* Launches, checked against the device, the function's attributes and what its image requires. */
#include <string.h>

#include "cuda_driver.h"

static uint64_t volume(const unsigned size[3]) { return (uint64_t)size[0] * size[1] * size[2]; }

static bool within(const unsigned size[3], unsigned x, unsigned y, unsigned z) {
  return size[0] && size[1] && size[2] && size[0] <= x && size[1] <= y && size[2] <= z;
}

static CUresult read_attribute(struct launch *launch, const CUlaunchAttribute *attribute) {
  const CUlaunchAttributeValue *value = &attribute->value;
  switch (attribute->id) {
  case CU_LAUNCH_ATTRIBUTE_IGNORE: return CUDA_SUCCESS;
  case CU_LAUNCH_ATTRIBUTE_COOPERATIVE: launch->cooperative = value->cooperative; return CUDA_SUCCESS;
  case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
    launch->pdl = value->programmaticStreamSerializationAllowed;
    return CUDA_SUCCESS;
  case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
    memcpy(launch->cluster, &value->clusterDim, sizeof launch->cluster);
    return within(launch->cluster, 16, 16, 16) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CLUSTER_SIZE;
  case CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
    if (value->clusterSchedulingPolicyPreference > CU_CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING) break;
    launch->cluster_policy = value->clusterSchedulingPolicyPreference;
    return CUDA_SUCCESS;
  default: break;
  }
  return CUDA_ERROR_INVALID_VALUE;
}

static CUresult check_block(const struct launch *launch) {
  const struct image *image = &launch->module->image;
  uint64_t threads = volume(launch->block);
  if (!within(launch->block, 1024, 1024, 64) || threads > 1024) return CUDA_ERROR_INVALID_VALUE;
  if (image->max_threads && threads > image->max_threads) return CUDA_ERROR_INVALID_VALUE;
  if (image->required_block[0] && memcmp(image->required_block, launch->block, sizeof launch->block)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return threads * image->registers > 65536 ? CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES : CUDA_SUCCESS;
}

/* With no attribute, the cluster is the one that the image requires, or a single block. */
static CUresult settle_cluster(struct launch *launch, const struct device *device) {
  const uint32_t *required = launch->module->image.required_cluster;
  bool given = launch->cluster[0];
  for (int i = 0; i < 3; i++) {
    if (!given) launch->cluster[i] = required[i] ? required[i] : 1;
    if (required[i] && launch->cluster[i] != required[i]) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    if (launch->grid[i] % launch->cluster[i]) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  }
  unsigned limit = device->major < 9 ? 1 : launch->module->non_portable && device->major < 12 ? 16 : 8;
  return volume(launch->cluster) > limit ? CUDA_ERROR_INVALID_CLUSTER_SIZE : CUDA_SUCCESS;
}

static CUresult check(struct launch *launch, const struct context *context, CUfunction function,
                      const CUlaunchConfig *config) {
  const struct device *device = &devices[context->device];
  if (!config || (config->numAttrs && !config->attrs)) return CUDA_ERROR_INVALID_VALUE;
  *launch = (struct launch){
      .module = module_of_function(function),
      .grid = {config->gridDimX, config->gridDimY, config->gridDimZ},
      .block = {config->blockDimX, config->blockDimY, config->blockDimZ},
      .shared = config->sharedMemBytes,
      .stream = config->hStream,
  };
  if (!launch->module || launch->module->context != context) return CUDA_ERROR_INVALID_HANDLE;
  TRY(stream_check(launch->stream, context));
  for (unsigned i = 0; i < config->numAttrs; i++) TRY(read_attribute(launch, &config->attrs[i]));
  if (!within(launch->grid, INT32_MAX, 65535, 65535)) return CUDA_ERROR_INVALID_VALUE;
  TRY(check_block(launch));
  if (launch->shared > (unsigned)launch->module->max_dynamic_shared) return CUDA_ERROR_INVALID_VALUE;
  return settle_cluster(launch, device);
}

static uint64_t capacity(const struct launch *launch) {
  const struct module *module = launch->module;
  return resident_blocks(&devices[module->context->device], &module->image, volume(launch->block), launch->shared);
}

/* Only a cubin says where its parameters lie in a packed buffer, which must end where the last one does. */
static CUresult unpack(const struct image *image, void **extra, void **parameters) {
  if (image->format != CUBIN) return CUDA_ERROR_NOT_SUPPORTED;
  char *buffer = NULL;
  size_t *size = NULL, end = 0;
  for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    else if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE) size = extra[1];
    else return CUDA_ERROR_INVALID_VALUE;
  }
  if (!buffer || !size) return CUDA_ERROR_INVALID_VALUE;
  for (size_t i = 0; i < image->parameter_count; i++) {
    parameters[i] = buffer + image->parameter_offsets[i];
    end = image->parameter_offsets[i] + image->parameter_sizes[i];
  }
  return *size == end ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult run(const struct context *context, const CUlaunchConfig *config, CUfunction function, void **parameters,
                    void **extra) {
  struct launch launch;
  TRY(check(&launch, context, function, config));
  void *unpacked[launch.module->image.parameter_count + 1];
  if (extra) TRY(parameters ? CUDA_ERROR_INVALID_VALUE : unpack(&launch.module->image, extra, parameters = unpacked));
  if (launch.cooperative && volume(launch.grid) > capacity(&launch)) return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
  launch.parameters = parameters;
  return graph_queue_launch(&launch);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters, void **extra) {
  ENTER_CONTEXT(READS);
  return run(context, config, function, parameters, extra);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void **parameters,
                        void **extra) {
  ENTER_CONTEXT(READS);
  CUlaunchConfig config = {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream, NULL, 0};
  return run(context, &config, function, parameters, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                   CUstream stream, void **parameters) {
  ENTER_CONTEXT(READS);
  CUlaunchAttribute cooperative = {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
  CUlaunchConfig config = {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream, &cooperative, 1};
  return run(context, &config, function, parameters, NULL);
}

static CUresult check_node(struct launch *launch, const struct context *context, const CUDA_KERNEL_NODE_PARAMS *given) {
  if (!given || given->extra || given->kern) return CUDA_ERROR_INVALID_VALUE;
  CUlaunchConfig config = {given->gridDimX,
                           given->gridDimY,
                           given->gridDimZ,
                           given->blockDimX,
                           given->blockDimY,
                           given->blockDimZ,
                           given->sharedMemBytes,
                           NULL,
                           NULL,
                           0};
  TRY(check(launch, context, given->func, &config));
  launch->parameters = given->kernelParams;
  return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *earlier, size_t count,
                                 const CUDA_KERNEL_NODE_PARAMS *given) {
  ENTER_CONTEXT(WRITES);
  struct launch launch;
  TRY(check_node(&launch, context, given));
  TRY(graph_add_kernel(graph, &launch, (void **)node));
  for (size_t i = 0; i < count; i++) TRY(graph_add_edge(earlier[i], *node, false));
  return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeSetAttribute(CUgraphNode node, CUkernelNodeAttrID id, const CUkernelNodeAttrValue *value) {
  ENTER_CONTEXT(WRITES);
  struct launch *launch = graph_launch_of(node);
  if (!launch || id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) return CUDA_ERROR_INVALID_VALUE;
  TRY(read_attribute(launch, &(CUlaunchAttribute){.id = id, .value = *value}));
  if (launch->cooperative && volume(launch->grid) > capacity(launch)) return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
  return settle_cluster(launch, &devices[context->device]);
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec executable, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS *given) {
  ENTER_CONTEXT(READS);
  struct launch launch;
  TRY(check_node(&launch, context, given));
  return graph_update(executable, node, &launch);
}

CUresult cuOccupancyMaxActiveClusters(int *count, CUfunction function, const CUlaunchConfig *config) {
  ENTER_CONTEXT(READS);
  struct launch launch;
  if (!count) return CUDA_ERROR_INVALID_VALUE;
  TRY(check(&launch, context, function, config));
  *count = (int)(capacity(&launch) / volume(launch.cluster));
  return CUDA_SUCCESS;
}
