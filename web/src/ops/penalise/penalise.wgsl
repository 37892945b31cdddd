// Makes each listed token less likely, whatever its logit's sign. No token is listed twice.
struct Params { count: u32, logitsOffset: u32, penalty: f32 }
@group(0) @binding(1) var<storage> tokens: array<u32>;
@group(0) @binding(2) var<storage, read_write> logits: array<f32>;

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let i = groupIndex(at) * 64 + at.thread;
  if (i >= p.count) { return; }
  let place = p.logitsOffset + tokens[i];
  logits[place] = select(logits[place] / p.penalty, logits[place] * p.penalty, logits[place] < 0);
}
