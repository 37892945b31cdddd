// Copies each token's row of the table, where that row is in this part.
struct Params { tokens: u32, vec4s: u32, partRows: u32, firstRow: u32, idsOffset: u32, outStride: u32 }
@group(0) @binding(2) var<storage> ids: array<u32>;
@group(0) @binding(3) var<storage, read_write> out: array<vec4f>;

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let i = groupIndex(at) * 64 + at.thread;
  let token = i / p.vec4s;
  if (token >= p.tokens) { return; }
  // An id before this part wraps around, and so fails the same test as one after it.
  let row = ids[p.idsOffset + token] - p.firstRow;
  if (row >= p.partRows) { return; }
  let vec4Index = i % p.vec4s;
  out[token * p.outStride / 4 + vec4Index] = weightVec4(weightRow(row), vec4Index) * weightScale(row);
}
