/* What the image readers share. */
#include "image.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

uint64_t little_endian(const unsigned char *bytes, int count) {
  uint64_t value = 0;
  while (count--) value = value << 8 | bytes[count];
  return value;
}

uint32_t crc32_of(const void *data, size_t size) {
  uint32_t crc = ~0u;
  for (size_t i = 0; i < size; i++) {
    crc ^= ((const unsigned char *)data)[i];
    for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
  }
  return ~crc;
}

bool elf_is_for(const void *data, unsigned machine) {
  const unsigned char *bytes = data;
  return !strncmp(data, ELFMAG, SELFMAG) && bytes[EI_CLASS] == ELFCLASS64 &&
         little_endian(bytes + offsetof(Elf64_Ehdr, e_machine), 2) == machine;
}

struct section elf_section(const void *data, const char *prefix, const char *suffix) {
  const unsigned char *bytes = data;
  Elf64_Ehdr file;
  Elf64_Shdr names, section;
  memcpy(&file, bytes, sizeof file);
  if (file.e_shentsize != sizeof section || file.e_shstrndx >= file.e_shnum) return (struct section){0};
  memcpy(&names, bytes + file.e_shoff + file.e_shstrndx * sizeof names, sizeof names);
  for (size_t i = 0; i < file.e_shnum; i++) {
    memcpy(&section, bytes + file.e_shoff + i * sizeof section, sizeof section);
    if (section.sh_name >= names.sh_size) continue;
    const char *name = (const char *)bytes + names.sh_offset + section.sh_name;
    if (!strncmp(name, prefix, strlen(prefix)) && !strcmp(name + strlen(prefix), suffix)) {
      return (struct section){bytes + section.sh_offset, section.sh_size};
    }
  }
  return (struct section){0};
}

bool image_set_parameter(struct image *image, size_t ordinal, uint32_t size) {
  if (ordinal >= image->parameter_count) {
    uint32_t *sizes = realloc(image->parameter_sizes, (ordinal + 1) * sizeof *sizes);
    if (!sizes) return false;
    while (image->parameter_count <= ordinal) sizes[image->parameter_count++] = 0;
    image->parameter_sizes = sizes;
  }
  image->parameter_sizes[ordinal] = size;
  return size != 0;
}

void image_free(struct image *image) {
  free(image->symbol);
  free(image->parameter_sizes);
  free(image->parameter_offsets);
  *image = (struct image){0};
}
