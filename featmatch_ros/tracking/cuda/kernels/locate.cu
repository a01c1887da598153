// tracking/cpu/locate.py. A block takes a point. There are three kernels, because the exposure's gain
// needs every prediction, and the second try every first one. The third needs no second, and runs beside it.
#include "align.cuh"
#include "locate.cuh"

// A point's ratio of brightness, within reach of the image's gain.
__device__ float own_gain(float ratio, float image_gain) {
  return fminf(fmaxf(ratio, image_gain / ALIGNING_MAX_OWN_GAIN), image_gain * ALIGNING_MAX_OWN_GAIN);
}

extern "C" __global__ void __launch_bounds__(LOCATE_THREADS)
    predict_points(const LocateRequest* request, FirstTry* first) {
  for (int i = blockIdx.x; i < request->count; i += gridDim.x) {
    Prediction prediction =
        predict(request->origins[i], request->starts, request->ends, nullptr, request->match_count);
    prediction.warp = prediction.warp * request->warps[i];
    const float ratio = brightness_ratio(request->before, request->after, request->points[i], prediction);
    if (threadIdx.x != 0) continue;
    first->predictions[i] = prediction;
    first->brightness_ratios[i] = ratio;
  }
}

extern "C" __global__ void __launch_bounds__(LOCATE_THREADS)
    align_points(const LocateRequest* request, FirstTry* first, Located* result) {
  if (blockIdx.x >= request->count) return;
  const float gain = median(request->count, [&](int i) { return first->brightness_ratios[i]; });
  if (blockIdx.x == 0 && threadIdx.x == 0) first->gain = gain;
  for (int i = blockIdx.x; i < request->count; i += gridDim.x) {
    const float own = request->check_edges ? own_gain(first->brightness_ratios[i], gain) : gain;
    const Alignment aligned = align(request->before, request->after, request->points[i], first->predictions[i],
                                    own, request->check_edges);
    if (threadIdx.x != 0) continue;
    first->points[i] = aligned.point;
    first->trusted[i] = aligned.trusted;
    const float2 point = aligned.trusted ? aligned.point : first->predictions[i].point;
    result->points[i] = point;
    result->in_view[i] = request->after.holds(point);
    result->found[i] = request->after.holds(point) && aligned.trusted;
  }
}

// With the point's own gain.
__device__ __noinline__ Alignment align_again(Picture before, Picture after, float2 point, Prediction prediction,
                                              float image_gain, bool check_edges) {
  const float gain = own_gain(brightness_ratio(before, after, point, prediction), image_gain);
  return align(before, after, point, prediction, gain, check_edges);
}

// Predicted by the points that were found.
__device__ Alignment second_try(const LocateRequest& request, const FirstTry& first, int i) {
  if (count_if(request.count, [&](int k) { return first.trusted[k]; }) < MIN_POINTS) return {};
  const float2 point = request.points[i];
  const Prediction by_tracks = predict(point, request.points, first.points, first.trusted, request.count);
  return align_again(request.before, request.after, point, by_tracks, first.gain, request.check_edges);
}

// Predicted as at first, but aligned at half size before.
__device__ Alignment third_try(const LocateRequest& request, const FirstTry& first, int i) {
  const auto [predicted, warp] = first.predictions[i];
  const float2 point = request.points[i];
  const Alignment coarse = align_again(request.before.halved(), request.after.halved(), point * 0.5f,
                                       {predicted * 0.5f, warp}, first.gain, false);
  if (!coarse.trusted) return coarse;
  return align_again(request.before, request.after, point, {coarse.point * 2, warp}, first.gain,
                     request.check_edges);
}

__device__ u64 bits_of(float2 point) { return (u64)__float_as_uint(point.y) << 32 | __float_as_uint(point.x); }

// A block takes a try. The third only replaces the prediction, so the second wins whichever ends first.
extern "C" __global__ void __launch_bounds__(LOCATE_THREADS)
    retry_points(const LocateRequest* request, const FirstTry* first, Located* result) {
  for (int job = blockIdx.x; job < 2 * request->count; job += gridDim.x) {
    const int i = job / 2, is_third = job % 2;
    if (first->trusted[i] || !result->in_view[i]) continue;
    const Alignment aligned = is_third ? third_try(*request, *first, i) : second_try(*request, *first, i);
    if (threadIdx.x != 0 || !aligned.trusted || !request->after.holds(aligned.point)) continue;
    u64* point = (u64*)&result->points[i];
    if (is_third)
      atomicCAS(point, bits_of(first->predictions[i].point), bits_of(aligned.point));
    else
      atomicExch(point, bits_of(aligned.point));
    result->found[i] = true;
  }
}
