// tracking/cpu/stereo.py, before and after the tracks are located in the right image. Each is one block.
#include "frame.cuh"

extern "C" __global__ void __launch_bounds__(WIDE_THREADS)
    begin_stereo(const FrameRequest* frame, const FrameResult* result, const Flow* flow,
                 LocateRequest* locate) {
  const FrameSetup& setup = frame->setup;
  ask_to_locate(locate, result->tracks, result->counts.tracks, setup.after, setup.right, setup.in_stereo,
                flow, setup.match_threshold, true, [](int, float2, int, float) {});
}

// By the inverse of a rotation vector, with Rodrigues' formula.
__device__ float3 turned_back(float3 vector, float3 rotation) {
  const float angle = fmaxf(sqrtf(dot(rotation, rotation)), 1e-9f);
  float sine, cosine;  // of half the angle
  sincospif(angle * 0.159154943f, &sine, &cosine);
  const float3 axis = rotation * (-1 / angle), once = cross(axis, vector);
  return vector + once * (2 * sine * cosine) + cross(axis, once) * (2 * sine * sine);
}

// The depth of a pair of normalised coordinates: 0 if it is too far for one, and negative if it is no match.
// The equations are those of geometry/two_view.py.
__device__ float stereo_depth(const FrameSetup& setup, float2 left, float2 right) {
  const float3 translation = turned_back(setup.rig_translation, setup.correction);
  const float3 rotated = turned_back(setup.rig_rotation * ray(left), setup.correction);
  const float focal = setup.right_lens.focal_length, baseline = sqrtf(dot(translation, translation));
  if (!baseline) return 0;
  const float3 line = cross(translation, rotated);
  const float off_line = fabsf(dot(line, ray(right))) / length({line.x, line.y}) * focal;
  const float2 direction = float2{translation.x, translation.y} - right * translation.z;
  const float2 parallax = right * rotated.z - float2{rotated.x, rotated.y};
  const float inverse_depth = dot(direction, parallax) / dot(direction, direction);
  const float disparity = inverse_depth * baseline * focal, threshold = setup.epipolar_threshold;
  if (!(off_line <= threshold * setup.right_lens.magnification(right) && disparity > -threshold)) return -1;
  return disparity > STEREO_MIN_DISPARITY ? 1 / inverse_depth : 0;
}

extern "C" __global__ void __launch_bounds__(WIDE_THREADS)
    triangulate(const FrameRequest* frame, const LocateRequest* locate, const Located* located,
                const Following* following, FrameResult* result) {
  __shared__ unsigned short list[CAPACITY];
  const FrameSetup& setup = frame->setup;
  float2* normalised = result->candidates;
  const auto is_seen = [&](int i) {
    const bool found = locate->count && located->found[i];
    normalised[i] = found ? setup.right_lens.normalise(located->points[i]) : unknown();
    const float depth =
        is_known(normalised[i]) ? stereo_depth(setup, result->tracks[i].normalised, normalised[i]) : -1;
    result->tracks[i].depth = fmaxf(depth, 0);  // a given track has that of an earlier launch
    return depth >= 0;
  };
  const int seen =
      list_if(result->counts.tracks, list, [&](int i) { return result->has_right[i] = is_seen(i); });
  FOR_EACH(k, seen) {
    const int i = list[k];
    Track track = new_track(result->tracks[i].id, located->points[i], normalised[i], setup.right_lens);
    track.age = result->tracks[i].age;
    if (i < result->counts.kept) {
      const Sightings& earlier = following->sightings[following->kept[i]];
      if (is_known(earlier.in_right)) {
        track.velocity = (track.point - earlier.in_right) * (1 / setup.interval);
        track.normalised_velocity = (track.normalised - earlier.in_right_normalised) * (1 / setup.interval);
      }
    }
    result->right[k] = track;
  }
  if (threadIdx.x == 0) result->counts.right = seen;
}
