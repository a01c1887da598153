// The start of a matching.
#include "features.cuh"
#include "pair.cuh"
#include "types.cuh"

// Brings the request to the device, and adds what only the device knows yet. It is one block of MAX_LAYERS threads.
extern "C" __global__ void open_pair(const PairRequest* on_host, Pair* pair) {
  pair->unconfident[threadIdx.x] = 0;
  if (threadIdx.x != 0) return;
  const PairRequest request = *on_host;
  if (request.depth == 0) return;  // nothing has been requested yet: the graph is being captured
  const int first = request.slots[0]->keypoints.count, second = request.slots[1]->keypoints.count;
  pair->request = request;
  pair->counts[0] = first;
  pair->counts[1] = second;
}

// The pair -> the inputs [2, n, ...] of the matcher's engines, with zeros for padding. blockIdx.y is
// the side, and a thread moves 16 bytes of one descriptor.
extern "C" __global__ void stack_pair(const Pair* pair, int n, f16* descriptors, float* keypoints, float* valid,
                                      float* sizes) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  const int side = blockIdx.y;
  const int point = thread / DESCRIPTOR_WORDS, word = thread % DESCRIPTOR_WORDS;
  if (point >= n) return;
  const Features* slot = pair->request.slots[side];
  const bool is_valid = point < pair->counts[side];
  const int row = side * n + point;
  ((uint4*)descriptors)[row * DESCRIPTOR_WORDS + word] = is_valid ? slot->descriptors[point][word] : uint4{};
  if (word != 0) return;
  keypoints[2 * row] = is_valid ? slot->keypoints.positions[point][0] : 0;
  keypoints[2 * row + 1] = is_valid ? slot->keypoints.positions[point][1] : 0;
  valid[row] = is_valid;
  if (point < 2) sizes[2 * side + point] = pair->request.sizes[side][point];
}
