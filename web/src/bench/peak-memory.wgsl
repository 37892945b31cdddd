// Reads all of x once. A workgroup takes one stretch of it, with its threads side by side.
struct Params { reads: u32 }
@group(0) @binding(1) var<storage> x: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;

@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let start = groupIndex(at) * {{ threads }} * p.reads + at.thread;
  var sum = vec4f();
  for (var i = 0u; i < p.reads; i++) { sum += x[start + i * {{ threads }}]; }
  out[groupIndex(at) * {{ threads }} + at.thread] = dot(sum, vec4f(1));
}
