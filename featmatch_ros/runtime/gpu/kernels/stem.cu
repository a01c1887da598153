// SuperPoint's first two convolutions and their pooling, in one kernel. As separate layers they
// take longer than the rest of the network, since each writes a full-resolution map.
// STEM_A and STEM_B are their widths: multiples of 16, at most 64.
#ifdef STEM_A

constexpr int PATCH = 16, RIM = PATCH + 2, SOURCE = PATCH + 4, PLANES = STEM_A / 16;

// kernels.py packs this.
struct StemWeights {
  float first[9][STEM_A], first_bias[STEM_A], second_bias[STEM_B];
  uint2 second[9][PLANES][STEM_B][4];  // FP16: tap, 16 inputs, output, 4 of those inputs
};

__device__ unsigned two_halves(float low, float high) {
  unsigned both;
  asm("{.reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
      : "=r"(both) : "f"(low), "f"(high));
  return both;
}

// image [height, width] -> FP16 [height / 2, width / 2, STEM_B]. Four warps take one patch.
extern "C" __global__ void __launch_bounds__(128)
    stem(const float* image, long long width, long long height,
         const StemWeights* __restrict__ weights, unsigned* out) {
  __shared__ float source[SOURCE * SOURCE];
  __shared__ uint4 hidden[PLANES][RIM * RIM + 1][2];  // one spare, against bank conflicts
  const int w = width, h = height, left = blockIdx.x * PATCH, top = blockIdx.y * PATCH;

  for (int i = threadIdx.x; i < SOURCE * SOURCE; i += 128) {
    const int x = left - 2 + i % SOURCE, y = top - 2 + i / SOURCE;
    source[i] = x >= 0 && x < w && y >= 0 && y < h ? image[y * w + x] : 0;
  }
  __syncthreads();

  // The first convolution. A thread keeps the weights of eight channels, and walks over pixels.
  constexpr int GROUPS = STEM_A / 8, WALKERS = 128 / GROUPS;
  const int group = threadIdx.x % GROUPS, walker = threadIdx.x / GROUPS;
  float taps[10][8];
#pragma unroll
  for (int c = 0; c < 8; ++c) {
#pragma unroll
    for (int tap = 0; tap < 9; ++tap) taps[tap][c] = weights->first[tap][8 * group + c];
    taps[9][c] = weights->first_bias[8 * group + c];
  }
  for (int i = walker; i < RIM * RIM && walker < WALKERS; i += WALKERS) {
    const int u = i % RIM, v = i / RIM, x = left - 1 + u, y = top - 1 + v;
    float a[8];
#pragma unroll
    for (int c = 0; c < 8; ++c) {
      a[c] = taps[9][c];
#pragma unroll
      for (int tap = 0; tap < 9; ++tap) a[c] += taps[tap][c] * source[(v + tap / 3) * SOURCE + u + tap % 3];
      a[c] = fmaxf(a[c], 0);
    }
    const uint4 packed = {two_halves(a[0], a[1]), two_halves(a[2], a[3]), two_halves(a[4], a[5]),
                          two_halves(a[6], a[7])};
    hidden[group / 2][i][group % 2] = x >= 0 && x < w && y >= 0 && y < h ? packed : uint4{};
  }
  __syncthreads();

  // The second. A warp takes four rows, as four blocks of 8 x 2 pixels.
  const int row = threadIdx.x / 32 * 4, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
  float sums[4][STEM_B / 8][4] = {};
  for (int tap = 0; tap < 9; ++tap)
#pragma unroll
    for (int plane = 0; plane < PLANES; ++plane) {
      const uint2* corner = (const uint2*)hidden[plane][(row + tap / 3) * RIM + tap % 3 + g] + t;
      uint2 pixels[4][2];
#pragma unroll
      for (int k = 0; k < 8; ++k) pixels[k / 2][k % 2] = corner[4 * (k / 2 * RIM + k % 2 * 8)];
#pragma unroll
      for (int n = 0; n < STEM_B / 8; ++n) {
        const uint2 filter = weights->second[tap][plane][8 * n + g][t];
#pragma unroll
        for (int m = 0; m < 4; ++m)
          multiply_add(sums[m][n], pixels[m / 2 * 2][m % 2], pixels[m / 2 * 2 + 1][m % 2], filter);
      }
    }

  // Pooling. Of two lanes that hold neighbouring pixels, each finishes half of the channels.
#pragma unroll
  for (int m = 0; m < 4; ++m)
#pragma unroll
    for (int n = 0; n < STEM_B / 8; n += 2) {
      const int x = (left + m % 2 * 8 + g) / 2, y = (top + row) / 2 + m / 2, channel = 8 * (n + g % 2) + 2 * t;
      float best[2];
#pragma unroll
      for (int c = 0; c < 2; ++c) {
        const float even = fmaxf(sums[m][n][c], sums[m][n][c + 2]);
        const float odd = fmaxf(sums[m][n + 1][c], sums[m][n + 1][c + 2]);
        const float pooled = fmaxf(g % 2 ? odd : even, __shfl_xor_sync(~0u, g % 2 ? even : odd, 4));
        best[c] = fmaxf(pooled + weights->second_bias[channel + c], 0);
      }
      if (x < w / 2 && y < h / 2) out[((y * (w / 2) + x) * STEM_B + channel) / 2] = two_halves(best[0], best[1]);
    }
}

#endif
