// One step of PyTorch's AdamW, with no weight decay. `previous` keeps the values from before the step.
struct Params { vec4s: u32, gradientScale: f32, stepSize: f32, rootOfCorrection: f32, eps: f32, firstShare: f32, secondShare: f32 }
@group(0) @binding(1) var<storage> gradients: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> values: array<vec4f>;
@group(0) @binding(3) var<storage, read_write> previous: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> firstMoments: array<vec4f>;
@group(0) @binding(5) var<storage, read_write> secondMoments: array<vec4f>;

@compute @workgroup_size(64)
fn main(at: Invocation) {
  let i = groupIndex(at) * 64 + at.thread;
  if (i >= p.vec4s) { return; }
  let gradient = gradients[i] * p.gradientScale;
  let value = values[i];
  var first = firstMoments[i];
  var second = secondMoments[i];
  first += (gradient - first) * p.firstShare;
  second += (gradient * gradient - second) * p.secondShare;
  firstMoments[i] = first;
  secondMoments[i] = second;
  previous[i] = value;
  // WGSL takes a square root by way of its inverse, and so promises nothing of zero's.
  let root = select(sqrt(second), vec4f(), second < vec4f(1e-37));
  values[i] = value - p.stepSize * first / (root / p.rootOfCorrection + p.eps);
}
