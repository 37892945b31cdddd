// A group of 32 takes four words for its upper bits and two for its lower. Two groups share a word for their spreads and centres.
fn rowGroups() -> u32 { return (p.vec4s + 7) >> 3; }
fn groupWords() -> u32 { return (p.vec4s + 15) >> 4; }
fn lowerWords(row: u32) -> u32 { return (p.partRows * 4 + row * 2) * rowGroups(); }
fn trailer(row: u32) -> u32 { return p.partRows * (6 * rowGroups() + groupWords()) + row * 4; }
fn weightRow(row: u32) -> u32 { return row; }
fn weightGroup(row: u32, vec4Index: u32) -> vec2f {
  return unpack4x8snorm(word(p.partRows * 6 * rowGroups() + row * groupWords() + (vec4Index >> 4)) >> ((vec4Index & 8) * 2)).xy;
}
fn decoded(upper: u32, lower: u32, group: vec2f) -> vec4f {
  // Each field is masked where it lies, since software drivers shift a lane at a time.
  let coarse = vec4f(vec4i(i32(upper)) & vec4i(0xf, 0xf0, 0xf00, 0xf000)) * (4 / 31.5 / vec4f(0x1, 0x10, 0x100, 0x1000));
  let fine = vec4f(vec4i(i32(lower)) & vec4i(0x3, 0xc, 0x30, 0xc0)) * (1 / 31.5 / vec4f(0x1, 0x4, 0x10, 0x40));
  return (coarse + fine - 1) * group.x + group.y;
}
fn weightInGroup(row: u32, group: vec2f, vec4Index: u32) -> vec4f {
  let upper = word(row * 4 * rowGroups() + (vec4Index >> 1)) >> ((vec4Index & 1) * 16);
  return decoded(upper, word(lowerWords(row) + (vec4Index >> 2)) >> ((vec4Index & 3) * 8), group);
}
fn weightVec4(row: u32, vec4Index: u32) -> vec4f { return weightInGroup(row, weightGroup(row, vec4Index), vec4Index); }
fn weightScale(row: u32) -> f32 { return bitcast<f32>(word(trailer(row))); }
fn weightBias(row: u32) -> f32 { return bitcast<f32>(word(trailer(row) + 1)); }

{% if wide %}
{% set chunkSixteens = 2 %}
struct Chunk { upper: vec4u, lower: vec2u, group: vec2f }
fn weightChunk(row: u32, chunk: u32) -> Chunk {
  let at = lowerWords(row) + 2 * chunk;
  let four = w[at >> 2];
  return Chunk(w[row * rowGroups() + chunk], select(four.xy, four.zw, (at & 2) != 0), weightGroup(row, chunk * 8));
}
fn chunkSixteen(chunk: Chunk, part: u32) -> mat4x4f {
  let upper = select(chunk.upper.xy, chunk.upper.zw, part == 1);
  let lower = select(chunk.lower.x, chunk.lower.y, part == 1);
  let group = chunk.group;
  return mat4x4f(
    decoded(upper.x, lower, group), decoded(upper.x >> 16, lower >> 8, group),
    decoded(upper.y, lower >> 16, group), decoded(upper.y >> 16, lower >> 24, group),
  );
}
// Gives each of sixteen levels a byte of its own.
fn asBytes(upper: vec2u, lower: u32) -> vec4u {
  let fours = (upper.xxyy >> vec4u(0, 16, 0, 16)) & vec4u(0xffff);
  let twos = (fours | (fours << vec4u(8))) & vec4u(0x00ff00ff);
  let lowFours = (vec4u(lower) >> vec4u(0, 8, 16, 24)) & vec4u(0xff);
  let lowTwos = (lowFours | (lowFours << vec4u(12))) & vec4u(0x000f000f);
  return (((twos | (twos << vec4u(4))) & vec4u(0x0f0f0f0f)) << vec4u(2)) | ((lowTwos | (lowTwos << vec4u(6))) & vec4u(0x03030303));
}
fn weightIntegers(row: u32, block: u32) -> Integers {
  let chunk = weightChunk(row, block);
  let scaling = vec2f(chunk.group.x / 31.5, chunk.group.y - chunk.group.x);
  return Integers(asBytes(chunk.upper.xy, chunk.lower.x), asBytes(chunk.upper.zw, chunk.lower.y), scaling);
}
{% endif %}
