// Scales each row by a power of two so that its magnitudes add up to at most 2^14, and so none can overflow.
// The exponent follows the row, in a vec4 of its own.
@group(0) @binding(2) var<storage, read_write> out: array<vec4h>;

@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let me = assignItem(at, p.rows);
  let vec4s = (p.cols + 3) / 4;
  var sizes = vec4f();
  for (var i = me.lane; i < vec4s; i += {{ lanes }}) { sizes += abs(input(me.item, i)); }
  let exponent = frexp(max(dot(reduceSum(me, sizes), vec4f(1)), 1e-30)).exp - 14;
  if (me.spare) { return; }
  let start = me.item * p.outStride / 4;
  for (var i = me.lane; i < vec4s; i += {{ lanes }}) { out[start + i] = vec4h(nearestFloat16(input(me.item, i) * ldexp(1f, -exponent))); }
  if (me.lane == 0) { out[start + vec4s] = vec4h(f16(exponent)); }
}
