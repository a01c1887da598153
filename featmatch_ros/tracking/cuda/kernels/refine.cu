// tracking/cpu/refine.py. The first two kernels of locate.cu run between these two.
#include "align.cuh"
#include "frame.cuh"

struct RefineRequest {
  Picture before, after;
  Guide guide;
  float match_threshold, reach;
};

struct Refining {
  RefineRequest request;
  int keypoints[CAPACITY];  // each match's in the second image
};

// One block. The points to locate are the matches' own starts.
extern "C" __global__ void __launch_bounds__(WIDE_THREADS)
    begin_matches(const RefineRequest* on_host, Refining* refining, LocateRequest* locate) {
  copy_items(&refining->request, on_host, 1);
  __syncthreads();
  const RefineRequest& request = refining->request;
  const int count =
      ask_to_locate(locate, nullptr, 0, request.before, request.after, request.guide, nullptr, request.match_threshold,
                    false, [&](int k, float2 start, int keypoint, float) {
                      locate->points[k] = locate->origins[k] = start;
                      locate->warps[k] = Matrix2{1, 0, 0, 1};
                      refining->keypoints[k] = keypoint;
                    });
  if (threadIdx.x == 0 && request.guide.second.count()) locate->count = count;
}

// `polish_all`, for one point, by a block. NaN for no fit.
__device__ float2 polish(Picture before, Picture after, float2 point, Prediction prediction, float gain) {
  constexpr int SIDE = REFINING_WINDOW, AREA = SIDE * SIDE, CUT = SIDE + 2, CROP = SIDE + 2 * REFINING_MARGIN;
  constexpr int PIXELS = (AREA + LOCATE_THREADS - 1) / LOCATE_THREADS;  // of the window, for each thread
  if (!after.holds(prediction.point)) return unknown();
  const float2 centre = {rintf(prediction.point.x), rintf(prediction.point.y)};
  const Matrix2 inverse = prediction.warp.inverse(0.01f);

  __shared__ float earlier[CUT][CUT], crop[CROP][CROP];
  __syncthreads();
  FOR_EACH_UNROLLED(i, CROP * CROP)
    crop[i / CROP][i % CROP] =
        after.pixel(int(centre.x) + i % CROP - CROP / 2, int(centre.y) + i / CROP - CROP / 2);
  FOR_EACH_UNROLLED(i, CUT * CUT) {
    const float2 offset = {float(i % CUT - CUT / 2), float(i / CUT - CUT / 2)};
    const float lit = gain * (before.bilinear(point + inverse * offset) + ALIGNING_BLACK_LEVEL);
    earlier[i / CUT][i % CUT] = fminf(fmaxf(lit - ALIGNING_BLACK_LEVEL, 0), 255);
  }
  __syncthreads();

  const float* seen[PIXELS];  // each pixel's place in the crop, at no shift
  float wanted[PIXELS], inside[PIXELS], moments[2] = {};
  float2 gradients[PIXELS];
#pragma unroll
  for (int k = 0; k < PIXELS; ++k) {
    const int index = k * LOCATE_THREADS + threadIdx.x, i = min(index, AREA - 1), x = i % SIDE, y = i / SIDE;
    seen[k] = &crop[REFINING_MARGIN + y][REFINING_MARGIN + x];
    wanted[k] = earlier[y + 1][x + 1];
    inside[k] = index == i;
    gradients[k] = scharr_gradient(earlier, x + 1, y + 1);
    const float centred = inside[k] * (wanted[k] - earlier[CUT / 2][CUT / 2]);
    moments[0] += centred / AREA;
    moments[1] += centred * centred / AREA;
  }
  const float* means = block_sums(moments);
  const float contrast = sqrtf(fmaxf(means[1] - means[0] * means[0], 0));

  float2 shift = prediction.point - centre;
  float offset = 0, sharpness = 0, residual = 0;
  ROLLED for (int iteration = 0; iteration < REFINING_ITERATIONS; ++iteration) {
    enum { TOTAL, X, Y, R, XX, XY, YY, XR, YR, ABSOLUTE, TERMS };
    float terms[TERMS] = {};
#pragma unroll
    for (int k = 0; k < PIXELS; ++k) {
      const float x = gradients[k].x, y = gradients[k].y;
      const float r = wanted[k] - shifted<CROP>(seen[k], shift) - offset;
      const float weight = inside[k] / (1 + sharpness * r * r);
      terms[TOTAL] += weight, terms[ABSOLUTE] += inside[k] * fabsf(r);
      terms[X] += weight * x, terms[Y] += weight * y, terms[R] += weight * r;
      terms[XX] += weight * x * x, terms[XY] += weight * x * y, terms[YY] += weight * y * y;
      terms[XR] += weight * x * r, terms[YR] += weight * y * r;
    }
    const float* sums = block_sums(terms);
    const float2 mean = float2{sums[X], sums[Y]} * (1 / sums[TOTAL]);
    const float xy = sums[XY] - mean.x * sums[Y];
    const Matrix2 structure = {sums[XX] - mean.x * sums[X], xy, xy, sums[YY] - mean.y * sums[Y]};
    if (!(structure.smaller_eigenvalue() >= ALIGNING_MIN_TEXTURE * OPENCV_TEXTURE * sums[TOTAL]))
      return unknown();
    const float2 step = structure.inverse(1e-12f) * (float2{sums[XR], sums[YR]} - mean * sums[R]);
    shift = shift + step;
    if (!(fabsf(shift.x) < REFINING_MARGIN && fabsf(shift.y) < REFINING_MARGIN)) return unknown();
    offset += sums[R] / sums[TOTAL] - dot(step, mean);
    residual = sums[ABSOLUTE] / AREA;
    const float tolerance = REFINING_TOLERANCE * residual + REFINING_MIN_TOLERANCE;
    sharpness = 1 / (tolerance * tolerance);
    if (iteration >= 2 && within(step, {}, ALIGNING_CONVERGED)) break;
  }
  return residual < REFINING_MAX_RESIDUAL * contrast + 1 ? centre + shift : unknown();
}

// A block takes a match. `points` is [CAPACITY, 2], by keypoint of the second image; NaN where it stays.
extern "C" __global__ void __launch_bounds__(LOCATE_THREADS)
    finish_matches(const Refining* refining, const LocateRequest* request, const FirstTry* first,
                   float* points) {
  if (blockIdx.x >= request->count) return;
  const bool has_guides = count_if(request->count, [&](int k) { return first->trusted[k]; }) >= MIN_POINTS;
  for (int i = blockIdx.x; i < request->count; i += gridDim.x) {
    Alignment aligned = {first->points[i], first->trusted[i] != 0};
    if (has_guides) {
      Prediction prediction =
          predict(request->points[i], request->points, first->points, first->trusted, request->count);
      if (aligned.trusted) prediction.point = aligned.point;
      const float2 polished =
          polish(request->before, request->after, request->points[i], prediction, first->gain);
      if (is_known(polished)) aligned = {polished, true};
    }
    const bool is_kept = aligned.trusted && request->after.holds(aligned.point) &&
                         within(aligned.point, request->ends[i], refining->request.reach);
    if (threadIdx.x == 0) ((float2*)points)[refining->keypoints[i]] = is_kept ? aligned.point : unknown();
  }
}
