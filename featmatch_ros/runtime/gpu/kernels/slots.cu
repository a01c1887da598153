// Moves features from the extractor into a slot, and from two slots to the matcher.
#include "features.cuh"
#include "types.cuh"

// Copies the features to the request's slot, the keypoints to the host as well, and the source
// image if the slot keeps it. Threads move 16 bytes at a time, and there is one for each 16 of `Features`.
extern "C" __global__ void store_in_slot(const Request* request, const Features* features,
                                         const u8* source, int source_bytes) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  if (thread < sizeof(Features) / sizeof(uint4)) {
    const uint4 word = ((const uint4*)features)[thread];
    ((uint4*)request->slot)[thread] = word;
    if (thread < sizeof(Keypoints) / sizeof(uint4)) ((uint4*)request->keypoints_on_host)[thread] = word;
  }
  u8* image = request->slot_image;
  if (!image) return;
  const int words = source_bytes / sizeof(uint4);
  for (int i = thread; i < words; i += gridDim.x * blockDim.x) ((uint4*)image)[i] = ((const uint4*)source)[i];
  const int leftover = words * sizeof(uint4) + thread;
  if (leftover < source_bytes) image[leftover] = source[leftover];
}

// Two slots -> the matcher's inputs [2, n, ...], with zeros for padding. blockIdx.y is the side, and
// a thread moves 16 bytes of one descriptor.
extern "C" __global__ void stack_pair(const Features* first, const Features* second, int n, int width0,
                                      int height0, int width1, int height1, f16* descriptors,
                                      float* keypoints, float* valid, float* sizes) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  const int side = blockIdx.y;
  const int point = thread / DESCRIPTOR_WORDS, word = thread % DESCRIPTOR_WORDS;
  if (point >= n) return;
  const Features* slot = side ? second : first;
  const bool is_valid = point < slot->keypoints.count;
  const int row = side * n + point;
  ((uint4*)descriptors)[row * DESCRIPTOR_WORDS + word] = is_valid ? slot->descriptors[point][word] : uint4{};
  if (word != 0) return;
  keypoints[2 * row] = is_valid ? slot->keypoints.positions[point][0] : 0;
  keypoints[2 * row + 1] = is_valid ? slot->keypoints.positions[point][1] : 0;
  valid[row] = is_valid;
  if (point != 0) return;
  sizes[2 * side] = side ? width1 : width0;
  sizes[2 * side + 1] = side ? height1 : height0;
}
