/* damaged_functions BUNDLE: a change of any byte of a function, with its checksum repaired, gives a result or an error.
 */
#include "seeded.h"

#include <cuda.h>

static unsigned char *bytes;
static drydock_bundle *bundle;
static long outcomes[DRYDOCK_ERROR_MEMORY + 1];

static drydock_status counted(drydock_status status) {
  CHECK(status >= DRYDOCK_OK && status < DRYDOCK_ERROR_MEMORY && (!status || *drydock_last_error()));
  outcomes[status]++;
  dd_error_text();
  return status;
}

/* Each handle is its value. Sums and products wrap, and the other operations need only give something. */
static int on_numbers(void *user, const char *operation, int64_t left, int64_t right, int64_t *result) {
  (void)user;
  uint64_t one = (uint64_t)left, other = (uint64_t)right;
  *result = *operation == '<'   ? left < right
            : *operation == '=' ? left == right
                                : (int64_t)(*operation == '+'   ? one + other
                                            : *operation == '*' ? one * other
                                                                : one);
  return 0;
}

static void describe(const drydock_function *function, const seeded_call *call) {
  drydock_io_info info;
  drydock_tensor outputs[COUNT(call->outputs)];
  counted(drydock_describe_input(function, -1, 0, &info));
  counted(drydock_describe_output(function, -1, 0, &info));
  counted(drydock_measure_symbols(function, call->inputs, call->input_count, NULL, &(drydock_algebra){NULL, on_numbers},
                                  outputs, call->output_count));
}

/* The bundle stays open, so that its kernels are read and loaded once. */
static void use_anew(size_t index, const seeded_call *calls, size_t count) {
  dd_piece *piece = (dd_piece *)(uintptr_t)&bundle->function_index.entries[index].tables;
  piece->checksum = dd_checksum(bytes + bundle->sections[DD_FUNCTIONS].offset + piece->offset, piece->size);
  dd_free_function(atomic_exchange(&bundle->function_index.loaded[index], NULL));
  const drydock_function *function;
  if (counted(drydock_function_at(bundle, index, &function))) return;
  describe(function, calls);
  for (const seeded_call *call = calls; call < calls + count; call++) {
    drydock_output outputs[COUNT(call->outputs)];
    uint64_t workspace;
    counted(drydock_measure_function(function, call->inputs, call->input_count, NULL, outputs, call->output_count,
                                     &workspace));
    counted(make_call(function, call));
  }
}

static void change_each_byte(size_t index) {
  const drydock_function *function;
  seeded_call calls[4];
  CHECK(!drydock_function_at(bundle, index, &function));
  for (size_t made = 0, tries = 0; made < COUNT(calls); made += !make_call(function, &calls[made])) {
    CHECK(tries++ < 100);
    seed_call(function, &calls[made]);
  }
  dd_piece piece = bundle->function_index.entries[index].tables;
  unsigned char *byte = bytes + bundle->sections[DD_FUNCTIONS].offset + piece.offset;
  for (unsigned char *end = byte + piece.size; byte < end; byte++) {
    const unsigned char original = *byte,
                        changes[] = {original ? 0 : 0xFF, (unsigned char)(original + 1), original ^ 0x80};
    for (size_t change = 0; change < COUNT(changes); change++) {
      *byte = changes[change];
      use_anew(index, calls, COUNT(calls));
    }
    *byte = original;
  }
}

/* A bundle of its own each time, since the index is read on opening. */
static void change_the_index(size_t size) {
  const dd_section whole = bundle->sections[DD_FUNCTION_INDEX];
  dd_header *header = (dd_header *)(void *)bytes;
  dd_section *sections = (dd_section *)(void *)(header + 1), *section = sections;
  while (section->offset != whole.offset) section++;
  for (unsigned char *byte = bytes + whole.offset; byte < bytes + whole.offset + whole.size; *byte++ ^= 0x48) {
    *byte ^= 0x48;
    section->checksum = dd_checksum(bytes + whole.offset, whole.size);
    header->sections_checksum = dd_checksum(sections, header->section_count * sizeof *sections);
    header->checksum = dd_checksum(header, offsetof(dd_header, checksum));
    drydock_bundle *other;
    const drydock_function *function;
    if (counted(drydock_open_memory(bytes, size, &other))) continue;
    counted(drydock_find_function(other, "chain", &function));
    drydock_close(other);
  }
}

int main(int argc, char **argv) {
  size_t size;
  CUcontext context;
  CHECK(argc == 2 && !cuInit(0) && !cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
  bytes = read_file(argv[1], &size);
  CHECK(!drydock_open_memory(bytes, size, &bundle));
  for (size_t index = 0; index < drydock_function_count(bundle); index++) change_each_byte(index);
  CHECK(outcomes[DRYDOCK_OK] > 1000 && outcomes[DRYDOCK_ERROR_DAMAGED] > 1000 &&
        outcomes[DRYDOCK_ERROR_REFUSED] > 1000);
  change_the_index(size);
  CHECK(outcomes[DRYDOCK_ERROR_NOT_FOUND]);
  drydock_close(bundle);
  free(bytes);
  return 0;
}
