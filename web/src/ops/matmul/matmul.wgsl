// What every matmul variant shares:
//   out = activation((x @ w.T) * scale * (1 + gain) + low @ up.T + bias) * factor + residual
// The variants see two operand pairs through the same functions, `base` (x, w) and `side` (low, up). A row is located
// once, outside the loop, and a step once for all rows, because software drivers hoist nothing.
struct Params {
  rows: u32, cols: u32, inner: u32,
  quads: u32, partRows: u32, firstRow: u32,
  xOffset: u32, xStride: u32, outOffset: u32, outStride: u32,
  sideQuads: u32, firstSideRow: u32, adjustments: u32, lowOffset: u32, lowStride: u32,
  silu: u32,
  hasFactor: u32, factorOffset: u32, factorStride: u32,
  hasResidual: u32, residualOffset: u32, residualStride: u32,
{% if conv %}
  width: u32, height: u32, upsample: u32, downsample: u32, firstLine: u32, firstSource: u32,
{% endif %}
}

@group(0) @binding(2) var<storage> x: array<vec4f>;
@group(0) @binding(3) var<storage> low: array<vec4f>;
@group(0) @binding(4) var<storage> up: array<u32>;
@group(0) @binding(5) var<storage> factor: array<f32>;
@group(0) @binding(6) var<storage> residual: array<f32>;
@group(0) @binding(7) var<storage, read_write> out: array<f32>;

// Padding after a row may hold anything, and zero weights would not cancel a NaN.
fn withoutPadding(values: vec4f, quad: u32) -> vec4f {
{% if ragged %}
  return select(vec4f(), values, vec4u(quad * 4) + vec4u(0, 1, 2, 3) < vec4u(p.inner));
{% else %}
  return values;
{% endif %}
}

{% if conv %}
// A 3 x 3 convolution: x is [pixels, channels], and a row of w is nine taps of `inner` channels.
fn baseInputRow(row: u32) -> vec2u {
  let pixel = min(row, p.rows - 1);
  let across = p.width >> p.downsample;
  // Downsampling pads only the right and the bottom, so its taps are centred on odd pixels.
  return (vec2u(pixel % across, p.firstLine + pixel / across) << vec2u(p.downsample)) + p.downsample;
}
fn baseStep(quad: u32) -> vec3u {
  let tapQuads = p.quads / 9;
  let tap = quad / tapQuads;
  return vec3u(tap % 3 - 1, tap / 3 - 1, quad - tap * tapQuads);
}
fn baseInput(pixel: vec2u, step: vec3u) -> vec4f {
  // One before the edge wraps around, and so fails the same test as one past it.
  let at = pixel + step.xy;
  let inside = all(at < vec2u(p.width, p.height));
  let source = select(vec2u(), (at >> vec2u(p.upsample)) - vec2u(0, p.firstSource), inside);
  let values = x[(p.xOffset >> 2) + (source.y * (p.width >> p.upsample) + source.x) * (p.xStride >> 2) + step.z];
  return select(vec4f(), withoutPadding(values, step.z), inside);
}
{% else %}
fn baseInputRow(row: u32) -> u32 { return (p.xOffset + min(row, p.rows - 1) * p.xStride) / 4; }
fn baseStep(quad: u32) -> u32 { return quad; }
fn baseInput(start: u32, quad: u32) -> vec4f { return withoutPadding(x[start + quad], quad); }
{% endif %}
fn baseQuads() -> u32 { return p.quads; }
fn baseWeightRow(col: u32) -> u32 { return weightRow(p.firstRow + min(col, p.cols - 1)); }
fn baseWeight(start: u32, quad: u32) -> vec4f { return weightQuad(start, quad); }
{% if kind == "u4" %}
fn baseGroup(start: u32, quad: u32) -> vec2f { return weightGroup(start, quad); }
fn baseInGroup(start: u32, group: vec2f, quad: u32) -> vec4f { return weightInGroup(start, group, quad); }
{% endif %}
fn baseScale(col: u32) -> f32 {
  let inside = min(col, p.cols - 1);
  return weightScale(p.firstRow + inside) * (1 + adjustment(inside, 0));
}

// The adapters' gain (0) or bias (1) for an output.
fn adjustment(col: u32, which: u32) -> f32 {
  if (p.adjustments == 0) { return 0; }
  return bitcast<f32>(up[p.adjustments + (p.firstSideRow + col) * 2 + which]);
}

fn sideInputRow(row: u32) -> u32 { return (p.lowOffset + min(row, p.rows - 1) * p.lowStride) / 4; }
fn sideStep(quad: u32) -> u32 { return quad; }
fn sideInput(start: u32, quad: u32) -> vec4f { return low[start + quad]; }
fn sideQuads() -> u32 { return p.sideQuads; }
fn sideWeightRow(col: u32) -> u32 { return (p.firstSideRow + min(col, p.cols - 1)) * (p.sideQuads / 4 * 5); }
fn sideScale(start: u32, quad: u32) -> f32 { return bitcast<f32>(up[start + (quad >> 2) * 5]); }
fn sideUnscaled(start: u32, quad: u32) -> vec4f { return unpack4x8snorm(up[start + quad + (quad >> 2) + 1]); }
fn sideWeight(start: u32, quad: u32) -> vec4f { return sideUnscaled(start, quad) * sideScale(start, quad); }

fn bias(col: u32) -> f32 {
  let inside = min(col, p.cols - 1);
  return weightBias(p.firstRow + inside) + adjustment(inside, 1);
}

fn store(row: u32, col: u32, biased: f32) {
  if (row >= p.rows || col >= p.cols) { return; }
  var value = biased;
  if (p.silu != 0) { value = silu(value); }
  if (p.hasFactor != 0) { value *= factor[p.factorOffset + row * p.factorStride + col]; }
  if (p.hasResidual != 0) { value += residual[p.residualOffset + row * p.residualStride + col]; }
  out[p.outOffset + row * p.outStride + col] = value;
}

// Only quantised layers take adapters.
{% set phases = ["base", "side"] if kind != "f32" else ["base"] %}
