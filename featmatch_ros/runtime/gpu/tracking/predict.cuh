// frontend/tracking/predict.py, for one point, by a block. The macros PREDICTING_* are its tuning.
#pragma once
#include "algebra.cuh"

constexpr int NEIGHBOURS = PREDICTING_NEIGHBOURS;

struct Prediction {
  float2 point;
  Matrix2 warp;
};

struct Neighbours {
  int count;
  float2 offsets[NEIGHBOURS], flows[NEIGHBOURS];  // nearest first
};

// Each round finds the nearest match beyond the last. `usable` is null if all are.
__device__ const Neighbours& nearest_matches(float2 point, const float2* starts, const float2* ends,
                                             const u8* usable, int count) {
  __shared__ Neighbours found;
  u64 last = ~0ull;
  int k = 0;
  for (; k < NEIGHBOURS; ++k) {
    u64 best = 0;
    FOR_EACH(i, count) {
      const float2 offset = starts[i] - point;
      const u64 ranked = ranking(1 / (1 + dot(offset, offset)), i);
      if ((!usable || usable[i]) && ranked < last && ranked > best) best = ranked;
    }
    last = block_max(best);
    if (!last) break;
    if (threadIdx.x == 0) {
      found.offsets[k] = starts[index_of(last)] - point;
      found.flows[k] = ends[index_of(last)] - starts[index_of(last)];
    }
  }
  if (threadIdx.x == 0) found.count = k;
  __syncthreads();
  return found;
}

// The upper median of a warp's values, from its first `count` lanes.
__device__ float warp_median(float value, int count) {
  const int lane = threadIdx.x % WARP;
  int rank = 0;
  for (int k = 0; k < count; ++k) {
    const float other = __shfl_sync(ALL_LANES, value, k);
    rank += other < value || (other == value && k < lane);
  }
  return warp_sum(lane < count && rank == count / 2 ? value : 0.0f);
}

__device__ float2 warp_sum(float2 value) { return {warp_sum(value.x), warp_sum(value.y)}; }

// A lane holds a neighbour, and every warp does the same fit.
__device__ Prediction predict(float2 point, const float2* starts, const float2* ends, const u8* usable,
                              int count) {
  const Neighbours& near = nearest_matches(point, starts, ends, usable, count);
  if (!near.count) return {point, {1, 0, 0, 1}};
  const int lane = threadIdx.x % WARP, own = min(lane, near.count - 1);
  const float2 offset = near.offsets[own], flow = near.flows[own];
  const float distance = length(offset), relative = distance / (length(near.offsets[near.count - 1]) / 2 + 1);
  const float closeness = lane < near.count ? 1 / (1 + relative * relative) : 0;

  float2 residual = flow - float2{warp_median(flow.x, near.count), warp_median(flow.y, near.count)};
  float2 at_point;
  Matrix2 jacobian;
  for (int round = 0; round < 2; ++round) {
    const float tolerance = PREDICTING_TOLERANCE + (round ? 0 : PREDICTING_INITIAL_STRETCH * distance);
    float weight = closeness / (1 + dot(residual, residual) / (tolerance * tolerance));
    weight /= warp_max(weight);
    const float share = weight / warp_sum(weight);
    const float2 mean_offset = warp_sum(offset * share), mean_flow = warp_sum(flow * share);
    const float2 d = offset - mean_offset, f = flow - mean_flow;
    const float2 with_x = warp_sum(d * (weight * d.x)), u = warp_sum(d * (weight * f.x)),
                 v = warp_sum(d * (weight * f.y));
    const Matrix2 moments = {with_x.x + PREDICTING_RIDGE, with_x.y, with_x.y,
                             warp_sum(weight * d.y * d.y) + PREDICTING_RIDGE};
    jacobian = Matrix2{u.x, u.y, v.x, v.y} * moments.inverse(1e-12f);
    at_point = mean_flow - jacobian * mean_offset;
    residual = f - jacobian * d;
  }

  const float2 own_residual = {__shfl_sync(ALL_LANES, residual.x, 0), __shfl_sync(ALL_LANES, residual.y, 0)};
  if (length(near.offsets[0]) < PREDICTING_OWN_MATCH && length(own_residual) > PREDICTING_OWN_MATCH)
    at_point = at_point + own_residual;
  const auto bounded = [](float entry) {
    return fminf(fmaxf(entry, -PREDICTING_MAX_STRETCH), PREDICTING_MAX_STRETCH);
  };
  return {point + at_point,
          {1 + bounded(jacobian.xx), bounded(jacobian.xy), bounded(jacobian.yx), 1 + bounded(jacobian.yy)}};
}
