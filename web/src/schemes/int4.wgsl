// A group of 32 takes four words, and two groups share a word for their spreads and centres.
fn valueWords() -> u32 { return ((p.vec4s + 7) >> 3) * 4; }
fn groupWords() -> u32 { return (p.vec4s + 15) >> 4; }
fn weightRow(row: u32) -> u32 { return row; }
fn weightGroup(row: u32, vec4Index: u32) -> vec2f {
  return unpack4x8snorm(word(p.partRows * valueWords() + row * groupWords() + (vec4Index >> 4)) >> ((vec4Index & 8) * 2)).xy;
}
fn decoded(bits: u32, group: vec2f) -> vec4f {
  // Each level is masked where it lies, since software drivers shift a lane at a time.
  let levels = vec4i(i32(bits)) & vec4i(0xf, 0xf0, 0xf00, 0xf000);
  return (vec4f(levels) * (1 / 7.5 / vec4f(0x1, 0x10, 0x100, 0x1000)) - 1) * group.x + group.y;
}
fn weightInGroup(row: u32, group: vec2f, vec4Index: u32) -> vec4f {
  return decoded(word(row * valueWords() + (vec4Index >> 1)) >> ((vec4Index & 1) * 16), group);
}
fn weightVec4(row: u32, vec4Index: u32) -> vec4f { return weightInGroup(row, weightGroup(row, vec4Index), vec4Index); }
fn weightScale(row: u32) -> f32 { return bitcast<f32>(word(p.partRows * (valueWords() + groupWords()) + row * 4)); }
fn weightBias(row: u32) -> f32 { return bitcast<f32>(word(p.partRows * (valueWords() + groupWords()) + row * 4 + 1)); }

{% if wide %}
{% set chunkSixteens = 2 %}
struct Chunk { levels: vec4u, group: vec2f }
fn weightChunk(row: u32, chunk: u32) -> Chunk { return Chunk(w[row * (valueWords() >> 2) + chunk], weightGroup(row, chunk * 8)); }
fn chunkSixteen(chunk: Chunk, part: u32) -> mat4x4f {
  let two = select(chunk.levels.xy, chunk.levels.zw, part == 1);
  let group = chunk.group;
  return mat4x4f(decoded(two.x, group), decoded(two.x >> 16, group), decoded(two.y, group), decoded(two.y >> 16, group));
}
// Gives each of the sixteen levels in two words a byte of its own.
fn asBytes(two: vec2u) -> vec4u {
  let fours = (two.xxyy >> vec4u(0, 16, 0, 16)) & vec4u(0xffff);
  let twos = (fours | (fours << vec4u(8))) & vec4u(0x00ff00ff);
  return (twos | (twos << vec4u(4))) & vec4u(0x0f0f0f0f);
}
fn weightIntegers(row: u32, block: u32) -> Integers {
  let chunk = weightChunk(row, block);
  return Integers(asBytes(chunk.levels.xy), asBytes(chunk.levels.zw), vec2f(chunk.group.x / 7.5, chunk.group.y - chunk.group.x));
}
{% endif %}
