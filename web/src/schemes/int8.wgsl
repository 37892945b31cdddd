@group(0) @binding(1) var<storage> w: array<u32>;

fn weightRow(row: u32) -> u32 { return row * p.vec4s; }
fn weightVec4(start: u32, vec4Index: u32) -> vec4f { return unpack4x8snorm(w[start + vec4Index]); }
fn weightScale(row: u32) -> f32 { return bitcast<f32>(w[p.partRows * p.vec4s + row * 4]); }
fn weightBias(row: u32) -> f32 { return bitcast<f32>(w[p.partRows * p.vec4s + row * 4 + 1]); }
