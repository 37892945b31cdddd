// What the tiled matmul stages and multiplies in one step: a slot of 4 values in float32, 16 in float16 or 32 in int8.
// Each format has the same functions. An adapter's branch is always in float32.
{% set groupRows = down * tileRows %}
{% set groupCols = across * tileCols %}
{% set operands = [["Input", groupRows], ["Weight", groupCols]] %}
{% set floatPhases = phases if format == "float32" else phases[1:] %}

{% for operand, lines in operands %}
var<workgroup> float{{ operand }}s: array<vec4f, {{ depth * lines }}>;
  {% for phase in floatPhases %}
fn {{ phase }}Stage{{ operand }}(at: u32, slot: vec4f) { float{{ operand }}s[at] = slot; }
fn {{ phase }}Staged{{ operand }}(at: u32) -> vec4f { return float{{ operand }}s[at]; }
  {% endfor %}
{% endfor %}
{% for phase in floatPhases %}
fn {{ phase }}Slots() -> u32 { return {{ phase }}Vec4s(); }
fn {{ phase }}LoadInput(row: {{ phase }}Row, slot: u32) -> vec4f { return {{ phase }}InputOrZero(row, slot); }
fn {{ phase }}LoadWeight(start: u32, slot: u32) -> vec4f { return {{ phase }}Weight(start, min(slot, {{ phase }}Vec4s() - 1)); }
fn {{ phase }}Add(sum: f32, input: vec4f, weight: vec4f) -> f32 { return addDot(sum, input, weight); }
{% endfor %}

// A wide slot lies in two halves of 16 bytes, far apart, so that neighbouring threads read neighbouring banks.
{% if format == "float16" %}
  {% for operand, lines in operands %}
var<workgroup> half{{ operand }}s: array<mat2x4h, {{ 2 * depth * lines }}>;
fn baseStage{{ operand }}(at: u32, slot: mat4x4h) {
  half{{ operand }}s[at] = mat2x4h(slot[0], slot[1]);
  half{{ operand }}s[at + {{ depth * lines }}] = mat2x4h(slot[2], slot[3]);
}
fn baseStaged{{ operand }}(at: u32) -> mat2x4f { return mat2x4f(half{{ operand }}s[at]); }
  {% endfor %}
fn baseSlots() -> u32 { return (p.vec4s + 3) / 4; }
fn baseLoadInput(row: baseRow, slot: u32) -> mat4x4h { return mat4x4h(baseInputSixteen(row, slot)); }
fn baseLoadWeight(start: u32, slot: u32) -> mat4x4h { return mat4x4h(baseWeightSixteen(start, slot)); }
// Multiplying and adding in float16 would double a language model's error.
fn baseAdd(sum: f32, a: mat2x4f, b: mat2x4f) -> f32 { return addDot(addDot(sum, a[0], b[0]), a[1], b[1]); }
{% elif format == "int8" %}
  {% for operand, lines in operands %}
var<workgroup> byte{{ operand }}s: array<array<vec4u, {{ depth * lines }}>, 2>;
var<workgroup> scalingOf{{ operand }}s: array<vec2f, {{ depth * lines }}>;
fn baseStage{{ operand }}(at: u32, slot: Integers) {
  byte{{ operand }}s[0][at] = slot.first;
  byte{{ operand }}s[1][at] = slot.second;
  scalingOf{{ operand }}s[at] = slot.scaling;
}
fn baseStaged{{ operand }}(at: u32) -> Integers { return Integers(byte{{ operand }}s[0][at], byte{{ operand }}s[1][at], scalingOf{{ operand }}s[at]); }
  {% endfor %}
fn baseSlots() -> u32 { return (p.vec4s + 7) / 8; }
// quantise-int8.wgsl wrote x.
fn baseLoadInput(start: u32, slot: u32) -> Integers {
  let block = min(slot, baseSlots() - 1);
  let both = bitcast<vec4f>(x[start + 2 * baseSlots() + block / 2]);
  let scaling = select(vec2f(), select(both.xy, both.zw, block % 2 == 1), slot == block);
  return Integers(x[start + 2 * block], x[start + 2 * block + 1], scaling);
}
fn baseLoadWeight(start: u32, slot: u32) -> Integers { return weightIntegers(start, min(slot, baseSlots() - 1)); }
fn baseAdd(sum: f32, a: Integers, b: Integers) -> f32 {
  let whole = 0{% for half in ["first", "second"] %}{% for i in range(4) %} + dot4I8Packed(a.{{ half }}[{{ i }}], b.{{ half }}[{{ i }}]){% endfor %}{% endfor %};
  // Only weights in groups have an offset.
  return fma(f32(whole), a.scaling.x * b.scaling.x, {{ "fma(a.scaling.y, b.scaling.y, sum)" if groupVec4s else "sum" }});
}
{% endif %}
