// All of LightGlue's layers but the attention: what treats each keypoint by itself.
//
// A block takes ROWS keypoints of the image blockIdx.y through several linear layers, from one
// attention to the next. weights.py mirrors the structs. Macro: HAS_INPUT_LAYER.
#include "features.cuh"
#include "linear.cuh"
#include "pair.cuh"
#include "tensors.cuh"

constexpr int STATE_SLICES = WIDTH / 16;  // in a layer from 256 inputs to 256 outputs
constexpr int INPUT_SLICES = HAS_INPUT_LAYER ? DESCRIPTOR_SIZE / 16 : 0;
constexpr int MLP_SLICES = 6 * STATE_SLICES;

// A linear layer with one output.
struct alignas(128) Logit {
  Channels weight[STATE_WORDS];
  float bias;
};

struct InputWeights {
  Channels bias[STATE_WORDS];
  Channels projection_bias[3 * STATE_WORDS];
  Slice slices[INPUT_SLICES + 3 * STATE_SLICES];
};

// One attention unit's MLP, and the next unit's projections.
struct UnitWeights {
  Channels expand_bias[2 * STATE_WORDS];
  Channels norm_gain[2 * STATE_WORDS];
  Channels norm_bias[2 * STATE_WORDS];
  Channels contract_bias[STATE_WORDS];
  Channels projection_bias[3 * STATE_WORDS];
  Logit confidence;  // less its threshold
  Slice slices[MLP_SLICES + 3 * STATE_SLICES];
};

struct OutputWeights {
  Channels bias[STATE_WORDS];
  Logit matchability;
  Slice slices[STATE_SLICES];
};

// The rotary encoding: each pair of channels (u, v) becomes (u cos a - v sin a, v cos a + u sin a), where
// the angle a is the keypoint's position times that pair's frequency.
__device__ void rotate(Channels (&queries_and_keys)[2][LANE_ROWS], const Channels& frequencies) {
#pragma unroll
  for (int r = 0; r < LANE_ROWS; ++r) {
    const float2 position = linear_memory().positions[lane_row(r)];
#pragma unroll
    for (int c = 0; c < 8; c += 2) {
      const float angle = position.x * frequencies.at[c] + position.y * frequencies.at[c + 1];
      const float cosine = __cosf(angle), sine = __sinf(angle);
#pragma unroll
      for (int g = 0; g < 2; ++g) {
        float* channels = queries_and_keys[g][r].at;
        const float u = channels[c], v = channels[c + 1];
        channels[c] = u * cosine - v * sine;
        channels[c + 1] = v * cosine + u * sine;
      }
    }
  }
}

// The states in shared memory -> the next attention's `count` projections, two or three.
__device__ void project(Activations& image, WeightStream& weights, const Channels* bias, int count, bool is_rotary,
                        const float* frequencies) {
  const Channels lane_frequencies = ((const Channels*)frequencies)[lane_word() % HEAD_WORDS];
  Channels first_two[2][LANE_ROWS];
  linear<WIDTH>(first_two, weights, bias);
  if (is_rotary) rotate(first_two, lane_frequencies);
  store_rows(image.projections[0], first_two[0]);
  store_rows(image.projections[1], first_two[1]);
  if (count == 2) return;
  Channels third[1][LANE_ROWS];
  linear<WIDTH>(third, weights, bias + 2 * STATE_WORDS);
  store_rows(image.projections[2], third[0]);
}

// x (1 + erf(x / sqrt 2)) / 2, to within 3e-5 but for the instruction's own error, which is FP16's.
__device__ float gelu(float x) {
  const float square = fminf(x * x, 49);
  const float erf = quick_tanh(x * (0.79750788f + square * (0.037005646f - square * 0.00035151679f)));
  const float half = 0.5f * x;
  return half * erf + half;
}

