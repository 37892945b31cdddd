// Adds to the gradient of RoPE's input: turns each pair back, and then goes through any RMS norm of the head.
struct Params {
  rows: u32, heads: u32, headDim: u32, eps: f32, hasWeight: u32, weightBase: f32, turned: u32, halved: u32,
  xOffset: u32, xStride: u32, weightOffset: u32, anglesOffset: u32, anglesStride: u32,
  dyOffset: u32, dyStride: u32, dxOffset: u32, dxStride: u32,
}
@group(0) @binding(1) var<storage> x: array<f32>;
@group(0) @binding(2) var<storage> weight: array<f32>;
@group(0) @binding(3) var<storage> angles: array<vec2f>;
@group(0) @binding(4) var<storage> dy: array<f32>;
@group(0) @binding(5) var<storage, read_write> dx: array<f32>;

fn turnedBack(row: u32, head: u32, i: u32) -> vec2f {
  let place = p.dyOffset + row * p.dyStride + head * p.headDim + pairAt(i);
  let given = vec2f(dy[place.x], dy[place.y]);
  let turn = turnOf(row, i);
  let pair = vec2f(given.x * turn.x + given.y * turn.y, given.y * turn.x - given.x * turn.y);
  if (p.hasWeight == 0) { return pair; }
  let at = p.weightOffset + pairAt(i);
  return pair * (p.weightBase + vec2f(weight[at.x], weight[at.y]));
}

fn inputPair(start: u32, i: u32) -> vec2f { return vec2f(x[start + pairAt(i).x], x[start + pairAt(i).y]); }

@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let me = assignItem(at, p.rows * p.heads);
  let row = me.item / p.heads;
  let head = me.item % p.heads;
  let source = p.xOffset + row * p.xStride + head * p.headDim;
  var gain = 1f;
  var along = 0f;
  if (p.hasWeight != 0) {
    var sums = vec4f();
    for (var i = me.lane; i < p.headDim / 2; i += {{ lanes }}) {
      let pair = inputPair(source, i);
      sums += vec4f(dot(pair, pair), dot(pair, turnedBack(row, head, i)), 0, 0);
    }
    let means = reduceSum(me, sums) / f32(p.headDim);
    gain = inverseSqrt(means.x + p.eps);
    along = means.y * gain * gain;
  }
  if (me.spare) { return; }
  for (var i = me.lane; i < p.headDim / 2; i += {{ lanes }}) {
    var pair = turnedBack(row, head, i);
    if (p.hasWeight != 0) { pair = (pair - inputPair(source, i) * along) * gain; }
    let place = p.dxOffset + row * p.dxStride + head * p.headDim + pairAt(i);
    dx[place.x] += pair.x;
    dx[place.y] += pair.y;
  }
}
