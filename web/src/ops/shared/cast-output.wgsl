// Narrows a result to `outType`. A GPU may turn an overflow into any number, so a value that is too large raises a flag.
{% if outType == "f16" %}
@group(0) @binding({{ flagBinding }}) var<storage, read_write> overflowed: array<u32>;
// Sums in float16 reach sixteen times an operand at most.
const LARGEST = 65504.0 / 16;
fn stored(value: f32) -> f16 {
  if (abs(value) > LARGEST) { overflowed[0] = 1; }
  return f16(nearestFloat16(vec4f(value)).x);
}
{% else %}
fn stored(value: f32) -> f32 { return value; }
{% endif %}
