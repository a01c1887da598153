// tracking/cpu/seed.py. The macros SEEDING_* are its tuning. Where that sorts, a warp here counts the
// candidates that beat its own.
#include "seed.cuh"

template <class Predicate>
__device__ int warp_count_if(int count, Predicate holds) {
  int total = 0;
#pragma unroll 4
  FOR_EACH_LANE(i, count) total += holds(i);
  return warp_sum(total);
}

// A cost and an index as one number. The index breaks ties, since the candidates are listed in any order.
constexpr float LOWEST_COST = -2;
__device__ u64 order_of(float cost, unsigned index) {
  return (u64)__float_as_uint(cost - LOWEST_COST) << 32 | index;
}
__device__ float cost_of(u64 order) { return __uint_as_float(order >> 32) + LOWEST_COST; }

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
  const bool by_flow = request->by_flow;
  FOR_EACH(k, request->match_count) seeding->match_of[request->matched[k]] = k;
  const float per_pixel = 2 / request->cell;
  const int columns = request->image.width * per_pixel + 1;
  const int half_cells = count_if(request->keypoint_count, [&](int i) {
    const float2 place = request->keypoints[i] * per_pixel;
    const unsigned cell = unsigned(int(place.y) * columns + int(place.x)) % MAX_CORNERS;
    return !(atomicOr(&occupied[cell / 32], 1u << cell % 32) >> cell % 32 & 1);
  });
  const int kept = count_if(request->track_count, [&](int i) { return seeding->kept[i]; });
  const int pairs = by_flow ? request->track_count : request->match_count;
  const AffineFlow flow = fit_affine_flow(pairs, [&](int k, float2* point, float2* known) {
    *point = by_flow ? request->tracks[k] : request->keypoints[request->matched[k]];
    *known = *point - request->starts[k];
    return true;
  });
  if (threadIdx.x != 0) return;
  seeding->wanted = by_flow || request->keypoint_count ? max(request->budget - kept, 0) : 0;
  seeding->with_corners = seeding->wanted && half_cells < SEEDING_ENOUGH_KEYPOINTS * request->budget;
  seeding->candidate_count = 0;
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
  const int usable_corners = warp_count_if(corners, [&](int k) { return strengths[k] > 0; });
  FOR_EACH_WARP(i, keypoints + corners) {
    const int corner = i - keypoints;
    if (corner >= 0 && !strengths[corner]) continue;
    const float2 point = corner < 0 ? request->keypoints[i] : seeding->corners[corner];
    const auto is_taken = [&](int k) {
      return within(request->tracks[k], point, request->spacing) & seeding->kept[k];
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
      cost = SEEDING_CORNER_COST + float(stronger) / max(usable_corners - 1, 1);
    } else if (const int match = seeding->match_of[i]; match >= 0) {
      cost -= request->scores[match];
      flow = point - request->starts[match];
    }
    cost += SEEDING_LEAVING_COST * leaving(request->image, point, flow);
    if (threadIdx.x % WARP == 0)
      seeding->candidates[atomicAdd(&seeding->candidate_count, 1)] = {point, order_of(cost, i)};
  }
}

extern "C" __global__ void count_neighbours(const SeedRequest* request, Seeding* seeding) {
  const float per_pixel = 1 / request->cell;
  const float crowding = request->by_flow ? SEEDING_FLOW_NEIGHBOUR_COST : SEEDING_NEIGHBOUR_COST;
  FOR_EACH_WARP(i, seeding->candidate_count) {
    const Candidate own = seeding->candidates[i];
    const auto shares_cell = [&](float2 point) {
      return (int(point.x * per_pixel) == int(own.point.x * per_pixel)) &
             (int(point.y * per_pixel) == int(own.point.y * per_pixel));
    };
    const int tracks = warp_count_if(
        request->track_count, [&](int k) { return shares_cell(request->tracks[k]) & seeding->kept[k]; });
    const int cheaper = warp_count_if(seeding->candidate_count, [&](int k) {
      const Candidate other = seeding->candidates[k];
      return shares_cell(other.point) & (other.order < own.order);
    });
    const float cost = cost_of(own.order) + crowding * (tracks + cheaper);
    if (threadIdx.x % WARP == 0) seeding->crowded_orders[i] = order_of(cost, own.order);
  }
}

