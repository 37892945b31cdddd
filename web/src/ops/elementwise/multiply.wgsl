// out = activation(x) * a * b * scale + residual, or that added to `out`. With `sumsRows`, `out` takes the sum of all rows.
// What is absent is left out of the source, because SwiftShader is slow to pass over a branch.
{% set element = "vec4f" if width == 4 else "f32" %}
{% set operands = ["x"] + (["a"] if hasA else []) + (["b"] if hasB else []) + (["residual"] if hasResidual else []) %}
struct Params {
  rows: u32, cols: u32, outRows: u32, scale: f32,
  // The activation is x * sigmoid(linear * x + cubic * x ** 3), or the derivative of that.
  linear: f32, cubic: f32,
{% for name in operands + ["out"] %}
  {{ name }}Offset: u32, {{ name }}Stride: u32,
{% endfor %}
}
@group(0) @binding(1) var<storage, read_write> out: array<{{ element }}>;
{% for name in operands %}
@group(0) @binding({{ loop.index + 1 }}) var<storage> {{ name }}: array<{{ element }}>;
fn {{ name }}At(row: u32, col: u32) -> {{ element }} { return {{ name }}[(p.{{ name }}Offset + row * p.{{ name }}Stride + col) / {{ width }}]; }
{% endfor %}

fn product(row: u32, col: u32) -> {{ element }} {
  var value = xAt(row, col);
{% if hasActivation %}
  // The clamp keeps exp finite: WGSL leaves the result of an overflow undefined.
  let bend = p.cubic * value * value;
  let sigmoid = 1 / (1 + exp(min(-value * (p.linear + bend), {{ element }}(80))));
  value = sigmoid * {{ "(1 + value * (1 - sigmoid) * (p.linear + 3 * bend))" if derivative else "value" }};
{% endif %}
  return value{{ " * aAt(row, col)" if hasA else "" }}{{ " * bAt(row, col)" if hasB else "" }} * p.scale;
}

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let i = (groupIndex(at) * 64 + at.thread) * {{ width }};
  let row = i / p.cols;
  let col = i - row * p.cols;
  if (row >= p.outRows) { return; }
  var sum = product(row, col);
{% if sumsRows %}
  for (var next = 1u; next < p.rows; next++) { sum += product(next, col); }
{% endif %}
{% if hasResidual %}
  sum += residualAt(row, col);
{% endif %}
  out[(p.outOffset + row * p.outStride + col) / {{ width }}] {{ "+=" if adds else "=" }} sum;
}
