// frontend/tracking/seed.py. The macros SEEDING_* are its tuning. Where that sorts, a warp here counts the
// candidates that beat its own.
#include "seed.cuh"

template <class Predicate>
__device__ int warp_count_if(int count, Predicate holds) {
  int total = 0;
  FOR_EACH_LANE(i, count) total += holds(i);
  return warp_sum(total);
}

__device__ bool within(float2 a, float2 b, float distance) { return dot(a - b, a - b) < distance * distance; }

__device__ bool beats(const Candidate& a, const Candidate& b) {
  return a.crowded_cost < b.crowded_cost || (a.crowded_cost == b.crowded_cost && a.index < b.index);
}

extern "C" __global__ void thin_tracks(const SeedRequest* request, Seeding* seeding) {
  const float distance = SEEDING_CROWDED * request->spacing;
  FOR_EACH_WARP(i, request->track_count) {
    const int older =
        warp_count_if(i, [&](int k) { return within(request->tracks[k], request->tracks[i], distance); });
    if (threadIdx.x % WARP == 0) seeding->kept[i] = !older;
  }
}

// One block finds how many seeds are wanted, whether the keypoints suffice, and the flow of the whole image.
extern "C" __global__ void plan_seeds(const SeedRequest* request, Seeding* seeding) {
  __shared__ unsigned occupied[MAX_CORNERS / 32];  // a bit per half-cell
  FOR_EACH(i, MAX_CORNERS / 32) occupied[i] = 0;
  FOR_EACH(i, request->keypoint_count) seeding->match_of[i] = -1;
  __syncthreads();
  FOR_EACH(k, request->match_count) seeding->match_of[request->matched[k]] = k;
  const float per_pixel = 2 / request->cell;
  const int columns = request->image.width * per_pixel + 1;
  const int half_cells = count_if(request->keypoint_count, [&](int i) {
    const float2 place = request->keypoints[i] * per_pixel;
    const unsigned cell = unsigned(int(place.y) * columns + int(place.x)) % MAX_CORNERS;
    return !(atomicOr(&occupied[cell / 32], 1u << cell % 32) >> cell % 32 & 1);
  });
  const int kept = count_if(request->track_count, [&](int i) { return seeding->kept[i]; });
  const AffineFlow flow = fit_affine_flow(request->match_count, [&](int k, float2* point, float2* known) {
    *point = request->keypoints[request->matched[k]], *known = *point - request->starts[k];
    return true;
  });
  if (threadIdx.x != 0) return;
  seeding->wanted = request->keypoint_count ? max(request->budget - kept, 0) : 0;
  seeding->with_corners = seeding->wanted && half_cells < SEEDING_ENOUGH_KEYPOINTS * request->budget;
  seeding->candidate_count = seeding->seed_count = 0;
  seeding->flow = flow;
}

__device__ float leaving(const Picture& image, float2 point, float2 flow) {
  const auto frames_along = [](float place, float speed, int side) {
    const float before = place - SEEDING_EDGE, beyond = side - SEEDING_EDGE - place;
    return before < 0 || beyond < 0 ? 0 : (speed > 0 ? beyond : before) / fmaxf(fabsf(speed), 1e-6f);
  };
  const float frames =
      fminf(frames_along(point.x, flow.x, image.width), frames_along(point.y, flow.y, image.height));
  return 1 - log1pf(fminf(frames, SEEDING_LOOK_AHEAD)) / log1pf(SEEDING_LOOK_AHEAD);
}

