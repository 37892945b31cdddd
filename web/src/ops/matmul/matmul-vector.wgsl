// For a few rows, as in decoding: the lanes of a reduction walk along the weights of `tileCols` outputs of one row.
{% set vectors = tileCols // 4 %}
@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let across = (p.cols + {{ tileCols - 1 }}) / {{ tileCols }};
  let me = assignItem(at, p.rows * across);
{% if lanes == 1 %}
  // There is no barrier to reach, and for an adapter's first factor half of the threads may be spare.
  if (me.spare) { return; }
{% endif %}
  let row = me.item / across;
  let col = me.item % across * {{ tileCols }};
{% for v in range(vectors) %}
  var sum{{ v }} = vec4f();
{% endfor %}

{% for phase in phases %}
  if ({{ phase }}Vec4s() > 0) {
    let inputRow = {{ phase }}InputRow(row);
  {% for c in range(tileCols) %}
    let weightRow{{ c }} = {{ phase }}WeightRow(col + {{ c }});
  {% endfor %}
    let vec4s = {{ phase }}Vec4s();
  {% if phase == "base" %}
    for (var vec4Index = me.lane; vec4Index < vec4s; vec4Index += {{ lanes }}) {
      let input = baseInput(inputRow, baseStep(vec4Index));
    {% for v in range(vectors) %}
      sum{{ v }} += vec4f({% for c in range(4) %}dot(input, baseWeight(weightRow{{ v * 4 + c }}, vec4Index)),{% endfor %});
    {% endfor %}
    }
  {% else %}
    // Loads bound this kernel, so a thread takes the four vec4s that share a scale, and loads it once.
    for (var first = me.lane * 4; first < vec4s; first += {{ lanes * 4 }}) {
    {% for v in range(vectors) %}
      var unscaled{{ v }} = vec4f();
    {% endfor %}
      for (var vec4Index = first; vec4Index < first + 4; vec4Index++) {
        let input = loraInput(inputRow, vec4Index);
    {% for v in range(vectors) %}
        unscaled{{ v }} += vec4f({% for c in range(4) %}dot(input, loraUnscaled(weightRow{{ v * 4 + c }}, vec4Index)),{% endfor %});
    {% endfor %}
      }
    {% for v in range(vectors) %}
      sum{{ v }} += unscaled{{ v }} * vec4f({% for c in range(4) %}loraScale(weightRow{{ v * 4 + c }}, first),{% endfor %});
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

  var sums = array({% for v in range(vectors) %}reduceSum(me, sum{{ v }}),{% endfor %});
  if (me.spare) { return; }
  for (var c = me.lane; c < {{ tileCols }}; c += {{ lanes }}) { store(row, col + c, sums[c >> 2][c & 3] + bias(col + c)); }
}
