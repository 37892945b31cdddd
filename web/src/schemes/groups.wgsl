// What int4 and int6 share. A weight is (level / MIDDLE_LEVEL - 1) * spread + centre, where 32 weights share a spread and
// a centre. A level's upper four bits, which in int4 are all of it, lie eight to a word. Each scheme defines:
// - MIDDLE_LEVEL, which is half of the highest level, and GROUP_WORDS, the number of words that hold a group's levels
// - `weightInGroup`, which decodes four weights
// - `evenAndOddLevels`, which gives sixteen levels, one in the lowest bits of each byte. x has levels 0, 2, 4 and 6, y has
//   1, 3, 5 and 7, and z and w have the next eight in the same way. A byte's other bits have to be masked.
const LEVEL_MASK = u32(2 * MIDDLE_LEVEL);
fn rowGroups() -> u32 { return (p.vec4s + 7) >> 3; }
// Two groups share a word for their spreads and centres.
fn rowGroupPairs() -> u32 { return (p.vec4s + 15) >> 4; }
fn trailer(row: u32) -> u32 { return p.partRows * (GROUP_WORDS * rowGroups() + rowGroupPairs()) + row * 4; }
fn weightRow(row: u32) -> u32 { return row; }
fn weightGroup(row: u32, vec4Index: u32) -> vec2f {
  let pair = word(p.partRows * GROUP_WORDS * rowGroups() + row * rowGroupPairs() + (vec4Index >> 4));
  return unpack4x8snorm(pair >> ((vec4Index & 8) * 2)).xy;
}
fn weightVec4(row: u32, vec4Index: u32) -> vec4f { return weightInGroup(row, weightGroup(row, vec4Index), vec4Index); }
fn weightScale(row: u32) -> f32 { return bitcast<f32>(word(trailer(row))); }
fn weightBias(row: u32) -> f32 { return bitcast<f32>(word(trailer(row) + 1)); }

// The upper four bits of four levels, times `step`. Each is masked where it lies, since software drivers shift a lane at a time.
fn upperBitsOfFour(row: u32, vec4Index: u32, step: f32) -> vec4f {
  let bits = word(row * 4 * rowGroups() + (vec4Index >> 1)) >> ((vec4Index & 1) * 16);
  return vec4f(vec4i(i32(bits)) & vec4i(0xf, 0xf0, 0xf00, 0xf000)) * (step * (1 / vec4f(0x1, 0x10, 0x100, 0x1000)));
}
fn upperBitsOfSixteen(row: u32, index: u32) -> vec2u {
  let pair = row * 2 * rowGroups() + index;
  return {{ "w[pair]" if wide else "vec2u(w[2 * pair], w[2 * pair + 1])" }};
}

const PLACES = vec4i(0x1, 0x100, 0x10000, 0x1000000);
// The levels in a word's bytes, each still multiplied by its byte's place.
fn inPlace(levels: u32) -> vec4f { return vec4f(vec4i(i32(levels)) & (i32(LEVEL_MASK) * PLACES)); }

// The matrix-vector kernel decodes no weight: it multiplies inputs by levels, and applies the spread and the centre to
// their sum. The inputs are reordered and scaled to suit the levels, once for all of a thread's rows.
{% if vector %}
struct PreparedInputs { scaled: mat4x4f, total: f32 }
fn prepareInputs(x: mat4x4f) -> PreparedInputs {
  const scales = 1 / vec4f(PLACES);
  let scaled = mat4x4f(
    vec4f(x[0].xz, x[1].xz) * scales, vec4f(x[0].yw, x[1].yw) * scales,
    vec4f(x[2].xz, x[3].xz) * scales, vec4f(x[2].yw, x[3].yw) * scales,
  );
  return PreparedInputs(scaled, dot(x[0] + x[1] + x[2] + x[3], vec4f(1)));
}
fn dotSixteen(inputs: PreparedInputs, row: u32, index: u32) -> f32 {
  let levels = evenAndOddLevels(row, index);
  let group = weightGroup(row, index * 4);
  var sum = -MIDDLE_LEVEL * inputs.total;
{% for i in range(4) %}
  sum = addDot(sum, inputs.scaled[{{ i }}], inPlace(levels[{{ i }}]));
{% endfor %}
  return sum * group.x * (1 / MIDDLE_LEVEL) + inputs.total * group.y;
}
{% endif %}

{% if wide %}
// What a level is multiplied by, and what is then added.
fn scalingOf(row: u32, index: u32) -> vec2f {
  let group = weightGroup(row, index * 4);
  return vec2f(group.x * (1 / MIDDLE_LEVEL), group.y - group.x);
}
fn weightSixteen(row: u32, index: u32) -> mat4x4f {
  let levels = evenAndOddLevels(row, index);
  let scaling = scalingOf(row, index);
  let steps = scaling.x * (1 / vec4f(PLACES));
  let decoded = mat4x4f({% for i in range(4) %}inPlace(levels[{{ i }}]) * steps + scaling.y,{% endfor %});
  return mat4x4f(
    vec4f(decoded[0].xy, decoded[1].xy).xzyw, vec4f(decoded[0].zw, decoded[1].zw).xzyw,
    vec4f(decoded[2].xy, decoded[3].xy).xzyw, vec4f(decoded[2].zw, decoded[3].zw).xzyw,
  );
}
// Sixteen levels in their own order, a byte each.
fn levelBytes(row: u32, index: u32) -> vec4u {
  let levels = evenAndOddLevels(row, index) & vec4u(LEVEL_MASK * 0x01010101);
  let halves = vec4u(0, 16, 0, 16);
  let fours = ((levels.xxzz >> halves) & vec4u(0xffff)) | ((levels.yyww >> halves) << vec4u(16));
  return (fours & vec4u(0xff0000ff)) | ((fours >> vec4u(8)) & vec4u(0xff00)) | ((fours & vec4u(0xff00)) << vec4u(8));
}
fn weightIntegers(row: u32, block: u32) -> Integers {
  return Integers(levelBytes(row, 2 * block), levelBytes(row, 2 * block + 1), scalingOf(row, 2 * block));
}
{% endif %}
