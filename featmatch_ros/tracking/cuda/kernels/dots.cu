// tracking/cpu/dots.py. A block takes a patch. The macros EMITTER_* are its tuning.
#include "picture.cuh"

// `looks` is [patches, 2]: each one's dots, and the sum of its grey levels.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    count_dots(const u8* pixels, int width, int height, int step, int side, int* looks) {
  __shared__ u8 raw[EMITTER_PATCH_SIDE][EMITTER_PATCH_SIDE], smooth[EMITTER_PATCH_SIDE][EMITTER_PATCH_SIDE];
  const int top = (2 * (blockIdx.x / DOT_COLUMNS) + 1) * height / (2 * DOT_ROWS) - step * (side / 2);
  const int left = (2 * (blockIdx.x % DOT_COLUMNS) + 1) * width / (2 * DOT_COLUMNS) - step * (side / 2);
  int totals[2] = {};
  FOR_EACH_UNROLLED(i, side * side)
    totals[1] += raw[i / side][i % side] = pixels[(top + i / side * step) * width + left + i % side * step];
  __syncthreads();
  FOR_EACH(i, (side - 2) * (side - 2)) {
    const int y = i / (side - 2), x = i % (side - 2);
    const auto across = [&](int row) { return raw[row][x] + 2 * raw[row][x + 1] + raw[row][x + 2]; };
    smooth[y][x] = (across(y) + 2 * across(y + 1) + across(y + 2) + 8) / 16;
  }
  __syncthreads();
  const int inner = side - 2 - 2 * DOT_RADIUS;
  FOR_EACH(i, inner * inner) {
    const int y = i / inner + DOT_RADIUS, x = i % inner + DOT_RADIUS, own = smooth[y][x];
    if (own < smooth[y][x + DOT_RADIUS] + EMITTER_DOT_HEIGHT ||
        own < smooth[y - DOT_RADIUS][x] + EMITTER_DOT_HEIGHT)
      continue;  // as most do
    bool is_dot = true;
#pragma unroll
    for (int k = 0; k < (2 * DOT_RADIUS + 1) * (2 * DOT_RADIUS + 1); ++k) {
      const int dy = k / (2 * DOT_RADIUS + 1) - DOT_RADIUS, dx = k % (2 * DOT_RADIUS + 1) - DOT_RADIUS;
      const int squared = dy * dy + dx * dx;
      if (squared <= 2) is_dot &= own >= smooth[y + dy][x + dx];
      if (squared > (DOT_RADIUS - 1) * (DOT_RADIUS - 1) && squared <= DOT_RADIUS * DOT_RADIUS)
        is_dot &= own >= smooth[y + dy][x + dx] + EMITTER_DOT_HEIGHT;
    }
    totals[0] += is_dot;
  }
  const int* sums = block_sums(totals);
  if (threadIdx.x < 2) looks[2 * blockIdx.x + threadIdx.x] = sums[threadIdx.x];
}
