// What locating is given, what its kernels hand to one another, and its result.
#pragma once
#include "picture.cuh"
#include "predict.cuh"

struct LocateRequest {
  Picture before, after;
  int count, match_count, check_edges, padding;
  float2 points[CAPACITY];
  float2 origins[CAPACITY];  // where a known rotation takes the points,
  Matrix2 warps[CAPACITY];   // and how it warps their surroundings
  float2 starts[CAPACITY], ends[CAPACITY];
};

struct FirstTry {
  Prediction predictions[CAPACITY];
  float brightness_ratios[CAPACITY];
  float2 points[CAPACITY];
  u8 trusted[CAPACITY];
  float gain;
  int padding;
};

struct Located {
  float2 points[CAPACITY];
  u8 found[CAPACITY], in_view[CAPACITY];
};
