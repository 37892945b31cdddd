// What the attention kernels share. Each walks the keys once with a running softmax, so no score matrix exists.
struct Params {
  queries: u32, heads: u32, headsPerKeyHead: u32, scale: f32,
  // Query i sees the keys before min(keys, firstLimit + i).
  keys: u32, firstLimit: u32,
{% if windowed %}
  // It sees only the last `window` of those, and the keys lie in a ring of `keyRows`.
  window: u32, keyRows: u32,
{% endif %}
  qOffset: u32, qStride: u32, kOffset: u32, kStride: u32, vOffset: u32, vStride: u32, outOffset: u32, outStride: u32,
  splits: u32, keysPerSplit: u32,
}
{% set vec4s = (headDim + 3) // 4 %}
{% set element = "vec4<" ~ kType ~ ">" if aligned else kType %}
@group(0) @binding(1) var<storage> q: array<{{ element }}>;
@group(0) @binding(2) var<storage> k: array<{{ element }}>;
@group(0) @binding(3) var<storage> v: array<{{ element }}>;
@group(0) @binding(4) var<storage, read_write> out: array<{{ outType }}>;

// Stands for minus infinity, which WGSL does not promise to keep.
const LOWEST = -1e30f;

fn visibleKeys(query: u32) -> u32 { return min(p.keys, p.firstLimit + query); }
{% if windowed %}
fn firstKey(query: u32) -> u32 { return max(visibleKeys(query), p.window) - p.window; }
fn keyRow(key: u32) -> u32 { return min(key, p.keys - 1) % p.keyRows; }
{% else %}
fn firstKey(query: u32) -> u32 { return 0; }
fn keyRow(key: u32) -> u32 { return min(key, p.keys - 1); }
{% endif %}

{% for name in ["q", "k", "v"] %}
// Four elements of the head that begins at `start`. Those past its end are zero.
fn {{ name }}Vec4(start: u32, vec4Index: u32) -> vec4f {
  {% if aligned %}
  return select(vec4f(), vec4f({{ name }}[(start >> 2) + min(vec4Index, {{ vec4s - 1 }})]), vec4Index < {{ vec4s }});
  {% else %}
  let i = vec4u(vec4Index * 4) + vec4u(0, 1, 2, 3);
  let at = start + min(i, vec4u({{ headDim - 1 }}));
  let values = vec4f(vec4({{ name }}[at.x], {{ name }}[at.y], {{ name }}[at.z], {{ name }}[at.w]));
  return select(vec4f(), values, i < vec4u({{ headDim }}));
  {% endif %}
}
{% endfor %}

fn qStart(query: u32, head: u32) -> u32 { return p.qOffset + min(query, p.queries - 1) * p.qStride + head * {{ headDim }}; }
fn kStart(key: u32, keyHead: u32) -> u32 { return p.kOffset + keyRow(key) * p.kStride + keyHead * {{ headDim }}; }
fn vStart(key: u32, keyHead: u32) -> u32 { return p.vOffset + keyRow(key) * p.vStride + keyHead * {{ headDim }}; }

fn store(query: u32, head: u32, vec4Index: u32, values: vec4f) {
  if (query >= p.queries) { return; }
  let start = p.outOffset + query * p.outStride + head * {{ headDim }};
  let rounded = {{ "nearestFloat16" if outType == "f16" else "" }}(values);
  for (var i = 0u; i < 4; i++) {
    if (vec4Index * 4 + i < {{ headDim }}) { out[start + vec4Index * 4 + i] = {{ outType }}(rounded[i]); }
  }
}

fn largest(values: vec4f) -> f32 { return max(max(values.x, values.y), max(values.z, values.w)); }

// exp of a difference from the peak. Drivers disagree about arguments as low as LOWEST.
fn decay(below: vec4f) -> vec4f { return select(exp(max(below, vec4f(-80))), vec4f(), below < vec4f(-80)); }
