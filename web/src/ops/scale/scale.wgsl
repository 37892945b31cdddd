// out = cap * tanh(x / cap), or with no cap, x * scalar[0].
struct Params { rows: u32, cols: u32, cap: f32, xOffset: u32, xStride: u32, scalarOffset: u32, outStride: u32 }
@group(0) @binding(1) var<storage> x: array<f32>;
@group(0) @binding(2) var<storage> scalar: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;

// WGSL's own tanh may err by 1e-5, however small its result, so small arguments take Lambert's continued fraction.
fn closeTanh(value: f32) -> f32 {
  let square = value * value;
  let fraction = value / (1 + square / (3 + square / (5 + square / (7 + square / (9 + square / 11)))));
  let tail = exp(-2 * min(abs(value), 40));
  return select(sign(value) * (1 - tail) / (1 + tail), fraction, square < 1);
}

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let i = groupIndex(at) * 64 + at.thread;
  let row = i / p.cols;
  let col = i - row * p.cols;
  if (row >= p.rows) { return; }
  var value = x[p.xOffset + row * p.xStride + col];
  let finite = (bitcast<u32>(value) & 0x7f800000) != 0x7f800000;
  if (p.cap == 0) { value *= scalar[p.scalarOffset]; }
  else if (finite) { value = p.cap * closeTanh(value / p.cap); }
  out[row * p.outStride + col] = value;
}
