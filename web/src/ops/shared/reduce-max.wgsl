// The largest of the values that an item's lanes hold. It follows reduction.wgsl.
{% if lanes == 1 %}
fn reduceMax(me: Assignment, value: f32) -> f32 { return value; }
{% else %}
var<workgroup> peaks: array<f32, {{ threads }}>;

fn reduceMax(me: Assignment, value: f32) -> f32 {
  peaks[me.thread] = value;
  workgroupBarrier();
  var peak = value;
  for (var lane = 0u; lane < {{ lanes }}; lane++) { peak = max(peak, peaks[me.thread - me.lane + lane]); }
  return peak;
}
{% endif %}

// Drivers disagree about exp of very low arguments.
fn shareOf(value: f32, peak: f32) -> f32 { return exp(max(value - peak, -80)); }
