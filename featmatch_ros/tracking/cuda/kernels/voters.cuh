// tracking/cpu/voters.py, by one block. The macros VOTING_* are its tuning.
#pragma once
#include "motion.cuh"

enum class Scene { RESTING, MOVING, UNKNOWN };

// Takes the vote from those for which the predicate fails, unless that leaves too few. True if any lose it.
template <class Predicate>
__device__ bool narrow(const Motion& motion, Scratch& scratch, Predicate holds) {
  const int voters = count_if(motion.count, [&](int i) { return scratch.voters[i]; });
  const int left = count_if(motion.count, [&](int i) { return scratch.voters[i] && holds(i); });
  if (left < fmaxf(MIN_POINTS, VOTING_MIN_SHARE * voters)) return false;
  FOR_EACH(i, motion.count) scratch.voters[i] = scratch.voters[i] && holds(i);
  return left < voters;
}

__device__ bool narrow_by_gyro(const Motion& motion, Scratch& scratch) {
  const Translation problem = {motion.before, motion.now, motion.rotation, motion.focal};
  const float limit = VOTING_GYRO_LIMIT * motion.threshold;
  const int voters = list_if(motion.count, scratch.list, [&](int i) { return scratch.voters[i]; });
  const float3 translation = ransac(problem, scratch.list, voters, limit, 1);
  const auto agrees = [&](int i) { return scratch.voters[i] && problem.residual(translation, i) < limit; };
  return count_if(motion.count, agrees) < VOTING_GYRO_SHARE * voters && narrow(motion, scratch, agrees);
}

// The share of the voters' area that rests. Each square of the image has one vote.
template <class Predicate>
__device__ float resting_share(const Motion& motion, Scratch& scratch, Predicate rests) {
  const int voters = list_if(motion.count, scratch.list, [&](int i) { return scratch.voters[i]; });
  float2 low = {FAR, FAR}, high = {-FAR, -FAR};
  FOR_EACH(k, voters) {
    const float2 point = motion.before[scratch.list[k]];
    low = {fminf(low.x, point.x), fminf(low.y, point.y)};
    high = {fmaxf(high.x, point.x), fmaxf(high.y, point.y)};
  }
  const float2 corner = {-block_max(-low.x), -block_max(-low.y)};
  const float2 extent = float2{block_max(high.x) + 1, block_max(high.y) + 1} - corner;
  const float per_pixel = 1 / (VOTING_SQUARE * sqrtf(extent.x * extent.y / voters));
  const int columns = extent.x * per_pixel + 1, rows = extent.y * per_pixel + 1;
  const auto square_of = [&](int k) {
    const float2 place = (motion.before[scratch.list[k]] - corner) * per_pixel;
    return (int(place.y) * columns + int(place.x)) % CAPACITY;
  };
  __shared__ int sharing[CAPACITY];  // by square
  FOR_EACH(square, min(columns * rows, CAPACITY)) sharing[square] = 0;
  __syncthreads();
  FOR_EACH(k, voters) atomicAdd(&sharing[square_of(k)], 1);
  __syncthreads();
  float areas[2] = {};
  FOR_EACH(k, voters) {
    const float area = 1.0f / sharing[square_of(k)];
    areas[0] += area;
    areas[1] += rests(scratch.list[k]) ? area : 0;
  }
  const float* totals = block_sums(areas);
  return totals[1] / totals[0];
}

template <class Predicate>
__device__ Scene which_is_scene(const Motion& motion, Scratch& scratch, Predicate rests) {
  if (!count_if(motion.count, [&](int i) { return scratch.voters[i] && rests(i); })) return Scene::MOVING;
  const float share = resting_share(motion, scratch, rests);
  if (fmaxf(share, 1 - share) >= VOTING_CLEAR_MAJORITY) return share > 0.5f ? Scene::RESTING : Scene::MOVING;
  const auto median_depth = [&](bool resting) {
    const auto in_group = [&](int i) {
      return scratch.voters[i] && rests(i) == resting && motion.depths[i] > 0;
    };
    return scratch.median_if(motion.count, in_group, [&](int i) { return motion.depths[i]; });
  };
  const float at_rest = median_depth(true), moving = median_depth(false);
  if (!at_rest || !moving) return Scene::UNKNOWN;
  return at_rest > moving ? Scene::RESTING : Scene::MOVING;
}

// True if the far tracks move against the near majority. They are then the only voters.
__device__ bool narrow_to_background(const Motion& motion, Scratch& scratch, float limit) {
  const int count = motion.count;
  const auto is_ranged = [&](int i) { return scratch.voters[i] && motion.depths[i] > 0; };
  if (count_if(count, is_ranged) < 2 * MIN_POINTS) return false;
  const float depth = scratch.median_if(count, is_ranged, [&](int i) { return motion.depths[i]; });
  const auto is_far = [&](int i) { return is_ranged(i) && motion.depths[i] > VOTING_BEHIND * depth; };
  const int far = count_if(count, is_far);
  if (far < MIN_POINTS) return false;
  const auto flow = [&](int i) {
    return fmaxf(length(motion.now[i] - motion.before[i]), length(motion.now[i] - motion.oldest[i]));
  };
  const float least = fmaxf(limit, VOTING_BEHIND * scratch.median_if(count, is_ranged, flow));
  const float needed = fmaxf(MIN_POINTS, VOTING_BEHIND_SHARE * far);
  if (count_if(count, [&](int i) { return is_far(i) && flow(i) > least; }) < needed) return false;
  const float age = fminf(median(count, [&](int i) { return motion.ages[i]; }), VOTING_SETTLED_AGE);
  const auto moves = [&](int i) { return is_far(i) && flow(i) > least && motion.ages[i] >= age; };
  if (count_if(count, moves) < needed) return false;
  FOR_EACH(i, count) scratch.voters[i] = moves(i);
  return true;
}

// Fills `scratch.voters`.
__device__ Vote vote(const Motion& motion, Scratch& scratch) {
  FOR_EACH(i, motion.count) scratch.voters[i] = true;
  const auto proven = [&](int i) { return motion.ages[i] >= VOTING_PROVEN_AGE; };
  if (count_if(motion.count, proven) >= 2 * MIN_POINTS) narrow(motion, scratch, proven);
  const float limit = VOTING_RESTING * motion.threshold;
  if (narrow_to_background(motion, scratch, limit)) return {false, true};
  const bool by_gyro = motion.has_rotation && narrow_by_gyro(motion, scratch);

  const auto rests = [&](int i) { return length(motion.now[i] - motion.before[i]) < limit; };
  const auto earlier_flow = [&](int i) { return length(motion.before[i] - motion.earlier[i]); };
  if (count_if(motion.count, [&](int i) { return earlier_flow(i) >= limit; }) >= 2 * MIN_POINTS)
    narrow(motion, scratch, [&](int i) { return !(rests(i) && earlier_flow(i) < limit); });

  const bool turning = motion.turn * motion.focal > VOTING_GYRO_LIMIT * motion.threshold;
  const Scene scene = turning ? Scene::MOVING : which_is_scene(motion, scratch, rests);
  if (scene != Scene::UNKNOWN)
    narrow(motion, scratch, [&](int i) { return rests(i) == (scene == Scene::RESTING); });
  return {scene == Scene::RESTING, by_gyro};
}
