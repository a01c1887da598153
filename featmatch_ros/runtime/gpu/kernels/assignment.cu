// LightGlue's assignment, as `assignment` in models/lightglue/network.py has it, but without ever
// storing the n x n similarities S = projected[0] projected[1]^T: each of two passes works them out.
//
//   log P[i, j] = 2 S[i, j] + bias[0, i] + bias[1, j]
//   bias[0, i]  = log sigmoid(matchability[0, i]) - logsumexp over j of S[i, j], and likewise bias[1]
//
// Arrays are [2, n, ...], and blockIdx.y is the side. Side 1 is the transposed problem, so both
// reduce along rows. Macros: ASSIGNMENT_ROWS (points per block) and ASSIGNMENT_THREADS.
#include "tensor_core.cuh"
#include "types.cuh"

static_assert(ASSIGNMENT_ROWS == 32, "a lane holds four rows, 8 apart");

constexpr int ASSIGNMENT_WARPS = ASSIGNMENT_THREADS / WARP;
constexpr int POINT_WORDS = 256 / 8;  // a projected point, in uint4
constexpr float PADDING_LOGIT = -1e4f;

// log(sum(exp(x))) = peak + log(sum), gathered one part at a time.
struct LogSumExp {
  float peak, sum;
  __device__ static LogSumExp of(float x, int) { return {x, 1}; }
  __device__ void add(LogSumExp other) {
    const float ratio = __expf(-fabsf(peak - other.peak));
    sum = peak < other.peak ? sum * ratio + other.sum : sum + other.sum * ratio;
    peak = fmaxf(peak, other.peak);
  }
};

// The largest x, and the first column that has it. structs.py mirrors this.
struct ArgMax {
  float peak;
  int column;
  __device__ static ArgMax of(float x, int column) { return {x, column}; }
  __device__ void add(ArgMax other) {
    if (other.peak > peak || (other.peak == peak && other.column < column)) *this = other;
  }
};

// Reduces term(S[row, column], the column's index in [2, n]) over the columns, for the block's 32
// rows. Thread r returns row r's result.
//
// Every warp keeps all 32 rows in registers, and takes its share of the columns, 8 at a time. In
// the terms of tensor_core.cuh, a lane holds rows quad, quad + 8, quad + 16 and quad + 24, as two
// products of 16 rows, and of each it gets the columns 2 member and 2 member + 1. So a row's result
// is spread over 4 members in every warp, and those parts meet in shared memory.
template <class Result, class Term>
__device__ Result reduce_rows(const uint4* __restrict__ projected, int n, Term term) {
  constexpr int LANE_WORDS = POINT_WORDS / 4;  // a member takes every fourth word of a point
  __shared__ Result parts[4 * ASSIGNMENT_WARPS][ASSIGNMENT_ROWS];
  const int warp = threadIdx.x / WARP, quad = lane_quad(), member = lane_member();
  const int first_row = blockIdx.y * n + blockIdx.x * ASSIGNMENT_ROWS;
  const int first_column = (1 - blockIdx.y) * n;

  uint4 rows[4][LANE_WORDS];
  Result results[4];
#pragma unroll
  for (int r = 0; r < 4; ++r) {
    results[r] = Result::of(-1e30f, 0);
#pragma unroll
    for (int k = 0; k < LANE_WORDS; ++k)
      rows[r][k] = projected[(first_row + 8 * r + quad) * POINT_WORDS + 4 * k + member];
  }

#pragma unroll 2
  for (int start = 8 * warp; start < n; start += 8 * ASSIGNMENT_WARPS) {
    float sums[2][4] = {};
#pragma unroll
    for (int k = 0; k < LANE_WORDS; ++k) {
      const uint4 column = projected[(first_column + start + quad) * POINT_WORDS + 4 * k + member];
#pragma unroll
      for (int product = 0; product < 2; ++product) {
        const uint4 upper = rows[2 * product][k], lower = rows[2 * product + 1][k];
        multiply_add(sums[product], {upper.x, upper.y}, {lower.x, lower.y}, {column.x, column.y});
        multiply_add(sums[product], {upper.z, upper.w}, {lower.z, lower.w}, {column.z, column.w});
      }
    }
#pragma unroll
    for (int r = 0; r < 4; ++r)
#pragma unroll
      for (int c = 0; c < 2; ++c) {
        const int column = start + 2 * member + c;
        const float similarity = sums[r / 2][2 * (r % 2) + c];
        results[r].add(Result::of(term(similarity, first_column + column), column));
      }
  }

#pragma unroll
  for (int r = 0; r < 4; ++r) parts[4 * warp + member][8 * r + quad] = results[r];
  __syncthreads();
  Result result = parts[0][threadIdx.x % ASSIGNMENT_ROWS];
#pragma unroll 1
  for (int i = 1; threadIdx.x < ASSIGNMENT_ROWS && i < 4 * ASSIGNMENT_WARPS; ++i) result.add(parts[i][threadIdx.x]);
  return result;
}

// The first pass: each point's `bias`.
extern "C" __global__ void __launch_bounds__(ASSIGNMENT_THREADS)
    assignment_bias(const f16* projected, int n, const float* matchability, const float* valid, float* bias) {
  const LogSumExp total = reduce_rows<LogSumExp>((const uint4*)projected, n, [=](float similarity, int j) {
    return similarity + (1 - valid[j]) * PADDING_LOGIT;
  });
  if (threadIdx.x >= ASSIGNMENT_ROWS) return;
  const int i = blockIdx.y * n + blockIdx.x * ASSIGNMENT_ROWS + threadIdx.x;
  const float log_sigmoid = fminf(matchability[i], 0) - log1pf(expf(-fabsf(matchability[i])));
  bias[i] = log_sigmoid - total.peak - logf(total.sum) + (1 - valid[i]) * PADDING_LOGIT;
}

// The second pass: each point's likeliest partner. `peak` is log P without the point's own bias.
extern "C" __global__ void __launch_bounds__(ASSIGNMENT_THREADS)
    assignment_argmax(const f16* projected, int n, const float* bias, ArgMax* nearest) {
  const ArgMax best = reduce_rows<ArgMax>((const uint4*)projected, n,
                                          [=](float similarity, int j) { return 2 * similarity + bias[j]; });
  if (threadIdx.x < ASSIGNMENT_ROWS) nearest[blockIdx.y * n + blockIdx.x * ASSIGNMENT_ROWS + threadIdx.x] = best;
}

// Mutual nearest neighbours and their probabilities, for side 0. -1 and 0 where there is none.
extern "C" __global__ void mutual_matches(int n, const float* bias, const ArgMax* nearest, int* matches,
                                          float* scores) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const bool mutual = nearest[n + nearest[i].column].column == i;
  matches[i] = mutual ? nearest[i].column : -1;
  scores[i] = mutual ? expf(nearest[i].peak + bias[i]) : 0;
}
