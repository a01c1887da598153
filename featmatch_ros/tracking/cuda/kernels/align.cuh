// tracking/cpu/align.py, for one point, by a block. The macros ALIGNING_* are its tuning.
#pragma once
#include "picture.cuh"
#include "predict.cuh"

constexpr int WINDOW = ALIGNING_WINDOW;
constexpr int LOCATE_WARPS = LOCATE_THREADS / WARP;
constexpr int WANTED = WINDOW + 2;               // a side of the template: the window, and its gradient
constexpr int SEEN = ALIGNING_CROP / 2 * 2 + 1;  // and of the crop in which the window moves
constexpr int MARGIN = (SEEN - WINDOW) / 2;      // by which it can
constexpr float OPENCV_TEXTURE = 1024;           // squared grey levels a pixel in a unit of `min_texture`

struct Alignment {
  float2 point;
  bool trusted;
};

// Smoothed. Each has its point in the middle.
struct Patches {
  float wanted[WANTED][WANTED], seen[SEEN][SEEN];
};

// The later image's brightness at the prediction, over the earlier one's at the point, from a grid over the
// template.
__device__ float brightness_ratio(const Picture& before, const Picture& after, float2 point,
                                  Prediction prediction) {
  constexpr int SIDE = WANTED / 2 + 2;
  const Matrix2 inverse = prediction.warp.inverse(0.01f);
  float sums[2] = {};
  FOR_EACH(i, SIDE * SIDE) {
    const float2 offset = {float(i % SIDE * 2 - SIDE + 1), float(i / SIDE * 2 - SIDE + 1)};
    sums[0] += before.bilinear(point + inverse * offset) + ALIGNING_BLACK_LEVEL;
    sums[1] += after.bilinear(prediction.point + offset) + ALIGNING_BLACK_LEVEL;
  }
  const float* totals = block_sums(sums);
  return totals[1] / totals[0];
}

// Fills the patch with pixel(x, y), counted from its middle and smoothed by [1 2 1] both ways. A lane goes
// down a column of its warp's rows, and gets the columns beside it from its neighbours.
template <int SIDE, class Pixel>
__device__ void cut_patch(float (&patch)[SIDE][SIDE], Pixel pixel) {
  static_assert(SIDE + 2 <= WARP);
  constexpr int ROWS = (SIDE + LOCATE_WARPS - 1) / LOCATE_WARPS;
  const int lane = threadIdx.x % WARP, first_row = threadIdx.x / WARP * ROWS;
  float above = 0, middle = 0;
#pragma unroll
  for (int k = 0; k < ROWS + 2; ++k) {
    const float left = pixel(min(lane, SIDE + 1) - 1 - SIDE / 2, first_row + k - 1 - SIDE / 2);
    const float below =
        left + 2 * __shfl_down_sync(ALL_LANES, left, 1) + __shfl_down_sync(ALL_LANES, left, 2);
    const int row = first_row + k - 2;
    if (k >= 2 && row < SIDE && lane < SIDE) patch[row][lane] = (above + 2 * middle + below) / 16;
    above = middle;
    middle = below;
  }
}

// Bilinearly, beside a pixel of a patch of this side.
template <int SIDE>
__device__ float shifted(const float* pixel, float2 shift) {
  const float left = floorf(shift.x), top = floorf(shift.y), u = shift.x - left, v = shift.y - top;
  const float* p = pixel + int(top) * SIDE + int(left);
  return (1 - v) * (p[0] + u * (p[1] - p[0])) + v * (p[SIDE] + u * (p[SIDE + 1] - p[SIDE]));
}

// A thread's pixels of a window of this side. A pixel beyond the window's last has a weight of 0.
template <int SIDE>
struct Window {
  static constexpr int PIXELS = (SIDE * SIDE + LOCATE_THREADS - 1) / LOCATE_THREADS;
  const float* seen[PIXELS];  // each pixel's place in the crop, at no shift
  float wanted[PIXELS], weights[PIXELS];
  float2 gradients[PIXELS];

  __device__ explicit Window(const Patches& patches) {
#pragma unroll
    for (int k = 0; k < PIXELS; ++k) {
      const int index = k * LOCATE_THREADS + threadIdx.x, i = min(index, SIDE * SIDE - 1);
      const int x = i % SIDE - SIDE / 2, y = i / SIDE - SIDE / 2;
      seen[k] = &patches.seen[SEEN / 2 + y][SEEN / 2 + x];
      wanted[k] = patches.wanted[WANTED / 2 + y][WANTED / 2 + x];
      weights[k] = index == i;
      gradients[k] = scharr_gradient(patches.wanted, WANTED / 2 + x, WANTED / 2 + y) * weights[k];
    }
  }

