// At each token, with q and k of length one:  S *= decay;  S += k * beta * (v - k @ S);  out = scale * q @ S.
// The columns of a head's S do not affect each other, so a thread takes one through all of the tokens, with no barriers.
struct Params {
  rows: u32, cols: u32, heads: u32, keyHeads: u32, scale: f32, continues: u32,
  xStride: u32, gatesOffset: u32, gatesStride: u32, logRateOffset: u32, stepBiasOffset: u32, outStride: u32,
}
@group(0) @binding(1) var<storage> x: array<vec4f>;
@group(0) @binding(2) var<storage> gates: array<f32>;
@group(0) @binding(3) var<storage> logRate: array<f32>;
@group(0) @binding(4) var<storage> stepBias: array<f32>;
// Neighbouring threads have neighbouring vec4s.
@group(0) @binding(5) var<storage, read_write> memory: array<vec4f>;
@group(0) @binding(6) var<storage, read_write> out: array<f32>;

const EPS = 1e-6;

// WGSL's log may err by 5e-7 near 1, which a slow decay would gather over many tokens. So small values take a series.
fn softplus(value: f32) -> f32 {
  let tail = exp(-min(abs(value), 80));
  let ratio = tail / (2 + tail);
  let square = ratio * ratio;
  let series = 2 * ratio * (1 + square * (1.0 / 3 + square * (1.0 / 5 + square / 7)));
  return max(value, 0) + select(log(1 + tail), series, tail < 0.3);
}

@compute @workgroup_size({{ threads }})
fn main(at: Invocation) {
  let col = groupIndex(at) * {{ threads }} + at.thread;
  if (col >= p.cols) { return; }
  let head = col / (p.cols / p.heads);
  let keyHead = head / (p.heads / p.keyHeads);
  let rate = exp(logRate[p.logRateOffset + head]);
  let shift = stepBias[p.stepBiasOffset + head];
  var column: array<vec4f, {{ vec4s }}>;
  if (p.continues != 0) {
    for (var i = 0u; i < {{ vec4s }}; i++) { column[i] = memory[i * p.cols + col]; }
  }

  for (var row = 0u; row < p.rows; row++) {
    let start = row * p.xStride / 4;
    let qStart = start + keyHead * {{ vec4s }};
    let kStart = qStart + p.keyHeads * {{ vec4s }};
    let value = x[start + 2 * p.keyHeads * {{ vec4s }} + col / 4][col % 4];
    let ownGates = p.gatesOffset + row * p.gatesStride + head;
    let beta = 1 / (1 + exp(min(-gates[ownGates], 80)));
    let decay = exp(-min(rate * softplus(gates[ownGates + p.heads] + shift), 80));

    var keySquares = vec4f();
    var recalled = vec4f();
    for (var i = 0u; i < {{ vec4s }}; i++) {
      let k = x[kStart + i];
      keySquares += k * k;
      recalled += k * column[i];
    }
    let keyGain = inverseSqrt(dot(keySquares, vec4f(1)) + EPS);
    let change = keyGain * beta * (value - decay * keyGain * dot(recalled, vec4f(1)));

    var querySquares = vec4f();
    var read = vec4f();
    for (var i = 0u; i < {{ vec4s }}; i++) {
      let q = x[qStart + i];
      let updated = column[i] * decay + x[kStart + i] * change;
      column[i] = updated;
      querySquares += q * q;
      read += q * updated;
    }
    out[row * p.outStride + col] = p.scale * inverseSqrt(dot(querySquares, vec4f(1)) + EPS) * dot(read, vec4f(1));
  }
  for (var i = 0u; i < {{ vec4s }}; i++) { memory[i * p.cols + col] = column[i]; }
}
