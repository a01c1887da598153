// What seeding is given, and what its kernels hand to one another.
#pragma once
#include "picture.cuh"

struct SeedRequest {
  Picture image;
  const u8* mask;  // of the image's size; null for none
  int track_count, keypoint_count, match_count, mover_count, budget;
  float cell, spacing;  // pixels
  int by_flow;          // then there are no keypoints, and each track counts as a match
  float2 tracks[CAPACITY], keypoints[CAPACITY], movers[CAPACITY];
  float2 starts[CAPACITY];  // of the matches,
  int matched[CAPACITY];    // the keypoints at which they end,
  float scores[CAPACITY];   // and their scores
};

struct alignas(16) Candidate {
  float2 point;
  u64 order;  // the lowest is the best
};

struct Seeding {
  int wanted, with_corners, candidate_count, padding[3];
  AffineFlow flow;
  int match_of[CAPACITY];  // by keypoint; -1 for none
  u8 kept[CAPACITY];
  float2 corners[MAX_CORNERS];
  float strengths[MAX_CORNERS];  // 0 for a cell without one
  Candidate candidates[CAPACITY + MAX_CORNERS];
  u64 crowded_orders[CAPACITY + MAX_CORNERS];  // once their neighbours count
  float2 ranked[CAPACITY + MAX_CORNERS];       // their points, best first
};

struct Seeds {
  int count, padding;
  float2 points[CAPACITY];
  u8 kept[CAPACITY];  // by track
};

// The cells that each give a corner, in the image at half size.
struct CornerGrid {
  Picture image;
  int side, columns, count;
  __device__ explicit CornerGrid(const SeedRequest& request)
      : image(request.image.halved()),
        side(max(2, (int)rintf(request.cell / 4))),
        columns((image.width + side - 1) / side),
        count(min(columns * ((image.height + side - 1) / side), MAX_CORNERS)) {}
};