// Lists the keypoints and corners that are clear of tracks and movers, with their costs.
extern "C" __global__ void list_candidates(const SeedRequest* request, Seeding* seeding) {
  if (!seeding->wanted) return;
  const int keypoints = request->keypoint_count,
            corners = seeding->with_corners ? CornerGrid(*request).count : 0;
  const float* strengths = seeding->strengths;
  FOR_EACH_WARP(i, keypoints + corners) {
    const int corner = i - keypoints;
    if (corner >= 0 && !strengths[corner]) continue;
    const float2 point = corner < 0 ? request->keypoints[i] : seeding->corners[corner];
    const auto is_taken = [&](int k) {
      return seeding->kept[k] && within(request->tracks[k], point, request->spacing);
    };
    const auto is_moving = [&](int k) {
      return within(request->movers[k], point, SEEDING_MOVER_REACH * request->cell);
    };
    if (warp_count_if(request->track_count, is_taken) || warp_count_if(request->mover_count, is_moving))
      continue;

    float cost = float(i) / max(keypoints - 1, 1);
    float2 flow = seeding->flow.at(point);
    if (corner >= 0) {
      const int stronger = warp_count_if(corners, [&](int k) { return strengths[k] > strengths[corner]; });
      const int all = warp_count_if(corners, [&](int k) { return strengths[k] > 0; });
      cost = SEEDING_CORNER_COST + float(stronger) / max(all - 1, 1);
    } else if (const int match = seeding->match_of[i]; match >= 0) {
      cost -= request->scores[match];
      flow = point - request->starts[match];
    }
    cost += SEEDING_LEAVING_COST * leaving(request->image, point, flow);
    if (threadIdx.x % WARP == 0)
      seeding->candidates[atomicAdd(&seeding->candidate_count, 1)] = {point, cost, 0, i, 0};
  }
}

extern "C" __global__ void count_neighbours(const SeedRequest* request, Seeding* seeding) {
  const float per_pixel = 1 / request->cell;
  FOR_EACH_WARP(i, seeding->candidate_count) {
    Candidate& own = seeding->candidates[i];
    const auto shares_cell = [&](float2 point) {
      return int(point.x * per_pixel) == int(own.point.x * per_pixel) &&
             int(point.y * per_pixel) == int(own.point.y * per_pixel);
    };
    const int tracks = warp_count_if(
        request->track_count, [&](int k) { return seeding->kept[k] && shares_cell(request->tracks[k]); });
    const int cheaper = warp_count_if(seeding->candidate_count, [&](int k) {
      const Candidate& other = seeding->candidates[k];
      return shares_cell(other.point) &&
             (other.cost < own.cost || (other.cost == own.cost && other.index < own.index));
    });
    if (threadIdx.x % WARP == 0) own.crowded_cost = own.cost + SEEDING_NEIGHBOUR_COST * (tracks + cheaper);
  }
}

// A round of greedy spacing, from 1 on. A candidate is dropped if a better one nearby was accepted, and is
// accepted once all of those were dropped. Verdicts of the same round do not count, so their order is free.
extern "C" __global__ void space_candidates(const SeedRequest* request, Seeding* seeding, int round) {
  FOR_EACH_WARP(i, seeding->candidate_count) {
    Candidate& own = seeding->candidates[i];
    if (own.verdict) continue;
    int accepted = 0, undecided = 0;
    FOR_EACH_LANE(k, seeding->candidate_count) {
      const Candidate& other = seeding->candidates[k];
      if (!beats(other, own) || !within(other.point, own.point, request->spacing)) continue;
      const int verdict = other.verdict;
      accepted += verdict > 0 && verdict < round;
      undecided += verdict == 0 || abs(verdict) == round;
    }
    accepted = warp_sum(accepted), undecided = warp_sum(undecided);
    if (threadIdx.x % WARP != 0 || (undecided && !accepted)) continue;
    own.verdict = accepted ? -round : round;
    if (!accepted) atomicAdd(&seeding->seed_count, 1);
  }
}

// `result` is in host memory.
extern "C" __global__ void choose_seeds(const SeedRequest* request, const Seeding* seeding, Seeds* result) {
  const Candidate* candidates = seeding->candidates;
  FOR_EACH_WARP(i, seeding->candidate_count) {
    if (candidates[i].verdict <= 0) continue;
    const int place = warp_count_if(seeding->candidate_count, [&](int k) {
      return candidates[k].verdict > 0 && beats(candidates[k], candidates[i]);
    });
    if (threadIdx.x % WARP == 0 && place < seeding->wanted) result->points[place] = candidates[i].point;
  }
  if (blockIdx.x != 0) return;
  FOR_EACH(i, request->track_count) result->kept[i] = seeding->kept[i];
  if (threadIdx.x == 0) result->count = min(seeding->seed_count, seeding->wanted);
}
