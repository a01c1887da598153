// `assignment` of models/lightglue.py, without ever storing the N x N similarities: each of two
// passes works them out again. Side 1 is the transposed problem, so both reduce along rows.

constexpr int ROWS = 32, WARPS = 8, CHUNKS = 256 / 8;  // a point's 256 halves come 8 at a time
constexpr float HIDDEN = -1e4f;

// log(sum(exp(x))), gathered one part at a time.
struct LogTotal {
  float peak, sum;
  __device__ static LogTotal of(float x, int) { return {x, 1}; }
  __device__ void add(LogTotal other) {
    const float ratio = __expf(-fabsf(peak - other.peak));
    sum = peak < other.peak ? sum * ratio + other.sum : sum + other.sum * ratio;
    peak = fmaxf(peak, other.peak);
  }
};

// The largest x, and the first column that has it.
struct Best {
  float peak;
  int column;
  __device__ static Best of(float x, int column) { return {x, column}; }
  __device__ void add(Best other) {
    if (other.peak > peak || (other.peak == peak && other.column < column)) *this = other;
  }
};

// Reduces term(similarity, the column's place in [2, n]) over the columns, for the block's ROWS
// points. Thread r gets row r's result.
template <class Result, class Term>
__device__ Result along_rows(const uint4* __restrict__ projected, int n, Term term) {
  __shared__ Result parts[4 * WARPS][ROWS];
  const int warp = threadIdx.x / 32, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  const int first_row = blockIdx.y * n + blockIdx.x * ROWS, first_column = (1 - blockIdx.y) * n;
  uint4 rows[4][CHUNKS / 4];
  Result results[4];
#pragma unroll
  for (int r = 0; r < 4; ++r) {
    results[r] = Result::of(-1e30f, 0);
#pragma unroll
    for (int k = 0; k < CHUNKS / 4; ++k) rows[r][k] = projected[(first_row + 8 * r + g) * CHUNKS + 4 * k + t];
  }
#pragma unroll 2
  for (int start = 8 * warp; start < n; start += 8 * WARPS) {
    float sums[2][4] = {};
#pragma unroll
    for (int k = 0; k < CHUNKS / 4; ++k) {
      const uint4 column = projected[(first_column + start + g) * CHUNKS + 4 * k + t];
#pragma unroll
      for (int m = 0; m < 2; ++m) {
        const uint4 upper = rows[2 * m][k], lower = rows[2 * m + 1][k];
        multiply_add(sums[m], {upper.x, upper.y}, {lower.x, lower.y}, {column.x, column.y});
        multiply_add(sums[m], {upper.z, upper.w}, {lower.z, lower.w}, {column.z, column.w});
      }
    }
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int column = start + 2 * t + i % 2;
      results[i / 2].add(Result::of(term(sums[i / 4][i % 4], first_column + column), column));
    }
  }
#pragma unroll
  for (int r = 0; r < 4; ++r) parts[4 * warp + t][8 * r + g] = results[r];
  __syncthreads();
  Result result = parts[0][threadIdx.x % ROWS];
#pragma unroll 1
  for (int i = 1; threadIdx.x < ROWS && i < 4 * WARPS; ++i) result.add(parts[i][threadIdx.x]);
  return result;
}

// log P[i, j] = 2 similarity[i, j] + own[0, i] + own[1, j]
extern "C" __global__ void __launch_bounds__(32 * WARPS)
    weigh(const uint4* projected, i64 n, const float* matchability, const float* valid, float* own) {
  const LogTotal total = along_rows<LogTotal>(
      projected, n, [=](float similarity, int j) { return similarity + (1 - valid[j]) * HIDDEN; });
  if (threadIdx.x >= ROWS) return;
  const int i = blockIdx.y * n + blockIdx.x * ROWS + threadIdx.x;
  const float log_sigmoid = fminf(matchability[i], 0) - log1pf(expf(-fabsf(matchability[i])));
  own[i] = log_sigmoid - total.peak - logf(total.sum) + (1 - valid[i]) * HIDDEN;
}

extern "C" __global__ void __launch_bounds__(32 * WARPS)
    choose(const uint4* projected, i64 n, const float* own, Best* choices) {
  const Best best =
      along_rows<Best>(projected, n, [=](float similarity, int j) { return 2 * similarity + own[j]; });
  if (threadIdx.x < ROWS) choices[blockIdx.y * n + blockIdx.x * ROWS + threadIdx.x] = best;
}

// Keeps the choices that are returned. `matches` and `scores` are in host memory.
extern "C" __global__ void pair_up(i64 n, const float* own, const Best* choices, int* matches, float* scores) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const bool mutual = choices[n + choices[i].column].column == i;
  matches[i] = mutual ? choices[i].column : -1;
  scores[i] = mutual ? expf(choices[i].peak + own[i]) : 0;
}
