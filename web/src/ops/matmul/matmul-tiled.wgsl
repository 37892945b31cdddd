// For GPUs: a workgroup stages `depth` slots of its rows and columns, decoded, and each thread sums a tile of them.
// A thread's rows are `down` apart and its columns `across` apart, so that neighbours touch neighbouring memory.
{% set threads = down * across %}
{% set inputLoads = (groupRows * depth) // threads %}
{% set weightLoads = (groupCols * depth) // threads %}
{% set linesPerLoad = threads // depth %}

// Threads that stage one line's slots would otherwise all write to one bank.
fn place(deep: u32, line: u32, lines: u32) -> u32 { return deep * lines + (line ^ (deep * {{ 8 // depth }})); }

@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let outputs = outputsOf({{ groupCols }});
  let groupsAcross = (p.cols + outputs - 1) / outputs;
  let firstRow = groupIndex(at) / groupsAcross * {{ groupRows }};
  let firstCol = groupIndex(at) % groupsAcross * outputs;
  let row = at.thread / {{ across }};
  let col = at.thread % {{ across }};
  let stagedLine = at.thread / {{ depth }};
  let stagedDeep = at.thread % {{ depth }};
{% for r in range(tileRows) %}{% for c in range(tileCols) %}
  var sum{{ r }}_{{ c }} = 0f;
{% endfor %}{% endfor %}

{% for phase in phases %}
  if ({{ phase }}Slots() > 0) {
  {% for i in range(inputLoads) %}
    let inputRow{{ i }} = {{ phase }}InputRow(firstRow + stagedLine + {{ i * linesPerLoad }});
    var nextInput{{ i }} = {{ phase }}LoadInput(inputRow{{ i }}, stagedDeep);
  {% endfor %}
  {% for i in range(weightLoads) %}
    let weightRow{{ i }} = {{ phase }}WeightRow(lineCol(firstCol, stagedLine + {{ i * linesPerLoad }}, {{ groupCols }}));
    var nextWeight{{ i }} = {{ phase }}LoadWeight(weightRow{{ i }}, stagedDeep);
  {% endfor %}
    for (var done = 0u; done < {{ phase }}Slots(); done += {{ depth }}) {
  {% for i in range(inputLoads) %}
      {{ phase }}StageInput(place(stagedDeep, stagedLine + {{ i * linesPerLoad }}, {{ groupRows }}), nextInput{{ i }});
  {% endfor %}
  {% for i in range(weightLoads) %}
      {{ phase }}StageWeight(place(stagedDeep, stagedLine + {{ i * linesPerLoad }}, {{ groupCols }}), nextWeight{{ i }});
  {% endfor %}
      workgroupBarrier();

      // The next loads are under way while these slots are summed.
      let next = done + {{ depth }} + stagedDeep;
  {% for i in range(inputLoads) %}
      nextInput{{ i }} = {{ phase }}LoadInput(inputRow{{ i }}, next);
  {% endfor %}
  {% for i in range(weightLoads) %}
      nextWeight{{ i }} = {{ phase }}LoadWeight(weightRow{{ i }}, next);
  {% endfor %}

      // A slot of float16 is read in two halves, since it takes twice the registers once it is widened.
      for (var step = 0u; step < {{ depth * (2 if phase == "base" and format == "float16" else 1) }}; step++) {
        let deep = step % {{ depth }};
        let inputAt = place(deep, row, {{ groupRows }}) + (step - deep) * {{ groupRows }};
        let weightAt = place(deep, col, {{ groupCols }}) + (step - deep) * {{ groupCols }};
  {% for c in range(tileCols) %}
        let weight{{ c }} = {{ phase }}StagedWeight(weightAt + {{ c * across }});
  {% endfor %}
  {% for r in range(tileRows) %}
        let input{{ r }} = {{ phase }}StagedInput(inputAt + {{ r * down }});
    {% for c in range(tileCols) %}
        sum{{ r }}_{{ c }} = {{ phase }}Add(sum{{ r }}_{{ c }}, input{{ r }}, weight{{ c }});
    {% endfor %}
  {% endfor %}
      }
      workgroupBarrier();
    }
  }
  {% if phase == "base" %}
    {% for c in range(tileCols) %}
  let scale{{ c }} = baseScale(lineCol(firstCol, col + {{ c * across }}, {{ groupCols }}));
    {% endfor %}
    {% for r in range(tileRows) %}
  let rowScale{{ r }} = baseRowScale(firstRow + row + {{ r * down }});
      {% for c in range(tileCols) %}
  sum{{ r }}_{{ c }} *= scale{{ c }} * rowScale{{ r }};
      {% endfor %}
    {% endfor %}
  {% endif %}
{% endfor %}

  // A column at a time. The rest move up, since indexing the sums would put them in memory.
  for (var line = col; line < outputs; line += {{ across }}) {
    let added = bias(lineCol(firstCol, line, {{ groupCols }}));
    let addedSecond = bias(lineCol(firstCol, line + {{ groupCols }} - outputs, {{ groupCols }}));
{% for r in range(tileRows) %}
    store(firstRow + row + {{ r * down }}, firstCol + line, sum{{ r }}_0 + added, sum{{ r }}_{{ tileCols // 2 }} + addedSecond);
  {% for c in range(1, tileCols) %}
    sum{{ r }}_{{ c - 1 }} = sum{{ r }}_{{ c }};
  {% endfor %}
{% endfor %}
  }
}
