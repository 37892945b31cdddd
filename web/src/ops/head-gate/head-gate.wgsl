// out = x * sigmoid(gate), or if `normed`, the RMS norm of each head times silu(gate). Heads of the gate are `gateStep` apart.
struct Params {
  rows: u32, heads: u32, headDim: u32, gateStep: u32, normed: u32, eps: f32,
  xOffset: u32, xStride: u32, gateOffset: u32, gateStride: u32, weightOffset: u32, outStride: u32,
}
@group(0) @binding(1) var<storage> x: array<f32>;
@group(0) @binding(2) var<storage> gate: array<f32>;
@group(0) @binding(3) var<storage> weight: array<f32>;
@group(0) @binding(4) var<storage, read_write> out: array<f32>;

@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let me = assignItem(at, p.rows * p.heads);
  let row = me.item / p.heads;
  let head = me.item % p.heads;
  let start = p.xOffset + row * p.xStride + head * p.headDim;
  var gain = 1f;
  if (p.normed != 0) {
    var squares = 0f;
    for (var i = me.lane; i < p.headDim; i += {{ lanes }}) { squares += x[start + i] * x[start + i]; }
    gain = inverseSqrt(reduceSum(me, vec4f(squares)).x / f32(p.headDim) + p.eps);
  }
  if (me.spare) { return; }
  for (var i = me.lane; i < p.headDim; i += {{ lanes }}) {
    let opening = gate[p.gateOffset + row * p.gateStride + head * p.gateStep + i];
    var value = x[start + i] / (1 + exp(min(-opening, 80)));
    if (p.normed != 0) { value *= gain * weight[p.weightOffset + i] * opening; }
    out[row * p.outStride + head * p.headDim + i] = value;
  }
}
