// Makes each token that has been seen less likely, whatever its logit's sign.
struct Params { words: u32, penalty: f32, logitsOffset: u32, recentCount: u32, recentOffset: u32 }
// One bit for each word.
@group(0) @binding(1) var<storage> earlier: array<u32>;
// The tokens that the host has not read yet.
@group(0) @binding(2) var<storage> recent: array<u32>;
@group(0) @binding(3) var<storage, read_write> logits: array<f32>;

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let id = groupIndex(at) * 64 + at.thread;
  if (id >= p.words) { return; }
  var seen = ((earlier[id >> 5] >> (id & 31)) & 1) != 0;
  for (var i = 0u; i < p.recentCount; i++) { seen |= recent[p.recentOffset + i] == id; }
  let place = p.logitsOffset + id;
  if (seen) { logits[place] = select(logits[place] / p.penalty, logits[place] * p.penalty, logits[place] < 0); }
}
