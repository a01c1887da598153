// RANSAC by a block: each thread makes a hypothesis and scores it. A problem has a `Model`, the size of its
// `SAMPLE`, `solve(indices)` and `residual(model, index)` in pixels.
#pragma once
#include "algebra.cuh"

constexpr int MAX_SCORED = 128;    // points on which a hypothesis is judged
constexpr int SCORED_AT_ONCE = 8;  // with no branch between them, so that their loads overlap
constexpr float CONFIDENCE = 0.99f;

// An integer hash.
__device__ unsigned scrambled(unsigned seed) {
  seed = (seed ^ seed >> 16) * 0x45d9f3bu;
  seed = (seed ^ seed >> 16) * 0x45d9f3bu;
  return seed ^ seed >> 16;
}

// The best model for the `count` points of `list`, by the truncated squares of their residuals (MSAC).
template <class Problem>
__device__ typename Problem::Model ransac(const Problem& problem, const unsigned short* list, int count,
                                          float limit, int max_rounds) {
  __shared__ typename Problem::Model winner;
  const int stride = (count + MAX_SCORED - 1) / MAX_SCORED, scored = (count + stride - 1) / stride;
  const float inverse_limit = 1 / limit;
  u64 best = 0;
  ROLLED for (int round = 0; round < max_rounds; ++round) {
    const int hypothesis = round * blockDim.x + threadIdx.x;
    int sample[Problem::SAMPLE];
#pragma unroll
    for (int k = 0; k < Problem::SAMPLE; ++k)
      sample[k] = list[__umulhi(scrambled(hypothesis * Problem::SAMPLE + k + 1), count)];
    const typename Problem::Model model = problem.solve(sample);
    float score = 0;
    ROLLED for (int first = 0; first < scored; first += SCORED_AT_ONCE) {
#pragma unroll
      for (int offset = 0; offset < SCORED_AT_ONCE; ++offset) {
        const int k = first + offset;
        const float relative = problem.residual(model, list[min(k, scored - 1) * stride]) * inverse_limit;
        score += (relative < 1) & (k < scored) ? 1 - relative * relative / 2 : 0;
      }
    }
    const u64 top = block_max(ranking(score, hypothesis));
    if (top > best && index_of(top) == hypothesis) winner = model;
    best = top > best ? top : best;
    const float clean_sample = exp2f(Problem::SAMPLE * __log2f(score_of(best) / scored));
    if (clean_sample * (round + 1) * blockDim.x > -logf(1 - CONFIDENCE)) break;
  }
  __syncthreads();
  return winner;
}

// A unit vector at right angles to eight rows, by Gram-Schmidt. Where they leave a choice, any will do.
__device__ __noinline__ Matrix3 null_vector(float (&rows)[9][9]) {
#pragma unroll
  for (int c = 0; c < 9; ++c) rows[8][c] = 0.3f + 0.1f * (c * c % 7);  // one that no rows are likely to span
  Matrix3 result;
  float* row = result.entries;
  ROLLED for (int r = 0; r < 9; ++r) {
#pragma unroll
    for (int c = 0; c < 9; ++c) row[c] = rows[r][c];
    ROLLED for (int earlier = 0; earlier < r; ++earlier) {
      float along = 0;
#pragma unroll
      for (int c = 0; c < 9; ++c) along += row[c] * rows[earlier][c];
#pragma unroll
      for (int c = 0; c < 9; ++c) row[c] -= along * rows[earlier][c];
    }
    float squared = 0;
#pragma unroll
    for (int c = 0; c < 9; ++c) squared += row[c] * row[c];
    const float factor = squared > 1e-11f ? rsqrtf(squared) : 0;
#pragma unroll
    for (int c = 0; c < 9; ++c) rows[r][c] = row[c] *= factor;
  }
  return result;
}

// The eigenvector of the smallest eigenvalue of the threads' summed lower triangles, by inverse iteration
// from `start`. Needs the whole block.
__device__ __noinline__ Matrix3 smallest_eigenvector(const double (&gram)[lower(9, 0)], Matrix3 start) {
  __shared__ Matrix3 result;
  const double* sums = block_sums(gram);
  if (threadIdx.x == 0) {
    double vector[9], squared = 1e-300;
#pragma unroll
    for (int c = 0; c < 9; ++c) vector[c] = start.entries[c];
    const Factored<double, 9> factored(sums, 1e-12);
    ROLLED for (int iteration = 0; iteration < 4; ++iteration) { factored.solve(vector); }
#pragma unroll
    for (int c = 0; c < 9; ++c) squared += vector[c] * vector[c];
    const double factor = rsqrt(squared);
#pragma unroll
    for (int c = 0; c < 9; ++c) result.entries[c] = vector[c] * factor;
  }
  __syncthreads();
  return result;
}

// For a problem that is linear in its matrix, with `ROWS` equations a point: the least-squares matrix for
// the model's inliers. The sums are double, since squaring leaves a float too few digits for a small flow.
template <class Problem>
__device__ Matrix3 refitted(const Problem& problem, Matrix3 model, const unsigned short* list, int count,
                            float limit) {
  double gram[lower(9, 0)] = {};
  FOR_EACH(k, count) {
    if (!(problem.residual(model, list[k]) < limit)) continue;
    float rows[Problem::ROWS][9];
    problem.equations(list[k], rows);
#pragma unroll
    for (int r = 0; r < Problem::ROWS; ++r) add_outer_product(gram, rows[r]);
  }
  return smallest_eigenvector(gram, model);
}
