// Lays out the pixels under each place of a convolution's kernel as one row: by channel, then line, then column.
struct Params {
  height: u32, width: u32, channels: u32, kernelHeight: u32, kernelWidth: u32,
  step: u32, linesAbove: u32, columnsBefore: u32, places: u32, placesAcross: u32,
  xOffset: u32, xStride: u32, outOffset: u32, outStride: u32,
}
@group(0) @binding(1) var<storage> x: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let i = groupIndex(at) * 64 + at.thread;
  let place = i / p.channels;
  if (place >= p.places) { return; }
  let channel = i - place * p.channels;
  // A place in the padding before the edge wraps around, and so fails the same test as one past it.
  let corner = vec2u(place % p.placesAcross, place / p.placesAcross) * p.step - vec2u(p.columnsBefore, p.linesAbove);
  var next = p.outOffset + place * p.outStride + channel * p.kernelHeight * p.kernelWidth;
  for (var line = 0u; line < p.kernelHeight; line++) {
    for (var column = 0u; column < p.kernelWidth; column++) {
      let pixel = corner + vec2u(column, line);
      var value = 0f;
      if (all(pixel < vec2u(p.width, p.height))) { value = x[p.xOffset + (pixel.y * p.width + pixel.x) * p.xStride + channel]; }
      out[next] = value;
      next++;
    }
  }
}
