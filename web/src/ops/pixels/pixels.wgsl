// Colours in -1 to 1, to RGBA bytes. A pixel that is not finite is left transparent, as all are after an overflow.
struct Params { pixels: u32, xOffset: u32, xStride: u32, firstPixel: u32 }
@group(0) @binding(1) var<storage> x: array<vec4u>;
@group(0) @binding(2) var<storage, read_write> out: array<u32>;
{% if float16 %}
@group(0) @binding(3) var<storage> overflowed: array<u32>;
{% endif %}

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let pixel = groupIndex(at) * 64 + at.thread;
  if (pixel >= p.pixels) { return; }
  let bits = x[(p.xOffset + pixel * p.xStride) / 4].xyz;
  let levels = vec3u(round(saturate(bitcast<vec3f>(bits) / 2 + 0.5) * 255));
  let finite = all((bits & vec3u(0x7f800000)) != vec3u(0x7f800000)){{ " && overflowed[0] == 0" if float16 else "" }};
  out[p.firstPixel + pixel] = select(0, dot(vec4u(levels, 255), vec4u(0x1, 0x100, 0x10000, 0x1000000)), finite);
}
