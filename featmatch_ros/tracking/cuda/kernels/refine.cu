// tracking/cpu/refine.py. The first two kernels of locate.cu run between these two.
#include "align_again.cuh"
#include "frame.cuh"

struct RefineRequest {
  Picture before, after;
  Guide guide;
  float match_threshold, reach;
};

struct Refining {
  RefineRequest request;
  int keypoints[CAPACITY];  // each match's in the second image
};

// One block. The points to locate are the matches' own starts.
extern "C" __global__ void __launch_bounds__(WIDE_THREADS)
    begin_matches(const RefineRequest* on_host, Refining* refining, LocateRequest* locate) {
  copy_items(&refining->request, on_host, 1);
  __syncthreads();
  const RefineRequest& request = refining->request;
  const int count =
      ask_to_locate(locate, nullptr, 0, request.before, request.after, request.guide, nullptr, request.match_threshold,
                    false, [&](int k, float2 start, int keypoint, float) {
                      locate->points[k] = locate->origins[k] = start;
                      locate->warps[k] = Matrix2{1, 0, 0, 1};
                      refining->keypoints[k] = keypoint;
                    });
  if (threadIdx.x == 0 && request.guide.second.count()) locate->count = count;
}

// A block takes a match. `points` is [CAPACITY, 2], by keypoint of the second image; NaN where it stays.
extern "C" __global__ void __launch_bounds__(LOCATE_THREADS)
    finish_matches(const Refining* refining, const LocateRequest* request, const FirstTry* first,
                   float* points) {
  if (blockIdx.x >= request->count) return;
  const bool has_guides = count_if(request->count, [&](int k) { return first->trusted[k]; }) >= MIN_POINTS;
  for (int i = blockIdx.x; i < request->count; i += gridDim.x) {
    Alignment aligned = {first->points[i], first->trusted[i] != 0};
    if (has_guides) {
      Prediction prediction =
          predict(request->points[i], request->points, first->points, first->trusted, request->count);
      if (aligned.trusted) prediction.point = aligned.point;
      const Alignment second =
          align_again(request->before, request->after, request->points[i], prediction, first->gain, false);
      if (second.trusted) aligned = second;
    }
    const bool is_kept = aligned.trusted && request->after.holds(aligned.point) &&
                         within(aligned.point, request->ends[i], refining->request.reach);
    if (threadIdx.x == 0) ((float2*)points)[refining->keypoints[i]] = is_kept ? aligned.point : unknown();
  }
}
