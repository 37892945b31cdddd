// A token is 2 x 2 pixels, normalised.
struct Params {
  width: u32, height: u32, channels: u32, xOffset: u32, xStride: u32, outStride: u32,
{% if batchNorm %}
  eps: f32, meanOffset: u32, varianceOffset: u32,
{% else %}
  shift: f32, scale: f32,
{% endif %}
}
@group(0) @binding(1) var<storage> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;
{% if batchNorm %}
@group(0) @binding(3) var<storage> mean: array<f32>;
@group(0) @binding(4) var<storage> variance: array<f32>;
{% endif %}

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let i = groupIndex(at) * 64 + at.thread;
  let pixel = i / p.channels;
  let channel = i % p.channels;
  if (pixel >= p.width * p.height) { return; }
  let place = vec2u(pixel % p.width, pixel / p.width);
  let token = place.y / 2 * (p.width / 2) + place.x / 2;
  let corner = 2 * (place.y % 2) + place.x % 2;
{% if batchNorm %}
  let wide = 4 * channel + corner;
  let spread = sqrt(variance[p.varianceOffset + wide] + p.eps);
  let centre = mean[p.meanOffset + wide];
{% else %}
  let wide = corner * p.channels + channel;
  let spread = 1 / p.scale;
  let centre = p.shift;
{% endif %}
{% if toTokens %}
  out[token * p.outStride + wide] = (x[p.xOffset + pixel * p.xStride + channel] - centre) / spread;
{% else %}
  out[pixel * p.outStride + channel] = x[p.xOffset + token * p.xStride + wide] * spread + centre;
{% endif %}
}
