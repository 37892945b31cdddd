// out = activation(x) * a * b * scale + residual, or that added to `out`. An output of one row takes the sum of all rows.
struct Params {
  rows: u32, cols: u32, outRows: u32, scale: f32, adds: u32,
  // The activation is x * sigmoid(linear * x + cubic * x ** 3), or the derivative of that.
  hasActivation: u32, linear: f32, cubic: f32, derivative: u32,
  hasA: u32, hasB: u32, hasResidual: u32,
  xOffset: u32, xStride: u32, aOffset: u32, aStride: u32, bOffset: u32, bStride: u32,
  residualOffset: u32, residualStride: u32, outOffset: u32, outStride: u32,
}
{% set element = "vec4f" if width == 4 else "f32" %}
{% for name in ["x", "a", "b", "residual"] %}
@group(0) @binding({{ loop.index }}) var<storage> {{ name }}: array<{{ element }}>;
fn {{ name }}At(row: u32, col: u32) -> {{ element }} { return {{ name }}[(p.{{ name }}Offset + row * p.{{ name }}Stride + col) / {{ width }}]; }
{% endfor %}
@group(0) @binding(5) var<storage, read_write> out: array<{{ element }}>;

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let i = (groupIndex(at) * 64 + at.thread) * {{ width }};
  let outRow = i / p.cols;
  let col = i - outRow * p.cols;
  if (outRow >= p.outRows) { return; }
  let place = (p.outOffset + outRow * p.outStride + col) / {{ width }};
  var sum = {{ element }}();
  for (var row = outRow; row < p.rows; row += p.outRows) {
    var value = xAt(row, col);
    if (p.hasActivation != 0) {
      // The clamp keeps exp finite: WGSL leaves the result of an overflow undefined.
      let bend = p.cubic * value * value;
      let sigmoid = 1 / (1 + exp(min(-value * (p.linear + bend), {{ element }}(80))));
      value = sigmoid * select(value, 1 + value * (1 - sigmoid) * (p.linear + 3 * bend), p.derivative != 0);
    }
    if (p.hasA != 0) { value *= aAt(row, col); }
    if (p.hasB != 0) { value *= bAt(row, col); }
    sum += value * p.scale;
  }
  if (p.hasResidual != 0) { sum += residualAt(outRow, col); }
  if (p.adds != 0) { sum += out[place]; }
  out[place] = sum;
}
