// The camera's image to the network's input. `grey_on_host` and `network_input` do the same on the host.
#include "types.cuh"

enum Layout { GREY, BGR, RGB, RGGB, GRBG, GBRG, BGGR };  // as in sensors/colour.py

// ITU-R BT.601 luma, rounded, of colours that are each given four times over. The weights are OpenCV's.
__device__ u8 luma(int red, int green, int blue) {
  return (9798 * red + 19235 * green + 3735 * blue + (1 << 16)) >> 17;
}

// The luma at a pixel inside a mosaic, with the colours that it lacks interpolated bilinearly.
__device__ u8 mosaic_luma(const u8* at, int width, bool in_red_column, bool in_red_row) {
  const int own = 4 * at[0];
  const int across = at[-1] + at[1];
  const int down = at[-width] + at[width];
  if (in_red_column != in_red_row) return in_red_row ? luma(2 * across, own, 2 * down) : luma(2 * down, own, 2 * across);
  const int diagonal = at[-width - 1] + at[-width + 1] + at[width - 1] + at[width + 1];
  return in_red_row ? luma(own, across + down, diagonal) : luma(diagonal, across + down, own);
}

// `samples` [height, width, channels] -> `grey`. One thread makes one pixel; blockIdx.y is its row.
extern "C" __global__ void convert_to_grey(const u8* samples, int layout, int channels, int width, int height,
                                           u8* grey) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x;
  if (column >= width) return;
  const int pixel = blockIdx.y * width + column;
  if (layout == BGR || layout == RGB) {
    const u8* colours = samples + pixel * channels;
    const int red = layout == RGB ? 0 : 2;
    grey[pixel] = luma(4 * colours[red], 4 * colours[1], 4 * colours[2 - red]);
    return;
  }
  // The pixels at the edge repeat their neighbours.
  const int x = min(max(column, 1), width - 2);
  const int y = min(max((int)blockIdx.y, 1), height - 2);
  const int red_at = layout - RGGB;  // in the first 2 x 2 samples
  grey[pixel] = mosaic_luma(samples + y * width + x, width, x % 2 == red_at % 2, y % 2 == red_at / 2);
}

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

// A `DeviceImage` -> `grey`. The steps are its strides, and `channel_step` is 0 if it is grey itself.
// One thread makes one pixel; blockIdx.y is its row.
extern "C" __global__ void gather_grey(const u8* first, int row_step, int pixel_step, int channel_step, int width,
                                       u8* grey) {
  const int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y;
  if (column >= width) return;
  const u8* blue = first + row * row_step + column * pixel_step;
  grey[row * width + column] = luma(4 * blue[2 * channel_step], 4 * blue[channel_step], 4 * blue[0]);
}

// `is_flat` of sensors/grey.py, by one block: no keypoint of a flat image passes the threshold. All its pixels
// are the first one's level and the one above, or that level and the one below.
extern "C" __global__ void skip_if_flat(const u8* grey, int pixels, float* threshold) {
  bool has_darker = false, has_brighter = false;
  for (int start = 0; start < pixels; start += blockDim.x) {
    const int difference = grey[min(start + threadIdx.x, pixels - 1)] - grey[0];
    has_darker |= __syncthreads_or(difference < 0);
    has_brighter |= __syncthreads_or(difference > 0);
    if (__syncthreads_or(abs(difference) > 1) || (has_darker && has_brighter)) return;
  }
  *threshold = __int_as_float(0x7f800000);
}
