/* A function, and one call of it: matched to a plan and a region, given memory, and launched step by step. */
#ifndef DD_FUNCTION_H
#define DD_FUNCTION_H

#include "call.h"
#include "plan_format.h"

enum { DD_REMEMBERED_CHOICES = 1024 };

struct drydock_function {
  drydock_kernel face; /* has no variants, and an argument for each memory, so that pointers are placed as a kernel's */
  dd_table tables[DD_FUNCTION_TABLE_COUNT];
  uint32_t counts[DD_FUNCTION_TABLE_COUNT];
  const dd_head *head;
  const uint32_t *callee_names;
  const dd_plan *plans;
  const dd_dimension *dimensions;
  const dd_port *ports;
  const dd_region *regions;
  const dd_bound *bounds;
  const dd_operation *operations;
  const dd_plan_launch *launches;
  const dd_operand *operands;
  const drydock_kernel **callees;
  uint32_t most_registers; /* at least 1 */
  bool has_one_target;
  _Atomic uint64_t *choices;
};

typedef struct {
  const drydock_function *function;
  const drydock_arg *inputs;
  drydock_settings settings; /* as each launch takes them */
  int64_t *registers;        /* most_registers of them */
  drydock_arg *memories;     /* one for each of the face's arguments */
  dd_place place;
  const dd_plan *plan;
  const dd_region *region;
} dd_function_call;

/* Declares `call`, with its storage on the stack. `function` must not be NULL. */
#define DD_FUNCTION_CALL(call, function)                              \
  int64_t call##_registers[(function)->most_registers];               \
  drydock_arg call##_memories[(function)->face.counts[DD_ARGUMENTS]]; \
  dd_function_call call = {.function = (function), .registers = call##_registers, .memories = call##_memories}

/* function_validate.c */
DD_PRIVATE const char *dd_validate_function(drydock_function *function, uint32_t *item_counts);

/* arithmetic.c */
typedef enum { DD_COMPUTED, DD_UNMET, DD_OVERFLOWS, DD_DIVIDES_BY_ZERO } dd_outcome;
/* Operation i writes registers[first_register + i]. */
DD_PRIVATE dd_outcome dd_compute(const dd_operation *operations, uint32_t count, int64_t *registers,
                                 uint32_t first_register);

/* function_inputs.c */
DD_PRIVATE drydock_status dd_read_inputs(dd_function_call *call, const drydock_arg *inputs, size_t input_count,
                                         size_t output_count, const drydock_settings *settings);
/* Finds the device that the first `count` memories are on. */
DD_PRIVATE drydock_status dd_place_memories(dd_function_call *call, size_t count);
/* Sets the plan and the region, and fills the registers. */
DD_PRIVATE drydock_status dd_find_region(dd_function_call *call);

/* function_call.c */
DD_PRIVATE void dd_measure_output(const dd_function_call *call, size_t index, drydock_output *output);
/* Checks a whole call, and sets its place, plan and region. */
DD_PRIVATE drydock_status dd_check_call(dd_function_call *call, const drydock_arg *inputs, size_t input_count,
                                        const drydock_arg *outputs, size_t output_count, drydock_arg workspace,
                                        const drydock_settings *settings);
DD_PRIVATE drydock_status dd_null_function(void);
/* The call comes after the work queued on `joined` streams, and their later work after it. */
DD_PRIVATE drydock_status dd_call_function(const drydock_function *function, const drydock_arg *inputs,
                                           size_t input_count, const drydock_arg *outputs, size_t output_count,
                                           drydock_arg workspace, void *stream, const drydock_settings *settings,
                                           void *const *joined, size_t joined_count);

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

/* steps.c. Both need the call's context to be current. */
typedef struct {
  const dd_plan_launch *launch;
  const dd_module *module;
  bool is_direct;
} dd_due;

/* Chooses, checks and loads every launch, so that none is queued if one would be refused. `due` has room for all. */
DD_PRIVATE drydock_status dd_prepare_steps(const dd_function_call *call, const dd_context *context, dd_due *due,
                                           uint32_t *count);
DD_PRIVATE drydock_status dd_queue_steps(const dd_function_call *call, const dd_due *due, uint32_t count, void *stream);

#endif
