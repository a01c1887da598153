// What the rejection is given, and the block's memory while it works.
#pragma once
#include "two_view.cuh"

// `Motion` of tracking/state.py. Points are ideal pixels, and NaN where unknown.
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
  bool judged[CAPACITY];  // by the span at hand
  unsigned short list[CAPACITY];

  // The median of value(i) over the points for which the predicate holds. It overwrites `list`.
  template <class Predicate, class Value>
  __device__ float median_if(int count, Predicate holds, Value value) {
    return median(list_if(count, list, holds), [&](int k) { return value(list[k]); });
  }
};

struct Vote {
  bool may_be_still, is_narrow;
};

// The rejection's tests, in their order: by depth, and of the ways from `before` and from `oldest`.
enum Test { BY_DEPTH, LAST_STEP, WHOLE_HISTORY, TESTS };

// What each has found on its own.
struct Findings {
  bool passed[TESTS][CAPACITY], voters[TESTS][CAPACITY];
  Vote vote;
};
