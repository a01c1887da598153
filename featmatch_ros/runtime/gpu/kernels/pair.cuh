// Two slots that are being matched. structs.py mirrors these.
//
// The first slot is side 0, and the second side 1.
// Macros: MAX_LAYERS, and EXIT_PERCENT (the share of confident keypoints above which the matcher stops).
#pragma once
#include "features.cuh"

// The host writes it to pinned memory, so that one CUDA graph serves all slots.
struct PairRequest {
  const Features* slots[2];
  float sizes[2][2];  // each image's width and height
  int depth;          // the most layers to run
  int may_exit;       // whether it may stop before that
  int kept[2];        // for lightglue/: where each image's first self attention is kept
  int is_new[2];      // and whether that is yet to be worked out
};

struct Pair {
  PairRequest request;
  int counts[2];                // of keypoints
  int unconfident[MAX_LAYERS];  // keypoints of both images, after each layer

  // An image's count, unless the other one is empty.
  __device__ int to_match(int side) const { return (counts[0] > 0) & (counts[1] > 0) ? counts[side] : 0; }

  // A layer that is skipped counts no unconfident keypoint, so all later ones are skipped too.
  __device__ bool runs(int layer) const {
    const int all = counts[0] + counts[1];
    const int confident = all - unconfident[max(layer - 1, 0)];
    const bool has_exited = (layer > 0) & (request.may_exit != 0) & (100 * confident > EXIT_PERCENT * all);
    return (to_match(0) > 0) & (layer < request.depth) & !has_exited;  // &, so that the loads overlap
  }
};
