// tracking/cpu/flow.py, and the pyramid that it reads. A block takes a point, and a thread a pixel of its
// window. The macros FLOW_* are its tuning.
#include "frame.cuh"

// As cv2.pyrDown does it, by [1 4 6 4 1] both ways. The result follows the image in memory.
extern "C" __global__ void halve_image(u8* pixels, int width, int height) {
  const Picture image = {pixels, width, height}, half = image.halved();
  const auto tap = [](int distance) { return distance == 0 ? 6 : abs(distance) == 1 ? 4 : 1; };
  FOR_EACH_IN_GRID(i, half.width * half.height) {
    float sum = 0;
#pragma unroll
    for (int k = 0; k < 25; ++k) {
      const int dx = k % 5 - 2, dy = k / 5 - 2;
      sum += tap(dx) * tap(dy) * image.pixel(i % half.width * 2 + dx, i / half.width * 2 + dy);
    }
    pixels[width * height + i] = sum / 256 + 0.5f;
  }
}

// Improves the offset on one level, and gives the correlation of the two windows.
__device__ __noinline__ float fit_level(Picture before, Picture after, int level, float2 point,
                                        float2* offset) {
  constexpr int SIDE = FLOW_WINDOW, BORDERED = SIDE + 2, AREA = SIDE * SIDE;
  static_assert(AREA <= LOCATE_THREADS);
  ROLLED for (int k = 0; k < level; ++k) before = before.halved(), after = after.halved();
  const float scale = 1.0f / (1 << level);
  const float2 start = point * scale;
  __shared__ float patch[BORDERED][BORDERED];
  __syncthreads();
  FOR_EACH(i, BORDERED * BORDERED) {
    const int x = i % BORDERED, y = i / BORDERED;
    patch[y][x] = before.bilinear(start + float2{float(x - BORDERED / 2), float(y - BORDERED / 2)});
  }
  __syncthreads();

  const int own = min(int(threadIdx.x), AREA - 1), x = own % SIDE, y = own / SIDE;
  const float weight = threadIdx.x < AREA;
  const float2 place = start + float2{float(x - SIDE / 2), float(y - SIDE / 2)};
  float2 gradient = scharr_gradient(patch, x + 1, y + 1) * weight;
  float wanted = patch[y + 1][x + 1] * weight;
  const float* sums = block_sums({gradient.x, gradient.y, wanted, gradient.x * gradient.x,
                                  gradient.x * gradient.y, gradient.y * gradient.y});
  const float2 mean = float2{sums[0], sums[1]} * (1.0f / AREA);
  const float xy = sums[4] - mean.x * sums[1];
  const Matrix2 structure = {sums[3] - mean.x * sums[0] + FLOW_DAMPING * AREA, xy, xy,
                             sums[5] - mean.y * sums[1] + FLOW_DAMPING * AREA};
  const Matrix2 inverse = structure.inverse(1e-12f);
  const float brightness = sums[2] / AREA;
  gradient = gradient - mean * weight;
  wanted -= brightness * weight;

  float2 shift = *offset * scale;
  ROLLED for (int iteration = 0; iteration < FLOW_ITERATIONS; ++iteration) {
    const float seen = (after.bilinear(place + shift) - brightness) * weight;
    sums = block_sums({gradient.x * (wanted - seen), gradient.y * (wanted - seen), seen, seen * seen,
                       seen * wanted, wanted * wanted});
    const float2 step = inverse * float2{sums[0], sums[1]};
    shift = shift + step;
    if (within(step, {}, FLOW_CONVERGED)) break;
  }
  *offset = shift * (1 / scale);
  return sums[4] * rsqrtf(fmaxf(sums[3] - sums[2] * sums[2] / AREA, 0) * sums[5] + 1);
}

// `guess(i)` is a track's expected offset; unknown() if it has none.
template <class Guess>
__device__ void flow_tracks(Picture before, Picture after, const Track* tracks, int count, Guess guess,
                            Flow* flow) {
  for (int i = blockIdx.x; i < count; i += gridDim.x) {
    const float2 point = tracks[i].point;
    float2 first = guess(i);
    if (!is_known(first)) {
      u64 nearest = 0;
      FOR_EACH(k, count) {
        const float2 apart = tracks[k].point - point;
        if (is_known(guess(k))) nearest = max(nearest, ranking(1 / (dot(apart, apart) + 1), k));
      }
      nearest = block_max(nearest);
      first = nearest ? guess(index_of(nearest)) : float2{};
    }
    const bool stays = after.holds(point + first);
    float2 offset = first;
    float correlation = fit_level(before, after, 1, point, &offset);
    if (stays && correlation < FLOW_SURE) {
      offset = first;
      ROLLED for (int level = FLOW_LEVELS; level > 0; --level)
        correlation = fit_level(before, after, level, point, &offset);
    }
    const bool found = stays && correlation >= FLOW_MIN_CORRELATION && after.holds(point + offset);
    if (threadIdx.x == 0) flow->ends[i] = found ? point + offset : unknown();
  }
}

// Tracks are expected to keep their velocities.
extern "C" __global__ void __launch_bounds__(LOCATE_THREADS) flow_in_time(const FrameRequest* frame, Flow* flow) {
  const FrameSetup& setup = frame->setup;
  if (!setup.in_time.by_flow) return;
  const Track* tracks = frame->tracks;
  const auto guess = [&](int i) { return tracks[i].age ? tracks[i].velocity * setup.interval : unknown(); };
  flow_tracks(setup.before, setup.after, tracks, setup.track_count, guess, flow);
}

// And their disparities.
extern "C" __global__ void __launch_bounds__(LOCATE_THREADS)
    flow_in_stereo(const FrameRequest* frame, const Following* following, const FrameResult* result,
                   Flow* flow) {
  const FrameSetup& setup = frame->setup;
  if (!setup.in_stereo.by_flow) return;
  const Track* tracks = result->tracks;
  const auto guess = [&](int i) {
    if (i >= result->counts.kept) return unknown();
    const float2 earlier = tracks[i].point - tracks[i].velocity * setup.interval;
    return following->sightings[following->kept[i]].in_right - earlier;
  };
  flow_tracks(setup.after, setup.right, tracks, result->counts.tracks, guess, flow);
}
