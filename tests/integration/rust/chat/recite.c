/* Preloaded, this does the work of recite.py's kernel at each launch, and writes the tokens that it got to a file. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "recording.h"

static void recite(const char *line) {
  uint64_t parameters[5] = {0};
  line = strrchr(line, '[');
  for (int at = 0; at < 5; at++) {
    unsigned char *byte = (unsigned char *)&parameters[at];
    for (line += 2; *line != '"'; line += 2) sscanf(line, "%2hhx", byte++);
    line++;
  }
  const int64_t *ids = (int64_t *)parameters[0], *positions = (int64_t *)parameters[1];
  uint64_t count = parameters[4];
  *(int64_t *)parameters[3] = (int64_t)((float *)parameters[2])[positions[count - 1]];

  FILE *heard = fopen(getenv("HEARD"), "a");
  for (uint64_t at = 0; at < count; at++) fprintf(heard, "%ld %ld\n", positions[at], ids[at]);
  fclose(heard);
}

__attribute__((constructor)) static void start(void) {
  if (recording_expose_memory()) abort();
  recording_on_launch(recite);
}
