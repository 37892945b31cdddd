// Turns each row of scores into its softmax, and the gradient of that softmax into the gradient of the scores.
// The rows are the first head's queries, then the second's, and so on.
struct Params {
  rows: u32, queries: u32,
  // Query i sees the last `window` of the keys before min(keys, firstLimit + i).
  keys: u32, firstLimit: u32, window: u32,
  scoresStride: u32,
}
@group(0) @binding(1) var<storage, read_write> scores: array<f32>;
@group(0) @binding(2) var<storage, read_write> gradients: array<f32>;

@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let me = assignItem(at, p.rows);
  let start = me.item * p.scoresStride;
  // A spare thread would read what the last row's own are writing.
  let visible = select(min(p.keys, p.firstLimit + me.item % p.queries), 0, me.spare);
  let first = max(visible, p.window) - p.window;
  var peak = -1e30f;
  for (var i = first + me.lane; i < visible; i += {{ lanes }}) { peak = max(peak, scores[start + i]); }
  peak = reduceMax(me, peak);
  var sums = vec4f();
  for (var i = first + me.lane; i < visible; i += {{ lanes }}) {
    let share = shareOf(scores[start + i], peak);
    sums += vec4f(share, share * gradients[start + i], 0, 0);
  }
  sums = reduceSum(me, sums);
  if (me.spare) { return; }
  let expected = sums.y / sums.x;
  for (var i = me.lane; i < p.keys; i += {{ lanes }}) {
    let share = select(0, shareOf(scores[start + i], peak) / sums.x, first <= i && i < visible);
    scores[start + i] = share;
    gradients[start + i] = share * (gradients[start + i] - expected);
  }
}
