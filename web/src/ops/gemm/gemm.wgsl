// What both variants of the backward pass's product share:
//   out = (left @ right) * scale, added to what is there if `adds`.
// They work on blocks of 4 x 4, which a thread transposes for free. So either operand may lie either way round.
struct Params {
  rows: u32, cols: u32, inner: u32, scale: f32, adds: u32,
  // In a batch, product i has the i-th left operand. Neighbours may share a right operand, or be summed into one output.
  outputs: u32, productsPerOutput: u32, productsPerRight: u32, leftStep: u32, rightStep: u32, outStep: u32,
  leftOffset: u32, leftStride: u32, outOffset: u32, outStride: u32,
{% if source == "tensor" %}
  rightOffset: u32, rightStride: u32,
{% else %}
  vec4s: u32, partRows: u32, firstRow: u32, firstGain: u32,
{% endif %}
}
{% set element = "vec4f" if aligned else "f32" %}
@group(0) @binding(2) var<storage> left: array<{{ element }}>;
@group(0) @binding(3) var<storage, read_write> out: array<{{ element }}>;

{% for name in (["left", "right"] if source == "tensor" else ["left"]) %}
// Four elements of each of four rows, as they lie in memory. Past the edge of `size`, the last ones repeat.
fn {{ name }}Stored(start: u32, row: u32, col: u32, size: vec2u) -> mat4x4f {
  let rows = start + min(row + vec4u(0, 1, 2, 3), vec4u(size.x - 1)) * p.{{ name }}Stride;
  {% if aligned %}
  let at = (rows + min(col, size.y - 1)) >> vec4u(2);
  return mat4x4f({% for i in range(4) %}{{ name }}[at[{{ i }}]],{% endfor %});
  {% else %}
  let cols = min(col + vec4u(0, 1, 2, 3), vec4u(size.y - 1));
  return mat4x4f({% for i in range(4) %}{% for j in range(4) %}{{ name }}[rows[{{ i }}] + cols[{{ j }}]],{% endfor %}{% endfor %});
  {% endif %}
}
{% endfor %}

// Each vector is one row's four terms. Those past the end of the sum are zero.
fn leftBlock(product: u32, row: u32, k: u32) -> mat4x4f {
  let start = p.leftOffset + product * p.leftStep;
{% if leftTransposed %}
  let block = transpose(leftStored(start, k, row, vec2u(p.inner, p.rows)));
{% else %}
  let block = leftStored(start, row, k, vec2u(p.rows, p.inner));
{% endif %}
{% if ragged %}
  let inside = k + vec4u(0, 1, 2, 3) < vec4u(p.inner);
  return mat4x4f({% for i in range(4) %}select(vec4f(), block[{{ i }}], inside),{% endfor %});
{% else %}
  return block;
{% endif %}
}

// Each vector of a right block is one term's four columns. A term is also multiplied by its `termFactor`.
{% if source == "tensor" %}
@group(0) @binding(1) var<storage> right: array<{{ element }}>;
fn rightBlock(product: u32, k: u32, col: u32) -> mat4x4f {
  let start = p.rightOffset + product * p.rightStep;
  {% if rightTransposed %}
  let block = transpose(rightStored(start, col, k, vec2u(p.cols, p.inner)));
  {% else %}
  let block = rightStored(start, k, col, vec2u(p.inner, p.cols));
  {% endif %}
  {% if ragged %}
  // Padding may hold anything, and a zero on the left would not cancel a NaN.
  return mat4x4f({% for i in range(4) %}select(vec4f(), block[{{ i }}], k + {{ i }} < p.inner),{% endfor %});
  {% else %}
  return block;
  {% endif %}
}
{% else %}
@group(0) @binding({{ 4 if source == "weights" else 1 }}) var<storage> up: array<u32>;

  {% if source == "weights" %}
fn termFactor(k: u32) -> f32 {
  let term = min(k, p.inner - 1);
  return weightScale(p.firstRow + term){{ " * (1 + bitcast<f32>(up[p.firstGain + 2 * term]))" if gains else "" }};
}
fn termFactors(k: u32) -> vec4f { return vec4f({% for i in range(4) %}termFactor(k + {{ i }}),{% endfor %}); }
fn scaledTerms(block: mat4x4f, factors: vec4f) -> mat4x4f { return mat4x4f({% for i in range(4) %}block[{{ i }}] * factors,{% endfor %}); }
  {% endif %}

fn decodedVec4(row: u32, vec4Index: u32) -> vec4f {
  {% if source == "weights" %}
  return weightVec4(weightRow(row), vec4Index);
  {% else %}
  // The Bs of a LoRA branch: a row is groups of a scale and sixteen values.
  let group = row * (p.vec4s / 4 * 5) + (vec4Index >> 2) * 5;
  return unpack4x8snorm(up[group + 1 + (vec4Index & 3)]) * bitcast<f32>(up[group]);
  {% endif %}
}

fn rightBlock(product: u32, k: u32, col: u32) -> mat4x4f {
  let rows = p.firstRow + min(k + vec4u(0, 1, 2, 3), vec4u(p.inner - 1));
  let vec4Index = min(col >> 2, p.vec4s - 1);
  return mat4x4f({% for i in range(4) %}decodedVec4(rows[{{ i }}], vec4Index),{% endfor %});
}
{% endif %}

fn store(output: u32, row: u32, col: u32, sums: vec4f) {
  if (output >= p.outputs || row >= p.rows) { return; }
  let at = p.outOffset + output * p.outStep + row * p.outStride + col;
{% if aligned %}
  if (col < p.cols) { out[at >> 2] = select(vec4f(), out[at >> 2], p.adds != 0) + sums * p.scale; }
{% else %}
  {% for i in range(4) %}
  if (col + {{ i }} < p.cols) { out[at + {{ i }}] = select(0, out[at + {{ i }}], p.adds != 0) + sums[{{ i }}] * p.scale; }
  {% endfor %}
{% endif %}
}
