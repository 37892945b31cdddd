// Adds to the gradients of b, c and u, which lie side by side, for c * conv(b * u). A thread has one token of one channel.
struct Params {
  rows: u32, channels: u32, taps: u32, hasBias: u32, weightOffset: u32, biasOffset: u32,
  xOffset: u32, xStride: u32, dyOffset: u32, dyStride: u32, dxOffset: u32, dxStride: u32,
}
@group(0) @binding(1) var<storage> x: array<f32>;
@group(0) @binding(2) var<storage> weight: array<f32>;
@group(0) @binding(3) var<storage> bias: array<f32>;
@group(0) @binding(4) var<storage> dy: array<f32>;
@group(0) @binding(5) var<storage, read_write> dx: array<f32>;

fn inputs(row: u32, channel: u32) -> vec3f {
  let own = p.xOffset + row * p.xStride + channel;
  return vec3f(x[own], x[own + p.channels], x[own + 2 * p.channels]);
}
fn given(row: u32, channel: u32) -> f32 { return dy[p.dyOffset + row * p.dyStride + channel]; }

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let i = groupIndex(at) * 64 + at.thread;
  let row = i / p.channels;
  let channel = i - row * p.channels;
  if (row >= p.rows) { return; }
  var convolved = 0f;
  if (p.hasBias != 0) { convolved = bias[p.biasOffset + channel]; }
  var dProduct = 0f;
  for (var lag = 0u; lag < p.taps; lag++) {
    let tap = weight[p.weightOffset + (channel + 1) * p.taps - 1 - lag];
    if (lag <= row) {
      let earlier = inputs(row - lag, channel);
      convolved += tap * earlier.x * earlier.z;
    }
    if (row + lag < p.rows) { dProduct += tap * given(row + lag, channel) * inputs(row + lag, channel).y; }
  }
  let own = inputs(row, channel);
  let place = p.dxOffset + row * p.dxStride + channel;
  dx[place] += dProduct * own.z;
  dx[place + p.channels] += given(row, channel) * convolved;
  dx[place + 2 * p.channels] += dProduct * own.x;
}
