// out = weight * (1 + by), or as a gate weight * tanh(by). Backwards, it adds the gradient of `by` to `out`.
struct Params {
  cols: u32, gate: u32, backward: u32,
  weightOffset: u32, byOffset: u32, dyOffset: u32, outOffset: u32,
}
@group(0) @binding(1) var<storage> weight: array<f32>;
@group(0) @binding(2) var<storage> by: array<f32>;
@group(0) @binding(3) var<storage> dy: array<f32>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>;

// Some drivers' own tanh gives NaN for a large value, and loses the digits of a small one.
fn safeTanh(x: f32) -> f32 {
  let square = x * x;
  let series = x * (1 + square * (-1. / 3 + square * (2. / 15 - square * 17. / 315)));
  let decay = exp(-2 * min(abs(x), 20));
  return select(sign(x) * (1 - decay) / (1 + decay), series, abs(x) < 0.2);
}

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let i = groupIndex(at) * 64 + at.thread;
  if (i >= p.cols) { return; }
  let given = by[p.byOffset + i];
  let factor = select(1 + given, safeTanh(given), p.gate != 0);
  if (p.backward != 0) {
    let slope = select(1, 1 - factor * factor, p.gate != 0);
    out[p.outOffset + i] += weight[p.weightOffset + i] * slope * dy[p.dyOffset + i];
  } else {
    out[p.outOffset + i] = weight[p.weightOffset + i] * factor;
  }
}
