/* Runs the MLP block of mlp.py from C, for any number of tokens.
 *
 *   drydock build examples/mlp/mlp.py -o llama.dock
 *   drydock export llama.dock --to c -o kernels
 *   cc -I kernels examples/mlp/main.c kernels/llama.c kernels/drydock_runtime.c -o mlp
 *   python examples/mlp/check.py ./mlp
 *
 * `mlp INPUT OUTPUT` reads fp16 numbers: the weights norm, gate, up and down, then a row for each token. */
#include "../c/gpu.h"
#include "llama.h"

enum { HIDDEN = 512, INNER = 1408, ROW_BYTES = HIDDEN * sizeof(drydock_fp16), WEIGHT_ROWS = 1 + 3 * INNER };

static void *read_rows(const char *path, long *rows) {
  FILE *file = fopen(path, "rb");
  long size = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
  *rows = size / ROW_BYTES;
  if (size % ROW_BYTES || *rows <= WEIGHT_ROWS) die(path, "does not hold the weights and at least one token");
  void *data = malloc((size_t)size);
  rewind(file);
  if (!data || fread(data, (size_t)size, 1, file) != 1 || fclose(file)) die(path, "cannot be read");
  return data;
}

int main(int count, char **words) {
  if (count != 3) die("usage", "mlp INPUT OUTPUT");
  long rows;
  void *host = read_rows(words[1], &rows);
  long tokens = rows - WEIGHT_ROWS;
  gpu_start();
  const drydock_fp16 *norm = to_gpu(host, (size_t)rows * ROW_BYTES), *gate = norm + HIDDEN, *up = gate + INNER * HIDDEN,
                     *down = up + INNER * HIDDEN, *x = down + HIDDEN * INNER;

  llama_mlp_inputs inputs = {
      .x = {x, drydock_shape(tokens, HIDDEN)},
      .norm = {norm, drydock_shape(HIDDEN)},
      .gate = {gate, drydock_shape(INNER, HIDDEN)},
      .up = {up, drydock_shape(INNER, HIDDEN)},
      .down = {down, drydock_shape(HIDDEN, INNER)},
  };
  llama_mlp_outputs outputs;
  check(llama_mlp_measure(&inputs, &outputs, NULL));
  outputs.result.memory = gpu_alloc(outputs.result.bytes);
  outputs.workspace.memory = gpu_alloc(outputs.workspace.bytes);
  check(llama_mlp(&inputs, &outputs, NULL, NULL));

  from_gpu(host, outputs.result.data, (size_t)tokens * ROW_BYTES);
  FILE *file = fopen(words[2], "wb");
  if (!file || fwrite(host, (size_t)tokens * ROW_BYTES, 1, file) != 1 || fclose(file))
    die(words[2], "cannot be written");
  free(host);
  return 0;
}
