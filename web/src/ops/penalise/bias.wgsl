// Adds a bias to each logit, and OpenAI's penalties for the tokens that the host has not read yet.
struct Params { words: u32, frequency: f32, presence: f32, logitsOffset: u32, recentCount: u32, recentOffset: u32 }
@group(0) @binding(1) var<storage> bias: array<f32>;
// One bit for each word whose presence the bias already counts.
@group(0) @binding(2) var<storage> earlier: array<u32>;
@group(0) @binding(3) var<storage> recent: array<u32>;
@group(0) @binding(4) var<storage, read_write> logits: array<f32>;

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let id = groupIndex(at) * 64 + at.thread;
  if (id >= p.words) { return; }
  var count = 0f;
  for (var i = 0u; i < p.recentCount; i++) { count += f32(recent[p.recentOffset + i] == id); }
  let isNew = count > 0 && ((earlier[id >> 5] >> (id & 31)) & 1) == 0;
  logits[p.logitsOffset + id] += bias[id] - count * p.frequency - f32(isNew) * p.presence;
}
