/* Converts floating-point weights as torch does: to the nearest even value, and by way of fp32. */
#include "transfer.h"

#include <string.h>

enum { CONVERTED_AT_ONCE = 64 }; /* a fixed count lets the compiler use vectors */

typedef union {
  uint16_t halves[CONVERTED_AT_ONCE];
  uint32_t bits[CONVERTED_AT_ONCE];
  float floats[CONVERTED_AT_ONCE];
  double doubles[CONVERTED_AT_ONCE];
} number_block;

typedef union {
  uint32_t bits;
  float value;
} fp32_word;

static inline uint32_t widen_fp16(uint32_t half) {
  uint32_t magnitude = half & 0x7FFF;
  fp32_word subnormal = {.value = (float)(int32_t)magnitude * 0x1p-24f};
  uint32_t normal = (magnitude << 13) + (magnitude >= 0x7C00 ? 0x70000000u : 0x38000000u);
  return (half & 0x8000) << 16 | (magnitude < 0x400 ? subnormal.bits : normal);
}

static inline uint16_t narrow_to_fp16(uint32_t bits) {
  uint32_t magnitude = bits & 0x7FFFFFFF;
  /* Floats near 0.5 are as far apart as fp16's subnormals, so the sum does the rounding. */
  fp32_word subnormal = {.value = (fp32_word){magnitude}.value + 0.5f};
  uint32_t normal = (magnitude - 0x38000000 + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  uint32_t half = magnitude > 0x7F800000    ? 0x7E00
                  : magnitude >= 0x47800000 ? 0x7C00
                  : magnitude < 0x38800000  ? subnormal.bits - 0x3F000000
                                            : normal;
  return (uint16_t)((bits >> 16 & 0x8000) | half);
}

static inline uint16_t narrow_to_bf16(uint32_t bits) {
  return (uint16_t)((bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

#define FOR_EACH_NUMBER(statement) \
  for (int at = 0; at < CONVERTED_AT_ONCE; at++) statement

static void convert_block(number_block *block, drydock_dtype to, drydock_dtype from) {
  number_block wide;
  switch (from) {
  case DRYDOCK_FP16: FOR_EACH_NUMBER(wide.bits[at] = widen_fp16(block->halves[at])); break;
  case DRYDOCK_BF16: FOR_EACH_NUMBER(wide.bits[at] = (uint32_t)block->halves[at] << 16); break;
  case DRYDOCK_FP32: FOR_EACH_NUMBER(wide.bits[at] = block->bits[at]); break;
  default: FOR_EACH_NUMBER(wide.floats[at] = (float)block->doubles[at]);
  }
  switch (to) {
  case DRYDOCK_FP16: FOR_EACH_NUMBER(block->halves[at] = narrow_to_fp16(wide.bits[at])); break;
  case DRYDOCK_BF16: FOR_EACH_NUMBER(block->halves[at] = narrow_to_bf16(wide.bits[at])); break;
  case DRYDOCK_FP32: FOR_EACH_NUMBER(block->bits[at] = wide.bits[at]); break;
  default: FOR_EACH_NUMBER(block->doubles[at] = wide.floats[at]);
  }
}

DD_INLINE void gather_sized(char *to, const char *from, int64_t stride, uint64_t count, int64_t size) {
  for (int64_t at = 0; at < (int64_t)count; at++) memcpy(to + at * size, from + at * stride * size, (size_t)size);
}

static void gather_elements(char *to, const char *from, int64_t stride, uint64_t count, uint32_t size) {
  if (stride == 1) memcpy(to, from, count * size);
  else if (size == 1) gather_sized(to, from, stride, count, 1);
  else if (size == 2) gather_sized(to, from, stride, count, 2);
  else if (size == 4) gather_sized(to, from, stride, count, 4);
  else gather_sized(to, from, stride, count, 8);
}

void dd_convert(char *to, drydock_dtype to_dtype, const char *from, drydock_dtype from_dtype, int64_t from_stride,
                uint64_t count) {
  uint32_t from_size = dd_dtype_size(from_dtype), to_size = dd_dtype_size(to_dtype);
  if (to_dtype == from_dtype) {
    gather_elements(to, from, from_stride, count, from_size);
    return;
  }
  number_block block = {.doubles = {0}};
  for (uint64_t done = 0; done < count; done += CONVERTED_AT_ONCE) {
    uint64_t part = count - done < CONVERTED_AT_ONCE ? count - done : CONVERTED_AT_ONCE;
    gather_elements((char *)&block, from + (int64_t)done * from_stride * from_size, from_stride, part, from_size);
    convert_block(&block, to_dtype, from_dtype);
    memcpy(to + done * to_size, &block, part * to_size);
  }
}
