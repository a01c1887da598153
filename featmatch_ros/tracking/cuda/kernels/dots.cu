// tracking/cpu/dots.py. A block takes a patch. The macros EMITTER_* are its tuning.
#include "picture.cuh"

// `looks` is [patches, 2]: each one's dots, and the sum of its grey levels.
extern "C" __global__ void __launch_bounds__(WIDE_THREADS)
    count_dots(const u8* pixels, int width, int height, int step, int side, int* looks) {
  constexpr int SIDE = EMITTER_PATCH_SIDE;  // at most; dividing by a constant is far quicker
  __shared__ u8 raw[SIDE][SIDE], smooth[SIDE][SIDE];
  __shared__ int totals[2];
  const int top = (2 * (blockIdx.x / DOT_COLUMNS) + 1) * height / (2 * DOT_ROWS) - step * (side / 2);
  const int left = (2 * (blockIdx.x % DOT_COLUMNS) + 1) * width / (2 * DOT_COLUMNS) - step * (side / 2);
  if (threadIdx.x < 2) totals[threadIdx.x] = 0;
  int dots = 0, brightness = 0;
  FOR_EACH_UNROLLED(i, side * SIDE) {
    const int y = i / SIDE, x = i % SIDE;
    if (x < side) brightness += raw[y][x] = pixels[(top + y * step) * width + left + x * step];
  }
  __syncthreads();
  FOR_EACH(i, (side - 2) * SIDE) {
    const int y = i / SIDE, x = i % SIDE;
    const auto across = [&](int row) { return raw[row][x] + 2 * raw[row][x + 1] + raw[row][x + 2]; };
    if (x < side - 2) smooth[y][x] = (across(y) + 2 * across(y + 1) + across(y + 2) + 8) / 16;
  }
  __syncthreads();
  const int inner = side - 2 - 2 * DOT_RADIUS;
  FOR_EACH(i, inner * SIDE) {
    if (i % SIDE >= inner) continue;
    const int y = i / SIDE + DOT_RADIUS, x = i % SIDE + DOT_RADIUS, own = smooth[y][x];
    bool is_dot = true;
#pragma unroll
    for (int k = 0; k < (2 * DOT_RADIUS + 1) * (2 * DOT_RADIUS + 1); ++k) {
      const int dy = k / (2 * DOT_RADIUS + 1) - DOT_RADIUS, dx = k % (2 * DOT_RADIUS + 1) - DOT_RADIUS;
      const int squared = dy * dy + dx * dx;
      if (squared <= 2) is_dot &= own >= smooth[y + dy][x + dx];
      if (squared > (DOT_RADIUS - 1) * (DOT_RADIUS - 1) && squared <= DOT_RADIUS * DOT_RADIUS)
        is_dot &= own >= smooth[y + dy][x + dx] + EMITTER_DOT_HEIGHT;
    }
    dots += is_dot;
  }
  dots = warp_sum(dots), brightness = warp_sum(brightness);
  if (threadIdx.x % WARP == 0) atomicAdd(&totals[0], dots), atomicAdd(&totals[1], brightness);
  __syncthreads();
  if (threadIdx.x < 2) looks[2 * blockIdx.x + threadIdx.x] = totals[threadIdx.x];
}
