// Reductions over a warp or a block. Every thread of it must call them, and every thread gets the result.
// Their order of summation is fixed, so the same input gives the same output.
#pragma once
#include "types.cuh"

// The most in a block. Those of WIDE_THREADS may only count and list.
constexpr int MAX_WARPS = BLOCK_THREADS / WARP;
constexpr float FAR = 1e30f;  // more than any distance or cost

// These kernels run most instructions once, so their time grows with the size of their code. Loops are
// therefore unrolled only where they are long and wait for memory.
#define ROLLED _Pragma("unroll 1")
#define FOR_EACH(i, count) ROLLED for (int i = threadIdx.x; i < (count); i += blockDim.x)
#define FOR_EACH_UNROLLED(i, count) \
  _Pragma("unroll 4") for (int i = threadIdx.x; i < (count); i += blockDim.x)
#define FOR_EACH_LANE(i, count) for (int i = threadIdx.x % WARP; i < (count); i += WARP)
// A thread per item, and a warp per item, over the whole grid.
#define FOR_EACH_IN_GRID(i, count) \
  ROLLED for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += gridDim.x * blockDim.x)
#define FOR_EACH_WARP(i, count)                                                    \
  ROLLED for (int i = (blockIdx.x * blockDim.x + threadIdx.x) / WARP; i < (count); \
              i += gridDim.x * blockDim.x / WARP)
// The count is a constant, so that the loop is one run of loads.
#define FOR_EACH_WARP_OF_BLOCK(warp) \
  _Pragma("unroll") for (int warp = 0; warp < MAX_WARPS; ++warp) if (warp * WARP < blockDim.x)

template <class T>
__device__ T warp_sum(T value) {
  for (int distance = WARP / 2; distance; distance /= 2) value += __shfl_xor_sync(ALL_LANES, value, distance);
  return value;
}

template <class T>
__device__ T warp_max(T value) {
  for (int distance = WARP / 2; distance; distance /= 2) {
    const T other = __shfl_xor_sync(ALL_LANES, value, distance);
    value = other > value ? other : value;
  }
  return value;
}

// Sums N values over the warp, into `sums` from `first` up to `end`. At each step a lane hands half of its
// values to its partner and takes over the partner's other half: about N shuffles in place of 5 N.
template <int DISTANCE, class T, int N>
__device__ void warp_sums(const T (&values)[N], T* sums, int first, int end) {
  if constexpr (DISTANCE == 0) {
#pragma unroll
    for (int k = 0; k < N; ++k)
      if (first + k < end) sums[first + k] = values[k];
  } else {
    constexpr int HALF = (N + 1) / 2;
    const bool upper = threadIdx.x & DISTANCE;
    T kept[HALF];
#pragma unroll
    for (int k = 0; k < HALF; ++k) {
      const T low = values[k], high = k + HALF < N ? values[k + HALF] : 0;
      kept[k] = (upper ? high : low) + __shfl_xor_sync(ALL_LANES, upper ? low : high, DISTANCE);
    }
    warp_sums<DISTANCE / 2>(kept, sums, upper ? first + HALF : first, upper ? end : min(end, first + HALF));
  }
}

// The sums stay valid until the next call with the same T and N.
template <class T, int N>
__device__ const T* block_sums(const T (&values)[N]) {
  __shared__ T of_warp[MAX_WARPS][N], totals[N];
  warp_sums<WARP / 2>(values, of_warp[threadIdx.x / WARP], 0, N);
  __syncthreads();
  FOR_EACH(k, N) {
    T total = 0;
    FOR_EACH_WARP_OF_BLOCK(warp) total += of_warp[warp][k];
    totals[k] = total;
  }
  __syncthreads();
  return totals;
}

template <class T>
__device__ __noinline__ T block_max(T value) {
  __shared__ T of_warp[MAX_WARPS];
  value = warp_max(value);
  if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
  __syncthreads();
  FOR_EACH_WARP_OF_BLOCK(warp) value = of_warp[warp] > value ? of_warp[warp] : value;
  __syncthreads();
  return value;
}

// A score that is not negative and an index, as one number: the larger score wins, and then the lower index.
__device__ u64 ranking(float score, int index) {
  return (u64)__float_as_uint(score) << 32 | ~(unsigned)index;
}
__device__ float score_of(u64 ranked) { return __uint_as_float(ranked >> 32); }
__device__ int index_of(u64 ranked) { return ~(unsigned)ranked; }

template <class Predicate>
__device__ int count_if(int count, Predicate holds) {
  int total = 0;
  ROLLED for (int start = 0; start < count; start += blockDim.x) {
    const int i = start + threadIdx.x;
    total += __syncthreads_count(i < count && holds(i));
  }
  return total;
}

// Writes the indices for which the predicate holds, in order, and gives their number.
template <class Predicate>
__device__ int list_if(int count, unsigned short* list, Predicate holds) {
  __shared__ int of_warp[WARP];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  int total = 0;
  ROLLED for (int start = 0; start < count; start += blockDim.x) {
    const int i = start + threadIdx.x;
    const bool listed = i < count && holds(i);
    const unsigned lanes = __ballot_sync(ALL_LANES, listed);
    if (lane == 0) of_warp[warp] = __popc(lanes);
    const int added = __syncthreads_count(listed);
    const int in_earlier_warps = warp_sum(lane < warp ? of_warp[lane] : 0);
    if (listed) list[total + in_earlier_warps + __popc(lanes & ((1u << lane) - 1))] = i;
    total += added;
    __syncthreads();
  }
  return total;
}

// The upper median of the first `count` threads' values, which are not negative; 0 if there are none.
__device__ __noinline__ float block_median(float value, int count) {
  __shared__ float4 values[BLOCK_THREADS / 4];
  ((float*)values)[threadIdx.x] = threadIdx.x < count ? value : FAR;
  __syncthreads();
  int below = 0;
#pragma unroll 4
  for (int k = 0; k < (count + 3) / 4; ++k) {
    const float4 four = values[k];
    below += (four.x < value) + (four.y < value) + (four.z < value) + (four.w < value);
  }
  return block_max(threadIdx.x < count && below <= count / 2 && value < FAR ? value : 0.0f);
}

// The median of value(k) for k below `count`. Of more than a block's threads, it takes an even sample.
template <class Value>
__device__ float median(int count, Value value) {
  const int sampled = min(count, int(blockDim.x));
  return block_median(threadIdx.x < sampled ? value(threadIdx.x * count / sampled) : 0, sampled);
}
