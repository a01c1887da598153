// LightGlue's assignment, as `assignment` in models/lightglue/network.py has it, but without ever
// storing the n x n similarities S = projected[0] projected[1]^T: each of two passes works them out.
//
//   log P[i, j] = 2 S[i, j] + bias[0, i] + bias[1, j]
//   bias[0, i]  = log sigmoid(matchability[0, i]) - logsumexp over j of S[i, j], and likewise bias[1]
//
// A block reduces one square tile of S along its rows and along its columns, and the next kernel
// joins the tiles' results. Inputs are [image, n, ...], and those results [image, other image's tile, n].
// Macros: ASSIGNMENT_TILE and ASSIGNMENT_THREADS.
#include "pair.cuh"
#include "tensor_core.cuh"
#include "types.cuh"

static_assert(ASSIGNMENT_TILE == 128 && ASSIGNMENT_THREADS == 256, "a lane holds 8 x 8 similarities");

constexpr int POINT_WORDS = 256 / 8;  // a projected point, in uint4
constexpr float NOTHING = -1e30f;

// log(sum(exp(x))) = peak + log(sum), gathered one part at a time. structs.py mirrors this.
struct LogSumExp {
  float peak, sum;
  __device__ static LogSumExp of(const float (&x)[8], const int (&)[8]) {
    LogSumExp all = {x[0], 0};
#pragma unroll
    for (int i = 1; i < 8; ++i) all.peak = fmaxf(all.peak, x[i]);
#pragma unroll
    for (int i = 0; i < 8; ++i) all.sum += __expf(x[i] - all.peak);
    return all;
  }
  __device__ void add(LogSumExp other) {
    const float ratio = __expf(-fabsf(peak - other.peak));
    sum = peak < other.peak ? sum * ratio + other.sum : sum + other.sum * ratio;
    peak = fmaxf(peak, other.peak);
  }
};

// The largest x, and the first point that has it. structs.py mirrors this.
struct ArgMax {
  float peak;
  int column;
  __device__ static ArgMax of(const float (&x)[8], const int (&ascending_points)[8]) {
    ArgMax best = {x[0], ascending_points[0]};
#pragma unroll
    for (int i = 1; i < 8; ++i)
      if (x[i] > best.peak) best = {x[i], ascending_points[i]};
    return best;
  }
  __device__ void add(ArgMax other) {
    if (other.peak > peak || (other.peak == peak && other.column < column)) *this = other;
  }
};

__device__ int tiles_of(int points) { return (points + ASSIGNMENT_TILE - 1) / ASSIGNMENT_TILE; }

// One point's result over all `others` points of the other image.
template <class Result>
__device__ Result join_tiles(const Result* by_tile, int n, int image, int point, int others) {
  const Result* first = by_tile + image * tiles_of(n) * n + point;
  Result result = *first;
#pragma unroll 8
  for (int tile = 1; tile < tiles_of(others); ++tile) result.add(first[tile * n]);
  return result;
}

// A block's tile: blockIdx.x is its place in the second image, and blockIdx.y its place in the first.
// Each thread also stands for one of its points, those of the first image first.
struct SimilarityTile {
  int n, starts[2], counts[2];
  int side, point, others;  // this thread's, and the count of the other side
  bool has_point;

  __device__ SimilarityTile(const Pair* pair, int n) : n(n) {
    starts[0] = blockIdx.y * ASSIGNMENT_TILE;
    starts[1] = blockIdx.x * ASSIGNMENT_TILE;
    counts[0] = pair->counts[0];
    counts[1] = pair->counts[1];
    side = threadIdx.x / ASSIGNMENT_TILE;
    point = (side ? starts[1] : starts[0]) + threadIdx.x % ASSIGNMENT_TILE;
    others = side ? counts[0] : counts[1];
    has_point = point < (side ? counts[1] : counts[0]);
  }

  __device__ bool is_empty() const { return starts[0] >= counts[0] || starts[1] >= counts[1]; }

  // The i-th of a lane's 8 rows (side 0) or columns (side 1), within the tile. A warp has 64 x 32.
  __device__ static int lane_point(int side, int i) {
    const int warp = threadIdx.x / WARP;
    return side ? warp % 4 * 32 + i / 2 * 8 + 2 * lane_member() + i % 2 : warp / 4 * 64 + 8 * i + lane_quad();
  }

