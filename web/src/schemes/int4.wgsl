@group(0) @binding(1) var<storage> w: array<u32>;

// A group of 32 takes four words, and two groups share a word for their spreads and centres.
fn valueWords() -> u32 { return ((p.vec4s + 7) >> 3) * 4; }
fn groupWords() -> u32 { return (p.vec4s + 15) >> 4; }
fn weightRow(row: u32) -> u32 { return row; }
fn weightGroup(row: u32, vec4Index: u32) -> vec2f {
  return unpack4x8snorm(w[p.partRows * valueWords() + row * groupWords() + (vec4Index >> 4)] >> ((vec4Index & 8) * 2)).xy;
}
fn weightInGroup(row: u32, group: vec2f, vec4Index: u32) -> vec4f {
  // Each level is masked where it lies, since software drivers shift a lane at a time.
  let levels = vec4i(i32(w[row * valueWords() + (vec4Index >> 1)] >> ((vec4Index & 1) * 16))) & vec4i(0xf, 0xf0, 0xf00, 0xf000);
  return (vec4f(levels) * (1 / 7.5 / vec4f(0x1, 0x10, 0x100, 0x1000)) - 1) * group.x + group.y;
}
fn weightVec4(row: u32, vec4Index: u32) -> vec4f { return weightInGroup(row, weightGroup(row, vec4Index), vec4Index); }
fn weightScale(row: u32) -> f32 { return bitcast<f32>(w[p.partRows * (valueWords() + groupWords()) + row * 4]); }
fn weightBias(row: u32) -> f32 { return bitcast<f32>(w[p.partRows * (valueWords() + groupWords()) + row * 4 + 1]); }
