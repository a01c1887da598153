// What the layers' kernels hand to one another. program.py mirrors it.
#pragma once
#include "instructions.cuh"
#include "pair.cuh"
#include "tensor_core.cuh"
#include "types.cuh"

constexpr int WIDTH = 256;
constexpr int HEADS = 4;
constexpr int STATE_WORDS = WIDTH / 8;  // in uint4
constexpr int HEAD_WORDS = STATE_WORDS / HEADS;

// One image's, in FP16. Rows from its count of keypoints on may hold anything, and reach no other row.
struct Activations {
  uint4 states[CAPACITY][STATE_WORDS];
  uint4 messages[CAPACITY][STATE_WORDS];
  uint4 projections[3][CAPACITY][STATE_WORDS];  // queries, keys and values; two if the queries are the keys
  float2 positions[CAPACITY];                   // centred, with the longer side from -1 to 1
};

// What one attention unit does with one image of the pair. Unit 2 l is layer l's self attention, and
// 2 l + 1 its cross attention. Unit 0 does not depend on the other image, so it works in `Activations`
// that are kept for the slot's next pairing, and unit 1 starts from those.
struct Task {
  int count;  // of keypoints, even if it is skipped
  bool is_skipped;
  int kept, input, output;  // indices of `Activations`

  __device__ Task(const Pair& pair, unsigned image, int unit) {
    const bool is_new = pair.request.is_new[image], runs = pair.runs(unit / 2);
    count = pair.counts[image];
    is_skipped = unit == 0 ? !is_new : !runs;
    kept = pair.request.kept[image];
    input = unit <= 1 ? kept : image;
    output = unit == 0 ? kept : image;
  }
};

extern __shared__ uint4 shared_words[];

// Eight consecutive channels of one keypoint.
struct alignas(16) Channels {
  float at[8];

  __device__ static Channels of(uint4 word) {
    const float2 a = unpack_halves(word.x), b = unpack_halves(word.y);
    const float2 c = unpack_halves(word.z), d = unpack_halves(word.w);
    return {a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y};
  }

  __device__ uint4 word() const {
    return {pack_halves(at[0], at[1]), pack_halves(at[2], at[3]), pack_halves(at[4], at[5]),
            pack_halves(at[6], at[7])};
  }

  __device__ Channels operator+(const Channels& other) const {
    Channels sum;
#pragma unroll
    for (int c = 0; c < 8; ++c) sum.at[c] = at[c] + other.at[c];
    return sum;
  }
};

// A lane's part of four products side by side, in the row `quad` (half 0) or `quad + 8` (half 1).
// Column 8 t + 2 member + e of the 32 becomes channel 8 member + 2 t + e, so that a lane has whole words
// to store. weights.py orders the weights to suit.
__device__ Channels lane_channels(const float (*sums)[4], int half) {
  Channels channels;
#pragma unroll
  for (int c = 0; c < 8; ++c) channels.at[c] = sums[c / 2][2 * half + c % 2];
  return channels;
}

// `multiply_add`, for an A as `load_matrices` gives it.
__device__ void multiply_add(float* sum, uint4 a, uint2 column) {
  multiply_add(sum, {a.x, a.z}, {a.y, a.w}, column);
}

__device__ float quad_sum(float x) {
  x += __shfl_xor_sync(ALL_LANES, x, 1);
  return x + __shfl_xor_sync(ALL_LANES, x, 2);
}

__device__ float quad_max(float x) {
  x = fmaxf(x, __shfl_xor_sync(ALL_LANES, x, 1));
  return fmaxf(x, __shfl_xor_sync(ALL_LANES, x, 2));
}
