// Small vectors and matrices, and least squares over a block.
#pragma once
#include "block.cuh"

__device__ float2 operator+(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }
__device__ float2 operator-(float2 a, float2 b) { return {a.x - b.x, a.y - b.y}; }
__device__ float2 operator*(float2 a, float factor) { return {a.x * factor, a.y * factor}; }
__device__ float dot(float2 a, float2 b) { return a.x * b.x + a.y * b.y; }
__device__ float length(float2 a) { return sqrtf(dot(a, a)); }
__device__ bool within(float2 a, float2 b, float distance) { return dot(a - b, a - b) < distance * distance; }
__device__ float2 unknown() { return {__uint_as_float(0x7fc00000), __uint_as_float(0x7fc00000)}; }  // NaN
__device__ bool is_known(float2 point) { return point.x == point.x; }

__device__ float3 operator+(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ float3 operator*(float3 a, float factor) { return {a.x * factor, a.y * factor, a.z * factor}; }
__device__ float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ float3 cross(float3 a, float3 b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}
__device__ float3 ray(float2 normalised) { return {normalised.x, normalised.y, 1}; }
__device__ float2 projected(float3 point) { return float2{point.x, point.y} * (1 / fmaxf(point.z, 1e-6f)); }

// [[xx, xy], [yx, yy]]
struct Matrix2 {
  float xx, xy, yx, yy;
  __device__ float2 operator*(float2 v) const { return {xx * v.x + xy * v.y, yx * v.x + yy * v.y}; }
  __device__ Matrix2 operator*(Matrix2 m) const {
    return {xx * m.xx + xy * m.yx, xx * m.xy + xy * m.yy, yx * m.xx + yy * m.yx, yx * m.xy + yy * m.yy};
  }
  __device__ Matrix2 inverse(float min_determinant) const {
    const float factor = 1 / fmaxf(xx * yy - xy * yx, min_determinant);
    return {yy * factor, -xy * factor, -yx * factor, xx * factor};
  }
  __device__ float smaller_eigenvalue() const {  // of a symmetric one
    return (xx + yy - sqrtf((xx - yy) * (xx - yy) + 4 * xy * xy)) / 2;
  }
};

// Row by row.
struct Matrix3 {
  float entries[9];
  __device__ float3 row(int r) const { return {entries[3 * r], entries[3 * r + 1], entries[3 * r + 2]}; }
  __device__ float3 column(int c) const { return {entries[c], entries[3 + c], entries[6 + c]}; }
  __device__ float3 operator*(float3 v) const { return {dot(row(0), v), dot(row(1), v), dot(row(2), v)}; }
  __device__ static Matrix3 of_columns(float3 a, float3 b, float3 c) {
    return {{a.x, b.x, c.x, a.y, b.y, c.y, a.z, b.z, c.z}};
  }
};

// The place of entry (row, column <= row) in a symmetric matrix that is stored as its lower triangle.
__device__ constexpr int lower(int row, int column) { return row * (row + 1) / 2 + column; }

// Adds row' row to the lower triangle `gram`.
template <int N, class T>
__device__ void add_outer_product(T* gram, const float (&row)[N]) {
#pragma unroll
  for (int r = 0; r < N; ++r)
#pragma unroll
    for (int c = 0; c <= r; ++c) gram[lower(r, c)] += (T)row[r] * (T)row[c];
}

// L D L' of the top left [N, N] of a positive semi-definite lower triangle, with `damping` on its diagonal.
template <class T, int N>
struct Factored {
  T l[lower(N, 0)], inverse_d[N];

  __device__ Factored(const T* matrix, T damping) {
#pragma unroll
    for (int r = 0; r < N; ++r) {
      T scaled[N];  // row r of L D
#pragma unroll
      for (int c = 0; c <= r; ++c) {
        scaled[c] = matrix[lower(r, c)];
#pragma unroll
        for (int k = 0; k < c; ++k) scaled[c] -= scaled[k] * l[lower(c, k)];
        if (c < r) l[lower(r, c)] = scaled[c] * inverse_d[c];
      }
      inverse_d[r] = 1 / ((scaled[r] > 0 ? scaled[r] : 0) + damping);
    }
  }

  // Replaces the right side by the solution.
  __device__ void solve(T (&x)[N]) const {
#pragma unroll
    for (int r = 0; r < N; ++r)
#pragma unroll
      for (int c = 0; c < r; ++c) x[r] -= l[lower(r, c)] * x[c];
#pragma unroll
    for (int r = N - 1; r >= 0; --r) {
      x[r] *= inverse_d[r];
#pragma unroll
      for (int c = N - 1; c > r; --c) x[r] -= l[lower(c, r)] * x[c];
    }
  }
};

// flow = (by_x . (x, y, 1), by_y . (x, y, 1))
struct AffineFlow {
  float3 by_x, by_y;
  __device__ float2 at(float2 point) const { return {dot(by_x, ray(point)), dot(by_y, ray(point))}; }
};

// The least-squares fit to the samples for which `sample(i, &point, &flow)` is true. Needs the whole block.
template <class Sample>
__device__ AffineFlow fit_affine_flow(int count, Sample sample) {
  constexpr float SCALE = 1e-3f;  // of the points, so that the sums are of one size
  float gram[lower(5, 0)] = {};
  FOR_EACH(i, count) {
    float2 point, flow;
    if (sample(i, &point, &flow))
      add_outer_product(gram, {SCALE * point.x, SCALE * point.y, 1.0f, flow.x, flow.y});
  }
  const float* sums = block_sums(gram);
  const Factored<float, 3> normal(sums, 1e-5f);
  float x[3] = {sums[lower(3, 0)], sums[lower(3, 1)], sums[lower(3, 2)]};
  float y[3] = {sums[lower(4, 0)], sums[lower(4, 1)], sums[lower(4, 2)]};
  normal.solve(x);
  normal.solve(y);
  return {{SCALE * x[0], SCALE * x[1], x[2]}, {SCALE * y[0], SCALE * y[1], y[2]}};
}
