// Multiply-adds with no loads, in enough chains that none waits for another.
struct Params { rounds: u32, gain: f32 }
@group(0) @binding(1) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let thread = groupIndex(at) * 64 + at.thread;
  let gain = vec4f(p.gain);
{% for i in range(chains) %}
  var chain{{ i }} = (f32(thread) + vec4f(0, 1, 2, 3)) * {{ i + 1 }};
{% endfor %}
  for (var turn = 0u; turn < p.rounds; turn++) {
{% for _ in range(unrolled) %}{% for i in range(chains) %}
    chain{{ i }} = fma(chain{{ i }}, gain, gain);
{% endfor %}{% endfor %}
  }
  out[thread] = dot(vec4f(1), gain{% for i in range(chains) %} + chain{{ i }}{% endfor %});
}
