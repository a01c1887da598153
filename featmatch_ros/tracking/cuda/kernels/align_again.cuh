// A later try at one point of a `LocateRequest`.
#pragma once
#include "align.cuh"
#include "locate.cuh"

// A point's ratio of brightness, within reach of the image's gain.
__device__ float own_gain(float ratio, float image_gain) {
  return fminf(fmaxf(ratio, image_gain / ALIGNING_MAX_OWN_GAIN), image_gain * ALIGNING_MAX_OWN_GAIN);
}

// With the point's own gain.
__device__ __noinline__ Alignment align_again(Picture before, Picture after, float2 point, Prediction prediction,
                                              float image_gain, bool check_edges) {
  const float gain = own_gain(brightness_ratio(before, after, point, prediction), image_gain);
  return align(before, after, point, prediction, gain, check_edges);
}
