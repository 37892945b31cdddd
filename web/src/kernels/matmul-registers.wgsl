// For software drivers: each thread keeps a large tile of sums, so that a load serves many products, and shares nothing.
@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let tile = groupIndex(at) * {{ threads }} + at.thread;
  let across = (p.cols + {{ tileCols - 1 }}) / {{ tileCols }};
  let row = tile / across * {{ tileRows }};
  let col = tile % across * {{ tileCols }};
  if (row >= p.rows) { return; }
{% for r in range(tileRows) %}{% for c in range(tileCols) %}
  var sum{{ r }}_{{ c }} = 0f;
{% endfor %}{% endfor %}

{% for phase in phases %}
  if ({{ phase }}Quads() > 0) {
  {% for r in range(tileRows) %}
    let inputRow{{ r }} = {{ phase }}InputRow(row + {{ r }});
  {% endfor %}
  {% for c in range(tileCols) %}
    let weightRow{{ c }} = {{ phase }}WeightRow(col + {{ c }});
  {% endfor %}
    let quads = {{ phase }}Quads();
    for (var quad = 0u; quad < quads; quad++) {
      let step = {{ phase }}Step(quad);
  {% for r in range(tileRows) %}
      let input{{ r }} = {{ phase }}Input(inputRow{{ r }}, step);
  {% endfor %}
  {% for c in range(tileCols) %}
      let weight{{ c }} = {{ phase }}Weight(weightRow{{ c }}, quad);
    {% for r in range(tileRows) %}
      sum{{ r }}_{{ c }} += dot(input{{ r }}, weight{{ c }});
    {% endfor %}
  {% endfor %}
    }
  }
  {% if phase == "base" %}
    {% for c in range(tileCols) %}
  let scale{{ c }} = baseScale(col + {{ c }});
      {% for r in range(tileRows) %}
  sum{{ r }}_{{ c }} *= scale{{ c }};
      {% endfor %}
    {% endfor %}
  {% endif %}
{% endfor %}

  var sums = array({% for r in range(tileRows) %}{% for c in range(tileCols) %}sum{{ r }}_{{ c }},{% endfor %}{% endfor %});
  for (var r = 0u; r < {{ tileRows }}; r++) {
    for (var c = 0u; c < {{ tileCols }}; c++) { store(row + r, col + c, sums[r * {{ tileCols }} + c]); }
  }
}
