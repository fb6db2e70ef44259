/* A function, and one call of it: matched to a plan and a region, given memory, and launched step by step. */
#ifndef DD_FUNCTION_H
#define DD_FUNCTION_H

#include "../launch/launch.h"
#include "../model/model.h"
#include "plan_format.h"

struct drydock_function {
  /* The signature is a kernel with no variants, and an argument for each memory. So the code that checks a kernel's
   * pointers and finds their device serves a function too. */
  drydock_kernel signature;
  dd_table tables[DD_FUNCTION_TABLE_COUNT];
  uint32_t counts[DD_FUNCTION_TABLE_COUNT];
  const dd_head *head;
  const uint32_t *callee_names;
  const dd_plan *plans;
  const dd_dimension *dimensions;
  const dd_io_spec *io_specs;
  const dd_region *regions;
  const dd_bound *bounds;
  const dd_operation *operations;
  const dd_plan_launch *launches;
  const dd_operand *operands;
  const uint32_t *checks;
  const uint32_t *model_position;
  const drydock_model *model; /* NULL unless it needs an instance */
  const drydock_kernel **callees;
  uint32_t max_registers; /* at least 1 */
  uint32_t max_launches;  /* in one region. With a model, they may be too many for the stack */
  uint32_t memory_count;  /* 1 more than the highest that an operand names */
  uint32_t max_divisor;   /* that a guard of any callee has */
  bool has_one_target, replaces_operators;
  dd_choice_cache choices; /* of the steps that have several configs */
};

typedef struct {
  const drydock_function *function;
  const drydock_arg *inputs;
  const drydock_settings *given; /* the caller's settings, never NULL */
  drydock_settings settings;     /* as each launch takes them */
  int64_t *registers;            /* most_registers of them */
  drydock_arg *memories;         /* one for each of the signature's arguments */
  const drydock_arg *tensors;    /* one for each of the model's tensors. Only its device address is read */
  dd_device_context gpu;
  const dd_plan *plan;
  const dd_region *region;
} dd_function_call;

/* Declares `call`, with its storage on the stack. `function` must not be NULL. */
#define DD_FUNCTION_CALL(call, function)                                   \
  int64_t call##_registers[(function)->max_registers];                     \
  drydock_arg call##_memories[(function)->signature.counts[DD_ARGUMENTS]]; \
  dd_function_call call = {.function = (function), .registers = call##_registers, .memories = call##_memories}

/* function.c */
DD_PRIVATE void dd_free_function(drydock_kernel *signature);
DD_PRIVATE drydock_status dd_null_function(void);

/* function_validate.c */
DD_PRIVATE const char *dd_validate_function(drydock_kernel *signature, const uint32_t *item_counts);

/* arithmetic.c */
typedef enum { DD_EVALUATED, DD_GUARD_FAILS, DD_OVERFLOWS, DD_DIVIDES_BY_ZERO } dd_outcome;
DD_PRIVATE dd_outcome dd_apply(uint32_t opcode, int64_t left, int64_t right, int64_t *result);
/* Operation i writes registers[first_register + i]. DD_ADDRESS reads `memories`, and gives 0 past their count. */
DD_PRIVATE dd_outcome dd_evaluate(const dd_operation *operations, uint32_t count, int64_t *registers,
                                  uint32_t first_register, const drydock_arg *memories, uint32_t memory_count);

/* function_inputs.c */
DD_PRIVATE drydock_status dd_read_inputs(dd_function_call *call, const drydock_arg *inputs, size_t input_count,
                                         size_t output_count, const drydock_settings *settings);
/* Finds the device that the first `count` memories are on. */
DD_PRIVATE drydock_status dd_find_device_of_memories(dd_function_call *call, size_t count);
/* Whether the plan is for the call's device or target. */
DD_PRIVATE bool dd_plan_serves(const dd_function_call *call, const dd_plan *plan, bool by_ptx);
/* Returns the first input whose dtype or rank is not the plan's, or the count of inputs. */
DD_PRIVATE uint32_t dd_first_mismatch(const dd_function_call *call, const dd_plan *plan);
/* Sets the plan and the region, and fills the registers. */
DD_PRIVATE drydock_status dd_find_region(dd_function_call *call);

/* measure.c */
DD_PRIVATE void dd_measure_output(const dd_function_call *call, size_t index, drydock_output *output);

/* shape_rules.c */
/* Marks the registers that the specs' layouts, or numbers, are in. */
DD_PRIVATE void dd_mark_layouts(const dd_io_spec *specs, uint32_t count, bool *needed);
/* Also marks the registers that those already marked are computed from. */
DD_PRIVATE void dd_mark_sources(const drydock_function *function, const dd_plan *plan, dd_run operations, bool *needed);
/* Finds a region whose outputs have the right layouts in all the plan's regions. Gives NULL if there is none. */
DD_PRIVATE drydock_status dd_find_common_rule(const drydock_function *function, const dd_plan *plan,
                                              const dd_region **common);

static inline bool dd_is_rejected(const drydock_function *function, const dd_region *region) {
  return function->signature.strings[region->rejection];
}

/* function_call.c */
/* Checks a whole call, and sets its device context, plan and region. An instance sets `tensors` first, and
 * the workspace afterwards. */
DD_PRIVATE drydock_status dd_check_call(dd_function_call *call, const drydock_arg *inputs, size_t input_count,
                                        const drydock_arg *outputs, size_t output_count, drydock_arg workspace,
                                        const drydock_settings *settings);

/* operands.c */
/* Makes the launch's arguments, unless one is a tuple or a descriptor. */
DD_PRIVATE bool dd_unpack_flat(const dd_function_call *call, const dd_plan_launch *launch, drydock_arg *args);
typedef drydock_status dd_launch_action(void *user, const dd_call *call, drydock_grid grid);
/* Makes the launch's arguments, which last until `action` returns. */
DD_PRIVATE drydock_status dd_with_launch(const dd_function_call *call, const dd_plan_launch *launch,
                                         dd_launch_action *action, void *user);

static inline drydock_grid dd_grid_of(const dd_function_call *call, const dd_plan_launch *launch) {
  const int64_t *registers = call->registers;
  return (drydock_grid){registers[launch->grid[0]], registers[launch->grid[1]], registers[launch->grid[2]]};
}

/* steps.c. All need the call's context to be current. */
typedef struct {
  const dd_plan_launch *launch;
  const dd_module *module;
  bool is_direct;
} dd_prepared_launch;

/* Replaces the address of each pinned memory by the one that kernels use. */
DD_PRIVATE drydock_status dd_use_device_addresses(const dd_function_call *call);
/* Chooses, checks and loads every launch, so that none is queued if one would be refused. `prepared` must have room for
 * all. */
DD_PRIVATE drydock_status dd_prepare_steps(const dd_function_call *call, const dd_context *context,
                                           dd_prepared_launch *prepared, uint32_t *count);
DD_PRIVATE drydock_status dd_queue_steps(const dd_function_call *call, const dd_prepared_launch *prepared,
                                         uint32_t count, void *stream);

#endif
