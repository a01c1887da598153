// tracking/cpu/reject.py and geometry/consensus.py. The macros REJECTING_* and CONSENSUS_* are their
// tuning. The fundamental matrix has samples of eight points, where OpenCV takes seven.
#include "voters.cuh"

constexpr int MAX_EPIPOLAR_ROUNDS = 48;  // enough for 60% of outliers
constexpr float MAX_REFUTED_SHARE = 0.1f;

// The tracks' way from one earlier frame, and who votes on it.
struct Span {
  const Motion& motion;
  const Scratch& scratch;
  const float2* before;

  __device__ bool judged(int i) const { return scratch.judged[i]; }
  __device__ bool votes(int i) const { return judged(i) && scratch.voters[i]; }
  __device__ float2 flow(int i) const { return motion.now[i] - before[i]; }
  __device__ float slack(int i) const {
    return motion.focal > 0 ? motion.magnifications[i] : 1 + REJECTING_UNKNOWN_LENS * length(flow(i));
  }
};

template <class Voting, class Residual>
__device__ float widened_limit(const Span& span, Scratch& scratch, float threshold, Voting votes,
                               Residual residual) {
  const int count = span.motion.count;
  const float flow = scratch.median_if(count, votes, [&](int i) { return length(span.flow(i)); });
  const float widest = fminf(threshold + CONSENSUS_BLUR * flow, CONSENSUS_MAX_LIMIT * threshold);
  const float noise =
      scratch.median_if(count, [&](int i) { return votes(i) && residual(i) < widest; }, residual);
  return fminf(fmaxf(threshold, CONSENSUS_NOISE_MULTIPLE * noise), widest);
}

__device__ void follow_depth(const Motion& motion, Scratch& scratch) {
  const Span span = {motion, scratch, motion.before};
  const auto votes = [&](int i) { return scratch.voters[i] && motion.depths[i] > 0; };
  const int voters = list_if(motion.count, scratch.list, votes);
  if (voters < MIN_POINTS || !motion.focal) return;
  const Resection problem = {motion.before, motion.now, motion.depths, motion.rotation, motion.focal};
  Pose pose = ransac(problem, scratch.list, voters, motion.threshold, 1);
  ROLLED for (int iteration = 0; iteration < 2; ++iteration) {
    float gram[lower(7, 0)] = {};
    FOR_EACH(i, motion.count)
      if (votes(i) && problem.residual(pose, i) < motion.threshold) problem.linearise(pose, i, gram);
    pose = Resection::stepped(pose, block_sums(gram));
  }
  const auto residual = [&](int i) { return problem.residual(pose, i) / span.slack(i); };
  const float limit = widened_limit(span, scratch, CONSENSUS_DEPTH_LIMIT * motion.threshold, votes, residual);
  const auto follows = [&](int i) {
    return residual(i) < limit + CONSENSUS_DEPTH_ERROR * problem.parallax(pose, i) / span.slack(i);
  };
  if (count_if(motion.count, [&](int i) { return votes(i) && follows(i); }) < CONSENSUS_DEPTH_SHARE * voters)
    return;
  FOR_EACH(i, motion.count) scratch.passed[i] = motion.depths[i] <= 0 || follows(i);
}

// True if the camera is still. Then the tracks that rest have passed.
__device__ bool judge_if_still(const Span& span, Scratch& scratch, float threshold, int voters) {
  const int count = span.motion.count;
  const auto rests = [&](int i) {
    return span.votes(i) && length(span.flow(i)) < CONSENSUS_STILL_FLOW * threshold;
  };
  if (count_if(count, rests) < CONSENSUS_STILL_SHARE * voters) return false;
  const AffineFlow fit = fit_affine_flow(count, [&](int i, float2* point, float2* flow) {
    *point = span.before[i], *flow = span.flow(i);
    return rests(i);
  });
  const float drift = scratch.median_if(count, rests, [&](int i) { return length(fit.at(span.before[i])); });
  FOR_EACH(i, count)
    if (span.judged(i))
      scratch.passed[i] |= length(span.flow(i)) < threshold * span.slack(i) + CONSENSUS_DEPTH_RANGE * drift;
  return true;
}

__device__ Pairs normalised_pairs(const Span& span, int voters) {
  float terms[3] = {};
  FOR_EACH(i, span.motion.count) {
    if (!span.votes(i)) continue;
    terms[0] += span.before[i].x / voters;
    terms[1] += span.before[i].y / voters;
    terms[2] += dot(span.before[i], span.before[i]) / voters;
  }
  const float* means = block_sums(terms);
  const float2 centre = {means[0], means[1]};
  const float scale = sqrtf(fmaxf(means[2] - dot(centre, centre), 1) / 2);
  return {span.before, span.motion.now, centre, scale, 1 / scale};
}

