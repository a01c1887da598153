// A grey image on the device. Reads beyond its edges give the nearest pixel.
#pragma once
#include "algebra.cuh"

struct Picture {
  const u8* pixels;
  int width, height;

  __device__ float pixel(int x, int y) const {
    return __ldg(&pixels[min(max(y, 0), height - 1) * width + min(max(x, 0), width - 1)]);
  }

  __device__ float bilinear(float2 at) const {
    const float left = floorf(fminf(fmaxf(at.x, -1), width)), top = floorf(fminf(fmaxf(at.y, -1), height));
    const float u = fminf(fmaxf(at.x - left, 0), 1), v = fminf(fmaxf(at.y - top, 0), 1);
    const int x = left, y = top;
    return (1 - v) * ((1 - u) * pixel(x, y) + u * pixel(x + 1, y)) +
           v * ((1 - u) * pixel(x, y + 1) + u * pixel(x + 1, y + 1));
  }

  // The next level of its pyramid, if it has one: see cuda/pictures.py.
  __device__ Picture halved() const { return {pixels + width * height, (width + 1) / 2, (height + 1) / 2}; }

  __device__ float diagonal() const { return length({float(width), float(height)}); }

  // At least a pixel from the edge.
  __device__ bool holds(float2 point) const {
    return point.x >= 1 && point.y >= 1 && point.x <= width - 2 && point.y <= height - 2;
  }
};

template <int SIDE>
__device__ float2 scharr_gradient(const float (&p)[SIDE][SIDE], int x, int y) {
  const float across = 3 * (p[y - 1][x + 1] - p[y - 1][x - 1] + p[y + 1][x + 1] - p[y + 1][x - 1]) +
                       10 * (p[y][x + 1] - p[y][x - 1]);
  const float down = 3 * (p[y + 1][x - 1] - p[y - 1][x - 1] + p[y + 1][x + 1] - p[y - 1][x + 1]) +
                     10 * (p[y + 1][x] - p[y - 1][x]);
  return {across / 32, down / 32};
}
