// A score map to keypoints. host/selection.py does the same on the host.
// Macros: NMS_RADIUS, BORDER and REFINEMENT (the model's `Detection`), MAX_KEYPOINTS and NMS_TILE.
#include "features.cuh"
#include "types.cuh"

enum Refinement { NONE, CENTROID, SOFT_ARGMAX };

// A candidate as one number, which is greater for a better one. Positive floats sort as their bits
// do, and among equal scores the earlier pixel wins.
__device__ u64 candidate_key(float score, int x, int y) {
  return (u64)__float_as_uint(score) << 32 | ~((unsigned)y << 16 | x);
}

// A round finds the local maxima, and then removes their surroundings for the next one. The first
// needs NMS_RADIUS pixels around the tile, and each later one twice that much more.
constexpr int NMS_ROUNDS = 3;
constexpr int NMS_HALO = (2 * NMS_ROUNDS - 1) * NMS_RADIUS;
constexpr int NMS_SIDE = NMS_TILE + 2 * NMS_HALO;

// Non-maximum suppression as SuperPoint does it, on one tile per block. Appends the peaks to
// `candidates`, in no order. `scores` is width x height; the mask covers image_width x image_height.
extern "C" __global__ void suppress_non_maxima(Request* request, const float* scores, int stride,
                                               int width, int height, int image_width,
                                               int image_height, u64* candidates) {
  __shared__ float remaining[NMS_SIDE * NMS_SIDE];  // the scores not yet suppressed
  __shared__ float row_max[NMS_SIDE * NMS_SIDE];
  __shared__ bool is_peak[NMS_SIDE * NMS_SIDE];
  const int left = blockIdx.x * NMS_TILE - NMS_HALO;
  const int top = blockIdx.y * NMS_TILE - NMS_HALO;
  const float threshold = request->threshold;

  // Scores at or under the threshold can only suppress lower ones, so they are dropped first.
  for (int i = threadIdx.x; i < NMS_SIDE * NMS_SIDE; i += blockDim.x) {
    const int x = left + i % NMS_SIDE, y = top + i / NMS_SIDE;
    const float score = x >= 0 && x < width && y >= 0 && y < height ? scores[y * stride + x] : 0;
    remaining[i] = score > threshold ? score : 0;
    is_peak[i] = false;
  }
#pragma unroll
  for (int round = 0; round < NMS_ROUNDS; ++round) {
    // This round is exact on the n x n pixels inside the margin.
    const int margin = (2 * round + 1) * NMS_RADIUS;
    const int n = NMS_SIDE - 2 * margin;
    __syncthreads();
    for (int j = threadIdx.x; j < n * (n + 2 * NMS_RADIUS); j += blockDim.x) {
      const int i = (margin - NMS_RADIUS + j / n) * NMS_SIDE + margin + j % n;
      float best = 0;
      for (int d = -NMS_RADIUS; d <= NMS_RADIUS; ++d) best = fmaxf(best, remaining[i + d]);
      row_max[i] = best;
    }
    __syncthreads();
    for (int j = threadIdx.x; j < n * n; j += blockDim.x) {
      const int i = (margin + j / n) * NMS_SIDE + margin + j % n;
      if (remaining[i] == 0 || remaining[i] < row_max[i]) continue;
      float best = 0;
      for (int d = -NMS_RADIUS; d <= NMS_RADIUS; ++d) best = fmaxf(best, row_max[i + d * NMS_SIDE]);
      if (remaining[i] == best) is_peak[i] = true;
    }
    __syncthreads();
    if (round == NMS_ROUNDS - 1) break;
    for (int j = threadIdx.x; j < n * n; j += blockDim.x) {
      const int i = (margin + j / n) * NMS_SIDE + margin + j % n;
      if (!is_peak[i]) continue;
      for (int dy = -NMS_RADIUS; dy <= NMS_RADIUS; ++dy)
        for (int dx = -NMS_RADIUS; dx <= NMS_RADIUS; ++dx) remaining[i + dy * NMS_SIDE + dx] = 0;
    }
  }

  for (int j = threadIdx.x; j < NMS_TILE * NMS_TILE; j += blockDim.x) {
    const int u = NMS_HALO + j % NMS_TILE, v = NMS_HALO + j / NMS_TILE;
    const int x = left + u, y = top + v;
    if (!is_peak[v * NMS_SIDE + u]) continue;
    if (x < BORDER || x >= width - BORDER || y < BORDER || y >= height - BORDER) continue;
    if (request->mask) {
      const int mask_x = (2 * x + 1) * request->mask_width / (2 * image_width);
      const int mask_y = (2 * y + 1) * request->mask_height / (2 * image_height);
      if (!request->mask[mask_y * request->mask_width + mask_x]) continue;
    }
    candidates[atomicAdd(&request->candidate_count, 1)] = candidate_key(scores[y * stride + x], x, y);
  }
}

// The sub-pixel position of the peak at (x, y): a weighted mean over the 5 x 5 pixels around it,
// as far as they exist.
__device__ float2 refined_position(const float* scores, int stride, int width, int height, int x, int y) {
  if (REFINEMENT == NONE) return {(float)x, (float)y};
  float total = 0, moment_x = 0, moment_y = 0;
  for (int dy = -2; dy <= 2; ++dy)
    for (int dx = -2; dx <= 2; ++dx) {
      if (BORDER < 2 && (x + dx < 0 || x + dx >= width || y + dy < 0 || y + dy >= height)) continue;
      const float score = scores[(y + dy) * stride + x + dx];
      const float weight = REFINEMENT == SOFT_ARGMAX ? expf(10 * score) : score;
      total += weight;
      moment_x += weight * dx;
      moment_y += weight * dy;
    }
  return {x + moment_x / total, y + moment_y / total};
}

// Top-k without a sort. A warp takes one candidate and counts those that beat it, which is its
// rank. It gives up at MAX_KEYPOINTS, so weak candidates cost little.
extern "C" __global__ void select_top_k(const Request* request, const u64* candidates,
                                        const float* scores, int stride, int width, int height,
                                        Keypoints* out) {
  constexpr int PER_LANE = 16;  // comparisons between two sums over the warp
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  const int threads = gridDim.x * blockDim.x;
  const int lane = thread % WARP;
  const int total = request->candidate_count;
  const int count = min(total, MAX_KEYPOINTS);
  if (thread == 0) out->count = count;
  for (int i = count + thread; i < CAPACITY; i += threads)
    out->positions[i][0] = out->positions[i][1] = out->scores[i] = 0;

  for (int i = thread / WARP; i < total; i += threads / WARP) {
    const u64 key = candidates[i];
    int rank = 0;
    for (int start = 0; start < total && rank < MAX_KEYPOINTS; start += WARP * PER_LANE) {
      int better = 0;
#pragma unroll
      for (int k = 0; k < PER_LANE; ++k) {
        const int j = start + WARP * k + lane;
        better += j < total && candidates[j] > key;
      }
      for (int d = WARP / 2; d; d /= 2) better += __shfl_xor_sync(ALL_LANES, better, d);
      rank += better;
    }
    if (lane != 0 || rank >= MAX_KEYPOINTS) continue;

    const int x = ~key & 0xffff, y = ~key >> 16 & 0xffff;
    const float2 position = refined_position(scores, stride, width, height, x, y);
    out->positions[rank][0] = position.x;
    out->positions[rank][1] = position.y;
    out->scores[rank] = __uint_as_float(key >> 32);
  }
}
