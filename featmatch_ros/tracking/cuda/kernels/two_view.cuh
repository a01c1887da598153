// The problems of geometry/consensus.py, for `ransac`. Points are ideal pixels.
#pragma once
#include "ransac.cuh"

// Pairs of points, which are centred and scaled to about 1 for the linear solvers (Hartley).
struct Pairs {
  const float2 *before, *after;
  float2 centre;
  float scale, inverse_scale;
  __device__ float3 a(int i) const { return ray((before[i] - centre) * inverse_scale); }
  __device__ float3 b(int i) const { return ray((after[i] - centre) * inverse_scale); }
};

template <class Problem>
__device__ Matrix3 solve_linear(const Problem& problem, const int* sample) {
  float rows[9][9];
#pragma unroll
  for (int k = 0; k < Problem::SAMPLE; ++k) problem.equations(sample[k], rows + k * Problem::ROWS);
  return null_vector(rows);
}

__device__ void put(float* row, float3 part) { row[0] = part.x, row[1] = part.y, row[2] = part.z; }

// b' F a = 0. The residual is b's distance from its epipolar line.
struct Fundamental {
  using Model = Matrix3;
  static constexpr int SAMPLE = 8, ROWS = 1;
  Pairs pairs;

  __device__ void equations(int i, float (*rows)[9]) const {
    const float3 a = pairs.a(i), b = pairs.b(i);
    put(rows[0], a * b.x), put(rows[0] + 3, a * b.y), put(rows[0] + 6, a);
  }
  __device__ Matrix3 solve(const int* sample) const { return solve_linear(*this, sample); }
  __device__ float residual(const Matrix3& f, int i) const {
    const float3 line = f * pairs.a(i);
    return fabsf(dot(line, pairs.b(i))) * rsqrtf(line.x * line.x + line.y * line.y) * pairs.scale;
  }
};

// The nearest matrix of rank 2, F - F e e'. The columns of F'F's adjugate lean towards the epipole e.
__device__ Matrix3 of_rank_two(Matrix3 f) {
  const float3 normals[3] = {cross(f.row(1), f.row(2)), cross(f.row(2), f.row(0)), cross(f.row(0), f.row(1))};
  float3 epipole = normals[0];
  for (int k = 1; k < 3; ++k)
    if (dot(normals[k], normals[k]) > dot(epipole, epipole)) epipole = normals[k];
  ROLLED for (int iteration = 0; iteration < 3; ++iteration) {
    float3 next = {};
    for (int k = 0; k < 3; ++k) next = next + normals[k] * dot(normals[k], epipole);
    epipole = next * rsqrtf(dot(next, next) + 1e-37f);
  }
  for (int r = 0; r < 3; ++r) put(f.entries + 3 * r, f.row(r) + epipole * -dot(f.row(r), epipole));
  return f;
}

// b ~ H a
struct Homography {
  using Model = Matrix3;
  static constexpr int SAMPLE = 4, ROWS = 2;
  Pairs pairs;

  __device__ void equations(int i, float (*rows)[9]) const {
    const float3 a = pairs.a(i), b = pairs.b(i);
    put(rows[0], a), put(rows[0] + 3, {}), put(rows[0] + 6, a * -b.x);
    put(rows[1], {}), put(rows[1] + 3, a), put(rows[1] + 6, a * -b.y);
  }
  __device__ Matrix3 solve(const int* sample) const { return solve_linear(*this, sample); }
  __device__ float residual(const Matrix3& h, int i) const {
    const float3 mapped = h * pairs.a(i), b = pairs.b(i);
    return length(float2{mapped.x, mapped.y} * (1 / mapped.z) - float2{b.x, b.y}) * pairs.scale;
  }
};

// The direction of translation when the rotation is known, signed so that the sample lies in front.
struct Translation {
  using Model = float3;
  static constexpr int SAMPLE = 2;
  const float2 *before, *after;
  Matrix3 rotation;
  float focal;