// Layer normalisation and GELU. A row is spread over all warps, whose sums meet where the inputs were.
__device__ void activate(Channels (&hidden)[2][LANE_ROWS], const UnitWeights& unit) {
  Channels gains[2], biases[2];
#pragma unroll
  for (int g = 0; g < 2; ++g) {
    gains[g] = unit.norm_gain[g * STATE_WORDS + lane_word()];
    biases[g] = unit.norm_bias[g * STATE_WORDS + lane_word()];
  }
  const auto moments = [](int r) { return (float2*)linear_memory().rows[lane_row(r)]; };
  __syncthreads();
#pragma unroll
  for (int r = 0; r < LANE_ROWS; ++r) {
    float sum = 0, squares = 0;
#pragma unroll
    for (int c = 0; c < 16; ++c) {
      const float x = hidden[c / 8][r].at[c % 8];
      sum += x;
      squares += x * x;
    }
    const float2 of_warp = {quad_sum(sum), quad_sum(squares)};
    if (lane_member() == 0) moments(r)[threadIdx.x / WARP] = of_warp;
  }
  __syncthreads();
#pragma unroll
  for (int r = 0; r < LANE_ROWS; ++r) {
    const float4 of_two_warps = ((const float4*)moments(r))[lane_member()];
    const float mean = quad_sum(of_two_warps.x + of_two_warps.z) / (2 * WIDTH);
    const float variance = quad_sum(of_two_warps.y + of_two_warps.w) / (2 * WIDTH) - mean * mean;
    const float scale = rsqrtf(fmaxf(variance, 0) + 1e-5f), shift = -mean * scale;
#pragma unroll
    for (int c = 0; c < 16; ++c) {
      float& x = hidden[c / 8][r].at[c % 8];
      x = gelu((x * scale + shift) * gains[c / 8].at[c % 8] + biases[c / 8].at[c % 8]);
    }
  }
}

// The logit of the state in shared memory of row `logit_row()`. A quad shares a row, whatever ROWS is, so
// that the sum's rounding is always the same.
__device__ int logit_row() { return threadIdx.x / 4 % ROWS; }
__device__ bool reports_logit() { return lane_member() == 0 && threadIdx.x / 4 < ROWS; }
__device__ float logit_of_state(const Logit& head) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < STATE_WORDS; i += 4) {
    const int word = i + lane_member();
    const Channels state = Channels::of(linear_memory().rows[logit_row()][word]), weight = head.weight[word];
#pragma unroll
    for (int c = 0; c < 8; ++c) sum += state.at[c] * weight.at[c];
  }
  return quad_sum(sum) + head.bias;
}

// A slot's features -> the first states, and the first attention's projections.
extern "C" __global__ void __launch_bounds__(LINEAR_THREADS, 1)
    embed(const Pair* pair, const InputWeights* input, const float* frequencies, Activations* images) {
  const int side = blockIdx.y;
  const Features* slot = pair->request.slots[side];
  const Task task(*pair, blockIdx.y, 0);
  if (task.is_skipped | (blockIdx.x * ROWS >= task.count)) return;
  Activations& image = images[task.kept];

  fetch_rows(slot->descriptors, 0);
  if (threadIdx.x < ROWS) {
    const int row = blockIdx.x * ROWS + threadIdx.x;
    const float* pixel = slot->keypoints.positions[row];
    const float centre_x = pair->request.sizes[side][0] / 2, centre_y = pair->request.sizes[side][1] / 2;
    const float radius = fmaxf(centre_x, centre_y);
    const float2 position = {(pixel[0] - centre_x) / radius, (pixel[1] - centre_y) / radius};
    image.positions[row] = position;
    linear_memory().positions[threadIdx.x] = position;
  }
  WeightStream weights(input->slices, INPUT_SLICES + 3 * STATE_SLICES);
  prefetch(*input);
  await_rows();
  Channels states[1][LANE_ROWS];
  if (HAS_INPUT_LAYER) {
    linear<DESCRIPTOR_SIZE>(states, weights, input->bias);
    share_rows(states);
  } else {
#pragma unroll
    for (int r = 0; r < LANE_ROWS; ++r) states[0][r] = Channels::of(linear_memory().rows[lane_row(r)][lane_word()]);
  }
  store_rows(image.states, states[0]);
  project(image, weights, input->projection_bias, 3, true, frequencies);
}

