// The camera's image to the network's input. `network_input` does the same on the host.
#include "types.cuh"

// uint8 `source` -> `image` in 0..1: shrunk by area to width x height, placed at (left, top), and
// padded by replication. One thread makes one pixel; blockIdx.y is its row.
extern "C" __global__ void resize_and_pad(const u8* source, int source_width, int source_height,
                                          float* image, int padded_width, int left, int top,
                                          int width, int height) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  const int row = blockIdx.y;
  if (column >= padded_width) return;
  const int x = min(max(column - left, 0), width - 1);
  const int y = min(max(row - top, 0), height - 1);
  float value = 0;
  if (width == source_width && height == source_height) {
    value = source[y * source_width + x];
  } else {
    // In units of 1 / width and 1 / height of a source pixel, every overlap is a whole number.
    const int x0 = x * source_width, x1 = x0 + source_width;
    const int y0 = y * source_height, y1 = y0 + source_height;
    for (int v = y0 / height; v * height < y1; ++v) {
      const float overlap_y = min((v + 1) * height, y1) - max(v * height, y0);
      for (int u = x0 / width; u * width < x1; ++u) {
        const int overlap_x = min((u + 1) * width, x1) - max(u * width, x0);
        value += overlap_y * overlap_x * source[v * source_width + u];
      }
    }
    value = floorf(value / ((float)source_width * source_height) + 0.5f);
  }
  image[row * padded_width + column] = value / 255;
}
