@group(0) @binding(1) var<storage> w: array<vec4f>;

fn weightRow(row: u32) -> u32 { return row * p.vec4s; }
fn weightVec4(start: u32, vec4Index: u32) -> vec4f { return w[start + vec4Index]; }
fn weightScale(row: u32) -> f32 { return w[p.partRows * p.vec4s + row].x; }
fn weightBias(row: u32) -> f32 { return w[p.partRows * p.vec4s + row].y; }
