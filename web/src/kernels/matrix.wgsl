// Reads a part of a weight matrix, as matrix.ts lays it out. Params must have `quads` and `partRows`.
{% if kind == "i8" %}
@group(0) @binding(1) var<storage> w: array<u32>;

fn weightQuad(start: u32, quad: u32) -> vec4f { return unpack4x8snorm(w[start + quad]); }
fn weightScale(row: u32) -> f32 { return bitcast<f32>(w[p.partRows * p.quads + row * 4]); }
fn weightBias(row: u32) -> f32 { return bitcast<f32>(w[p.partRows * p.quads + row * 4 + 1]); }
{% else %}
@group(0) @binding(1) var<storage> w: array<vec4f>;

fn weightQuad(start: u32, quad: u32) -> vec4f { return w[start + quad]; }
fn weightScale(row: u32) -> f32 { return w[p.partRows * p.quads + row].x; }
fn weightBias(row: u32) -> f32 { return w[p.partRows * p.quads + row].y; }
{% endif %}
