// messages = softmax(q k^T) v, a tile of keys at a time, as in FlashAttention (arXiv 2205.14135).
//
// A block takes one head of some queries, and a warp WARP_QUERIES of those. Where the queries are too few to
// occupy the GPU, KEY_WARPS warps share the same ones and divide the keys. Logits are in base 2.
// Macros: those two, ATTENTION_THREADS, WARP_KEYS (a warp's share of a tile) and KEY_STAGES (tiles in
// shared memory).
#include "instructions.cuh"
#include "pair.cuh"
#include "tensors.cuh"

constexpr int QUERY_WARPS = ATTENTION_THREADS / WARP / KEY_WARPS;
constexpr int TILE_KEYS = KEY_WARPS * WARP_KEYS;
constexpr int QUERY_PRODUCTS = WARP_QUERIES / 16;
constexpr int LANE_QUERIES = WARP_QUERIES / 8;  // quad, quad + 8 and so on
constexpr float NO_LOGIT = -1e30f;

// Word w of key k is at [k][w ^ k % 8], so that the same word of eight keys is in different banks.
struct KeyTile {
  uint4 keys[TILE_KEYS][HEAD_WORDS];
  uint4 values[TILE_KEYS][HEAD_WORDS];

  // Beyond `count` it repeats the last key.
  __device__ void fetch(const uint4* head_keys, const uint4* head_values, int first, int count) {
    constexpr int PASS_KEYS = ATTENTION_THREADS / HEAD_WORDS;
    const int key = threadIdx.x / HEAD_WORDS, word = threadIdx.x % HEAD_WORDS, place = word ^ key % 8;
#pragma unroll
    for (int pass = 0; pass < TILE_KEYS; pass += PASS_KEYS) {
      const unsigned row = min(first + key + pass, count - 1);
      copy_async(&keys[key + pass][place], head_keys + word + u64(row) * STATE_WORDS);
      copy_async(&values[key + pass][place], head_values + word + u64(row) * STATE_WORDS);
    }
  }
};

// A lane's part of the softmax so far: the largest logit, the total of 2^(logit - peak), and the sum of
// those times the values.
struct alignas(16) Softmax {
  float sums[QUERY_PRODUCTS][8][4];
  float peaks[LANE_QUERIES];
  float totals[LANE_QUERIES];

  __device__ void scale(int query, float factor) {
    totals[query] *= factor;
#pragma unroll
    for (int c = 0; c < 16; ++c) sums[query / 2][c / 2][2 * (query % 2) + c % 2] *= factor;
  }

  __device__ void raise_peak(int query, float logit) {
    const float peak = fmaxf(peaks[query], logit);
    scale(query, quick_exp2(peaks[query] - peak));
    peaks[query] = peak;
  }

  __device__ void merge(const Softmax& other) {
#pragma unroll
    for (int q = 0; q < LANE_QUERIES; ++q) {
      raise_peak(q, other.peaks[q]);
      const float factor = quick_exp2(other.peaks[q] - peaks[q]);
      totals[q] += factor * other.totals[q];
#pragma unroll
      for (int c = 0; c < 16; ++c) {
        const int element = 2 * (q % 2) + c % 2;
        sums[q / 2][c / 2][element] += factor * other.sums[q / 2][c / 2][element];
      }
    }
  }
};

// A lane's part of the logits of a warp's queries and keys.
struct Logits {
  static constexpr int PER_QUERY = WARP_KEYS / 4;
  float sums[QUERY_PRODUCTS][WARP_KEYS / 8][4] = {};

  __device__ float& at(int query, int i) { return sums[query / 2][i / 2][2 * (query % 2) + i % 2]; }

  __device__ Logits(const uint4 (&queries)[QUERY_PRODUCTS][4], const uint4 (*keys)[HEAD_WORDS]) {
    const int lane = threadIdx.x % WARP;
#pragma unroll
    for (int k = 0; k < 4; ++k)
#pragma unroll
      for (int t = 0; t < WARP_KEYS / 8; t += 2) {
        const uint4 b = load_matrices(&keys[8 * t + lane / 16 * 8 + lane % 8][(2 * k + lane / 8 % 2) ^ lane % 8]);
#pragma unroll
        for (int m = 0; m < QUERY_PRODUCTS; ++m) {
          multiply_add(sums[m][t], queries[m][k], {b.x, b.y});
          multiply_add(sums[m][t + 1], queries[m][k], {b.z, b.w});
        }
      }
  }

  __device__ void mask_from(int first_key) {
#pragma unroll
    for (int q = 0; q < LANE_QUERIES; ++q)
#pragma unroll
      for (int i = 0; i < PER_QUERY; ++i)
        if (i / 2 * 8 + 2 * lane_member() + i % 2 >= first_key) at(q, i) = NO_LOGIT;
  }

