fn rowWords() -> u32 { return (p.vec4s + 7) & ~7u; }
fn weightRow(row: u32) -> u32 { return row * rowWords(); }
fn weightVec4(start: u32, vec4Index: u32) -> vec4f { return unpack4x8snorm(word(start + vec4Index)); }
fn weightScale(row: u32) -> f32 { return bitcast<f32>(word(p.partRows * rowWords() + row * 4)); }
fn weightBias(row: u32) -> f32 { return bitcast<f32>(word(p.partRows * rowWords() + row * 4 + 1)); }

{% if wide %}
{% set chunkSixteens = 1 %}
fn weightChunk(start: u32, chunk: u32) -> vec4u { return w[(start >> 2) + chunk]; }
fn chunkSixteen(chunk: vec4u, part: u32) -> mat4x4f {
  return mat4x4f(unpack4x8snorm(chunk.x), unpack4x8snorm(chunk.y), unpack4x8snorm(chunk.z), unpack4x8snorm(chunk.w));
}
fn weightIntegers(start: u32, block: u32) -> Integers {
  return Integers(weightChunk(start, 2 * block), weightChunk(start, 2 * block + 1), vec2f(1 / 127.0, 0));
}
{% endif %}
