// What both ways of narrowing a matmul's input share.
struct Params { rows: u32, cols: u32, xOffset: u32, xStride: u32, outStride: u32 }
@group(0) @binding(1) var<storage> x: array<vec4f>;

// Values past the row's end are zero.
fn input(row: u32, vec4Index: u32) -> vec4f {
  let values = x[(p.xOffset + row * p.xStride) / 4 + min(vec4Index, (p.cols - 1) / 4)];
  return select(vec4f(), values, vec4u(vec4Index * 4) + vec4u(0, 1, 2, 3) < vec4u(p.cols));
}
