// tracking/cpu/backend.py and follow.py, between the steps. Each kernel reads one step's result, and writes
// the next one's request. All but the first two and the last two are one block.
#include "frame.cuh"

// The lists that are resident come from the `last` launch's result, or stay as they are.
extern "C" __global__ void load_frame(const FrameRequest* on_host, const FrameResult* last,
                                      FrameRequest* frame) {
  const FrameSetup& setup = on_host->setup;
  const int resident = setup.resident, tracks = setup.track_count, movers = setup.mover_count;
  const int in_keyframe = setup.keyframe_count, in_right = setup.right_count;
  copy_items(&frame->setup, &setup, 1);
  copy_items(frame->tracks, resident & RESIDENT_TRACKS ? last->tracks : on_host->tracks, tracks);
  if (!(resident & RESIDENT_KEYFRAME)) copy_items(frame->in_keyframe, on_host->in_keyframe, in_keyframe);
  if (!(resident & RESIDENT_RIGHT)) copy_items(frame->in_right, on_host->in_right, in_right);
  FOR_EACH_IN_GRID(i, resident & RESIDENT_RIGHT ? in_right : 0)
    frame->in_right[i] = {last->right[i].id, last->right[i].point, last->right[i].normalised};
  copy_items(frame->movers, on_host->movers, movers);
}

// Needs the whole warp.
__device__ Sighting sighting_of(long long id, const Sighting* sightings, int count) {
  int row = -1;
  FOR_EACH_LANE(k, count) row = sightings[k].id == id ? k : row;
  row = warp_max(row);
  return row < 0 ? Sighting{id, unknown(), unknown()} : sightings[row];
}

extern "C" __global__ void __launch_bounds__(WIDE_THREADS)
    find_sightings(const FrameRequest* frame, Following* following) {
  const FrameSetup& setup = frame->setup;
  FOR_EACH_WARP(i, setup.track_count) {
    const Sighting in_keyframe = sighting_of(frame->tracks[i].id, frame->in_keyframe, setup.keyframe_count);
    const Sighting in_right = sighting_of(frame->tracks[i].id, frame->in_right, setup.right_count);
    if (threadIdx.x % WARP == 0)
      following->sightings[i] = {in_keyframe.point, in_right.point, in_right.normalised};
  }
}

extern "C" __global__ void __launch_bounds__(WIDE_THREADS)
    begin_frame(const FrameRequest* frame, const Flow* flow, LocateRequest* locate, Located* located,
                SeedRequest* seed) {
  const FrameSetup& setup = frame->setup;
  const int keypoints = setup.in_time.second.count();
  FOR_EACH(i, keypoints) seed->keypoints[i] = setup.in_time.second.at(i);
  FOR_EACH(i, setup.mover_count) seed->movers[i] = frame->movers[i];
  FOR_EACH(i, setup.track_count) {  // this stands if they are not looked for
    located->points[i] = frame->tracks[i].point;
    located->found[i] = setup.way != WAY_LOCATED;
    located->in_view[i] = true;
  }
  const int matches = ask_to_locate(locate, frame->tracks, setup.way == WAY_LOCATED ? setup.track_count : 0,
                                    setup.before, setup.after, setup.in_time, flow, setup.match_threshold,
                                    false, [&](int k, float2 start, int keypoint, float score) {
                                      seed->starts[k] = start;
                                      seed->matched[k] = keypoint;
                                      seed->scores[k] = score;
                                    });
  if (threadIdx.x != 0) return;
  seed->image = setup.after;
  seed->mask = setup.mask;
  seed->by_flow = setup.in_time.by_flow;
  seed->keypoint_count = keypoints;
  seed->match_count = matches;
  seed->budget = setup.budget;
  seed->cell = setup.cell;
  seed->spacing = setup.spacing;
}

