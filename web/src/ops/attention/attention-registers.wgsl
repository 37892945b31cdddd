// For software drivers: a thread takes `tileRows` queries of one head, against a few groups of four keys at a time.
// With `sharing`, four neighbouring threads each load one of those groups, and swap for the rest.
{% if sharing %}
enable subgroups;
{% endif %}
{% set keyGroups = 4 if long else 2 %}
{% set swaps = ["", "quadSwapX", "quadSwapY", "quadSwapDiagonal"] %}
{% set loaded = 4 if sharing else 4 * keyGroups %}
// A software driver hoists nothing, so where it can, a head is located in vec4s once, outside the loops.
{% set inVec4s = " >> 2" if aligned else "" %}
{% for name in ["q", "k", "v"] %}
fn {{ name }}At(start: u32, vec4Index: u32) -> vec4f {
  return {{ "vec4f(" ~ name ~ "[start + vec4Index])" if aligned else name ~ "Vec4(start, vec4Index)" }};
}
{% endfor %}

@compute @workgroup_size({{ threads }})
fn main(
  // Not an Invocation: one field that varies by thread would taint the others, and the swaps depend on these.
  @builtin(workgroup_id) id: vec3u,
  @builtin(local_invocation_index) thread: u32,
) {
  let group = groupIndex(Invocation(id, 0));
{% if long %}
  // All threads read the same keys, and lavapipe loads those once where it can prove that.
  let head = group % p.heads;
  let firstQuery = group / p.heads * {{ threads * tileRows }};
  let query = firstQuery + thread * {{ tileRows }};
{% else %}
  let task = group * {{ threads }} + thread;
  let head = task % p.heads;
  let firstQuery = task / p.heads * {{ tileRows }};
  let query = firstQuery;
  if (query >= p.queries) { return; }
{% endif %}
  let keyHead = head / p.headsPerKeyHead;
  let ownGroup = {{ "thread % 4" if sharing else "0u" }};
{% for r in range(tileRows) %}
  let qStart{{ r }} = qStart(query + {{ r }}, head){{ inVec4s }};
  let visible{{ r }} = vec4u(visibleKeys(query + {{ r }}));
  var peak{{ r }} = LOWEST;
  var total{{ r }} = 0f;
  var mix{{ r }}: array<vec4f, {{ vec4s }}>;
{% endfor %}

  let end = visibleKeys(min(firstQuery + {{ threads * tileRows if long else tileRows }}, p.queries) - 1);
  for (var key = firstKey(firstQuery); key < end; key += {{ 4 * keyGroups }}) {
{% for c in range(loaded) %}
    let kStart{{ c }} = kStart(key + ownGroup * 4 + {{ c }}, keyHead){{ inVec4s }};
    let vStart{{ c }} = vStart(key + ownGroup * 4 + {{ c }}, keyHead){{ inVec4s }};
{% endfor %}
{% for r in range(tileRows) %}{% for g in range(keyGroups) %}
    var scores{{ r }}_{{ g }} = vec4f();
{% endfor %}{% endfor %}
    for (var vec4Index = 0u; vec4Index < {{ vec4s }}; vec4Index++) {
{% for r in range(tileRows) %}
      let query{{ r }} = qAt(qStart{{ r }}, vec4Index);
{% endfor %}
{% for c in range(loaded) %}
      let key{{ c }} = kAt(kStart{{ c }}, vec4Index);
{% endfor %}
{% for g in range(keyGroups) %}
      let keys{{ g }} = mat4x4f({% for c in range(4) %}{{ swaps[g] ~ "(key" ~ c ~ ")" if sharing else "key" ~ (4 * g + c) }},{% endfor %});
  {% for r in range(tileRows) %}
      scores{{ r }}_{{ g }} += query{{ r }} * keys{{ g }};
  {% endfor %}
{% endfor %}
    }

{% for g in range(keyGroups) %}
    // A swap's partner is this thread's index with some low bits flipped.
    let places{{ g }} = key + (ownGroup ^ {{ g }}) * 4 + vec4u(0, 1, 2, 3);
{% endfor %}
{% for r in range(tileRows) %}
    var highest{{ r }} = vec4f(peak{{ r }});
  {% for g in range(keyGroups) %}
    var seen{{ r }}_{{ g }} = places{{ g }} < visible{{ r }};
    {% if windowed %}
    seen{{ r }}_{{ g }} &= places{{ g }} + p.window >= visible{{ r }};
    {% endif %}
    scores{{ r }}_{{ g }} = select(vec4f(LOWEST), scores{{ r }}_{{ g }} * p.scale, seen{{ r }}_{{ g }});
    highest{{ r }} = max(highest{{ r }}, scores{{ r }}_{{ g }});
  {% endfor %}
    // What a query added before it saw any key fades to nothing.
    let fade{{ r }} = decay(vec4f(peak{{ r }} - largest(highest{{ r }}))).x;
    peak{{ r }} = largest(highest{{ r }});
  {% for g in range(keyGroups) %}
    let shares{{ r }}_{{ g }} = decay(scores{{ r }}_{{ g }} - peak{{ r }});
  {% endfor %}
    total{{ r }} = total{{ r }} * fade{{ r }} + dot(vec4f(){% for g in range(keyGroups) %} + shares{{ r }}_{{ g }}{% endfor %}, vec4f(1));
{% endfor %}

    for (var vec4Index = 0u; vec4Index < {{ vec4s }}; vec4Index++) {
{% for c in range(loaded) %}
      let value{{ c }} = vAt(vStart{{ c }}, vec4Index);
{% endfor %}
{% for g in range(keyGroups) %}
      let values{{ g }} = mat4x4f({% for c in range(4) %}{{ swaps[g] ~ "(value" ~ c ~ ")" if sharing else "value" ~ (4 * g + c) }},{% endfor %});
{% endfor %}
{% for r in range(tileRows) %}
      let added{{ r }} = vec4f(){% for g in range(keyGroups) %} + values{{ g }} * shares{{ r }}_{{ g }}{% endfor %};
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
