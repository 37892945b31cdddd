// For a few rows, as in decoding: a team walks along the weights of `tileCols` outputs of one row.
{% set vectors = tileCols // 4 %}
@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let across = (p.cols + {{ tileCols - 1 }}) / {{ tileCols }};
  let me = join(at, p.rows * across);
  let row = me.task / across;
  let col = me.task % across * {{ tileCols }};
{% for v in range(vectors) %}
  var sum{{ v }} = vec4f();
{% endfor %}

{% for phase in phases %}
  if ({{ phase }}Quads() > 0) {
    let inputRow = {{ phase }}InputRow(row);
  {% for c in range(tileCols) %}
    let weightRow{{ c }} = {{ phase }}WeightRow(col + {{ c }});
  {% endfor %}
    let quads = {{ phase }}Quads();
    for (var quad = me.lane; quad < quads; quad += {{ lanes }}) {
      let input = {{ phase }}Input(inputRow, {{ phase }}Step(quad));
  {% for v in range(vectors) %}
      sum{{ v }} += vec4f({% for c in range(4) %}dot(input, {{ phase }}Weight(weightRow{{ v * 4 + c }}, quad)),{% endfor %});
  {% endfor %}
    }
  }
  {% if phase == "base" %}
    {% for v in range(vectors) %}
  sum{{ v }} *= vec4f({% for c in range(4) %}baseScale(col + {{ v * 4 + c }}),{% endfor %});
    {% endfor %}
  {% endif %}
{% endfor %}

  var sums = array({% for v in range(vectors) %}teamSum(me, sum{{ v }}),{% endfor %});
  if (me.spare) { return; }
  for (var c = me.lane; c < {{ tileCols }}; c += {{ lanes }}) { store(row, col + c, sums[c >> 2][c & 3] + bias(col + c)); }
}
