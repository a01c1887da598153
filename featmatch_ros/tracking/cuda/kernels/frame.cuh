// What a whole frame is given, what its kernels hand to one another, and its result.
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

// An image in its slot.
struct Image {
  Picture picture;
  const int* keypoint_count;  // null while the graph is being captured
  const float2* positions;    // in the pixels of the network's input
  float2 scale;               // from those to the image's

  __device__ int count() const { return keypoint_count ? *keypoint_count : 0; }
  __device__ float2 keypoint(int i) const {
    return {fmaf(positions[i].x, scale.x, (scale.x - 1) / 2),
            fmaf(positions[i].y, scale.y, (scale.y - 1) / 2)};
  }
};

// The matcher's result, by keypoint of the first image.
struct Assignment {
  const int* matches;
  const float* scores;
};

struct FrameSetup {
  Image before, after, right;
  Assignment in_time, in_stereo;  // from `before` to `after`, and from that to `right`
  const u8* mask;                 // null for none
  u8* half_size;
  long long first_id;  // of the new tracks
  Lens lens, right_lens;
  int track_count, mover_count, budget, has_rotation;
  Matrix3 rotation;  // this frame from the previous one, by the gyro; the identity if there is none
  float turn;        // its angle
  Matrix3 rig_rotation;
  float3 rig_translation;  // the right camera from the left; zeros without a calibration
  float interval, match_threshold, outlier_threshold, epipolar_threshold;
  float cell, spacing;
};

// Where a track was in other images; NaN where it was not.
struct Sightings {
  float2 in_keyframe, in_right, in_right_normalised;  // the right image is the previous frame's
};

struct FrameRequest {
  FrameSetup setup;
  Track tracks[CAPACITY];  // the previous frame's
  Sightings sightings[CAPACITY];
  float2 movers[CAPACITY];
};

struct FrameCounts {
  int located, in_view;  // of the previous frame's tracks
  int passed, movers;    // those that move with the scene, and with an object
  int kept, seeds;       // the passed ones that are not crowded, and the ids that were used up
  int tracks, right;
  int shared, travelled;  // with the keyframe, and those of them that have moved far since
};

struct FrameResult {
  FrameCounts counts;
  Track tracks[CAPACITY], movers[CAPACITY], right[CAPACITY];
  u8 has_right[CAPACITY];
};

// The lists hold rows of the previous frame's tracks.
struct Following {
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

// Asks for `count` tracks to be located in `second`, guided by the matches that score above the threshold.
// Gives `match(k, keypoint of second, score)` each of those. Needs the whole block.
template <class Match>
__device__ void ask_to_locate(LocateRequest* locate, const Track* tracks, int count, const Image& first,
                              const Image& second, Assignment assignment, float threshold, bool check_edges,
                              Match match) {
  __shared__ unsigned short list[CAPACITY];
  FOR_EACH(i, count) {
    locate->points[i] = locate->origins[i] = tracks[i].point;
    locate->warps[i] = {1, 0, 0, 1};
  }
  const int matches = list_if(first.count(), list, [&](int i) {
    return (assignment.matches[i] >= 0) & (assignment.scores[i] > threshold);
  });
  FOR_EACH(k, matches) {
    const int start = list[k], end = assignment.matches[start];
    locate->starts[k] = first.keypoint(start);
    locate->ends[k] = second.keypoint(end);
    match(k, end, assignment.scores[start]);
  }
  if (threadIdx.x != 0) return;
  locate->before = first.picture;
  locate->after = second.picture;
  locate->count = second.count() ? count : 0;  // nothing is looked for in an image without keypoints
  locate->match_count = matches;
  locate->check_edges = check_edges;
}
