// Each thread sums the squares of every `sums`-th element.
struct Params { count: u32, cols: u32, sums: u32, xOffset: u32, xStride: u32, outOffset: u32 }
@group(0) @binding(1) var<storage> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let first = groupIndex(at) * 64 + at.thread;
  var sum = 0f;
  for (var i = first; i < p.count; i += p.sums) {
    let value = x[p.xOffset + i / p.cols * p.xStride + i % p.cols];
    sum += value * value;
  }
  out[p.outOffset + first] = sum;
}