  __device__ void add_to(Softmax& softmax, const uint4 (*values)[HEAD_WORDS]) {
#pragma unroll
    for (int q = 0; q < LANE_QUERIES; ++q) {
      float peak = at(q, 0);
#pragma unroll
      for (int i = 1; i < PER_QUERY; ++i) peak = fmaxf(peak, at(q, i));
      softmax.raise_peak(q, quad_max(peak));
    }
    const int lane = threadIdx.x % WARP;
#pragma unroll
    for (int k = 0; k < WARP_KEYS / 16; ++k) {
      uint2 weights[LANE_QUERIES];
#pragma unroll
      for (int q = 0; q < LANE_QUERIES; ++q) {
        float powers[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) powers[i] = quick_exp2(at(q, 4 * k + i) - softmax.peaks[q]);
        softmax.totals[q] += (powers[0] + powers[1]) + (powers[2] + powers[3]);
        weights[q] = {pack_halves(powers[0], powers[1]), pack_halves(powers[2], powers[3])};
      }
#pragma unroll
      for (int t = 0; t < 8; t += 2) {
        const uint4 b = load_transposed_matrices(&values[16 * k + lane % 16][(t + lane / 16) ^ lane % 8]);
#pragma unroll
        for (int m = 0; m < QUERY_PRODUCTS; ++m) {
          multiply_add(softmax.sums[m][t], weights[2 * m], weights[2 * m + 1], {b.x, b.y});
          multiply_add(softmax.sums[m][t + 1], weights[2 * m], weights[2 * m + 1], {b.z, b.w});
        }
      }
    }
  }
};

// A warp's queries, as `load_matrices` would give them. Beyond `count` it repeats the last one.
__device__ void load_queries(uint4 (&queries)[QUERY_PRODUCTS][4], const uint4* head_queries, int first, int count) {
#pragma unroll
  for (int m = 0; m < QUERY_PRODUCTS; ++m) {
    const int row = first + 16 * m + lane_quad();
    const unsigned* upper = (const unsigned*)(head_queries + min(row, count - 1) * STATE_WORDS) + lane_member();
    const unsigned* lower = (const unsigned*)(head_queries + min(row + 8, count - 1) * STATE_WORDS) + lane_member();
#pragma unroll
    for (int k = 0; k < 4; ++k) queries[m][k] = {upper[8 * k], lower[8 * k], upper[8 * k + 4], lower[8 * k + 4]};
  }
}

// Gathers the parts of the warps that share queries in the first of them, by halves.
__device__ void merge_key_warps(Softmax& softmax, int key_warp) {
  constexpr int SHARERS = QUERY_WARPS * WARP;
  Softmax* parts = (Softmax*)shared_words;
#pragma unroll
  for (int half = KEY_WARPS / 2; half > 0; half /= 2) {
    __syncthreads();
    if (half <= key_warp && key_warp < 2 * half) parts[threadIdx.x - half * SHARERS] = softmax;
    __syncthreads();
    if (key_warp < half) softmax.merge(parts[threadIdx.x]);
  }
}

// blockIdx.y is HEADS * image + head. In a cross attention, the keys and values are the other image's.
extern "C" __global__ void __launch_bounds__(ATTENTION_THREADS, 2)
    attend(const Pair* pair, int unit, int projections, Activations* images) {
  const unsigned image = blockIdx.y / HEADS, head_word = blockIdx.y % HEADS * HEAD_WORDS;
  const Task task(*pair, image, unit), source(*pair, image ^ (unit & 1), unit);
  const int query_count = task.count, key_count = source.count;
  const int block_query = blockIdx.x * QUERY_WARPS * WARP_QUERIES;
  if (task.is_skipped | (block_query >= query_count) | (key_count == 0)) return;

  KeyTile* tiles = (KeyTile*)shared_words;
  const auto fetch = [&](unsigned tile) {
    const uint4* keys = images[source.input].projections[projections - 2][0] + head_word;
    const uint4* values = images[source.input].projections[projections - 1][0] + head_word;
    if (tile * TILE_KEYS < key_count) tiles[tile % KEY_STAGES].fetch(keys, values, tile * TILE_KEYS, key_count);
    commit_copies();
  };
#pragma unroll
  for (int tile = 0; tile < KEY_STAGES - 1; ++tile) fetch(tile);

  const int warp = threadIdx.x / WARP, key_warp = warp / QUERY_WARPS;
  const int first_query = block_query + warp % QUERY_WARPS * WARP_QUERIES, first_key = key_warp * WARP_KEYS;
  uint4 queries[QUERY_PRODUCTS][4];
  load_queries(queries, images[task.input].projections[0][0] + head_word, first_query, query_count);

  Softmax softmax = {};
#pragma unroll
  for (int q = 0; q < LANE_QUERIES; ++q) softmax.peaks[q] = NO_LOGIT;
  for (unsigned tile = 0; tile * TILE_KEYS < key_count; ++tile) {
    wait_for_copies<KEY_STAGES - 2>();
    __syncthreads();
    fetch(tile + KEY_STAGES - 1);
    const int keys_left = key_count - tile * TILE_KEYS - first_key;
    if (keys_left <= 0) continue;
    const KeyTile& current = tiles[tile % KEY_STAGES];
    Logits logits(queries, current.keys + first_key);
    if (keys_left < WARP_KEYS) logits.mask_from(keys_left);
    logits.add_to(softmax, current.values + first_key);
  }
  merge_key_warps(softmax, key_warp);
  if (key_warp > 0) return;

#pragma unroll
  for (int q = 0; q < LANE_QUERIES; ++q) {
    softmax.scale(q, __fdividef(1, quad_sum(softmax.totals[q])));
    const int row = first_query + 8 * q + lane_quad();
    if (row >= query_count) continue;
    uint4* message = images[image].messages[row] + head_word + lane_member();
    message[0] = lane_channels(softmax.sums[q / 2], q % 2).word();
    message[4] = lane_channels(softmax.sums[q / 2] + 4, q % 2).word();
  }
}
