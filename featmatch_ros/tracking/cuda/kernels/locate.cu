// tracking/cpu/locate.py. A block takes a point. There are three kernels, because the exposure's gain
// needs every prediction, and the second try every first one.
#include "align_again.cuh"

extern "C" __global__ void __launch_bounds__(LOCATE_THREADS)
    predict_points(const LocateRequest* request, FirstTry* first) {
  for (int i = blockIdx.x; i < request->count; i += gridDim.x) {
    Prediction prediction =
        predict(request->origins[i], request->starts, request->ends, nullptr, request->match_count);
    prediction.warp = prediction.warp * request->warps[i];
    const float ratio = brightness_ratio<1>(request->before, request->after, request->points[i], prediction);
    if (threadIdx.x != 0) continue;
    first->predictions[i] = prediction;
    first->brightness_ratios[i] = ratio;
  }
}

extern "C" __global__ void __launch_bounds__(LOCATE_THREADS)
    align_points(const LocateRequest* request, FirstTry* first) {
  if (blockIdx.x >= request->count) return;
  const float gain = median(request->count, [&](int i) { return first->brightness_ratios[i]; });
  if (blockIdx.x == 0 && threadIdx.x == 0) first->gain = gain;
  for (int i = blockIdx.x; i < request->count; i += gridDim.x) {
    const float own = request->check_edges ? own_gain(first->brightness_ratios[i], gain) : gain;
    const Alignment aligned = align<1>(request->before, request->after, request->points[i],
                                       first->predictions[i], own, request->check_edges);
    if (threadIdx.x != 0) continue;
    first->points[i] = aligned.point;
    first->trusted[i] = aligned.trusted;
  }
}

// Predicted by the points that were found; and then as at first, but aligned at half size before.
__device__ Alignment try_again(const LocateRequest& request, const FirstTry& first, int i) {
  if (count_if(request.count, [&](int k) { return first.trusted[k]; }) >= MIN_POINTS) {
    const Prediction by_tracks =
        predict(request.points[i], request.points, first.points, first.trusted, request.count);
    const Alignment second = align_again<1>(request, first.gain, i, by_tracks);
    if (second.trusted) return second;
  }
  const Alignment coarse = align_again<2>(request, first.gain, i, first.predictions[i]);
  if (!coarse.trusted) return coarse;
  return align_again<1>(request, first.gain, i, {coarse.point, first.predictions[i].warp});
}

extern "C" __global__ void __launch_bounds__(LOCATE_THREADS)
    finish_points(const LocateRequest* request, const FirstTry* first, Located* result) {
  for (int i = blockIdx.x; i < request->count; i += gridDim.x) {
    const float2 predicted = first->predictions[i].point;
    const bool expected = request->after.holds(predicted);
    Alignment aligned = {first->points[i], first->trusted[i] != 0};
    if (expected && !aligned.trusted) aligned = try_again(*request, *first, i);
    if (threadIdx.x != 0) continue;
    const float2 point = aligned.trusted ? aligned.point : predicted;
    const bool in_view = expected && request->after.holds(point);
    result->points[i] = point;
    result->in_view[i] = in_view;
    result->found[i] = in_view && aligned.trusted;
  }
}
