// A thread takes one channel through all of the tokens. `past` has the last inputs, oldest first, before and after.
// It gives silu(conv(x)). With `gated`, a row of x is b, c and u, and it gives c * conv(b * u).
struct Params {
  rows: u32, channels: u32, continues: u32, hasBias: u32,
  xOffset: u32, xStride: u32, weightOffset: u32, biasOffset: u32, pastStride: u32, outStride: u32,
}
@group(0) @binding(1) var<storage> x: array<f32>;
@group(0) @binding(2) var<storage> weight: array<f32>;
@group(0) @binding(3) var<storage> bias: array<f32>;
@group(0) @binding(4) var<storage, read_write> past: array<f32>;
@group(0) @binding(5) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let channel = groupIndex(at) * 64 + at.thread;
  if (channel >= p.channels) { return; }
  var shift = 0f;
  if (p.hasBias != 0) { shift = bias[p.biasOffset + channel]; }
{% for i in range(taps) %}
  let tap{{ i }} = weight[p.weightOffset + channel * {{ taps }} + {{ i }}];
{% endfor %}
{% for i in range(taps - 1) %}
  var input{{ i }} = 0f;
  if (p.continues != 0) { input{{ i }} = past[{{ i }} * p.pastStride + channel]; }
{% endfor %}

  for (var row = 0u; row < p.rows; row++) {
    let own = p.xOffset + row * p.xStride + channel;
    let input{{ taps - 1 }} = x[own]{% if gated %} * x[own + 2 * p.channels]{% endif %};
    let sum = shift{% for i in range(taps) %} + tap{{ i }} * input{{ i }}{% endfor %};
    out[row * p.outStride + channel] = {{ "x[own + p.channels] * sum" if gated else "silu(sum)" }};
{% for i in range(taps - 1) %}
    input{{ i }} = input{{ i + 1 }};
{% endfor %}
  }
{% for i in range(taps - 1) %}
  past[{{ i }} * p.pastStride + channel] = input{{ i }};
{% endfor %}
}
