// Group norm in three stages: statistics of each chunk of pixels, those of each whole group, and the result.
// Chunks keep their own means, because the mean of squares less the squared mean cancels badly in float32.
struct Params {
  pixels: u32, groups: u32, groupWidth: u32, chunks: u32, firstChunk: u32, eps: f32, silu: u32,
  xOffset: u32, xStride: u32, weightOffset: u32, biasOffset: u32, outOffset: u32, outStride: u32,
}
@group(0) @binding(1) var<storage> x: array<f32>;
// Of a chunk: mean, variance and pixels. Of a group: mean and gain.
@group(0) @binding(2) var<storage> stats: array<vec4f>;
@group(0) @binding(3) var<storage> weight: array<f32>;
@group(0) @binding(4) var<storage> bias: array<f32>;
@group(0) @binding(5) var<storage, read_write> out: array<{{ outType }}>;
{% set flagBinding = 6 %}

@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
{% if stage == "chunks" %}
  let me = assignItem(at, p.chunks * p.groups);
  let chunk = me.item / p.groups;
  let pixels = min({{ chunkPixels }}, p.pixels - chunk * {{ chunkPixels }});
  let start = p.xOffset + chunk * {{ chunkPixels }} * p.xStride + me.item % p.groups * p.groupWidth;
  var sum = 0f;
  for (var pixel = me.lane; pixel < pixels; pixel += {{ lanes }}) {
    for (var i = 0u; i < p.groupWidth; i++) { sum += x[start + pixel * p.xStride + i]; }
  }
  let mean = reduceSum(me, vec4f(sum)).x / f32(pixels * p.groupWidth);
  var squares = 0f;
  for (var pixel = me.lane; pixel < pixels; pixel += {{ lanes }}) {
    for (var i = 0u; i < p.groupWidth; i++) {
      let centred = x[start + pixel * p.xStride + i] - mean;
      squares += centred * centred;
    }
  }
  let result = vec3f(mean, reduceSum(me, vec4f(squares)).x / f32(pixels * p.groupWidth), f32(pixels));
{% elif stage == "groups" %}
  let me = assignItem(at, p.groups);
  var sum = 0f;
  for (var chunk = me.lane; chunk < p.chunks; chunk += {{ lanes }}) {
    let own = stats[chunk * p.groups + me.item];
    sum += own.x * own.z;
  }
  let mean = reduceSum(me, vec4f(sum)).x / f32(p.pixels);
  var squares = 0f;
  for (var chunk = me.lane; chunk < p.chunks; chunk += {{ lanes }}) {
    let own = stats[chunk * p.groups + me.item];
    squares += (own.y + (own.x - mean) * (own.x - mean)) * own.z;
  }
  let result = vec3f(mean, inverseSqrt(reduceSum(me, vec4f(squares)).x / f32(p.pixels) + p.eps), 0);
{% endif %}
{% if stage == "result" %}
  let me = assignItem(at, p.pixels * p.groups);
  if (me.spare) { return; }
  let pixel = me.item / p.groups;
  let group = me.item - pixel * p.groups;
  let whole = stats[group];
  for (var i = group * p.groupWidth + me.lane; i < (group + 1) * p.groupWidth; i += {{ lanes }}) {
    let normal = (x[p.xOffset + pixel * p.xStride + i] - whole.x) * whole.y;
    let value = normal * weight[p.weightOffset + i] + bias[p.biasOffset + i];
    out[p.outOffset + pixel * p.outStride + i] = stored(select(value, silu(value), p.silu != 0));
  }
{% else %}
  if (me.lane == 0 && !me.spare) {
    for (var i = 0u; i < 3; i++) { out[(p.firstChunk * p.groups + me.item) * 4 + i] = result[i]; }
  }
{% endif %}
}
