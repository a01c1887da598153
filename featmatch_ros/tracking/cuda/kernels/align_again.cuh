// A later try at one point of a `LocateRequest`.
#pragma once
#include "align.cuh"
#include "locate.cuh"

// A point's ratio of brightness, within reach of the image's gain.
__device__ float own_gain(float ratio, float image_gain) {
  return fminf(fmaxf(ratio, image_gain / ALIGNING_MAX_OWN_GAIN), image_gain * ALIGNING_MAX_OWN_GAIN);
}

template <int SCALE>
__device__ Alignment align_again(const LocateRequest& request, float image_gain, int i, Prediction prediction) {
  const float ratio = brightness_ratio<SCALE>(request.before, request.after, request.points[i], prediction);
  const float gain = own_gain(ratio, image_gain);
  return align<SCALE>(request.before, request.after, request.points[i], prediction, gain, request.check_edges);
}
