// For a few rows, as in decoding: the lanes of a reduction walk along `tileCols` rows of weights. Each takes sixteen
// weights of a row at a time. A software driver is faster with four, unless the weights have a group's scale to share.
{% set vectors = tileCols // 4 %}
{% if normed %}
// The weight of an RMS norm of x, which then needs no dispatch of its own. Only a `wide` kernel is given one.
@group(0) @binding(8) var<storage> norm: array<vec4f>;
{% endif %}

// Each of a stack of layers has its own stretch of `projected`.
fn sectionInputRow(row: u32, col: u32) -> u32 {
  return loraInputRow(row) + (u32(col >= p.secondSection) + u32(col >= p.thirdSection)) * p.loraVec4s;
}

@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let outputs = outputsOf({{ tileCols }});
  let across = (p.cols + outputs - 1) / outputs;
  let me = assignItem(at, p.rows * across);
{% if lanes == 1 %}
  // There is no barrier to reach, and for an adapter's first factor half of the threads may be spare.
  if (me.spare) { return; }
{% endif %}
  let row = me.item / across;
  let col = me.item % across * outputs;
{% for c in range(tileCols) %}
  let col{{ c }} = lineCol(col, {{ c }}, {{ tileCols }});
  let weightRow{{ c }} = baseWeightRow(col{{ c }});
{% endfor %}
{% for v in range(vectors) %}
  var sum{{ v }} = vec4f();
{% endfor %}

  let inputRow = baseInputRow(row);
  var squares = vec4f();
{% if wide or groupVec4s %}
  let sixteens = (p.vec4s + 3) >> 2;
  for (var sixteen = me.lane; sixteen < sixteens; sixteen += {{ lanes }}) {
  {% for i in range(4) %}
    let index{{ i }} = sixteen * 4 + {{ i }};
    var input{{ i }} = {{ "baseInputOrZero" if ragged else "baseInput" }}(inputRow, index{{ i }});
    {% if normed %}
    squares += input{{ i }} * input{{ i }};
    input{{ i }} *= withoutPadding(p.normBase + norm[p.normOffset / 4 + {% if ragged %}min(index{{ i }}, p.vec4s - 1){% else %}index{{ i }}{% endif %}], index{{ i }});
    {% endif %}
  {% endfor %}
  {% if groupVec4s %}
    let inputs = prepareInputs(mat4x4f(input0, input1, input2, input3));
    {% for v in range(vectors) %}
    sum{{ v }} += vec4f({% for c in range(4) %}dotSixteen(inputs, weightRow{{ v * 4 + c }}, sixteen),{% endfor %});
    {% endfor %}
  {% else %}
    {% for c in range(tileCols) %}
    let weights{{ c }} = weightSixteen(weightRow{{ c }}, sixteen);
      {% for i in range(4) %}
    sum{{ c // 4 }}[{{ c % 4 }}] = addDot(sum{{ c // 4 }}[{{ c % 4 }}], input{{ i }}, weights{{ c }}[{{ i }}]);
      {% endfor %}
    {% endfor %}
  {% endif %}
  }
{% else %}
  for (var vec4Index = me.lane; vec4Index < p.vec4s; vec4Index += {{ lanes }}) {
    let input = baseInput(inputRow, vec4Index);
  {% for v in range(vectors) %}
    sum{{ v }} += vec4f({% for c in range(4) %}dot(input, baseWeight(weightRow{{ v * 4 + c }}, vec4Index)),{% endfor %});
  {% endfor %}
  }
{% endif %}
{% if normed %}
  let gain = inverseSqrt(dot(reduceSum(me, squares), vec4f(1)) / f32(p.inner) + p.eps);
{% else %}
  let gain = 1f;
{% endif %}
{% for v in range(vectors) %}
  sum{{ v }} *= gain * vec4f({% for c in range(4) %}baseScale(col{{ v * 4 + c }}),{% endfor %});
{% endfor %}

{% if quantised %}
  if (p.loraVec4s > 0) {
    // The two halves of a gated tile may be of different layers.
    let inputRows = vec2u(sectionInputRow(row, col0), sectionInputRow(row, col{{ tileCols // 2 }}));
  {% for c in range(tileCols) %}
    let upRow{{ c }} = loraWeightRow(col{{ c }});
  {% endfor %}
    // Loads bound this kernel, so a thread takes the four vec4s that share a scale, and loads it once.
    for (var first = me.lane * 4; first < p.loraVec4s; first += {{ lanes * 4 }}) {
  {% for v in range(vectors) %}
      var unscaled{{ v }} = vec4f();
  {% endfor %}
      for (var vec4Index = first; vec4Index < first + 4; vec4Index++) {
        let half0 = loraInput(inputRows.x, vec4Index);
        var half1 = half0;
        if (p.gated != 0) { half1 = loraInput(inputRows.y, vec4Index); }
  {% for v in range(vectors) %}
        unscaled{{ v }} += vec4f({% for c in range(v * 4, v * 4 + 4) %}dot(half{{ (2 * c) // tileCols }}, loraUnscaled(upRow{{ c }}, vec4Index)),{% endfor %});
  {% endfor %}
      }
  {% for v in range(vectors) %}
      sum{{ v }} += unscaled{{ v }} * vec4f({% for c in range(4) %}loraScale(upRow{{ v * 4 + c }}, first),{% endfor %});
  {% endfor %}
    }
  }
{% endif %}

  var sums = array({% for v in range(vectors) %}reduceSum(me, sum{{ v }}),{% endfor %});
  if (me.spare) { return; }
  for (var c = me.lane; c < outputs; c += {{ lanes }}) {
    var second = 0f;
    if (p.gated != 0) { second = sums[(c + outputs) >> 2][(c + outputs) & 3] + bias(lineCol(col, c + outputs, {{ tileCols }})); }
    store(row, col + c, sums[c >> 2][c & 3] + bias(lineCol(col, c, {{ tileCols }})), second);
  }
}
