// Adds the adapters' update to looked-up rows: each token's row of B, times this part of A.
struct Params { tokens: u32, words: u32, vec4s: u32, partRows: u32, firstRow: u32, rank: u32, idsOffset: u32, outStride: u32 }
@group(0) @binding(2) var<storage> ids: array<u32>;
@group(0) @binding(3) var<storage> up: array<u32>;
@group(0) @binding(4) var<storage, read_write> out: array<vec4f>;

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let i = groupIndex(at) * 64 + at.thread;
  let token = i / p.vec4s;
  if (token >= p.tokens) { return; }
  // An added token has no row in B.
  if (ids[p.idsOffset + token] >= p.words) { return; }
  let vec4Index = i % p.vec4s;
  var sum = vec4f();
  for (var row = 0u; row < p.partRows; row++) {
    let rank = p.firstRow + row;
    let group = (ids[p.idsOffset + token] * (p.rank / 16) + rank / 16) * 5;
    let share = unpack4x8snorm(up[group + 1 + rank % 16 / 4])[rank % 4] * bitcast<f32>(up[group]);
    sum += weightVec4(weightRow(row), vec4Index) * (weightScale(row) * share);
  }
  out[token * p.outStride / 4 + vec4Index] += sum;
}
