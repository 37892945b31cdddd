// Normalises each row, and gives normal * (scaleBase + scale) + residual. Layer norm centres the row first, and adds `shift`.
struct Params {
  rows: u32, cols: u32, eps: f32, scaleBase: f32, hasResidual: u32, residualOffset: u32, residualStride: u32,
  xOffset: u32, xStride: u32, scaleOffset: u32, shiftOffset: u32, outOffset: u32, outStride: u32,
}
@group(0) @binding(1) var<storage> x: array<f32>;
@group(0) @binding(2) var<storage> scale: array<f32>;
@group(0) @binding(3) var<storage> shift: array<f32>;
@group(0) @binding(4) var<storage, read_write> out: array<{{ outType }}>;
@group(0) @binding(5) var<storage> residual: array<f32>;
{% set flagBinding = 6 %}

@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let me = assignItem(at, p.rows);
  let start = p.xOffset + me.item * p.xStride;
  var mean = 0f;
{% if centred %}
  for (var i = me.lane; i < p.cols; i += {{ lanes }}) { mean += x[start + i]; }
  mean = reduceSum(me, vec4f(mean)).x / f32(p.cols);
{% endif %}
  var squares = 0f;
  for (var i = me.lane; i < p.cols; i += {{ lanes }}) {
    let centred = x[start + i] - mean;
    squares += centred * centred;
  }
  let gain = inverseSqrt(reduceSum(me, vec4f(squares)).x / f32(p.cols) + p.eps);
  if (me.spare) { return; }
  for (var i = me.lane; i < p.cols; i += {{ lanes }}) {
    var value = (x[start + i] - mean) * gain * (p.scaleBase + scale[p.scaleOffset + i]);
{% if centred %}
    value += shift[p.shiftOffset + i];
{% endif %}
    if (p.hasResidual != 0) { value += residual[p.residualOffset + me.item * p.residualStride + i]; }
    out[p.outOffset + me.item * p.outStride + i] = stored(value);
  }
}
