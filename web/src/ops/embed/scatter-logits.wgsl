// Adds each column of x to the logit of that column's token.
struct Params { rows: u32, cols: u32, xStride: u32, outStride: u32 }
@group(0) @binding(1) var<storage> x: array<f32>;
@group(0) @binding(2) var<storage> rowIds: array<u32>;
@group(0) @binding(3) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let i = groupIndex(at) * 64 + at.thread;
  let row = i / p.cols;
  if (row >= p.rows) { return; }
  let col = i - row * p.cols;
  out[row * p.outStride + rowIds[col]] += x[row * p.xStride + col];
}
