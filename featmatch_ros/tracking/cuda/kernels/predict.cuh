// tracking/cpu/predict.py, for one point, by a block. The macros PREDICTING_* are its tuning.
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

__device__ int count_above(const u64* rankings, int count, u64 own) {
  int above = 0;
#pragma unroll 8
  for (int k = 0; k < count; ++k) above += rankings[k] > own;
  return above;
}

// Each thread finds the nearest of its share of the matches. The NEIGHBOURS-th of those bounds a shortlist,
// which is then sorted. `usable` is null if all matches are.
__device__ const Neighbours& nearest_matches(float2 point, const float2* starts, const float2* ends,
                                             const u8* usable, int count) {
  __shared__ Neighbours found;
  __shared__ u64 of_thread[LOCATE_THREADS], shortlist[NEIGHBOURS * CAPACITY / LOCATE_THREADS], bound;
  __shared__ int listed;
  const auto closeness = [&](int i) {
    const float2 offset = starts[i] - point;
    const u64 ranked = ranking(1 / fmaf(offset.x, offset.x, fmaf(offset.y, offset.y, 1)), i);
    return usable && !usable[i] ? 0 : ranked;
  };
  u64 nearest = 0;
  FOR_EACH_UNROLLED(i, count) nearest = max(nearest, closeness(i));
  of_thread[threadIdx.x] = nearest;
  if (threadIdx.x == 0) bound = 1, listed = 0;
  __syncthreads();
  if (nearest && count_above(of_thread, LOCATE_THREADS, nearest) == NEIGHBOURS - 1) bound = nearest;
  __syncthreads();
  if (nearest >= bound)
    FOR_EACH(i, count)
      if (closeness(i) >= bound) shortlist[atomicAdd(&listed, 1)] = closeness(i);
  __syncthreads();
  FOR_EACH(k, listed) {
    const int place = count_above(shortlist, listed, shortlist[k]), match = index_of(shortlist[k]);
    if (place >= NEIGHBOURS) continue;
    found.offsets[place] = starts[match] - point;
    found.flows[place] = ends[match] - starts[match];
  }
  if (threadIdx.x == 0) found.count = min(listed, NEIGHBOURS);
  __syncthreads();
  return found;
}

// The upper median of a warp's values, from its first `count` lanes.
__device__ float warp_median(float value, int count) {
  const int lane = threadIdx.x % WARP;
  int rank = 0;
  ROLLED for (int k = 0; k < count; ++k) {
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
  ROLLED for (int round = 0; round < 2; ++round) {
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
