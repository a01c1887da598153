// What surrounds the engines on the GPU. Compiled by NVRTC for the GPU at hand, with these defined:
// RADIUS, BORDER, REFINEMENT (models/extractor.py), LIMIT (keypoints wanted), ROOM (LIMIT rounded
// up) and DESCRIPTOR (its length). selection.py is the same selection on the host.

typedef long long i64;
typedef unsigned long long u64;
typedef unsigned char u8;

// One image's features. gpu_slot.py has the same layout.
struct Features {
  int count, unused[63];
  float keypoints[ROOM][2];
  float scores[ROOM];
  uint4 descriptors[ROOM][DESCRIPTOR / 8];  // FP16
};

// Goes up in front of each image, so that one CUDA graph serves every slot and threshold.
struct Request {
  int candidates;
  float threshold;
  int mask_width, mask_height;
  const u8* mask;
  Features *slot, *slot_on_host;
};

// uint8 source -> the network's input: shrunk by area, padded by replication, scaled to 0..1.
extern "C" __global__ void prepare(const u8* source, i64 source_width, i64 source_height,
                                   float* image, i64 padded_width, i64 left, i64 top, i64 width,
                                   i64 height) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y;
  if (column >= padded_width) return;
  const int w = width, h = height, sw = source_width, sh = source_height;
  const int x = min(max(column - (int)left, 0), w - 1), y = min(max(row - (int)top, 0), h - 1);
  float value = 0;
  if (w == sw && h == sh) {
    value = source[y * sw + x];
  } else {
    // In units of 1/w and 1/h of a source pixel, every overlap is a whole number.
    for (int v = y * sh / h; v * h < (y + 1) * sh; ++v) {
      const float tall = min((v + 1) * h, (y + 1) * sh) - max(v * h, y * sh);
      for (int u = x * sw / w; u * w < (x + 1) * sw; ++u)
        value += tall * (min((u + 1) * w, (x + 1) * sw) - max(u * w, x * sw)) * source[v * sw + u];
    }
    value = floorf(value / ((float)sw * sh) + 0.5f);
  }
  image[row * padded_width + column] = value / 255;
}

// Non-maximum suppression with two recovery rounds, on one tile per block. Each round needs
// 2 RADIUS more of the surroundings. Scores at or under the threshold can only suppress lower
// ones, so they are dropped first.
constexpr int TILE = 32, HALO = 5 * RADIUS, SIDE = TILE + 2 * HALO;

extern "C" __global__ void suppress(Request* request, const float* scores, i64 stride, i64 width,
                                    i64 height, i64 image_width, i64 image_height,
                                    u64* candidates) {
  __shared__ float live[SIDE * SIDE], row_max[SIDE * SIDE];
  __shared__ bool is_peak[SIDE * SIDE];
  const int left = blockIdx.x * TILE - HALO, top = blockIdx.y * TILE - HALO;
  const float threshold = request->threshold;

  for (int i = threadIdx.x; i < SIDE * SIDE; i += blockDim.x) {
    const int x = left + i % SIDE, y = top + i / SIDE;
    const float score = x >= 0 && x < width && y >= 0 && y < height ? scores[y * stride + x] : 0;
    live[i] = score > threshold ? score : 0;
    is_peak[i] = false;
  }
#pragma unroll
  for (int round = 0; round < 3; ++round) {
    const int margin = (2 * round + 1) * RADIUS, n = SIDE - 2 * margin;
    __syncthreads();
    for (int j = threadIdx.x; j < n * (n + 2 * RADIUS); j += blockDim.x) {
      const int i = (margin - RADIUS + j / n) * SIDE + margin + j % n;
      float best = 0;
      for (int d = -RADIUS; d <= RADIUS; ++d) best = fmaxf(best, live[i + d]);
      row_max[i] = best;
    }
    __syncthreads();
    for (int j = threadIdx.x; j < n * n; j += blockDim.x) {
      const int i = (margin + j / n) * SIDE + margin + j % n;
      if (live[i] == 0 || live[i] < row_max[i]) continue;
      float best = 0;
      for (int d = -RADIUS; d <= RADIUS; ++d) best = fmaxf(best, row_max[i + d * SIDE]);
      if (live[i] == best) is_peak[i] = true;
    }
    __syncthreads();
    if (round == 2) break;
    for (int j = threadIdx.x; j < n * n; j += blockDim.x) {
      const int i = (margin + j / n) * SIDE + margin + j % n;
      if (!is_peak[i]) continue;
      for (int dy = -RADIUS; dy <= RADIUS; ++dy)
        for (int dx = -RADIUS; dx <= RADIUS; ++dx) live[i + dy * SIDE + dx] = 0;
    }
  }

  for (int j = threadIdx.x; j < TILE * TILE; j += blockDim.x) {
    const int u = HALO + j % TILE, v = HALO + j / TILE, x = left + u, y = top + v;
    if (!is_peak[v * SIDE + u]) continue;
    if (x < BORDER || x >= width - BORDER || y < BORDER || y >= height - BORDER) continue;
    if (request->mask) {
      const i64 mask_x = (2 * x + 1) * request->mask_width / (2 * image_width);
      const i64 mask_y = (2 * y + 1) * request->mask_height / (2 * image_height);
      if (!request->mask[mask_y * request->mask_width + mask_x]) continue;
    }
    // Positive floats sort as their bits do. Among equal scores the earlier pixel wins.
    const u64 key = (u64)__float_as_uint(scores[y * stride + x]) << 32 | ~((unsigned)y << 16 | x);
    candidates[atomicAdd(&request->candidates, 1)] = key;
  }
}

