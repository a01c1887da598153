// SuperPoint's first two convolutions and their pooling, in one kernel. As separate layers they
// take longer than the rest of the network, since each writes a full-resolution map.
// Macros: STEM_HIDDEN and STEM_OUTPUTS (their widths: multiples of 16, at most 64), STEM_PATCH
// (the side of the pixels that a block takes) and STEM_THREADS.
#include "tensor_core.cuh"
#include "types.cuh"

static_assert(STEM_PATCH == 16 && STEM_THREADS == 4 * WARP, "each of four warps takes 16 x 4 pixels");

// Each 3 x 3 convolution needs one more pixel all around.
constexpr int HIDDEN_SIDE = STEM_PATCH + 2;
constexpr int INPUT_SIDE = STEM_PATCH + 4;
constexpr int PLANES = STEM_HIDDEN / 16;  // the tensor cores take 16 channels at a time

// structs.py mirrors this.
struct StemWeights {
  float first[9][STEM_HIDDEN];  // tap, output
  float first_bias[STEM_HIDDEN];
  float second_bias[STEM_OUTPUTS];
  uint2 second[9][PLANES][STEM_OUTPUTS][4];  // FP16: tap, plane, output, member (4 inputs each)
};

// image [height, width] -> out [height / 2, width / 2, STEM_OUTPUTS]
extern "C" __global__ void __launch_bounds__(STEM_THREADS)
    stem(const float* image, int width, int height, const StemWeights* __restrict__ weights, f16* out) {
  __shared__ float input[INPUT_SIDE * INPUT_SIDE];
  // FP16: plane, pixel, 8 channels each. The spare pixel avoids bank conflicts.
  __shared__ uint4 hidden[PLANES][HIDDEN_SIDE * HIDDEN_SIDE + 1][2];
  const int left = blockIdx.x * STEM_PATCH, top = blockIdx.y * STEM_PATCH;

  for (int i = threadIdx.x; i < INPUT_SIDE * INPUT_SIDE; i += STEM_THREADS) {
    const int x = left - 2 + i % INPUT_SIDE, y = top - 2 + i / INPUT_SIDE;
    input[i] = x >= 0 && x < width && y >= 0 && y < height ? image[y * width + x] : 0;
  }
  __syncthreads();

  // The first convolution, in FP32. A thread keeps the weights of one group of 8 channels in
  // registers, and takes every PIXEL_STEP-th pixel.
  constexpr int GROUPS = STEM_HIDDEN / 8;
  constexpr int PIXEL_STEP = STEM_THREADS / GROUPS;
  const int group = threadIdx.x % GROUPS;
  const int first_pixel = threadIdx.x / GROUPS;  // PIXEL_STEP for threads that are left over
  float taps[9][8], bias[8];
#pragma unroll
  for (int c = 0; c < 8; ++c) {
#pragma unroll
    for (int tap = 0; tap < 9; ++tap) taps[tap][c] = weights->first[tap][8 * group + c];
    bias[c] = weights->first_bias[8 * group + c];
  }
  for (int i = first_pixel; i < HIDDEN_SIDE * HIDDEN_SIDE && first_pixel < PIXEL_STEP; i += PIXEL_STEP) {
    const int u = i % HIDDEN_SIDE, v = i / HIDDEN_SIDE;
    const int x = left - 1 + u, y = top - 1 + v;
    float value[8];
#pragma unroll
    for (int c = 0; c < 8; ++c) {
      value[c] = bias[c];
#pragma unroll
      for (int tap = 0; tap < 9; ++tap) value[c] += taps[tap][c] * input[(v + tap / 3) * INPUT_SIDE + u + tap % 3];
      value[c] = fmaxf(value[c], 0);
    }
    const uint4 packed = {pack_halves(value[0], value[1]), pack_halves(value[2], value[3]),
                          pack_halves(value[4], value[5]), pack_halves(value[6], value[7])};
    // Outside the image lies the second convolution's zero padding.
    hidden[group / 2][i][group % 2] = x >= 0 && x < width && y >= 0 && y < height ? packed : uint4{};
  }
  __syncthreads();

  // The second, as a matrix product for each tap and plane: A's rows are pixels, and B's columns
  // are output channels. A warp's 16 x 4 pixels are four tiles of 8 x 2:
  //
  //            x 0..7   x 8..15
  //   y 0, 1   tile 0   tile 1       A lane's `upper` is the pixel at x = quad in a tile's first
  //   y 2, 3   tile 2   tile 3       line, and its `lower` the pixel below that.
  //
  // So sums[tile][n] has channels 8 n + 2 member and the next, first of one pixel and then the other.
  const int warp_top = threadIdx.x / WARP * 4;
  const int quad = lane_quad(), member = lane_member();
  float sums[4][STEM_OUTPUTS / 8][4] = {};
  for (int tap = 0; tap < 9; ++tap)
#pragma unroll
    for (int plane = 0; plane < PLANES; ++plane) {
      // A pixel's plane is four uint2, one for each member.
      const uint2* corner = (const uint2*)hidden[plane][(warp_top + tap / 3) * HIDDEN_SIDE + tap % 3 + quad] + member;
      uint2 pixels[4][2];  // line, left or right tile
#pragma unroll
      for (int line = 0; line < 4; ++line)
#pragma unroll
        for (int half = 0; half < 2; ++half) pixels[line][half] = corner[4 * (line * HIDDEN_SIDE + 8 * half)];
#pragma unroll
      for (int n = 0; n < STEM_OUTPUTS / 8; ++n) {
        const uint2 filter = weights->second[tap][plane][8 * n + quad][member];
#pragma unroll
        for (int tile = 0; tile < 4; ++tile) {
          const int line = tile / 2 * 2, half = tile % 2;
          multiply_add(sums[tile][n], pixels[line][half], pixels[line + 1][half], filter);
        }
      }
    }

  // 2 x 2 pooling, bias and ReLU. A lane holds both lines of its pixel column, and the column beside
  // it is in the neighbouring quad, 4 lanes away. The two swap: the even quad finishes the channels
  // of n, and the odd quad those of n + 1.
  const bool odd_quad = quad % 2;
#pragma unroll
  for (int tile = 0; tile < 4; ++tile)
#pragma unroll
    for (int n = 0; n < STEM_OUTPUTS / 8; n += 2) {
      const int x = (left + tile % 2 * 8 + quad) / 2;
      const int y = (top + warp_top) / 2 + tile / 2;
      const int channel = 8 * (n + odd_quad) + 2 * member;
      float result[2];
#pragma unroll
      for (int c = 0; c < 2; ++c) {
        const float for_even = fmaxf(sums[tile][n][c], sums[tile][n][c + 2]);
        const float for_odd = fmaxf(sums[tile][n + 1][c], sums[tile][n + 1][c + 2]);
        const float received = __shfl_xor_sync(ALL_LANES, odd_quad ? for_even : for_odd, 4);
        const float pooled = fmaxf(odd_quad ? for_odd : for_even, received);
        result[c] = fmaxf(pooled + weights->second_bias[channel + c], 0);
      }
      if (x < width / 2 && y < height / 2)
        ((unsigned*)out)[((y * (width / 2) + x) * STEM_OUTPUTS + channel) / 2] = pack_halves(result[0], result[1]);
    }
}
