// For tensor cores and their like. A workgroup stages its rows and decoded weights, and each of its `down` x `across`
// subgroups multiplies fragments of them, of the shape M x N x K that the device lists. Sums are float32.
enable subgroups;
enable chromium_experimental_subgroup_matrix;
// Offsets depend on the subgroup's index, and the analysis cannot tell that a whole subgroup agrees on that.
diagnostic(off, chromium.subgroup_matrix_uniformity);
{% set subgroups = down * across %}
{% set threads = subgroups * widestSubgroup %}
{% set fragmentsDown = groupRows // (down * M) %}
{% set fragmentsAcross = groupCols // (across * N) %}
// A staged line is 64 bytes, and 16 more keep neighbouring lines in different banks.
{% set sixteens = 2 if element == "f16" else 1 %}
{% set pitch = 5 * sixteens %}
{% set inputLoads = (groupRows * sixteens + threads - 1) // threads %}
{% set weightLoads = (groupCols * sixteens + threads - 1) // threads %}
{% set spilledEach = (subgroups * M * N + threads - 1) // threads %}
alias Sixteen = mat4x4<{{ element }}>;
alias Left = subgroup_matrix_left<{{ element }}, {{ K }}, {{ M }}>;
alias Right = subgroup_matrix_right<{{ element }}, {{ N }}, {{ K }}>;
alias Sums = subgroup_matrix_result<f32, {{ N }}, {{ M }}>;

var<workgroup> inputs: array<vec4<{{ element }}>, {{ groupRows * pitch }}>;
var<workgroup> weights: array<vec4<{{ element }}>, {{ groupCols * pitch }}>;
// No thread can address a fragment's elements, so each passes through here to be scaled.
var<workgroup> spilled: array<f32, {{ subgroups * M * N }}>;
struct Scales { base: f32, lora: f32 }
var<workgroup> rowScales: array<Scales, {{ groupRows }}>;
var<workgroup> colScales: array<Scales, {{ groupCols }}>;
var<workgroup> biases: array<f32, {{ groupCols }}>;

fn loraRowScale(row: u32) -> f32 {
{% if projectedType == "f16" %}
  if (p.loraVec4s > 0) { return ldexp(1f, i32(projected[loraInputRow(row) + p.loraVec4s].x)); }
{% endif %}
  return 1;
}

// A row of B is staged as a share of this, which suits float16 however small its own scales are.
fn loraColScale(col: u32) -> f32 {
  var largest = 1e-30;
  for (var first = 0u; first < p.loraVec4s; first += 4) { largest = max(largest, abs(loraScale(loraWeightRow(col), first))); }
  return largest / 1024;
}

fn baseLine(firstCol: u32, line: u32, index: u32) -> mat4x4f {
  return baseWeightSixteen(baseWeightRow(lineCol(firstCol, line, {{ groupCols }})), index);
}

fn loraLine(firstCol: u32, line: u32, index: u32) -> mat4x4f {
  let start = loraWeightRow(lineCol(firstCol, line, {{ groupCols }}));
  let first = min(index * 4, p.loraVec4s - 4);
  let values = mat4x4f({% for i in range(4) %}loraUnscaled(start, first + {{ i }}),{% endfor %});
  return values * (loraScale(start, first) / colScales[line].lora);
}

@compute @workgroup_size({{ threads }})
fn main(at: Invocation, @builtin(subgroup_id) subgroup: u32) {
  let outputs = outputsOf({{ groupCols }});
  let groupsAcross = (p.cols + outputs - 1) / outputs;
  let firstRow = groupIndex(at) / groupsAcross * {{ groupRows }};
  let firstCol = groupIndex(at) % groupsAcross * outputs;
  // A driver may choose narrower subgroups, and so more of them than there is work for.
  let working = subgroup < {{ subgroups }};
  let ownRow = subgroup / {{ across }} * {{ M }};
  let ownLine = subgroup % {{ across }} * {{ N }};

  for (var row = at.thread; row < {{ groupRows }}; row += {{ threads }}) {
    rowScales[row] = Scales(baseRowScale(firstRow + row), loraRowScale(firstRow + row));
  }
  for (var line = at.thread; line < {{ groupCols }}; line += {{ threads }}) {
    let col = lineCol(firstCol, line, {{ groupCols }});
    colScales[line] = Scales(baseScale(col), loraColScale(col));
    biases[line] = bias(col);
  }
  workgroupBarrier();

  var nextInputs: array<Sixteen, {{ inputLoads }}>;
  var nextWeights: array<Sixteen, {{ weightLoads }}>;
{% for phase in phases %}
  // The two phases have different scales, and so each has its own sums.
  {% for r in range(fragmentsDown) %}{% for c in range(fragmentsAcross) %}
  var {{ phase }}{{ r }}_{{ c }} = Sums();
  {% endfor %}{% endfor %}
  let {{ phase }}Stages = ({{ phase }}Vec4s() + {{ 4 * sixteens - 1 }}) / {{ 4 * sixteens }};
  // Each turn starts the loads of one stage, and multiplies the stage before while they are under way.
  for (var turn = 0u; turn <= {{ phase }}Stages; turn++) {
    if (turn < {{ phase }}Stages) {
      let index = turn * {{ sixteens }} + at.thread % {{ sixteens }};
      for (var i = 0u; i < {{ inputLoads }}; i++) {
        let row = (i * {{ threads }} + at.thread) / {{ sixteens }} % {{ groupRows }};
        nextInputs[i] = Sixteen({{ phase }}InputSixteen({{ phase }}InputRow(firstRow + row), index));
      }
      for (var i = 0u; i < {{ weightLoads }}; i++) {
        nextWeights[i] = Sixteen({{ phase }}Line(firstCol, (i * {{ threads }} + at.thread) / {{ sixteens }} % {{ groupCols }}, index));
      }
    }
    if (turn > 0 && working) {
      for (var deep = 0u; deep < {{ 4 * sixteens }}; deep += {{ K // 4 }}) {
  {% for r in range(fragmentsDown) %}
        let left{{ r }} = subgroupMatrixLoad<Left, row_major>(&inputs, (ownRow + {{ r * down * M }}) * {{ pitch }} + deep, {{ pitch }});
  {% endfor %}
  {% for c in range(fragmentsAcross) %}
        let right{{ c }} = subgroupMatrixLoad<Right, col_major>(&weights, (ownLine + {{ c * across * N }}) * {{ pitch }} + deep, {{ pitch }});
    {% for r in range(fragmentsDown) %}
        {{ phase }}{{ r }}_{{ c }} = subgroupMatrixMultiplyAccumulate(left{{ r }}, right{{ c }}, {{ phase }}{{ r }}_{{ c }});
    {% endfor %}
  {% endfor %}
      }
    }
    if (turn == {{ phase }}Stages) { break; }
    workgroupBarrier();
  {% for array, next, loads, lines in [["inputs", "nextInputs", inputLoads, groupRows], ["weights", "nextWeights", weightLoads, groupCols]] %}
    for (var i = 0u; i < {{ loads }}; i++) {
      let line = (i * {{ threads }} + at.thread) / {{ sixteens }};
      if (line < {{ lines }}) {
        for (var j = 0u; j < 4; j++) { {{ array }}[line * {{ pitch }} + at.thread % {{ sixteens }} * 4 + j] = {{ next }}[i][j]; }
      }
    }
  {% endfor %}
    workgroupBarrier();
  }
{% endfor %}

  // A fragment of the first half is followed by its partner in the second, which a gated product multiplies it by.
  var firsts: array<f32, {{ spilledEach }}>;
  var values: array<f32, {{ spilledEach }}>;
  for (var fragment = 0u; fragment < {{ fragmentsDown * fragmentsAcross }}; fragment++) {
    let r = fragment / {{ fragmentsAcross }};
    let c = fragment % {{ fragmentsAcross }} / 2 + fragment % 2 * {{ fragmentsAcross // 2 }};
{% for phase in phases %}
    if ({{ phase }}Stages > 0) {
      workgroupBarrier();
      if (working) {
        switch (r * {{ fragmentsAcross }} + c) {
  {% for r in range(fragmentsDown) %}{% for c in range(fragmentsAcross) %}
          case {{ r * fragmentsAcross + c }}: { subgroupMatrixStore<row_major>(&spilled, subgroup * {{ M * N }}, {{ phase }}{{ r }}_{{ c }}, {{ N }}); }
  {% endfor %}{% endfor %}
          default: {}
        }
      }
      workgroupBarrier();
      for (var i = 0u; i < {{ spilledEach }}; i++) {
        let element = (i * {{ threads }} + at.thread) % {{ subgroups * M * N }};
        let place = placeOf(element, r, c);
        values[i] {{ "=" if phase == "base" else "+=" }} spilled[element] * colScales[place.y].{{ phase }} * rowScales[place.x].{{ phase }};
      }
    }
{% endfor %}
    for (var i = 0u; i < {{ spilledEach }}; i++) {
      let element = i * {{ threads }} + at.thread;
      if (element >= {{ subgroups * M * N }}) { break; }
      let place = placeOf(element, r, c);
      let value = values[i] + biases[place.y];
      if (p.gated == 0 || fragment % 2 == 0) { firsts[i] = value; }
      if (p.gated == 0 || fragment % 2 == 1) { store(firstRow + place.x, firstCol + place.y % outputs, firsts[i], value); }
    }
  }
}

// The workgroup's row and line for an element of `spilled`, while each subgroup's fragment (r, c) is there.
fn placeOf(element: u32, r: u32, c: u32) -> vec2u {
  let owner = element / {{ M * N }};
  return vec2u(
    (r * {{ down }} + owner / {{ across }}) * {{ M }} + element / {{ N }} % {{ M }},
    (c * {{ across }} + owner % {{ across }}) * {{ N }} + element % {{ N }},
  );
}
