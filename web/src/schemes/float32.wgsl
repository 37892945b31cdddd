@group(0) @binding(1) var<storage> w: array<vec4f>;

fn rowVec4s() -> u32 { return (p.vec4s + 3) & ~3u; }
fn weightRow(row: u32) -> u32 { return row * rowVec4s(); }
fn weightVec4(start: u32, vec4Index: u32) -> vec4f { return w[start + vec4Index]; }
fn weightScale(row: u32) -> f32 { return w[p.partRows * rowVec4s() + row].x; }
fn weightBias(row: u32) -> f32 { return w[p.partRows * rowVec4s() + row].y; }

{% if wide %}
fn weightSixteen(start: u32, index: u32) -> mat4x4f {
  let first = start + index * 4;
  return mat4x4f(w[first], w[first + 1], w[first + 2], w[first + 3]);
}
{% endif %}