// Top-k without a sort: a warp counts the candidates that beat its own, which is that one's place.
// It gives up at LIMIT, so weak candidates cost little.
extern "C" __global__ void rank(const Request* request, const u64* candidates, const float* scores,
                                i64 stride, Features* out) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
  const int lane = thread % 32, total = request->candidates, count = min(total, LIMIT);
  if (thread == 0) out->count = count;
  for (int i = count + thread; i < ROOM; i += threads)
    out->keypoints[i][0] = out->keypoints[i][1] = out->scores[i] = 0;

  for (int i = thread / 32; i < total; i += threads / 32) {
    const u64 key = candidates[i];
    int place = 0;
    for (int start = 0; start < total && place < LIMIT; start += 32 * 16) {
      int better = 0;
#pragma unroll
      for (int k = 0; k < 16; ++k) {
        const int j = start + 32 * k + lane;
        better += j < total && candidates[j] > key;
      }
      for (int d = 16; d; d /= 2) better += __shfl_xor_sync(~0u, better, d);
      place += better;
    }
    if (lane || place >= LIMIT) continue;

    const int x = ~key & 0xffff, y = ~key >> 16 & 0xffff;
    float sum = REFINEMENT ? 0 : 1, sum_x = 0, sum_y = 0;
    for (int dy = -2; REFINEMENT && dy <= 2; ++dy)
      for (int dx = -2; dx <= 2; ++dx) {
        const float score = scores[(y + dy) * stride + x + dx];
        const float weight = REFINEMENT == 2 ? expf(10 * score) : score;
        sum += weight, sum_x += weight * dx, sum_y += weight * dy;
      }
    out->keypoints[place][0] = x + sum_x / sum;
    out->keypoints[place][1] = y + sum_y / sum;
    out->scores[place] = __uint_as_float(key >> 32);
  }
}

// Copies the features into their slot, and all but the descriptors to the host.
extern "C" __global__ void keep(const Request* request, const uint4* features) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= sizeof(Features) / 16) return;
  ((uint4*)request->slot)[i] = features[i];
  if (i < (sizeof(Features) - sizeof(Features::descriptors)) / 16)
    ((uint4*)request->slot_on_host)[i] = features[i];
}

// Two slots -> the matcher's inputs [2, n, ...], with zeros for padding.
extern "C" __global__ void stack(const Features* first, const Features* second, i64 n, i64 width0,
                                 i64 height0, i64 width1, i64 height1, uint4* descriptors,
                                 float* keypoints, float* valid, float* sizes) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x, side = blockIdx.y;
  const int point = i / (DESCRIPTOR / 8), part = i % (DESCRIPTOR / 8), row = side * n + point;
  if (point >= n) return;
  const Features* from = side ? second : first;
  const bool real = point < from->count;
  descriptors[row * (DESCRIPTOR / 8) + part] = real ? from->descriptors[point][part] : uint4{};
  if (part) return;
  keypoints[2 * row] = real ? from->keypoints[point][0] : 0;
  keypoints[2 * row + 1] = real ? from->keypoints[point][1] : 0;
  valid[row] = real;
  if (point) return;
  sizes[2 * side] = side ? width1 : width0;
  sizes[2 * side + 1] = side ? height1 : height0;
}
