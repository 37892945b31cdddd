// Where a head's pair i lies. The first `halved` pairs have an element in each half of what turns, and the rest are neighbours.
fn pairAt(i: u32) -> vec2u { return select(vec2u(2 * i, 2 * i + 1), vec2u(i, i + p.halved), i < p.halved); }

// Its cosine and sine. Only the first `turned` pairs turn.
fn turnOf(row: u32, i: u32) -> vec2f {
  if (i >= p.turned) { return vec2f(1, 0); }
  return angles[(p.anglesOffset + row * p.anglesStride) / 2 + i];
}
