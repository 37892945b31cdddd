// Adds one adapter's row for each token that it has one for, where that row is in this part.
struct Params { tokens: u32, vec4s: u32, partRows: u32, firstRow: u32, idsOffset: u32, outStride: u32 }
@group(0) @binding(2) var<storage> ids: array<u32>;
// The token of each row, in ascending order.
@group(0) @binding(3) var<storage> rowIds: array<u32>;
@group(0) @binding(4) var<storage, read_write> out: array<vec4f>;

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let i = groupIndex(at) * 64 + at.thread;
  let token = i / p.vec4s;
  if (token >= p.tokens) { return; }
  let id = ids[p.idsOffset + token];
  var row = 0u;
  for (var step = 1u << firstLeadingBit(p.partRows); step > 0; step >>= 1) {
    if (row + step < p.partRows && rowIds[p.firstRow + row + step] <= id) { row += step; }
  }
  if (rowIds[p.firstRow + row] != id) { return; }
  let vec4Index = i % p.vec4s;
  out[token * p.outStride / 4 + vec4Index] += weightVec4(weightRow(row), vec4Index) * weightScale(row);
}
