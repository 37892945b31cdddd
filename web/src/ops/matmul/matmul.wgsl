// What every matmul variant shares:
//   out = activation((x @ w.T) * scale * (1 + gain) + projected @ up.T + bias) * factor * outputScale + residual
// The variants see two operand pairs through the same functions, `base` (x, w) and `lora` (projected, up). A row is located
// once, outside the loop, and a step once for all rows, because software drivers hoist nothing.
struct Params {
  rows: u32, cols: u32, inner: u32,
  vec4s: u32, partRows: u32, firstRow: u32,
  xOffset: u32, xStride: u32, outOffset: u32, outStride: u32,
  loraVec4s: u32, firstLoraRow: u32, adjustments: u32, projectedOffset: u32, projectedStride: u32,
  // A gated product has 2 * cols rows of weights, and the second half's results multiply the first's.
  silu: u32, gated: u32, outputScale: f32,
  hasFactor: u32, factorOffset: u32, factorStride: u32,
  hasResidual: u32, residualOffset: u32, residualStride: u32,
  // Whether x is from quantise-float16.wgsl.
  scaledRows: u32,
  // These are for the matrix-vector kernel.
  secondSection: u32, thirdSection: u32, eps: f32, normBase: f32, normOffset: u32,
{% if conv %}
  width: u32, height: u32, upsample: u32, downsample: u32, firstLine: u32, firstSource: u32,
{% endif %}
}

@group(0) @binding(2) var<storage> x: array<vec4<{{ xType }}>>;
@group(0) @binding(3) var<storage> projected: array<vec4<{{ projectedType or "f32" }}>>;
@group(0) @binding(4) var<storage> up: array<u32>;
@group(0) @binding(5) var<storage> factor: array<f32>;
@group(0) @binding(6) var<storage> residual: array<f32>;
@group(0) @binding(7) var<storage, read_write> out: array<f32>;

// 32 values, each its byte times scaling.x. A weight then adds scaling.y, and an input has the sum of its values there.
struct Integers { first: vec4u, second: vec4u, scaling: vec2f }

// Padding after a row may hold anything, and zero weights would not cancel a NaN.
fn withoutPadding(values: vec4f, vec4Index: u32) -> vec4f {
{% if ragged %}
  return select(vec4f(), values, vec4u(vec4Index * 4) + vec4u(0, 1, 2, 3) < vec4u(p.inner));
{% else %}
  return values;
{% endif %}
}

{% if conv %}
// A 3 x 3 convolution: x is [pixels, channels], and a row of w is nine taps of `inner` channels.
alias baseRow = vec2u;
fn baseInputRow(row: u32) -> vec2u {
  let pixel = min(row, p.rows - 1);
  let across = p.width >> p.downsample;
  // Downsampling pads only the right and the bottom, so its taps are centred on odd pixels.
  return (vec2u(pixel % across, p.firstLine + pixel / across) << vec2u(p.downsample)) + p.downsample;
}
fn baseStep(vec4Index: u32) -> vec3u {
  let tapVec4s = p.vec4s / 9;
  let tap = vec4Index / tapVec4s;
  return vec3u(tap % 3 - 1, tap / 3 - 1, vec4Index - tap * tapVec4s);
}
fn baseInput(pixel: vec2u, step: vec3u) -> vec4f {
  // One before the edge wraps around, and so fails the same test as one past it.
  let at = pixel + step.xy;
  let inside = all(at < vec2u(p.width, p.height));
  let source = select(vec2u(), (at >> vec2u(p.upsample)) - vec2u(0, p.firstSource), inside);
  let values = vec4f(x[(p.xOffset >> 2) + (source.y * (p.width >> p.upsample) + source.x) * (p.xStride >> 2) + step.z]);
  return select(vec4f(), withoutPadding(values, step.z), inside);
}
{% else %}
alias baseRow = u32;
fn baseInputRow(row: u32) -> u32 { return (p.xOffset + min(row, p.rows - 1) * p.xStride) / 4; }
fn baseStep(vec4Index: u32) -> u32 { return vec4Index; }
fn baseInput(start: u32, vec4Index: u32) -> vec4f { return withoutPadding(vec4f(x[start + vec4Index]), vec4Index); }
{% endif %}

// What a row's sums must be multiplied by, to undo its narrowing.
fn baseRowScale(row: u32) -> f32 {
{% if xType == "f16" and not conv %}
  if (p.scaledRows != 0) { return ldexp(1f, i32(x[baseInputRow(row) + p.vec4s].x)); }
{% endif %}
  return 1;
}

