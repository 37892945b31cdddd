// Rounds each block of 32 values to int8. A row has its blocks' bytes, and then each one's step and rounded sum.
@group(0) @binding(2) var<storage, read_write> out: array<vec2u>;

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let blocks = (p.cols + 31) / 32;
  let item = groupIndex(at) * 64 + at.thread;
  let row = item / blocks;
  let block = item % blocks;
  if (row >= p.rows) { return; }
  // As bits, which order as the sizes do. The largest of floats would drop a NaN, and so hide an overflow.
  var sizes = bitcast<vec4u>(vec4f(1e-30));
{% for i in range(8) %}
  let values{{ i }} = input(row, block * 8 + {{ i }});
  sizes = max(sizes, bitcast<vec4u>(values{{ i }}) & vec4u(0x7fffffff));
{% endfor %}
  let peak = bitcast<f32>(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)));
  let start = row * p.outStride / 2;
  var sum = vec4f();
{% for i in range(4) %}
  let words{{ i }} = vec2u(pack4x8snorm(values{{ 2 * i }} / peak), pack4x8snorm(values{{ 2 * i + 1 }} / peak));
  out[start + block * 4 + {{ i }}] = words{{ i }};
  sum += unpack4x8snorm(words{{ i }}.x) + unpack4x8snorm(words{{ i }}.y);
{% endfor %}
  out[start + blocks * 4 + block] = bitcast<vec2u>(vec2f(peak / 127, peak * dot(sum, vec4f(1))));
}
