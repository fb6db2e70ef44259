/* What a driver learns from a module's image. This shares no code with drydock.binary, which it is used to check. */
#ifndef IMAGE_H
#define IMAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct image {
  enum { CUBIN, PTX, HSACO } format;
  char *symbol;
  uint32_t *parameter_sizes;
  uint16_t *parameter_offsets; /* of a cubin */
  size_t parameter_count;
  uint32_t required_block[3], required_cluster[3], max_threads; /* 0 where the image does not say */
  uint32_t registers, local_size, static_shared, text_hash;
  int sm;
  char suffix;     /* 'a', 'f' or 0 */
  int toolkit;     /* of a cubin: 128 for CUDA 12.8 */
  int ptx_version; /* 87 for PTX ISA 8.7 */
  char gfx[16];
};

/* Each reads an image with exactly one kernel, or returns false. Call image_free either way.
 * Like the real calls they are given no size, so they trust the image's own offsets. */
bool image_read_cubin(struct image *image, const void *data);
bool image_read_ptx(struct image *image, const char *text);
bool image_read_hsaco(struct image *image, const void *data);
void image_free(struct image *image);

/* For those readers. */

struct section {
  const unsigned char *data;
  uint64_t size;
};

bool elf_is_for(const void *data, unsigned machine);
/* The section named `prefix` followed by `suffix`; its data is NULL if there is none. */
struct section elf_section(const void *data, const char *prefix, const char *suffix);
uint64_t little_endian(const unsigned char *bytes, int count);
uint32_t crc32_of(const void *data, size_t size);
bool image_set_parameter(struct image *image, size_t ordinal, uint32_t size);

#endif
