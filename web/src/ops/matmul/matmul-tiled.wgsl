// For GPUs: a workgroup stages `depth` slots of its rows and columns, decoded, and each thread sums a tile of them.
// A thread's rows are `down` apart and its columns `across` apart, so that neighbours touch neighbouring memory.
{% set threads = down * across %}
{% set groupRows = down * tileRows %}
{% set groupCols = across * tileCols %}
{% set inputLoads = (groupRows * depth) // threads %}
{% set weightLoads = (groupCols * depth) // threads %}
{% set linesPerLoad = threads // depth %}
// A slot holds four float32 values.
var<workgroup> inputs: array<vec4f, {{ depth * groupRows }}>;
var<workgroup> weights: array<vec4f, {{ depth * groupCols }}>;

{% if float16 %}
enable f16;
// Each slot's inputs are divided by the largest of them, so no activation is out of range. Quantised weights lie within
// 2 before their scales, so eight products stay within 16, and are then added to a float32 sum.
// A slot of eight has arrays of its own, since Firefox cannot bitcast float16. Its largest is kept in `inputs`.
struct Halves { first: vec4h, second: vec4h }
var<workgroup> halfInputs: array<Halves, {{ depth * groupRows }}>;
var<workgroup> halfWeights: array<Halves, {{ depth * groupCols }}>;

fn peakOf(a: vec4f, b: vec4f) -> f32 {
  let sizes = max(abs(a), abs(b));
  return max(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)), 1e-36);
}
fn narrowed(a: vec4f, b: vec4f) -> Halves { return Halves(vec4h(a), vec4h(b)); }
fn halfDot(a: Halves, b: Halves) -> f32 {
  let pairs = fma(a.second, b.second, a.first * b.first);
  let two = pairs.xy + pairs.zw;
  return f32(two.x + two.y);
}
{% endif %}

// Threads that stage one line's slots would otherwise all write to one bank.
fn slot(deep: u32, line: u32, lines: u32) -> u32 { return deep * lines + (line ^ (deep * {{ 8 // depth }})); }

@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let groupsAcross = (p.cols + {{ groupCols - 1 }}) / {{ groupCols }};
  let firstRow = groupIndex(at) / groupsAcross * {{ groupRows }};
  let firstCol = groupIndex(at) % groupsAcross * {{ groupCols }};
  let row = at.thread / {{ across }};
  let col = at.thread % {{ across }};
  let stagedLine = at.thread / {{ depth }};
  let stagedDeep = at.thread % {{ depth }};
{% for r in range(tileRows) %}{% for c in range(tileCols) %}
  var sum{{ r }}_{{ c }} = 0f;
{% endfor %}{% endfor %}

{% for phase in phases %}
  {% set half = float16 and phase == "base" %}
  {% set span = 2 if half else 1 %}
  if ({{ phase }}Vec4s() > 0) {
    let vec4s = {{ phase }}Vec4s();
  {% for i in range(inputLoads) %}
    let inputRow{{ i }} = {{ phase }}InputRow(firstRow + stagedLine + {{ i * linesPerLoad }});
  {% endfor %}
  {% for i in range(weightLoads) %}
    let weightRow{{ i }} = {{ phase }}WeightRow(firstCol + stagedLine + {{ i * linesPerLoad }});
  {% endfor %}
  {% for h in range(span) %}
    let firstVec4{{ h }} = min(stagedDeep * {{ span }} + {{ h }}, vec4s - 1);
    {% for i in range(inputLoads) %}
    var nextInput{{ i }}_{{ h }} = {{ phase }}Input(inputRow{{ i }}, {{ phase }}Step(firstVec4{{ h }}));
    {% endfor %}
    {% for i in range(weightLoads) %}
    var nextWeight{{ i }}_{{ h }} = {{ phase }}Weight(weightRow{{ i }}, firstVec4{{ h }});
    {% endfor %}
  {% endfor %}
    for (var done = 0u; done < vec4s; done += {{ depth * span }}) {
      let staged = done + stagedDeep * {{ span }};
  {% for i in range(inputLoads) %}
      {
        let into = slot(stagedDeep, stagedLine + {{ i * linesPerLoad }}, {{ groupRows }});
        let first = select(vec4f(), nextInput{{ i }}_0, staged < vec4s);
    {% if half %}
        let second = select(vec4f(), nextInput{{ i }}_1, staged + 1 < vec4s);
        let peak = peakOf(first, second);
        inputs[into].x = peak;
        halfInputs[into] = narrowed(first / peak, second / peak);
    {% else %}
        inputs[into] = first;
    {% endif %}
      }
  {% endfor %}
  {% for i in range(weightLoads) %}
      {{ "halfWeights" if half else "weights" }}[slot(stagedDeep, stagedLine + {{ i * linesPerLoad }}, {{ groupCols }})] =
        {% if half %}narrowed(nextWeight{{ i }}_0, nextWeight{{ i }}_1){% else %}nextWeight{{ i }}_0{% endif %};
  {% endfor %}
      workgroupBarrier();

      // The next loads are under way while these slots are summed.
  {% for h in range(span) %}
      let nextVec4{{ h }} = min(staged + {{ depth * span + h }}, vec4s - 1);
      let step{{ h }} = {{ phase }}Step(nextVec4{{ h }});
    {% for i in range(inputLoads) %}
      nextInput{{ i }}_{{ h }} = {{ phase }}Input(inputRow{{ i }}, step{{ h }});
    {% endfor %}
    {% for i in range(weightLoads) %}
      nextWeight{{ i }}_{{ h }} = {{ phase }}Weight(weightRow{{ i }}, nextVec4{{ h }});
    {% endfor %}
  {% endfor %}

      for (var deep = 0u; deep < {{ depth }}; deep++) {
        let inputAt = slot(deep, row, {{ groupRows }});
        let weightAt = slot(deep, col, {{ groupCols }});
  {% for r in range(tileRows) %}
        let input{{ r }} = {{ "halfInputs" if half else "inputs" }}[inputAt + {{ r * down }}];
    {% if half %}
        let peak{{ r }} = inputs[inputAt + {{ r * down }}].x;
    {% endif %}
  {% endfor %}
  {% for c in range(tileCols) %}
        let weight{{ c }} = {{ "halfWeights" if half else "weights" }}[weightAt + {{ c * across }}];
    {% for r in range(tileRows) %}
      {% if half %}
        sum{{ r }}_{{ c }} = fma(halfDot(input{{ r }}, weight{{ c }}), peak{{ r }}, sum{{ r }}_{{ c }});
      {% else %}
        sum{{ r }}_{{ c }} = addDot(sum{{ r }}_{{ c }}, input{{ r }}, weight{{ c }});
      {% endif %}
    {% endfor %}
  {% endfor %}
      }
      workgroupBarrier();
    }
  }
  {% if phase == "base" %}
    {% for c in range(tileCols) %}
  let scale{{ c }} = baseScale(firstCol + col + {{ c * across }});
      {% for r in range(tileRows) %}
  sum{{ r }}_{{ c }} *= scale{{ c }};
      {% endfor %}
    {% endfor %}
  {% endif %}
{% endfor %}

  // A column at a time. The rest move up, since indexing the sums would put them in memory.
  for (var c = 0u; c < {{ tileCols }}; c++) {
    let outCol = firstCol + col + c * {{ across }};
    let added = bias(outCol);
{% for r in range(tileRows) %}
    store(firstRow + row + {{ r * down }}, outCol, sum{{ r }}_0 + added);
  {% for c in range(1, tileCols) %}
    sum{{ r }}_{{ c - 1 }} = sum{{ r }}_{{ c }};
  {% endfor %}
{% endfor %}
  }
}
