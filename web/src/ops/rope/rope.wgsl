// Rotates each head's pairs by its token's angles, after an optional RMS norm of the head.
struct Params {
  rows: u32, heads: u32, headDim: u32, eps: f32, hasWeight: u32,
  // Pair i is the elements at i * pairStep and `partner` further on.
  pairStep: u32, partner: u32,
  xOffset: u32, xStride: u32, weightOffset: u32, anglesOffset: u32, anglesStride: u32, outOffset: u32, outStride: u32,
}
@group(0) @binding(1) var<storage> x: array<f32>;
@group(0) @binding(2) var<storage> weight: array<f32>;
@group(0) @binding(3) var<storage> angles: array<vec2f>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>;

@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let me = assignItem(at, p.rows * p.heads);
  let row = me.item / p.heads;
  let head = me.item % p.heads * p.headDim;
  let source = p.xOffset + row * p.xStride + head;
  var gain = 1f;
  if (p.hasWeight != 0) {
    var squares = 0f;
    for (var i = me.lane; i < p.headDim; i += {{ lanes }}) { squares += x[source + i] * x[source + i]; }
    gain = inverseSqrt(reduceSum(me, vec4f(squares)).x / f32(p.headDim) + p.eps);
  }
  if (me.spare) { return; }
  let destination = p.outOffset + row * p.outStride + head;
  let firstAngle = (p.anglesOffset + row * p.anglesStride) / 2;
  for (var i = me.lane; i < p.headDim / 2; i += {{ lanes }}) {
    let a = i * p.pairStep;
    let b = a + p.partner;
    var pair = vec2f(x[source + a], x[source + b]) * gain;
    if (p.hasWeight != 0) { pair *= vec2f(weight[p.weightOffset + a], weight[p.weightOffset + b]); }
    let turn = angles[firstAngle + i];
    out[destination + a] = pair.x * turn.x - pair.y * turn.y;
    out[destination + b] = pair.y * turn.x + pair.x * turn.y;
  }
}
