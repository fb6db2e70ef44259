/* CRC-32 as zlib computes it, eight bytes a step. */
#include "bundle.h"

#include <string.h>

static uint32_t crc_tables[8][256];
static pthread_once_t crc_tables_once = PTHREAD_ONCE_INIT;

static void fill_crc_tables(void) {
  for (uint32_t byte = 0; byte < 256; byte++) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; bit++) crc = (crc >> 1) ^ (crc & 1 ? 0xEDB88320u : 0);
    crc_tables[0][byte] = crc;
  }
  for (int table = 1; table < 8; table++) {
    for (int byte = 0; byte < 256; byte++) {
      uint32_t previous = crc_tables[table - 1][byte];
      crc_tables[table][byte] = (previous >> 8) ^ crc_tables[0][previous & 0xFF];
    }
  }
}

uint32_t dd_checksum(const void *data, size_t size) {
  pthread_once(&crc_tables_once, fill_crc_tables);
  const unsigned char *bytes = data;
  uint32_t crc = 0xFFFFFFFFu;
  for (; size >= 8; bytes += 8, size -= 8) {
    uint64_t word;
    memcpy(&word, bytes, 8);
    word ^= crc;
    crc = 0;
#pragma GCC unroll 8
    for (int byte = 0; byte < 8; byte++) crc ^= crc_tables[7 - byte][(word >> (8 * byte)) & 0xFF];
  }
  for (; size; bytes++, size--) crc = (crc >> 8) ^ crc_tables[0][(crc ^ *bytes) & 0xFF];
  return ~crc;
}
