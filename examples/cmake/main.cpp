#include <numeric>
#include <vector>

#include "../c/gpu.h"
#include "blas.h"

int main() {
  constexpr int n = 1001, room = 1024, block = 256;
  constexpr size_t bytes = room * sizeof(float);
  std::vector<float> x(room), y(room, 1.0f);
  std::iota(x.begin(), x.end(), 1.0f);
  gpu_start();
  auto *gpu_x = static_cast<float *>(to_gpu(x.data(), bytes)), *gpu_y = static_cast<float *>(to_gpu(y.data(), bytes));

  // The script built two block sizes, so BLOCK is a parameter.
  check(blas_axpy({(n + block - 1) / block, 1, 1}, 0.5, gpu_x, gpu_y, n, block, nullptr, nullptr));

  from_gpu(y.data(), gpu_y, bytes);
  int wrong = 0;
  for (int i = 0; i < room; i++) wrong += y[i] != (i < n ? 0.5f * x[i] + 1 : 1);
  return report(wrong, room);
}
