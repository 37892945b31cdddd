// Rotates each head's pairs by its token's angles, after an optional RMS norm of the head. With `caching`, x's buffer
// also has heads of keys and of values, which go to their caches. Values do not turn.
struct Params {
  rows: u32, heads: u32, headDim: u32, eps: f32, hasWeight: u32, weightBase: f32, turned: u32, halved: u32,
  xOffset: u32, xStride: u32, weightOffset: u32, anglesOffset: u32, anglesStride: u32, outOffset: u32, outStride: u32,
{% if caching %}
  queryStep: u32, kOffset: u32, vOffset: u32, keyHeads: u32, keyWeightOffset: u32, normsValues: u32,
  firstRow: u32, cacheRows: u32, keysOffset: u32, keysStride: u32, valuesOffset: u32, valuesStride: u32,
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
fn cacheRow(row: u32) -> u32 { return p.firstRow + row - select(0, p.cacheRows, p.firstRow + row >= p.cacheRows); }
fn allHeads() -> u32 { return p.heads + 2 * p.keyHeads; }
fn isRotated(head: u32) -> bool { return head < p.heads + p.keyHeads; }
fn weightOf(head: u32, i: u32) -> f32 { return select(weight[p.weightOffset + i], keyWeight[p.keyWeightOffset + i], head >= p.heads); }
fn headStart(head: u32) -> u32 {
  if (head < p.heads) { return p.xOffset + head * p.queryStep; }
  return select(p.vOffset - p.keyHeads * p.headDim, p.kOffset, isRotated(head)) + (head - p.heads) * p.headDim;
}
{% else %}
fn allHeads() -> u32 { return p.heads; }
fn isRotated(head: u32) -> bool { return true; }
fn weightOf(head: u32, i: u32) -> f32 { return weight[p.weightOffset + i]; }
fn headStart(head: u32) -> u32 { return p.xOffset + head * p.headDim; }
{% endif %}

fn store(row: u32, head: u32, i: u32, value: f32) {
  if (head < p.heads) { out[p.outOffset + row * p.outStride + head * p.headDim + i] = stored(value); }
{% if caching %}
  else if (isRotated(head)) { keys[p.keysOffset + cacheRow(row) * p.keysStride + (head - p.heads) * p.headDim + i] = stored(value); }
  else { values[p.valuesOffset + cacheRow(row) * p.valuesStride + (head - p.heads - p.keyHeads) * p.headDim + i] = stored(value); }
{% endif %}
}

@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let me = assignItem(at, p.rows * allHeads());
  let row = me.item / allHeads();
  let head = me.item % allHeads();
  let source = headStart(head) + row * p.xStride;
  var gain = 1f;
  if (p.hasWeight != 0) {
    var squares = 0f;
    for (var i = me.lane; i < p.headDim; i += {{ lanes }}) { squares += x[source + i] * x[source + i]; }
    gain = inverseSqrt(reduceSum(me, vec4f(squares)).x / f32(p.headDim) + p.eps);
  }
  if (me.spare) { return; }
  for (var i = me.lane; i < p.headDim / 2; i += {{ lanes }}) {
    let place = pairAt(i);
    var pair = vec2f(x[source + place.x], x[source + place.y]);
    if (isRotated(head)) {
      if (p.hasWeight != 0) { pair = pair * gain * (p.weightBase + vec2f(weightOf(head, place.x), weightOf(head, place.y))); }
      let turn = turnOf(row, i);
      pair = vec2f(pair.x * turn.x - pair.y * turn.y, pair.y * turn.x + pair.x * turn.y);
    }
{% if caching %}
    else if (p.normsValues != 0) { pair *= gain; }
{% endif %}
    store(row, head, place.x, pair.x);
    store(row, head, place.y, pair.y);
  }
}
