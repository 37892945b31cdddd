// Reads all of x once. A workgroup takes one stretch of it, with its threads side by side.
struct Params { reads: u32 }
@group(0) @binding(1) var<storage> x: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let start = groupIndex(at) * 64 * p.reads + at.thread;
  var sum = vec4f();
  for (var i = 0u; i < p.reads; i++) { sum += x[start + i * 64]; }
  out[groupIndex(at) * 64 + at.thread] = dot(sum, vec4f(1));
}
