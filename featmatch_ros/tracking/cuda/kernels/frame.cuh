// What a launch is given, what its kernels hand to one another, and its result.
#pragma once
#include "lens.cuh"
#include "locate.cuh"
#include "motion.cuh"
#include "seed.cuh"

// A row of `TrackState`, in tracking/state.py.
struct Track {
  long long id;
  int age;
  float depth;
  float2 point, velocity, normalised, normalised_velocity, history[HISTORY];
};

// Those of one image. A GPU's matcher has them in a slot, and the host's come in pinned memory.
struct Keypoints {
  const int* total;         // null for none
  const float2* positions;  // in the pixels of the network's input
  float2 scale;             // from those to the image's

  __device__ int count() const { return total ? *total : 0; }
  __device__ float2 at(int i) const {
    return {fmaf(positions[i].x, scale.x, (scale.x - 1) / 2),
            fmaf(positions[i].y, scale.y, (scale.y - 1) / 2)};
  }
};

// `Hints` of tracking/guide.py.
struct Hints {
  int match_count, padding;
  float2 origins[CAPACITY];
  Matrix2 warps[CAPACITY];
  float2 starts[CAPACITY], ends[CAPACITY];
};

// What leads from one image to another. All zeros are no guide.
struct Guide {
  Keypoints first, second;
  const int* matches;  // by keypoint of the first image; negative for none
  const float* scores;
  const Hints* hints;    // null unless a motion is known
  int by_flow, padding;  // optical flow leads, and there are no keypoints
};

struct Flow {
  float2 ends[CAPACITY];  // by track; NaN where it is not found
};

struct FrameSetup {
  Picture before, after, right;  // the source, the target, and its right image
  Guide in_time, in_stereo;      // from `before` to `after`, and from that to `right`
  const u8* mask;                // null for none
  long long first_id;  // of the new tracks
  Lens lens, right_lens;
  int way;  // one of WAY_*: see `Way` in structs.py
  int track_count, keyframe_count, right_count, mover_count, budget, has_rotation;
  int resident;  // RESIDENT_* for each list that the last launch has left on the device
  Matrix3 rotation;  // the target from the source, by the gyro; the identity if there is none
  float turn;        // its angle
  Matrix3 rig_rotation;
  float3 rig_translation;  // the right camera from the left, as calibrated; zeros without a calibration
  float3 correction;       // the rotation vector by which it is turned from there
  float interval, match_threshold, outlier_threshold, epipolar_threshold;
  float cell, spacing;
  int padding;
};

// A track in an earlier image.
struct Sighting {
  long long id;
  float2 point, normalised;
};

// Where one of the request's tracks was in the earlier images; NaN where it was not.
struct Sightings {
  float2 in_keyframe, in_right, in_right_normalised;
};

struct FrameRequest {
  FrameSetup setup;
  Track tracks[CAPACITY];  // the source's, or the given ones
  Sighting in_keyframe[CAPACITY], in_right[CAPACITY];  // the right image is the previous frame's
  float2 movers[CAPACITY];
};

struct FollowedCounts {
  int located, in_view;  // of the request's tracks
  int passed, movers;    // those that move with the scene, and with an object
};

struct FrameCounts {
  int kept, seeds;  // the passed ones that are not crowded, and the ids that were used up
  int tracks, right;
  int shared, travelled;  // with the keyframe, and those of them that have moved far since
};

struct FrameResult {
  FollowedCounts followed_counts;
  FrameCounts counts;
  Track followed[CAPACITY], movers[CAPACITY], tracks[CAPACITY], right[CAPACITY];
  float2 candidates[CAPACITY];  // by track, like `has_right`
  u8 has_right[CAPACITY];
};

// The lists hold rows of the request's tracks.
struct Following {
  Sightings sightings[CAPACITY];    // by row
  float2 normalised[CAPACITY];      // of the located points, by row
  unsigned short judged[CAPACITY];  // those of the `Motion`
  unsigned short passed[CAPACITY];  // those of the `SeedRequest`
  unsigned short kept[CAPACITY];    // those that this frame's tracks start with
};

// In words of 8 bytes, side by side, which is what host memory is quick at.
template <class T>
__device__ void copy_items(T* target, const T* source, int count) {
  static_assert(sizeof(T) % sizeof(u64) == 0);
  FOR_EACH_IN_GRID(i, count * sizeof(T) / sizeof(u64)) ((u64*)target)[i] = ((const u64*)source)[i];
}

__device__ Track new_track(long long id, float2 point, float2 normalised, const Lens& lens) {
  Track track = {id, 0, 0, point, {}, normalised, {}, {lens.ideal_pixel(point, normalised)}};
  for (int back = 1; back < HISTORY; ++back) track.history[back] = unknown();
  return track;
}

// Asks for `count` tracks to be located, guided by their `flow` or by the matches that score above the
// threshold. Gives `match(k, start, keypoint of the second image, score)` each of those, and returns their
// number. Needs the whole block.
template <class Match>
__device__ int ask_to_locate(LocateRequest* locate, const Track* tracks, int count, Picture before,
                             Picture after, const Guide& guide, const Flow* flow, float threshold,
                             bool check_edges, Match match) {
  __shared__ unsigned short list[CAPACITY];
  const Hints* hints = guide.hints;
  FOR_EACH(i, count) {
    locate->points[i] = tracks[i].point;
    locate->origins[i] = hints ? hints->origins[i] : tracks[i].point;
    locate->warps[i] = hints ? hints->warps[i] : Matrix2{1, 0, 0, 1};
  }
  const int matches = list_if(guide.first.count(), list,
                              [&](int i) { return (guide.matches[i] >= 0) & (guide.scores[i] > threshold); });
  FOR_EACH(k, matches) {
    const int start = list[k], end = guide.matches[start];
    locate->starts[k] = guide.first.at(start);
    locate->ends[k] = guide.second.at(end);
    match(k, locate->starts[k], end, guide.scores[start]);
  }
  const int flows = list_if(guide.by_flow ? count : 0, list, [&](int i) { return is_known(flow->ends[i]); });
  FOR_EACH(k, flows) locate->starts[k] = tracks[list[k]].point, locate->ends[k] = flow->ends[list[k]];
  if (hints)
    FOR_EACH(k, hints->match_count) locate->starts[k] = hints->starts[k], locate->ends[k] = hints->ends[k];
  if (threadIdx.x == 0) {
    locate->before = before;
    locate->after = after;
    // Nothing is looked for in an image in which the extractor has found nothing.
    locate->count = guide.by_flow || guide.second.count() ? count : 0;
    locate->match_count = hints ? hints->match_count : matches + flows;
    locate->check_edges = check_edges;
  }
  return matches;
}
