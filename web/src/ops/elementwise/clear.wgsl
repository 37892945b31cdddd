struct Params { vec4s: u32 }
@group(0) @binding(1) var<storage, read_write> out: array<vec4f>;

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let i = groupIndex(at) * 64 + at.thread;
  if (i < p.vec4s) { out[i] = vec4f(); }
}
