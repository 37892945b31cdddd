// For software drivers: a thread takes `tileRows` queries of one head, against eight keys at a time.
@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let task = groupIndex(at) * {{ threads }} + at.thread;
  let head = task % p.heads;
  let keyHead = head / p.headsPerKeyHead;
  let query = task / p.heads * {{ tileRows }};
  if (query >= p.queries) { return; }
{% for r in range(tileRows) %}
  let qStart{{ r }} = qStart(query + {{ r }}, head);
  let visible{{ r }} = vec4u(visibleKeys(query + {{ r }}));
  var peak{{ r }} = LOWEST;
  var total{{ r }} = 0f;
  var mix{{ r }}: array<vec4f, {{ vec4s }}>;
{% endfor %}

  for (var key = firstKey(query); key < visible{{ tileRows - 1 }}.x; key += 8) {
{% for c in range(8) %}
    let kStart{{ c }} = kStart(key + {{ c }}, keyHead);
    let vStart{{ c }} = vStart(key + {{ c }}, keyHead);
{% endfor %}
{% for r in range(tileRows) %}
    var scores{{ r }}_0 = vec4f();
    var scores{{ r }}_1 = vec4f();
{% endfor %}
    for (var vec4Index = 0u; vec4Index < {{ vec4s }}; vec4Index++) {
{% for h in range(2) %}
      let keys{{ h }} = mat4x4f({% for c in range(4) %}kVec4(kStart{{ h * 4 + c }}, vec4Index),{% endfor %});
{% endfor %}
{% for r in range(tileRows) %}
      let query{{ r }} = qVec4(qStart{{ r }}, vec4Index);
      scores{{ r }}_0 += query{{ r }} * keys0;
      scores{{ r }}_1 += query{{ r }} * keys1;
{% endfor %}
    }

{% for r in range(tileRows) %}
  {% for h in range(2) %}
    var seen{{ r }}_{{ h }} = key + {{ h * 4 }} + vec4u(0, 1, 2, 3) < visible{{ r }};
    {% if windowed %}
    seen{{ r }}_{{ h }} &= key + {{ h * 4 }} + vec4u(0, 1, 2, 3) + p.window >= visible{{ r }};
    {% endif %}
    scores{{ r }}_{{ h }} = select(vec4f(LOWEST), scores{{ r }}_{{ h }} * p.scale, seen{{ r }}_{{ h }});
  {% endfor %}
    let newPeak{{ r }} = max(peak{{ r }}, largest(max(scores{{ r }}_0, scores{{ r }}_1)));
    let fade{{ r }} = decay(vec4f(peak{{ r }} - newPeak{{ r }})).x;
    let shares{{ r }}_0 = decay(scores{{ r }}_0 - newPeak{{ r }});
    let shares{{ r }}_1 = decay(scores{{ r }}_1 - newPeak{{ r }});
    peak{{ r }} = newPeak{{ r }};
    total{{ r }} = total{{ r }} * fade{{ r }} + dot(shares{{ r }}_0 + shares{{ r }}_1, vec4f(1));
{% endfor %}

    for (var vec4Index = 0u; vec4Index < {{ vec4s }}; vec4Index++) {
{% for h in range(2) %}
      let values{{ h }} = mat4x4f({% for c in range(4) %}vVec4(vStart{{ h * 4 + c }}, vec4Index),{% endfor %});
{% endfor %}
{% for r in range(tileRows) %}
      mix{{ r }}[vec4Index] = mix{{ r }}[vec4Index] * fade{{ r }} + values0 * shares{{ r }}_0 + values1 * shares{{ r }}_1;
{% endfor %}
    }
  }

  for (var vec4Index = 0u; vec4Index < {{ vec4s }}; vec4Index++) {
{% for r in range(tileRows) %}
    store(query + {{ r }}, head, vec4Index, mix{{ r }}[vec4Index] / total{{ r }});
{% endfor %}
  }
}
