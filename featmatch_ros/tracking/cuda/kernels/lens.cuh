// geometry/lenses.py and `Camera.undistort`, for one point. The macros LENS_* number the models.
#pragma once
#include "algebra.cuh"

// k1, k2, p1, p2, k3, k4, k5, k6, and s1 to s4 of a thin prism
struct RadialTangential {
  const float* k;

  __device__ float radial(float r2) const {
    return (1 + r2 * (k[0] + r2 * (k[1] + r2 * k[4]))) / (1 + r2 * (k[5] + r2 * (k[6] + r2 * k[7])));
  }
  __device__ float2 tangential(float2 p) const {
    const float r2 = dot(p, p);
    const float2 sideways = {k[3] + k[8] + k[9] * r2, k[2] + k[10] + k[11] * r2};
    return p * (2 * (k[2] * p.y + k[3] * p.x)) + sideways * r2;
  }
  __device__ float2 distort(float2 p) const { return p * radial(dot(p, p)) + tangential(p); }

  // By OpenCV's fixed-point iteration, until the result is distorted to within `tolerance`.
  __device__ float2 undistort(float2 distorted, float tolerance) const {
    float2 p = distorted;
    ROLLED for (int iteration = 0; iteration < 100; ++iteration) {
      const float gain = radial(dot(p, p));
      const float2 offset = tangential(p);
      if (gain < 0 || within(p * gain + offset, distorted, tolerance)) break;
      p = (distorted - offset) * (1 / gain);
    }
    return p;
  }
};

// The normalised coordinates of the ray (sideways, forward).
__device__ float2 normalised_ray(float2 sideways, float forward) {
  return forward >= length(sideways) * MIN_RAY_SLOPE ? sideways * (1 / forward) : unknown();
}

__device__ float2 onto_unit_sphere(float2 p, float z, float xi) {
  const float r2 = dot(p, p), reach = (xi * z + sqrtf(z * z + (1 - xi * xi) * r2)) / (z * z + r2);
  return normalised_ray(p * reach, reach * z - xi);
}

__device__ float extended_unified_z(float r2, float alpha) {
  return (1 - alpha * alpha * r2) / (alpha * sqrtf(1 - (2 * alpha - 1) * r2) + 1 - alpha);
}

// A camera. One without a calibration has a focal length of 0.
struct Lens {
  int model;
  float focal_length, fx, fy, cx, cy;
  float k[LENS_COEFFICIENTS];  // the model's coefficients, and then zeros
  Matrix3 untilt;              // from a tilted sensor to an upright one

  __device__ float fisheye_radius(float angle) const {
    const float t2 = angle * angle;
    return angle * (1 + t2 * (k[0] + t2 * (k[1] + t2 * (k[2] + t2 * k[3]))));
  }

  // By Newton's method.
  __device__ float fisheye_angle(float radius) const {
    float angle = radius;
    ROLLED for (int iteration = 0; iteration < 10; ++iteration) {
      const float t2 = angle * angle;
      const float slope = 1 + t2 * (3 * k[0] + t2 * (5 * k[1] + t2 * (7 * k[2] + t2 * 9 * k[3])));
      angle -= (fisheye_radius(angle) - radius) / slope;
    }
    return angle;
  }

  __device__ __noinline__ float2 distort(float2 p) const {
    const float r2 = dot(p, p);
    if (model == LENS_RADIAL_TANGENTIAL) return RadialTangential{k}.distort(p);
    if (model == LENS_EQUIDISTANT) {
      const float radius = fmaxf(sqrtf(r2), 1e-12f);
      return p * (fisheye_radius(atanf(radius)) / radius);
    }
    if (model == LENS_EXTENDED_UNIFIED) return p * (1 / (k[0] * sqrtf(1 + k[1] * r2) + 1 - k[0]));
    const float z = 1 + k[0] * sqrtf(1 + r2);
    if (model == LENS_UNIFIED) return RadialTangential{k + 1}.distort(p * (1 / z));
    return p * (1 / (k[1] * sqrtf(r2 + z * z) + (1 - k[1]) * z));
  }

  __device__ float2 undistort(float2 p) const {
    const float r2 = dot(p, p), tolerance = 1e-3f / fx;
    if (model == LENS_RADIAL_TANGENTIAL) return RadialTangential{k}.undistort(p, tolerance);
    if (model == LENS_EQUIDISTANT) {
      const float radius = fmaxf(sqrtf(r2), 1e-12f), angle = fisheye_angle(radius);
      float sine, cosine;
      sincospif(angle * 0.318309886f, &sine, &cosine);
      return angle >= 0 ? normalised_ray(p * (sine / radius), cosine) : unknown();
    }
    if (model == LENS_EXTENDED_UNIFIED) return normalised_ray(p, extended_unified_z(k[1] * r2, k[0]));
    if (model == LENS_UNIFIED)
      return onto_unit_sphere(RadialTangential{k + 1}.undistort(p, tolerance), 1, k[0]);
    return onto_unit_sphere(p, extended_unified_z(r2, k[1]), k[0]);
  }

  // A pixel's normalised coordinates: NaN where it has no ray, and zeros without a calibration.
  __device__ __noinline__ float2 normalise(float2 pixel) const {
    if (!focal_length) return {};
    const float2 distorted = projected(untilt * ray({(pixel.x - cx) / fx, (pixel.y - cy) / fy}));
    const float2 normalised = undistort(distorted), residual = distort(normalised) - distorted;
    return length({residual.x * fx, residual.y * fy}) < MAX_ROUND_TRIP ? normalised : unknown();
  }

  __device__ float2 ideal_pixel(float2 pixel, float2 normalised) const {
    return focal_length ? normalised * focal_length : pixel;
  }

  __device__ float magnification(float2 normalised) const {
    if (model == LENS_RADIAL_TANGENTIAL) return 1;
    if (model == LENS_EQUIDISTANT) return 1 + dot(normalised, normalised);
    const float radius = length(normalised), step = 0.01f * (1 + radius);
    const float2 moved = distort({radius + step, 0}) - distort({radius - step, 0});
    return focal_length / fx * 2 * step / length(moved);
  }
};