// The located tracks that lie outside the mask and have a ray go to the rejection.
extern "C" __global__ void __launch_bounds__(WIDE_THREADS)
    describe_motion(const FrameRequest* frame, const Located* located, Following* following, Motion* motion,
                    FrameResult* result) {
  const FrameSetup& setup = frame->setup;
  const int found = count_if(setup.track_count, [&](int i) { return located->found[i]; });
  const int in_view = count_if(setup.track_count, [&](int i) { return located->in_view[i]; });
  int count = list_if(setup.way == WAY_GIVEN ? 0 : setup.track_count, following->judged, [&](int i) {
    if (!located->found[i]) return false;
    const float2 point = located->points[i];
    if (setup.mask && !setup.mask[int(rintf(point.y)) * setup.after.width + int(rintf(point.x))])
      return false;
    return is_known(following->normalised[i] =
                        setup.way == WAY_LOCATED ? setup.lens.normalise(point) : frame->tracks[i].normalised);
  });
  if (count < fminf(MIN_POINTS, REJECTING_CHANCE * in_view)) count = 0;
  FOR_EACH(k, count) {
    const int i = following->judged[k];
    const Track& track = frame->tracks[i];
    motion->now[k] = setup.lens.ideal_pixel(located->points[i], following->normalised[i]);
    motion->before[k] = track.history[0];
    motion->earlier[k] = track.history[1];
    motion->oldest[k] = track.history[HISTORY - 1];
    motion->depths[k] = track.depth;
    motion->magnifications[k] = setup.lens.magnification(following->normalised[i]);
    motion->ages[k] = track.age;
  }
  if (threadIdx.x != 0) return;
  motion->count = count;
  motion->has_rotation = setup.has_rotation;
  motion->threshold = setup.outlier_threshold;
  motion->focal = setup.lens.focal_length;
  motion->turn = setup.turn;
  motion->rotation = setup.rotation;
  result->followed_counts.located = found;
  result->followed_counts.in_view = in_view;
}

// Row i of the source's tracks, in the target.
__device__ Track moved_track(const FrameRequest& frame, const Located& located, const Following& following,
                             int i) {
  const Track& old = frame.tracks[i];
  const float rate = 1 / frame.setup.interval;
  Track track = new_track(old.id, located.points[i], following.normalised[i], frame.setup.lens);
  track.age = old.age + 1;
  track.velocity = (track.point - old.point) * rate;
  track.normalised_velocity = (track.normalised - old.normalised) * rate;
  for (int back = 1; back < HISTORY; ++back) track.history[back] = old.history[back - 1];
  return track;
}

// The tracks that passed go to the seeding, and so do the rejected ones that move together, as movers.
extern "C" __global__ void __launch_bounds__(WIDE_THREADS)
    apply_verdicts(const FrameRequest* frame, const Located* located, const Motion* motion,
                   const u8* verdicts, Following* following, SeedRequest* seed, FrameResult* result) {
  __shared__ unsigned short list[CAPACITY], moving[CAPACITY];
  const FrameSetup& setup = frame->setup;
  const bool are_given = setup.way == WAY_GIVEN;
  const int passed =
      are_given ? setup.track_count : list_if(motion->count, list, [&](int k) { return verdicts[k]; });
  FOR_EACH(k, passed) {
    const int i = following->passed[k] = are_given ? k : following->judged[list[k]];
    result->followed[k] = are_given ? frame->tracks[i] : moved_track(*frame, *located, *following, i);
    seed->tracks[k] = located->points[i];
    if (setup.in_time.by_flow)
      seed->starts[k] = located->points[i] - result->followed[k].velocity * setup.interval;
  }
  __syncthreads();

  const bool scene_is_known = passed >= MIN_POINTS;
  const int rejected = list_if(motion->count, list, [&](int k) { return scene_is_known && !verdicts[k]; });
  FOR_EACH(k, rejected) list[k] = following->judged[list[k]];
  __syncthreads();
  const float reach = MOVERS_REACH * setup.after.diagonal();
  const auto flow = [&](int i) { return located->points[i] - frame->tracks[i].point; };
  const int movers = list_if(rejected, moving, [&](int own) {
    const float2 point = located->points[list[own]];
    int company = 0;  // with itself
#pragma unroll 4
    for (int k = 0; k < rejected; ++k)
      company += within(located->points[list[k]], point, reach) &
                 within(flow(list[k]), flow(list[own]), MOVERS_ALIKE);
    const int remembered = frame->tracks[list[own]].age ? 0 : setup.mover_count;
#pragma unroll 4
    for (int k = 0; k < remembered; ++k) company += within(frame->movers[k], point, reach);
    return company > MOVERS_COMPANIONS;
  });
  FOR_EACH(k, movers) {
    result->movers[k] = moved_track(*frame, *located, *following, list[moving[k]]);
    seed->movers[(setup.mover_count + k) % CAPACITY] = result->movers[k].point;  // the oldest give way
  }
  if (threadIdx.x != 0) return;
  seed->track_count = result->followed_counts.passed = passed;
  seed->mover_count = min(setup.mover_count + movers, CAPACITY);
  result->followed_counts.movers = movers;
}

