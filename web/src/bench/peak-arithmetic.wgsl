// One instruction with no loads, in enough chains that none waits for another.
struct Params { rounds: u32, gain: f32 }
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
{% if matrices %}
enable subgroups;
enable chromium_experimental_subgroup_matrix;
var<workgroup> stored: array<f32, {{ M * N }}>;
{% endif %}

@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let thread = groupIndex(at) * {{ threads }} + at.thread;
{% if matrices %}
  let left = subgroup_matrix_left<{{ element }}, {{ K }}, {{ M }}>({{ element }}(p.gain));
  let right = subgroup_matrix_right<{{ element }}, {{ N }}, {{ K }}>({{ element }}(p.gain));
{% else %}
  let gain = vec4<{{ element }}>(vec4f(p.gain + f32(thread % 2)));
{% endif %}
{% for i in range(chains) %}
  {% if matrices %}
  var chain{{ i }} = subgroup_matrix_result<f32, {{ N }}, {{ M }}>(p.gain * {{ i }});
  {% else %}
  var chain{{ i }} = vec4<{{ element }}>((f32(at.thread) + vec4f(0, 1, 2, 3)) * {{ i + 1 }});
  {% endif %}
{% endfor %}
  for (var turn = 0u; turn < p.rounds; turn++) {
{% for _ in range(unrolled) %}{% for i in range(chains) %}
  {% if matrices %}
    chain{{ i }} = subgroupMatrixMultiplyAccumulate(left, right, chain{{ i }});
  {% elif element == "i32" %}
    chain{{ i }} += vec4i({% for c in range(4) %}dot4I8Packed(u32(chain{{ i }}[{{ c }}]), u32(gain.x)),{% endfor %});
  {% else %}
    chain{{ i }} = fma(chain{{ i }}, gain, gain);
  {% endif %}
{% endfor %}{% endfor %}
  }
{% if matrices %}
  {% for i in range(chains) %}
  subgroupMatrixStore<row_major>(&stored, 0, chain{{ i }}, {{ N }});
  workgroupBarrier();
  out[thread] += stored[at.thread % {{ M * N }}];
  workgroupBarrier();
  {% endfor %}
{% else %}
  out[thread] = dot(vec4f(1), vec4f(gain{% for i in range(chains) %} + chain{{ i }}{% endfor %}));
{% endif %}
}