extern "C" __global__ void rank_candidates(Seeding* seeding) {
  const u64* orders = seeding->crowded_orders;
  FOR_EACH_WARP(i, seeding->candidate_count) {
    const u64 own = orders[i];
    const int place = warp_count_if(seeding->candidate_count, [&](int k) { return orders[k] < own; });
    if (threadIdx.x % WARP == 0) seeding->ranked[place] = seeding->candidates[i].point;
  }
}

// Greedy spacing among a block's points, a thread each and the best first. In each round, a point is dropped
// if a better one nearby was accepted, and is accepted if all of those were dropped.
__device__ bool is_accepted(float2 point, bool is_free, float spacing) {
  __shared__ float2 points[BLOCK_THREADS];
  __shared__ unsigned accepted_lanes[MAX_WARPS], undecided_lanes[MAX_WARPS];
  const int own_warp = threadIdx.x / WARP;
  points[threadIdx.x] = point;
  __syncthreads();
  unsigned rivals[MAX_WARPS] = {};  // a bit for each better point nearby
#pragma unroll
  for (int warp = 0; warp < MAX_WARPS; ++warp) {
    const int better = min(int(threadIdx.x) - warp * WARP, WARP);
#pragma unroll 4
    for (int lane = 0; lane < better; ++lane)
      rivals[warp] |= unsigned(within(points[warp * WARP + lane], point, spacing)) << lane;
  }
  bool accepted = false, undecided = is_free;
  do {
    const unsigned accepted_here = __ballot_sync(ALL_LANES, accepted);
    const unsigned undecided_here = __ballot_sync(ALL_LANES, undecided);
    if (threadIdx.x % WARP == 0)
      accepted_lanes[own_warp] = accepted_here, undecided_lanes[own_warp] = undecided_here;
    __syncthreads();
    unsigned beaten = 0, waiting = 0;
#pragma unroll
    for (int warp = 0; warp < MAX_WARPS; ++warp) {
      beaten |= rivals[warp] & accepted_lanes[warp];
      waiting |= rivals[warp] & undecided_lanes[warp];
    }
    if (undecided && (beaten || !waiting)) accepted = !beaten, undecided = false;
  } while (__syncthreads_count(undecided));
  return accepted;
}

// One block goes through the ranked candidates in batches, and moves those that it accepts to the front.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    choose_seeds(const SeedRequest* request, Seeding* seeding, Seeds* result) {
  __shared__ unsigned short list[BLOCK_THREADS];
  float2* ranked = seeding->ranked;
  const int count = seeding->candidate_count, wanted = seeding->wanted;
  const float spacing = request->spacing;
  int chosen = 0;
  ROLLED for (int start = 0; start < count && chosen < wanted; start += BLOCK_THREADS) {
    bool is_free = start + threadIdx.x < count;
    const float2 point = is_free ? ranked[start + threadIdx.x] : float2{};
#pragma unroll 4
    for (int k = 0; k < chosen; ++k) is_free &= !within(ranked[k], point, spacing);
    const bool accepted = is_accepted(point, is_free, spacing);
    const int added = list_if(BLOCK_THREADS, list, [&](int) { return accepted; });
    const float2 moved = threadIdx.x < added ? ranked[start + list[threadIdx.x]] : float2{};
    __syncthreads();
    if (threadIdx.x < added) ranked[chosen + threadIdx.x] = moved;
    __syncthreads();
    chosen += added;
  }
  FOR_EACH(i, min(chosen, wanted)) result->points[i] = ranked[i];
  FOR_EACH(i, request->track_count) result->kept[i] = seeding->kept[i];
  if (threadIdx.x == 0) result->count = min(chosen, wanted);
}
