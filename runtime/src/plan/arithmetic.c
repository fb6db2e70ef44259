/* Evaluates a plan's arithmetic as Python would, except that an integer over 64 bits is an error. */
#include "function.h"

#include <string.h>

static inline double as_double(int64_t bits) {
  double number;
  memcpy(&number, &bits, sizeof number);
  return number;
}

static inline int64_t as_bits(double number) {
  int64_t bits;
  memcpy(&bits, &number, sizeof bits);
  return bits;
}

static dd_outcome raise_to(int64_t base, int64_t exponent, int64_t *power) {
  if (exponent < 0) return DD_OVERFLOWS; /* Python gives a float, or refuses the shift */
  for (*power = 1; exponent; exponent >>= 1) {
    if (exponent & 1 && __builtin_mul_overflow(*power, base, power)) return DD_OVERFLOWS;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return DD_OVERFLOWS;
  }
  return DD_EVALUATED;
}

static inline dd_outcome floor_divide(int64_t left, int64_t right, bool wants_remainder, int64_t *result) {
  if (!right) return DD_DIVIDES_BY_ZERO;
  if (right == -1) return __builtin_sub_overflow(0, wants_remainder ? 0 : left, result) ? DD_OVERFLOWS : DD_EVALUATED;
  int64_t quotient = left / right, remainder = left % right;
  if (remainder && (remainder < 0) != (right < 0)) quotient--, remainder += right;
  *result = wants_remainder ? remainder : quotient;
  return DD_EVALUATED;
}

static inline dd_outcome apply(uint32_t opcode, int64_t left, int64_t right, int64_t *result) {
  switch (opcode) {
  case DD_ADD: return __builtin_add_overflow(left, right, result) ? DD_OVERFLOWS : DD_EVALUATED;
  case DD_MULTIPLY: return __builtin_mul_overflow(left, right, result) ? DD_OVERFLOWS : DD_EVALUATED;
  case DD_FLOOR_DIVIDE:
  case DD_MODULO: return floor_divide(left, right, opcode == DD_MODULO, result);
  case DD_POWER: return raise_to(left, right, result);
  case DD_MINIMUM: *result = left < right ? left : right; break;
  case DD_MAXIMUM: *result = left > right ? left : right; break;
  case DD_LESS: *result = left < right; break;
  case DD_EQUAL: *result = left == right; break;
  case DD_AND: *result = left & right; break;
  case DD_OR: *result = left | right; break;
  case DD_XOR: *result = left ^ right; break;
  case DD_TO_FLOAT: *result = as_bits((double)left); break;
  case DD_FLOAT_ADD: *result = as_bits(as_double(left) + as_double(right)); break;
  case DD_FLOAT_MULTIPLY: *result = as_bits(as_double(left) * as_double(right)); break;
  case DD_FLOAT_DIVIDE:
    if (!((uint64_t)right << 1)) return DD_DIVIDES_BY_ZERO;
    *result = as_bits(as_double(left) / as_double(right));
    break;
  default: *result = left; return left ? DD_EVALUATED : DD_GUARD_FAILS;
  }
  return DD_EVALUATED;
}

dd_outcome dd_apply(uint32_t opcode, int64_t left, int64_t right, int64_t *result) {
  const dd_operation operation = {opcode, 0, 1, 0};
  int64_t registers[] = {left, right, 0};
  dd_outcome outcome = dd_evaluate(&operation, 1, registers, 2, NULL, 0);
  *result = registers[2];
  return outcome;
}

dd_outcome dd_evaluate(const dd_operation *operations, uint32_t count, int64_t *registers, uint32_t first_register,
                       const drydock_arg *memories, uint32_t memory_count) {
  int64_t *result = registers + first_register;
  for (const dd_operation *operation = operations; operation < operations + count; operation++, result++) {
    if (operation->opcode == DD_CONSTANT) {
      *result = operation->constant;
      continue;
    }
    if (operation->opcode == DD_ADDRESS) {
      uint64_t index = (uint64_t)registers[operation->left];
      *result = index < memory_count && memories[index].kind == DRYDOCK_POINTER ? (int64_t)memories[index].as.u : 0;
      continue;
    }
    dd_outcome outcome = apply(operation->opcode, registers[operation->left], registers[operation->right], result);
    if (outcome) return outcome;
  }
  return DD_EVALUATED;
}
