// For software drivers: each thread keeps a large tile of sums, so that a load serves many products, with no barriers.
// A cluster of neighbouring threads takes the same rows. With `sharing` it is four, which each load a quarter of them and
// swap for the rest. Otherwise it is the workgroup, since lavapipe loads a value once where it can prove that all want it.
{% if sharing %}
enable subgroups;
{% endif %}
{% set sources = ["", "quadSwapX", "quadSwapY", "quadSwapDiagonal"] if sharing else [""] %}
{% set loaded = tileRows // (sources | length) %}
@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let cluster = groupIndex(at){% if sharing %} * {{ threads // clusterSize }} + at.thread / {{ clusterSize }}{% endif %};
  let member = at.thread % {{ clusterSize }};
  let outputs = outputsOf({{ tileCols }});
  let across = (p.cols + {{ clusterSize }} * outputs - 1) / ({{ clusterSize }} * outputs);
  let ownRow = cluster / across * {{ tileRows }}{% if sharing %} + member * {{ loaded }}{% endif %};
  let col = (cluster % across * {{ clusterSize }} + member) * outputs;
{% for c in range(tileCols) %}
  let col{{ c }} = lineCol(col, {{ c }}, {{ tileCols }});
{% endfor %}
{% for r in range(tileRows) %}{% for c in range(tileCols) %}
  var sum{{ r }}_{{ c }} = 0f;
{% endfor %}{% endfor %}

{% for phase in phases %}
  // A group's scale is decoded once. An adapter's groups are so short that an inner loop would cost more than it saves.
  {% set grouped = groupVec4s if phase == "base" else 0 %}
  if ({{ phase }}Vec4s() > 0) {
  {% for r in range(loaded) %}
    let inputRow{{ r }} = {{ phase }}InputRow(ownRow + {{ r }});
  {% endfor %}
  {% for c in range(tileCols) %}
    let weightRow{{ c }} = {{ phase }}WeightRow(col{{ c }});
  {% endfor %}
    let vec4s = {{ phase }}Vec4s();
  {% if grouped %}
    for (var first = 0u; first < vec4s; first += {{ grouped }}) {
    {% for c in range(tileCols) %}
    let group{{ c }} = {{ phase }}Group(weightRow{{ c }}, first);
    {% endfor %}
    for (var vec4Index = first; vec4Index < min(first + {{ grouped }}, vec4s); vec4Index++) {
  {% else %}
    for (var vec4Index = 0u; vec4Index < vec4s; vec4Index++) {
  {% endif %}
      let step = {{ phase }}Step(vec4Index);
  {% for c in range(tileCols) %}
    {% if grouped %}
      let weight{{ c }} = {{ phase }}InGroup(weightRow{{ c }}, group{{ c }}, vec4Index);
    {% else %}
      let weight{{ c }} = {{ phase }}Weight(weightRow{{ c }}, vec4Index);
    {% endif %}
  {% endfor %}
  {% for own in range(loaded) %}
      let loaded{{ own }} = {{ phase }}Input(inputRow{{ own }}, step);
    {% for source in sources %}
      {% set r = loop.index0 * loaded + own %}
      let input{{ r }} = {{ source }}(loaded{{ own }});
      {% for c in range(tileCols) %}
      sum{{ r }}_{{ c }} += dot(input{{ r }}, weight{{ c }});
      {% endfor %}
    {% endfor %}
  {% endfor %}
    }
    {{ "}" if grouped else "" }}
  }
  {% if phase == "base" %}
    {% for c in range(tileCols) %}
  let scale{{ c }} = baseScale(col{{ c }});
      {% for r in range(tileRows) %}
  sum{{ r }}_{{ c }} *= scale{{ c }};
      {% endfor %}
    {% endfor %}
  {% endif %}
{% endfor %}

  var sums = array({% for r in range(tileRows) %}{% for c in range(tileCols) %}sum{{ r }}_{{ c }},{% endfor %}{% endfor %});
  for (var c = 0u; c < outputs; c++) {
    let added = bias(min(col + c, p.cols - 1));
    var addedSecond = 0f;
    if (p.gated != 0) { addedSecond = bias(lineCol(col, c + outputs, {{ tileCols }})); }
    for (var r = 0u; r < {{ tileRows }}; r++) {
      var second = 0f;
      if (p.gated != 0) { second = sums[r * {{ tileCols }} + c + outputs] + addedSecond; }
      // Sizes are powers of two, and a swap's partner is this thread's index with some low bits flipped.
      store(ownRow ^ r, col + c, sums[r * {{ tileCols }} + c] + added, second);
    }
  }
}
