// Gives each row's cross-entropy with its label, and replaces the row's logits with `weight` times their gradient.
struct Params { rows: u32, cols: u32, weight: f32, logitsOffset: u32, logitsStride: u32, labelsOffset: u32, lossesOffset: u32 }
@group(0) @binding(1) var<storage, read_write> logits: array<f32>;
@group(0) @binding(2) var<storage> labels: array<u32>;
@group(0) @binding(3) var<storage, read_write> losses: array<f32>;

// One running sum would drop each of a vocabulary's many tiny shares, once it held the largest.
const RUN = {{ lanes * 256 }}u;

@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let me = assignItem(at, p.rows);
  let start = p.logitsOffset + me.item * p.logitsStride;
  // A spare thread would read what the last row's own are writing.
  let cols = select(p.cols, 0, me.spare);
  var peak = -1e30f;
  for (var i = me.lane; i < cols; i += {{ lanes }}) { peak = max(peak, logits[start + i]); }
  peak = reduceMax(me, peak);
  var total = 0f;
  for (var first = me.lane; first < cols; first += RUN) {
    var sum = 0f;
    for (var i = first; i < min(first + RUN, cols); i += {{ lanes }}) { sum += shareOf(logits[start + i], peak); }
    total += sum;
  }
  total = reduceSum(me, vec4f(total)).x;
  let label = labels[p.labelsOffset + me.item];
  for (var i = me.lane; i < cols; i += {{ lanes }}) {
    let logit = logits[start + i];
    if (i == label) { losses[p.lossesOffset + me.item] = log(total) + (peak - logit); }
    logits[start + i] = (shareOf(logit, peak) / total - f32(i == label)) * p.weight;
  }
}