// states += MLP([states | messages]), and the next attention's `projections`, if there is one.
// After a cross attention it also counts the unconfident keypoints.
extern "C" __global__ void __launch_bounds__(LINEAR_THREADS, 1)
    feed_forward(Pair* pair, int unit, int projections, const UnitWeights* units, const float* frequencies,
                 Activations* images) {
  const Task task(*pair, blockIdx.y, unit);
  const int first_row = blockIdx.x * ROWS;
  if (task.is_skipped | (first_row >= task.count)) return;
  const UnitWeights& own = units[unit];
  const bool is_cross = unit % 2;

  fetch_rows(images[task.input].states, 0);
  fetch_rows(images[blockIdx.y].messages, STATE_WORDS);
  const uint4* positions = (const uint4*)&images[task.kept].positions[first_row];
  if (threadIdx.x < ROWS / 2) copy_async((uint4*)linear_memory().positions + threadIdx.x, positions + threadIdx.x);
  WeightStream weights(own.slices, MLP_SLICES + projections * STATE_SLICES);
  prefetch(own);
  await_rows();

  Channels hidden[2][LANE_ROWS];
  linear<2 * WIDTH>(hidden, weights, own.expand_bias);
  activate(hidden, own);
  share_rows(hidden);

  uint4 old_states[LANE_ROWS];
#pragma unroll
  for (int r = 0; r < LANE_ROWS; ++r) old_states[r] = images[task.input].states[first_row + lane_row(r)][lane_word()];
  Channels states[1][LANE_ROWS];
  linear<2 * WIDTH>(states, weights, own.contract_bias);
#pragma unroll
  for (int r = 0; r < LANE_ROWS; ++r) states[0][r] = states[0][r] + Channels::of(old_states[r]);
  store_rows(images[task.output].states, states[0]);
  if (projections == 0) return;
  share_rows(states);

  project(images[task.output], weights, own.projection_bias, projections, is_cross, frequencies);
  if (is_cross && pair->request.may_exit) {
    const bool is_unconfident = logit_of_state(own.confidence) < 0;
    const bool is_counted = reports_logit() && first_row + logit_row() < task.count;
    const int unconfident = __syncthreads_count(is_unconfident && is_counted);
    if (threadIdx.x == 0) atomicAdd(&pair->unconfident[unit / 2], unconfident);
  }
}

// The states -> the assignment's inputs [image, CAPACITY, ...], by the heads of the last layer that ran.
// `layers` gets how many did.
extern "C" __global__ void __launch_bounds__(LINEAR_THREADS, 1)
    read_out(const Pair* pair, const OutputWeights* outputs, const Activations* images, f16* projected,
             float* matchability, int* layers) {
  static_assert(MAX_LAYERS == WARP, "a lane asks about one layer");
  const int depth = __popc(__ballot_sync(ALL_LANES, pair->runs(threadIdx.x % WARP)));
  if (blockIdx.x == 0 && threadIdx.x == 0) *layers = depth;
  if (blockIdx.x * ROWS >= pair->to_match(blockIdx.y)) return;
  const OutputWeights& output = outputs[depth - 1];

  fetch_rows(images[blockIdx.y].states, 0);
  WeightStream weights(output.slices, STATE_SLICES);
  prefetch(output);
  await_rows();
  const float logit = logit_of_state(output.matchability);
  if (reports_logit()) matchability[blockIdx.y * CAPACITY + blockIdx.x * ROWS + logit_row()] = logit;
  Channels points[1][LANE_ROWS];
  linear<WIDTH>(points, weights, output.bias);
  store_rows((uint4(*)[STATE_WORDS])projected + blockIdx.y * CAPACITY, points[0]);
}
