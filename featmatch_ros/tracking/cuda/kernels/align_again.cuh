// A later try at one point of a `LocateRequest`.
#pragma once
#include "align.cuh"
#include "locate.cuh"

// With the point's own gain, within reach of the image's.
template <int SCALE>
__device__ Alignment align_again(const LocateRequest& request, float image_gain, int i, Prediction prediction) {
  const float ratio = brightness_ratio<SCALE>(request.before, request.after, request.points[i], prediction);
  const float gain = fminf(fmaxf(ratio, image_gain / ALIGNING_MAX_OWN_GAIN), image_gain * ALIGNING_MAX_OWN_GAIN);
  return align<SCALE>(request.before, request.after, request.points[i], prediction, gain, request.check_edges);
}
