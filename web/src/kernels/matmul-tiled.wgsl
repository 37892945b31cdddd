// For GPUs: a workgroup stages `depth` quads of its rows and columns, decoded, and each thread sums a tile of them.
// A thread's rows are `down` apart and its columns `across` apart, so that neighbours touch neighbouring memory.
{% set threads = down * across %}
{% set groupRows = down * tileRows %}
{% set groupCols = across * tileCols %}
{% set inputLoads = (groupRows * depth) // threads %}
{% set weightLoads = (groupCols * depth) // threads %}
{% set linesPerLoad = threads // depth %}
var<workgroup> inputs: array<vec4f, {{ depth * groupRows }}>;
var<workgroup> weights: array<vec4f, {{ depth * groupCols }}>;

// Threads that stage one line's quads would otherwise all write to one bank.
fn slot(quad: u32, line: u32, lines: u32) -> u32 { return quad * lines + (line ^ ((quad * {{ 2 if depth == 4 else 1 }}) & 7)); }

@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let groupsAcross = (p.cols + {{ groupCols - 1 }}) / {{ groupCols }};
  let firstRow = groupIndex(at) / groupsAcross * {{ groupRows }};
  let firstCol = groupIndex(at) % groupsAcross * {{ groupCols }};
  let row = at.thread / {{ across }};
  let col = at.thread % {{ across }};
  let stagedLine = at.thread / {{ depth }};
  let stagedQuad = at.thread % {{ depth }};
{% for r in range(tileRows) %}{% for c in range(tileCols) %}
  var sum{{ r }}_{{ c }} = 0f;
{% endfor %}{% endfor %}

{% for phase in phases %}
  if ({{ phase }}Quads() > 0) {
    let quads = {{ phase }}Quads();
    let firstQuad = min(stagedQuad, quads - 1);
  {% for i in range(inputLoads) %}
    let inputRow{{ i }} = {{ phase }}InputRow(firstRow + stagedLine + {{ i * linesPerLoad }});
    var nextInput{{ i }} = {{ phase }}Input(inputRow{{ i }}, {{ phase }}Step(firstQuad));
  {% endfor %}
  {% for i in range(weightLoads) %}
    let weightRow{{ i }} = {{ phase }}WeightRow(firstCol + stagedLine + {{ i * linesPerLoad }});
    var nextWeight{{ i }} = {{ phase }}Weight(weightRow{{ i }}, firstQuad);
  {% endfor %}
    for (var done = 0u; done < quads; done += {{ depth }}) {
  {% for i in range(inputLoads) %}
      inputs[slot(stagedQuad, stagedLine + {{ i * linesPerLoad }}, {{ groupRows }})] =
        select(vec4f(), nextInput{{ i }}, done + stagedQuad < quads);
  {% endfor %}
  {% for i in range(weightLoads) %}
      weights[slot(stagedQuad, stagedLine + {{ i * linesPerLoad }}, {{ groupCols }})] = nextWeight{{ i }};
  {% endfor %}
      workgroupBarrier();

      // The next loads are under way while these quads are summed.
      let nextQuad = min(done + {{ depth }} + stagedQuad, quads - 1);
      let step = {{ phase }}Step(nextQuad);
  {% for i in range(inputLoads) %}
      nextInput{{ i }} = {{ phase }}Input(inputRow{{ i }}, step);
  {% endfor %}
  {% for i in range(weightLoads) %}
      nextWeight{{ i }} = {{ phase }}Weight(weightRow{{ i }}, nextQuad);
  {% endfor %}

      for (var quad = 0u; quad < {{ depth }}; quad++) {
        let inputAt = slot(quad, row, {{ groupRows }});
        let weightAt = slot(quad, col, {{ groupCols }});
  {% for r in range(tileRows) %}
        let input{{ r }} = inputs[inputAt + {{ r * down }}];
  {% endfor %}
  {% for c in range(tileCols) %}
        let weight{{ c }} = weights[weightAt + {{ c * across }}];
    {% for r in range(tileRows) %}
        sum{{ r }}_{{ c }} = addDot(sum{{ r }}_{{ c }}, input{{ r }}, weight{{ c }});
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

{% for r in range(tileRows) %}{% for c in range(tileCols) %}
  store(firstRow + row + {{ r * down }}, firstCol + col + {{ c * across }}, sum{{ r }}_{{ c }});
{% endfor %}{% endfor %}
}
