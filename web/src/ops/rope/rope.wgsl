// Rotates each head's pairs by its token's angles, after an optional RMS norm of the head. With `caching`, a row of x
// has the queries' heads, the keys' and the values', and the last two go to their caches. Values are only copied.
struct Params {
  rows: u32, heads: u32, headDim: u32, eps: f32, hasWeight: u32,
  // Pair i is the elements at i * pairStep and `partner` further on.
  pairStep: u32, partner: u32,
  xOffset: u32, xStride: u32, weightOffset: u32, anglesOffset: u32, anglesStride: u32, outOffset: u32, outStride: u32,
{% if caching %}
  keyHeads: u32, keyWeightOffset: u32, keysOffset: u32, keysStride: u32, valuesOffset: u32, valuesStride: u32,
{% endif %}
}
@group(0) @binding(1) var<storage> x: array<f32>;
@group(0) @binding(2) var<storage> weight: array<f32>;
@group(0) @binding(3) var<storage> angles: array<vec2f>;
@group(0) @binding(4) var<storage, read_write> out: array<{{ outType }}>;
{% set flagBinding = 8 if caching else 5 %}

{% if caching %}
@group(0) @binding(5) var<storage> keyWeight: array<f32>;
@group(0) @binding(6) var<storage, read_write> keys: array<{{ keysType }}>;
@group(0) @binding(7) var<storage, read_write> values: array<{{ valuesType }}>;
fn allHeads() -> u32 { return p.heads + 2 * p.keyHeads; }
fn isRotated(head: u32) -> bool { return head < p.heads + p.keyHeads; }
fn weightOf(head: u32, i: u32) -> f32 { return select(weight[p.weightOffset + i], keyWeight[p.keyWeightOffset + i], head >= p.heads); }
{% else %}
fn allHeads() -> u32 { return p.heads; }
fn isRotated(head: u32) -> bool { return true; }
fn weightOf(head: u32, i: u32) -> f32 { return weight[p.weightOffset + i]; }
{% endif %}

fn store(row: u32, head: u32, i: u32, value: f32) {
  if (head < p.heads) { out[p.outOffset + row * p.outStride + head * p.headDim + i] = stored(value); }
{% if caching %}
  else if (isRotated(head)) { keys[p.keysOffset + row * p.keysStride + (head - p.heads) * p.headDim + i] = stored(value); }
  else { values[p.valuesOffset + row * p.valuesStride + (head - p.heads - p.keyHeads) * p.headDim + i] = stored(value); }
{% endif %}
}

@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let me = assignItem(at, p.rows * allHeads());
  let row = me.item / allHeads();
  let head = me.item % allHeads();
  let source = p.xOffset + row * p.xStride + head * p.headDim;
  var gain = 1f;
  if (p.hasWeight != 0) {
    var squares = 0f;
    for (var i = me.lane; i < p.headDim; i += {{ lanes }}) { squares += x[source + i] * x[source + i]; }
    gain = inverseSqrt(reduceSum(me, vec4f(squares)).x / f32(p.headDim) + p.eps);
  }
  if (me.spare) { return; }
  let firstAngle = (p.anglesOffset + row * p.anglesStride) / 2;
  for (var i = me.lane; i < p.headDim / 2; i += {{ lanes }}) {
    let a = i * p.pairStep;
    let b = a + p.partner;
    var pair = vec2f(x[source + a], x[source + b]);
    if (isRotated(head)) {
      if (p.hasWeight != 0) { pair = pair * gain * vec2f(weightOf(head, a), weightOf(head, b)); }
      let turn = angles[firstAngle + i];
      pair = vec2f(pair.x * turn.x - pair.y * turn.y, pair.y * turn.x + pair.x * turn.y);
    }
    store(row, head, a, pair.x);
    store(row, head, b, pair.y);
  }
}