// Lets the tracks pass that follow the voters. False, with nothing changed, if those have no consensus.
__device__ bool move_with_scene(const Span& span, Scratch& scratch, float threshold, bool may_be_still) {
  const int count = span.motion.count;
  const auto votes = [&](int i) { return span.votes(i); };
  const int voters = list_if(count, scratch.list, votes);
  if (voters < MIN_POINTS) return false;
  if (may_be_still && judge_if_still(span, scratch, threshold, voters)) return true;

  const Fundamental epipolar = {normalised_pairs(span, voters)};
  Matrix3 f = ransac(epipolar, scratch.list, voters, threshold, MAX_EPIPOLAR_ROUNDS);
  const auto residual = [&](int i) { return epipolar.residual(f, i) / span.slack(i); };
  const auto agreeing = [&] {
    return count_if(count, [&](int i) { return votes(i) && residual(i) < threshold; });
  };
  // A model from a noisy sample misses some of its inliers, and with each refit it finds more.
  ROLLED for (int refits = agreeing() < 0.8f * voters ? 3 : 1; refits--;)
    f = refitted(epipolar, f, scratch.list, voters, threshold);
  f = of_rank_two(f);
  const float needed = fmaxf(fminf(MIN_POINTS, 0.8f * voters),
                             CONSENSUS_SAMPLE + CONSENSUS_MIN_SHARE * (voters - CONSENSUS_SAMPLE));
  if (agreeing() < needed) return false;
  const float limit = widened_limit(span, scratch, threshold, votes, residual);

  const auto is_inlier = [&](int i) { return votes(i) && residual(i) < limit; };
  const int inliers = list_if(count, scratch.list, is_inlier);
  const Homography planar = {epipolar.pairs};
  const Matrix3 h =
      refitted(planar, ransac(planar, scratch.list, inliers, threshold, 1), scratch.list, inliers, threshold);
  const auto parallax = [&](int i) { return planar.residual(h, i) / span.slack(i); };
  const int on_plane = count_if(count, [&](int i) { return is_inlier(i) && parallax(i) < threshold; });
  const float max_parallax =
      on_plane >= CONSENSUS_PLANAR_SHARE * inliers ? CONSENSUS_PLANAR_PARALLAX * threshold : FAR;
  const auto passes = [&](int i) { return residual(i) < limit && !(parallax(i) >= max_parallax); };
  if (count_if(count, [&](int i) { return votes(i) && passes(i); }) < needed) return false;
  FOR_EACH(i, count)
    if (span.judged(i)) scratch.passed[i] |= passes(i);
  return true;
}

// If the voters agree on nothing they were the outliers, and all vote. If those do not either, none passes.
// Voters that may lie together are widened by those that follow them.
__device__ void judge(const Span& span, Scratch& scratch, float threshold, Vote vote) {
  const int count = span.motion.count;
  const int judged = count_if(
      count, [&](int i) { return scratch.judged[i] = scratch.passed[i] && is_known(span.before[i]); });
  if (judged < MIN_POINTS) return;
  FOR_EACH(i, count) scratch.passed[i] &= !span.judged(i);
  const auto has_passed = [&](int i) { return span.judged(i) && scratch.passed[i]; };
  ROLLED for (int fits = 0;;) {
    if (move_with_scene(span, scratch, threshold, vote.may_be_still)) {
      if (!vote.is_narrow || ++fits > REJECTING_WIDENINGS || count_if(count, has_passed) == judged) return;
      if (!count_if(count, [&](int i) { return has_passed(i) && !scratch.voters[i]; })) return;
      FOR_EACH(i, count) scratch.voters[i] |= has_passed(i);
    } else {
      if (fits || !count_if(count, [&](int i) { return span.judged(i) && !scratch.voters[i]; })) return;
      FOR_EACH(i, count) scratch.voters[i] = true;
    }
  }
}

// Whether a test's verdicts stand, although it ran beside the earlier ones and not after them. They do if
// those have rejected hardly any of the voters that it has believed.
__device__ bool stands(const Span& span, const bool* passed, const bool* voters) {
  const auto believed = [&](int i) { return passed[i] && voters[i] && is_known(span.before[i]); };
  const int count = span.motion.count;
  const int refuted = count_if(count, [&](int i) { return believed(i) && !span.scratch.passed[i]; });
  return refuted < MAX_REFUTED_SHARE * count_if(count, believed);
}

// Launched twice. First, a block runs each test. Then one block joins their verdicts, and runs a test again
// if it must. Under MIN_POINTS tracks cannot be checked, and pass.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    reject_tracks(const Motion* motion, Findings* findings, u8* passed, int joins) {
  __shared__ Scratch scratch;
  const int count = motion->count;
  if (count < MIN_POINTS) {
    FOR_EACH(i, count) passed[i] = true;
    return;
  }
  const auto take = [&](int test) {
    FOR_EACH(i, count) {
      scratch.passed[i] &= findings->passed[test][i];
      scratch.voters[i] = findings->voters[test][i];
    }
  };
  FOR_EACH(i, count) scratch.passed[i] = true;
  const Vote voted = joins ? findings->vote : vote(*motion, scratch);
  if (joins) take(BY_DEPTH);
  const int first = joins ? LAST_STEP : blockIdx.x, last = joins ? WHOLE_HISTORY : blockIdx.x;
  ROLLED for (int test = first; test <= last; ++test) {
    const Span span = {*motion, scratch, test == WHOLE_HISTORY ? motion->oldest : motion->before};
    if (test == BY_DEPTH)
      follow_depth(*motion, scratch);
    else if (joins && stands(span, findings->passed[test], findings->voters[test]))
      take(test);
    else
      judge(span, scratch, motion->threshold * (test == WHOLE_HISTORY ? REJECTING_DRIFT : 1), voted);
  }
  if (joins) {
    FOR_EACH(i, count) passed[i] = scratch.passed[i];
    return;
  }
  FOR_EACH(i, count) {
    findings->passed[first][i] = scratch.passed[i];
    findings->voters[first][i] = scratch.voters[i];
  }
  if (first == BY_DEPTH && threadIdx.x == 0) findings->vote = voted;
}
