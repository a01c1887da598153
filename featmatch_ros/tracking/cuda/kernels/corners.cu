// tracking/corners.py. It does nothing unless `plan_seeds` has asked for corners.
#include "seed.cuh"

// The smaller eigenvalue of the structure tensor of 3 x 3 Sobel gradients, in cv2.cornerMinEigenVal's units.
__device__ float corner_strength(const Picture& image, int x, int y) {
  constexpr float SCALE = 1.0f / (4 * 3 * 255);
  float p[5][5], moments[3] = {};
#pragma unroll
  for (int i = 0; i < 25; ++i) p[i / 5][i % 5] = SCALE * image.pixel(x - 2 + i % 5, y - 2 + i / 5);
#pragma unroll
  for (int i = 0; i < 9; ++i) {
    const int u = i % 3, v = i / 3;
    const float across =
        p[v][u + 2] - p[v][u] + 2 * (p[v + 1][u + 2] - p[v + 1][u]) + p[v + 2][u + 2] - p[v + 2][u];
    const float down =
        p[v + 2][u] - p[v][u] + 2 * (p[v + 2][u + 1] - p[v][u + 1]) + p[v + 2][u + 2] - p[v][u + 2];
    add_outer_product(moments, {across, down});
  }
  return Matrix2{moments[0], moments[1], moments[1], moments[2]}.smaller_eigenvalue();
}

// A warp takes a cell.
extern "C" __global__ void find_corners(const SeedRequest* request, Seeding* seeding) {
  if (!seeding->with_corners) return;
  const CornerGrid grid(*request);
  FOR_EACH_WARP(cell, grid.count) {
    const int left = cell % grid.columns * grid.side, top = cell / grid.columns * grid.side;
    u64 best = ranking(0, 0);
    ROLLED FOR_EACH_LANE(i, grid.side * grid.side) {
      const int x = left + i % grid.side, y = top + i / grid.side;
      if (min(x, y) < CORNER_MARGIN || x >= grid.image.width - CORNER_MARGIN ||
          y >= grid.image.height - CORNER_MARGIN)
        continue;
      const u64 ranked = ranking(fmaxf(corner_strength(grid.image, x, y), 0), i);
      best = ranked > best ? ranked : best;
    }
    best = warp_max(best);
    if (threadIdx.x % WARP != 0) continue;
    const int x = 2 * (left + index_of(best) % grid.side), y = 2 * (top + index_of(best) / grid.side);
    const bool usable = score_of(best) > SEEDING_MIN_CORNER &&
                        (!request->mask || request->mask[y * request->image.width + x]);
    seeding->corners[cell] = {float(x), float(y)};
    seeding->strengths[cell] = usable ? score_of(best) : 0;
  }
}