  // S at those. Beyond an image's count it repeats the last point.
  __device__ void multiply(const uint4* __restrict__ projected, float (&similarities)[8][8]) const {
    const auto words_of = [&](int side, int in_tile) {  // a member takes every fourth word of a point
      const int point = min(starts[side] + in_tile, counts[side] - 1);
      return (side * n + point) * POINT_WORDS + lane_member();
    };
    const int first_column = threadIdx.x / WARP % 4 * 32 + lane_quad();
    float sums[4][4][4] = {};
#pragma unroll
    for (int k = 0; k < POINT_WORDS; k += 4) {
      uint4 rows[8], columns[4];
#pragma unroll
      for (int r = 0; r < 8; ++r) rows[r] = projected[words_of(0, lane_point(0, r)) + k];
#pragma unroll
      for (int t = 0; t < 4; ++t) columns[t] = projected[words_of(1, first_column + 8 * t) + k];
#pragma unroll
      for (int m = 0; m < 4; ++m)
#pragma unroll
        for (int t = 0; t < 4; ++t) {
          const uint4 upper = rows[2 * m], lower = rows[2 * m + 1], column = columns[t];
          multiply_add(sums[m][t], {upper.x, upper.y}, {lower.x, lower.y}, {column.x, column.y});
          multiply_add(sums[m][t], {upper.z, upper.w}, {lower.z, lower.w}, {column.z, column.w});
        }
    }
#pragma unroll
    for (int r = 0; r < 8; ++r)
#pragma unroll
      for (int c = 0; c < 8; ++c) similarities[r][c] = sums[r / 2][c / 2][2 * (r % 2) + c % 2];
  }

  // For each point, reduces factor * S + the other point's `offset` over the tile, into `by_tile`.
  // A row is spread over 16 lanes of the block, and so is a column. Their parts meet in shared memory.
  template <class Result>
  __device__ void reduce(const f16* projected, float factor, float offset, Result* by_tile) const {
    __shared__ float offsets[2][ASSIGNMENT_TILE];
    __shared__ Result parts[2][ASSIGNMENT_TILE][16 + 1];  // an odd length spreads them over the banks
    float similarities[8][8];
    multiply((const uint4*)projected, similarities);
    offsets[side][threadIdx.x % ASSIGNMENT_TILE] = has_point ? offset : NOTHING;
    __syncthreads();

    const int warp = threadIdx.x / WARP;
#pragma unroll
    for (int own = 0; own < 2; ++own) {
      const int part = own ? warp / 4 * 8 + lane_quad() : warp % 4 * 4 + lane_member();
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        float terms[8];
        int points[8];
#pragma unroll
        for (int j = 0; j < 8; ++j) {
          const int other = lane_point(1 - own, j);
          terms[j] = factor * (own ? similarities[j][i] : similarities[i][j]) + offsets[1 - own][other];
          points[j] = starts[1 - own] + other;
        }
        parts[own][lane_point(own, i)][part] = Result::of(terms, points);
      }
    }
    __syncthreads();

    const Result* own_parts = parts[side][threadIdx.x % ASSIGNMENT_TILE];
    Result result = own_parts[0];
#pragma unroll
    for (int part = 1; part < 16; ++part) result.add(own_parts[part]);
    const int other_tile = (side ? starts[0] : starts[1]) / ASSIGNMENT_TILE;
    if (has_point) by_tile[(side * tiles_of(n) + other_tile) * n + point] = result;
  }
};

// The first pass: the sums in each point's bias.
extern "C" __global__ void __launch_bounds__(ASSIGNMENT_THREADS)
    assignment_sums(const Pair* pair, const f16* projected, int n, LogSumExp* sums) {
  const SimilarityTile tile(pair, n);
  if (!tile.is_empty()) tile.reduce(projected, 1, 0, sums);
}

// The second pass: each point's `bias` and likeliest partner. `peak` is log P without its own bias.
extern "C" __global__ void __launch_bounds__(ASSIGNMENT_THREADS)
    assignment_argmax(const Pair* pair, const f16* projected, int n, const float* matchability,
                      const LogSumExp* sums, float* bias, ArgMax* nearest) {
  const SimilarityTile tile(pair, n);
  if (tile.is_empty()) return;
  float own_bias = 0;
  if (tile.has_point) {
    const int i = tile.side * n + tile.point;
    const LogSumExp total = join_tiles(sums, n, tile.side, tile.point, tile.others);
    const float log_sigmoid = fminf(matchability[i], 0) - log1pf(expf(-fabsf(matchability[i])));
    own_bias = log_sigmoid - total.peak - logf(total.sum);
    if (tile.side == 0 && blockIdx.x == 0) bias[i] = own_bias;
  }
  tile.reduce(projected, 2, own_bias, nearest);
}

// Mutual nearest neighbours and their probabilities, as [CAPACITY] on the device and on the host.
// -1 and 0 where there is none. A thread takes a point of the first image.
extern "C" __global__ void mutual_matches(const Pair* pair, int n, const float* bias, const ArgMax* nearest,
                                          int* matches, float* scores, int* matches_on_host, float* scores_on_host) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= CAPACITY) return;
  int match = -1;
  float score = 0;
  if (i < pair->to_match(0)) {
    const ArgMax best = join_tiles(nearest, n, 0, i, pair->counts[1]);
    const bool is_real = best.column < pair->counts[1];  // padding can only win against -infinity
    if (is_real && join_tiles(nearest, n, 1, best.column, pair->counts[0]).column == i) {
      match = best.column;
      score = expf(best.peak + bias[i]);
    }
  }
  matches[i] = matches_on_host[i] = match;
  scores[i] = scores_on_host[i] = score;
}