  // The shifted crop less the template. The shift must be under MARGIN both ways.
  __device__ float difference(int k, float2 shift) const {
    return shifted<SEEN>(seen[k], shift) - wanted[k];
  }

  // Lucas-Kanade: moves `shift` to where the window fits best. False if it has too little texture, or would
  // leave the crop.
  __device__ bool fit(float2* shift) const {
    float moments[3] = {};
#pragma unroll
    for (int k = 0; k < PIXELS; ++k) add_outer_product(moments, {gradients[k].x, gradients[k].y});
    const float* sums = block_sums(moments);
    const Matrix2 structure = {sums[0], sums[1], sums[1], sums[2]};
    if (!(structure.smaller_eigenvalue() >= ALIGNING_MIN_TEXTURE * OPENCV_TEXTURE * SIDE * SIDE))
      return false;
    const Matrix2 inverse = structure.inverse(1e-12f);

    __shared__ float2 of_warp[2][LOCATE_WARPS];  // the two take turns, which saves a barrier
    float2 last_step = {};
    ROLLED for (int iteration = 0; iteration < ALIGNING_ITERATIONS; ++iteration) {
      float2 mismatch = {};
#pragma unroll
      for (int k = 0; k < PIXELS; ++k) mismatch = mismatch - gradients[k] * difference(k, *shift);
      mismatch = warp_sum(mismatch);
      if (threadIdx.x % WARP == 0) of_warp[iteration % 2][threadIdx.x / WARP] = mismatch;
      __syncthreads();
      float2 total = {};
#pragma unroll
      for (int warp = 0; warp < LOCATE_WARPS; ++warp) total = total + of_warp[iteration % 2][warp];

      const float2 step = inverse * total;
      const bool oscillates = iteration && within(step + last_step, {}, 0.01f);
      *shift = *shift + step * (oscillates ? 0.5f : 1);
      if (!(fabsf(shift->x) < MARGIN && fabsf(shift->y) < MARGIN)) return false;
      if (oscillates || within(step, {}, ALIGNING_CONVERGED)) break;
      last_step = step;
    }
    return true;
  }
};

// Whether the mean absolute difference is small beside the contrast of the template's middle.
__device__ bool looks_alike(const Patches& patches, const Window<WINDOW>& window, float2 shift) {
  constexpr int MIDDLE = WANTED / 2, SAMPLES = 7;
  float terms[3] = {};
#pragma unroll
  for (int k = 0; k < window.PIXELS; ++k) terms[0] += window.weights[k] * fabsf(window.difference(k, shift));
  FOR_EACH(i, SAMPLES * SAMPLES) {
    const float value = patches.wanted[MIDDLE - 6 + i / SAMPLES * 2][MIDDLE - 6 + i % SAMPLES * 2] -
                        patches.wanted[MIDDLE][MIDDLE];
    terms[1] += value / (SAMPLES * SAMPLES);
    terms[2] += value * value / (SAMPLES * SAMPLES);
  }
  const float* sums = block_sums(terms);
  const float contrast = sqrtf(fmaxf(sums[2] - sums[1] * sums[1], 0));
  return sums[0] / (WINDOW * WINDOW) < ALIGNING_MAX_RESIDUAL * contrast + 1;
}

__device__ __noinline__ Alignment align(Picture before, Picture after, float2 point, Prediction prediction,
                                        float gain, bool check_edges) {
  if (!after.holds(prediction.point)) return {prediction.point, false};
  const float2 predicted = prediction.point;
  const float2 centre = {rintf(predicted.x), rintf(predicted.y)};
  const Matrix2 inverse = prediction.warp.inverse(0.01f);

  __shared__ Patches patches;
  __syncthreads();
  cut_patch(patches.seen, [&](int x, int y) { return after.pixel(int(centre.x) + x, int(centre.y) + y); });
  cut_patch(patches.wanted, [&](int x, int y) {
    const float earlier = before.bilinear(point + inverse * float2{float(x), float(y)});
    return fminf(fmaxf(gain * (earlier + ALIGNING_BLACK_LEVEL) - ALIGNING_BLACK_LEVEL, 0), 255);
  });
  __syncthreads();

  const Window<WINDOW> window(patches);
  const float2 start = predicted - centre;
  float2 shift = start;
  bool trusted = window.fit(&shift) && within(shift, start, ALIGNING_MAX_CORRECTION) &&
                 looks_alike(patches, window, shift);
  if (trusted && check_edges) {
    float2 core = shift;
    Window<ALIGNING_CORE>(patches).fit(&core);
    trusted = within(core, shift, ALIGNING_MAX_CORE_SHIFT);
  }
  return {centre + shift, trusted};
}