// How many outputs a tile gives that has this many lines of weights.
fn outputsOf(lines: u32) -> u32 { return lines >> p.gated; }

// The product's row of weights for one of a tile's lines. The functions below take it as `col`.
fn lineCol(firstOutput: u32, line: u32, lines: u32) -> u32 {
  let second = line >= outputsOf(lines);
  return min(firstOutput + line - select(0, lines >> 1, second), p.cols - 1) + select(0, p.cols, second);
}

fn baseVec4s() -> u32 { return p.vec4s; }
fn baseWeightRow(col: u32) -> u32 { return weightRow(p.firstRow + col); }
fn baseWeight(start: u32, vec4Index: u32) -> vec4f { return weightVec4(start, vec4Index); }
{% if groupVec4s %}
fn baseGroup(start: u32, vec4Index: u32) -> vec2f { return weightGroup(start, vec4Index); }
fn baseInGroup(start: u32, group: vec2f, vec4Index: u32) -> vec4f { return weightInGroup(start, group, vec4Index); }
{% endif %}
fn baseScale(col: u32) -> f32 { return weightScale(p.firstRow + col) * (1 + adjustment(col, 0)); }

// The adapters' gain (0) or bias (1) for an output.
fn adjustment(col: u32, which: u32) -> f32 {
  if (p.adjustments == 0) { return 0; }
  return bitcast<f32>(up[p.adjustments + (p.firstLoraRow + col) * 2 + which]);
}

alias loraRow = u32;
fn loraInputRow(row: u32) -> u32 { return (p.projectedOffset + min(row, p.rows - 1) * p.projectedStride) / 4; }
fn loraStep(vec4Index: u32) -> u32 { return vec4Index; }
fn loraInput(start: u32, vec4Index: u32) -> vec4f { return vec4f(projected[start + vec4Index]); }
fn loraVec4s() -> u32 { return p.loraVec4s; }
fn loraWeightRow(col: u32) -> u32 { return (p.firstLoraRow + col) * (p.loraVec4s / 4 * 5); }
fn loraScale(start: u32, vec4Index: u32) -> f32 { return bitcast<f32>(up[start + (vec4Index >> 2) * 5]); }
fn loraUnscaled(start: u32, vec4Index: u32) -> vec4f { return unpack4x8snorm(up[start + vec4Index + (vec4Index >> 2) + 1]); }
fn loraWeight(start: u32, vec4Index: u32) -> vec4f { return loraUnscaled(start, vec4Index) * loraScale(start, vec4Index); }

// Only quantised layers take adapters.
{% set phases = ["base", "lora"] if quantised else ["base"] %}

// Inputs past the row's end are zero, so that a kernel may pair them with any finite weights.
{% for phase in phases %}
fn {{ phase }}InputOrZero(row: {{ phase }}Row, vec4Index: u32) -> vec4f {
  let vec4s = {{ phase }}Vec4s();
  return select(vec4f(), {{ phase }}Input(row, {{ phase }}Step(min(vec4Index, vec4s - 1))), vec4Index < vec4s);
}
fn {{ phase }}InputSixteen(row: {{ phase }}Row, index: u32) -> mat4x4f {
  return mat4x4f({% for i in range(4) %}{{ phase }}InputOrZero(row, index * 4 + {{ i }}),{% endfor %});
}
{% endfor %}
{% if wide %}
fn baseWeightSixteen(start: u32, index: u32) -> mat4x4f { return weightSixteen(start, min(index, (p.vec4s - 1) / 4)); }
{% endif %}

fn bias(col: u32) -> f32 { return weightBias(p.firstRow + col) + adjustment(col, 1); }

// `second` counts only in a gated product.
fn store(row: u32, col: u32, biased: f32, second: f32) {
  if (row >= p.rows || col >= p.cols) { return; }
  var value = biased;
  if (p.silu != 0) { value = silu(value); }
{% if gelu %}
  value = gelu(value);
{% endif %}
  if (p.gated != 0) { value *= second; }
  if (p.hasFactor != 0) { value *= factor[p.factorOffset + row * p.factorStride + col]; }
  value *= p.outputScale;
  if (p.hasResidual != 0) { value += residual[p.residualOffset + row * p.residualStride + col]; }
  out[p.outOffset + row * p.outStride + col] = value;
}
