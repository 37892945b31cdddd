// out = a * aWeight + b * bWeight
struct Params {
  rows: u32, cols: u32, aWeight: f32, bWeight: f32,
  aOffset: u32, aStride: u32, bOffset: u32, bStride: u32, outOffset: u32, outStride: u32,
}
@group(0) @binding(1) var<storage> a: array<f32>;
@group(0) @binding(2) var<storage> b: array<f32>;
@group(0) @binding(3) var<storage, read_write> out: array<{{ outType }}>;
{% set flagBinding = 4 %}

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let i = groupIndex(at) * 64 + at.thread;
  let row = i / p.cols;
  let col = i - row * p.cols;
  if (row >= p.rows) { return; }
  out[p.outOffset + row * p.outStride + col] =
    stored(a[p.aOffset + row * p.aStride + col] * p.aWeight + b[p.bOffset + row * p.bStride + col] * p.bWeight);
}
