// For a few rows, as in decoding: a team walks along the weights of `tileCols` outputs of one row.
{% set vectors = tileCols // 4 %}
@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let across = (p.cols + {{ tileCols - 1 }}) / {{ tileCols }};
  let me = join(at, p.rows * across);
{% if lanes == 1 %}
  // There is no barrier to reach, and for an adapter's first factor half of the threads may be spare.
  if (me.spare) { return; }
{% endif %}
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
  {% if phase == "base" %}
    for (var quad = me.lane; quad < quads; quad += {{ lanes }}) {
      let input = baseInput(inputRow, baseStep(quad));
    {% for v in range(vectors) %}
      sum{{ v }} += vec4f({% for c in range(4) %}dot(input, baseWeight(weightRow{{ v * 4 + c }}, quad)),{% endfor %});
    {% endfor %}
    }
  {% else %}
    // Loads bound this kernel, so a thread takes the four quads that share a scale, and loads it once.
    for (var first = me.lane * 4; first < quads; first += {{ lanes * 4 }}) {
    {% for v in range(vectors) %}
      var unscaled{{ v }} = vec4f();
    {% endfor %}
      for (var quad = first; quad < first + 4; quad++) {
        let input = sideInput(inputRow, quad);
    {% for v in range(vectors) %}
        unscaled{{ v }} += vec4f({% for c in range(4) %}dot(input, sideUnscaled(weightRow{{ v * 4 + c }}, quad)),{% endfor %});
    {% endfor %}
      }
    {% for v in range(vectors) %}
      sum{{ v }} += unscaled{{ v }} * vec4f({% for c in range(4) %}sideScale(weightRow{{ v * 4 + c }}, first),{% endfor %});
    {% endfor %}
    }
  {% endif %}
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