// The frame's tracks: those that the seeding keeps, and then its seeds.
extern "C" __global__ void __launch_bounds__(WIDE_THREADS)
    assemble_tracks(const FrameRequest* frame, const Seeds* seeds, Following* following,
                    FrameResult* result) {
  __shared__ unsigned short list[CAPACITY];
  const FrameSetup& setup = frame->setup;
  const int passed = result->followed_counts.passed;
  const int kept = min(list_if(passed, list, [&](int k) { return seeds->kept[k]; }), setup.budget);
  FOR_EACH(k, kept) {
    following->kept[k] = following->passed[list[k]];
    result->tracks[k] = result->followed[list[k]];
  }

  const float far = KEYFRAME_MAX_TRAVEL * setup.after.diagonal();
  const auto travel = [&](int k) {
    return result->tracks[k].point - following->sightings[following->kept[k]].in_keyframe;
  };
  const int shared = count_if(kept, [&](int k) { return is_known(travel(k)); });
  const int travelled = count_if(kept, [&](int k) { return length(travel(k)) > far; });
  __syncthreads();

  float2* normalised = following->normalised;  // now by seed
  const int added = list_if(seeds->count, list, [&](int k) {
    return is_known(normalised[k] = setup.lens.normalise(seeds->points[k]));
  });
  FOR_EACH(k, added) {
    const int seed = list[k];
    result->tracks[kept + k] =
        new_track(setup.first_id + seed, seeds->points[seed], normalised[seed], setup.lens);
  }
  if (threadIdx.x != 0) return;
  FrameCounts& counts = result->counts;
  counts.kept = kept;
  counts.seeds = seeds->count;
  counts.tracks = kept + added;
  counts.right = 0;
  counts.shared = shared;
  counts.travelled = travelled;
}

// The host takes this in while the rest is worked out.
extern "C" __global__ void store_followed(const FrameResult* result, FrameResult* on_host) {
  const FollowedCounts& counts = result->followed_counts;
  copy_items(&on_host->followed_counts, &counts, 1);
  copy_items(on_host->followed, result->followed, counts.passed);
  copy_items(on_host->movers, result->movers, counts.movers);
}

extern "C" __global__ void store_completed(const FrameResult* result, FrameResult* on_host) {
  const FrameCounts& counts = result->counts;
  copy_items(&on_host->counts, &counts, 1);
  copy_items(on_host->tracks, result->tracks, counts.tracks);
  copy_items(on_host->right, result->right, counts.right);
  copy_items(on_host->candidates, result->candidates, counts.tracks);
  copy_items((u64*)on_host->has_right, (const u64*)result->has_right, (counts.tracks + 7) / 8);
}
