// What the rejection is given, and the block's memory while it works.
#pragma once
#include "two_view.cuh"

// `Motion` of frontend/tracking/state.py. Points are ideal pixels, and NaN where unknown.
struct Motion {
  int count, has_rotation;
  float threshold, focal;  // a focal length of 0 is a camera without a calibration
  float turn;              // the rotation's angle
  Matrix3 rotation;        // the identity if there is none
  float2 now[CAPACITY], before[CAPACITY], earlier[CAPACITY], oldest[CAPACITY];
  float depths[CAPACITY], magnifications[CAPACITY];
  int ages[CAPACITY];
};

// A thread touches only the entries that FOR_EACH gives it, but for those of `list`.
struct Scratch {
  bool passed[CAPACITY], voters[CAPACITY];
  unsigned short list[CAPACITY];
  float values[CAPACITY];

  // The median of value(i) over the points for which the predicate holds.
  template <class Predicate, class Value>
  __device__ float median_if(int count, Predicate holds, Value value) {
    FOR_EACH(i, count) values[i] = holds(i) ? value(i) : -1;
    return median(values, count);
  }
};