  __device__ float2 start(int i) const { return projected(rotation * ray(before[i] * (1 / focal))); }
  __device__ float2 end(int i) const { return after[i] * (1 / focal); }
  __device__ float2 line(float3 t, int i) const { return float2{t.x, t.y} - end(i) * t.z; }
  __device__ float3 solve(const int* sample) const {
    const auto normal = [&](int i) {
      return cross(ray(start(i)), ray(end(i) - start(i)) + float3{0, 0, -1}) * focal;
    };
    const float3 t = cross(normal(sample[0]), normal(sample[1]));
    return t * (dot(line(t, sample[0]), end(sample[0]) - start(sample[0])) < 0 ? -1 : 1);
  }
  // The distance from the half of the epipolar line on which points in front of the camera lie.
  __device__ float residual(float3 t, int i) const {
    const float2 flow = (end(i) - start(i)) * focal, direction = line(t, i);
    if (!(dot(direction, flow) > 0)) return length(flow);
    return fabsf(direction.x * flow.y - direction.y * flow.x) / length(direction);
  }
};

struct Pose {
  Matrix3 rotation;
  float3 translation;
};

// The later camera from the earlier one, by Gauss-Newton on the reprojection of points that have a depth.
// A step is a translation and then a rotation vector, and multiplies the pose from the left.
struct Resection {
  using Model = Pose;
  static constexpr int SAMPLE = 3, ITERATIONS = 5;
  const float2 *before, *after;
  const float* depths;
  Matrix3 first_rotation;
  float focal;

  __device__ float3 rotated(const Pose& pose, int i) const {
    return pose.rotation * (ray(before[i] * (1 / focal)) * depths[i]);
  }
  __device__ float residual(const Pose& pose, int i) const {
    return length(after[i] - projected(rotated(pose, i) + pose.translation) * focal);
  }
  __device__ float parallax(const Pose& pose, int i) const {
    return focal * length(projected(rotated(pose, i) + pose.translation) - projected(rotated(pose, i)));
  }
  // Adds the point's two rows [Jacobian, residual] to the lower triangle [7, 7].
  __device__ void linearise(const Pose& pose, int i, float* gram) const {
    const float3 point = rotated(pose, i) + pose.translation;
    const float2 p = projected(point), error = after[i] * (1 / focal) - p;
    const float inverse_depth = 1 / fmaxf(point.z, 1e-6f);
    add_outer_product(gram,
                      {inverse_depth, 0.0f, -p.x * inverse_depth, -p.x * p.y, 1 + p.x * p.x, -p.y, error.x});
    add_outer_product(gram,
                      {0.0f, inverse_depth, -p.y * inverse_depth, -1 - p.y * p.y, p.x * p.y, p.x, error.y});
  }
  __device__ static Pose stepped(const Pose& pose, const float* gram) {
    float step[6];
#pragma unroll
    for (int k = 0; k < 6; ++k) step[k] = gram[lower(6, k)];
    Factored<float, 6>(gram, 1e-8f).solve(step);
    const float3 half = float3{step[3], step[4], step[5]} * 0.5f;  // Cayley's form of the rotation
    const auto turned = [&](float3 v) {
      return v + cross(half, v + cross(half, v)) * (2 / (1 + dot(half, half)));
    };
    const Matrix3& r = pose.rotation;
    return {Matrix3::of_columns(turned(r.column(0)), turned(r.column(1)), turned(r.column(2))),
            turned(pose.translation) + float3{step[0], step[1], step[2]}};
  }
  __device__ Pose solve(const int* sample) const {
    Pose pose = {first_rotation, {}};
    ROLLED for (int iteration = 0; iteration < ITERATIONS; ++iteration) {
      float gram[lower(7, 0)] = {};
#pragma unroll
      for (int k = 0; k < SAMPLE; ++k) linearise(pose, sample[k], gram);
      pose = stepped(pose, gram);
    }
    return pose;
  }
};
