fn rowWords() -> u32 { return (p.vec4s + 7) & ~7u; }
fn weightRow(row: u32) -> u32 { return row * rowWords(); }
fn weightVec4(start: u32, vec4Index: u32) -> vec4f { return unpack4x8snorm(word(start + vec4Index)); }
fn weightScale(row: u32) -> f32 { return bitcast<f32>(word(p.partRows * rowWords() + row * 4)); }
fn weightBias(row: u32) -> f32 { return bitcast<f32>(word(p.partRows * rowWords() + row * 4 + 1)); }

{% if wide %}
fn weightSixteen(start: u32, index: u32) -> mat4x4f {
  let four = w[(start >> 2) + index];
  return mat4x4f(unpack4x8snorm(four.x), unpack4x8snorm(four.y), unpack4x8snorm(four.z), unpack4x8snorm(four.w));
}
fn weightIntegers(start: u32, block: u32) -> Integers {
  let first = (start >> 2) + 2 * block;
  return Integers(w[first], w[first + 1], vec2f(1 / 127.0, 0));
}
{% endif %}
