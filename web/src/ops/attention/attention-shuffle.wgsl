// For software drivers and long sequences, where loads are what costs. A thread takes `tileRows` queries of one head.
// Four neighbours each load four of every sixteen keys and values, and swap for the rest. It is never causal.
enable subgroups;
{% set sources = ["", "quadSwapX", "quadSwapY", "quadSwapDiagonal"] %}
@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let head = groupIndex(at) % p.heads;
  let keyHead = head / p.headsPerKeyHead;
  let query = (groupIndex(at) / p.heads * {{ threads }} + at.thread) * {{ tileRows }};
  let lane = at.thread % 4;
{% for r in range(tileRows) %}
  let qStart{{ r }} = qStart(query + {{ r }}, head) >> 2;
  var peak{{ r }} = LOWEST;
  var total{{ r }} = 0f;
  var mix{{ r }}: array<vec4f, {{ vec4s }}>;
{% endfor %}

  for (var key = 0u; key < p.keys; key += 16) {
{% for c in range(4) %}
    let kStart{{ c }} = kStart(key + lane * 4 + {{ c }}, keyHead) >> 2;
    let vStart{{ c }} = vStart(key + lane * 4 + {{ c }}, keyHead) >> 2;
{% endfor %}
{% for r in range(tileRows) %}{% for g in range(4) %}
    var scores{{ r }}_{{ g }} = vec4f();
{% endfor %}{% endfor %}
    for (var vec4Index = 0u; vec4Index < {{ vec4s }}; vec4Index++) {
{% for r in range(tileRows) %}
      let query{{ r }} = vec4f(q[qStart{{ r }} + vec4Index]);
{% endfor %}
{% for c in range(4) %}
      let key{{ c }} = vec4f(k[kStart{{ c }} + vec4Index]);
{% endfor %}
{% for g in range(4) %}
      let keys{{ g }} = mat4x4f({% for c in range(4) %}{{ sources[g] }}(key{{ c }}),{% endfor %});
  {% for r in range(tileRows) %}
      scores{{ r }}_{{ g }} += query{{ r }} * keys{{ g }};
  {% endfor %}
{% endfor %}
    }

{% for g in range(4) %}
    // A swap's partner is this thread's index with some low bits flipped.
    let seen{{ g }} = key + (lane ^ {{ g }}) * 4 + vec4u(0, 1, 2, 3) < vec4u(p.keys);
{% endfor %}
{% for r in range(tileRows) %}
    var highest{{ r }} = vec4f(peak{{ r }});
  {% for g in range(4) %}
    scores{{ r }}_{{ g }} = select(vec4f(LOWEST), scores{{ r }}_{{ g }} * p.scale, seen{{ g }});
    highest{{ r }} = max(highest{{ r }}, scores{{ r }}_{{ g }});
  {% endfor %}
    let fade{{ r }} = decay(vec4f(peak{{ r }} - largest(highest{{ r }}))).x;
    peak{{ r }} = largest(highest{{ r }});
  {% for g in range(4) %}
    let shares{{ r }}_{{ g }} = decay(scores{{ r }}_{{ g }} - peak{{ r }});
  {% endfor %}
    total{{ r }} = total{{ r }} * fade{{ r }} + dot(vec4f(){% for g in range(4) %} + shares{{ r }}_{{ g }}{% endfor %}, vec4f(1));
{% endfor %}

    for (var vec4Index = 0u; vec4Index < {{ vec4s }}; vec4Index++) {
{% for c in range(4) %}
      let value{{ c }} = vec4f(v[vStart{{ c }} + vec4Index]);
{% endfor %}
{% for g in range(4) %}
      let values{{ g }} = mat4x4f({% for c in range(4) %}{{ sources[g] }}(value{{ c }}),{% endfor %});
{% endfor %}
{% for r in range(tileRows) %}
      let added{{ r }} = vec4f(){% for g in range(4) %} + values{{ g }} * shares{{ r }}_{{ g }}{% endfor %};
      mix{{ r }}[vec4Index] = mix{{ r }}[vec4Index] * fade{{ r }} + added{{ r }};
{% endfor %}
    }
  }

  for (var vec4Index = 0u; vec4Index < {{ vec4s }}; vec4Index++) {
{% for r in range(tileRows) %}
    store(query + {{ r }}, head, vec4Index, mix{{ r }}[vec4Index] / total{{ r }});
{% endfor %}
  }
}
