// Adds to the gradient of a norm's input. With n the normalised row and g the gradient of that, it is
// (g - mean(g) - n * mean(g * n)) / deviation. Only a norm that centres its row has the term mean(g).
struct Params {
  rows: u32, cols: u32, eps: f32, scaleBase: f32, centred: f32,
  xOffset: u32, xStride: u32, scaleOffset: u32, dyOffset: u32, dyStride: u32, dxOffset: u32, dxStride: u32,
}
@group(0) @binding(1) var<storage> x: array<f32>;
@group(0) @binding(2) var<storage> scale: array<f32>;
@group(0) @binding(3) var<storage> dy: array<f32>;
@group(0) @binding(4) var<storage, read_write> dx: array<f32>;

fn normalGradient(row: u32, i: u32) -> f32 { return dy[p.dyOffset + row * p.dyStride + i] * (p.scaleBase + scale[p.scaleOffset + i]); }

@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let me = assignItem(at, p.rows);
  let start = p.xOffset + me.item * p.xStride;
  var mean = 0f;
  if (p.centred != 0) {
    for (var i = me.lane; i < p.cols; i += {{ lanes }}) { mean += x[start + i]; }
    mean = reduceSum(me, vec4f(mean)).x / f32(p.cols);
  }
  var sums = vec4f();
  for (var i = me.lane; i < p.cols; i += {{ lanes }}) {
    let value = x[start + i] - mean;
    let g = normalGradient(me.item, i);
    sums += vec4f(value * value, g * value, g, 0);
  }
  let means = reduceSum(me, sums) / f32(p.cols);
  if (me.spare) { return; }
  let gain = inverseSqrt(means.x + p.eps);
  let along = means.y * gain * gain;
  for (var i = me.lane; i < p.cols; i += {{ lanes }}) {
    let across = normalGradient(me.item, i) - means.z * p.centred - (x[start + i] - mean) * along;
    dx[p.dxOffset + me.item * p.dxStride + i] += across * gain;
  }
}
